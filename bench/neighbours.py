"""A request's latency beside a busy process, and behind a long request."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

import opserve
from bench.cases import find_case
from bench.comparison import Settings
from bench.peers import open_onnxruntime
from bench.servers import await_tuning, fresh_server
from bench.targets import Row
from tests.zoo.case import Feeds, UnavailableError
from tests.zoo.hub_models import MINILM_VOCABULARY
from tests.zoo.inputs import tokens

_TURN_SECONDS = 1.0
# A runtime's threads spin for a while after a run, and would take the next one's cores.
_PAUSE_SECONDS = 0.1
_TINY_REQUESTS = 60


@contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def _take_turn(run: Callable[[], object]) -> list[tuple[float, float]]:
    """Each run's round trip, and the time of it that the server reports."""
    time.sleep(_PAUSE_SECONDS)
    samples = []
    end = time.perf_counter() + _TURN_SECONDS
    while (start := time.perf_counter()) < end:
        result = run()
        elapsed = time.perf_counter() - start
        is_ours = isinstance(result, opserve.Result)
        inside = result.compute_seconds + result.queue_seconds if is_ours else elapsed  # type: ignore[attr-defined]
        samples.append((elapsed, inside))
    return samples


def _beside_busy(title: str, file: Path, feeds: Feeds, settings: Settings) -> Iterator[Row]:
    with fresh_server() as server:
        run = partial(server.client.load(file).run, feeds)
        run()
        await_tuning(server.client)
        peer = open_onnxruntime(file, feeds, settings.threads)
        peer()
        ours, theirs = [], []
        with busy_process():
            for _ in range(settings.turns):
                ours += _take_turn(run)
                theirs += _take_turn(peer)
    for name, percent in (("median", 50), ("p99", 99)):
        round_trip, inside = 1e3 * np.percentile(ours, percent, axis=0)
        peers = 1e3 * np.percentile(theirs, percent, axis=0)[0]
        detail = f"{round_trip:.2f} ms, {inside:.2f} ms in the server; against {peers:.2f} ms"
        work = f"{title} beside a busy process: {name} round trip over ONNX Runtime's call"
        yield Row(work, round_trip / peers, 1, detail=detail)


def busy_classifier(settings: Settings) -> Iterator[Row]:
    if settings.models is None:
        raise UnavailableError("set OPSERVE_TEST_MODELS")
    folder = settings.models / "ppocr_v2_cls"
    feeds = {"x": np.load(folder / "input.npy")[:1]}
    return _beside_busy("The PP-OCR classifier", next(folder.glob("*.onnx")), feeds, settings)


def busy_mobilenet(settings: Settings) -> Iterator[Row]:
    case = find_case("mobilenet_v2")
    file, feeds = case.file(settings.exports, settings.models), case.feeds(1, settings.models)
    return _beside_busy(case.title, file, feeds, settings)


def behind_bert(settings: Settings) -> Iterator[Row]:
    """First behind one client, and then behind more clients than there are cores."""
    file = find_case("bert_base").file(settings.exports, settings.models)
    feeds = tokens(8, 512, MINILM_VOCABULARY)
    relu = [opserve.op("relu", {"X": "x"}, {"Out": "y"})]
    pauses = np.random.default_rng(0).uniform(0.02, 0.2, _TINY_REQUESTS)
    with fresh_server() as server:
        bert = server.client.load(file)
        bert.run(feeds)

        def flood(stop: threading.Event) -> None:
            while not stop.is_set():
                bert.run(feeds)

        for clients in (1, settings.threads + 1):
            stop, waits = threading.Event(), []
            with ThreadPoolExecutor(clients) as pool:
                floods = [pool.submit(flood, stop) for _ in range(clients)]
                for pause in pauses:
                    time.sleep(pause)
                    start = time.perf_counter()
                    server.client.run(relu, {"x": np.ones(4, np.float32)})
                    waits.append(time.perf_counter() - start)
                stop.set()
            for ended in floods:
                ended.result()
            title = f"The slowest tiny request behind {clients} of BERT-base at 8x512"
            yield Row(title, max(waits), 0.25, unit=" s", detail=f"median {np.median(waits):.3f} s")
