"""What tuning costs a server that has default flags, and that it never makes a model slower."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np

import opserve
from bench.cases import find_case
from bench.comparison import Settings
from bench.neighbours import busy_process
from bench.servers import await_tuning, fresh_server
from bench.targets import Row
from bench.turns import time_in_turns
from tests.support.harness.server import Server
from tests.zoo.case import UnavailableError
from tests.zoo.inputs import picture

_MINUTE = 60
_LATENCY_SECONDS = 15


def _processor_seconds(server: Server) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _detector(server: Server, settings: Settings) -> opserve.Model:
    return server.client.load(find_case("detector").file(settings.exports, settings.models))


def idle_use(settings: Settings) -> Iterator[Row]:
    sides = [(height, width) for height in range(320, 960, 64) for width in range(320, 704, 64)]
    with fresh_server() as server:
        model = _detector(server, settings)
        for index in np.random.default_rng(0).permutation(len(sides)):
            model.run({"x": picture(1, 3, *sides[index])})
        before = _processor_seconds(server)
        time.sleep(_MINUTE)
        cores = (_processor_seconds(server) - before) / _MINUTE
        detail = f"{server.client.cache_stats().size} problems were tuned"
    yield Row(f"Cores used in the minute after {len(sides)} sizes", cores, 0.25, detail=detail)


def small_beside_large(settings: Settings) -> Iterator[Row]:
    """The pauses between requests are long enough for the server to count as idle."""
    if settings.models is None:
        raise UnavailableError("set OPSERVE_TEST_MODELS")
    folder = settings.models / "ppocr_v2_cls"
    feeds = {"x": np.load(folder / "input.npy")[:1]}
    random = np.random.default_rng(0)
    with fresh_server() as server:
        small = server.client.load(folder)
        small.tune(feeds)
        await_tuning(server.client)

        def p99() -> float:
            seconds = []
            end = time.perf_counter() + _LATENCY_SECONDS
            while (start := time.perf_counter()) < end:
                small.run(feeds)
                seconds.append(time.perf_counter() - start)
                time.sleep(random.choice([0, 0.005, 0.04]))
            return float(np.percentile(seconds, 99)) * 1e3

        alone = p99()
        before = server.client.cache_stats().measurements
        _detector(server, settings).run({"x": picture(1, 3, 960, 960)})
        beside = p99()
        measured = server.client.cache_stats().measurements - before
    detail = f"{alone:.1f} and {beside:.1f} ms, while {measured} tactics were measured"
    yield Row(
        "A small model's added p99 while a large one is tuned",
        beside - alone,
        5,
        True,
        " ms",
        detail,
    )


def beside_busy(settings: Settings) -> Iterator[Row]:
    """The model is tuned in one server, and timed in another that only reads the cache."""
    for name in ("resnet18", "mobilenet_v2", "minilm"):
        case = find_case(name)
        file, feeds = case.file(settings.exports, settings.models), case.feeds(1, settings.models)
        for busy in (False, True):
            with tempfile.TemporaryDirectory() as folder:
                with Server(Path(folder)) as server, busy_process() if busy else nullcontext():
                    server.client.load(file).tune(feeds)
                with (
                    Server(Path(folder), "--tuning", "frozen") as tuned,
                    fresh_server("--tuning", "off") as untuned,
                ):
                    runners = {
                        label: partial(server.client.load(file).run, feeds)
                        for label, server in (("tuned", tuned), ("untuned", untuned))
                    }
                    times = time_in_turns(runners, settings.turns)
            title = f"{case.title}: tuned{' beside a busy process' * busy}, over untuned"
            yield Row(title, times["untuned"].compute / times["tuned"].compute, 0.98, at_most=False)


PARTS = {"idle": idle_use, "p99": small_beside_large, "busy": beside_busy}
