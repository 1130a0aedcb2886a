"""Earlier opsets of the math ops, which the node tests lack, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.support.common import noise
from tests.support.onnx_cases import run_both

CASES = [
    ("ArgMax", 7, {"axis": 1}),
    ("ArgMin", 11, {"axis": -1, "keepdims": 0}),
    ("Clip", 7, {"min": -0.5, "max": 0.25}),
    ("Clip", 10, {"max": 0.25}),
    ("Hardmax", 11, {}),
    ("ReduceL2", 11, {"axes": [0, -1]}),
    ("ReduceLogSumExp", 13, {"axes": [1], "keepdims": 0}),
    ("ReduceMax", 7, {}),
    ("ReduceMean", 11, {"axes": [2, 3], "keepdims": 0}),
    ("ReduceSum", 11, {"axes": [3, 1]}),
    ("Selu", 7, {}),
    ("TopK", 9, {"k": 2, "axis": 1}),
]


@pytest.mark.parametrize(("op", "opset", "attrs"), CASES)
def test_earlier_opset_matches_onnx_runtime(client, tmp_path, op, opset, attrs):
    feeds, outputs = {"x": noise(2, 3, 4, 5)}, ["y", "i"] if op == "TopK" else ["y"]
    graph = helper.make_graph(
        [helper.make_node(op, ["x"], outputs, **attrs)],
        op,
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, feeds["x"].shape)],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    path = tmp_path / "model.onnx"
    opsets = [helper.make_opsetid("", opset)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=7), path)
    for actual, expected in run_both(client, path, feeds):
        np.testing.assert_allclose(actual, expected, 1e-5, 1e-6, strict=True)
