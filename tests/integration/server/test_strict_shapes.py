"""The input sizes that an ONNX file fixes bind, as in ONNX Runtime, unless a load lifts that."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import opserve
from tests.support.common import Code, command, command_json, noise, refused
from tests.support.front_ends import RUNNERS, Repository, serve_repository, through
from tests.support.kserve import connect, inputs_of, rejected, save_graph, save_scale
from tests.support.replicas import CLIENTS

TWO_ROWS = {"x": np.zeros((2, 3), np.float32)}
LIFTED = 'parameters { key: "strict_shapes" value { string_value: "false" } }'


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    yield from serve_repository(tmp_path_factory.mktemp("shapes"), "--tuning=off")


@pytest.fixture
def softmax(tmp_path):
    """It is wrong for any batch but the one that it was exported with."""
    nodes = [helper.make_node("Reshape", ["x", "s"], ["a"]), helper.make_node("Softmax", "a", "y")]
    path = tmp_path / "softmax/model.onnx"
    save_graph(path, nodes, {"x": ("float32", [1, 3])}, "y", {"s": np.int64([1, -1])})
    return path


@through(*RUNNERS, Repository)
def test_fixed_size_binds(served, kind, softmax, tmp_path):
    with refused(
        Code.INVALID_ARGUMENT, "'x'", "axis 0 has size 2, not 1", "[1,3]", "strict_shapes=False"
    ):
        kind(served, tmp_path).run(softmax, TWO_ROWS)


@pytest.mark.parametrize(
    "declared", [None, [], [2, 3], [1, 3], [2, 4], [-1, 3], ["n", "n"], [None]]
)
def test_same_shapes_are_refused_as_by_onnxruntime(served, tmp_path, declared):
    save_scale(tmp_path, "m", shape=declared)
    proto = onnx.load(tmp_path / "m/1/model.onnx")
    proto.ir_version = 9
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    model = served.client.load(tmp_path / "m/1")
    for feeds in ({"x": noise(*shape)} for shape in [(2, 3), (3,), (1, 2, 3)]):
        try:
            expected = session.run(["y"], feeds)[0]
        except InvalidArgument:
            with refused(Code.INVALID_ARGUMENT, "the model's file declares"):
                model.run(feeds)
        else:
            np.testing.assert_array_equal(model.run(feeds)["y"], expected)


def test_size_of_zero_is_free(served, tmp_path):
    save_scale(tmp_path, "m", shape=[0, 3])
    model = served.client.load(tmp_path / "m/1")
    assert (
        model.inputs[0].shape == served.client.inspect(tmp_path / "m/1").inputs[0].shape == (-1, 3)
    )
    assert model.run(TWO_ROWS)["y"].shape == (2, 3)


@pytest.mark.parametrize("kind", CLIENTS)
def test_one_load_lifts_it_for_itself_alone(served, softmax, kind):
    with CLIENTS[kind](served.address) as client:
        before = client.load(softmax)
        lifted = client.load(softmax, strict_shapes=False)
        after = client.load(softmax)
        assert lifted.run(TWO_ROWS)["y"].shape == (1, 6)
        for model in (before, after):
            for call in (model.run, model.tune):
                with refused(Code.INVALID_ARGUMENT, "axis 0"):
                    call(TWO_ROWS)


def test_command_lifts_it(served, softmax, tmp_path):
    np.save(x := tmp_path / "x.npy", TWO_ROWS["x"])
    trace = f"--trace={tmp_path}/trace.json"
    for words in (["run"], ["tune"], ["profile", trace], ["bench", "--tactic=none"]):
        assert "--no-strict-shapes" in command(served, *words, softmax, "-i", x, status=1).stderr
        command(served, *words, softmax, "-i", x, "--no-strict-shapes")
    command(served, "load", softmax, "--name=lifted", "--strict-shapes=false")
    assert command_json(served, "run", "lifted", "-i", x)["outputs"][0]["shape"] == [1, 6]
    assert (
        "loaded already" in command(served, "run", "lifted", "--no-strict-shapes", status=1).stderr
    )


def test_configuration_lifts_it(served, tmp_path):
    root = Repository(served, tmp_path).root
    save_scale(root, "m", config=f"max_batch_size: 2 {LIFTED}", shape=(1, 3))
    with connect(served) as triton:
        triton.load_model("m")
        assert triton.infer("m", inputs_of(**TWO_ROWS)).as_numpy("y").shape == (2, 3)
        (root / "m/config.pbtxt").write_text("")
        triton.load_model("m")
        with rejected(Code.INVALID_ARGUMENT, "axis 0"):
            triton.infer("m", inputs_of(**TWO_ROWS))


def test_model_with_a_fixed_first_size_is_not_batched(served, softmax):
    model = served.client.load(softmax, name="single", batching=opserve.Batching(2, 0.01))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(model.run, [{"x": noise(1, 3)}] * 32))
    assert {result.batch_size for result in results} == {1}
    np.testing.assert_allclose([result["y"].sum() for result in results], 1, rtol=1e-6)
    with connect(served) as triton:
        assert triton.get_model_metadata("single").inputs[0].shape == [1, 3]
        assert triton.get_model_config("single").config.max_batch_size == 0


@pytest.mark.parametrize(
    ("dims", "shown"),
    [("[-1, -1]", [-1, 3]), ("[-1, 1, -1] reshape { shape: [-1, -1] }", [-1, 1, 3])],
)
def test_metadata_has_the_sizes_that_a_configuration_leaves_to_the_file(
    served, tmp_path, dims, shown
):
    save_scale(Repository(served, tmp_path).root, "m", config=f'input {{ name: "x" dims: {dims} }}')
    with connect(served) as triton:
        triton.load_model("m")
        assert triton.get_model_metadata("m").inputs[0].shape == shown
