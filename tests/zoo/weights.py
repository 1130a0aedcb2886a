"""Seeded weights that keep a deep network's signal alive without making it chaotic."""

from collections.abc import Sequence

import numpy as np

from tests.zoo.case import Array


def vector(random: np.random.Generator, shape: Sequence[int], *, scales: bool) -> Array:
    """Factors near 1, or else offsets near 0."""
    values = random.uniform(0.8, 1.2, shape) if scales else random.normal(0, 0.1, shape)
    return values.astype(np.float32)


def norm_statistics(random: np.random.Generator, x: Array) -> tuple[Array, Array, Array]:
    """The mean, variance and bias of a batch norm that reads the NCHW tensor `x`.

    The bias is positive because a fresh network in which half of each layer is cut off amplifies
    rounding errors from layer to layer, until no two correct runtimes agree.
    """
    channels = x.shape[1]
    # A few pixels say little about a channel, so the layer's variance is mixed in.
    variance = (x.var((0, 2, 3)) + x.var()) / 2 * random.uniform(0.7, 1.3, channels)
    mean = x.mean((0, 2, 3)) + np.sqrt(variance) * random.normal(0, 0.2, channels)
    bias = random.uniform(0, 1, channels)
    return np.asarray(mean, "float32"), np.asarray(variance, "float32"), np.asarray(bias, "float32")
