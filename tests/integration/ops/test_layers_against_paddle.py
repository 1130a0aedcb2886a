"""Layers against Paddle itself, on seeded random shapes and attributes."""

import numpy as np
import paddle
import paddle.nn.functional as F  # noqa: N812
import pytest

import opserve
from tests.integration.ops.paddle_cases import SEEDS, C, Case, Draw, check
from tests.support.common import Code, noise, refused, unary


def volume(d, channels):
    batch, size = d.randint(1, 2), d.ints(3, 5, 8)
    if d.coin():
        return d.tensor([batch, channels, *size]), "NCDHW"
    return d.tensor([batch, *size, channels]), "NDHWC"


def prelu(d):
    x, data_format = d.image(8)
    mode = d.choice(["all", "channel", "element"])
    alpha = d.tensor({"all": [1], "channel": [8], "element": [1, *x.shape[1:]]}[mode])
    attrs = {"data_format": data_format, "mode": mode}
    return Case("prelu", {"X": x, "Alpha": alpha}, C.prelu(x, alpha, *attrs.values()), attrs)


def log_softmax(d):
    x = d.tensor(d.shape(0), -20, 20)
    axis = d.randrange(-x.ndim, x.ndim) if x.ndim else -1
    return Case("log_softmax", {"X": x}, F.log_softmax(x, axis), {"axis": axis})


def instance_norm(d):
    x = d.tensor([2, 3, *d.ints(d.randint(1, 3), 4, 7)])
    scale, bias = d.tensor([3]), d.tensor([3])
    expected = F.instance_norm(x, weight=scale, bias=bias, eps=1e-3)
    inputs = {"X": x, "Scale": scale, "Bias": bias}
    return Case("instance_norm", inputs, expected, {"epsilon": 1e-3}, "Y")


def group_norm(d):
    x, layout = d.image(12)
    scale, bias = d.tensor([12]), d.tensor([12])
    attrs = {"epsilon": 1e-4, "groups": d.choice([1, 3, 12]), "data_layout": layout}
    expected = F.group_norm(x, attrs["groups"], 1e-4, scale, bias, layout)
    return Case("group_norm", {"X": x, "Scale": scale, "Bias": bias}, expected, attrs, "Y")


def sync_batch_norm(d):
    x, layout = d.image(3)
    more = {"Mean": d.tensor([3]), "Variance": d.tensor([3], 0.5, 2)}
    more |= {"Scale": d.tensor([3]), "Bias": d.tensor([3])}
    expected = F.batch_norm(x, *more.values(), data_format=layout)
    return Case("sync_batch_norm", {"X": x, **more}, expected, {"data_layout": layout}, "Y")


def lrn(d):
    x, data_format = d.image(d.choice([2, 8]))
    n = d.choice([1, 3, 5])
    # The function averages the squares, and the op sums them.
    expected = F.local_response_norm(x, n, 0.1 * n, 0.6, 1.5, data_format)
    attrs = {"n": n, "alpha": 0.1, "beta": 0.6, "k": 1.5, "data_format": data_format}
    return Case("lrn", {"X": x}, expected, attrs)


def affine_channel(d):
    x, layout = d.image(5)
    scale, bias = d.tensor([5]), d.tensor([5])
    expected = C.affine_channel(x, scale, bias, layout)
    inputs = {"X": x, "Scale": scale, "Bias": bias}
    return Case("affine_channel", inputs, expected, {"data_layout": layout})


def pixel_shuffle(d):
    factor = d.randint(1, 3)
    x, data_format = d.image(2 * factor**2)
    y = F.pixel_shuffle(x, factor, data_format)
    if d.coin():
        attrs = {"upscale_factor": factor, "data_format": data_format}
        return Case("pixel_shuffle", {"X": x}, y, attrs)
    attrs = {"downscale_factor": factor, "data_format": data_format}
    return Case("pixel_unshuffle", {"X": y}, F.pixel_unshuffle(y, factor, data_format), attrs)


def products(d):
    b, m, k, n = d.ints(4, 1, 6)
    name = d.choice(["mul", "bmm", "mv", "dot", "addmm"])
    if name == "mul":
        x, y = d.tensor([b, m, 2, k]), d.tensor([2 * k, n, 2])
        expected = (x.flatten(2) @ y.flatten(1)).reshape([b, m, n, 2])
        return Case(name, {"X": x, "Y": y}, expected, {"x_num_col_dims": 2})
    if name == "addmm":
        c, x, y = d.tensor([d.choice([1, m]), n]), d.tensor([m, k]), d.tensor([k, n])
        expected = paddle.addmm(c, x, y, beta=0.5, alpha=-2.0)
        return Case(name, {"X": x, "Y": y, "Input": c}, expected, {"Beta": 0.5, "Alpha": -2.0})
    vectors = d.choice([[k], [b, k]])
    shapes = {"bmm": ([b, m, k], [b, k, n]), "mv": ([m, k], [k]), "dot": (vectors, vectors)}
    x, y = map(d.tensor, shapes[name])
    return Case(name, {"X": x, "Vec" if name == "mv" else "Y": y}, getattr(paddle, name)(x, y))


def einsum(d):
    sizes = dict(zip("abcD", d.ints(4, 1, 4), strict=True))
    terms = ["".join(d.choices("abcD", k=d.randint(1, 3))) for _ in range(d.randint(1, 3))]
    used = sorted(set("".join(terms)))
    result = "".join(d.sample(used, d.randint(0, len(used))))
    batch = d.choice(["", "..."])
    operands = [
        d.tensor([d.choice([1, 3])] * bool(batch) + [sizes[c] for c in term], -1, 1)
        for term in terms
    ]
    equation = ", ".join(batch + term for term in terms) + d.choice(["", f"->{batch}{result}"])
    # NumPy's takes every form; Paddle's function rewrites some before its op sees them.
    expected = np.einsum(equation, *(x.numpy() for x in operands))
    return Case(
        "einsum", {"Operands": operands}, paddle.to_tensor(expected), {"equation": equation}
    )


def conv3d(d):
    groups, transposed = d.choice([1, 2]), d.coin()
    x, data_format = volume(d, 2 * groups)
    w = d.tensor(([2 * groups, 3] if transposed else [3 * groups, 2]) + d.ints(3, 1, 3), -1, 1)
    attrs = {"strides": d.ints(3, 1, 3), "paddings": d.ints(d.choice([3, 6]), 0, 2)}
    if transposed:
        data_format = data_format.replace("D", "")  # As Paddle writes it for this op.
        attrs |= {"output_padding": [d.randrange(s) for s in attrs["strides"]], "output_size": []}
    attrs |= {
        "padding_algorithm": d.choice(["EXPLICIT", "EXPLICIT", "SAME", "VALID"]),
        "groups": groups,
        "dilations": d.ints(3, 1, 2),
        "data_format": data_format,
    }
    name = "conv3d_transpose" if transposed else "conv3d"
    expected = getattr(C, name)(x, w, *attrs.values())
    return Case(name, {"Input": x, "Filter": w}, expected, attrs, "Output")


def pool3d(d):
    x, data_format = volume(d, 3)
    attrs = {
        "ksize": d.ints(3, 3, 4),
        "strides": d.ints(3, 1, 2),
        "paddings": d.ints(d.choice([3, 6]), 0, 1),
        "ceil_mode": d.coin(),
        "exclusive": d.coin(),
        "data_format": data_format,
        "pooling_type": d.choice(["max", "avg"]),
        "global_pooling": d.random() < 0.15,
        "adaptive": False,
        "padding_algorithm": d.choice(["EXPLICIT", "EXPLICIT", "SAME", "VALID"]),
    }
    if attrs["pooling_type"] == "avg" and not attrs["global_pooling"]:
        attrs["adaptive"] = d.coin()
    return Case("pool3d", {"X": x}, C.pool3d(x, *attrs.values()), attrs)


def uneven_average(d):
    x, data_format = d.image(d.choice([3, 16]))
    size = d.ints(2, 2, 16)
    attrs = {"pooling_type": "avg", "adaptive": True, "ksize": size, "data_format": data_format}
    return Case("pool2d", {"X": x}, F.adaptive_avg_pool2d(x, size, data_format), attrs)


def pool_with_index(d):
    rank = d.choice([2, 3])
    x = d.tensor([2, 3, *d.ints(rank, 5, 9)])
    attrs = {"ksize": d.ints(rank, 3, 4), "adaptive": d.coin()}
    if attrs["adaptive"]:
        results = getattr(F, f"adaptive_max_pool{rank}d")(x, attrs["ksize"], return_mask=True)
    else:
        attrs |= {"strides": d.ints(rank, 1, 2), "paddings": d.ints(rank, 0, 1)}
        attrs["ceil_mode"] = d.coin()
        window = (attrs["ksize"], attrs["strides"], attrs["paddings"])
        pool = getattr(F, f"max_pool{rank}d")
        results = pool(x, *window, return_mask=True, ceil_mode=attrs["ceil_mode"])
    return Case(f"max_pool{rank}d_with_index", {"X": x}, results, attrs)


def interpolate(d):
    method, rank = d.choice([("linear", 1), ("bicubic", 2), ("trilinear", 3), ("nearest", 3)])
    last = d.coin()
    image = d.ints(rank, 4, 8)
    x = d.tensor([2, *image, 3] if last else [2, 3, *image])
    scaled = d.coin()
    size = [-1] * 3 if scaled else [-1] * (3 - rank) + d.ints(rank, 1, 12)
    attrs = {
        "data_layout": "NHWC" if last else "NCHW",
        **dict(zip(["out_d", "out_h", "out_w"], size, strict=True)),
        "scale": [d.choice([0.5, 1.5, 2.0, 2.25]) for _ in range(rank * scaled)],
        "interp_method": method,
        "align_corners": d.coin(),
        "align_mode": d.randint(0, 1),
    }
    expected = getattr(C, method + "_interp")(x, None, None, None, *attrs.values())
    return Case(method + "_interp_v2", {"X": x}, expected, attrs)


def older_interpolate(d):
    x = d.tensor([2, 3, *d.ints(2, 4, 9)])
    method, scale, aligned = d.choice(["nearest", "bilinear"]), d.choice([0.5, 1.5, 2.0]), d.coin()
    size = [int(side * scale) for side in x.shape[2:]]
    expected = getattr(C, method + "_interp")(
        x, None, None, None, "NCHW", -1, *size, [], method, aligned, 1
    )
    attrs = {"scale": scale} if d.coin() else {"out_h": size[0], "out_w": size[1]}
    return Case(method + "_interp", {"X": x}, expected, {**attrs, "align_corners": aligned})


def grid_sampler(d):
    rank = d.choice([2, 3])
    x = d.tensor([2, 3, *d.ints(rank, 2, 5)])
    grid = d.tensor([2, *d.ints(rank, 1, 4), rank], -2.5, 2.5)
    attrs = {
        "mode": d.choice(["bilinear", "nearest"]),
        "padding_mode": d.choice(["zeros", "border", "reflection"]),
        "align_corners": d.coin(),
    }
    expected = F.grid_sample(x, grid, **attrs)
    return Case("grid_sampler", {"X": x, "Grid": grid}, expected, attrs, "Output")


def patches(d):
    x = d.tensor([2, 3, *d.ints(2, 6, 9)])
    attrs = {"kernel_sizes": d.ints(2, 1, 3), "strides": d.ints(2, 1, 3)}
    attrs |= {"paddings": d.ints(4, 0, 2), "dilations": d.ints(2, 1, 2)}
    if d.coin():
        return Case("unfold", {"X": x}, F.unfold(x, **attrs), attrs, "Y")
    attrs["paddings"] = attrs["paddings"][:2] * 2
    columns = F.unfold(x, **attrs)
    attrs["output_sizes"] = x.shape[2:]
    return Case("fold", {"X": columns}, F.fold(columns, **attrs), attrs, "Y")


def deformable_conv(d):
    groups, shared, kernel = d.choice([1, 2]), d.choice([1, 2]), d.ints(2, 1, 3)
    x, w = d.tensor([2, 4, 7, 8]), d.tensor([6, 4 // groups, *kernel], -1, 1)
    window = (d.ints(2, 1, 2), d.ints(2, 0, 1), d.ints(2, 1, 2))
    size = F.conv2d(x, w, None, *window, groups).shape[2:]
    maps = shared * kernel[0] * kernel[1]
    inputs = {"Input": x, "Filter": w, "Offset": d.tensor([2, 2 * maps, *size])}
    if d.coin():
        inputs["Mask"] = d.tensor([2, maps, *size], 0, 1)
    expected = paddle.vision.ops.deform_conv2d(
        x, inputs["Offset"], w, None, *window, shared, groups, inputs.get("Mask")
    )
    attrs = dict(zip(["strides", "paddings", "dilations"], window, strict=True))
    attrs |= {"groups": groups, "deformable_groups": shared}
    name = "deformable_conv" if "Mask" in inputs else "deformable_conv_v1"
    return Case(name, inputs, expected, attrs, "Output")


DRAWS = [affine_channel, conv3d, deformable_conv, einsum, grid_sampler, group_norm, instance_norm]
DRAWS += [interpolate, log_softmax, lrn, older_interpolate, patches, pixel_shuffle, pool3d]
DRAWS += [prelu, products, sync_batch_norm, uneven_average]


@pytest.mark.parametrize("draw", DRAWS, ids=lambda draw: draw.__name__)
def test_layer_matches_paddle(client, draw):
    for seed in range(SEEDS):
        check(client, draw(Draw(seed)), constant_weights=seed % 2 == 1)


def test_maxima_and_their_positions_match_paddle(client):
    for seed in range(SEEDS):
        case = pool_with_index(Draw(seed))
        op = opserve.op(case.type, {"X": "x"}, {"Out": "y", "Mask": "mask"}, case.attrs)
        result = client.run([op], {"x": case.inputs["X"].numpy()})
        for name, values in zip(["y", "mask"], case.expected, strict=True):
            np.testing.assert_array_equal(
                result[name], values.numpy(), str(case.attrs), strict=True
            )


@pytest.mark.parametrize(
    ("equation", "part"),
    [
        ("ij->i", "1 terms for 2"),
        ("ij,j->i", "operand of 2 dimensions"),
        ("ij,jk->ik", "dimensions of 3 and 2"),
        ("ij,ik->z", "in no operand"),
        ("ij,ik->jj", "twice"),
        ("ii,jk", "diagonal"),
        ("i?,ik", "more than letters"),
    ],
)
def test_bad_equation(client, equation, part):
    op = opserve.op("einsum", {"Operands": ["x", "x"]}, {"Out": "y"}, {"equation": equation})
    with refused(Code.INVALID_ARGUMENT, "'equation'", part):
        client.run([op], {"x": noise(2, 3)})


def test_groups_must_divide_the_channels(client):
    op = opserve.op("group_norm", {"X": "x"}, {"Y": "y"}, {"groups": 4})
    with refused(Code.INVALID_ARGUMENT, "'groups' is 4", "6 channels"):
        client.run([op], {"x": noise(1, 6, 2, 2)})


def test_integers_that_cannot_be_interpolated_are_refused(client):
    with refused(Code.UNIMPLEMENTED, "'mode'", "int64"):
        client.run([unary("resize", mode="linear", sizes=[4])], {"x": np.int64([1, 2])})
    with refused(Code.UNIMPLEMENTED, "input X", "int32"):
        client.run([unary("linear_interp_v2", out_w=4)], {"x": np.int32([[[1, 2]]])})
