"""The KServe protocol, through NVIDIA's unmodified tritonclient."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import ml_dtypes
import numpy as np
import pytest
import tritonclient.grpc as triton
from google.protobuf import descriptor_pb2, descriptor_pool
from onnx import helper
from tritonclient.grpc import service_pb2, service_pb2_grpc

import opserve
from tests.support.common import ROOT, Code, noise, refused, unary
from tests.support.front_ends import KServe, KServeTyped
from tests.support.harness.server import Server
from tests.support.kserve import (
    BATCHED,
    connect,
    factor_of,
    inputs_of,
    rejected,
    save_graph,
    save_scale,
    statistics_of,
)

TYPED = ["bool", "float32", "float64", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64))]
node = helper.make_node


def save_for_metadata(root):
    save_graph(
        root / "pooled/1/model.onnx",
        [
            node("Conv", ["image", "w"], ["map"], strides=[2, 2]),
            node("GlobalAveragePool", ["map"], ["mean"]),
            node("ArgMax", ["mean"], ["best"], axis=1, keepdims=0),
        ],
        {"image": ("float32", [None, 3, None, None])},
        ["map", "mean", "best"],
        {"w": noise(5, 3, 3, 3)},
    )
    save_graph(
        root / "coupled/1/model.onnx",
        [node("Add", ["a", "b"], ["sum"]), node("Shape", ["sum"], ["shape"])],
        {"a": ("int64", [None, None]), "b": ("int64", [None, None])},
        ["sum", "shape"],
    )
    save_graph(
        root / "cropped/1/model.onnx",
        [node("Slice", ["x", "starts", "ends"], ["head"])],
        {"x": ("float32", [None, 7])},
        ["head"],
        {"starts": np.int64([0, 0]), "ends": np.int64([2, 4])},
    )
    save_graph(
        root / "sparse/1/model.onnx",
        [node("NonZero", ["x"], ["where"])],
        {"x": ("float32", [4, 4])},
        ["where"],
    )


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    save_scale(root, "scale", 2)
    save_scale(root, "scale", 3, version=2, config="version_policy { all {} }")
    save_scale(root, "limited", config=BATCHED)
    save_scale(root, "counted", config=BATCHED)
    waits = "dynamic_batching { max_queue_delay_microseconds: 50000000 preferred_batch_size: 4 }"
    save_scale(root, "batched", 5, config=BATCHED + waits)
    save_scale(root, "labelled", 1, config=BATCHED.replace('"y"', '"y" label_filename: "labels"'))
    (root / "labelled/labels").write_bytes(b"\xef\xbb\xbfcat\r\ndog\r\n")
    for dtype in [*TYPED, "float16", "bfloat16"]:
        reverse = node("Transpose", ["x"], ["y"])
        save_graph(root / dtype / "1/model.onnx", [reverse], {"x": (dtype, [None, None])}, "y")
    save_for_metadata(root)
    with Server(tmp_path_factory.mktemp("cache"), "--model-repository", str(root)) as server:
        yield server


@pytest.fixture
def triton_client(served):
    with connect(served) as client:
        yield client


def send(server, request):
    with grpc.insecure_channel(server.address) as channel:
        return service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)


def assert_same_fields(ours, theirs):
    for field in ours.fields:
        other = theirs.fields_by_name[field.name]
        for key in ("number", "type", "is_repeated", "has_presence"):
            assert getattr(field, key) == getattr(other, key), field.full_name
        if field.message_type:
            assert_same_fields(field.message_type, other.message_type)
        if field.enum_type:
            mine, wanted = ({v.name: v.number for v in f.enum_type.values} for f in (field, other))
            assert mine == wanted


def test_protos_agree_with_those_of_tritonclient(tmp_path):
    words = ["protoc", "-I", ROOT / "proto", "--include_imports", "-o", tmp_path / "set"]
    subprocess.run([*words, "inference/grpc_service.proto"], check=True)
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file:
        pool.Add(file)
    theirs = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]
    methods = pool.FindServiceByName(theirs.full_name).methods
    assert len(methods) == 16
    for method in methods:
        other = theirs.methods_by_name[method.name]
        assert method.client_streaming == other.client_streaming
        assert method.server_streaming == other.server_streaming
        assert_same_fields(method.input_type, other.input_type)
        assert_same_fields(method.output_type, other.output_type)


def test_health_and_server_metadata(triton_client):
    assert triton_client.is_server_live()
    assert triton_client.is_server_ready()
    asked = [("scale", ""), ("scale", "1"), ("scale", "3"), ("scale", "x"), ("other", ""), ("", "")]
    assert [triton_client.is_model_ready(*x) for x in asked] == [True] * 2 + [False] * 4
    metadata = triton_client.get_server_metadata()
    assert metadata.name == "opserve"
    assert {"statistics", "model_repository", "model_configuration"} <= set(metadata.extensions)
    assert "system_shared_memory" not in metadata.extensions


@pytest.mark.parametrize(
    ("model", "outputs"),
    [
        ("scale", {"y": ("FP32", [-1, 3]), "z": ("FP32", [-1, 3])}),
        ("limited", {"y": ("FP32", [-1, 3])}),
        (
            "pooled",
            {
                "map": ("FP32", [-1, 5, -1, -1]),
                "mean": ("FP32", [-1, 5, 1, 1]),
                "best": ("INT64", [-1, 1, 1]),
            },
        ),
        ("coupled", {"sum": ("INT64", [-1, -1]), "shape": ("INT64", [2])}),
        # It has 2 rows for every input but the smallest.
        ("cropped", {"head": ("FP32", [-1, 4])}),
        ("sparse", {"where": ("INT64", [-1, -1])}),
    ],
)
def test_metadata_has_the_types_of_outputs(triton_client, model, outputs):
    described = triton_client.get_model_metadata(model).outputs
    assert [(x.name, (x.datatype, list(x.shape))) for x in described] == list(outputs.items())


def test_metadata_and_config_of_a_model_without_a_config_file(triton_client):
    metadata = triton_client.get_model_metadata("scale", as_json=True)
    assert (metadata["name"], metadata["versions"]) == ("scale", ["1", "2"])
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": ["-1", "3"]}]
    assert triton_client.get_model_metadata("scale", "1").versions == ["1"]
    config = triton_client.get_model_config("scale", as_json=True)["config"]
    assert "max_batch_size" not in config
    assert config["output"][1] == {"name": "z", "data_type": "TYPE_FP32", "dims": ["-1", "3"]}


def test_versions_and_the_order_of_outputs(triton_client):
    assert [factor_of(triton_client, "scale", version) for version in ("", "1", "2")] == [3, 2, 3]
    x = noise(2, 3)
    for names in ("", "zy", "z"):
        outputs = [triton.InferRequestedOutput(name) for name in names]
        result = triton_client.infer("scale", inputs_of(x=x), outputs=outputs, request_id="é 7")
        response = result.get_response()
        assert (response.model_name, response.model_version, response.id) == ("scale", "2", "é 7")
        assert [output.name for output in response.outputs] == list(names or "yz")
        wanted = [{"y": 3 * x, "z": -x}[name].tobytes() for name in names or "yz"]
        assert list(response.raw_output_contents) == wanted
    with rejected(Code.NOT_FOUND, "scale/3"):
        factor_of(triton_client, "scale", "3")
    with rejected(Code.NOT_FOUND, "did you mean 'scale'"):
        factor_of(triton_client, "scael")
    with rejected(Code.INVALID_ARGUMENT, "'v1'"):
        factor_of(triton_client, "scale", "v1")


@pytest.mark.parametrize("dtype", TYPED)
def test_raw_and_typed_contents_keep_every_value(served, dtype):
    random = np.random.default_rng(0)
    for shape in [(0, 3), (1, 1), (7, 5)]:
        if np.dtype(dtype).kind in "iu":
            limits = np.iinfo(dtype)
            x = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        else:
            x = random.integers(0, 2, shape).astype(bool) if dtype == "bool" else noise(*shape)
            x = x.astype(dtype)
        for front_end in (KServe, KServeTyped):
            y = front_end(served, None).infer(dtype, {"x": x})["y"]
            np.testing.assert_array_equal(y, x.T, strict=True)
    request = service_pb2.ModelInferRequest(model_name=dtype, raw_input_contents=[x.tobytes()])
    request.inputs.append(inputs_of(x=x)[0]._get_tensor())
    request.parameters["binary_data_output"].bool_param = False
    response = send(served, request)
    ((_, values),) = response.outputs[0].contents.ListFields()
    assert (list(values), response.raw_output_contents) == (x.T.ravel().tolist(), [])


@pytest.mark.parametrize(("name", "dtype"), [("FP16", np.float16), ("BF16", ml_dtypes.bfloat16)])
def test_half_floats_are_raw(served, name, dtype):
    x = noise(2, 3).astype(dtype)
    request = service_pb2.ModelInferRequest(model_name=x.dtype.name)
    request.inputs.add(name="x", datatype=name, shape=x.shape)
    request.parameters["binary_data_output"].bool_param = False
    with refused(Code.INVALID_ARGUMENT, name, "raw_input_contents"):
        KServe(served, None).send(request)
    request.raw_input_contents.append(x.tobytes())
    assert send(served, request).raw_output_contents == [x.T.tobytes()]


X = {"name": "x", "datatype": "FP32", "shape": [1, 3]}
RAW = {"inputs": [X], "raw_input_contents": [bytes(12)]}
FLOATS = {"contents": {"fp32_contents": [1, 2, 3]}}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "input 'x' is missing"),
        (RAW | {"raw_input_contents": [bytes(11)]}, "takes 12 bytes, but its data has 11"),
        (RAW | {"raw_input_contents": [bytes(12)] * 2}, "raw_input_contents has 2 entries"),
        (RAW | {"inputs": [X, X]}, "given twice"),
        (RAW | {"inputs": [X | FLOATS]}, "also uses raw_input_contents"),
        (RAW | {"inputs": [X | {"name": "X"}]}, "did you mean 'x'"),
        (RAW | {"inputs": [X | {"datatype": "INT32"}]}, "INT32, but the model takes FP32"),
        (RAW | {"inputs": [X | {"datatype": "float32"}]}, "not one of FP32"),
        (RAW | {"inputs": [X | {"shape": [3, 1]}]}, "[3,1], but the model's configuration says"),
        (RAW | {"inputs": [X | {"shape": [-1, 3]}]}, "negative"),
        (RAW | {"inputs": [X | {"shape": [1 << 62, 3]}]}, "overflows"),
        (RAW | {"inputs": [X | {"shape": [9, 3]}]}, "from 1 to 8 (max_batch_size)"),
        (RAW | {"outputs": [{"name": "z"}]}, "'z' is not an output"),
        (RAW | {"outputs": [{"name": "y"}] * 2}, "asked for twice"),
        ({"inputs": [X]}, "takes 3 elements, but fp32_contents has 0"),
        ({"inputs": [X | {"contents": {"fp64_contents": [1, 2, 3]}}]}, "belong in fp32_contents"),
        (
            {
                "model_name": "int8",
                "inputs": [X | {"datatype": "INT8", "contents": {"int_contents": [1, 2, 128]}}],
            },
            "128 does not fit INT8",
        ),
    ],
)
def test_bad_request_names_its_fault(served, fields, cause):
    request = service_pb2.ModelInferRequest(**{"model_name": "limited"} | fields)
    with refused(Code.INVALID_ARGUMENT, cause):
        KServe(served, None).send(request)


def test_strings_are_not_supported(triton_client):
    with rejected(Code.UNIMPLEMENTED, "'BYTES'"):
        triton_client.infer("scale", inputs_of(x=np.array([b"text"], object)))


def test_classification(triton_client):
    x = np.float32([[0.25, 2, 1], [np.nan, -1, -1]])
    outputs = [triton.InferRequestedOutput("y", class_count=2)]
    classes = triton_client.infer("labelled", inputs_of(x=x), outputs=outputs).as_numpy("y")
    assert classes.tolist() == [
        [b"2.000000:1:dog", b"1.000000:2"],
        [b"-1.000000:1:dog", b"-1.000000:2"],
    ]


def test_statistics_count_both_services_and_leave_the_cache_fields_alone(served, triton_client):
    for _ in range(3):
        triton_client.infer("counted", inputs_of(x=noise(2, 3)))
    served.client.model("counted").run({"x": noise(1, 3)})
    with rejected(Code.INVALID_ARGUMENT):
        triton_client.infer("counted", inputs_of(x=noise(1, 4)))
    statistics = statistics_of(triton_client, "counted")
    assert (statistics.version, statistics.inference_count, statistics.execution_count) == (
        "1",
        7,
        4,
    )
    times = statistics.inference_stats
    assert (times.success.count, times.queue.count, times.fail.count) == (4, 4, 1)
    assert times.success.ns > times.compute_infer.ns > 0
    assert not times.HasField("cache_hit")
    assert not times.HasField("cache_miss")
    for version, wanted in (("", ["1", "2"]), ("2", ["2"])):
        listed = triton_client.get_inference_statistics("scale", version).model_stats
        assert [x.version for x in listed] == wanted
    assert {"scale", "counted"} < {
        x.name for x in triton_client.get_inference_statistics().model_stats
    }
    with rejected(Code.NOT_FOUND):
        triton_client.get_inference_statistics("other")


def test_calls_share_a_batch_of_the_preferred_size(triton_client):
    rows = [noise(1, 3, seed=seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda x: triton_client.infer("batched", inputs_of(x=x)), rows)
        for x, result in zip(rows, results, strict=True):
            np.testing.assert_array_equal(result.as_numpy("y"), 5 * x)
    statistics = statistics_of(triton_client, "batched")
    assert (statistics.inference_count, statistics.execution_count) == (4, 1)
    assert [(x.batch_size, x.compute_infer.count) for x in statistics.batch_stats] == [(4, 1)]


def test_model_that_a_client_has_named_is_version_1(served, triton_client, tmp_path):
    save_scale(tmp_path, "file", 7)
    model = served.client.load(tmp_path / "file/1", name="mine", batching=opserve.Batching(16))
    assert [factor_of(triton_client, "mine", version) for version in ("", "1")] == [7, 7]
    assert triton_client.get_model_metadata("mine").versions == ["1"]
    config = triton_client.get_model_config("mine").config
    assert (config.max_batch_size, config.input[0].dims, config.output[0].dims) == (16, [3], [3])
    assert statistics_of(triton_client, "mine").inference_stats.queue.count == 2
    with rejected(Code.NOT_FOUND, "is a handle"):
        factor_of(triton_client, model.handle)
    triton_client.unload_model("mine")
    assert "mine" not in {model.name for model in served.client.models()}


def test_ops_declare_no_types(served, triton_client):
    served.client.load([unary("relu")], name="ops")
    metadata = triton_client.get_model_metadata("ops", as_json=True)
    assert (metadata["inputs"], metadata["outputs"]) == ([{"name": "x"}], [{"name": "y"}])
    assert factor_of(triton_client, "ops") == 1
