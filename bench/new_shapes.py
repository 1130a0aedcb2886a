"""Times the PP-OCR detector on image sizes that it has never seen, from an empty cache."""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from tests.support.harness.server import Server

P99_TARGET = 1.5
SIDES = range(320, 961, 32)
MIXED_SIZES = 5
# Some calls follow a pause, in which background tuning starts, so that they have to interrupt it.
PAUSE_SHARE = 0.2
PAUSE_SECONDS = (0.02, 0.08)

Size = tuple[int, int]


@dataclass(frozen=True)
class Call:
    size: Size
    server_seconds: float
    """Includes the wait for a worker."""
    round_trip: float


def schedule(sizes: int, calls: int) -> list[tuple[Size, float]]:
    """Each size `calls` times, with the pause before each call.

    Only a few sizes at a time are shuffled together. Otherwise all first calls would come early in
    the run, and a drift in the machine's speed would count as their cost.
    """
    chance = random.Random(0)
    chosen, order = chance.sample(list(product(SIDES, SIDES)), sizes), []
    for first in range(0, sizes, MIXED_SIZES):
        group = chosen[first : first + MIXED_SIZES] * calls
        order += chance.sample(group, len(group))
    return [(x, chance.uniform(*PAUSE_SECONDS) * (chance.random() < PAUSE_SHARE)) for x in order]


def play(mode: str, folder: Path, plan: list[tuple[Size, float]]) -> tuple[list[Call], int]:
    """Returns the calls, and how many tactics were measured meanwhile."""
    picture = np.load(folder / "input.npy")
    page = np.pad(picture, [(0, 0), (0, 0), (0, SIDES[-1]), (0, SIDES[-1])], "wrap")
    calls = []
    with tempfile.TemporaryDirectory() as cache, Server(Path(cache), "--tuning", mode) as server:
        model = server.client.load(folder)
        for (height, width), pause in plan:
            feeds = {"x": np.ascontiguousarray(page[:, :, :height, :width])}
            time.sleep(pause)
            start = time.perf_counter()
            result = model.run(feeds)
            elapsed = time.perf_counter() - start
            own = result.queue_seconds + result.compute_seconds
            calls.append(Call((height, width), own, elapsed))
        return calls, server.client.cache_stats().measurements


def first_over_later(calls: list[Call], clock: str) -> float:
    by_size: dict[Size, list[float]] = {}
    for call in calls:
        by_size.setdefault(call.size, []).append(getattr(call, clock))
    return statistics.median(first / statistics.median(rest) for first, *rest in by_size.values())


def p99(calls: list[Call], clock: str) -> float:
    return float(np.percentile([getattr(call, clock) for call in calls], 99))


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench-tuning shapes", description=__doc__)
    parser.add_argument("--sizes", type=int, default=50)
    parser.add_argument("--calls", type=int, default=8, help="of each size")
    parser.add_argument("--models", type=Path, default=os.environ.get("OPSERVE_TEST_MODELS"))
    arguments = parser.parse_args()
    if arguments.models is None:
        parser.error("set OPSERVE_TEST_MODELS to the folder that holds ppocr_v3_det")
    folder, plan = arguments.models / "ppocr_v3_det", schedule(arguments.sizes, arguments.calls)
    untuned, _ = play("off", folder, plan)
    tuning, measurements = play("background", folder, plan)
    print(f"{len(plan)} calls in each mode; {measurements} tactics measured in the background\n")
    print("| Time | p99, background | p99, off | Ratio |")
    print("|---|---|---|---|")
    met = measurements > 0
    for title, clock in (("In the server", "server_seconds"), ("Round trip", "round_trip")):
        ours, baseline = p99(tuning, clock), p99(untuned, clock)
        print(
            f"| {title} | {ours * 1e3:.1f} ms | {baseline * 1e3:.1f} ms | {ours / baseline:.2f} |"
        )
        met &= ours <= P99_TARGET * baseline
    print(f"\nThe target, {P99_TARGET}, is {'met' if met else 'MISSED'}.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
