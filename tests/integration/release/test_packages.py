"""The installed C++ client, the relocatable tree, and the README's grpcurl example."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import opserve
from tests.support.common import ROOT, Code, noise, refused
from tests.support.harness.server import BUILD


def run(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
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


@pytest.fixture(scope="module")
def build_example(release_build, tmp_path_factory):
    """Builds a copy of an example against an installation that has been moved."""
    folder = tmp_path_factory.mktemp("outside")
    run("cmake", "--install", BUILD, "--prefix", folder / "installed")
    prefix = (folder / "installed").rename(folder / "moved")
    for file in prefix.rglob("*.cmake"):
        for place in (ROOT, BUILD, sys.prefix):
            assert str(place) not in file.read_text()

    def build(name):
        source = shutil.copytree(ROOT / "examples" / name, folder / name)
        options = ["-GNinja", f"-DCMAKE_PREFIX_PATH={prefix};{sys.prefix}"]
        run("cmake", source, "-B", source / "build", *options, env=os.environ | {"CXXFLAGS": ""})
        run("cmake", "--build", source / "build")
        return source / "build"

    return build


@pytest.fixture(scope="module")
def module(build_example):
    return build_example("module") / "libmoving_average.so"


def test_find_package(server, build_example):
    assert run(build_example("cpp") / "scale", server.address).split() == ["2", "4"]


def moving_average(window):
    g = opserve.Graph()
    g.output(y=g.op("moving_average", {"X": g.input("x")}, window=window))
    return g


def test_op_of_a_module_is_listed_tuned_cached_and_banned(module, start):
    flags = ("--backend-module", module, "--tuning=blocking")
    feeds = {"x": noise(64, 500)}
    expected = np.lib.stride_tricks.sliding_window_view(feeds["x"], 20, axis=1).mean(axis=2)
    with start(*flags) as first:
        assert [attr.name for attr in first.client.ops()["moving_average"].attrs] == ["window"]
        tuned = first.client.run(moving_average(20), feeds)
        np.testing.assert_allclose(tuned["y"], expected, atol=1e-5)
        assert first.client.cache_stats().measurements >= 2
        with refused(Code.OUT_OF_RANGE, "moving_average", "window", "0"):
            first.client.run(moving_average(0), feeds)
        with refused(Code.INVALID_ARGUMENT, "moving_average", "window", "501"):
            first.client.run(moving_average(501), feeds)
    client = start(*flags).client
    again = client.run(moving_average(20), feeds)
    assert (again.tactics, again.cache.hit_rate) == (tuned.tactics, 1)
    assert client.cache_stats().families["moving_average"].size == 1
    client.ban(tuned.tactics[0], reason="a test")
    other = client.run(moving_average(20), feeds)
    assert {*tuned.tactics, *other.tactics} == {"example/by_window", "example/by_offset"}
    np.testing.assert_allclose(other["y"], expected, atol=1e-5)


def test_module_for_another_version_is_refused(module, start, tmp_path):
    version = opserve.__version__.encode()
    other = tmp_path / module.name
    other.write_bytes(module.read_bytes().replace(version + b"\0", b"9" + version[1:] + b"\0"))
    with pytest.raises(RuntimeError, match=r"was built for opserve 9\..*build it again"):
        start("--backend-module", other)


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
    assert version == opserve.__version__
    assert f'\nversion = "{version}"\n' in (ROOT / "server/wheel/pyproject.toml").read_text()
    assert f'"opserve-server=={version}"' in (ROOT / "client/python/pyproject.toml").read_text()
