"""The model repository, and plans that are ready before a model is."""

import shutil
import subprocess

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.support.common import ROOT, Code, conv, noise, refused, unary, wait_until
from tests.support.harness.compare import TOLERANCE, relative_error
from tests.support.harness.server import BUILD


def save_scaling(folder, factor, **options):
    """A convolution that multiplies an image by `factor`."""
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, 1, None, None]) for n in "xy")
    weight = numpy_helper.from_array(np.full((1, 1, 1, 1), factor, np.float32), "w")
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", "w"], ["y"])], "g", [x], [y], [weight]
    )
    folder.mkdir(parents=True)
    onnx.save(helper.make_model(graph), folder / "model.onnx", **options)


def factor_of(client, name, side=4):
    return client.model(name).run({"x": np.ones((1, 1, side, side), np.float32)})["y"].max()


@pytest.fixture
def repository(tmp_path):
    return tmp_path / "models"


@pytest.fixture
def serve(start, repository):
    return lambda *flags: start("--model-repository", str(repository), *flags)


def test_newest_version_serves_the_name_and_all_are_addressable(serve, repository):
    for version in (1, 2, 10):
        save_scaling(repository / "scale" / str(version), version)
    save_scaling(repository / "split/0", 7, save_as_external_data=True, size_threshold=0)
    (repository / "scale/config.pbtxt").write_text('name: "scale" version_policy { all {} }')
    (repository / "README").touch()
    for ignored in ("scale/drafts", ".git/1"):
        (repository / ignored).mkdir(parents=True)
    client = serve().client
    listed = {model.name: model.version for model in client.models()}
    assert listed == {"scale": 10, "scale/1": 1, "scale/2": 2, "split": 0}
    names = ("scale", "scale/1", "scale/2", "scale/10", "split")
    assert [factor_of(client, name) for name in names] == [10, 1, 2, 10, 7]
    assert client.load(repository / "scale/10").handle == client.model("scale").handle
    client.model("scale").unload()
    assert {model.name for model in client.models()} == {"split", ""}


def test_paddle_model_in_the_repository(serve, repository, exported):
    shutil.copytree(exported / "small", repository / "small/1")
    (output,) = (
        serve().client.model("small").run({"x": np.load(exported / "small/input.npy")}).values()
    )
    assert relative_error(output, np.load(exported / "small/expected.npy")) <= TOLERANCE


def test_model_that_does_not_load_says_why_and_stops_no_other(serve, repository):
    save_scaling(repository / "good/1", 3)
    save_scaling(repository / "torn/1", 4)
    save_scaling(repository / "flat", 5)
    (repository / "empty/1").mkdir(parents=True)
    (repository / "torn/2").mkdir()
    (repository / "torn/2/model.onnx").write_bytes(b"\x08\x08\x3a\xff")
    (repository / "torn/config.pbtxt").write_text("version_policy { all {} }")
    server = serve("--exit-on-error=false")
    assert [factor_of(server.client, name) for name in ("good", "torn/1")] == [3, 4]
    model = server.client.model("good")
    for name, cause in (("torn", "model.onnx"), ("flat", "flat/1"), ("empty", "holds no model")):
        model.name = name
        with refused(Code.NOT_FOUND, name, "did not load", cause):
            model.run()
        assert cause in server.log()


def test_missing_repository_stops_the_start(serve):
    with pytest.raises(RuntimeError, match=r"--model-repository: cannot read .*models"):
        serve()


@pytest.mark.parametrize("mode", ["background", "blocking", "frozen"])
def test_hottest_shapes_are_ready_before_the_model_is(serve, repository, mode):
    save_scaling(repository / "scale/1", 2)
    with serve("--tuning", "blocking") as first:
        for side in (4, 5, 6, 5, 6, 6, 6):
            factor_of(first.client, "scale", side)
    client = serve("--tuning", mode, "--warm-shapes", "2").client
    stats = client.cache_stats()
    assert (stats.plans.entries, stats.hits, stats.misses) == (2, 0, 0)
    for side, plans_built in ((6, 2), (5, 2), (4, 3)):
        assert factor_of(client, "scale", side) == 2
        stats = client.cache_stats()
        assert (stats.plans.misses, stats.misses, stats.measurements) == (plans_built, 0, 0)


def test_load_by_a_client_is_warmed_with_its_options_and_no_data_is_stored(start, cache_dir):
    secret = np.frombuffer(b"private!" * 8, np.float32).reshape(1, 1, 4, 4)

    def load(client):
        return client.load([conv("a \n'é")], constants={"w": noise(1, 1, 1, 1)})

    with start("--tuning", "blocking") as first:
        load(first.client).run({"a \n'é": secret}, backend="CPU", deterministic=True)
    assert not any(b"private!" in file.read_bytes() for file in cache_dir.iterdir())
    client = start().client
    model = load(client)
    assert client.cache_stats().plans.entries == 1
    model.run({"a \n'é": secret}, backend="CPU", deterministic=True)
    assert client.cache_stats().plans.misses == 1


def test_counts_of_an_unloaded_model_go_on_from_what_is_stored(start, tmp_path):
    client = start("--tuning=off").client
    for _ in range(3):
        model = client.load([unary("relu")])
        model.run({"x": noise(4)})
        model.unload()
    client.export_cache(tmp_path / "export")
    assert "uses 3\\n" in (tmp_path / "export").read_text()


def test_stored_hot_shapes_of_format_1_warm_and_others_are_passed_over(start):
    client = start("--cache-import", str(ROOT / "tests/fixtures/hot-shapes-v1.jsonl")).client
    model = client.load([conv()], constants={"w": np.ones((1, 1, 1, 1), np.float32)})
    assert client.cache_stats().plans.misses == 1
    model.run({"x": noise(1, 1, 6, 7)})
    assert client.cache_stats().plans.misses == 1


def test_sigterm_while_the_repository_loads(repository, cache_dir):
    for version in range(300):
        save_scaling(repository / "scale" / str(version), version)
    (repository / "scale/config.pbtxt").write_text("version_policy { all {} }")
    words = [BUILD / "bin/opserve-server", "--cache-dir", cache_dir, "--listen", "127.0.0.1:0"]
    words += ["--metrics-listen", "off", "--model-repository", repository]
    # A pipe that is too small for the log holds the server in the middle of the load.
    with subprocess.Popen(words, stderr=subprocess.PIPE, bufsize=0, pipesize=4096) as server:
        wait_until(lambda: b"loaded model" in server.stderr.readline())
        server.terminate()
        rest = server.stderr.read().decode()
    assert server.returncode == 0
    assert "while loading" in rest
    assert "is serving" not in rest
