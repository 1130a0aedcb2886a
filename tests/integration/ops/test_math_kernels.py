"""The vectorised math kernels against their references, and edges that Paddle leaves open."""

import itertools

import numpy as np
import pytest

import opserve
from tests.support.common import Code, binary, conv, conv_feeds, noise, refused, unary

SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.5, 2.5, 3e38, -3e38])
DTYPE_NUMBERS = {"bool": 0, "int32": 2, "int64": 3, "float32": 5, "float64": 6}
DTYPE_NUMBERS |= {"uint8": 20, "int8": 21}

FUNCTIONS = ["ceil", "cos", "elu", "erf", "expm1", "floor", "log", "log1p", "mish", "reciprocal"]
FUNCTIONS += ["rsqrt", "sin", "softplus", "softsign"]
STEPS = [unary(name) for name in FUNCTIONS] + [unary("round", half_to_even=True)]
STEPS += [unary("pow", factor=factor) for factor in (-1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, 3.0)]


def assert_matches_reference(client, op, feeds, rtol=0.0, atol=0.0):
    expected = client.run([op], feeds, reference=True)["y"]
    actual = client.run([op], feeds)["y"]
    if rtol:
        np.testing.assert_allclose(actual, expected, rtol, atol, err_msg=str(op), strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=str(op), strict=True)


@pytest.mark.parametrize("op", STEPS, ids=lambda op: op.type)
def test_function_is_accurate_at_every_magnitude(client, op):
    magnitudes = np.geomspace(1e-12, 1e12, 10_001, dtype=np.float32)
    feeds = {"x": np.concatenate([SPECIAL, magnitudes, -magnitudes])}
    assert_matches_reference(client, op, feeds, 2e-6, 1e-35)


@pytest.mark.parametrize("shape", [(37, 1, 1), (9, 2101, 1), (3, 131, 259), (2, 5000, 3)])
@pytest.mark.parametrize("name", ["sum", "mean", "max", "min"])
def test_long_reduction(client, name, shape):
    x = noise(*shape) + 2
    x[1, -1, 0], x[0, 0, -1] = np.nan, np.inf
    assert_matches_reference(client, unary("reduce_" + name, dim=[1]), {"x": x}, 1e-6)


@pytest.mark.parametrize("shape", [(9, 2101, 1), (3, 131, 259)])
def test_arg_max_finds_the_first_maximum_or_nan(client, shape):
    x = np.round(noise(*shape) * 9)
    x[1, 5:, 0], x[0, :, -1] = np.nan, -np.inf
    for reference in (False, True):
        result = client.run([unary("arg_max", axis=1)], {"x": x}, reference=reference)
        np.testing.assert_array_equal(result["y"], x.argmax(1), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.int8])
def test_long_comparison_and_where(client, dtype):
    ops = [binary("less_than", out="c")]
    ops += [opserve.op("where", {"Condition": "c", "X": "w", "Y": "x"}, {"Out": "y"})]
    for shapes in itertools.permutations([(5, 4099), (5, 1), (4099,), ()], 2):
        x, w = (np.asarray(noise(*s, seed=i) * 9).astype(dtype) for i, s in enumerate(shapes))
        result = client.run(ops, {"x": x, "w": w})
        np.testing.assert_array_equal(result["y"], np.maximum(x, w), strict=True)


@pytest.mark.parametrize("source", DTYPE_NUMBERS)
def test_cast(client, source):
    x = np.concatenate([noise(20_000) * 300, noise(99) * 2.0**32, np.float32([2**31, -(2**31)])])
    if source.startswith("float"):
        x = np.concatenate([x, SPECIAL, [2.0**63, -(2.0**63)]]).astype(source)
    else:
        x = x.astype(np.int64).astype(source)
    for number in DTYPE_NUMBERS.values():
        assert_matches_reference(client, unary("cast", out_dtype=number), {"x": x})


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_integer_remainders(client, dtype):
    lowest = np.iinfo(dtype).min
    feeds = {"x": dtype([lowest, -7, 7]), "w": dtype([-1, 2, -2])}
    for op, expected in [
        (binary("elementwise_floordiv"), [lowest, -4, -4]),
        (binary("elementwise_mod"), [0, 1, -1]),
        (binary("elementwise_mod", fmod=True), [0, -1, 1]),
    ]:
        assert client.run([op], feeds)["y"].tolist() == expected
        with refused(Code.INVALID_ARGUMENT, "division by zero"):
            client.run([op], {"x": dtype([1]), "w": dtype([0])})


def test_round_takes_halves_away_from_zero_as_paddle_2_does(client):
    assert client.run([unary("round")], {"x": np.float32([0.5, -2.5])})["y"].tolist() == [1, -3]


def test_soft_relu(client):
    result = client.run([unary("soft_relu", threshold=2.0)], {"x": np.float32([-9, 1, 9])})
    np.testing.assert_allclose(result["y"], np.log1p(np.exp([-2, 1, 2])), 1e-6)


@pytest.mark.parametrize(
    "op",
    [unary("elu", "c", alpha=0.7), unary("mish", "c"), unary("reduce_mean", "c", dim=[2, 3])],
    ids=lambda op: op.type,
)
def test_op_after_a_convolution(either_server, op):
    ops, feeds = [conv(out="c"), op], conv_feeds()
    expected = either_server.client.run(ops, feeds, reference=True)["y"]
    np.testing.assert_allclose(either_server.client.run(ops, feeds)["y"], expected, 2e-5, 2e-5)


def test_reductions_of_nothing(client):
    for name, dtype, expected in [
        ("sum", "float32", 0),
        ("prod", "int64", 1),
        ("max", "float32", -np.inf),
        ("min", "int8", 127),
        ("all", "bool", True),
        ("any", "bool", False),
    ]:
        result = client.run([unary("reduce_" + name)], {"x": np.zeros((0, 2), dtype)})
        assert result["y"].tolist() == [expected] * 2


@pytest.mark.parametrize(
    ("op", "code", "parts"),
    [
        (unary("reduce_sum", dim=[3]), Code.OUT_OF_RANGE, ["dim", "3"]),
        (unary("reduce_sum", out_dtype=99), Code.INVALID_ARGUMENT, ["out_dtype", "99"]),
        (unary("top_k_v2", k=4), Code.OUT_OF_RANGE, ["k is 4", "[0, 3]"]),
        (unary("arg_max", axis=0), Code.INVALID_ARGUMENT, ["no elements", "axis 0"]),
        (unary("bitwise_not"), Code.INVALID_ARGUMENT, ["integer", "float32"]),
    ],
)
def test_bad_op(client, op, code, parts):
    with refused(code, *parts):
        client.run([op], {"x": noise(0, 3)})
