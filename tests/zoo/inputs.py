"""Seeded inputs."""

import numpy as np

from tests.zoo.case import Array, Feeds

VOCABULARY = 500


def picture(batch: int, channels: int, height: int, width: int) -> Array:
    """Noise at several scales: plain noise would look alike to every pooling layer."""
    random = np.random.default_rng([batch, channels, height, width])
    total = np.zeros((batch, channels, height, width))
    for cell in (1, 4, 16, 256):
        coarse = random.uniform(-0.5, 0.5, (batch, channels, height // cell + 1, width // cell + 1))
        total += coarse[:, :, np.arange(height) // cell][..., np.arange(width) // cell]
    return np.ascontiguousarray(total, np.float32)


def tokens(batch: int, length: int, vocabulary: int = VOCABULARY) -> Feeds:
    """Sentences in two segments. Each is shorter than the one before, and padded with 0."""
    random = np.random.default_rng([batch, length])
    position = np.arange(length)
    mask = (position < length - 3 * np.arange(batch)[:, None]).astype(np.int64)
    return {
        "input_ids": random.integers(1, vocabulary, (batch, length)) * mask,
        "attention_mask": mask,
        "token_type_ids": (position >= length // 2) * mask,
    }
