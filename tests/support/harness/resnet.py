"""ResNet-18 with seeded weights, as a graph of OpDescs that reads "x" and writes "logits"."""

import numpy as np

import opserve
from opserve import Variable


def resnet18(seed: int = 0) -> opserve.Graph:
    g = opserve.Graph()
    random = np.random.default_rng(seed)

    def normal(spread: float, *shape: int) -> Variable:
        return g.constant(random.normal(0, spread, shape).astype(np.float32))

    def conv_norm(x: Variable, inputs: int, outputs: int, size: int, stride: int) -> Variable:
        weights = normal((2 / (inputs * size * size)) ** 0.5, outputs, inputs, size, size)
        x = g.conv2d(x, weights, strides=[stride] * 2, paddings=[size // 2] * 2)
        ranges = (0.5, 1), (-0.1, 0.1), (-0.1, 0.1), (0.8, 1.2)
        scale, bias, mean, variance = (random.uniform(a, b, outputs).astype("f") for a, b in ranges)
        return g.batch_norm(x, scale, bias, mean, variance)

    x = g.relu(conv_norm(g.input("x"), 3, 64, 7, 2))
    x = g.pool2d(x, pooling_type="max", ksize=[3, 3], strides=[2, 2], paddings=[1, 1])
    channels = 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = width // channels
        y = conv_norm(g.relu(conv_norm(x, channels, width, 3, stride)), width, width, 3, 1)
        x = g.relu(y + (x if stride == 1 else conv_norm(x, channels, width, 1, stride)))
        channels = width
    x = g.pool2d(x, pooling_type="avg", global_pooling=True)
    x = g.flatten_contiguous_range(x, start_axis=1, stop_axis=3)
    g.output(logits=x @ normal(channels**-0.5, channels, 1000) + normal(0.1, 1000))
    return g
