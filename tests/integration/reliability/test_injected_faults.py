"""The Nth allocation or write fails, or the server is killed. scripts/faults tries every N."""

import itertools
import json
import random
import shutil
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import onnxruntime
import pytest

import opserve
from tests.support.cache import entries_of, entry, import_text, two_tactics
from tests.support.common import (
    ROOT,
    Code,
    binary,
    conv,
    conv_feeds,
    device_flags,
    noise,
    unary,
    wait_until,
)
from tests.support.fault_points import FAILING_DISK
from tests.support.faults import EXHAUSTIVE, scripted, some
from tests.support.front_ends import KServeStream, KServeTyped, Python, Repository
from tests.support.harness.cache_records import export_text
from tests.support.harness.compare import TOLERANCE, relative_error
from tests.support.harness.server import BUILD, Server
from tests.support.onnx_cases import save_model
from tests.support.onnx_nets import Net

MEMORY = 16 << 20


def save_network(folder):
    """It has weights to fold and to pack, a product, and a shape that depends on data."""
    net = Net()
    x = net.conv(net.input(1, 8, 4, 4), 8, 8)
    x = net.Relu(net.BatchNormalization(x, *(net.noise(8) ** 2 + 1 for _ in range(4))))
    x = net.Softmax(net.linear(net.Reshape(x, [-1, 128]), 128, 8))
    # Each row keeps its own values, so that requests can be batched.
    x = net.Add(x, net.ReduceMin(net.Cast(net.NonZero(x), to=1), keepdims=0))
    folder.mkdir()
    path = save_model(folder / "model.onnx", net.nodes, net.feeds, [x], net.weights)
    return path, net.feeds, onnxruntime.InferenceSession(path).run(None, net.feeds)[0]


class Shortage:
    """Fails allocation number `first`, and if it `lasts` all later ones, until it is ended."""

    def __init__(self, first=0, lasts=False):
        self.first, self.lasts, self.refusals = first, lasts, 0

    def __call__(self, number):
        return number == self.first or (self.lasts and number > self.first > 0)

    def end(self):
        self.first = 0

    def outlast(self, step, *arguments, **options):
        """A step may be refused for lack of memory, and must then succeed with enough."""
        try:
            return step(*arguments, **options)
        except opserve.Error as error:
            assert error.code == Code.RESOURCE_EXHAUSTED, error
            assert "memory" in error.message
        self.refusals += 1
        self.end()
        return step(*arguments, **options)


def drop_arenas(server):
    """A worker keeps its arena, unless that is more than an eighth of the device's memory."""
    ops = [binary("elementwise_add", out="all"), unary("reduce_max", "all", reduce_all=True)]
    for device in ("cpu", "test"):
        model = server.client.load(ops, device=device)
        model.run({"x": noise(MEMORY >> 15, 1), "w": noise(1, 1025)})
        model.unload()


@pytest.mark.filterwarnings("ignore:the server left ops untuned")
@pytest.mark.parametrize(
    ("kind", "tuning", "options"),
    [
        (Python, "blocking", {}),
        (Python, "background", {"device": "test"}),
        (KServeTyped, "blocking", {"device": "test"}),
        (KServeStream, "off", {"batching": opserve.Batching(2, 0.1)}),
        (Repository, "off", {}),
    ],
    ids=["cpu", "background", "device", "batched", "repository"],
)
def test_nth_allocation_fails(start, points, tmp_path, kind, tuning, options):
    (ledger := tmp_path / "ledger").touch()
    (models := tmp_path / "models").mkdir()
    tactics = [scripted(op) for op in ("conv2d", "relu", "elementwise_add", "matmul_v2")]
    flags = device_flags(tmp_path, tactics, ledger=str(ledger), memory_bytes=MEMORY)
    flags += "--tuning", tuning, f"--max-memory={MEMORY}", "--model-repository", models
    server = start(*flags, "--threads=1", "--warm-shapes=1", env=points.env)
    path, feeds, expected = save_network(tmp_path / "network")

    def in_use():
        on_device = sum(map(int, ledger.read_text().split()))
        return server.metrics()["opserve_memory_used_bytes"], on_device

    def check(front, name):
        with ThreadPoolExecutor() as pool:
            clients = 2 if "batching" in options else 1
            for outputs in pool.map(front.infer, [name] * clients, [feeds] * clients):
                assert relative_error(*outputs.values(), expected) <= TOLERANCE

    def session(shortage):
        with kind(server, tmp_path) as front:
            with points.fail("allocate", shortage) as allocations:
                name = shortage.outlast(front.load, path, **options)
                shortage.outlast(check, front, name)
                if tuning == "background":
                    wait_until(
                        lambda: (
                            allocations.failed or not server.client.cache_stats().pending_problems
                        )
                    )
                if kind is Python:
                    shortage.outlast(server.client.model(name).tune, feeds)
            check(front, name)
        assert server.client.cache_stats().failed_tactics == 0
        drop_arenas(server)
        wait_until(lambda: in_use() == (0, 0))
        if tuning != "off":
            server.client.clear_cache()
        return allocations

    total = session(Shortage()).count
    shortages = [
        Shortage(*case) for case in some(itertools.product(range(1, total + 1), (False, True)), 6)
    ]
    failed = sum(session(shortage).failed > 0 for shortage in shortages)
    refused = sum(shortage.refusals for shortage in shortages)
    print(f"{total} allocations; {failed} sessions met a shortage, {refused} had a call refused")
    assert failed > 0
    assert server.stop() == 0
    assert "INTERNAL" not in server.log()


def test_memory_runs_out_at_the_nth_operator_new():
    program = BUILD / "bin/opserve_failing_heap"
    if not program.exists():
        pytest.skip("it is not built with a sanitizer")
    subprocess.run([program, "1" if EXHAUSTIVE else "13"], check=True)


class CacheSession:
    """Writes to all three files of the cache, and notes what the server has acknowledged."""

    IMPORTED = tuple(entry(f"problem {i} " + "x" * 900, a=1.0, b=2.0) for i in range(4))
    EXISTING = json.loads(
        (ROOT / "tests/fixtures/autotune-export-v1.jsonl").read_text().splitlines()[1]
    )

    def __init__(self, folder, existing):
        self.folder, self.cache, self.flags = folder, folder / "cache", two_tactics(folder)
        self.imported = self.banned = False
        self.existing = existing
        shutil.rmtree(self.cache, ignore_errors=True)
        if existing:
            shutil.copytree(ROOT / "tests/fixtures/autotune-folder-v1", self.cache)

    def run(self, points):
        flags = *self.flags, *FAILING_DISK, "--tuning=blocking"
        with Server(self.cache, *flags, env=points.env) as server:
            assert self._run_model(server).tactics == ["test/a"]
            import_text(server, self.folder, export_text(*self.IMPORTED))
            self.imported = True
            server.client.ban("test/b", reason="is slow")
            self.banned = True
            return server.stop()

    def check(self, ended_well):
        with Server(self.cache, *self.flags, "--tuning=blocking") as server:
            stats, entries = server.client.cache_stats(), entries_of(server, self.folder)
            assert (stats.damaged_rows, stats.store_errors) == (0, 0), server.log()
            assert all(len(known["measurements"]) == 2 for known in entries)
            kept = tuple(known for known in entries if known["problem"].startswith("problem"))
            assert kept == self.IMPORTED or (kept == () and not self.imported)
            assert self.existing == (self.EXISTING in entries)
            reasons = [rule.reason for rule in server.client.rules()]
            assert "is slow" in reasons or not self.banned
            if ended_well:
                assert self._run_model(server).cache.misses == 0
                assert server.client.cache_stats().plans.hits == 1, "it was not warmed"
        assert not list(self.cache.glob("*.damaged-*"))
        for file in self.cache.glob("*.sqlite"):
            assert read(file, "PRAGMA integrity_check") == {("ok",)}

    def _run_model(self, server):
        return server.client.load([conv()], device="test").run(conv_feeds(12))


def read(database, query):
    with closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as connection:
        return set(connection.execute(query))


def count_writes(points, folder, existing):
    with points.count("disk-write") as writes:
        assert CacheSession(folder, existing).run(points) == 0
    assert writes.count > 0
    return range(1, writes.count + 1)


new_or_existing = pytest.mark.parametrize("existing", [False, True], ids=["new", "existing"])


@new_or_existing
def test_nth_write_fails(points, tmp_path, existing):
    failed = 0
    for number in some(count_writes(points, tmp_path, existing), 3):
        session = CacheSession(tmp_path, existing)
        with points.fail("disk-write", number.__eq__) as writes:
            assert session.run(points) == 0
        session.check(ended_well=True)
        failed += writes.failed
    print(f"{failed} sessions had a write fail")
    assert failed > 0


@new_or_existing
def test_sigkill_in_the_nth_write(points, tmp_path, existing):
    killed = 0
    for number in some(count_writes(points, tmp_path, existing), 3):
        session, code = CacheSession(tmp_path, existing), -signal.SIGKILL
        with points.kill("disk-write", number.__eq__), suppress(opserve.Error, RuntimeError):
            code = session.run(points)
        session.check(ended_well=code == 0)
        killed += code != 0
    print(f"{killed} sessions were killed in a write")
    assert killed > 0


def test_sigkill_at_random_moments_of_tuning(tmp_path):
    rounds, rounds_per_folder = (200 if EXHAUSTIVE else 3), 10
    query = "SELECT problem, tactic, version, seconds FROM measurements"
    rng, w, checked = random.Random(1), noise(8, 8, 1, 1), 0

    def run(server, width):
        x = noise(1, 8, 2, width)
        result = server.client.run([conv()], {"x": x}, constants={"w": w})
        assert relative_error(result["y"], np.einsum("oi,nihw->nohw", w[..., 0, 0], x)) <= TOLERANCE
        return result

    def tune_until_killed(server, widths, seen):
        with suppress(opserve.Error):
            while True:
                seen.append(next(widths))
                run(server, seen[-1])
                while server.client.cache_stats().pending_problems > 1:
                    time.sleep(0.005)

    for first in range(0, rounds, rounds_per_folder):
        cache, widths = tmp_path / str(first), itertools.count(1)
        database, written, seen = cache / "autotune.sqlite", set(), []
        for kills_left in reversed(range(min(rounds_per_folder, rounds - first) + 1)):
            tuning = "blocking" if kills_left % 2 == 0 else "background"
            with Server(cache, "--tuning", tuning, "--threads=1") as server:
                stats = server.client.cache_stats()
                assert (stats.damaged_rows, stats.store_errors) == (0, 0)
                assert not list(cache.glob("*.damaged-*"))
                assert read(database, "PRAGMA integrity_check") == {("ok",)}
                assert written <= {
                    (known["problem"], item["tactic"], item["version"], item["seconds"])
                    for known in entries_of(server, tmp_path)
                    for item in known["measurements"]
                }
                checked += len(written)
                # An entry that had lost some of its rows would be "stale".
                for width in seen:
                    assert set(run(server, width).cache.misses_by_reason) <= {"new", "pending"}
                seen = []
                if kills_left == 0:
                    break
                with ThreadPoolExecutor() as pool:
                    client = pool.submit(tune_until_killed, server, widths, seen)
                    wait_until(lambda: read(database, query) > written)  # noqa: B023
                    time.sleep(rng.uniform(0, 0.1))
                    written = read(database, query)
                    time.sleep(rng.uniform(0, 0.01))
                    assert server.stop(signal.SIGKILL) == -signal.SIGKILL
                    client.result()
    print(f"{rounds} kills; {checked} rows were compared after them")
