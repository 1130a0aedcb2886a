"""config.pbtxt, as people write it for Triton."""

import json
import shutil

import numpy as np
import pytest
from google.protobuf import text_format
from onnx import helper
from tritonclient.grpc import model_config_pb2

from tests.support.common import Code, noise
from tests.support.harness.server import Server
from tests.support.kserve import (
    BATCHED,
    connect,
    factor_of,
    index_of,
    inputs_of,
    ready_versions,
    rejected,
    save_graph,
    save_scale,
)

FULL = """# Written for Triton.
name: "full"
platform: "onnxruntime_onnx"
max_batch_size : 8
input [
  {
    name: "x"
    data_type: TYPE_FP32
    format: FORMAT_NONE
    dims: [ 3 ]
  }
]
output { name: 'y', data_type: TYPE_FP32, dims: -1 }
instance_group [ { count: 2, kind: KIND_GPU, gpus: [ 0, 1 ] } ]
dynamic_batching {
  preferred_batch_size: [ 2, 4 ]
  max_queue_delay_microseconds: 100
  preserve_ordering: true
  priority_queue_policy [ { key: 1 value { timeout_action: DELAY } } ]
  default_queue_policy < max_queue_size: 9; default_timeout_microseconds: 5000 >
}
optimization { execution_accelerators {
  gpu_execution_accelerator [ {
    name : "tensorrt"
    parameters { key: "precision_mode" value: "FP16" }
  } ]
  cpu_execution_accelerator: []
}}
parameters [
  { key: "intra_op_thread_count" value: { string_value: "0" } },
  { key: "note" value: { string_value: "a [ # " "b" } }
]
response_cache { enable: True }
model_metrics { metric_control [ { histogram_options { buckets: [ -1.5f, 1e3 ] } } ] }
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def served(root, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("cache"), "--model-repository", str(root)) as server:
        yield server


@pytest.fixture
def triton(served, root):
    """The tests call their model "m"."""
    with connect(served) as client:
        yield client
        client.unload_model("m")
        shutil.rmtree(root / "m")


@pytest.mark.parametrize(
    "text",
    [
        FULL,
        "\ufeff" + FULL,
        FULL.replace("\n", "\r\n\r\n").replace("  ", "\t"),
        FULL.replace("\n", "\r"),
    ],
    ids=["plain", "bom", "crlf", "cr"],
)
def test_settings_are_honoured_or_logged(served, triton, root, text):
    text_format.Parse(FULL, model_config_pb2.ModelConfig())
    save_scale(root, "m", config=text)
    triton.load_model("m")
    assert factor_of(triton, "m") == 2
    config = triton.get_model_config("m").config
    assert (config.name, config.platform, config.max_batch_size) == ("m", "onnxruntime_onnx", 8)
    assert [(x.name, x.dims) for x in (*config.input, *config.output)] == [("x", [3]), ("y", [-1])]
    batching = served.client.model("m").batching
    assert (batching.max_batch_size, batching.max_delay_seconds) == (8, 100e-6)
    assert (batching.max_queue_size, list(batching.preferred_batch_sizes)) == (9, [2, 4])
    skipped = [line for line in served.log().splitlines() if "no effect" in line][-1]
    for setting in ("count", "optimization", "parameters", "response_cache", "preserve_ordering"):
        assert f"'{setting}' (line " in skipped


@pytest.mark.parametrize(
    ("config", "code", "cause"),
    [
        ("sequence_batching { iterative_sequence: true }", Code.UNIMPLEMENTED, "iterative"),
        ('ensemble_scheduling { step [ { model_name: "a" } ] }', Code.UNIMPLEMENTED, "ensemble"),
        ("model_transaction_policy { decoupled: true }", Code.UNIMPLEMENTED, "decoupled"),
        ('batch_input [ { target_name: "n" } ]', Code.UNIMPLEMENTED, "batch_input"),
        ('input { name: "x" allow_ragged_batch: true }', Code.UNIMPLEMENTED, "ragged_batch of 'x'"),
        ('backend: "python"', Code.UNIMPLEMENTED, "backend 'python'"),
        ('input { name: "x" data_type: TYPE_STRING }', Code.UNIMPLEMENTED, "TYPE_STRING"),
        ("\n\nmax_batch_size: eight", Code.INVALID_ARGUMENT, "config.pbtxt': line 3"),
        ('name: "m', Code.INVALID_ARGUMENT, "line 1"),
        ("a {" * 10000, Code.INVALID_ARGUMENT, "too deep"),
        ("\nmax_bach_size: 1", Code.INVALID_ARGUMENT, "line 2: unknown key 'max_bach_size'; did"),
        ('input [{ name: "x"\n dim: [3] }]', Code.INVALID_ARGUMENT, "line 2: unknown key 'dim'"),
        ("optimization { grph {} }", Code.INVALID_ARGUMENT, "did you mean 'graph'"),
        ("version_policy { all { n: 1 } }", Code.INVALID_ARGUMENT, "unknown key 'n'"),
        ("[an.extension]: 1", Code.INVALID_ARGUMENT, "line 1"),
        ('input [{ name: "x"\n dims: [2, 5] }]', Code.INVALID_ARGUMENT, "line 2: input 'x'"),
        (
            'output [{ name: "y" },\n{ name: "z"\n dims: [-1, 5] }]',
            Code.INVALID_ARGUMENT,
            "line 3: output 'z' has shape [1,3]",
        ),
        (
            'parameters { key: "strict_shapes" value { string_value: "lax" } }',
            Code.INVALID_ARGUMENT,
            "strict_shapes is 'lax'",
        ),
        ("max_batch_size: -1", Code.INVALID_ARGUMENT, "negative"),
        ('input { name: "xx" }', Code.INVALID_ARGUMENT, "did you mean 'x'"),
        ('output { name: "w" }', Code.INVALID_ARGUMENT, "'w' is not an output"),
        ('input { name: "x" } input { name: "x" }', Code.INVALID_ARGUMENT, "listed twice"),
        ('input { name: "x" data_type: TYPE_INT8 }', Code.INVALID_ARGUMENT, "takes TYPE_FP32"),
        ('input { name: "x" dims: 3 }', Code.INVALID_ARGUMENT, "max_batch_size 0"),
        ('input { name: "x" dims: [-2, 3] }', Code.INVALID_ARGUMENT, "[-2,3]"),
        (
            'input { name: "x" dims: 6 reshape { shape: [3, 3] } }',
            Code.INVALID_ARGUMENT,
            "elements",
        ),
        ('output { name: "y" data_type: TYPE_INT8 }', Code.FAILED_PRECONDITION, "says INT8"),
        ('output { name: "y" label_filename: "../a" }', Code.INVALID_ARGUMENT, "inside"),
        ('default_model_filename: "../1/model.onnx"', Code.INVALID_ARGUMENT, "inside"),
        ("version_policy { specific { versions: 7 } }", Code.INVALID_ARGUMENT, "version_policy"),
        (BATCHED + "dynamic_batching { preferred_batch_size: 9 }", Code.OUT_OF_RANGE, "has 9"),
        ('model_warmup { name: "empty" }', Code.INVALID_ARGUMENT, "model_warmup 'empty'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_config_that_would_mislead_is_refused(triton, root, config, code, cause):
    save_scale(root, "m", config=config)
    with rejected(code, cause):
        triton.load_model("m")
    with rejected(Code.NOT_FOUND, cause):
        factor_of(triton, "m")
    (entry,) = index_of(triton).values()
    assert entry.state == "UNAVAILABLE"
    assert cause in entry.reason


def test_unknown_key_in_json_is_refused(triton, root):
    save_scale(root, "m")
    with rejected(Code.INVALID_ARGUMENT, "parameter 'config'", "dynamic_batchng"):
        triton.load_model("m", config=json.dumps({"dynamic_batchng": {}}))
    with rejected(Code.UNIMPLEMENTED, "ensemble_scheduling"):
        triton.load_model("m", config=json.dumps({"ensemble_scheduling": {"step": []}}))


def fill(message):
    """Gives every key that Triton has in this message a value."""
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        scalar = "a" if field.type == field.TYPE_STRING else 0 if field.enum_type else 1
        if field.message_type and field.message_type.GetOptions().map_entry:
            key, item = field.message_type.fields
            key = "a" if key.type == key.TYPE_STRING else 1
            fill(value[key]) if item.message_type else value.update({key: "a"})
        elif field.message_type:
            fill(value.add() if field.is_repeated else value)
        elif field.is_repeated:
            value.append(scalar)
        else:
            setattr(message, field.name, True if field.type == field.TYPE_BOOL else scalar)


def test_every_key_of_triton_is_known(triton, root):
    config = model_config_pb2.ModelConfig()
    fill(config)
    for key in ("ensemble_scheduling", "batch_input", "batch_output", "backend", "platform"):
        config.ClearField(key)
    fill(config.dynamic_batching)
    config.model_transaction_policy.decoupled = False
    config.input[0].allow_ragged_batch = False
    config.input[0].is_shape_tensor = config.output[0].is_shape_tensor = False
    save_scale(root, "m", config=str(config))
    # It is read to its end, and then names a file that is not there.
    with rejected(Code.NOT_FOUND, "1/a"):
        triton.load_model("m")


def test_dims_that_a_paddle_model_cannot_take_are_refused(triton, root, exported):
    shutil.copytree(exported / "small", root / "m/1")
    _, channels, *_ = np.load(exported / "small/input.npy").shape
    config = 'input {{ name: "x"\n dims: [1, {}, 32, 32] }}'
    (root / "m/config.pbtxt").write_text(config.format(channels + 1))
    with rejected(Code.INVALID_ARGUMENT, "line 2: input 'x'"):
        triton.load_model("m")


def test_batching_needs_a_free_first_axis(triton, root):
    save_scale(root, "m", config=BATCHED, shape=(1, 3))
    with rejected(Code.INVALID_ARGUMENT, "max_batch_size is 8", "[1,3]"):
        triton.load_model("m")


def test_batch_size_alone_is_completed_from_the_model(served, triton, root):
    save_scale(root, "m", config="max_batch_size: 4")
    triton.load_model("m")
    config = triton.get_model_config("m").config
    assert [x.dims for x in (*config.input, *config.output)] == [[3]] * 3
    assert served.client.model("m").run({"x": noise(1, 3)}).batch_size == 0


def test_reshape(triton, root):
    nodes = [helper.make_node("ReduceMax", ["x"], ["y"], axes=[1, 2, 3], keepdims=0)]
    nodes.append(helper.make_node("Transpose", ["x"], ["z"], perm=[0, 1, 3, 2]))
    save_graph(root / "m/1/model.onnx", nodes, {"x": ("float32", [None, None, 2, 3])}, "yz")
    (root / "m/config.pbtxt").write_text("""
        max_batch_size: 4
        input { name: "x" dims: [-1, 6] reshape { shape: [-1, 2, 3] } }
        output { name: "y" dims: 1 reshape { shape: [] } }
        output { name: "z" dims: [-1, 6] reshape { shape: [-1, 3, 2] } }""")
    triton.load_model("m")
    assert [x.shape for x in triton.get_model_metadata("m").outputs] == [[-1, 1], [-1, -1, 6]]
    x = noise(2, 5, 6)
    result = triton.infer("m", inputs_of(x=x))
    np.testing.assert_array_equal(result.as_numpy("y"), x.max((1, 2))[:, None], strict=True)
    expected = x.reshape(2, 5, 2, 3).swapaxes(2, 3).reshape(2, 5, 6)
    np.testing.assert_array_equal(result.as_numpy("z"), expected, strict=True)


def test_scalars_are_written_as_one_element(triton, root):
    config = 'input { name: "x" dims: 1 } output { name: "y" dims: 1 }'
    save_scale(root, "m", config=config, shape=())
    triton.load_model("m")
    assert triton.infer("m", inputs_of(x=np.float32([4]))).as_numpy("y").tolist() == [8]


@pytest.mark.parametrize(
    ("policy", "versions"),
    [
        ("", [10]),
        ("version_policy: { all {} }", [1, 2, 10]),
        ("version_policy: { latest: { num_versions: 2 } }", [2, 10]),
        ("version_policy: { specific: { versions: [1, 2, 5] } }", [1, 2]),
    ],
)
def test_version_policy(triton, root, policy, versions):
    for version in (1, 2, 10):
        save_scale(root, "m", version, version, policy)
    triton.load_model("m")
    assert ready_versions(triton, "m") == versions
    assert factor_of(triton, "m") == versions[-1]


def test_which_file_is_the_model(triton, root):
    save_scale(root, "m", 3)
    (root / "m/1/model.onnx").rename(root / "m/1/other.onnx")
    save_scale(root, "m", 2)
    triton.load_model("m")
    assert factor_of(triton, "m") == 2
    triton.load_model("m", config=json.dumps({"default_model_filename": "other.onnx"}))
    assert factor_of(triton, "m") == 3
    shutil.rmtree(root / "m/1")
    save_scale(root, "m", 4, version="1/model.onnx")
    triton.load_model("m")
    assert factor_of(triton, "m") == 4


WARMUP = """
max_batch_size: 8
model_warmup [
  { batch_size: 5 inputs { key: "x" value { data_type: TYPE_FP32 dims: 7 random_data: true } } },
  { batch_size: 2 inputs { key: "x" value { data_type: TYPE_FP32 dims: 4 input_data_file: "x" } } }
]"""


@pytest.mark.parametrize(
    ("config", "shape", "warm"),
    [
        (None, (6, 3), [(6, 3)]),
        (None, (None, 3), [(1, 3)]),
        (BATCHED + "dynamic_batching { preferred_batch_size: 4 }", (None, None), [(1, 3), (4, 3)]),
        (WARMUP, (None, None), [(5, 7), (2, 4)]),
    ],
    ids=["static", "batch", "preferred", "samples"],
)
def test_declared_shapes_are_warm(served, triton, root, config, shape, warm):
    # A model of its own, which has no hot shapes.
    save_scale(root, "m", 100 + warm[-1][0], config=config, shape=shape)
    (root / "m/warmup").mkdir()
    noise(4).tofile(root / "m/warmup/x")
    triton.load_model("m")
    built = served.client.cache_stats().plans.misses
    for rows in warm:
        triton.infer("m", inputs_of(x=noise(*rows)))
    assert served.client.cache_stats().plans.misses == built
