"""The throughput of 16 clients on default flags, against the peers at their best."""

import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import grpc
import numpy as np

from bench import peer_server
from bench.cases import find_case
from bench.changing_shapes import sentences
from bench.comparison import Settings
from bench.load import Load
from bench.peers import STREAMS
from bench.servers import await_tuning, fresh_server
from bench.targets import Row
from opserve import _wire
from tests.support.harness.compare import TOLERANCE, relative_error
from tests.zoo.case import Feeds

_CLIENTS = 16
_TURN_SECONDS = 1.0
_WARM_UP_SECONDS = 5.0
# A runtime's threads spin for a while after a run, and would take the next one's cores.
_PAUSE_SECONDS = 0.1
_IN_PROCESS = " in process"


def texts() -> list[Feeds]:
    return sentences(400, seed=0, most_rows=1)


@contextmanager
def our_load(file: Path, requests: Sequence[Feeds], build: Path | None = None) -> Iterator[Load]:
    """A server on default flags, which has served this traffic for a while."""
    with fresh_server(build=build) as server:
        server.client.load(file, name="model")
        messages = [_wire.with_feeds(_wire.model_request("model"), feeds) for feeds in requests]
        method = "/opserve.v1.OpserveService/Run"
        shares = peer_server.shares_of(requests)
        with closing(Load(server.address, method, messages, shares, _CLIENTS)) as load:
            # Otherwise it would tune in the background during the peers' turns.
            for _ in range(2):
                load.take_turn(_WARM_UP_SECONDS)
                await_tuning(server.client)
            yield load


@contextmanager
def peer_load(
    name: str, file: Path, requests: Sequence[Feeds], streams: int, threads: int
) -> Iterator[tuple[Load, str]]:
    """Also yields the address of the peer's server."""
    with tempfile.NamedTemporaryFile() as saved:
        Path(saved.name).write_bytes(pickle.dumps(list(requests)))
        arguments = map(str, (name, file, saved.name, streams, threads))
        with subprocess.Popen(
            [sys.executable, "-m", peer_server.__name__, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            assert process.stdout is not None
            address = process.stdout.readline().strip()
            messages = [b"".join(x.tobytes() for x in feeds.values()) for feeds in requests]
            shares = peer_server.shares_of(requests)
            with closing(Load(address, peer_server.RUN, messages, shares, _CLIENTS)) as load:
                load.take_turn(_WARM_UP_SECONDS / 2)
                yield load, address


def _run_in_process(address: str, seconds: float) -> float:
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        call = channel.unary_unary(peer_server.RUN_WITHOUT_GRPC)
        return float(call(str(seconds).encode()))


def _error(ours: Load, theirs: Load) -> float:
    """The largest error among the answers that were given under load."""
    errors = []
    for index in ours.answers.keys() & theirs.answers.keys():
        outputs = _wire.outputs_and_report(ours.answers[index])[0].values()
        actual = np.concatenate([array.ravel() for array in outputs])
        errors.append(relative_error(actual, np.frombuffer(theirs.answers[index], np.float32)))
    return max(errors)


def _measure(file: Path, requests: Sequence[Feeds], settings: Settings) -> dict[str, list[float]]:
    """Each server's requests per second, turn by turn."""
    with ExitStack() as stack:
        ours = stack.enter_context(our_load(file, requests))
        runners: dict[str, Callable[[float], float]] = {"opserve": ours.take_turn}
        if settings.baseline:
            load = stack.enter_context(our_load(file, requests, settings.baseline))
            runners["baseline"] = load.take_turn
        for peer in STREAMS:
            # A stream for each thread is the faster setting for both peers.
            theirs, address = stack.enter_context(
                peer_load(peer, file, requests, settings.threads, settings.threads)
            )
            runners[peer] = theirs.take_turn
            runners[peer + _IN_PROCESS] = partial(_run_in_process, address)
        rates: dict[str, list[float]] = {name: [] for name in runners}
        for _ in range(settings.turns):
            for name, take_turn in runners.items():
                time.sleep(_PAUSE_SECONDS)
                rates[name].append(take_turn(_TURN_SECONDS))
        assert _error(ours, theirs) <= TOLERANCE
        return rates


def _compare(
    title: str, rates: dict[str, list[float]], served: float, in_process: float
) -> Iterator[Row]:
    def over(name: str) -> float:
        return statistics.median(x / y for x, y in zip(rates["opserve"], rates[name], strict=True))

    def row(against: str, names: Sequence[str], target: float) -> Row:
        detail = ", ".join(f"{x} {statistics.median(rates[x]):.0f}/s" for x in ("opserve", *names))
        ratio = min(map(over, names))
        return Row(f"{title}, over {against}", ratio, target, at_most=False, detail=detail)

    yield row("the faster peer behind gRPC", list(STREAMS), served)
    yield row("the faster peer in process", [x + _IN_PROCESS for x in STREAMS], in_process)
    if "baseline" in rates:
        yield row("the baseline", ["baseline"], 1)


def minilm(settings: Settings) -> Iterator[Row]:
    file = find_case("minilm").file(settings.exports, settings.models)
    return _compare("16 clients, MiniLM", _measure(file, texts(), settings), 1.5, 1.2)


def mobilenet(settings: Settings) -> Iterator[Row]:
    case = find_case("mobilenet_v2")
    file, feeds = case.file(settings.exports, settings.models), case.feeds(1, settings.models)
    return _compare("16 clients, MobileNetV2", _measure(file, [feeds], settings), 1.15, 1)
