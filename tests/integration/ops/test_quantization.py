"""The quantisation ops against NumPy or Paddle, on seeded random shapes."""

import numpy as np
import paddle
import pytest

import opserve
from tests.integration.ops.paddle_cases import SEEDS, Draw
from tests.support.common import Code, noise, refused, unary
from tests.support.harness.compare import relative_error


def integers(rng, dtype, shape):
    limits = np.iinfo(dtype)
    return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def run(client, op_type, feeds, slot="Y", constant=(), reference=False, **attrs):
    op = opserve.op(op_type, {name: name for name in feeds}, {slot: "out"}, attrs)
    constants = {name: feeds[name] for name in constant}
    feeds = {name: value for name, value in feeds.items() if name not in constant}
    return client.run([op], feeds, constants=constants, reference=reference)["out"]


def check(client, op_type, feeds, expected, **options):
    for reference in (False, True):
        result = run(client, op_type, feeds, reference=reference, **options)
        np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
@pytest.mark.parametrize("granularity", ["tensor", "axis", "block"])
def test_affine_ops_follow_their_formulas(client, dtype, granularity):
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        shape = rng.integers(2, 40, rng.integers(1, 4))
        axis = int(rng.integers(len(shape)))
        block = int(rng.integers(1, 5)) if granularity == "block" else 0
        along = np.arange(len(shape)) == axis
        sizes = np.where(along, shape, 1) if granularity == "axis" else np.ones_like(shape)
        if block:
            sizes = np.where(along, -(-shape // block), shape)
        # Powers of two and multiples of a quarter give many exact halves.
        scale = rng.choice(np.float32([0.5, 0.25, 0.013]), sizes)
        x = np.float32(rng.integers(-400, 400, shape) / 4)
        zero = integers(rng, dtype, sizes)
        given = {"Scale": scale, "ZeroPoint": zero}
        if block:
            scale, zero = (v.take(np.arange(shape[axis]) // block, axis) for v in (scale, zero))
        else:
            given = {name: value.ravel() for name, value in given.items()}
        limits, attrs = np.iinfo(dtype), {"axis": axis, "block_size": block}
        y = np.clip(np.rint(x / scale) + zero, limits.min, limits.max).astype(dtype)
        check(client, "quantize_affine", {"X": x} | given, y, **attrs)
        check(
            client, "dequantize_affine", {"X": y} | given, (np.float32(y) - zero) * scale, **attrs
        )


def test_quantize_saturates_what_is_not_finite(client):
    x = np.float32([np.inf, -np.inf, np.nan, 3e38, -3e38])
    feeds = {"X": x, "Scale": np.float32(0.5), "ZeroPoint": np.int8(3)}
    check(client, "quantize_affine", feeds, np.int8([127, -128, -128, 127, -128]))


@pytest.mark.parametrize("size", [1, 13, 50001])
@pytest.mark.parametrize("shift", [-2, 0.3, 2])
def test_the_range_covers_zero_and_the_tensor(client, size, shift):
    x = noise(size) + np.float32(shift)
    low, high = x.min(initial=0), x.max(initial=0)
    scale = (high - low) / np.float32(255)
    op = opserve.op("quantization_range", {"X": "x"}, {"Scale": "scale", "ZeroPoint": "zero"})
    for reference in (False, True):
        result = client.run([op], {"x": x}, reference=reference)
        assert (result["scale"], result["zero"]) == (scale, np.rint(-low / scale))


def test_integer_matmul_is_exact(client):
    for seed in range(4 * SEEDS):
        rng = np.random.default_rng(seed)
        rows, depth, columns = rng.choice([0, 1, 2, 7, 16, 33, 70], 3)
        x_batch, y_batch = ([(), (1,), (3,), (2, 1)][i] for i in rng.integers(4, size=2))
        x_type, y_type = ([np.int8, np.uint8][i] for i in rng.integers(2, size=2))
        x = integers(rng, x_type, (*x_batch, rows, depth))
        y = integers(rng, y_type, (*y_batch, depth, columns))
        x_zero = integers(rng, x_type, [(), (rows, 1), (*x_batch, rows, 1)][rng.integers(3)])
        y_zero = integers(rng, y_type, [(), (columns,), (*y_batch, 1, columns)][rng.integers(3)])
        feeds = {"X": x, "Y": y, "XZeroPoint": x_zero, "YZeroPoint": y_zero}
        expected = (np.int32(x) - x_zero) @ (np.int32(y) - y_zero)
        check(client, "matmul_integer", feeds, expected, slot="Out", constant=["Y"][: seed % 2])


def test_integer_matmul_does_not_saturate(client):
    feeds = {"X": np.full((5, 4096), 255, np.uint8), "Y": np.full((4096, 17), -128, np.int8)}
    check(client, "matmul_integer", feeds, np.full((5, 17), -4096 * 255 * 128, "int32"), slot="Out")


@pytest.mark.parametrize("op_type", ["quantize_linear", "dequantize_linear"])
def test_simulated_quantization_matches_paddle(client, op_type):
    for seed in range(SEEDS):
        d = Draw(seed)
        x, axis = d.tensor(d.shape(2)), d.randint(-1, 1)
        if op_type == "dequantize_linear":
            x = (x * 40).round()
        scale = d.tensor([1 if axis < 0 else x.shape[axis]], -0.5, 3).clip(min=0)
        zero = paddle.zeros_like(scale)
        function = getattr(paddle._legacy_C_ops, op_type)
        expected = function(x, scale, zero, "quant_axis", axis).numpy()
        feeds = {"X": x.numpy(), "Scale": scale.numpy(), "ZeroPoint": zero.numpy()}
        result = run(client, op_type, feeds, quant_axis=axis)
        np.testing.assert_allclose(result, expected, 1e-6, strict=True)


def test_scales_and_zero_points_must_fit(client):
    with refused(Code.INVALID_ARGUMENT, "Scale", "[3]"):
        run(client, "quantize_affine", {"X": noise(2, 3), "Scale": noise(2)})
    with refused(Code.INVALID_ARGUMENT, "ZeroPoint", "int8"):
        feeds = {"X": np.int8([1]), "Scale": noise(1), "ZeroPoint": np.uint8([1])}
        run(client, "dequantize_affine", feeds)
    with refused(Code.INVALID_ARGUMENT, "YZeroPoint"):
        x = np.ones((2, 2), np.int8)
        run(client, "matmul_integer", {"X": x, "Y": x, "YZeroPoint": x}, slot="Out")


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("round_type", [0, 1])
def test_paddleslims_rounding_against_paddle(client, bits, round_type):
    ops, x, scale = paddle._C_ops, noise(6, 5, 7), np.float32([1.5])
    given, stored = paddle.to_tensor(x), paddle.to_tensor(scale)

    def compare(name, expected, feeds=None, **attrs):
        attrs |= {"bit_length": bits, "round_type": round_type}
        actual = run(client, f"fake_{name}_abs_max", {"X": x} | (feeds or {}), "Out", **attrs)
        np.testing.assert_allclose(actual, expected[0].numpy(), rtol=1e-6)

    compare("quantize_dequantize", ops.fake_quantize_dequantize_abs_max(given, bits, round_type))
    for axis in (0, 1):
        expected = ops.fake_channel_wise_quantize_dequantize_abs_max(given, bits, round_type, axis)
        compare("channel_wise_quantize_dequantize", expected, quant_axis=axis)
    expected = ops.fake_quantize_dequantize_moving_average_abs_max(
        given, stored, stored, stored, 0.9, bits, True, round_type
    )
    compare("quantize_dequantize_moving_average", expected, {"InScale": scale})


@pytest.mark.parametrize("export", ["linear", "fake"])
@pytest.mark.parametrize("seed", range(4))
def test_paddleslims_products_compute_in_integers(untuned_server, export, seed):
    g = opserve.Graph()

    def rounded(x, scale, axis=-1):
        if export == "linear":
            steps = g.quantize_linear(x, scale, quant_axis=axis)
            return g.dequantize_linear(steps, scale, quant_axis=axis)
        if axis < 0:
            return g.fake_quantize_dequantize_moving_average_abs_max(x, scale)
        return g.fake_channel_wise_quantize_dequantize_abs_max(x, quant_axis=axis)

    x = g.input("x")
    for layer in range(2):
        w = noise(16, 16, 3, 3, seed=seed + layer) / 8
        w[3] = 0
        w = rounded(w, np.abs(w).max(axis=(1, 2, 3)), 0)
        x = g.conv2d(rounded(x, np.float32([0.9])), w, strides=[1, 2], padding_algorithm="SAME")
        scale, bias, mean = noise(3, 16, seed=seed + 9)
        x = g.relu(g.batch_norm(x, scale + np.sign(scale), bias, mean, np.ones(16, np.float32)))
    w = noise(16 * 5 * 3, 7, seed=seed)
    x = g.flatten_contiguous_range(rounded(x, np.float32([2])), start_axis=1, stop_axis=3)
    g.output(y=x @ rounded(w, np.abs(w).max(axis=0), 1))

    feeds = {"x": noise(6, 16, 5, 9 + seed % 2, seed=seed)}
    result = untuned_server.client.run(g, feeds, profile=True)
    kinds = [step.problem.split()[0] for step in result.steps if step.problem]
    assert (kinds.count("quantized_conv2d"), kinds.count("quantized_matmul")) == (2, 1)
    if export == "linear":
        assert kinds.count("quantize_affine") == 1, "the tensors stay in 8 bits"
    # A value on the edge of a step may round the other way.
    expected = untuned_server.client.run(g, feeds, reference=True)["y"]
    assert relative_error(result["y"], expected) < 2e-3


def test_halves_round_away_from_zero_on_the_fast_kernel(untuned_server):
    halves = np.float32([0, 0.5, 1.5, 2.5, 126.5, 2**22 + 0.5, 2**23 + 1, 2**24, 1e30])
    x = np.concatenate(
        [np.nextafter(halves, np.float32(-1)), halves, np.nextafter(halves, 2 * halves)]
    )
    x = np.concatenate([x, -x, np.float32([np.inf, np.nan])])
    result = untuned_server.client.run([unary("round", half_to_even=False)], {"x": x}, profile=True)
    assert result.steps[0].tactic.startswith("simd/")
    np.testing.assert_array_equal(
        result["y"], np.copysign(np.floor(np.abs(np.float64(x)) + 0.5), x)
    )
