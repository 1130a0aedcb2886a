"""Times a restart with ResNet-50 in the model repository, against OpenVINO's load of that file."""

import argparse
import importlib
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from bench.cases import find_case
from bench.peers import open_openvino
from tests.support.harness.server import Server
from tests.zoo.case import Feeds

FIRST_CALL_TARGET = 1.2
STEADY_CALLS = 10


def load_in_openvino(model: Path, feeds: Feeds) -> float:
    """In a new process. Python's start and the library's import are not counted."""
    importlib.import_module("openvino")
    start = time.perf_counter()
    open_openvino(model, feeds, len(os.sched_getaffinity(0)))
    return time.perf_counter() - start


def restart(cache: Path, repository: Path, feeds: Feeds) -> tuple[float, float, float]:
    """Seconds from the process's launch to its port's opening, of a first and of a steady call."""
    start = time.perf_counter()
    with Server(cache, "--model-repository", str(repository)) as server:
        ready = time.perf_counter() - start
        model = server.client.model("resnet50")
        calls = []
        for _ in range(1 + STEADY_CALLS):
            start = time.perf_counter()
            result = model.run(feeds)
            calls.append(time.perf_counter() - start)
            if result.cache.misses > 0:
                raise RuntimeError(f"the restarted server missed: {result.cache.misses_by_reason}")
        return ready, calls[0], statistics.median(calls[1:])


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench-tuning restart", description=__doc__)
    parser.add_argument("--restarts", type=int, default=7)
    parser.add_argument("--cache-dir", type=Path, help="to keep the timings between runs")
    arguments = parser.parse_args()
    case = find_case("resnet50")
    file = case.file(Path(os.environ["OPSERVE_BUILD_CACHE"]) / "bench", None)
    feeds = case.feeds(1, None)
    with tempfile.TemporaryDirectory() as scratch:
        cache, repository = arguments.cache_dir or Path(scratch, "cache"), Path(scratch, "models")
        (repository / "resnet50" / "1").mkdir(parents=True)
        (repository / "resnet50" / "1" / "model.onnx").symlink_to(file)
        with Server(cache, "--model-repository", str(repository)) as server:
            server.client.model("resnet50").tune(feeds)
        ours, peer = [], []
        for _ in range(arguments.restarts):
            ours.append(restart(cache, repository, feeds))
            with multiprocessing.get_context("spawn").Pool(1) as process:
                peer.append(process.apply(load_in_openvino, (file, feeds)))
    ready, first, steady = (statistics.median(column) for column in zip(*ours, strict=True))
    loaded = statistics.median(peer)
    print("| Ready | OpenVINO's load | First call | Steady call | Ratio |")
    print("|---|---|---|---|---|")
    times = " | ".join(f"{x * 1e3:.1f} ms" for x in (ready, loaded, first, steady))
    print(f"| {times} | {first / steady:.2f} |")
    met = ready <= loaded and first <= FIRST_CALL_TARGET * steady
    print(f"\nThe targets are {'met' if met else 'MISSED'}.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
