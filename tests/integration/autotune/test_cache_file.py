"""The autotune cache on disk, under faults."""

import ctypes
import os
import random
import resource
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

import pytest

import opserve
from tests.support.cache import (
    BLOCKING,
    both_protocols,
    entries_of,
    entry,
    exported,
    import_text,
    measurements,
    misses,
    run,
    two_tactics,
)
from tests.support.common import (
    ROOT,
    Code,
    conv,
    conv_feeds,
    device_flags,
    distant_sides,
    noise,
    refused,
    unary,
    wait_until,
)
from tests.support.front_ends import KServe, OneShot
from tests.support.harness.cache_records import export_text


@pytest.fixture
def start(start):
    return partial(start, env=BLOCKING)


@pytest.fixture
def database(cache_dir):
    return cache_dir / "autotune.sqlite"


def sql(database, statement):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement).fetchall()


def stored_convs(database):
    return len(
        sql(database, "SELECT DISTINCT problem FROM measurements WHERE family = 'conv_forward'")
    )


def fill(start):
    server = start()
    assert misses(server) > 0
    assert server.stop() == 0


def test_format_version_1_still_opens_whole(start, database, tmp_path):
    """The fixture's timings favour "b"; measuring again would choose "a"."""
    database.parent.mkdir()
    shutil.copy(ROOT / "tests/fixtures/autotune-v1.sqlite", database)
    tactics = [
        {"op": "conv2d", "name": name, "seconds": [time]} for name, time in (("a", 1), ("b", 2))
    ]
    client = start(*device_flags(tmp_path, tactics)).client
    result = client.run(
        [conv(strides=[2, 1], out="a"), unary("relu", "a")], conv_feeds(), device="test"
    )
    stats = client.cache_stats()
    assert (result.tactics, stats.size, stats.misses, stats.damaged_rows) == (["test/b"], 1, 0, 0)


def test_problem_text_is_what_released_caches_hold(client):
    ops = [conv(out="a", paddings=[1, 2]), unary("hard_sigmoid", "a")]
    result = client.run(
        ops, {"x": noise(1, 8, 8, 8)}, constants={"w": noise(4, 8, 3, 3)}, profile=True
    )
    assert (
        "conv2d Input=float32[1,8,8,8] Filter=const:float32[4,8,3,3] data_format='NCHW' "
        "dilations=[1,1] groups=1 padding_algorithm='EXPLICIT' paddings=[1,1,2,2] strides=[1,1] "
        "| hard_sigmoid(0.2,0.5) -> float32[1,4,8,10]"
    ) in [step.problem for step in result.steps]


@both_protocols
def test_written_entries_survive_sigkill(start, database, kind):
    server = start()
    misses(server, kind=kind)
    wait_until(lambda: stored_convs(database) == 1)
    server.stop(signal.SIGKILL)
    restarted = start()
    misses(restarted, kind=kind)
    assert restarted.client.cache_stats().families["conv_forward"].misses == 0


@both_protocols
def test_altered_row_is_a_counted_miss_and_is_repaired(start, database, kind):
    fill(start)
    sql(database, "UPDATE measurements SET seconds = seconds / 2 WHERE family = 'conv_forward'")
    server = start()
    misses(server, kind=kind)
    stats = server.client.cache_stats()
    assert stats.families["conv_forward"].misses_by_reason == {"corrupt": 1}
    assert stats.damaged_rows > 0
    server.stop()
    assert start().client.cache_stats().damaged_rows == 0


@pytest.mark.parametrize(
    ("damage", "kind"),
    [(lambda data: data[:5000], KServe), (lambda data: b"junk" + data[4:], OneShot)],
)
def test_unreadable_file_is_set_aside(start, database, damage, kind):
    fill(start)
    damaged = damage(database.read_bytes())
    database.write_bytes(damaged)
    with start() as server:
        assert misses(server, kind=kind) > 0
    assert damaged in [file.read_bytes() for file in database.parent.glob("*.damaged-*")]
    assert misses(start()) == 0


@both_protocols
def test_file_of_a_newer_format_is_left_alone(start, database, kind):
    fill(start)
    sql(database, "PRAGMA user_version = 2")
    before = database.read_bytes()
    server = start()
    assert (misses(server, kind=kind) > 0, misses(server, kind=kind)) == (True, 0)
    assert server.stop() == 0
    assert "format version 2" in server.log()
    assert database.read_bytes() == before


@both_protocols
def test_two_servers_on_one_folder_and_a_third_sees_the_union(start, kind):
    servers = start(), start()
    for server, side in zip(servers, (8, 12), strict=True):
        misses(server, side, kind=kind)
    for server in servers:
        assert server.stop() == 0
        assert "[error]" not in server.log()
    third = start()
    assert (misses(third, 8, kind=kind), misses(third, 12, kind=kind)) == (0, 0)


@both_protocols
def test_full_disk_is_counted_and_written_when_there_is_room(start, database, kind):
    server = start()
    unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, unlimited[1]))
    misses(server, kind=kind)
    wait_until(lambda: server.client.cache_stats().store_errors > 0)
    assert misses(server, kind=kind) == 0
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
    wait_until(lambda: stored_convs(database) == 1)


def test_folder_that_cannot_be_made_does_not_stop_the_server(start, cache_dir):
    cache_dir.write_text("a file is in the way")
    server = start()
    assert (misses(server) > 0, misses(server)) == (True, 0)
    assert server.client.cache_stats().store_errors > 0
    assert server.stop() == 0


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_format_version_1_stays_as_a_rolled_back_server_needs_it(start, database, tmp_path):
    database.parent.mkdir()
    shutil.copy(ROOT / "tests/fixtures/autotune-v1.sqlite", database)
    queries = (
        "PRAGMA user_version",
        "SELECT sql FROM sqlite_schema WHERE name = 'measurements'",
        "SELECT * FROM measurements",
    )
    before = [set(sql(database, query)) for query in queries]
    server = start(*two_tactics(tmp_path))
    run(server, 10)
    assert server.stop() == 0
    after = [set(sql(database, query)) for query in queries]
    assert before[:2] == after[:2]
    assert before[2] < after[2]


def test_folder_of_format_1_with_usage_rules_and_hot_shapes_opens_whole(start, cache_dir, tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/autotune-folder-v1", cache_dir)
    server = start(*two_tactics(tmp_path))
    assert [known.uses for known in server.client.cache_entries()] == [3]
    assert (
        exported(server, tmp_path) == (ROOT / "tests/fixtures/autotune-export-v1.jsonl").read_text()
    )
    stats = server.client.cache_stats()
    assert (stats.damaged_rows, stats.store_errors) == (0, 0)


def test_sigkill_during_a_write_keeps_what_was_written_and_tears_no_entry(
    start, database, tmp_path
):
    records = [entry(f"{i:05} " + "x" * 200, a=1.0, b=2.0, c=3.0) for i in range(6000)]
    server = start()

    def send():
        with suppress(opserve.Error):
            import_text(server, tmp_path, export_text(*records))

    with ThreadPoolExecutor() as pool:
        pool.submit(send)
        written = wait_until(lambda: stored_convs(database))
        server.stop(signal.SIGKILL)
    kept = entries_of(start(), tmp_path)
    assert len(kept) >= written
    assert all(record == records[int(record["problem"][:5])] for record in kept)


def test_flipped_bytes_never_stop_the_start_or_change_a_timing(start, database, tmp_path):
    records = [entry(f"problem {i}", a=1.0, b=2.0) for i in range(40)]
    timings = [(record["problem"], item) for record in records for item in record["measurements"]]
    server = start()
    import_text(server, tmp_path, export_text(*records))
    server.stop()
    intact = database.read_bytes()
    rng = random.Random(3)
    for place in rng.sample([i for i, byte in enumerate(intact) if byte], 8):
        shutil.rmtree(database.parent)
        database.parent.mkdir()
        database.write_bytes(intact[:place] + bytes([intact[place] ^ 0x41]) + intact[place + 1 :])
        server = start()
        for record in entries_of(server, tmp_path):
            assert all((record["problem"], item) in timings for item in record["measurements"])
        assert server.stop() == 0


def test_damaged_cache_does_not_cost_the_rules(start, database, tmp_path):
    server = start(*two_tactics(tmp_path))
    server.client.ban("test/a", reason="is wrong")
    server.stop(signal.SIGKILL)
    for file in database.parent.glob("autotune.sqlite*"):
        file.write_bytes(b"junk" * 100)
    assert run(start(*two_tactics(tmp_path))).tactics == ["test/b"]


def start_bound_by_permissions(start, *flags):
    """Root writes anywhere, so its server comes from a thread that has given up that right."""

    def launch():
        drop_from_bounding_set, override_permissions = 24, 1
        if os.geteuid() == 0:
            assert ctypes.CDLL(None).prctl(drop_from_bounding_set, override_permissions) == 0
        return start(*flags)

    with ThreadPoolExecutor() as pool:
        return pool.submit(launch).result()


@pytest.mark.parametrize(("how", "kind"), [(signal.SIGTERM, KServe), (signal.SIGKILL, OneShot)])
def test_read_only_folder_is_read_and_written_once_it_can_be(start, database, tmp_path, how, kind):
    flags = two_tactics(tmp_path)
    server = start(*flags)
    run(server)
    wait_until(lambda: stored_convs(database) == 1)
    server.stop(how)
    for path in (*database.parent.iterdir(), database.parent):
        path.chmod(0o555)
    before = contents(database.parent)
    server = start_bound_by_permissions(start, *flags)
    assert [misses(server, side, kind, device="test") for side in (8, 10, 10)] == [0, 1, 0]
    wait_until(lambda: server.client.cache_stats().store_errors > 0)
    assert contents(database.parent) == before
    for path in (database.parent, *database.parent.iterdir()):
        path.chmod(0o755)
    wait_until(lambda: stored_convs(database) == 2)


def test_frozen_server_changes_nothing_in_the_folder(start, cache_dir, tmp_path):
    flags = two_tactics(tmp_path, a=2, b=1)
    server = start(*flags)
    run(server)
    server.stop()
    before = contents(cache_dir)
    frozen = start(*flags, "--tuning=frozen")
    assert (run(frozen).tactics, run(frozen, 10).cache.misses) == (["test/b"], 1)
    with refused(Code.FAILED_PRECONDITION, "--tuning"):
        frozen.client.clear_cache()
    with refused(Code.FAILED_PRECONDITION, "--tuning"):
        import_text(frozen, tmp_path, export_text(entry("p")))
    assert (measurements(frozen), frozen.stop()) == (0, 0)
    assert contents(cache_dir) == before


def test_size_limit_evicts_the_least_used_from_memory_and_from_the_file(start, database, tmp_path):
    flags = *two_tactics(tmp_path), "--max-cache-size=8KiB"
    server = start(*flags)
    for _ in range(20):
        run(server)
    server.stop()
    server = start(*flags)
    sides = distant_sides(16)[1:]
    for side in sides:
        run(server, side)
    stats = server.client.cache_stats()
    assert 0 < stats.bytes <= 8 << 10
    assert stats.evictions == 1 + len(sides) - stats.size > 0
    assert run(server).cache.misses == 0
    kept = " ".join(record["problem"] for record in entries_of(server, tmp_path))
    gone = next(side for side in sides if f"Input=float32[1,8,{side},{side}]" not in kept)
    # Another graph, since a ready plan needs no entry.
    again = server.client.run([conv(out="other")], conv_feeds(gone), device="test")
    assert again.cache.misses_by_reason == {"evicted": 1}
    size = server.client.cache_stats().size
    server.stop()
    assert stored_convs(database) == size


def test_lower_limit_shrinks_the_file(start, database, tmp_path):
    server = start()
    import_text(server, tmp_path, export_text(*(entry(f"{i} " + "x" * 400) for i in range(3000))))
    server.stop()
    assert database.stat().st_size > 2 << 20
    start("--max-cache-size=64KiB").stop()
    assert stored_convs(database) > 0
    assert database.stat().st_size < 128 << 10
