"""Whole files after ONNX Runtime's tools: what stays narrow, and what is reported as slow."""

import numpy as np
import onnx
import pytest

from tests.support.harness.compare import relative_error
from tests.support.onnx_cases import save_model
from tests.support.onnx_nets import Net, kinds
from tests.zoo.conversions import convert
from tests.zoo.oracles import onnx_oracle


@pytest.fixture
def residual(tmp_path):
    net = Net()
    x = net.Relu(net.conv(net.input(1, 3, 20, 20), 3, 32, 3))
    x = net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    y = net.Relu(net.Conv(x, net.noise(32, 1, 3, 3) / 3, group=32, pads=[1] * 4))
    y = net.conv(net.Relu(net.Add(x, net.conv(y, 32, 32))), 32, 16)
    return save_model(tmp_path / "float.onnx", net.nodes, net.feeds, [y], net.weights), net.feeds


@pytest.mark.parametrize("form", ["qdq", "qoperator"])
def test_tensors_stay_in_eight_bits(client, tmp_path, residual, form):
    original, feeds = residual
    model = client.load(convert(original, form, tmp_path / "bytes.onnx", [feeds]))
    result = model.run(feeds, profile=True)
    steps = [x for x in kinds(step.problem for step in result.steps) if x != "reorder"]
    conv = "quantized_conv2d"
    between = [conv, "pool2d", conv, conv, "quantized_add", conv]
    assert steps == ["quantize_affine", *between, "dequantize_affine"]
    [ours], [plain] = result.values(), model.run(feeds, reference=True).values()
    np.testing.assert_array_equal(ours, plain)
    [exact], [theirs] = onnx_oracle(original)(feeds), onnx_oracle(tmp_path / "bytes.onnx")(feeds)
    assert relative_error(ours, exact) < min(0.05, 1.2 * relative_error(theirs, exact))


def test_float16_runs_on_fast_kernels(client, tmp_path, residual):
    original, feeds = residual
    model = client.load(convert(original, "float16", tmp_path / "half.onnx"))
    result = model.run(feeds, profile=True)
    assert not [step for step in result.steps if step.tactic.startswith("reference")]
    assert relative_error(*result.values(), *onnx_oracle(original)(feeds)) < 2**-10


def test_nodes_may_be_in_any_order(client, tmp_path, residual):
    original, feeds = residual
    model = onnx.load(original)
    model.graph.node.reverse()
    onnx.save(model, tmp_path / "reversed.onnx")
    [actual] = client.load(tmp_path / "reversed.onnx").run(feeds).values()
    assert relative_error(actual, *onnx_oracle(original)(feeds)) < 1e-5


@pytest.mark.parametrize(("dtype", "slow"), [(np.float32, []), (np.int64, ["node 0 (MatMul)"])])
def test_heavy_op_on_a_reference_kernel_is_named(client, tmp_path, dtype, slow):
    net = Net()
    y = net.MatMul(net.feed(np.ones((100, 100), dtype)), np.ones((100, 100), dtype))
    path = save_model(tmp_path / "net.onnx", net.nodes, net.feeds, [y], net.weights)
    assert list(client.load(path).run(net.feeds).slow_ops) == slow
    assert list(client.inspect(path).slow_ops) == slow
