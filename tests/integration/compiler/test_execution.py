"""Fusion, layouts, shapes that depend on data, and scopes."""

import random

import ml_dtypes
import numpy as np
import pytest

import opserve
from tests.support.common import binary, conv, noise, unary
from tests.support.harness.compare import relative_error
from tests.support.harness.resnet import resnet18


def random_network(seed):
    """Ops on images of one size that read any earlier result, with their weights."""
    draw = random.Random(seed)
    channels, data_format = draw.choice([3, 8, 16]), draw.choice(["NCHW", "NHWC"])
    axis = 1 if data_format == "NCHW" else 3
    shape = [2, 9, 10]
    shape.insert(axis, channels)
    ops, constants, names = [], {}, ["x"]

    def constant(*dims, offset=0.0):
        constants[f"c{len(constants)}"] = noise(*dims, seed=len(constants)) / 2 + offset
        return f"c{len(constants) - 1}"

    def convolution(x, out):
        groups, size = draw.choice([1, channels]), draw.choice([1, 3])
        kind = draw.choice(["conv2d", "conv2d", "conv2d_transpose"])
        attrs = {"paddings": [size // 2] * 2, "groups": groups, "data_format": data_format}
        return conv(x, constant(channels, channels // groups, size, size), out, kind, **attrs)

    def batch_norm(x, out):
        inputs = {
            slot: constant(channels, offset=1) for slot in ("Scale", "Bias", "Mean", "Variance")
        }
        return opserve.op("batch_norm", {"X": x} | inputs, {"Y": out}, {"data_layout": data_format})

    def arithmetic(x, out):
        kind = "elementwise_" + draw.choice(["add", "add", "mul", "sub"])
        other = draw.choice([draw.choice(names), constant(channels), constant(1), constant(*shape)])
        return binary(kind, *draw.sample([x, other], 2), out, axis=axis)

    def activation(x, out):
        return unary(draw.choice(["relu", "hard_swish", "sigmoid", "tanh", "gelu"]), x, out)

    def pool(x, out):
        window = {"ksize": [3, 3], "paddings": [1, 1], "data_format": data_format}
        return unary("pool2d", x, out, pooling_type=draw.choice(["max", "avg"]), **window)

    for step in range(10):
        layer = draw.choice([convolution, convolution, batch_norm, arithmetic, activation, pool])
        ops.append(layer(names[-1] if draw.random() < 0.8 else draw.choice(names), f"v{step}"))
        names.append(f"v{step}")
    return ops, constants, noise(*shape, seed=seed), [names[-1], draw.choice(names)]


@pytest.mark.parametrize("seed", range(30))
def test_fused_graph_matches_unfused_reference(either_server, seed):
    ops, constants, x, fetch = random_network(seed)
    model = either_server.client.load(ops, constants=constants, fetch=fetch)
    fused, plain = model.run({"x": x}), model.run({"x": x}, reference=True)
    model.unload()
    for name in fetch:
        assert relative_error(fused[name], plain[name]) < 2e-5


def test_resnet_is_folded_fused_and_keeps_its_layout(untuned_server):
    model = untuned_server.client.load(resnet18())
    steps = model.run({"x": noise(1, 3, 64, 64)}, profile=True).steps
    model.unload()
    kinds = [step.problem.split()[0] for step in steps]
    assert kinds.count("reorder") <= 2
    assert sorted(set(kinds) - {"reorder"}) == ["conv2d", "matmul_v2", "pool2d"]
    assert sum("| add(#3) | relu" in step.problem for step in steps) == 8
    assert all(step.tactic.startswith("simd/") for step in steps if "conv2d" in step.problem)


def test_nhwc_network_is_fused_without_moving_data(untuned_server):
    ops = [
        conv(out="a", data_format="NHWC"),
        unary("relu", "a", "b"),
        conv("b", data_format="NHWC"),
    ]
    feeds, constants = {"x": noise(1, 12, 12, 16)}, {"w": noise(16, 16, 3, 3)}
    result = untuned_server.client.run(ops, feeds, constants=constants, profile=True)
    assert [step.problem.split()[0] for step in result.steps] == ["conv2d", "conv2d"]


def test_plans_share_their_packed_weights(start):
    server = start("--tuning", "off")
    weights = noise(1024, 1024)
    model = server.client.load([binary("matmul_v2")], constants={"w": weights})
    model.run({"x": noise(8, 1024)})
    before = server.metrics()["opserve_memory_used_bytes"]
    for rows in range(9, 16):
        model.run({"x": noise(rows, 1024)})
    assert server.metrics()["opserve_memory_used_bytes"] - before < weights.nbytes


def test_shape_that_is_computed_from_data(client):
    ops = [
        binary("elementwise_add", "a", "b", "dims"),
        opserve.op("reshape2", {"X": "x", "Shape": "dims"}, {"Out": "folded"}),
        unary("softmax", "folded"),
    ]
    model = client.load(ops, constants={"b": np.array([1, 1])})
    for dims in ([2, 6], [4, 3], [2, 6]):
        result = model.run({"x": np.zeros(12, np.float32), "a": np.array(dims) - 1})
        np.testing.assert_allclose(result["y"], np.full(dims, 1 / dims[1]), 1e-6)


def test_variables_are_per_request_over_resident_constants(client):
    ops = [binary("elementwise_add", "w", "x", "w"), unary("scale", "w", "w", scale=2.0)]
    model = client.load(ops, constants={"w": np.float32([10])}, fetch=["w"])
    one = {"x": np.float32([1])}
    assert model.run(one)["w"] == 22
    assert model.run(one | {"w": np.float32([100])})["w"] == 202
    assert model.run(one)["w"] == 22


def test_outputs_come_in_order_and_may_be_feeds_views_or_constants(client):
    ops = [unary("reshape2", out="flat", shape=[-1]), unary("relu")]
    x, fetch = noise(2, 3), ["y", "w", "x", "flat"]
    result = client.run(ops, {"x": x}, fetch, constants={"w": np.int64(5)})
    assert list(result) == fetch
    for name, expected in zip(fetch, [np.maximum(x, 0), np.int64(5), x, x.ravel()], strict=True):
        np.testing.assert_array_equal(result[name], expected, strict=True)


@pytest.mark.parametrize(
    "dtype", ["float64", "float16", ml_dtypes.bfloat16, "int8", "uint8", "int16", "int32", "int64"]
)
def test_other_dtypes(client, dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    ops = [binary("matmul_v2", y="x", out="p", trans_y=True), binary("elementwise_add", "p", "p")]
    expected = np.array([[10, 28], [28, 100]]).astype(dtype)
    np.testing.assert_array_equal(client.run(ops, {"x": x})["y"], expected, strict=True)


def test_tensors_in_place_of_scalar_attributes(client):
    ops = [
        opserve.op("fill_constant", {"ValueTensor": "v"}, {"Out": "x"}, {"shape": [2]}),
        opserve.op("scale", {"X": "x", "ScaleTensor": "v"}, {"Out": "y"}, {"bias": 1}),
    ]
    assert client.run(ops, {"v": np.float32([3])})["y"].tolist() == [10, 10]
