"""The installed C++ client, the relocatable tree, and the README's grpcurl example."""

import base64
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.support.common import ROOT
from tests.support.harness.server import BUILD


def run(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def release_build():
    if re.search(
        r"^OPSERVE_SANITIZER:\w+=\w", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE
    ):
        pytest.skip("sanitizer builds are not packaged")


def test_grpcurl_example_of_the_readme(tools, server):
    (example,) = re.findall(r"```sh\n(grpcurl .*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    script = example.replace("127.0.0.1:8001", server.address)
    assert script != example
    (output,) = json.loads(run("/bin/sh", "-c", script, env={"PATH": tools}))["outputs"]
    assert np.frombuffer(base64.b64decode(output["data"]), output["dtype"]).tolist() == [0, 2]
    assert output["data"] in example, "the example's comment gives the answer"


@pytest.mark.usefixtures("release_build")
def test_find_package(server, tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "installed")
    prefix = (tmp_path / "installed").rename(tmp_path / "moved")
    for file in prefix.rglob("*.cmake"):
        for folder in (ROOT, BUILD, sys.prefix):
            assert str(folder) not in file.read_text()
    build = tmp_path / "build"
    options = ["-GNinja", f"-DCMAKE_PREFIX_PATH={prefix};{sys.prefix}"]
    run(
        "cmake",
        "-S",
        ROOT / "examples/cpp",
        "-B",
        build,
        *options,
        env=os.environ | {"CXXFLAGS": ""},
    )
    run("cmake", "--build", build)
    assert run(build / "scale", server.address).split() == ["2", "4"]


@pytest.mark.usefixtures("release_build")
def test_relocated_programs_need_nothing_of_the_environment(tmp_path):
    script = 'source "$0/environment.sh"; source "$0/relocate.sh"; copy_relocatable "$@"'
    programs = ["bin/opserve-server", "bin/opserve"]
    run(
        "bash",
        "-euo",
        "pipefail",
        "-c",
        script,
        ROOT / "scripts/lib",
        BUILD,
        tmp_path / "a",
        *programs,
    )
    tree = (tmp_path / "a").rename(tmp_path / "moved elsewhere")
    for program in programs:
        libraries = run("/usr/bin/ldd", tree / program, env={})
        assert f"{tree}/" in libraries
        assert sys.prefix not in libraries
        assert "not found" not in libraries
    assert list(tree.glob("licenses/onednn-*/LICENSE"))
    assert list(tree.glob("licenses/libstdcxx-*/RUNTIME.LIBRARY.EXCEPTION"))

    version = run(tree / "bin/opserve-server", "--version", env={}).strip()
    assert f'\nversion = "{version}"\n' in (ROOT / "client/python/pyproject.toml").read_text()
