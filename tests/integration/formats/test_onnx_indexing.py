"""ONNX's shape and indexing ops against ONNX Runtime, where the node tests have no case."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.support.common import noise
from tests.support.onnx_cases import run_both

X = noise(2, 3, 4, 6)
MOST = 2**63 - 1


def ints(*values):
    return np.int64(values)


# The op, its opset, its inputs after X, its attributes and the number of its outputs.
CASES = [
    ("Slice", 9, [], {"starts": [1, -2], "ends": [MOST, 3]}, 1),
    ("Slice", 9, [], {"starts": [1], "ends": [-1], "axes": [3]}, 1),
    ("Slice", 13, [ints(-1), ints(-MOST - 1), ints(-1), ints(-4)], {}, 1),
    ("Slice", 13, [ints(3), ints(-1), ints(3), ints(-1)], {}, 1),
    ("Slice", 13, [ints(-99), ints(-99), ints(2), ints(-1)], {}, 1),
    ("Slice", 13, [ints(1), ints(MOST), None, ints(MOST)], {}, 1),
    ("Pad", 7, [], {"pads": [0, 0, 1, 2, 0, 1, 0, 3], "value": 1.5}, 1),
    ("Pad", 11, [ints(0, 0, -1, 2, 0, 1, 2, -3), np.float32([4])], {}, 1),
    ("Pad", 13, [ints(0, 0, -1, 2, 0, 0, 2, -2)], {"mode": "reflect"}, 1),
    ("Pad", 18, [ints(1, 2, 0, -1), None, ints(-1, 1)], {"mode": "edge"}, 1),
    ("Split", 7, [], {"axis": 3}, 3),
    ("Split", 11, [], {"axis": -1, "split": [1, 0, 5]}, 3),
    ("Split", 18, [], {"axis": 1, "num_outputs": 2}, 2),
    ("Unsqueeze", 11, [], {"axes": [-1, 0, 3]}, 1),
    ("Squeeze", 11, [], {}, 1),
    ("Flatten", 11, [], {"axis": 4}, 1),
    ("Reshape", 7, [ints(0, -1, 0)], {}, 1),
    ("Expand", 8, [ints(1, 6)], {}, 1),
    ("Expand", 13, [ints(0, 1, 1, 4, 1)], {}, 1),
    ("Tile", 7, [ints(1, 0, 2, 1)], {}, 1),
    ("Gather", 7, [np.int64(1)], {"axis": 2}, 1),
    ("Gather", 13, [np.int32([[-1], [2]])], {"axis": -1}, 1),
    ("Gather", 13, [ints()], {"axis": 1}, 1),
    ("GatherND", 12, [ints(1, -1, 0, 3, 2, 2).reshape(2, 3, 1)], {"batch_dims": 2}, 1),
    ("Concat", 7, [noise(2, 0, 4, 6), noise(2, 1, 4, 6)], {"axis": 1}, 1),
    ("Compress", 9, [np.array([False, False])], {"axis": 2}, 1),
    ("Unique", 11, [], {"axis": -1, "sorted": 0}, 4),
    ("ReverseSequence", 10, [ints(3, 2)], {"time_axis": 1, "batch_axis": 0}, 1),
    ("SpaceToDepth", 7, [], {"blocksize": 2}, 1),
]


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(("op_type", "opset", "operands", "attrs", "count"), CASES)
def test_op_matches_onnxruntime(client, tmp_path, op_type, opset, operands, attrs, count, constant):
    names = ["" if x is None else f"in{i}" for i, x in enumerate([X, *operands])]
    feeds = {name: np.asarray(x) for name, x in zip(names, [X, *operands], strict=True) if name}
    weights = [numpy_helper.from_array(feeds.pop(x), x) for x in list(feeds)[1:] if constant]
    outputs = [f"out{i}" for i in range(count)]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, outputs, **attrs)],
        op_type,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        weights,
    )
    path = tmp_path / "model.onnx"
    opsets = [helper.make_opsetid("", opset)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    for actual, expected in run_both(client, path, feeds):
        np.testing.assert_array_equal(actual, expected, strict=True)
