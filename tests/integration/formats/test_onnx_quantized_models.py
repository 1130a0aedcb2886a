"""Whole models, quantised by ONNX Runtime's tools, against ONNX Runtime."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic, quantize_static

from tests.support.common import noise
from tests.support.onnx_cases import run_both, save_model

IMAGE = {"x": noise(2, 3, 12, 12)}
TOKENS = {"x": noise(2, 9, 40)}


def convolutional(path):
    nodes = [
        make_node("Conv", ["x", "w1", "b1"], ["c1"], pads=[1, 0, 2, 1], strides=[2, 1]),
        make_node("Relu", ["c1"], ["r1"]),
        make_node("Conv", ["r1", "w2"], ["c2"], group=2, auto_pad="SAME_UPPER"),
        make_node("Conv", ["c2", "w3", "b3"], ["y"], dilations=[1, 2]),
    ]
    shapes = {
        "w1": (16, 3, 3, 3),
        "b1": (16,),
        "w2": (16, 8, 2, 2),
        "w3": (8, 16, 3, 3),
        "b3": (8,),
    }
    weights = {name: noise(*shape, seed=i) / 3 for i, (name, shape) in enumerate(shapes.items())}
    return save_model(path, nodes, IMAGE, ["y"], weights)


def feed_forward(path):
    nodes = [
        make_node("MatMul", ["x", "w1"], ["m1"]),
        make_node("Add", ["m1", "b1"], ["a1"]),
        make_node("Relu", ["a1"], ["r1"]),
        make_node("MatMul", ["r1", "w2"], ["y"]),
    ]
    weights = {"w1": noise(40, 75, seed=1), "b1": noise(75), "w2": noise(75, 24, seed=2)}
    return save_model(path, nodes, TOKENS, ["y"], weights)


def compare(client, path, feeds, op_type):
    """Returns both results for a model that must contain `op_type`."""
    assert op_type in {node.op_type for node in onnx.load(path).graph.node}
    [(actual, expected)] = run_both(client, path, feeds)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    return actual, expected


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("build", "feeds", "form", "activations", "op_type"),
    [
        (convolutional, IMAGE, QuantFormat.QDQ, QuantType.QInt8, "DequantizeLinear"),
        (convolutional, IMAGE, QuantFormat.QDQ, QuantType.QUInt8, "DequantizeLinear"),
        (convolutional, IMAGE, QuantFormat.QOperator, QuantType.QUInt8, "QLinearConv"),
        (feed_forward, TOKENS, QuantFormat.QDQ, QuantType.QInt8, "DequantizeLinear"),
        (feed_forward, TOKENS, QuantFormat.QOperator, QuantType.QUInt8, "QLinearMatMul"),
    ],
)
def test_static(client, tmp_path, build, feeds, form, activations, op_type, per_channel):
    path, batches = tmp_path / "quantized.onnx", iter([feeds, None])
    quantize_static(
        build(tmp_path / "float.onnx"),
        path,
        SimpleNamespace(get_next=lambda: next(batches)),
        form,
        # The other ops' QOperator forms are not ONNX's own.
        op_types_to_quantize=["Conv", "MatMul"] if form == QuantFormat.QOperator else None,
        per_channel=per_channel,
        activation_type=activations,
        reduce_range=True,  # Keeps ONNX Runtime's 8-bit products from saturating.
    )
    actual, expected = compare(client, path, feeds, op_type)
    # A float sum that lies at a half may round either way, which moves a few results by one step.
    step = np.diff(np.unique(expected)).min()
    assert np.abs(actual - expected).max() < 1.01 * step
    assert np.mean(actual != expected) < 0.01


@pytest.mark.parametrize(
    ("build", "feeds", "weights", "per_channel", "op_type"),
    [
        (feed_forward, TOKENS, QuantType.QInt8, False, "MatMulInteger"),
        (feed_forward, TOKENS, QuantType.QInt8, True, "MatMulInteger"),
        (feed_forward, TOKENS, QuantType.QUInt8, True, "MatMulInteger"),
        (convolutional, IMAGE, QuantType.QUInt8, False, "ConvInteger"),
    ],
)
def test_dynamic(client, tmp_path, build, feeds, weights, per_channel, op_type):
    path = tmp_path / "quantized.onnx"
    quantize_dynamic(
        build(tmp_path / "float.onnx"),
        path,
        per_channel=per_channel,
        weight_type=weights,
        reduce_range=True,
    )
    np.testing.assert_allclose(*compare(client, path, feeds, op_type), 1e-5, 1e-5)
