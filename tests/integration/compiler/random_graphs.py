"""Seeded ONNX graphs, chained at random from blocks that each aim at some rewrite or kernel.

Every block keeps its values near 1 and is smooth, so that rounding errors stay small.
"""

from itertools import takewhile
from math import prod
from operator import eq
from typing import NamedTuple

import numpy as np

from tests.integration.compiler.onnx_patterns import (
    ACTIVATIONS,
    MASKS,
    enlarged,
    gate,
    masked,
    normalized,
    projected,
)
from tests.support.onnx_nets import Net

MOST_ELEMENTS = 100_000
CHANNELS = (1, 3, 5, 8, 16, 16, 17, 24, 32, 32, 48)
SIDES = (1, 2, 3, 4, 4, 5, 7, 8, 9, 13, 16)


class Value(NamedTuple):
    name: str
    shape: tuple[int, ...]


class Graph(Net):
    """A block takes a value and returns another. Later blocks may read any of `values` again."""

    def __init__(self, seed):
        super().__init__(seed)
        batch = 0 if self.chance(0.06) else self.one_of(1, 1, 1, 2, 3)
        sides = [self.one_of(*SIDES, 33) for _ in range(2)]
        self.values = [self.new_input(batch, self.one_of(*CHANNELS), *sides)]
        blocks = [self.one_of(*BLOCKS) for _ in range(self.between(1, 5))]
        blocks.insert(self.between(0, len(blocks)), AIMS[seed % len(AIMS)])
        for block in blocks:
            small = self.values[:1] + [x for x in self.values if prod(x.shape) <= MOST_ELEMENTS]
            self.values.append(block(self, self.one_of(*small) if self.chance(0.2) else small[-1]))
        read = {name for node in self.nodes for name in node.input}
        names = dict.fromkeys(x.name for x in self.values if x.name not in self.feeds)
        self.outputs = [name for name in names if name not in read or self.chance(0.1)]

    def chance(self, probability):
        return self.random.random() < probability

    def new_input(self, *shape):
        return Value(self.input(*shape), shape)

    def keep(self, name, shape):
        """At times lets others read a value inside a pattern, which must then stay."""
        if self.chance(0.1):
            self.values.append(Value(name, tuple(shape)))
        return name

    def like(self, shape, broadcasts=False):
        """An earlier value, a feed or a constant."""
        if broadcasts:
            shape = [self.one_of(1, size) for size in shape][self.one_of(0, 0, 1, len(shape)) :]
        earlier = [x.name for x in self.values if x.shape == tuple(shape)]
        if earlier and self.chance(0.6):
            return self.one_of(*earlier)
        data = np.asarray(self.noise(*shape))
        return self.feed(data) if self.chance(0.5) else data

    def reshaped(self, x, *shape):
        """As exporters do, it computes the target from x's shape, so that other sizes work too."""
        copied = len(list(takewhile(bool, map(eq, x.shape, shape))))
        rest = list(shape[copied:])
        if rest and prod(shape) > 0:
            rest[rest.index(max(rest))] = -1
        front = self.Slice(self.Shape(x.name), [0], [copied])
        target = self.Concat(front, np.array(rest, np.int64), axis=0)
        return Value(self.Reshape(x.name, target, allowzero=1), shape)

    def transposed(self, x, order):
        return Value(self.Transpose(x.name, perm=order), tuple(x.shape[i] for i in order))

    def divisor_of(self, size):
        return self.one_of(*(d for d in range(1, size + 1) if size % d == 0)) if size else 1

    def ranked(self, x, rank):
        """Joins or cuts dimensions, but the first."""
        if (len(x.shape), rank) == (4, 3) and self.chance(0.5):
            n, c, h, w = x.shape
            return self.transposed(self.reshaped(x, n, c, h * w), [0, 2, 1])
        while len(x.shape) > rank:
            x = self.reshaped(x, *x.shape[:-2], prod(x.shape[-2:]))
        if (len(x.shape), rank) == (3, 4) and self.chance(0.5):
            x = self.transposed(x, [0, 2, 1])
        while len(x.shape) < rank:
            part = self.divisor_of(x.shape[-1])
            x = self.reshaped(x, *x.shape[:-1], part, x.shape[-1] // part)
        return x

    def cropped(self, x, *limits):
        x = self.ranked(x, len(limits))
        shape = tuple(map(min, x.shape, limits))
        return x if shape == x.shape else Value(self.Slice(x.name, [0] * len(shape), shape), shape)

    def image(self, x):
        return self.cropped(x, 3, 96, 36, 36)

    def convolved(self, x, channels):
        name = self.conv(x.name, x.shape[1], channels, bias=self.chance(0.7))
        return Value(name, (x.shape[0], channels, *x.shape[2:]))

    def projected(self, x, width):
        name = self.linear(x.name, x.shape[-1], width, bias=self.chance(0.7))
        return Value(name, (*x.shape[:-1], width))


def unary_step(g, x):
    return g.one_of(
        *[lambda: g.Relu(x)] * 3,
        lambda: getattr(g, g.one_of("Tanh", "Sigmoid", "HardSwish", "HardSigmoid", "Abs"))(x),
        lambda: getattr(g, g.one_of("Elu", "Softplus", "Softsign", "Erf", "Sin", "Neg"))(x),
        lambda: g.LeakyRelu(x, alpha=0.3),
        lambda: g.Clip(x, g.one_of(-0.5, 0.0), g.one_of(0.7, 6.0)),
        lambda: g.Add(g.Mul(x, g.one_of(-1.0, 0.5)), 0.25),
        lambda: g.one_of(*ACTIVATIONS)[1](g, x),
    )()


def binary_step(g, x, shape):
    other = x if g.chance(0.05) else g.like(shape, broadcasts=g.chance(0.5))
    kind = g.one_of("Add", "Add", "Add", "Mul", "Sub", "Max", "Min", "Div", "Where")
    if kind == "Div":
        return g.Div(x, g.Add(g.Abs(other), 1.0))
    pair = [x, g.Tanh(other) if kind == "Mul" else other][:: g.one_of(1, -1)]
    if kind == "Where":
        return g.Where(g.feed(g.noise(*shape[-2:]) > 0), *pair)
    return getattr(g, kind)(*pair)


def pointwise(g, x, least=1):
    name = x.name
    for _ in range(g.between(least, 3)):
        g.keep(name, x.shape)
        name = unary_step(g, name) if g.chance(0.5) else binary_step(g, name, x.shape)
    return Value(name, x.shape)


def epilogue(g, x):
    return pointwise(g, x, least=0)


def activation(g, x):
    return Value(g.one_of(*ACTIVATIONS)[1](g, x.name), x.shape)


def window(g, sides, kernel, dilations=(1, 1)):
    """Attributes with which the window fits, and the sides of the result."""
    strides = [g.one_of(1, 1, 1, 2, 3) for _ in sides]
    before, after, result = [], [], []
    for side, size, stride, dilation in zip(sides, kernel, strides, dilations, strict=True):
        extent = (size - 1) * dilation + 1
        before.append(g.one_of(extent // 2, g.between(0, extent - 1)))
        after.append(max(g.one_of(extent // 2, 0), extent - side - before[-1]))
        result.append((side + before[-1] + after[-1] - extent) // stride + 1)
    return {"strides": strides, "pads": before + after}, result


def batch_norm(g, x):
    scale, bias, mean = (g.noise(x.shape[1], scale=0.5) for _ in range(3))
    return Value(g.BatchNormalization(x.name, scale, bias, mean, 1 + mean**2), x.shape)


def convolution(g, x):
    name, (n, c, *sides) = g.image(x)
    if g.chance(0.25):
        top, left, bottom, right = (g.between(0, 2) for _ in range(4))
        name = g.Pad(name, [0, 0, top, left, 0, 0, bottom, right], g.one_of(0.0, 0.0, 0.5))
        sides = [sides[0] + top + bottom, sides[1] + left + right]
    groups = g.one_of(1, 1, 1, c, c, g.divisor_of(c))
    outputs = g.one_of(*CHANNELS) if groups == 1 else groups * g.one_of(1, 1, 1, 2, 3)
    kernel = g.one_of((1, 1), (3, 3), (3, 3), (5, 5), (1, 3), (2, 2), (4, 1))
    dilations = [g.one_of(1, 1, 1, 2) for _ in range(2)]
    attrs, sides = window(g, sides, kernel, dilations)
    weights = g.noise(outputs, c // groups, *kernel, scale=(c // groups * prod(kernel)) ** -0.5)
    operands = [weights, g.noise(outputs)][: g.between(1, 2)]
    operands = [g.feed(data) if g.chance(0.1) else data for data in operands]
    name = g.Conv(name, *operands, group=groups, dilations=dilations, **attrs)
    y = Value(name, (n, outputs, *sides))
    return epilogue(g, batch_norm(g, y) if g.chance(0.3) else y)


def winograd(g, x):
    x = g.convolved(g.cropped(x, 2, 96, 17, 17), g.one_of(16, 17, 32, 40))
    outputs = g.one_of(16, 24, 33, 64)
    name = g.conv(x.name, x.shape[1], outputs, 3, pads=[1, 1, 1, 1])
    return epilogue(g, Value(name, (x.shape[0], outputs, *x.shape[2:])))


def transposed_convolution(g, x):
    name, (n, c, *sides) = g.cropped(x, 3, 48, 9, 9)
    groups = g.one_of(1, 1, 1, g.divisor_of(c))
    each = g.one_of(*CHANNELS) if groups == 1 else g.between(1, 2)
    size, stride, pad = g.one_of((2, 2, 0), (2, 2, 0), (4, 2, 1), (3, 1, 1), (3, 2, 1), (3, 3, 0))
    extra = g.one_of(0, 0, stride - 1)
    weights = g.noise(c, each, size, size, scale=(c // groups) ** -0.5 * stride / size)
    attrs = {"strides": [stride] * 2, "pads": [pad] * 4, "output_padding": [extra] * 2}
    sides = [(side - 1) * stride + size - 2 * pad + extra for side in sides]
    y = Value(g.ConvTranspose(name, weights, group=groups, **attrs), (n, groups * each, *sides))
    return epilogue(g, batch_norm(g, y) if g.chance(0.5) else y)


def inverted_residual(g, _):
    """Large enough for its convolutions to be joined."""
    x = g.new_input(g.between(1, 2), g.one_of(3, 4, 8), g.between(61, 66), g.between(61, 66))
    wide, size, stride = g.one_of(88, 96, 100), g.one_of(3, 3, 5), g.one_of(1, 2)
    activate = g.one_of(g.Relu, g.HardSwish, lambda y: g.Clip(y, 0.0, 6.0))
    y = activate(g.conv(x.name, x.shape[1], wide))
    attrs = {"group": wide, "strides": [stride] * 2, "pads": [size // 2] * 4}
    y = g.Conv(y, g.noise(wide, 1, size, size, scale=1 / size), g.noise(wide), **attrs)
    sides = [(side - 1) // stride + 1 for side in x.shape[2:]]
    g.values.append(x)
    y = g.conv(activate(y), wide, x.shape[1])
    return epilogue(g, Value(y, (*x.shape[:2], *sides)))


def pooling(g, x):
    name, (n, c, *sides) = g.image(x)
    kernel = [g.between(1, 3), g.between(2, 3)]
    attrs, sides = window(g, sides, kernel)
    if g.chance(0.5):
        attrs["count_include_pad"] = g.between(0, 1)
    pool = g.AveragePool if "count_include_pad" in attrs else g.MaxPool
    return Value(pool(name, kernel_shape=kernel, **attrs), (n, c, *sides))


def squeeze_and_excite(g, x):
    x = g.image(x)
    x = g.convolved(x, g.one_of(*CHANNELS)) if g.chance(0.5) else x
    inner, outer = g.one_of("Relu", "Swish", "HardSwish"), g.one_of("Sigmoid", "HardSigmoid")
    factors, means = gate(g, x.name, x.shape[1], inner, outer)
    g.keep(means, (*x.shape[:2], 1, 1))
    y = g.keep(g.Mul(*[x.name, factors][:: g.one_of(1, -1)]), x.shape)
    return Value(g.Add(x.name, y) if g.chance(0.5) else y, x.shape)


def joined(g, pieces, axis):
    shape = list(pieces[0].shape)
    shape[axis] = sum(piece.shape[axis] for piece in pieces)
    return Value(g.Concat(*(piece.name for piece in pieces), axis=axis), tuple(shape))


def cut(g, x, axis):
    """Into pieces, some of them empty, by a split or by slices."""
    size = x.shape[axis]
    cuts = [g.one_of(size // 2, g.between(0, size)) for _ in range(g.one_of(1, 1, 2))]
    edges = [0, *sorted(cuts), size]
    sizes = np.diff(edges).tolist()
    if g.chance(0.5):
        names = g.Split(x.name, sizes, axis=axis, outputs=len(sizes))
    else:
        names = [g.Slice(x.name, [edges[i]], [edges[i + 1]], [axis]) for i in range(len(sizes))]
    shapes = [(*x.shape[:axis], size, *x.shape[axis + 1 :]) for size in sizes]
    return list(map(Value, names, shapes))


def channel_shuffle(g, x, interleaves=False):
    x = g.image(x)
    if interleaves:
        groups, each = g.between(2, 3), g.one_of(*CHANNELS)
        x = joined(g, [g.convolved(x, each) for _ in range(groups)], 1)
    else:
        groups, each = g.one_of((2, 8), (4, 8), (3, 5), (8, 2), (3, 16))
        x = g.convolved(x, groups * each)
    n, c, h, w = x.shape
    grouped = g.reshaped(Value(g.keep(*x), x.shape), n, groups, each, h, w)
    x = g.reshaped(g.transposed(grouped, [0, 2, 1, 3, 4]), n, c, h, w)
    if g.chance(0.3):
        return x
    g.values += sorted(cut(g, x, 1), key=lambda piece: piece.shape[1])
    return epilogue(g, g.values[-1])


def interleaving(g, x):
    return channel_shuffle(g, x, interleaves=True)


def pyramid(g, x):
    x = g.cropped(x, 2, 48, 7, 7)
    n, _, h, w = x.shape
    factor = g.between(2, 3)
    fine = g.new_input(n, g.one_of(*CHANNELS), h * factor, w * factor)
    pieces = [g.convolved(fine, g.one_of(*CHANNELS)) if g.chance(0.5) else fine]
    for piece in [x, g.convolved(x, g.one_of(*CHANNELS))][g.between(0, 1) :]:
        shape = (*piece.shape[:2], *fine.shape[2:])
        name = g.keep(enlarged(g, piece.name, factor), shape)
        pieces.insert(g.between(0, len(pieces)), Value(name, shape))
    return joined(g, pieces, 1)


def resizing(g, x):
    name, (n, c, h, w) = g.cropped(x, 2, 48, 16, 16)
    factor = g.one_of(2, 2, 1.5, 3)
    name = enlarged(g, name, factor, g.one_of("nearest", "linear"))
    return epilogue(g, Value(name, (n, c, int(h * factor), int(w * factor))))


def shared_pieces(g, x):
    """Joins and cuts, with steps between them that may write in place."""
    axis = g.one_of(0, 1, 1, g.between(0, len(x.shape) - 1))
    x = pointwise(g, x)
    others = [g.one_of(lambda: x, lambda: pointwise(g, x))() for _ in range(g.between(1, 2))]
    whole = epilogue(g, joined(g, [x, *others], axis))
    pieces = [epilogue(g, piece) for piece in cut(g, Value(g.keep(*whole), whole.shape), axis)]
    order = g.random.permutation(len(pieces))
    return epilogue(g, joined(g, [pieces[i] for i in order], axis))


def moves(g, x):
    for _ in range(g.between(1, 4)):
        g.keep(*x)
        x = g.ranked(x, g.between(3, 5))
        order = [0, *(1 + g.random.permutation(len(x.shape) - 1))]
        usual = {3: [0, 2, 1], 4: g.one_of([0, 2, 3, 1], [0, 3, 1, 2])}.get(len(order), order)
        x = g.transposed(x, g.one_of(order, usual))
    return x


def reduction(g, x):
    name, shape = g.one_of(x, g.image(x))
    rank = len(shape)
    axes = g.one_of([rank - 2, rank - 1], [rank - 2, rank - 1], [rank - 1], [1], [1, 2])
    axes = [axis for axis in axes if 0 < axis < rank]
    reduce = g.one_of(g.ReduceMean, g.ReduceMean, g.ReduceMean, g.ReduceMax, g.ReduceMin)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    y = g.keep(reduce(name, axes=axes), kept)
    return Value(g.Sub(name, y), shape)


def softmax(g, x):
    axis = g.between(1, len(x.shape) - 1)
    return Value(g.one_of(g.Softmax, g.LogSoftmax)(x.name, axis=axis), x.shape)


def layer_norm(g, x):
    y = x.name if g.chance(0.3) else g.Add(x.name, g.like(x.shape, broadcasts=g.chance(0.2)))
    count = g.between(1, min(2, len(x.shape) - 1))
    scale, bias = (g.noise(*x.shape[-count:], scale=0.5) for _ in range(2))
    if g.chance(0.5):
        return Value(g.LayerNormalization(y, scale, bias, axis=-count, epsilon=0.1), x.shape)
    y, centred = normalized(g, y, [-2, -1][-count:], epsilons=[0.1])
    g.keep(centred, x.shape)
    return Value(g.Add(g.Mul(y, scale), bias) if g.chance(0.7) else y, x.shape)


def residual_norm(g, x):
    """Neither term of the sum comes from an op that could take it as an epilogue."""
    y = g.Add(softmax(g, x).name, g.input(*x.shape))
    operands = [g.noise(x.shape[-1], scale=0.5) for _ in range(g.between(1, 2))]
    return Value(g.LayerNormalization(g.keep(y, x.shape), *operands, epsilon=0.1), x.shape)


def product(g, x):
    x = g.cropped(x, *g.one_of((3, 70, 200), (3, 5, 40, 70)))
    width = g.one_of(*CHANNELS, 65, 130)
    if g.chance(0.5):
        flat = g.reshaped(x, prod(x.shape[:-1]), x.shape[-1]) if g.chance(0.5) else x
        return epilogue(g, g.reshaped(g.projected(flat, width), *x.shape[:-1], width))
    swap = [*range(len(x.shape) - 2), len(x.shape) - 1, len(x.shape) - 2]
    x = g.transposed(x, swap) if g.chance(0.3) else x
    *batch, rows, depth = x.shape
    if g.chance(0.05):
        x, depth = Value(g.Slice(x.name, [0], [0], [-1]), None), 0
    data = g.noise(*(g.one_of(1, size) for size in batch), width, depth, scale=(depth + 1) ** -0.5)
    other = g.Transpose(g.feed(data) if g.chance(0.8) else data, perm=swap)
    return epilogue(g, Value(g.MatMul(x.name, other), (*batch, rows, width)))


def wide_product(g, _):
    """Large enough for Strassen's algorithm."""
    x = g.new_input(1, g.between(64, 69), g.one_of(256, 416))
    return epilogue(g, g.projected(x, g.one_of(256, 320)))


def attention(g, x):
    heads, depth = g.between(1, 3), g.one_of(1, 4, 15, 16)
    x = g.cropped(x, 2, 70, 64) if x.shape[0] > 0 else g.new_input(1, 9, 5)
    x = g.projected(Value(g.Tanh(x.name), x.shape), heads * depth)
    batch, length, _ = x.shape
    q, k, v = projected(g, x.name, batch, heads, depth)
    q = g.Mul(q, 0.5) if g.chance(0.5) else q
    scores = g.Div(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), depth**0.5)
    # A row that -10000 masks whole would keep too few digits of its scores.
    mask = g.one_of(*(kind for kind in MASKS if kind != "keys" or length > 12))
    weights = g.Softmax(masked(g, scores, mask, batch, length), axis=-1)
    if mask == "infinite" or g.chance(0.2):
        weights = g.Where(g.IsNaN(weights), 0.0, weights)
    y = g.MatMul(g.keep(weights, (batch, heads, length, length)), v)
    y = g.reshaped(g.transposed(Value(y, (batch, heads, length, depth)), [0, 2, 1, 3]), *x.shape)
    return epilogue(g, y)


def repeated(g, x):
    """Equal ops on equal inputs, and one that differs in a constant."""
    a, b, c = (g.Tanh(g.Mul(x.name, factor)) for factor in (0.5, 0.5, 0.25))
    return Value(g.Sub(g.Mul(a, c), g.keep(b, x.shape)), x.shape)


def shared_weights(g, x):
    """One constant that kernels pack in different ways."""
    x = g.convolved(g.cropped(x, 2, 96, 9, 9), 16)
    weights = g.Identity(g.noise(16, 16, 3, 3, scale=1 / 12))
    matrix = g.Identity(g.noise(x.shape[3], x.shape[3], scale=0.3))
    y = x.name
    for _ in range(3):
        y = g.one_of(
            lambda y: g.Conv(y, weights, pads=[1] * 4),
            lambda y: g.Conv(y, weights, pads=[2] * 4, dilations=[2, 2]),
            lambda y: g.Conv(y, g.Reshape(weights, [16, 16, 9, 1]), pads=[4, 0, 4, 0]),
            lambda y: g.ConvTranspose(y, weights, pads=[1] * 4),
            lambda y: g.MatMul(g.MatMul(y, matrix), g.Transpose(matrix)),
        )(y)
    return Value(y, x.shape)


def indexing(g, x):
    name, shape = x
    axis = g.between(1, len(shape) - 1)
    size, kind = shape[axis], g.one_of("gather", "step", "pad", "tile")
    if kind == "gather":
        name, size = g.Gather(name, g.random.integers(-size, size, 5), axis=axis), 5
    elif kind == "step":
        name, size = g.Slice(name, [-1], [-size - 1], [axis], [-2]), (size + 1) // 2
    elif kind == "pad":
        pads = np.zeros((2, len(shape)), np.int64)
        pads[:, axis] = 1, 2
        name, size = g.Pad(name, pads.ravel(), mode=g.one_of("constant", "edge")), size + 3
    else:
        name, size = g.Tile(name, [1 + (i == axis) for i in range(len(shape))]), size * 2
    return Value(name, (*shape[:axis], size, *shape[axis + 1 :]))


BLOCKS = [
    *[convolution] * 3,
    *[shared_pieces] * 2,
    *(pointwise, activation, winograd, transposed_convolution, pooling, squeeze_and_excite),
    *(channel_shuffle, interleaving, pyramid, resizing, moves, reduction, softmax, layer_norm),
    *(residual_norm, product, attention, repeated, shared_weights, indexing),
]
# Each graph has one of these for certain, so that a few seeds in a row reach them all.
AIMS = [*BLOCKS, inverted_residual, wide_product]
