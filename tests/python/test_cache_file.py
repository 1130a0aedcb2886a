"""The autotune cache on disk, under faults."""

import resource
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

from support import ROOT, conv, conv_feeds, device_flags, noise, unary, wait_until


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


def misses(server, side=8):
    return server.client.run([conv()], conv_feeds(side)).cache.misses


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


def test_written_entries_survive_sigkill(start, database):
    server = start()
    misses(server)
    wait_until(lambda: stored_convs(database) == 1)
    server.stop(signal.SIGKILL)
    restarted = start()
    misses(restarted)
    assert restarted.client.cache_stats().families["conv_forward"].misses == 0


def test_altered_row_is_a_counted_miss_and_is_repaired(start, database):
    fill(start)
    sql(database, "UPDATE measurements SET seconds = seconds / 2 WHERE family = 'conv_forward'")
    server = start()
    misses(server)
    stats = server.client.cache_stats()
    assert stats.families["conv_forward"].misses_by_reason == {"corrupt": 1}
    assert stats.damaged_rows > 0
    server.stop()
    assert start().client.cache_stats().damaged_rows == 0


@pytest.mark.parametrize("damage", [lambda data: data[:5000], lambda data: b"junk" + data[4:]])
def test_unreadable_file_is_set_aside(start, database, damage):
    fill(start)
    damaged = damage(database.read_bytes())
    database.write_bytes(damaged)
    fill(start)
    assert damaged in [file.read_bytes() for file in database.parent.glob("*.damaged-*")]
    assert misses(start()) == 0


def test_file_of_a_newer_format_is_left_alone(start, database):
    fill(start)
    sql(database, "PRAGMA user_version = 2")
    before = database.read_bytes()
    server = start()
    assert (misses(server) > 0, misses(server)) == (True, 0)
    assert server.stop() == 0
    assert "format version 2" in server.log()
    assert database.read_bytes() == before


def test_two_servers_on_one_folder_and_a_third_sees_the_union(start):
    servers = start(), start()
    for server, side in zip(servers, (8, 12), strict=True):
        misses(server, side)
    for server in servers:
        assert server.stop() == 0
        assert "[error]" not in server.log()
    third = start()
    assert (misses(third, 8), misses(third, 12)) == (0, 0)


def test_full_disk_is_counted_and_written_when_there_is_room(start, database):
    server = start()
    unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, unlimited[1]))
    misses(server)
    wait_until(lambda: server.client.cache_stats().store_errors > 0)
    assert misses(server) == 0
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
    wait_until(lambda: stored_convs(database) == 1)


def test_folder_that_cannot_be_made_does_not_stop_the_server(start, cache_dir):
    cache_dir.write_text("a file is in the way")
    server = start()
    assert (misses(server) > 0, misses(server)) == (True, 0)
    assert server.client.cache_stats().store_errors > 0
    assert server.stop() == 0
