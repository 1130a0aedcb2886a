"""Single quantised ops against ONNX Runtime, with values over each type's whole range.

Without VNNI, ONNX Runtime saturates a product of uint8 and int8, so NumPy judges that pair.
"""

from functools import partial

import numpy as np
import onnx
import pytest

from tests.support.onnx_nets import Net, kinds

MS = {"domain": "com.microsoft"}
BYTES = [np.uint8, np.int8]
exactly = partial(np.testing.assert_array_equal, strict=True)


def within_a_step(actual, expected):
    """A float that lies at a half may round either way."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert np.abs(actual.astype(int) - expected).max() <= 1
    assert np.mean(actual != expected) < 0.01


def draw(net, dtype, *shape):
    """A third of the values are at the ends of the range, where a sum of two would saturate."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return net.random.integers(low - 64, high + 64, shape).clip(low, high).astype(dtype)


def middle(dtype):
    return dtype(np.iinfo(dtype).min + 128)


def quantized(net, dtype, *shape, scale=0.05):
    return net.feed(draw(net, dtype, *shape)), scale, dtype(net.between(0, 127))


def random_window(net):
    kernel = net.one_of([1, 1], [3, 3], [2, 5])
    attrs = {name: [net.between(1, 2), net.between(1, 2)] for name in ("strides", "dilations")}
    return kernel, attrs | {"pads": [net.between(0, size - 1) for size in kernel * 2]}


@pytest.mark.parametrize("seed", range(24))
def test_integer_product_is_exact(client, tmp_path, seed):
    net = Net(seed)
    left, right = net.one_of(*BYTES), net.one_of(*BYTES)
    rows, depth, columns = net.between(1, 40), net.between(1, 300), net.between(1, 70)
    x, y = draw(net, left, 2, rows, depth), draw(net, right, depth, columns)
    zeros = draw(net, left), draw(net, right, *net.one_of((), (columns,)))
    sums = net.MatMulInteger(net.feed(x), net.one_of(y, net.feed(y)), *zeros)
    expected = (np.int32(x) - zeros[0]) @ (np.int32(y) - zeros[1])
    net.check(client, tmp_path, sums, compare=exactly, expected=[expected])


@pytest.mark.parametrize("seed", range(24))
def test_integer_convolution_is_exact(client, tmp_path, seed):
    net = Net(seed)
    kernel, attrs = random_window(net)
    groups, inputs, outputs = net.one_of((1, 3, 20), (1, 37, 9), (2, 6, 5), (19, 1, 1), (32, 1, 1))
    x = net.feed(draw(net, np.uint8, 2, groups * inputs, net.between(5, 20), net.between(9, 20)))
    weights = draw(net, np.uint8, groups * outputs, inputs, *kernel)
    y = net.ConvInteger(x, weights, draw(net, np.uint8), draw(net, np.uint8), group=groups, **attrs)
    net.check(client, tmp_path, y, compare=exactly)


@pytest.mark.parametrize("seed", range(36))
def test_small_activations_with_some_large_ones_are_exact(client, tmp_path, seed):
    """The kernel takes quicker ways for small activations. Each bound is the most for one way."""
    net = Net(seed)
    kernel, attrs = random_window(net)
    shape = 2, 8 * net.between(1, 9), net.between(5, 20), net.between(9, 20)
    bound, large = net.one_of(64, 65, 128, 129), net.one_of(0, 0.001, 0.01)
    x = np.where(net.random.random(shape) < 0.2, bound, net.random.integers(0, bound, shape))
    x = np.uint8(np.where(net.random.random(shape) < large, 255, x))
    weights = draw(net, np.uint8, net.between(1, 50), shape[1], *kernel)
    y = net.ConvInteger(net.feed(x), weights, np.uint8(3), np.uint8(net.one_of(128, 9)), **attrs)
    net.check(client, tmp_path, y, compare=exactly)


@pytest.mark.parametrize("seed", range(24))
def test_convolution_is_one_step(client, tmp_path, seed):
    net = Net(seed)
    dtype, (kernel, attrs) = net.one_of(*BYTES), random_window(net)
    groups, inputs, outputs = net.one_of((1, 3, 20), (1, 37, 9), (19, 1, 1), (32, 1, 1))
    x = quantized(net, dtype, 2, groups * inputs, net.between(5, 20), net.between(9, 20))
    weights = draw(net, dtype, groups * outputs, inputs, *kernel)
    scales = np.float32(net.random.uniform(0.5, 1, len(weights)) / (weights[0].size ** 0.5 * 100))
    bias = net.random.integers(-9999, 9999, len(weights), np.int32)
    weights = weights, scales, np.full(len(weights), middle(dtype))
    y = net.QLinearConv(*x, *weights, 0.06, dtype(60), bias, group=groups, **attrs)
    assert kinds(net.check(client, tmp_path, y, compare=within_a_step)) == ["quantized_conv2d"]


@pytest.mark.parametrize("dtype", BYTES)
def test_qlinear_ops(client, tmp_path, dtype):
    net = Net()
    a, b = quantized(net, dtype, 2, 20, 9, 8), quantized(net, dtype, 2, 20, 9, 8, scale=0.031)
    out, fraction = (0.083, dtype(50)), (1 / 256, dtype(np.iinfo(dtype).min))
    window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}
    right = draw(net, dtype, 30, 40), 0.002, middle(dtype), np.arange(30, dtype=np.int32) * 99
    outputs = [
        net.QLinearAdd(*a, *b, *out, **MS),
        net.QLinearAdd(*a, *quantized(net, dtype, 20, 1, 1), *out, **MS),
        net.QLinearMul(*a, *b, *out, **MS),
        net.QLinearConcat(*out, *a, *b, axis=1, **MS),
        net.QLinearWhere(net.feed(net.noise(9, 8) > 0), *a, *b, *out, **MS),
        net.QLinearSigmoid(*a, *fraction, **MS),
        net.QLinearSoftmax(*a, *fraction, axis=1, opset=13, **MS),
        net.QLinearLeakyRelu(*a, *out, alpha=0.2, **MS),
        net.QLinearAveragePool(*a, *out, **window, **MS),
        net.QLinearGlobalAveragePool(*a, *out, **MS),
        net.QGemm(*quantized(net, dtype, 9, 40), *right, *out, transB=1, **MS),
        net.MaxPool(a[0], **window),
    ]
    assert "quantized_add" in kinds(net.check(client, tmp_path, *outputs, compare=within_a_step))


def test_products_with_a_float_result(client, tmp_path):
    net, dtype = Net(), np.uint8
    weights, scales, zeros = draw(net, dtype, 50, 33), np.abs(net.noise(33)), draw(net, dtype, 33)
    x, scale, zero = quantized(net, np.uint8, 2, 7, 50)
    outputs = (
        net.DynamicQuantizeMatMul(net.input(2, 7, 50), weights, scales, zeros, net.noise(33), **MS),
        net.MatMulIntegerToFloat(x, weights, scale, scales, zero, zeros, net.noise(33), **MS),
    )
    assert kinds(net.check(client, tmp_path, *outputs)).count("quantized_matmul") == 2


@pytest.mark.parametrize("seed", range(24))
def test_block_quantised_weights_stay_packed(client, tmp_path, seed):
    net = Net(seed)
    bits, block = net.one_of(4, 8), net.one_of(16, 32, 128)
    rows, depth, columns = net.one_of(1, 2, 5, 70), net.between(1, 300), net.between(1, 70)
    blocks = -(-depth // block)
    weights = draw(net, np.uint8, columns, blocks, block * bits // 8)
    zeros = net.one_of("", draw(net, np.uint8, columns, -(-blocks * bits // 8)))
    inputs = weights, net.noise(columns, blocks), zeros, "", net.one_of("", net.noise(columns))
    attrs = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    y = net.MatMulNBits(net.input(1, rows, depth), *inputs, **attrs, **MS)
    assert kinds(net.check(client, tmp_path, y)) == ["blockwise_matmul"]


@pytest.mark.parametrize("kind", [onnx.TensorProto.INT4, onnx.TensorProto.UINT4])
def test_four_bits_through_dequantize_stay_packed(client, tmp_path, kind):
    net = Net(opset=21)
    dtype, low = onnx.helper.tensor_dtype_to_np_dtype(kind), -8 * (kind == onnx.TensorProto.INT4)
    weights, zeros = (net.random.integers(low, low + 16, (n, 21)).astype(dtype) for n in (80, 3))
    weights = net.DequantizeLinear(weights, net.noise(3, 21), zeros, axis=0, block_size=32)
    y = net.MatMul(net.input(2, 3, 80), weights)
    assert kinds(net.check(client, tmp_path, y)) == ["blockwise_matmul"]
