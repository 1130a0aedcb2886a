"""ONNX's layers against ONNX Runtime, on seeded random shapes and attributes."""

import random
from dataclasses import dataclass, field

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from support import noise

SEEDS = 40


@dataclass
class Node:
    """The first input is fed; the others are weights, or None where absent."""

    type: str
    inputs: list
    attrs: dict = field(default_factory=dict)
    opset: int = 19
    outputs: int = 1

    def model(self):
        names = ["" if x is None else f"in{i}" for i, x in enumerate(self.inputs)]
        outputs = [f"out{i}" for i in range(self.outputs)]
        x = self.inputs[0]
        weights = zip(self.inputs[1:], names[1:], strict=True)
        graph = helper.make_graph(
            [helper.make_node(self.type, names, outputs, **self.attrs)],
            "layer",
            [helper.make_tensor_value_info("in0", helper.np_dtype_to_tensor_dtype(x.dtype), None)],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [numpy_helper.from_array(value, name) for value, name in weights if name],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def ints(d, count, low, high):
    return [d.randint(low, high) for _ in range(count)]


def window(d, rank, least_kernel=1):
    attrs = {"kernel_shape": ints(d, rank, least_kernel, 3), "strides": ints(d, rank, 1, 2)}
    if d.random() < 0.3:
        return attrs | {"auto_pad": d.choice(["VALID", "SAME_UPPER", "SAME_LOWER"])}
    dilations = ints(d, rank, 1, d.choice([1, 2]))
    return attrs | {"pads": ints(d, 2 * rank, 0, 1), "dilations": dilations}


def conv(d):
    rank, group = d.randint(1, 3), d.choice([1, 2])
    attrs = window(d, rank) | {"group": group}
    x = noise(2, 2 * group, *ints(d, rank, 5, 8))
    w = noise(3 * group, 2, *attrs["kernel_shape"], seed=1)
    return Node("Conv", [x, w, d.choice([None, noise(3 * group)])], attrs)


def conv_transpose(d):
    rank, group = d.randint(1, 3), d.choice([1, 2])
    attrs = window(d, rank, least_kernel=2) | {"group": group}
    if "pads" in attrs:
        attrs["output_padding"] = [d.randrange(stride) for stride in attrs["strides"]]
    x = noise(2, 2 * group, *ints(d, rank, 3, 5))
    w = noise(2 * group, 3, *attrs["kernel_shape"], seed=1)
    return Node("ConvTranspose", [x, w, d.choice([None, noise(3 * group)])], attrs)


def pool_operands(d):
    rank = d.choice([1, 2, 2, 3])
    attrs = window(d, rank, least_kernel=2) | {"ceil_mode": d.randint(0, 1)}
    return [noise(2, 3, *ints(d, rank, 5, 9))], attrs


def max_pool(d):
    inputs, attrs = pool_operands(d)
    attrs["storage_order"] = d.randint(0, 1)
    return Node("MaxPool", inputs, attrs, outputs=d.randint(1, 2))


def average_pool(d):
    inputs, attrs = pool_operands(d)
    return Node("AveragePool", inputs, attrs | {"count_include_pad": d.randint(0, 1)})


def pool_of_a_smaller_image(d):
    rank = d.choice([1, 2, 2, 3])
    sides, strides, pads = ints(d, rank, 1, 3), ints(d, rank, 2, 3), ints(d, 2 * rank, 0, 1)
    kernel = [sides[i] + pads[i] + pads[rank + i] + d.randrange(strides[i]) for i in range(rank)]
    attrs = {"kernel_shape": kernel, "strides": strides, "pads": pads}
    if d.randint(0, 1):
        return Node("MaxPool", [noise(2, 3, *sides)], attrs, outputs=d.randint(1, 2))
    return Node(
        "AveragePool", [noise(2, 3, *sides)], attrs | {"count_include_pad": d.randint(0, 1)}
    )


def global_pool(d):
    name = d.choice(["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
    return Node(name, [noise(2, 3, *ints(d, d.randint(1, 3), 1, 6))])


def softmax(d):
    x = 9 * noise(*ints(d, 3, 1, 5))
    attrs = d.choice([{}, {"axis": d.randrange(-3, 3)}])
    return Node(d.choice(["Softmax", "LogSoftmax"]), [x], attrs, d.choice([11, 13]))


def resize(d):
    x = noise(2, 3, *ints(d, d.choice([1, 2, 2, 3]), 4, 9))
    mode = d.choice(["nearest", "linear", "cubic"] if x.ndim == 4 else ["nearest"])
    mappings = ["half_pixel", "pytorch_half_pixel", "asymmetric", "half_pixel_symmetric"]
    attrs = {
        "mode": mode,
        "nearest_mode": d.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    }
    if d.random() < 0.5:
        scales = [1, 1] + [d.choice([0.6, 1.5, 2, 3]) for _ in x.shape[2:]]
        attrs["coordinate_transformation_mode"] = d.choice(mappings)
        return Node("Resize", [x, None, np.float32(scales)], attrs)
    attrs["coordinate_transformation_mode"] = d.choice([*mappings[:3], "align_corners"])
    sizes = np.int64([2, 3, *ints(d, x.ndim - 2, 1, 20)])
    return Node("Resize", [x, None, None, sizes], attrs)


def resize_channels_last(d):
    scales = np.float32([1, d.choice([0.5, 2]), d.choice([1, 1.5]), 1])
    attrs = {"mode": d.choice(["nearest", "linear"])}
    return Node("Resize", [noise(2, *ints(d, 2, 4, 9), 3), None, scales], attrs)


def upsample(d):
    x, attrs = noise(1, 3, *ints(d, 2, 4, 9)), {"mode": d.choice(["nearest", "linear"])}
    opset = d.choice([7, 9, 10])
    scales = [1.0, 1.0, d.choice([1.5, 2.0]), d.choice([0.6, 3.0]) if opset == 10 else 2.0]
    if opset == 7:
        return Node("Upsample", [x], attrs | {"scales": scales}, opset)
    return Node("Upsample" if opset == 9 else "Resize", [x, np.float32(scales)], attrs, opset)


def grid_sample(d):
    attrs = {
        "mode": d.choice(["linear", "nearest", "cubic"]),
        "padding_mode": d.choice(["zeros", "border", "reflection"]),
        "align_corners": d.randint(0, 1),
    }
    x, grid = noise(2, 3, *ints(d, 2, 2, 6)), 2 * noise(2, 3, 4, 2, seed=1)
    return Node("GridSample", [x, grid], attrs, opset=20)


DRAWS = [average_pool, conv, conv_transpose, global_pool, grid_sample, max_pool, resize]
DRAWS += [pool_of_a_smaller_image, resize_channels_last, softmax, upsample]


@pytest.mark.parametrize("draw", DRAWS, ids=lambda draw: draw.__name__)
def test_layer_matches_onnxruntime(untuned_server, tmp_path, draw):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for seed in range(SEEDS):
        node, path = draw(random.Random(seed)), tmp_path / f"{seed}.onnx"
        path.write_bytes(node.model())
        feeds = {"in0": node.inputs[0]}
        expected = onnxruntime.InferenceSession(path, options).run(None, feeds)
        model = untuned_server.client.load(path)
        for reference in (False, True):
            result = model.run(feeds, reference=reference)
            note = f"{seed=} {node.type} {node.attrs} {reference=}"
            for i, values in enumerate(expected):
                actual = result[f"out{i}"]
                np.testing.assert_allclose(actual, values, 2e-5, 2e-5, err_msg=note, strict=True)
        model.unload()


IMAGE = noise(1, 8, 9, 9)
ORDINARY = [
    ("conv2d", Node("Conv", [IMAGE, noise(8, 8, 3, 3), noise(8)], {"auto_pad": "SAME_LOWER"})),
    ("conv2d", Node("Conv", [noise(1, 8, 9), noise(8, 8, 3)])),
    ("conv2d_transpose", Node("ConvTranspose", [IMAGE, noise(8, 8, 2, 2)], {"strides": [2, 2]})),
    ("matmul_v2", Node("Gemm", [noise(4, 8), noise(5, 8), noise(5)], {"transB": 1})),
    ("pool2d", Node("MaxPool", [IMAGE], {"kernel_shape": [2, 2], "ceil_mode": 1})),
    ("pool2d", Node("GlobalAveragePool", [IMAGE])),
    ("layer_norm", Node("LayerNormalization", [IMAGE, noise(9), noise(9)])),
    ("resize", Node("Resize", [IMAGE, None, np.float32([1, 1, 2, 2])], {"mode": "linear"})),
]


@pytest.mark.parametrize(("op", "node"), ORDINARY)
def test_ordinary_layer_is_one_fast_step(untuned_server, tmp_path, op, node):
    path = tmp_path / "layer.onnx"
    path.write_bytes(node.model())
    model = untuned_server.client.load(path)
    steps = model.run({"in0": node.inputs[0]}, profile=True).steps
    model.unload()
    (step,) = (step for step in steps if not step.problem.startswith("reorder"))
    assert step.problem.startswith(op)
    assert not step.tactic.startswith("reference")
