"""Shows that ten times the ops, cache entries or bytes cost the server about ten times as much.

Cost is the processor time of a new server with one compute thread, the least of several tries.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

import opserve
from bench.large_graphs import FORMS, Graph
from tests.support.harness.cache_records import export_text, sealed
from tests.support.harness.server import Server

# Linear cost gives 10 and quadratic 100. The larger case also outgrows the processor's caches.
TARGET = 20
# The ratio of costs this small is noise.
NEGLIGIBLE_SECONDS = 0.02

Costs = dict[str, float]


def processor_seconds(server: Server) -> float:
    process_clock = ~server.process.pid << 3 | 2  # As clock_getcpuclockid gives it.
    return time.clock_gettime(process_clock)


@contextmanager
def measuring(server: Server, costs: Costs, step: str) -> Iterator[None]:
    before = processor_seconds(server)
    yield
    costs[step] = processor_seconds(server) - before


def start(folder: Path, tuning: str) -> Server:
    return Server(folder / "cache", "--threads=1", f"--tuning={tuning}", "--max-memory=8GiB")


def graph_costs(form: Callable[[int], Graph], tuning: str, ops: int, folder: Path) -> Costs:
    graph = form(ops)
    costs: Costs = {}
    with start(folder, tuning) as server:
        with measuring(server, costs, "load"):
            model = server.client.load(graph.ops, constants=graph.constants)
        for step in ("plan and run", "run again"):
            with measuring(server, costs, step):
                model.run(graph.feeds)
        with measuring(server, costs, "unload"):
            model.unload()
    return costs


def multiply(client: opserve.Client, rows: int) -> None:
    product = opserve.op("matmul_v2", {"X": "x", "Y": "w"}, {"Out": "y"})
    client.run([product], {"x": np.ones((rows, 8), "f4")}, constants={"w": np.ones((8, 8), "f4")})


def write_entries(count: int, folder: Path) -> Path:
    """One real entry again and again, with other numbers of rows."""
    file = folder / "entries.jsonl"
    with start(folder / "model", "blocking") as server:
        multiply(server.client, 777)
        server.client.export_cache(file)
    records = map(json.loads, file.read_text().splitlines())
    real = next(record for record in records if record.get("family") == "matmul")
    real["measurements"] = real["measurements"][:4]
    problems = (real["problem"].replace("777", str(1000 + index)) for index in range(count))
    file.write_text(export_text(*(sealed(real | {"problem": problem}) for problem in problems)))
    return file


def cache_costs(entries: int, folder: Path) -> Costs:
    file = write_entries(entries, folder)
    costs: Costs = {}
    with start(folder, "blocking") as server, measuring(server, costs, "import and store"):
        server.client.import_cache(file)
        wait_until_idle(server)
    with start(folder, "frozen") as server:
        costs["start"] = processor_seconds(server)
        if server.client.cache_stats().size != entries:
            raise RuntimeError(f"the cache has lost entries:\n{server.log()}")
        with measuring(server, costs, "100 new shapes"):
            for rows in range(900, 1000):
                multiply(server.client, rows)
        with measuring(server, costs, "statistics and metrics"):
            server.client.cache_stats()
            server.metrics()
        with measuring(server, costs, "export"):
            server.client.export_cache(file)
    with start(folder, "blocking") as server, measuring(server, costs, "prune"):
        server.client.prune_cache(family="matmul")
        wait_until_idle(server)
    return costs


def wait_until_idle(server: Server) -> None:
    """A background thread writes the cache after the call has returned."""
    before = -1.0
    while (now := processor_seconds(server)) - before > 0.005:
        before = now
        time.sleep(1.5)


def tensor_costs(megabytes: int, folder: Path) -> Costs:
    x = np.ones((megabytes * 1000, 250), np.float32)
    ops = [
        opserve.op("softmax", {"X": "x"}, {"Out": "soft"}),
        opserve.op("transpose2", {"X": "soft"}, {"Out": "y"}, {"axis": [1, 0]}),
    ]
    lookup = opserve.op("gather", {"X": "w", "Index": "i"}, {"Out": "y"})
    costs: Costs = {}
    with start(folder, "off") as server:
        with measuring(server, costs, "in and out"):
            server.client.run(ops, {"x": x})
        with measuring(server, costs, "load as weights"):
            server.client.load([lookup], constants={"w": x})
    return costs


def least(measure: Callable[[int, Path], Costs], size: int, tries: int) -> Costs:
    runs = []
    for _ in range(tries):
        with tempfile.TemporaryDirectory() as folder:
            runs.append(measure(size, Path(folder)))
    return {step: min(costs[step] for costs in runs) for step in runs[0]}


def cases() -> Iterator[tuple[str, int, Callable[[int, Path], Costs]]]:
    """Yields each case with its name and the smaller of its two sizes."""
    for form in FORMS:
        for tuning in ("frozen", "blocking"):
            name = f"ops: {form.__name__.replace('_', ' ')}, {tuning}"
            yield name, 1000, partial(graph_costs, form, tuning)
    yield "cache entries", 10_000, cache_costs
    yield "MB of tensor", 16, tensor_costs


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench-scaling", description=__doc__)
    parser.add_argument("only", nargs="*", help="a part of a case's name")
    parser.add_argument("--tries", type=int, default=3)
    arguments = parser.parse_args()
    met = True
    print("| Case | Step | Cost | At ten times the size | Ratio |\n|---|---|---|---|---|")
    for name, size, measure in cases():
        if arguments.only and not any(part in name for part in arguments.only):
            continue
        small, large = (least(measure, count, arguments.tries) for count in (size, 10 * size))
        for step, seconds in large.items():
            ratio = seconds / small[step]
            met &= ratio <= TARGET or seconds < NEGLIGIBLE_SECONDS
            costs = f"{small[step] * 1e3:.1f} ms | {seconds * 1e3:.1f} ms"
            print(f"| {size:,} {name} | {step} | {costs} | {ratio:.1f} |", flush=True)
    print(f"\nThe target, a ratio of at most {TARGET}, is {'met' if met else 'MISSED'}.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
