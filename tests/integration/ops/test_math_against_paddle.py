"""Math, comparisons, reductions and sorting against Paddle itself, on seeded random cases."""

import numpy as np
import paddle
import paddle.nn.functional as F  # noqa: N812
import pytest

import opserve
from tests.integration.ops.paddle_cases import SEEDS, C, Case, Draw, check

INTEGERS = ["int32", "int64"]
NUMBERS = ["float32", "float32", "float64", *INTEGERS]

DOMAINS = {"acos": (-1, 1), "asin": (-1, 1), "atanh": (-0.99, 0.99), "acosh": (1, 9)}
DOMAINS |= dict.fromkeys(["log", "log2", "log10", "log1p", "rsqrt", "reciprocal"], (1e-3, 9))
DOMAINS |= dict.fromkeys(["asinh", "atan", "ceil", "cos", "cosh", "erf", "expm1"], (-9, 9))
DOMAINS |= dict.fromkeys(["floor", "sign", "sin", "sinh", "square", "tan", "trunc"], (-9, 9))

# The attributes are in the order of the function's arguments.
ACTIVATIONS = [
    ("brelu", F.hardtanh, {"t_min": -1.0, "t_max": 2.5}),
    ("celu", F.celu, {"alpha": 1.7}),
    ("celu", F.celu, {"alpha": -4.0}),
    ("elu", F.elu, {"alpha": 0.7}),
    ("hard_shrink", F.hardshrink, {"threshold": 1.5}),
    ("increment", lambda x, step: paddle.increment(x[0, :1], step), {"step": 2.0}),
    ("logsigmoid", F.log_sigmoid, {}),
    ("mish", F.mish, {}),
    ("mish", C.mish, {"threshold": 1.0}),
    ("selu", F.selu, {}),
    ("selu", F.selu, {"scale": 1.5, "alpha": 0.5}),
    ("softplus", F.softplus, {}),
    ("softplus", F.softplus, {"beta": 2.0, "threshold": 3.0}),
    ("softshrink", F.softshrink, {"lambda": 1.5}),
    ("softsign", F.softsign, {}),
    ("stanh", paddle.stanh, {"scale_a": 0.5, "scale_b": 2.0}),
    ("tanh_shrink", F.tanhshrink, {}),
    ("thresholded_relu", F.thresholded_relu, {"threshold": 1.5, "value": -2.0}),
]


def whole_numbers(d, shape, dtype):
    """From -4 to 4, so that many are equal."""
    return paddle.round(d.tensor(shape, -4.4, 4.4)).astype(dtype)


def broadcasting(d, count):
    shape = d.shape(0)
    return [
        [d.choice([1, size, size]) for size in shape[d.choice([0, d.randint(0, len(shape))]) :]]
        for _ in range(count)
    ]


def any_axis(d, x):
    rank = max(x.ndim, 1)
    return d.randrange(-rank, rank)


def some_axes(d, x):
    return [axis - x.ndim * d.coin() for axis in d.sample(range(x.ndim), d.randint(0, x.ndim))]


def power(d):
    if d.random() < 0.3:
        x, factor = whole_numbers(d, d.shape(0), d.choice(INTEGERS)), d.choice([0.0, 2.0, 3.0])
    else:
        x, factor = d.tensor(d.shape(0), 0.2, 3), d.choice([-1, -0.5, 0.5, 1.0, 1.7, 2.0, 3.0])
    if d.coin():
        return Case("pow", {"X": x}, paddle.pow(x, factor), {"factor": factor})
    inputs = {"X": x, "FactorTensor": paddle.to_tensor([float(factor)])}
    return Case("pow", inputs, paddle.pow(x, factor))


def rounding(d):
    x, decimals = whole_numbers(d, d.shape(0), "float32") * 2.5, d.choice([0, 0, 1, -1])
    attrs = {"decimals": decimals, "half_to_even": True}
    return Case("round", {"X": x}, paddle.round(x, decimals), attrs)


def clip(d):
    x = whole_numbers(d, d.shape(0), d.choice(NUMBERS))
    inputs, attrs = {"X": x}, {}
    for name, limit in (("min", -2), ("max", 1)):
        if d.coin():
            inputs[name.title()] = paddle.to_tensor([limit], x.dtype)
        else:
            attrs[name] = limit
    return Case("clip", inputs, paddle.clip(x, -2, 1), attrs)


def division(d):
    name, function = d.choice([("mod", paddle.remainder), ("floordiv", paddle.floor_divide)])
    dtype = d.choice(NUMBERS)
    x, y = (whole_numbers(d, shape, dtype) for shape in broadcasting(d, 2))
    x, y = x * 3, y * 2 + 1
    return Case("elementwise_" + name, {"X": x, "Y": y}, function(x, y))


def add_n(d):
    shape, dtype = d.shape(0), d.choice(NUMBERS)
    terms = [whole_numbers(d, shape, dtype) for _ in range(d.randint(1, 6))]
    return Case("sum", {"X": terms}, paddle.add_n(terms))


def on_pair(d, names, dtypes):
    name, dtype = d.choice(names), d.choice(dtypes)
    x, y = (whole_numbers(d, shape, dtype) for shape in broadcasting(d, 2))
    if name.endswith("_not"):
        return Case(name, {"X": x}, getattr(paddle, name)(x))
    return Case(name, {"X": x, "Y": y}, getattr(paddle, name)(x, y))


def comparison(d):
    names = ["equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal"]
    return on_pair(d, names, [*NUMBERS, "bool"])


def logical(d):
    return on_pair(d, [f"logical_{x}" for x in ("and", "or", "xor", "not")], [*NUMBERS, "bool"])


def bitwise(d):
    names = [f"bitwise_{x}" for x in ("and", "or", "xor", "not")]
    return on_pair(d, names, [*INTEGERS, "int8", "int16", "bool"])


def shift(d):
    name, arithmetic = d.choice(["bitwise_left_shift", "bitwise_right_shift"]), d.coin()
    shape, dtype = d.shape(), d.choice(INTEGERS)
    x, y = whole_numbers(d, shape, dtype) * 99, whole_numbers(d, shape, dtype) + 4
    expected = getattr(paddle, name)(x, y, arithmetic)
    return Case(name, {"X": x, "Y": y}, expected, {"is_arithmetic": arithmetic})


def finiteness(d):
    name = d.choice(["isnan", "isinf", "isfinite"])
    x = paddle.to_tensor(d.choices([0, -1, 3e38, np.nan, np.inf, -np.inf], k=20), "float32")
    return Case(name + "_v2", {"X": x}, getattr(paddle, name)(x))


def where(d):
    dtype = d.choice(NUMBERS)
    mask, x, y = (whole_numbers(d, shape, dtype) for shape in broadcasting(d, 3))
    inputs = {"Condition": mask > 0, "X": x, "Y": y}
    return Case("where", inputs, paddle.where(*inputs.values()))


def reduction_of(d, name, x):
    attrs = {"dim": some_axes(d, x), "keep_dim": d.coin(), "reduce_all": d.random() < 0.2}
    axes = None if attrs["reduce_all"] else attrs["dim"] or None
    expected = getattr(paddle, name)(x, axes, keepdim=attrs["keep_dim"])
    return Case("reduce_" + name, {"X": x}, expected, attrs)


def float_reduction(d):
    x = d.tensor(d.shape(0), -1.5, 1.5)
    return reduction_of(d, d.choice(["sum", "mean", "max", "min", "prod"]), x)


def integer_reduction(d):
    name = d.choice(["sum", "max", "min", "prod", "all", "any"])
    dtype = "bool" if name in ("all", "any") else d.choice(INTEGERS + ["bool"] * (name == "sum"))
    return reduction_of(d, name, whole_numbers(d, d.shape(0), dtype))


def mean(d):
    x = d.tensor(d.ints(4, 1, 6))
    if d.coin():
        return Case("mean", {"X": x}, paddle.mean(x))
    attrs = {"dim": [-1, 2], "keep_dim": d.coin()}
    return Case("reduce_mean", {"X": x}, paddle.mean(x, *attrs.values()), attrs)


def logsumexp(d):
    x = d.tensor(d.shape(), -200, 200)
    attrs = {"axis": some_axes(d, x) or [0], "keepdim": d.coin()}
    return Case("logsumexp", {"X": x}, paddle.logsumexp(x, *attrs.values()), attrs)


def p_norm(d):
    x = d.tensor(d.shape())
    order = d.choice([0.0, 1.0, 2.0, 3.0, np.inf, -np.inf])
    attrs = {"porder": order, "axis": any_axis(d, x), "epsilon": 1e-12, "keepdim": d.coin()}
    attrs["asvector"] = d.random() < 0.3
    return Case("p_norm", {"X": x}, C.p_norm(x, *attrs.values()), attrs)


def norm(d):
    x = d.tensor(d.shape())
    if d.coin():
        attrs = {"dim": some_axes(d, x) or [0], "keep_dim": d.coin(), "reduce_all": False}
        return Case("frobenius_norm", {"X": x}, C.frobenius_norm(x, *attrs.values()), attrs)
    attrs = {"axis": any_axis(d, x), "epsilon": 0.1}
    return Case("norm", {"X": x}, C.norm(x, *attrs.values(), False)[0], attrs)


def arg_extreme(d):
    name, x = d.choice(["max", "min"]), whole_numbers(d, d.shape(0), d.choice(NUMBERS))
    attrs = {"axis": any_axis(d, x), "keepdims": d.coin(), "flatten": d.random() < 0.3}
    attrs["dtype"] = d.choice([2, 3])
    axis = None if attrs["flatten"] else attrs["axis"]
    function = getattr(paddle, "arg" + name)
    expected = function(x, axis, attrs["keepdims"], dtype=INTEGERS[attrs["dtype"] - 2])
    return Case("arg_" + name, {"X": x}, expected, attrs)


def running(d):
    x = whole_numbers(d, d.shape(), d.choice(["float32", "int64"]))
    flags = {"exclusive": d.coin(), "reverse": d.coin()}
    if d.coin():
        attrs = {"dim": any_axis(d, x), **flags}
        return Case("cumprod", {"X": x}, C.cumprod(x, *attrs.values()), attrs)
    flatten = d.random() < 0.3
    attrs = {"axis": -1 if flatten else any_axis(d, x), "flatten": flatten, **flags}
    return Case("cumsum", {"X": x}, C.cumsum(x, *attrs.values()), attrs)


DRAWS = [add_n, arg_extreme, bitwise, clip, comparison, division, finiteness, float_reduction]
DRAWS += [integer_reduction, logical, logsumexp, mean, norm, p_norm, power, rounding, running]
DRAWS += [shift, where]


@pytest.mark.parametrize("draw", DRAWS, ids=lambda draw: draw.__name__)
def test_op_matches_paddle(client, draw):
    for seed in range(SEEDS):
        check(client, draw(Draw(seed)), constant_weights=seed % 2 == 1)


@pytest.mark.parametrize("name", DOMAINS)
def test_function_matches_paddle(client, name):
    for dtype in ("float32", "float64"):
        x = Draw(0).tensor([3, 337], *DOMAINS[name]).astype(dtype)
        check(client, Case(name, {"X": x}, getattr(paddle, name)(x)), constant_weights=False)


@pytest.mark.parametrize(("name", "function", "attrs"), ACTIVATIONS)
def test_activation_matches_paddle(client, name, function, attrs):
    x = Draw(0).tensor([3, 337], -9, 9)
    expected = function(x.clone(), *attrs.values())
    inputs = {"X": x[0, :1] if name == "increment" else x}
    check(client, Case(name, inputs, expected, attrs), constant_weights=False)


@pytest.mark.parametrize("name", ["top_k", "top_k_v2", "argsort"])
def test_ranking_matches_paddle(client, name):
    for seed in range(SEEDS):
        d = Draw(seed)
        x = d.tensor(d.shape())
        axis, largest = (-1, True) if name == "top_k" else (any_axis(d, x), d.coin())
        if name == "argsort":
            x = paddle.round(x).astype(d.choice(NUMBERS))
            attrs = {"axis": axis, "descending": largest, "stable": True}
            expected = C.argsort(x, *attrs.values())
        else:
            attrs = {"k": d.randint(1, x.shape[axis])}
            attrs |= {} if name == "top_k" else {"axis": axis, "largest": largest}
            expected = paddle.topk(x, *attrs.values())
        feeds = {"X": x.numpy()}
        if "k" in attrs and d.coin():
            feeds["K"] = np.int32([attrs.pop("k")])
        op = opserve.op(name, {slot: slot for slot in feeds}, {"Out": "y", "Indices": "i"}, attrs)
        result = client.run([op], feeds, ["y", "i"])
        for output, values in zip("yi", expected, strict=True):
            np.testing.assert_array_equal(result[output], values.numpy(), strict=True)
