"""Runs a model untuned, tuned, and after a restart, and checks it against the reference kernels."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import opserve
from tests.support.harness.compare import TOLERANCE, relative_error
from tests.support.harness.resnet import resnet18
from tests.support.harness.server import Server

RUNS = 30
UNKNOWN_SIDE = 224
PHASES = (("untuned", "off"), ("tuned", "blocking"), ("restarted", "blocking"))

Feeds = dict[str, NDArray[Any]]


def load(client: opserve.Client, path: Path | None) -> opserve.Model:
    if path is not None:
        return client.load(path)
    network = resnet18()
    return client.load(network.ops(), constants=network.constants)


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


def run_phase(label: str, server: Server, arguments: argparse.Namespace) -> float:
    """Prints one row, and returns the error against the reference kernels."""
    model = load(server.client, arguments.model)
    feeds = make_feeds(model, arguments.input)
    first = model.run(feeds)
    latency = statistics.median(model.run(feeds).compute_seconds for _ in range(RUNS))
    stats = server.client.cache_stats()
    expected = model.run(feeds, reference=True)
    error = float(np.max([relative_error(first[name], expected[name]) for name in expected]))
    print(
        f"{label:10}{latency * 1e3:8.2f} ms{first.compute_seconds * 1e3:10.0f} ms"
        f"{first.cache.hit_rate:16.0%}{stats.hit_rate:14.0%}{stats.measurements:10}{error:10.1e}",
        flush=True,
    )
    return error


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, help="a model's file or folder")
    parser.add_argument(
        "--input", action="append", default=[], metavar="[NAME=]FILE.npy", help="instead of noise"
    )
    arguments = parser.parse_args()
    print(f"{arguments.model or 'ResNet-18 with seeded weights'}: median of {RUNS} runs\n")
    print(f"{'':10}{'latency':>11}{'first run':>13}{'first run hits':>16}{'all hits':>14}", end="")
    print(f"{'measured':>10}{'error':>10}", flush=True)
    errors = []
    with tempfile.TemporaryDirectory() as cache:
        try:
            for label, tuning in PHASES:
                with Server(Path(cache), "--tuning", tuning) as server:
                    errors.append(run_phase(label, server, arguments))
        except (opserve.Error, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 1
    right = all(error <= TOLERANCE for error in errors)
    verdict = "match" if right else "DO NOT match"
    print(f"\nThe results {verdict} the reference kernels to a relative L2 error of {TOLERANCE:g}.")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
