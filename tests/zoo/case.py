"""A model's file with inputs and its oracle's outputs, and how that is kept in a folder."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tests.support.harness.compare import TOLERANCE, relative_error

Array = NDArray[Any]
Feeds = dict[str, Array]
Oracle = Callable[[Feeds], list[Array]]

LEAST_SENSITIVITY = 0.01
"""How far another input must move each output. Below this a match would prove little."""

MOST_ERROR_OVER_PEER = 1.2
"""A quantised model's distance from its original, over ONNX Runtime's."""

_INDEX = "case.json"


class UnavailableError(Exception):
    """A model's source cannot be had here, so the model is skipped."""


@dataclass
class Sample:
    feeds: Feeds
    expected: list[Array]


@dataclass
class Case:
    model: Path
    samples: list[Sample]
    limit: float = TOLERANCE

    def save(self, folder: Path) -> None:
        for number, sample in enumerate(self.samples):
            np.savez(folder / f"feeds{number}.npz", allow_pickle=False, **sample.feeds)
            np.savez(folder / f"expected{number}.npz", *sample.expected)
        inside = self.model.is_relative_to(folder)
        model = self.model.relative_to(folder) if inside else self.model
        # Written last: it marks the folder as complete.
        index = {"model": str(model), "samples": len(self.samples), "limit": self.limit}
        (folder / _INDEX).write_text(json.dumps(index))

    @staticmethod
    def is_in(folder: Path) -> bool:
        index = folder / _INDEX
        return index.exists() and (folder / json.loads(index.read_text())["model"]).exists()

    @staticmethod
    def load(folder: Path) -> "Case":
        index = json.loads((folder / _INDEX).read_text())
        samples = []
        for number in range(index["samples"]):
            with (
                np.load(folder / f"feeds{number}.npz") as feeds,
                np.load(folder / f"expected{number}.npz") as expected,
            ):
                samples.append(Sample(dict(feeds), list(expected.values())))
        return Case(folder / index["model"], samples, index["limit"])


def _check_meaningful(sample: Sample, oracle: Oracle) -> None:
    changed = {
        name: np.ascontiguousarray(
            np.flip(-x if x.dtype.kind == "f" else x, tuple(range(1, x.ndim)))
        )
        for name, x in sample.feeds.items()
    }
    for number, (before, after) in enumerate(zip(sample.expected, oracle(changed), strict=True)):
        if not (before.size and np.isfinite(before).all()):
            raise ValueError(f"output {number} is empty or not finite")
        if before.dtype.kind == "f" and before.shape == after.shape:
            moved = relative_error(after, before)
            if moved < LEAST_SENSITIVITY:
                raise ValueError(f"another input moves output {number} by only {moved:.1e}")


def record(model: Path, oracle: Oracle, inputs: Iterable[Feeds]) -> Case:
    """Asks the oracle, and makes sure that its answers are finite and depend on the input."""
    samples = [Sample(feeds, oracle(feeds)) for feeds in inputs]
    for sample in samples:
        _check_meaningful(sample, oracle)
    return Case(model, samples)


def rounding_errors(case: Case, exact: Case) -> list[float]:
    """For each sample, how far the oracle's first output is from that of the original model."""
    pairs = zip(case.samples, exact.samples, strict=True)
    return [relative_error(a.expected[0], b.expected[0]) for a, b in pairs]


def allow_rounding(case: Case, exact: Case) -> Case:
    """For a model that rounds its activations to 8 bits.

    A difference in the last bit of one makes it round the other way, and that spreads through the
    later layers, so correct runtimes disagree by a part of the rounding's own error. We allow half
    of that error. On the quantised MiniLM it is 0.2, and ONNX Runtime differs from itself by up to
    0.04 when the layer norms' weights change in their last bits.
    """
    case.limit = min(rounding_errors(case, exact)) / 2
    return case
