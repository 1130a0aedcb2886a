"""Compares the throughput of 16 clients with that of the peers, and fails if a target is missed."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import grpc
import numpy as np

import opserve
from bench import peer_server
from bench.cases import Case
from bench.load import Load
from bench.peers import STREAMS
from bench.table import print_head, print_row
from opserve import _wire
from tests.support.harness.compare import TOLERANCE, relative_error
from tests.support.harness.server import Server
from tests.zoo.case import Feeds

_CASES = (
    Case("minilm", "MiniLM-L6 at 16 tokens", 16, 1.5),
    Case("mobilenet_v2", "MobileNetV2", 224, 1.1),
)
_CLIENTS = 16
_DELAY_SECONDS = 0.002
_TURN_SECONDS = 0.8
# A runtime's threads spin for a while after a run, and would take the next one's cores.
_PAUSE_SECONDS = 0.1
_WITHOUT_GRPC = ", without gRPC"

Turn = Callable[[float], float]


@contextmanager
def _ours(file: Path, feeds: Feeds, threads: int, workers: int, batch: int) -> Iterator[Load]:
    flags = ("--threads", str(threads), "--workers", str(workers))
    with tempfile.TemporaryDirectory() as cache:
        with Server(Path(cache), "--tuning", "blocking", *flags) as server:
            full = {name: np.repeat(value, batch, axis=0) for name, value in feeds.items()}
            server.client.load(file, device="cpu").tune(full)
        # In the background it would tune the other batch sizes during the peers' turns.
        with Server(Path(cache), "--tuning", "frozen", *flags) as server:
            batching = opserve.Batching(batch, _DELAY_SECONDS) if batch > 1 else None
            server.client.load(file, name="model", device="cpu", batching=batching)
            request = _wire.with_feeds(_wire.model_request("model"), feeds)
            method = "/opserve.v1.OpserveService/Run"
            with closing(Load(server.address, method, request, _CLIENTS)) as load:
                yield load


@contextmanager
def _peer(name: str, file: Path, feeds: Feeds, threads: int, streams: int) -> Iterator[str]:
    with tempfile.NamedTemporaryFile(suffix=".npz") as saved:
        np.savez(saved.name, allow_pickle=False, **feeds)
        arguments = map(str, (name, file, saved.name, streams, threads))
        with subprocess.Popen(
            [sys.executable, "-m", peer_server.__name__, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            assert process.stdout is not None
            yield process.stdout.readline().strip()


def _run_without_grpc(address: str, seconds: float) -> float:
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        call = channel.unary_unary(peer_server.RUN_WITHOUT_GRPC)
        return float(call(str(seconds).encode()))


def _error(ours: list[Load], theirs: list[Load]) -> float:
    """The largest error among the answers that the clients kept."""
    outputs = (_wire.outputs_and_report(x)[0].values() for load in ours for x in load.answers)
    expected = [np.frombuffer(load.answers[0], np.float32) for load in theirs]
    joined = (np.concatenate([array.ravel() for array in arrays]) for arrays in outputs)
    return max(relative_error(actual, right) for actual in joined for right in expected)


def _measure(file: Path, feeds: Feeds, threads: int, turns: int) -> tuple[dict[str, float], float]:
    """Requests per second by server and setting, and our error."""
    ours: dict[str, Load] = {}
    theirs: dict[str, Load] = {}
    bare: dict[str, Turn] = {}
    request = b"".join(value.tobytes() for value in feeds.values())
    with ExitStack() as stack:
        for split in sorted({1, threads}):
            for batch in sorted({1, max(1, _CLIENTS // split)}):
                load = stack.enter_context(_ours(file, feeds, threads, split, batch))
                ours[f"opserve, {split} workers, batches of {batch}"] = load
            for peer in STREAMS:
                address = stack.enter_context(_peer(peer, file, feeds, threads, split))
                name = f"{peer}, {split} streams"
                load = Load(address, peer_server.RUN, request, _CLIENTS)
                theirs[name] = stack.enter_context(closing(load))
                bare[name + _WITHOUT_GRPC] = partial(_run_without_grpc, address)
        runners = {name: load.take_turn for name, load in (ours | theirs).items()}
        rates: dict[str, list[float]] = {}
        for _ in range(1 + turns):
            for name, take_turn in {**runners, **bare}.items():
                time.sleep(_PAUSE_SECONDS)
                rates.setdefault(name, []).append(take_turn(_TURN_SECONDS))
        # The first turn warms up.
        medians = {name: statistics.median(samples[1:]) for name, samples in rates.items()}
        return medians, _error(list(ours.values()), list(theirs.values()))


def _report(case: Case, rates: dict[str, float], error: float) -> bool:
    """Returns whether the target is met."""
    print_head(case.title, "Requests per second")
    for name, rate in sorted(rates.items()):
        print_row(name, f"{rate:.0f}")
    ours = max(rate for name, rate in rates.items() if name.startswith("opserve"))
    peers = {name: rate for name, rate in rates.items() if not name.startswith("opserve")}
    served = max(rate for name, rate in peers.items() if not name.endswith(_WITHOUT_GRPC))
    print(
        f"\nBest over best: {ours / served:.2f}, with a target of {case.target}; "
        f"{ours / max(peers.values()):.2f} over the peers without gRPC. Error {error:.0e}."
    )
    return ours / served >= case.target and error <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench-throughput", description=__doc__)
    parser.add_argument("--only", choices=[case.name for case in _CASES])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--exports", type=Path, required=True, help="keeps the exported models")
    given = parser.parse_args()
    met = True
    for case in _CASES:
        if given.only in (None, case.name):
            file, feeds = case.file(given.exports, None), case.feeds(1, None)
            met &= _report(case, *_measure(file, feeds, given.threads, given.turns))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
