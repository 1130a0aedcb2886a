"""Sends one server good, bad and cancelled requests, over changing shapes and models.

Then MiniLM and the PP-OCR detector get requests of many sizes, with bursts: on default settings,
and under a tight --max-memory. Every answer is checked against ONNX Runtime or NumPy. The exit code
is 1 if one was wrong, if the server's memory, threads or descriptors did not level off, or if its
resident memory passed the limit.
"""

import argparse
import itertools
import os
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

from tests.soak import gauges, real_models
from tests.soak.actions import Actor
from tests.soak.models import Slot
from tests.soak.networks import NETWORKS
from tests.support.harness.server import Server

CLIENTS = 4
READINGS = 240
# So small that plans, graphs and cache entries are being evicted within the first third.
FLAGS = "--max-memory=32MiB", "--max-cache-size=512KiB", "--threads=2", "--workers=2"


def make_slots(scratch: Path, repository: Path) -> list[Slot]:
    """Each network comes from a client and from the repository, and one of the two is batched."""
    return [
        Slot(
            f"{name}-{'stored' if stored else 'sent'}",
            network,
            network.rows_are_independent and stored == (place % 2 == 0),
            scratch,
            repository if stored else None,
        )
        for (place, (name, network)), stored in itertools.product(
            enumerate(NETWORKS.items()), (False, True)
        )
    ]


def keep_busy(
    server: Server, actors: list[Actor], seconds: float, rate: float
) -> list[dict[str, float]]:
    """Returns readings at even intervals. Raises the first error of an actor."""
    stop, start = threading.Event(), time.monotonic()

    def play(actor: Actor) -> None:
        for turn in itertools.count():
            if stop.wait(start + turn * len(actors) / rate - time.monotonic()):
                return
            actor.act()

    readings = []
    with ThreadPoolExecutor(len(actors)) as pool:
        players = [pool.submit(play, actor) for actor in actors]
        try:
            for reading in range(1, READINGS + 1):
                due = start + seconds * reading / READINGS
                for ended in wait(players, due - time.monotonic(), "FIRST_EXCEPTION").done:
                    ended.result()
                server.metrics()
                readings.append(gauges.read(server.process.pid))
                if reading % (READINGS // 20) == 0:
                    shown = ", ".join(f"{name} {x:.4g}" for name, x in readings[-1].items())
                    print(f"{due - start:5.0f} s: {shown}", file=sys.stderr)
        finally:
            stop.set()
    for player in players:
        player.result()
    return readings


def comes_to_rest(server: Server) -> bool:
    for _ in range(100):
        metrics = server.metrics()
        if metrics["opserve_requests_queued"] + metrics["opserve_requests_running"] == 0:
            return True
        time.sleep(0.1)
    return False


def soak(
    server: Server, slots: list[Slot], scratch: Path, options: argparse.Namespace
) -> dict[str, bool]:
    actors = [Actor(server.address, slots, scratch, options.seed + i) for i in range(CLIENTS)]
    try:
        for slot in slots:
            actors[0].load(slot)
        readings = keep_busy(server, actors, options.minutes * 60, options.rate)
    finally:
        for actor in actors:
            actor.close()
    counts = sum((actor.counts for actor in actors), Counter[str]())
    stats = server.client.cache_stats()
    print(
        f"{counts['right']} answers were right, {counts['refused']} bad requests refused, "
        f"{counts['abandoned']} calls abandoned, and {counts['unloaded']} met no model.\n"
        f"{counts['models']} models were replaced, {stats.measurements} tactics measured, and "
        f"{stats.plans.evictions} plans and {stats.evictions} cache entries evicted.\n"
        f"The server took {gauges.cpu_seconds(server.process.pid):.0f} s of CPU time.\n\n"
        "| Median | First third | Second | Last | Peak |\n|---|---|---|---|---|"
    )
    verdicts = {}
    for trend in gauges.trends(readings):
        print("|", trend.name, *(f"| {value:.4g}" for value in (*trend.thirds, trend.peak)), "|")
        verdicts[f"{trend.name} level"] = trend.is_level
    return verdicts


def passes(cache: Path, flags: list[str], run: Callable[[Server], dict[str, bool]]) -> bool:
    """Soaks a new server with `run`, and prints the verdicts."""
    with Server(cache, *flags) as server:
        try:
            verdicts = run(server)
            stats = server.client.cache_stats()
            verdicts["no call left in flight"] = comes_to_rest(server)
            verdicts["no tactic failed, no cache write"] = (
                stats.failed_tactics + stats.store_errors == 0
            )
            verdicts["exit code 0"] = server.stop() == 0
            verdicts["no error in the log"] = "[error]" not in server.log()
        finally:
            complaints = (line for line in server.log().splitlines() if "[info]" not in line)
            print(*itertools.islice(complaints, 20), sep="\n", file=sys.stderr)
    for claim, holds in verdicts.items():
        print("ok    " if holds else "FAILED", claim)
    return all(verdicts.values())


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="of the first part; 0 skips it")
    parser.add_argument("--rate", type=float, default=20, help="actions a second, of all clients")
    parser.add_argument(
        "--real-minutes", type=float, default=5, help="of each of the other two; 0 skips them"
    )
    parser.add_argument("--models", type=Path, default=os.environ.get("OPSERVE_TEST_MODELS"))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.real_minutes > 0 and options.models is None:
        parser.error("the detector needs --models or OPSERVE_TEST_MODELS; or give --real-minutes 0")
    results = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if options.minutes > 0:
            (repository := scratch / "repository").mkdir()
            slots = make_slots(scratch, repository)
            flags = [*FLAGS, f"--model-repository={repository}"]
            results.append(
                passes(scratch / "cache", flags, lambda x: soak(x, slots, scratch, options))
            )
        if options.real_minutes > 0:
            run = partial(
                real_models.soak,
                models=options.models,
                seconds=options.real_minutes * 60,
                seed=options.seed,
            )
            results.append(passes(scratch / "default", [], run))
            results.append(passes(scratch / "tight", ["--max-memory=512MiB"], run))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
