"""ONNX's layers against ONNX Runtime, on seeded random shapes and attributes."""

import random

import numpy as np
import pytest
from onnx import helper

from tests.integration.ops.onnx_layers import Node, assert_matches_onnxruntime, ints
from tests.support.common import noise

SEEDS = 40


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
    rank, group = d.choice([1, 2, 2, 3]), d.choice([1, 2])
    kernel, strides, sides = ints(d, rank, 1, 4), ints(d, rank, 1, 3), ints(d, rank, 3, 5)
    dilations = ints(d, rank, 1, d.choice([1, 3]))
    attrs = {"strides": strides, "dilations": dilations, "group": group}
    attrs |= d.choice([{}, {"output_padding": [d.randrange(stride) for stride in strides]}])
    if d.randint(0, 1):
        attrs["auto_pad"] = d.choice(["VALID", "SAME_UPPER", "SAME_LOWER"])
    else:
        attrs["pads"] = ints(d, 2 * rank, 0, 1)
    if d.random() < 0.3:
        axes = zip(sides, strides, kernel, dilations, strict=True)
        attrs["output_shape"] = [
            (side - 1) * stride + (size - 1) * gap + d.randint(-1, stride)
            for side, stride, size, gap in axes
        ]
    x, w = noise(2, 2 * group, *sides), noise(2 * group, 3, *kernel, seed=1)
    bias = d.choice([None, noise(3 * group)])
    return Node("ConvTranspose", [x, w, bias], attrs, d.choice([10, 11, 22]))


def pool_operands(d, dilated=True):
    rank = d.choice([1, 2, 2, 3])
    kernel = ints(d, rank, 1, 4)
    attrs = {"kernel_shape": kernel, "ceil_mode": d.randint(0, 1)}
    if d.random() < 0.4:
        # With dilations or with gaps between the windows, ONNX Runtime pads wrongly for SAME.
        attrs["auto_pad"] = d.choice(["VALID", "SAME_UPPER", "SAME_LOWER"])
        attrs["strides"] = [d.randint(1, size) for size in kernel]
    else:
        attrs["pads"] = [d.randrange(size) for size in 2 * kernel]
        attrs["strides"] = ints(d, rank, 1, 4)
        attrs |= {"dilations": ints(d, rank, 1, d.choice([1, 2]))} if dilated else {}
    return noise(2, d.choice([3, 8]), *ints(d, rank, 7, 10)), attrs


def max_pool(d):
    x, attrs = pool_operands(d)
    x = d.choice([x, np.round(2 * x), (9 * x).astype(np.int8)])  # Ties decide the indices.
    attrs["storage_order"] = d.randint(0, 1)
    return Node("MaxPool", [x], attrs, d.choice([12, 22]), outputs=d.randint(1, 2))


def average_pool(d):
    opset = d.choice([10, 11, 19, 22])
    x, attrs = pool_operands(d, dilated=opset >= 19)
    return Node("AveragePool", [x], attrs | {"count_include_pad": d.randint(0, 1)}, opset)


def lp_pool(d):
    x, attrs = pool_operands(d)
    return Node("LpPool", [x], attrs | {"p": d.randint(1, 3)}, d.choice([18, 22]))


def pool_of_a_smaller_image(d):
    rank = d.choice([1, 2, 2, 3])
    sides, strides, pads = ints(d, rank, 1, 3), ints(d, rank, 2, 3), ints(d, 2 * rank, 0, 1)
    kernel = [sides[i] + pads[i] + pads[rank + i] + d.randrange(strides[i]) for i in range(rank)]
    attrs = {"kernel_shape": kernel, "strides": strides, "pads": pads}
    if d.randint(0, 1):
        return Node("MaxPool", [noise(2, 3, *sides)], attrs, outputs=d.randint(1, 2))
    attrs["count_include_pad"] = d.randint(0, 1)
    return Node("AveragePool", [noise(2, 3, *sides)], attrs, d.choice([7, 11, 19]))


def global_pool(d):
    name = d.choice(["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
    return Node(name, [noise(2, 3, *ints(d, d.randint(1, 3), 1, 6))])


def softmax(d):
    x = 9 * noise(*ints(d, 3, 1, 5))
    attrs = d.choice([{}, {"axis": d.randrange(-3, 3)}])
    return Node(d.choice(["Softmax", "LogSoftmax"]), [x], attrs, d.choice([11, 13]))


def upsample(d):
    x, attrs = noise(1, 3, *ints(d, 2, 4, 9)), {"mode": d.choice(["nearest", "linear"])}
    opset = d.choice([7, 9, 10])
    scales = [
        1.0,
        1.0,
        d.choice([1.05, 1.5, 2.0]),
        d.choice([0.6, 1.1, 3.0]) if opset == 10 else 2.0,
    ]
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


def affine_grid(d):
    rank, batch = d.randint(2, 3), d.randint(1, 2)
    inputs = [noise(batch, rank, rank + 1), np.int64([batch, 3, *ints(d, rank, 2, 5)])]
    return Node("AffineGrid", inputs, {"align_corners": d.randint(0, 1)}, opset=20)


def stft(d):
    length, parts = d.choice([1, 2, 3, 4, 5, 6, 8, 16]), d.choice([[], [1], [2]])
    signal = noise(d.randint(1, 3), length + d.randint(0, 20), *parts)
    taper, size = noise(length, seed=1), np.int64(length)
    inputs = [signal, np.int64(d.randint(1, 9)), *d.choice([[taper], [taper, size], [None, size]])]
    return Node("STFT", inputs, d.choice([{}, {"onesided": 0}]), opset=17)


DRAWS = [affine_grid, average_pool, conv, conv_transpose, global_pool, grid_sample, lp_pool]
DRAWS += [max_pool, pool_of_a_smaller_image, softmax, stft, upsample]


@pytest.mark.parametrize("draw", DRAWS, ids=lambda draw: draw.__name__)
def test_layer_matches_onnxruntime(untuned_server, tmp_path, draw):
    for seed in range(SEEDS):
        node = draw(random.Random(seed))
        assert_matches_onnxruntime(untuned_server.client, tmp_path, node, f"{seed=}")


def test_stft_takes_a_real_signal_without_an_axis_of_parts(untuned_server, tmp_path):
    inputs = [np.arange(8, dtype=np.float32)[None], np.int64(4), np.ones(4, np.float32)]
    for (y,) in Node("STFT", inputs, opset=17).on_server(untuned_server.client, tmp_path):
        assert y.shape == (1, 2, 3, 2)
        assert y[0, :, 0].tolist() == [[6, 0], [22, 0]]


FAR = np.float32([-60000, -300.7, -3, -0.5, 127.9, 255.5, 256, 300, 60000])
INFINITE = np.float32([-np.inf, -2, np.nan, 2, np.inf])
EDGES = [
    Node("Cast", [FAR], {"to": helper.np_dtype_to_tensor_dtype(np.dtype(dtype))})
    for dtype in (np.int8, np.uint8, np.int16)
]
EDGES += [
    Node("CastLike", [FAR, np.uint8(0)]),
    Node("Clip", [INFINITE, np.float32(0)]),
    Node("Clip", [INFINITE, None, np.float32(0)]),
    Node("Clip", [INFINITE], {"min": 0.0}, opset=10),
    Node("OneHot", [np.int64([0, -1, 3, -4]), np.int64(3), np.float32([2, 5])], opset=9),
]


@pytest.mark.parametrize("node", EDGES, ids=lambda node: node.type)
def test_value_out_of_range_gives_what_it_does_in_onnxruntime(untuned_server, tmp_path, node):
    assert_matches_onnxruntime(untuned_server.client, tmp_path, node)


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
