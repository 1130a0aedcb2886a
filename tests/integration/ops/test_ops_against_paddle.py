"""Each op against Paddle itself, on seeded random shapes and attributes."""

import numpy as np
import paddle
import paddle.nn.functional as F  # noqa: N812
import pytest

from tests.integration.ops.paddle_cases import SEEDS, C, Case, Draw, check


def conv_operands(d, transposed):
    depthwise = d.random() < 0.3
    groups = d.choice([3, 8]) if depthwise else d.choice([1, 1, 2])
    inputs, outputs = (1, 1) if depthwise else (d.choice([1, 3, 8]), d.choice([1, 5, 8]))
    x, data_format = d.image(groups * inputs)
    channels = [groups * inputs, outputs] if transposed else [groups * outputs, inputs]
    attrs = {
        "strides": d.ints(2, 1, 3),
        **d.padding(2),
        "dilations": d.ints(2, 1, 2),
        "groups": groups,
        "data_format": data_format,
    }
    return "depthwise_" * depthwise, x, d.tensor(channels + d.ints(2, 1, 3), -1, 1), attrs


def conv2d(d):
    prefix, x, w, attrs = conv_operands(d, transposed=False)
    expected = C.conv2d(x, w, *attrs.values())
    return Case(prefix + "conv2d", {"Input": x, "Filter": w}, expected, attrs, "Output")


def conv2d_transpose(d):
    prefix, x, w, a = conv_operands(d, transposed=True)
    a["output_padding"] = [d.randrange(stride) for stride in a["strides"]]
    window = (a["strides"], a["paddings"], a["output_padding"], [], a["padding_algorithm"])
    expected = C.conv2d_transpose(x, w, *window, a["groups"], a["dilations"], a["data_format"])
    if d.coin():
        a["output_size"] = expected.shape[2:] if a["data_format"] == "NCHW" else expected.shape[1:3]
        del a["output_padding"]
    return Case(prefix + "conv2d_transpose", {"Input": x, "Filter": w}, expected, a, "Output")


def pool2d(d):
    x, data_format = d.image(d.choice([3, 8]))
    padding = d.padding(1)
    attrs = {
        "ksize": d.ints(2, 2, 4),
        "strides": d.ints(2, 1, 3),
        "paddings": padding["paddings"],
        "ceil_mode": d.coin(),
        "exclusive": d.coin(),
        "data_format": data_format,
        "pooling_type": d.choice(["max", "avg"]),
        "global_pooling": d.random() < 0.15,
        "adaptive": d.random() < 0.2,
        "padding_algorithm": padding["padding_algorithm"],
    }
    if attrs["global_pooling"]:
        attrs["adaptive"] = False
    expected = C.pool2d(x, *attrs.values())
    if attrs["adaptive"] and attrs["pooling_type"] == "max":
        # Paddle's own layers use another op for this, and its pool2d does not adapt the width.
        last = data_format == "NHWC"
        expected = F.adaptive_max_pool2d(x.transpose([0, 3, 1, 2]) if last else x, attrs["ksize"])
        expected = expected.transpose([0, 2, 3, 1]) if last else expected
    return Case("pool2d", {"X": x}, expected, attrs)


def pool2d_of_a_smaller_image(d):
    sides, strides, paddings = d.ints(2, 1, 3), d.ints(2, 2, 3), d.ints(2, 0, 1)
    x = d.tensor([2, d.choice([3, 8]), *sides])
    axes = zip(sides, strides, paddings, strict=True)
    attrs = {
        "ksize": [side + 2 * padding + d.randint(0, stride - 1) for side, stride, padding in axes],
        "strides": strides,
        "paddings": paddings,
        "ceil_mode": d.coin(),
        "exclusive": d.coin(),
        "data_format": "NCHW",
        "pooling_type": d.choice(["max", "avg"]),
    }
    return Case("pool2d", {"X": x}, C.pool2d(x, *attrs.values(), False, False, "EXPLICIT"), attrs)


def interpolate(d):
    x, layout = d.image(d.choice([1, 3, 8]))
    method = d.choice(["nearest", "bilinear"])
    source = d.choice(["attrs", "scale", "OutSize"])
    size = d.ints(2, 1, 30)
    attrs = {
        "data_layout": layout,
        "out_d": -1,
        "out_h": size[0] if source == "attrs" else -1,
        "out_w": size[1] if source == "attrs" else -1,
        "scale": [d.choice([0.5, 1.5, 2.0, 2.25]) for _ in range(2)] if source == "scale" else [],
        "interp_method": method,
        "align_corners": d.coin(),
        "align_mode": d.randint(0, 1),
    }
    inputs = {"X": x}
    if source == "OutSize":
        inputs["OutSize"] = paddle.to_tensor(size, "int32")
    kernel = getattr(C, method + "_interp")
    expected = kernel(x, inputs.get("OutSize"), None, None, *attrs.values())
    return Case(method + "_interp_v2", inputs, expected, attrs)


def matmul(d):
    m, k, n = d.ints(3, 1, 20)
    flags = d.coin(), d.coin()
    batch = d.ints(2, 1, 3)

    def factor(rows, columns, flipped):
        if d.random() < 0.15:
            return d.tensor([k])
        leading = [d.choice([1, size]) for size in batch][d.randint(0, 2) :]
        return d.tensor(leading + ([columns, rows] if flipped else [rows, columns]))

    inputs = {"X": factor(m, k, flags[0]), "Y": factor(k, n, flags[1])}
    product = paddle.matmul(*inputs.values(), *flags)
    if d.coin():
        return Case("matmul_v2", inputs, product, {"trans_x": flags[0], "trans_y": flags[1]})
    attrs = {"transpose_X": flags[0], "transpose_Y": flags[1], "alpha": 0.5}
    return Case("matmul", inputs, product * 0.5, attrs)


def elementwise(d):
    functions = {"add": C.add, "sub": C.subtract, "mul": C.multiply, "div": C.divide}
    functions |= {"max": C.maximum, "min": C.minimum, "pow": C.elementwise_pow}
    name = d.choice(list(functions))
    shape = d.shape()
    begin, end = sorted(d.ints(2, 0, len(shape)))
    part = [d.choice([1, size, size]) for size in shape[begin:end]]
    whole, small = d.tensor(shape, 0.5, 2), d.tensor(part, 0.5, 2)
    aligned = small.reshape([1] * begin + part + [1] * (len(shape) - end))
    attrs = {"axis": -1 if end == len(shape) else begin}
    if d.coin():
        inputs, expected = {"X": whole, "Y": small}, functions[name](whole, aligned)
    else:
        inputs, expected = {"X": small, "Y": whole}, functions[name](aligned, whole)
    return Case("elementwise_" + name, inputs, expected, attrs)


ACTIVATIONS = [
    ("abs", paddle.abs, {}),
    ("assign", paddle.assign, {}),
    ("clip", paddle.clip, {"min": -1.0, "max": 0.5}),
    ("exp", paddle.exp, {}),
    ("gelu", F.gelu, {}),
    ("gelu", F.gelu, {"approximate": True}),
    ("hard_sigmoid", F.hardsigmoid, {"slope": 0.3, "offset": 0.4}),
    ("hard_swish", F.hardswish, {}),
    ("leaky_relu", lambda x, alpha: F.leaky_relu(x, alpha), {"alpha": 0.1}),
    ("relu", F.relu, {}),
    ("relu6", F.relu6, {}),
    ("scale", paddle.scale, {"scale": 1.5, "bias": -2.0}),
    ("scale", paddle.scale, {"scale": 1.5, "bias": -2.0, "bias_after_scale": False}),
    ("sigmoid", F.sigmoid, {}),
    ("silu", F.silu, {}),
    ("sqrt", paddle.sqrt, {}),
    ("swish", F.swish, {}),
    ("tanh", paddle.tanh, {}),
]


def dropout(d):
    x, upscale = d.tensor(d.shape(2)), d.coin()
    expected = F.dropout(
        x, 0.25, training=False, mode="upscale_in_train" if upscale else "downscale_in_infer"
    )
    mode = "upscale_in_train" if upscale else "downgrade_in_infer"
    return Case(
        "dropout", {"X": x}, expected, {"dropout_prob": 0.25, "dropout_implementation": mode}
    )


def batch_norm(d):
    channels = d.choice([3, 8])
    x, layout = d.image(channels)
    inputs = {name: d.tensor([channels], 0.5, 2) for name in ("Mean", "Variance", "Scale", "Bias")}
    expected = F.batch_norm(x, *inputs.values(), epsilon=1e-3, data_format=layout)
    return Case(
        "batch_norm", {"X": x} | inputs, expected, {"epsilon": 1e-3, "data_layout": layout}, "Y"
    )


def layer_norm(d):
    shape = [*d.shape(), 5]
    axis = d.randrange(1, len(shape))
    x, size = d.tensor(shape), int(np.prod(shape[axis:]))
    inputs = {name: d.tensor([size]) for name in ("Scale", "Bias") if d.coin()}
    expected = F.layer_norm(x, shape[axis:], inputs.get("Scale"), inputs.get("Bias"))
    return Case("layer_norm", {"X": x} | inputs, expected, {"begin_norm_axis": axis}, "Y")


def softmax(d):
    x = d.tensor(d.shape())
    axis = d.randrange(-x.ndim, x.ndim)
    return Case("softmax", {"X": x}, F.softmax(x, axis), {"axis": axis})


def transpose(d):
    x = d.tensor(d.shape(3))
    order = d.sample(range(x.ndim), x.ndim)
    return Case("transpose2", {"X": x}, x.transpose(order), {"axis": order})


def concat(d):
    shape = d.shape()
    axis = d.randrange(len(shape))
    pieces = [d.tensor([*shape[:axis], size, *shape[axis + 1 :]]) for size in d.ints(3, 0, 4)]
    return Case("concat", {"X": pieces}, paddle.concat(pieces, axis), {"axis": axis - len(shape)})


def split(d):
    shape = d.shape()
    axis = d.randrange(len(shape))
    shape[axis] = 6
    x, pieces = d.tensor(shape), d.choice([2, 3, [1, 5], [2, -1, 1]])
    attrs = {"axis": axis, "num" if isinstance(pieces, int) else "sections": pieces}
    return Case("split", {"X": x}, paddle.split(x, pieces, axis), attrs)


def slicing(d):
    x = d.tensor(d.shape())
    axes = d.sample(range(x.ndim), d.randint(1, x.ndim))
    starts = d.ints(len(axes), -7, 3)
    ends = [d.choice([-1, 2, 5, 2**31 - 1]) for _ in axes]
    expected = paddle.slice(x, axes, starts, ends)
    if d.coin():
        return Case("slice", {"Input": x}, expected, {"axes": axes, "starts": starts, "ends": ends})
    inputs = {"Input": x, "StartsTensor": paddle.to_tensor(starts)}
    inputs["EndsTensorList"] = [paddle.to_tensor([end]) for end in ends]
    return Case("slice", inputs, expected, {"axes": axes})


def reshaping(d):
    x = d.tensor([d.choice([1, 1, 2, 3]) for _ in range(4)])
    axes = d.sample(range(-4, 0), 2)
    start, stop = sorted(d.ints(2, 0, 3))
    return d.choice(
        [
            Case("reshape2", {"X": x}, x.reshape([0, -1]), {"shape": [0, -1]}),
            Case("reshape2", {"X": x, "Shape": paddle.to_tensor([-1, 1])}, x.reshape([-1, 1])),
            Case("squeeze2", {"X": x}, x.squeeze(axes), {"axes": axes}),
            Case("unsqueeze2", {"X": x}, x.unsqueeze(axes), {"axes": axes}),
            Case("shape", {"Input": x}, paddle.shape(x).astype("int32")),
            Case(
                "flatten_contiguous_range",
                {"X": x},
                x.flatten(start, stop),
                {"start_axis": start, "stop_axis": stop},
            ),
        ]
    )


def creation(d):
    name, number = d.choice(
        [("bool", 0), ("int32", 2), ("int64", 3), ("float16", 4), ("float64", 6)]
    )
    x = d.tensor(d.shape(0))
    if d.coin():
        return Case("cast", {"X": x}, x.astype(name), {"out_dtype": number})
    attrs = {"shape": x.shape, "value": 7.0, "dtype": number}
    return Case("fill_constant", {}, paddle.full(x.shape, 7, name), attrs)


def shuffle(d):
    # Never a square, which would hide a mix-up of the number of groups with their size.
    groups, members = d.sample([2, 3, 4, 8], 2)
    x, data_format = d.image(groups * members)
    expected = F.channel_shuffle(x, groups, data_format)
    if d.coin():
        attrs = {"groups": groups, "data_format": data_format}
        return Case("channel_shuffle", {"X": x}, expected, attrs)
    if data_format == "NCHW":
        return Case("shuffle_channel", {"X": x}, expected, {"group": groups})
    return Case("shuffle", {"X": x}, expected, {"group": groups, "axis": 3})


DRAWS = [batch_norm, concat, conv2d, conv2d_transpose, creation, dropout, elementwise, interpolate]
DRAWS += [layer_norm, matmul, pool2d, pool2d_of_a_smaller_image, reshaping, shuffle, slicing]
DRAWS += [softmax, split, transpose]


@pytest.mark.parametrize("draw", DRAWS, ids=lambda draw: draw.__name__)
def test_op_matches_paddle(either_server, draw):
    for seed in range(SEEDS):
        check(either_server.client, draw(Draw(seed)), constant_weights=seed % 2 == 1)


@pytest.mark.parametrize(("name", "function", "attrs"), ACTIVATIONS)
def test_activation_matches_paddle(client, name, function, attrs):
    x = Draw(0).tensor([3, 337], -9, 9)
    check(client, Case(name, {"X": x}, function(x, **attrs), attrs), constant_weights=False)
