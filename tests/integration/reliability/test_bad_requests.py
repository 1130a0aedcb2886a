"""Bad input gets a clear error through every front end, after which the server is as it was."""

import json
import random
import shutil
from functools import partial

import numpy as np
import pytest
from tritonclient.grpc import service_pb2

import opserve
from opserve._proto import message
from tests.support.common import Code, binary, conv, conv_feeds, noise, raw_call, refused, unary
from tests.support.front_ends import (
    LOADERS,
    RUNNERS,
    KServe,
    KServeStream,
    KServeTyped,
    OneShot,
    Repository,
    at_rest,
    send_bytes,
    serve_repository,
    through,
)
from tests.support.onnx_cases import ENDLESS_LOOP, save_nested_branches, save_text


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    flags = "--tuning=blocking", "--max-memory=8GiB", "--max-loop-iterations=1000"
    yield from serve_repository(tmp_path_factory.mktemp("server"), *flags)


@pytest.fixture(autouse=True)
def back_at_rest(server):
    with at_rest(server):
        yield


@pytest.fixture
def front(kind, server, tmp_path):
    with kind(server, tmp_path) as front:
        yield front


def feeds_of(op):
    return {name: x for name, x in conv_feeds().items() if name == "x" or len(op.inputs) == 2}


MALFORMED = [
    ([2**40, 2**40], 0, ["overflows"]),
    ([2**32, 2**32, 0], 0, ["overflows"]),
    ([2, -3], 24, ["[2,-3]", "negative"]),
    ([2, 3], 20, ["[2,3]", "24", "20"]),
    ([2**40], 4, [str(2**42), "has 4"]),
]


@pytest.mark.parametrize(("shape", "size", "parts"), MALFORMED)
def test_malformed_tensor(server, shape, size, parts):
    tensor = {"name": "x", "dtype": "float32", "shape": shape, "data": bytes(size)}
    graph, call = {"ops": [unary("relu")]}, partial(raw_call, server.client)
    with refused(Code.INVALID_ARGUMENT, "feed 'x'", *parts):
        call("Run", message("RunRequest", graph=graph, feeds=[tensor]).SerializeToString())
    header = {"graph": graph | {"constants": [tensor]}}
    with refused(Code.INVALID_ARGUMENT, "constant 'x'", *parts):
        call("Load", iter([message("LoadRequest", header=header)]))


@through(KServe, KServeTyped, KServeStream)
def test_malformed_kserve_tensor(front):
    name = front.load([unary("relu")])
    for shape, size, parts in MALFORMED:
        request = service_pb2.ModelInferRequest(model_name=name)
        tensor = request.inputs.add(name="x", datatype="FP32", shape=shape)
        if isinstance(front, KServeTyped):
            tensor.contents.fp32_contents.extend([0] * (size // 4))
            counts = {"24": "6", "20": "5", str(2**42): str(2**40), "has 4": "1"}
            parts = [counts.get(part, part) for part in parts]
        else:
            request.raw_input_contents.append(bytes(size))
        with refused(Code.INVALID_ARGUMENT, "'x'", *parts):
            front.send(request)


@pytest.mark.parametrize(
    ("method", "request_type"),
    [
        ("opserve.v1.OpserveService/Run", "opserve.v1.RunRequest"),
        ("opserve.v1.OpserveService/Tune", "opserve.v1.TuneRequest"),
        ("opserve.v1.OpserveService/Load", "opserve.v1.LoadRequest"),
        ("inference.GRPCInferenceService/ModelInfer", "inference.ModelInferRequest"),
        ("inference.GRPCInferenceService/ModelStreamInfer", "inference.ModelInferRequest"),
    ],
)
def test_bytes_that_are_no_message(server, method, request_type):
    draw = random.Random(0)
    for size in (0, 100, 100_000):
        with refused(Code.INVALID_ARGUMENT, f"not a valid {request_type}"):
            send_bytes(server, f"/{method}", b"\x0a\xff\xff\xff\x7f" + draw.randbytes(size))


def test_unknown_dtype(server):
    with refused(Code.INVALID_ARGUMENT, "'x'", "complex64", "float32"):
        server.client.run([unary("relu")], {"x": np.complex64([1])})


@through(*RUNNERS, Repository)
def test_impossible_window(front):
    for op, code, parts in [
        (conv(strides=[0, 1]), Code.OUT_OF_RANGE, ["conv2d", "strides", "[0,1]"]),
        (conv(groups=0), Code.OUT_OF_RANGE, ["groups", "0"]),
        (conv(strides=[1]), Code.INVALID_ARGUMENT, ["strides", "2 values"]),
        (conv(dilations=[4, 1]), Code.INVALID_ARGUMENT, ["9x3", "8x8"]),
        (unary("pool2d", pooling_type="max", ksize=[0, 2]), Code.OUT_OF_RANGE, ["ksize"]),
    ]:
        with refused(code, *parts):
            front.run([op], feeds_of(op))


@pytest.mark.parametrize(
    ("op", "code", "parts"),
    [
        (conv(paddings=[2**62, 0]), Code.OUT_OF_RANGE, ["paddings"]),
        (conv(strides="2"), Code.INVALID_ARGUMENT, ["strides", "ints", "'2'"]),
        (conv(stride=[1, 1]), Code.INVALID_ARGUMENT, ["did you mean 'strides'"]),
        (conv(groups=2), Code.INVALID_ARGUMENT, ["8 channels", "expects 16"]),
        (conv(data_format="NCWH"), Code.INVALID_ARGUMENT, ["data_format", "NCWH", "NHWC"]),
        (conv(fuse_activation="relu"), Code.UNIMPLEMENTED, ["fuse_activation"]),
        (conv(op_type="conv2"), Code.NOT_FOUND, ["did you mean 'conv2d'"]),
        (binary("elementwise_add"), Code.INVALID_ARGUMENT, ["[1,8,8,8]", "[8,8,3,3]"]),
        (binary("matmul_v2"), Code.INVALID_ARGUMENT, ["8 columns", "3 rows"]),
        (unary("pool2d", pooling_type="max", ksize=[9, 2]), Code.INVALID_ARGUMENT, ["9x2"]),
        (unary("pool2d", ksize=[2, 2]), Code.INVALID_ARGUMENT, ["pooling_type", "missing"]),
        (unary("softmax", axis=4), Code.OUT_OF_RANGE, ["axis", "4"]),
        (unary("transpose2", axis=[0, 1, 1, 2]), Code.INVALID_ARGUMENT, ["[0,1,1,2]"]),
        (unary("reshape2", shape=[7, -1]), Code.INVALID_ARGUMENT, ["[7,-1]", "512"]),
        (unary("shuffle_channel", group=3), Code.INVALID_ARGUMENT, ["3 groups", "8 channels"]),
    ],
)
def test_bad_op(server, op, code, parts):
    with refused(code, *parts):
        server.client.run([op], feeds_of(op))


@through(*RUNNERS)
@pytest.mark.parametrize(
    ("op", "inputs"),
    [("gather", {"X": "x", "Index": "i"}), ("lookup_table_v2", {"W": "x", "Ids": "i"})],
)
def test_index_out_of_range(front, op, inputs):
    table = noise(4, 3)
    name = front.load([opserve.op(op, inputs, {"Out": "y"})], constants={"x": table})
    for index in (4, -5, 2**40):
        with refused(Code.OUT_OF_RANGE, op, f"index {index}"):
            front.infer(name, {"i": np.int64([1, index])})
    np.testing.assert_array_equal(front.infer(name, {"i": np.int64([1, 3])})["y"], table[[1, 3]])


@through(*RUNNERS)
def test_empty_tensors_never_hold_an_earlier_requests_bytes(front):
    product = front.load([binary("matmul_v2", out="p"), unary("scale", "p", bias=1)])
    front.infer(product, {"x": noise(2, 3), "w": noise(3, 2)})
    assert front.infer(product, {"x": noise(2, 0), "w": noise(0, 2)})["y"].tolist() == [[1, 1]] * 2
    assert front.run([conv()], conv_feeds() | {"x": noise(0, 8, 8, 8)})["y"].shape == (0, 8, 6, 6)
    no_channels = front.run([conv()], {"x": noise(1, 0, 3, 3), "w": noise(2, 0, 3, 3)})
    assert no_channels["y"].ravel().tolist() == [0, 0]


@through(*RUNNERS)
def test_integer_division(front):
    divide = front.load([binary("elementwise_div")])
    for dtype in (np.int8, np.int32, np.int64):
        lowest = np.iinfo(dtype).min
        result = front.infer(divide, {"x": dtype([lowest, -7]), "w": dtype([-1, 2])})
        assert result["y"].tolist() == [lowest, -3]
        with refused(Code.INVALID_ARGUMENT, "elementwise_div", "division by zero"):
            front.infer(divide, {"x": dtype([1]), "w": dtype([0])})


@pytest.mark.parametrize("op", ["elementwise_mod", "elementwise_floordiv"])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_other_integer_divisions(server, op, dtype):
    lowest = np.iinfo(dtype).min
    result = server.client.run([binary(op)], {"x": dtype([lowest]), "w": dtype([-1])})
    assert result["y"].tolist() == [0 if op == "elementwise_mod" else lowest]
    with refused(Code.INVALID_ARGUMENT, op, "by zero"):
        server.client.run([binary(op)], {"x": dtype([1]), "w": dtype([0])})


@through(*RUNNERS)
def test_nan_and_infinity_pass_through_pointwise_ops(front, server):
    names = ["relu", "relu6", "sigmoid", "tanh", "exp", "sqrt", "hard_sigmoid"]
    ops = [unary(name, out=name) for name in names]
    feeds = {"x": np.float32([np.nan, np.inf, -np.inf, 200, -200, 88.5])}
    actual, expected = front.run(ops, feeds), server.client.run(ops, feeds, reference=True)
    for name in names:
        assert np.isnan(expected[name][0])
        np.testing.assert_allclose(actual[name], expected[name], 1e-6, 1e-30, err_msg=name)


@through(*RUNNERS)
def test_tiny_request_with_a_huge_result(front):
    with refused(Code.RESOURCE_EXHAUSTED, "--max-memory"):
        front.run([binary("elementwise_add")], {"x": noise(100_000, 1), "w": noise(1, 100_000)})
    with refused(Code.RESOURCE_EXHAUSTED, "--max-message-size"):
        front.run([binary("matmul_v2")], {"x": noise(30_000, 1), "w": noise(1, 30_000)})
    with refused(Code.RESOURCE_EXHAUSTED, "--max-memory"):
        front.run([unary("nearest_interp_v2", out_h=2**40, out_w=2**40)], {"x": noise(1, 1, 1, 1)})


@through(*RUNNERS)
def test_cycle_and_undefined_names(front):
    def why(*parts):
        return ["is missing"] if isinstance(front, KServe) else parts

    with refused(Code.INVALID_ARGUMENT, "'b'", *why("cycle")):
        front.run([unary("relu", "b", "a"), unary("relu", "a", "b")], fetch=["b"])
    with refused(Code.INVALID_ARGUMENT, "'w'", *why("op 0 (conv2d)", "not fed")):
        front.run([conv()], {"x": noise(1)})
    with refused(Code.INVALID_ARGUMENT, "'X'", "did you mean 'x'"):
        front.run([unary("relu")], {"X": noise(1)})
    with refused(Code.INVALID_ARGUMENT, "fetch 'z'"):
        front.run([unary("relu")], {"x": noise(1)}, fetch=["z"])


@through(*LOADERS)
def test_file_with_a_cycle_an_undefined_name_or_deep_nesting(front, tmp_path):
    for case, nodes in enumerate(["a = Relu(y) y = Relu(a)", "y = Add(x, nowhere)"]):
        path = save_text(tmp_path / str(case), f"g (float[2] x) => (y) {{ {nodes} }}")
        with refused(Code.INVALID_ARGUMENT, ["'a'", "'nowhere'"][case]):
            front.load(path)
    with refused(Code.RESOURCE_EXHAUSTED, "--max-nesting"):
        front.load(save_nested_branches(tmp_path / "deep", 1000))


@through(*set(RUNNERS) - {OneShot}, Repository)
def test_loop_that_never_ends(front, tmp_path):
    name, x = front.load(save_text(tmp_path / "loop", ENDLESS_LOOP)), noise(2)
    with refused(Code.RESOURCE_EXHAUSTED, "1000 iterations", "--max-loop-iterations"):
        front.infer(name, {"x": x, "go": np.bool_([True])})
    np.testing.assert_array_equal(front.infer(name, {"x": x, "go": np.bool_([False])})["y"], x)


def test_long_chain(server):
    model = server.client.load([unary("scale", "x", "x", bias=1)] * 10_000)
    assert model.run({"x": np.float32([0])})["x"] == 10_000
    model.unload()


ODD = 'it\'s "x";\n-- DROP TABLE 名前 {} %s'


@through(*RUNNERS)
def test_odd_names_stay_text(front, server):
    model = front.load(
        [conv(ODD + "in", out=ODD)], "模型 'a' \"b\" {} %s;--", constants={"w": noise(8, 8, 3, 3)}
    )
    assert list(front.infer(model, {ODD + "in": conv_feeds()["x"]})) == [ODD]
    assert "模型 \\'a\\' \\\"b\\\" {} %s;--" in server.log()
    with refused(Code.INVALID_ARGUMENT, "\\n-- DROP"):
        front.infer(model, {ODD: noise(1)})
    with refused(Code.NOT_FOUND, "\\n-- DROP"):
        front.infer(ODD, {})
    assert not any(line.startswith("-- DROP") for line in server.log().splitlines())
    assert not any("DROP" in sample for sample in server.metrics())


def test_odd_names_stay_text_in_json_logs_and_in_the_cache(start, tmp_path):
    server = start("--log-format=json", "--log-level=debug", "--tuning=blocking")
    model = server.client.load([conv(ODD)], name="名 \"a\" 'b'")
    tactic = model.run({ODD: noise(1, 8, 8, 8), "w": noise(8, 8, 3, 3)}).tactics[0]
    with refused(Code.NOT_FOUND):
        server.client.run([unary(ODD)])
    server.client.ban(tactic, reason=ODD.replace("\n", " "))
    assert server.stop() == 0
    assert any("DROP TABLE" in str(json.loads(line)) for line in server.log().splitlines())
    again = start().client
    assert ODD.replace("\n", " ") in [rule.reason for rule in again.rules()]
    again.export_cache(tmp_path / "export")
    records = map(json.loads, (tmp_path / "export").read_text().splitlines())
    (shape,) = (record for record in records if record["kind"] == "hot_shape")
    assert "DROP TABLE" in shape["value"]


def test_long_or_invalid_text(server):
    with refused(Code.NOT_FOUND, "\\n"):
        server.client.run([unary(ODD * 1000)])
    with refused(Code.INVALID_ARGUMENT, "not UTF-8"):
        server.client.run([unary("relu", out="zz").SerializeToString().replace(b"zz", b"\xff\xfe")])


BAD_NAMES = ["../up", "a/b", "..", "/tmp", "line\nbreak", "n" * 129]


@through(*set(LOADERS) - {Repository})
def test_bad_model_name(front):
    for name in BAD_NAMES:
        with refused(Code.INVALID_ARGUMENT, "model name"):
            front.load([unary("relu")], name)


@through(Repository)
def test_model_name_cannot_leave_the_repository(front, server, tmp_path):
    outside = front.root.parent / "up"
    shutil.copytree(front.root / front.load([unary("relu")]), outside)
    for name in [*BAD_NAMES, str(outside)]:
        with refused(Code.INVALID_ARGUMENT, "model name"), front.connect() as client:
            client.load_model(name)
    assert len(server.client.models()) == 1


def test_malformed_upload(server):
    def load(size, *parts):
        header = {"files": [{"name": "/etc/passwd", "size": size}]}
        requests = [message("LoadRequest", **part) for part in ({"header": header}, *parts)]
        raw_call(server.client, "Load", iter(requests))

    for chunk in (b"abc", b"abcde"):
        with refused(Code.INVALID_ARGUMENT, "announces 4 bytes"):
            load(4, {"chunk": chunk})
    with refused(Code.INVALID_ARGUMENT, "one header"):
        load(4, {"header": {}})
    with refused(Code.RESOURCE_EXHAUSTED, "--max-memory"):
        load(2**64 - 1)
