"""Exports, imports and pruning, which move and maintain a cache without a shared store."""

import json
import random
import time
from functools import partial

import pytest

from tests.support.cache import (
    BLOCKING,
    entries_of,
    entry,
    exported,
    import_text,
    measurements,
    run,
    two_tactics,
)
from tests.support.common import ROOT, Code, refused
from tests.support.harness.cache_records import export_text, sealed
from tests.support.harness.server import Server


@pytest.fixture
def start(start):
    return partial(start, env=BLOCKING)


def test_import_gives_another_server_hits_and_survives_its_restart(start, tmp_path):
    with Server(tmp_path / "first", *two_tactics(tmp_path, a=2, b=1), env=BLOCKING) as first:
        run(first)
        text = exported(first, tmp_path)
        run(first)
        assert exported(first, tmp_path) == text, "use must not show in a diff"
    flags = two_tactics(tmp_path, a=1, b=2)
    second = start(*flags)
    import_text(second, tmp_path, text)
    for _ in range(2):
        result = run(second)
        assert (result.tactics, result.cache.misses, measurements(second)) == (["test/b"], 0, 0)
        assert exported(second, tmp_path) == text
        second.stop()
        second = start(*flags)


@pytest.mark.parametrize("mode", ["blocking", "frozen"])
def test_export_of_format_1_is_read_at_the_start(start, tmp_path, mode):
    """Its timings favour "b"; measuring again would choose "a"."""
    baked = ROOT / "tests/fixtures/autotune-export-v1.jsonl"
    server = start(*two_tactics(tmp_path), "--tuning", mode, "--cache-import", baked)
    result = run(server)
    assert (result.tactics, result.cache.misses, measurements(server)) == (["test/b"], 0, 0)
    assert exported(server, tmp_path) == baked.read_text()


def test_import_changes_a_ready_plan(start, tmp_path):
    server = start(*two_tactics(tmp_path))
    assert run(server).tactics == ["test/a"]
    (known,) = entries_of(server, tmp_path)
    import_text(server, tmp_path, export_text(entry(known["problem"], b=0.5)))
    assert run(server).tactics == ["test/b"]


def test_merge_does_not_depend_on_order_and_a_failure_wins(tmp_path):
    rng = random.Random(7)

    def timing(tactic):
        failure = {"failure": "wrong result"} if rng.random() < 0.2 else {}
        return {"tactic": tactic, "version": rng.choice("12"), "seconds": rng.random()} | failure

    records = [
        sealed(entry(f"p{rng.randrange(6)}") | {"measurements": [timing(rng.choice("ab"))]})
        for _ in range(60)
    ]
    expected = {}
    for record in records:
        (item,) = record["measurements"]
        expected.setdefault((record["problem"], item["tactic"], item["version"]), []).append(item)
    best = [
        min(items, key=lambda item: ("failure" not in item, item["seconds"]))
        for _, items in sorted(expected.items())
    ]
    for name in ("one", "other"):
        rng.shuffle(records)
        with Server(tmp_path / name) as server:
            for part in (records[:30], records[20:]):
                import_text(server, tmp_path, export_text(*part))
            merged = entries_of(server, tmp_path)
        assert [item for record in merged for item in record["measurements"]] == best


def test_faulty_export_is_refused_whole_and_the_fault_named(start, tmp_path):
    good = export_text(entry("good"), entry("other"))
    header, first, _, end = good.splitlines(keepends=True)

    def with_timing(**fields):
        timing = {"tactic": "test/a", "seconds": 1.0} | fields
        return export_text(entry("good"), sealed(entry("bad") | {"measurements": [timing]}))

    rule = sealed({"kind": "rule", "key": "k", "value": "no rule", "stamp": 1})
    cases = {
        "": "empty",
        b"SQLite format 3\0\xff\xfe": "no export",
        first: "lacks the header",
        good.replace('"version": 1', '"version": 2', 1): "format version 2",
        header + first: "cut short",
        good[:-30]: "line 4",
        header + first + end: "had 2 records, and now has 1",
        good + good: "line 5: a file holds one export",
        good.replace("other", "Other"): "line 3: checksum",
        good.replace("1.0", '"fast"'): "seconds is",
        header + "[" * 100_000: "line 2: expected a record",
        header + "x" * (5 << 20): "line 2 is longer than",
        with_timing(seconds=-1.0): "line 3: seconds is -1",
        with_timing(scratch_bytes=-1): "scratch_bytes is",
        with_timing(tactic="a\nb"): "control character",
        export_text(entry("good"), entry("")): "problem has 0 bytes",
        export_text(entry("good"), rule): "line 3",
        export_text(*(entry(f"p{i}") for i in range(1000))): "--max-cache-size",
    }
    codes = {
        "format version 2": Code.FAILED_PRECONDITION,
        "--max-cache-size": Code.RESOURCE_EXHAUSTED,
    }
    server = start("--max-cache-size=64KiB")
    for text, cause in cases.items():
        with refused(codes.get(cause, Code.INVALID_ARGUMENT), cause):
            import_text(server, tmp_path, text)
    assert entries_of(server, tmp_path) == []


def test_export_that_an_editor_saved_again_imports_alike(start, tmp_path):
    records = [entry("p", a=0.1), entry("q 'é'", b=1e-7)]
    text = "\ufeff" + export_text(*records).replace("\n", " \r\n\r\n\t").rstrip()
    server = start()
    import_text(server, tmp_path, text)
    assert entries_of(server, tmp_path) == records


@pytest.mark.parametrize(("text", "cause"), [(None, "can be read"), ("{}", "no export")])
def test_faulty_export_stops_the_start(start, tmp_path, text, cause):
    baked = tmp_path / "baked.jsonl"
    if text:
        baked.write_text(text)
    with pytest.raises(RuntimeError, match=f"baked.jsonl.*{cause}"):
        start("--cache-import", baked)


def test_export_of_many_pieces_comes_back_whole(start, tmp_path):
    records = [entry(f"{i:05} " + "x" * 200, a=0.5, b=0.25) for i in range(3000)]
    server = start()
    import_text(server, tmp_path, export_text(*records))
    assert entries_of(server, tmp_path) == records


def test_unknown_families_do_not_become_metrics(start, tmp_path):
    server = start(*two_tactics(tmp_path))
    import_text(server, tmp_path, export_text(entry("p", family="made_up")))
    assert len(entries_of(server, tmp_path)) == 1
    assert "made_up" not in json.dumps(server.metrics())


def test_prune_removes_only_what_matches_and_for_good(start, tmp_path):
    flags = two_tactics(tmp_path)
    server = start(*flags)
    records = [
        entry("kept"),
        entry("kept", version="0"),
        entry("elsewhere", device="another device"),
        entry("product", family="matmul"),
        entry("named [1,8]"),
    ]
    import_text(server, tmp_path, export_text(*records))
    for only, left in (
        ({"unused_seconds": 3600}, 4),
        ({"other_devices": True}, 3),
        ({"family": "matmul"}, 2),
        ({"problem": "[1,8]"}, 1),
        ({"version": "0"}, 1),
    ):
        server.client.prune_cache(**only)
        assert len(entries_of(server, tmp_path)) == left
    server.stop()
    server = start(*flags)
    assert entries_of(server, tmp_path) == [entry("kept")]
    time.sleep(1)
    assert server.client.prune_cache(unused_seconds=1) == 1
    assert entries_of(server, tmp_path) == []


def test_clear_has_a_ready_plan_measured_again(start, tmp_path):
    server = start(*two_tactics(tmp_path))
    run(server)
    assert server.client.clear_cache() == 1
    assert server.client.cache_stats().size == 0
    assert (run(server).cache.misses, measurements(server)) == (1, 4)
