"""Fourier transforms against NumPy, and determinants against Paddle."""

import numpy as np
import paddle
import pytest

import opserve
from tests.integration.ops.paddle_cases import SEEDS, Case, Draw, check
from tests.support.common import Code, noise, refused, unary


def as_parts(values):
    return np.stack([values.real, values.imag] if np.iscomplexobj(values) else [values], -1)


def run(client, op, **feeds):
    return client.run([op], feeds)["y"]


@pytest.mark.parametrize("length", [None, 1, 7, 12, 45, 64])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
def test_dft(client, name, length):
    x = noise(2, 20, 3, dtype=np.float64)
    if name != "rfft":
        x = x + 1j * noise(2, 20, 3, seed=1)
    attrs = {"length": [length]} if length else {}
    op = unary("dft", axis=1, inverse=name.startswith("i"), onesided="r" in name, **attrs)
    expected = as_parts(getattr(np.fft, name)(x, length, axis=1))
    np.testing.assert_allclose(run(client, op, x=as_parts(x)), expected, 0, 1e-12, strict=True)


def test_short_time_dft(client):
    x, window = noise(2, 50, dtype=np.float64), np.hanning(12)
    op = opserve.op("short_time_dft", {"X": "x", "Window": "w"}, {"Out": "y"}, {"step": 5})
    frames = np.lib.stride_tricks.sliding_window_view(x, 12, 1)[:, ::5]
    expected = as_parts(np.fft.rfft(frames * window))
    result = run(client, op, x=as_parts(x), w=window)
    np.testing.assert_allclose(result, expected, 0, 1e-12, strict=True)


def test_a_length_that_would_take_too_long_is_refused(client):
    with refused(Code.UNIMPLEMENTED, "65537", "prime factor"):
        run(client, unary("dft", length=[65537]), x=noise(4, 1))


def test_determinant_matches_paddle(client):
    for seed in range(SEEDS):
        d = Draw(seed)
        x = d.tensor(d.ints(d.randint(0, 2), 1, 3) + [d.randint(1, 6)] * 2, -1, 1)
        check(client, Case("determinant", {"Input": x}, paddle.linalg.det(x)), False)
