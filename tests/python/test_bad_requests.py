"""Bad input gets a clear error, after which the server is as it was."""

import random

import numpy as np
import pytest

import opserve
from opserve._proto import message
from support import Code, binary, conv, conv_feeds, noise, refused, unary


@pytest.fixture(autouse=True)
def still_serving(server):
    yield
    assert server.client.run([unary("relu")], {"x": np.float32([-1, 2])})["y"].tolist() == [0, 2]
    metrics = server.metrics()
    assert metrics["opserve_requests_queued"] == metrics["opserve_requests_running"] == 0


@pytest.mark.parametrize(
    ("dtype", "shape", "size", "parts"),
    [
        ("float32", [2**40, 2**40], 0, ["overflows"]),
        ("float32", [2**32, 2**32, 0], 0, ["overflows"]),
        ("float32", [2, -3], 24, ["[2,-3]", "negative"]),
        ("float32", [2, 3], 23, ["24 bytes", "23"]),
        ("float32", [2**40], 4, [str(2**42), "has 4"]),
        ("complex64", [1], 8, ["complex64", "float32"]),
    ],
)
def test_malformed_tensor(client, dtype, shape, size, parts):
    tensor = {"name": "x", "dtype": dtype, "shape": shape, "data": bytes(size)}
    request = message("RunRequest", graph={"ops": [unary("relu")]}, feeds=[tensor])
    with refused(Code.INVALID_ARGUMENT, "'x'", *parts):
        client._connection.call("Run", request.SerializeToString())


@pytest.mark.parametrize(
    ("op", "code", "parts"),
    [
        (conv(strides=[0, 1]), Code.OUT_OF_RANGE, ["conv2d", "strides", "[0,1]"]),
        (conv(groups=0), Code.OUT_OF_RANGE, ["groups", "0"]),
        (conv(paddings=[2**62, 0]), Code.OUT_OF_RANGE, ["paddings"]),
        (conv(strides=[1]), Code.INVALID_ARGUMENT, ["strides", "2 values"]),
        (conv(strides="2"), Code.INVALID_ARGUMENT, ["strides", "ints", "'2'"]),
        (conv(stride=[1, 1]), Code.INVALID_ARGUMENT, ["did you mean 'strides'"]),
        (conv(dilations=[4, 1]), Code.INVALID_ARGUMENT, ["9x3", "8x8"]),
        (conv(groups=2), Code.INVALID_ARGUMENT, ["8 channels", "expects 16"]),
        (conv(data_format="NCWH"), Code.INVALID_ARGUMENT, ["data_format", "NCWH", "NHWC"]),
        (conv(fuse_activation="relu"), Code.UNIMPLEMENTED, ["fuse_activation"]),
        (conv(op_type="conv2"), Code.NOT_FOUND, ["did you mean 'conv2d'"]),
        (binary("elementwise_add"), Code.INVALID_ARGUMENT, ["[1,8,8,8]", "[8,8,3,3]"]),
        (binary("matmul_v2"), Code.INVALID_ARGUMENT, ["8 columns", "3 rows"]),
        (unary("pool2d", pooling_type="max", ksize=[0, 2]), Code.OUT_OF_RANGE, ["ksize"]),
        (unary("pool2d", pooling_type="max", ksize=[9, 2]), Code.INVALID_ARGUMENT, ["9x2"]),
        (unary("pool2d", ksize=[2, 2]), Code.INVALID_ARGUMENT, ["pooling_type", "missing"]),
        (unary("softmax", axis=4), Code.OUT_OF_RANGE, ["axis", "4"]),
        (unary("transpose2", axis=[0, 1, 1, 2]), Code.INVALID_ARGUMENT, ["[0,1,1,2]"]),
        (unary("reshape2", shape=[7, -1]), Code.INVALID_ARGUMENT, ["[7,-1]", "512"]),
        (unary("shuffle_channel", group=3), Code.INVALID_ARGUMENT, ["3 groups", "8 channels"]),
    ],
)
def test_bad_op(client, op, code, parts):
    feeds = {name: x for name, x in conv_feeds().items() if name == "x" or len(op.inputs) == 2}
    with refused(code, *parts):
        client.run([op], feeds)


def test_empty_tensors_never_hold_an_earlier_requests_bytes(client):
    ops = [binary("matmul_v2", out="p"), unary("scale", "p", bias=1)]
    client.run(ops, {"x": noise(2, 3), "w": noise(3, 2)})
    assert client.run(ops, {"x": noise(2, 0), "w": noise(0, 2)})["y"].tolist() == [[1, 1], [1, 1]]
    assert client.run([conv()], conv_feeds() | {"x": noise(0, 8, 8, 8)})["y"].shape == (0, 8, 6, 6)
    no_channels = client.run([conv()], {"x": noise(1, 0, 3, 3), "w": noise(2, 0, 3, 3)})
    assert no_channels["y"].ravel().tolist() == [0, 0]


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_integer_division(client, dtype):
    lowest, divide = np.iinfo(dtype).min, [binary("elementwise_div")]
    result = client.run(divide, {"x": dtype([lowest, -7]), "w": dtype([-1, 2])})
    assert result["y"].tolist() == [lowest, -3]
    with refused(Code.INVALID_ARGUMENT, "elementwise_div", "division by zero"):
        client.run(divide, {"x": dtype([1]), "w": dtype([0])})


@pytest.mark.parametrize(
    "name", ["relu", "relu6", "sigmoid", "tanh", "exp", "sqrt", "hard_sigmoid"]
)
def test_nan_and_infinity_pass_through_pointwise_ops(client, name):
    feeds = {"x": np.float32([np.nan, np.inf, -np.inf, 200, -200, 88.5])}
    expected = client.run([unary(name)], feeds, reference=True)["y"]
    assert np.isnan(expected[0])
    np.testing.assert_allclose(client.run([unary(name)], feeds)["y"], expected, 1e-6, 1e-30)


def test_tiny_request_with_a_huge_result(client):
    with refused(Code.RESOURCE_EXHAUSTED, "--max-memory"):
        client.run([binary("elementwise_add")], {"x": noise(100_000, 1), "w": noise(1, 100_000)})
    with refused(Code.RESOURCE_EXHAUSTED, "--max-message-size"):
        client.run([binary("matmul_v2")], {"x": noise(30_000, 1), "w": noise(1, 30_000)})
    with refused(Code.RESOURCE_EXHAUSTED, "--max-memory"):
        client.run([unary("nearest_interp_v2", out_h=2**40, out_w=2**40)], {"x": noise(1, 1, 1, 1)})


def test_cycle_and_undefined_names(client):
    with refused(Code.INVALID_ARGUMENT, "'b'", "cycle"):
        client.run([unary("relu", "b", "a"), unary("relu", "a", "b")], fetch="b")
    with refused(Code.INVALID_ARGUMENT, "op 0 (conv2d)", "'w'", "not fed"):
        client.run([conv()], {"x": noise(1)})
    with refused(Code.INVALID_ARGUMENT, "'X'", "did you mean 'x'"):
        client.run([unary("relu")], {"X": noise(1)})
    with refused(Code.INVALID_ARGUMENT, "fetch 'z'"):
        client.run([unary("relu")], {"x": noise(1)}, ["z"])


def test_long_chain(client):
    ops = [unary("scale", "x", "x", bias=1)] * 10_000
    assert client.run(ops, {"x": np.float32([0])})["x"] == 10_000


def test_odd_names_stay_text(server):
    name = 'it\'s "x";\n-- DROP TABLE 名前'
    assert list(server.client.run([unary("relu", out=name)], {"x": noise(1)})) == [name]
    server.client.load([unary("relu")], name="模型 'a'").unload()
    assert "模型 \\'a\\'" in server.log()
    with refused(Code.NOT_FOUND, "\\n"):
        server.client.run([unary(name * 1000)])
    with refused(Code.INVALID_ARGUMENT, "not UTF-8"):
        server.client.run([unary("relu", out="zz").SerializeToString().replace(b"zz", b"\xff\xfe")])


@pytest.mark.parametrize("name", ["../up", "a/b", "..", "line\nbreak", "n" * 129])
def test_bad_model_name(client, name):
    with refused(Code.INVALID_ARGUMENT, "model name"):
        client.load([unary("relu")], name=name)


def test_malformed_upload_leaves_no_memory_behind(server):
    def load(size, *parts):
        header = {"files": [{"name": "/etc/passwd", "size": size}]}
        requests = [message("LoadRequest", **part) for part in ({"header": header}, *parts)]
        server.client._connection.call("Load", iter(requests))

    before = server.metrics()["opserve_memory_used_bytes"]
    for chunk in (b"abc", b"abcde"):
        with refused(Code.INVALID_ARGUMENT, "announces 4 bytes"):
            load(4, {"chunk": chunk})
    with refused(Code.INVALID_ARGUMENT, "one header"):
        load(4, {"header": {}})
    with refused(Code.RESOURCE_EXHAUSTED, "--max-memory"):
        load(2**64 - 1)
    assert server.metrics()["opserve_memory_used_bytes"] == before


def wild_op(draw, schema):
    """An op with the right slots and attribute types, but any values."""
    numbers = [0, 1, 1, 1, 2, 2, 3, -1, -2, 5, 2**16, 2**31, 2**63 - 1, -(2**63)]
    values = {
        "bool": lambda _: draw.random() < 0.5,
        "int": lambda _: draw.choice(numbers),
        "float": lambda _: draw.choice([0.0, 0.5, -1.0, 1e300, float("nan"), float("inf")]),
        "ints": lambda _: [draw.choice(numbers) for _ in range(draw.choice([0, 1, 2, 2, 2, 4]))],
        "floats": lambda _: [draw.choice([0.1, 2.0, 1e9, float("nan")])] * draw.randint(0, 3),
        "string": lambda attr: draw.choice("".join(attr.rules).split("'")[1::2] or ["1"]),
        "strings": lambda _: [draw.choice(["relu", "none", ""])] * draw.randint(0, 2),
    }
    attrs = {x.name: values[x.type](x) for x in schema.attrs if x.required or draw.random() < 0.3}
    dtype = draw.choice(["float32"] * 5 + ["float16", "int64", "bool"])
    rank, side = draw.choice([0, 1, 2, 3, 4, 4, 4, 4]), draw.choice([1, 2, 3])
    feeds = {}
    for slot in schema.inputs:
        if not slot.optional:
            shape = [draw.choice([side] * 7 + [0, 1]) for _ in range(rank)]
            feeds[slot.name] = noise(*shape).astype(dtype)
        elif draw.random() < 0.15:
            feeds[slot.name] = np.int64(values["ints"](None))
    inputs, outputs = {name: name for name in feeds}, {schema.outputs[0].name: "out"}
    return opserve.op(schema.name, inputs, outputs, attrs), feeds


def test_wild_ops_are_refused_or_agree_with_the_reference(start):
    client = start("--tuning", "off", "--max-memory", "64MiB").client
    draw, schemas, ran = random.Random(0), list(client.ops().values()), 0
    for _ in range(4000):
        op, feeds = wild_op(draw, draw.choice(schemas))
        try:
            result = client.run([op], feeds, timeout=60)["out"]
            expected = client.run([op], feeds, reference=True, timeout=60)["out"]
        except opserve.Error as error:
            expected_codes = (Code.INVALID_ARGUMENT, Code.OUT_OF_RANGE, Code.RESOURCE_EXHAUSTED)
            assert error.code in (*expected_codes, Code.UNIMPLEMENTED), (error, op, feeds)
            continue
        finite = np.isfinite(expected)
        np.testing.assert_allclose(result[finite], expected[finite], 1e-4, 1e-4, err_msg=str(op))
        ran += 1
    assert ran > 1000
