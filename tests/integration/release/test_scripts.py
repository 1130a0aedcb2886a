import re
import shutil
import subprocess
import sys

import pytest

from tests.support.common import ROOT
from tests.support.harness.generate import RENDERERS


@pytest.mark.parametrize("model", [None, "small"])
def test_demo(exported, model):
    words = [sys.executable, "-m", "tests.support.harness.demo"]
    words += [exported / model] if model else []
    output = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    assert re.search(r"untuned .* 0% +0% +0 ", output)
    assert re.search(r"restarted .* 100% +100% +0 ", output)
    assert "results match the reference" in output


def test_micromamba_download_is_verified(tmp_path):
    """With no conda tool on PATH, and a curl that delivers something else than micromamba."""
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in ("chmod", "dirname", "mkdir", "mv", "rm", "sha256sum", "uname"):
        (tools / name).symlink_to(shutil.which(name))
    (tools / "curl").write_text(
        '#!/bin/sh\nwhile [ "$1" != -o ]; do shift; done; echo forged >"$2"'
    )
    (tools / "curl").chmod(0o755)

    def find_tool(prelude):
        script = f"source {ROOT}/scripts/lib/environment.sh; {prelude}; find_conda_tool"
        env = {"PATH": tools, "OPSERVE_BUILD_CACHE": tmp_path / "cache"}
        words = [shutil.which("bash"), "-euc", script]
        return subprocess.run(words, env=env, capture_output=True, text=True, check=False)

    assert "checksum" in find_tool(":").stderr
    assert not list(tmp_path.glob("cache/*/micromamba*"))
    accepted = find_tool("read -r MICROMAMBA_SHA256 _ < <(echo forged | sha256sum)")
    assert [accepted.stdout.strip()] == [str(x) for x in tmp_path.glob("cache/*/micromamba")]


def test_list_of_ops_is_up_to_date(client):
    for path, render in RENDERERS.items():
        assert path.read_text() == render(client.ops()), "run scripts/generate"
