"""The rewrites round convolutions, tensors that share memory, and what both must leave alone."""

import pytest

from tests.integration.compiler.onnx_patterns import enlarged, gate
from tests.support.onnx_nets import Net, kinds


@pytest.fixture
def check(untuned_server, tmp_path):
    return lambda net, *outputs: net.check(untuned_server.client, tmp_path, *outputs)


def image(net, channels, batch=1, height=6, width=8):
    """The result of a convolution, and so in the layout that convolutions like."""
    return net.Relu(net.conv(net.input(batch, 8, height, width), 8, channels))


def others(problems):
    return [kind for kind in kinds(problems) if not kind.startswith("conv")]


@pytest.mark.parametrize("seed", range(12))
def test_squeeze_and_excite_is_a_gate_and_one_pass(check, seed):
    net = Net(seed)
    channels = net.one_of(5, 16, 24, 72, 600)
    x = image(net, channels, net.between(1, 3), net.between(2, 30), net.between(2, 30))
    inner, outer = net.one_of("Relu", "Swish", "HardSwish"), net.one_of("Sigmoid", "HardSigmoid")
    y = net.Mul(gate(net, x, channels, inner, outer)[0], x)
    y = net.Add(x, y) if seed % 2 else y
    assert others(check(net, y)) == ["channel_gate", "elementwise_mul"]


def test_gate_of_an_expansion_reads_the_narrow_image(check):
    net = Net()
    x = net.conv(net.input(1, 8, 10, 12), 8, 48)
    steps = check(net, net.Add(x, net.Mul(x, gate(net, x, 48)[0])))
    assert steps[0].startswith("pool2d X=float32[1,8,10,12]")
    assert others(steps) == ["pool2d", "channel_gate"]


def test_gate_keeps_a_mean_that_is_an_output_and_an_unknown_activation(check):
    net = Net()
    assert "pool2d" in kinds(check(net, *gate(net, image(net, 16), 16)))
    net = Net()
    assert "channel_gate" not in kinds(check(net, gate(net, image(net, 16), 16, "Tanh")[0]))


@pytest.mark.parametrize("attrs", [{"strides": [2, 2]}, {"pads": [1, 1, 1, 1]}, {"kernel": 3}])
def test_mean_stays_after_a_convolution_that_moves_pixels(check, attrs):
    net = Net()
    y = net.GlobalAveragePool(net.conv(net.input(1, 4, 6, 6), 4, 16, **attrs))
    assert kinds(check(net, y)) == ["conv2d", "pool2d"]


def shuffled(net, x, groups, batch, channels):
    x = net.Reshape(x, [batch, groups, channels // groups, 6, 8])
    return net.Reshape(net.Transpose(x, perm=[0, 2, 1, 3, 4]), [batch, channels, 6, 8])


@pytest.mark.parametrize("seed", range(16))
def test_concat_shuffle_and_split_are_one_copy(check, seed):
    net = Net(seed)
    batch, groups, each = net.between(1, 2), net.one_of(2, 2, 3), net.one_of(3, 8, 24, 58, 200)
    plain, channels = seed % 4 == 0, groups * each
    pieces = [
        net.input(batch, each, 6, 8) if plain else image(net, each, batch) for _ in range(groups)
    ]
    x = shuffled(net, net.Concat(*pieces, axis=1), groups, batch, channels)
    cut = net.one_of(channels // 2, net.between(1, channels - 1))
    sizes = net.one_of([channels], [cut, channels - cut], [cut, channels - cut])
    parts = [x]
    if len(sizes) == 2 and net.between(0, 1):
        parts = net.Split(x, sizes, axis=1, outputs=2)
    elif len(sizes) == 2:
        parts = [net.Slice(x, [cut], [channels], [1]), net.Slice(x, [0], [cut], [1])][::-1]
    if not plain:
        parts = [net.conv(part, size, 8) for part, size in zip(parts, sizes, strict=True)]
    assert others(check(net, *parts)) == ["interleave"]


@pytest.mark.parametrize("miss", ["groups", "uneven", "kept"])
def test_shuffle_that_is_no_interleaving(check, miss):
    net = Net()
    sizes = (4, 8) if miss == "uneven" else (6, 6)
    joined = net.Concat(*(image(net, size) for size in sizes), axis=1)
    y = shuffled(net, joined, 3 if miss == "groups" else 2, 1, 12)
    steps = others(check(net, y, *([joined] if miss == "kept" else [])))
    assert "shuffle" in steps
    assert "interleave" not in steps


@pytest.mark.parametrize("seed", range(10))
def test_slices_of_an_image(check, seed):
    net = Net(seed)
    x, parts = image(net, 24, net.between(1, 2)), []
    for _ in range(2):
        first, count = net.between(0, 7), net.one_of(8, 16)
        rows = net.one_of((0, 6, 1), (1, 5, 1), (5, 0, -2))
        part = net.Slice(x, [first, rows[0]], [first + count, rows[1]], [1, 2], [1, rows[2]])
        parts.append(net.conv(part, count, 8))
    assert check(net, *parts)


@pytest.mark.parametrize("seed", range(8))
def test_enlarging_and_joining_is_one_pass(check, seed):
    net = Net(seed)
    batch, sizes = net.between(1, 2), [net.one_of(3, 6, 16, 24) for _ in range(3)]
    sizes = [16, 32, 16] if seed < 2 else sizes
    make = net.input if seed % 2 else lambda n, c, h, w: image(net, c, n, h, w)
    pieces = [make(batch, size, 8 // k, 12 // k) for size, k in zip(sizes, (4, 2, 1), strict=True)]
    y = net.Concat(enlarged(net, pieces[0], 4), enlarged(net, pieces[1], 2), pieces[2], axis=1)
    y = y if seed % 2 else net.conv(y, sum(sizes), 8)
    assert others(check(net, y)) == ["concat_enlarged"]


@pytest.mark.parametrize(("factor", "mode"), [(1.5, "nearest"), (2, "linear")])
def test_other_resizes_stay_outside_a_concat(check, factor, mode):
    net = Net()
    other = net.input(1, 3, int(4 * factor), int(4 * factor))
    y = net.Concat(enlarged(net, net.input(1, 2, 4, 4), factor, mode), other, axis=1)
    assert kinds(check(net, y)) == ["resize", "concat"]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_takes_an_epilogue(check, mode):
    net = Net()
    other = image(net, 48, 2, 12, 32)
    y = net.Relu(net.Sub(other, enlarged(net, image(net, 48, 2, 6, 16), 2, mode)))
    assert others(check(net, net.conv(y, 48, 8), net.conv(other, 48, 8))) == ["resize"]


@pytest.mark.parametrize(
    ("pads", "value", "mode", "folds"),
    [
        ([0, 0, 0, 1, 0, 0, 2, 3], 0.0, "constant", True),
        ([0, 0, 1, 1, 0, 0, 1, 1], 1.0, "constant", False),
        ([0, 0, 1, 1, 0, 0, 1, 1], 0.0, "reflect", False),
        ([0, 1, 1, 1, 0, 0, 1, 1], 0.0, "constant", False),
    ],
)
@pytest.mark.parametrize("channels_last", [False, True])
def test_pad_before_a_convolution(check, pads, value, mode, folds, channels_last):
    net = Net()
    order = [0, 2, 3, 1, 4, 6, 7, 5] if channels_last else range(8)
    x = net.Pad(net.input(2, 7, 7, 7), [pads[i] for i in order], value, mode=mode)
    x = net.Transpose(x, perm=[0, 3, 1, 2]) if channels_last else x
    y = net.conv(x, 7 + pads[1], 8, 3, pads=[1, 0, 0, 1], strides=[2, 1])
    assert others(check(net, y)) == ([] if folds else ["pad"])


@pytest.mark.parametrize(
    ("mean", "pools"),
    [
        (lambda n, x: n.ReduceMean(n.Transpose(x, perm=[0, 2, 3, 1]), axes=[1, 2]), True),
        (lambda n, x: n.ReduceMean(n.Reshape(x, [2, 16, 48]), axes=[2], keepdims=0), True),
        (lambda n, x: n.ReduceMean(n.ReduceMean(x, axes=[3], keepdims=0), axes=[2]), True),
        (
            lambda n, x: n.ReduceMean(
                n.Transpose(n.Reshape(x, [2, 16, 48]), perm=[0, 2, 1]), axes=[1]
            ),
            True,
        ),
        (lambda n, x: n.ReduceMean(n.Transpose(x, perm=[0, 2, 3, 1]), axes=[2, 3]), False),
        (lambda n, x: n.ReduceMean(n.Reshape(x, [2, 8, 96]), axes=[2]), False),
        (lambda n, x: n.ReduceMean(n.ReduceMean(x, axes=[3]), axes=[3]), False),
    ],
)
def test_mean_over_pixels_is_pooling(check, mean, pools):
    net = Net()
    steps = others(check(net, mean(net, image(net, 16, batch=2))))
    assert steps == ["pool2d"] if pools else steps


@pytest.mark.parametrize("seed", range(30))
def test_pieces_that_share_memory_keep_their_values(check, seed):
    """Joins and cuts at random, with every piece and every whole read again afterwards."""
    net = Net(seed)
    shape = (net.between(1, 2), 16, 4, 4)
    values = [net.Tanh(net.input(*shape)), image(net, 16, shape[0], 4, 4)]
    for _ in range(6):
        axis, count = net.one_of(0, 1, 1, 2), net.between(2, 3)
        whole = net.Concat(*(net.one_of(*values) for _ in range(count)), axis=axis)
        if net.between(0, 1):
            whole = net.Sin(whole) if axis != 1 else net.conv(whole, 16 * count, 16 * count)
        if net.between(0, 1):
            pieces = net.Split(whole, axis=axis, outputs=count)
        else:
            pieces = [net.Slice(whole, [shape[axis]], [2 * shape[axis]], [axis])]
        values += [net.one_of(x, net.Cos(x), net.conv(x, 16, 16)) for x in pieces]
    assert check(net, net.Sum(*values), values[-1])


def test_contiguous_pieces_are_not_copied(check):
    net = Net()
    whole = net.Concat(net.Tanh(net.input(1, 2, 16)), net.Sin(net.input(1, 4, 16)), axis=1)
    first, second = net.Split(net.Softmax(whole), axis=1, outputs=2)
    steps = kinds(check(net, net.Cos(first), net.Cos(net.Slice(second, [1], [2], [1]))))
    assert steps == ["tanh", "sin", "softmax", "cos", "cos"]
