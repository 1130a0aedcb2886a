"""Times a model untuned, tuned, under an error budget and after a restart, and checks it."""

import argparse
import statistics
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import opserve
from tests.support.harness.compare import TOLERANCE, relative_error
from tests.support.harness.resnet import resnet18
from tests.support.harness.server import Server

TURNS = 10
RUNS_PER_TURN = 4
UNKNOWN_SIDE = 224
MAX_ERROR = 0.01

Feeds = dict[str, NDArray[Any]]


@dataclass
class Phase:
    label: str
    server: Server
    model: opserve.Model
    allowed_error: float
    first: opserve.Result
    measured: int
    seconds: list[float] = field(default_factory=list)


def make_feeds(model: opserve.Model, files: list[str]) -> Feeds:
    """Reads the given inputs, and invents the others in the shapes that the model declares."""
    feeds: Feeds = {}
    for given in files:
        name, _, path = given.rpartition("=")
        feeds[name or model.inputs[0].name] = np.load(path)
    random = np.random.default_rng(0)
    for spec in model.inputs:
        declared = spec.shape if spec.dtype else (1, 3, -1, -1)
        shape = [n if n >= 0 else UNKNOWN_SIDE if axis else 1 for axis, n in enumerate(declared)]
        feeds.setdefault(spec.name, random.uniform(-1, 1, shape).astype(spec.dtype or "float32"))
    return feeds


def start_phases(
    servers: ExitStack, folder: Path, path: Path | None, files: list[str]
) -> tuple[list[Phase], Feeds]:
    """Each phase gets a server. The restarted one has only the cache folder that tuning left."""
    source = path or resnet18()
    phases = []

    def start(label: str, cache: str, tuning: str, max_error: float | None = None) -> Feeds:
        server = servers.enter_context(Server(folder / cache, "--tuning", tuning))
        model = server.client.load(source, max_error=max_error)
        feeds = make_feeds(model, files)
        if label in ("tuned", "budgeted"):
            print(f"Tuning{' under an error budget' * bool(max_error)} ...", flush=True)
            model.tune(feeds)
        first = model.run(feeds)
        measured = server.client.cache_stats().measurements
        phases.append(Phase(label, server, model, max_error or TOLERANCE, first, measured))
        return feeds

    feeds = start("untuned", "empty", "off")
    start("tuned", "tuned", "background")
    try:
        start("budgeted", "tuned", "background", MAX_ERROR)
        start("restarted", "tuned", "frozen", MAX_ERROR)
    except opserve.Error as refusal:
        print(f"No error budget: {refusal.message}")
        start("restarted", "tuned", "frozen")
    return phases, feeds


def report(phases: list[Phase], feeds: Feeds) -> bool:
    """Prints the table, and says whether every result is right."""
    # The phases take turns, so that a change in the machine's speed affects them alike.
    for _ in range(TURNS):
        for phase in phases:
            runs = [phase.model.run(feeds).compute_seconds for _ in range(RUNS_PER_TURN + 1)]
            phase.seconds += runs[1:]
    expected = phases[0].model.run(feeds, reference=True)
    print(f"\n{'':10}{'latency':>11}{'speedup':>9}{'first run':>12}{'first run hits':>16}", end="")
    print(f"{'all hits':>10}{'measured':>10}{'error':>10}")
    right = True
    for phase in phases:
        latency = statistics.median(phase.seconds)
        error = float(np.max([relative_error(phase.first[x], expected[x]) for x in expected]))
        right &= error <= phase.allowed_error
        print(
            f"{phase.label:10}{latency * 1e3:8.2f} ms"
            f"{statistics.median(phases[0].seconds) / latency:9.2f}"
            f"{phase.first.compute_seconds * 1e3:9.0f} ms{phase.first.cache.hit_rate:16.0%}"
            f"{phase.server.client.cache_stats().hit_rate:10.0%}{phase.measured:10}{error:10.1e}"
        )
    return right


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, help="a model's file or folder")
    parser.add_argument(
        "--input", action="append", default=[], metavar="[NAME=]FILE.npy", help="instead of noise"
    )
    arguments = parser.parse_args()
    name = arguments.model or "ResNet-18 with seeded weights"
    print(f"{name}: median of {TURNS * RUNS_PER_TURN} runs\n")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        try:
            right = report(*start_phases(servers, Path(folder), arguments.model, arguments.input))
        except (opserve.Error, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 1
    print(
        f"\nThe results {'match' if right else 'DO NOT match'} the reference kernels to a relative "
        f"L2 error of {TOLERANCE:g}, or of {MAX_ERROR:g} under the budget."
    )
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
