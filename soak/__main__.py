"""Sends one server good, bad and cancelled requests, over changing shapes and models.

Every answer is checked against ONNX Runtime or NumPy. The exit code is 1 if one was wrong, or if
the server's memory, threads or descriptors did not level off.
"""

import argparse
import itertools
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from harness.server import Server
from soak import gauges
from soak.actions import Actor
from soak.models import Slot
from soak.networks import NETWORKS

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


def soak(server: Server, slots: list[Slot], scratch: Path, options: argparse.Namespace) -> bool:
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
    verdicts["no call left in flight"] = comes_to_rest(server)
    verdicts["no tactic failed, no cache write"] = stats.failed_tactics + stats.store_errors == 0
    verdicts["exit code 0"] = server.stop() == 0
    verdicts["no error in the log"] = "[error]" not in server.log()
    print()
    for claim, holds in verdicts.items():
        print("ok    " if holds else "FAILED", claim)
    return all(verdicts.values())


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=float, default=20, help="actions a second, of all clients")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (repository := scratch / "repository").mkdir()
        with Server(scratch / "cache", *FLAGS, f"--model-repository={repository}") as server:
            try:
                return 0 if soak(server, make_slots(scratch, repository), scratch, options) else 1
            finally:
                complaints = (line for line in server.log().splitlines() if "[info]" not in line)
                print(*itertools.islice(complaints, 20), sep="\n", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
