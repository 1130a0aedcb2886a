"""Unsigned integers over their whole range, against NumPy."""

import numpy as np
import pytest

from tests.support.onnx_nets import Net


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.uint64])
def test_whole_range(client, tmp_path, dtype):
    net, most = Net(opset=18), np.iinfo(dtype).max
    a, b = (net.random.integers(1, most, (6, 9), dtype, endpoint=True) for _ in range(2))
    b[::2] = b[::2] // dtype(99) + dtype(1)
    x, y, axis, rows = net.feed(a), net.feed(b), np.int64([1]), np.tile(np.arange(6)[::-1, None], 9)
    low, high = dtype(most // 3), dtype(most - most // 4)
    cases = {
        net.Add(x, y): a + b,
        net.Sub(x, y): a - b,
        net.Mul(x, y): a * b,
        net.Div(x, y): a // b,
        net.Mod(x, y): a % b,
        net.Max(x, y): np.maximum(a, b),
        net.Min(x, y): np.minimum(a, b),
        net.Abs(x): a,
        net.Sign(x): np.sign(a),
        net.Clip(x, low, high): a.clip(low, high),
        net.Clip(x, low): a.clip(low),
        net.Less(x, y): a < b,
        net.GreaterOrEqual(x, y): a >= b,
        net.BitShift(x, dtype(3), direction="RIGHT"): a >> dtype(3),
        net.BitwiseNot(x): ~a,
        net.Cast(x, to=11): np.float64(a),
        net.Cast(x, to=7): a.astype(np.int64),
        net.ArgMax(x, axis=1, keepdims=0): a.argmax(1),
        net.ArgMin(x, axis=1, keepdims=0): a.argmin(1),
        net.TopK(x, np.int64([3]), outputs=2)[0]: np.sort(a)[:, :-4:-1],
        net.ReduceMax(x, axis, keepdims=0): a.max(1),
        net.ReduceMin(x, axis, keepdims=0): a.min(1),
        net.ScatterElements(x, rows, y, reduction="max"): np.maximum(a, b[::-1]),
        net.Transpose(x): a.T,
    }

    def compare(actual, expected):
        np.testing.assert_array_equal(actual, expected, strict=True)

    net.check(client, tmp_path, *cases, compare=compare, expected=list(cases.values()))
