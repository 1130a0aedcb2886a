"""Times opserve and ONNX Runtime in turns, on the same models and number of threads."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import opserve
from bench.to_onnx import to_onnx
from harness.compare import TOLERANCE, relative_error
from harness.resnet import resnet18
from harness.server import Server

TARGET = 1.25
"""Our time may be at most this many times ONNX Runtime's."""
RUNS_PER_TURN = 10
# Both sides' threads spin for a while after a run, and would take the other's cores.
PAUSE_SECONDS = 0.2


@dataclass
class Case:
    name: str
    load: Callable[[opserve.Client], opserve.Model]
    onnx: bytes
    x: NDArray[np.float32]


def cases(models: Path | None) -> Iterator[Case]:
    network = resnet18()
    x = np.random.default_rng(0).uniform(-1, 1, (1, 3, 224, 224)).astype(np.float32)
    yield Case(
        "ResNet-18, 224x224",
        lambda client: client.load(network.ops(), constants=network.constants),
        to_onnx(network, x.shape),
        x,
    )
    if models is None:
        print("The detector is left out: set OPSERVE_TEST_MODELS.", file=sys.stderr)
        return
    folder = models / "ppocr_v3_det"
    picture = np.load(folder / "input.npy")
    page = np.pad(picture, [(0, 0), (0, 0), (0, 640), (0, 640)], "wrap")[:, :, :640, :640]
    yield Case(
        "PP-OCRv3 detector, 640x640",
        lambda client: client.load(folder),
        next(folder.glob("*.onnx")).read_bytes(),
        np.ascontiguousarray(page),
    )


def open_session(model: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def take_turn(run: Callable[[], opserve.Result | None]) -> list[tuple[float, float]]:
    """Returns each run's own compute time, and its time as the caller saw it."""
    time.sleep(PAUSE_SECONDS)
    run()
    samples = []
    for _ in range(RUNS_PER_TURN):
        start = time.perf_counter()
        result = run()
        elapsed = time.perf_counter() - start
        samples.append((elapsed if result is None else result.compute_seconds, elapsed))
    return samples


def compare(case: Case, servers: dict[str, Server], threads: int, turns: int) -> bool:
    feeds = {"x": case.x}
    session = open_session(case.onnx, threads)
    untuned, tuned = (case.load(servers[mode].client) for mode in ("off", "blocking"))
    tuning_seconds = tuned.tune(feeds).plan_seconds
    error = relative_error(next(iter(tuned.run(feeds).values())), session.run(None, feeds)[0])

    def run_peer() -> None:
        session.run(None, feeds)

    runners = (run_peer, lambda: tuned.run(feeds), lambda: untuned.run(feeds))
    samples: list[list[tuple[float, float]]] = [[] for _ in runners]
    for _ in range(turns):
        for run, taken in zip(runners, samples, strict=True):
            taken.extend(take_turn(run))
    peer, ours, default = (statistics.median(own for own, _ in taken) for taken in samples)
    round_trip = statistics.median(seen for _, seen in samples[1])
    print(
        f"| {case.name} | {peer * 1e3:.1f} ms | {ours * 1e3:.1f} ms | {ours / peer:.2f} "
        f"| {round_trip * 1e3:.1f} ms | {default * 1e3:.1f} ms "
        f"| {tuning_seconds:.1f} s | {error:.0e} |",
        flush=True,
    )
    return ours <= TARGET * peer and error <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--turns", type=int, default=10)
    parser.add_argument("--models", type=Path, default=os.environ.get("OPSERVE_TEST_MODELS"))
    arguments = parser.parse_args()
    threads = ("--threads", str(arguments.threads))
    with (
        tempfile.TemporaryDirectory() as cache,
        Server(Path(cache), "--tuning", "off", *threads) as untuned,
        Server(Path(cache), "--tuning", "blocking", *threads) as tuned,
    ):
        print(f"{tuned.client.devices()[0].fingerprint}; ONNX Runtime {onnxruntime.__version__}\n")
        print("| Model | ONNX Runtime | opserve | Ratio | Round trip | Untuned | Tuning | Error |")
        print("|---|---|---|---|---|---|---|---|")
        servers = {"off": untuned, "blocking": tuned}
        met = [
            compare(x, servers, arguments.threads, arguments.turns) for x in cases(arguments.models)
        ]
    print(f"\nThe target, a ratio of at most {TARGET}, is {'met' if all(met) else 'MISSED'}.")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
