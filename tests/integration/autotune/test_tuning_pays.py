"""The tuner's limits, and how it deals with timings that are disturbed, wrong or foreign."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from tests.support.cache import entries_of, exported, import_text
from tests.support.common import SANITIZED, binary, command, conv, noise, wait_until
from tests.support.harness.cache_records import export_text, sealed
from tests.support.harness.server import Server

UNTIMED = 1e6
WEIGHTS = {"w": noise(64, 64, 3, 3)}
FEEDS = {"x": noise(1, 64, 40, 40)}


def load(server):
    return server.client.load([conv()], constants=WEIGHTS)


def tuned_entries(folder, *flags):
    with Server(folder / "other", *flags) as server:
        load(server).tune(FEEDS)
        return entries_of(server, folder)


def favour_slowest(entries):
    """Makes the slowest tactic of the convolution look the fastest, and returns it."""
    (entry,) = (x for x in entries if x["family"] == "conv_forward")
    slowest = max(entry["measurements"], key=lambda row: row["seconds"] % UNTIMED)
    for row in entry["measurements"]:
        row.update(seconds=1e-6 if row is slowest else 1.0, spread=0.0)
    return slowest["tactic"]


@pytest.mark.skipif(SANITIZED, reason="a sanitizer slows only our own kernels")
def test_bad_winner_is_found_out_and_stays_gone(start, tmp_path):
    entries = tuned_entries(tmp_path)
    bad = favour_slowest(entries)
    server = start()
    import_text(server, tmp_path, export_text(*map(sealed, entries)))
    model = load(server)
    assert bad in model.run(FEEDS).tactics

    def healed():
        results = [model.run(FEEDS) for _ in range(50)]
        time.sleep(0.3)
        return bad not in results[-1].tactics and results[-1].cache.misses == 0

    wait_until(healed, 120)
    assert server.client.cache_stats().models[0].plans_retuned >= 1
    server.stop()
    assert bad not in load(start("--tuning", "frozen")).run(FEEDS).tactics


def test_timings_of_another_thread_count_are_first_guesses(start, tmp_path):
    entries = tuned_entries(tmp_path, "--threads", "2")
    guess = favour_slowest(entries)
    for entry in entries:
        entry["device"] = entry["device"].replace("threads=2", "threads=3")
    server = start("--threads", "2")
    file = tmp_path / "foreign.jsonl"
    file.write_text(export_text(*map(sealed, entries)))
    assert "only first guesses" in command(server, "cache", "import", file).stdout
    assert server.client.import_cache(file).for_other_devices == len(entries)
    model = load(server)
    first = model.run(FEEDS)
    assert (guess in first.tactics, first.cache.hits) == (True, 0)
    assert guess not in model.tune(FEEDS).tactics


def test_untimed_entry_runs_the_default_until_it_is_timed(start, tmp_path):
    entries = tuned_entries(tmp_path)
    for row in (row for entry in entries for row in entry["measurements"]):
        row["seconds"] = UNTIMED
    with start("--tuning", "off") as untuned:
        default = load(untuned).run(FEEDS).tactics
    server = start("--tuning", "blocking")
    import_text(server, tmp_path, export_text(*map(sealed, entries)))
    model = load(server)
    assert model.run(FEEDS).tactics == default
    model.tune(FEEDS)
    (entry,) = (x for x in entries_of(server, tmp_path) if x["family"] == "conv_forward")
    assert min(row["seconds"] for row in entry["measurements"]) < 1


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="waits are not counted")
def test_no_timing_is_kept_beside_busy_processes(start, tmp_path):
    """All share one core, and a run is far longer than a turn on it."""
    core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    server = start("--threads", "1", wrapper=core)
    model = server.client.load([binary("matmul_v2")], constants={"w": noise(1024, 1024)})
    with ExitStack() as stack:
        busy = [*core, sys.executable, "-c", "while True: pass"]
        stack.callback(stack.enter_context(subprocess.Popen(busy)).kill)
        model.tune({"x": noise(1024, 1024)}, backend="CPU")
    (entry,) = entries_of(server, tmp_path)
    assert {row["seconds"] for row in entry["measurements"]} == {UNTIMED}
    assert server.client.cache_stats().discarded_samples > 0
    assert "1000000" in exported(server, tmp_path)


def test_after_the_first_shapes_only_one_that_recurs_is_tuned(start):
    server = start()
    model = server.client.load([binary("matmul_v2")], constants={"w": noise(64, 64)})

    def run(rows):
        result = model.run({"x": noise(rows, 64)})
        wait_until(lambda: server.client.cache_stats().pending_problems == 0, 60)
        return result

    first = [20_000 * 3**i // 2**i for i in range(5)]
    for rows in first:
        run(rows)
    time.sleep(0.5)
    assert server.client.cache_stats().size == 4
    assert run(first[-1]).cache.misses == 1
    assert server.client.cache_stats().size == 5
