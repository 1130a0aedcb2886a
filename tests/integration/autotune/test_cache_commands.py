"""Explanations, statistics and the cache's upkeep, through the command and the Python client."""

import json
import re
from pathlib import Path

import pytest

from tests.support.common import (
    Code,
    binary,
    command,
    command_json,
    conv,
    conv_feeds,
    device_flags,
    noise,
    refused,
)

CONV = "conv2d Input=float32[1,8,8,8] Filter=float32[8,8,3,3]"
KERNELS = [
    {"op": "conv2d", "name": "default", "seconds": [3e-3]},
    {"op": "conv2d", "name": "fast", "seconds": [1e-3]},
    {"op": "conv2d", "name": "second", "seconds": [2e-3]},
    {"op": "conv2d", "name": "wrong", "seconds": [1e-4], "fault": "wrong"},
    {"op": "matmul_v2", "name": "product"},
]


@pytest.fixture
def tuned(start, tmp_path, monkeypatch):
    """A server that has tuned a convolution, which it ran three times, and a product."""
    monkeypatch.chdir(tmp_path)
    server = start("--tuning", "blocking", *device_flags(tmp_path, KERNELS))
    for _ in range(3):
        server.client.run([conv()], conv_feeds(), device="test")
    server.client.run([binary("matmul_v2")], {"x": noise(4, 4), "w": noise(4, 4)}, device="test")
    return server


def test_explain(tuned):
    client = tuned.client
    measurements = client.cache_stats().measurements
    explanation = client.explain(CONV, device="test")
    assert (explanation.winner, explanation.family) == ("test/fast", "conv_forward")
    assert explanation.why
    candidates = {x.tactic.removeprefix("test/"): x for x in explanation.candidates}
    seconds = [candidates[name].seconds for name in ("default", "fast", "second")]
    assert seconds == pytest.approx([3e-3, 1e-3, 2e-3])
    assert [name for name, x in candidates.items() if x.failure] == ["wrong"]
    (entry,) = client.cache_entries(family="conv_forward")
    assert client.explain(entry.id) == client.explain(entry.problem, device="test") == explanation

    rule = client.ban("test/fast", reason="it is wrong at night")
    assert command_json(tuned, "explain", entry.id)["winner"] == "test/second"
    text = command(tuned, "explain", CONV, "--device", "test").stdout
    assert re.search(rf"test/fast .*1\.000 ms.*{rule.id}.*wrong at night", text)
    assert re.search(r"winner +test/second", text)

    new = client.explain(CONV.replace("8,8,8]", "8,16,16]"), device="test")
    assert [x.measured for x in new.candidates] == [False] * 4
    assert client.cache_stats().measurements == measurements
    with refused(Code.NOT_FOUND, "0123456789abcdef"):
        client.explain("0123456789abcdef")
    with refused(Code.NOT_FOUND, "did you mean 'conv2d'"):
        client.explain(CONV.replace("conv2d", "cnov2d"))


def test_every_entry_of_the_cpu_can_be_explained(start):
    client = start("--tuning", "blocking").client
    ops = [conv(out="a", paddings=[1, 1]), binary("elementwise_add", "a", "x")]
    model = client.load(ops, constants={"w": noise(16, 16, 3, 3)})
    model.run({"x": noise(1, 16, 12, 12)})
    entries = client.cache_entries()
    assert entries
    for entry in entries:
        explanation = client.explain(entry.id)
        assert explanation.problem == entry.problem
        assert explanation.winner in [x.tactic for x in entry.measurements]


def test_list(tuned):
    first, second = tuned.client.cache_entries()
    assert (first.family, first.uses, len(first.measurements)) == ("conv_forward", 3, 4)
    assert tuned.client.cache_entries(problem="matmul") == [second]
    assert tuned.client.cache_entries(other_devices=True) == []
    listed = command_json(tuned, "cache", "list", "--limit", 1)
    assert ([x["id"] for x in listed["entries"]], listed["truncated"]) == ([first.id], True)
    text = command(tuned, "cache", "list", "--family", "matmul").stdout
    assert second.id in text
    assert first.id not in text


def test_export_clear_import_and_prune(tuned):
    client = tuned.client
    client.ban("test/fast", reason="travels too")
    assert command(tuned, "cache", "export", "all.jsonl").stdout == "exported 2 entries\n"
    assert command(tuned, "cache", "export", "-").stdout == Path("all.jsonl").read_text()
    assert client.export_cache("conv.jsonl", family="conv_forward") == 1
    assert command_json(tuned, "cache", "clear") == {"entries": 2}
    assert (client.cache_stats().size, len(client.rules())) == (0, 1)

    measurements = client.cache_stats().measurements
    assert command_json(tuned, "cache", "import", "conv.jsonl")["added"] == 1
    assert client.import_cache("all.jsonl").added == 1
    assert client.run([conv()], conv_feeds(), device="test").tactics == ["test/second"]
    assert client.cache_stats().measurements == measurements

    assert "needs a filter" in command(tuned, "cache", "prune", status=1).stderr
    assert command_json(tuned, "cache", "prune", "--unused-days", 1) == {"entries": 0}
    assert client.prune_cache(family="matmul") == 1
    assert client.clear_cache() == 1


def test_bad_files_are_explained_and_a_failed_export_keeps_the_old_file(tuned):
    client = tuned.client
    Path("old").write_text("not an export\n")
    assert "line 1" in command(tuned, "cache", "import", "old", status=1).stderr
    assert "'none'" in command(tuned, "cache", "import", "none", status=1).stderr
    assert "'.'" in command(tuned, "cache", "import", ".", status=1).stderr
    assert "'no/such'" in command(tuned, "cache", "export", "no/such", status=1).stderr
    with refused(Code.INVALID_ARGUMENT, "'none'"):
        client.import_cache("none")
    with refused(Code.INVALID_ARGUMENT, "'no/such'"):
        client.export_cache("no/such")
    with refused(Code.INVALID_ARGUMENT, "unused_seconds"):
        client.export_cache("old", unused_seconds=-1)
    tuned.stop()
    command(tuned, "cache", "export", "old", status=1)
    assert [path.read_text() for path in Path().glob("old*")] == ["not an export\n"]


def test_statistics_agree_everywhere(tuned):
    tuned.client.pin("test/fast", reason="to be counted")
    stats, metrics = tuned.client.cache_stats(), tuned.metrics()
    assert (stats.hits, stats.misses_by_reason["new"], stats.recent.hit_rate) == (2, 2, 0.5)
    assert (stats.measurements, stats.failed_tactics, stats.plans.hits) == (5, 1, 2)
    assert stats.saved_seconds >= 2 * 1.9e-3
    expected = {
        'autotune_cache_misses_total{family="conv_forward",reason="new"}': 1,
        "autotune_cache_recent_hit_ratio": stats.recent.hit_rate,
        "autotune_cache_bytes": stats.bytes,
        "autotune_failed_tactics_total": 1,
        "autotune_seconds_total": stats.tuning_seconds,
        "autotune_saved_seconds_total": stats.saved_seconds,
        "plan_cache_hits_total": stats.plans.hits,
        "plan_cache_misses_total": stats.plans.misses,
        'tactic_rules{action="pin"}': 1,
    }
    for reason in ("pending", "stale", "banned", "evicted", "corrupt"):
        expected[f'autotune_cache_misses_total{{family="matmul",reason="{reason}"}}'] = 0
    assert {name: metrics[f"opserve_{name}"] for name in expected} == pytest.approx(expected)

    watch = ("cache", "stats", "--watch", "--interval", 0.01, "--count", 3)
    lines = [json.loads(line) for line in command(tuned, *watch, "--json").stdout.splitlines()]
    assert [(x["hits"], x["recent"]["hit_rate"], x["plans"]["hits"]) for x in lines] == [
        (2, 0.5, 2)
    ] * 3
    text = command(tuned, *watch).stdout
    assert len(re.findall(r"total +2 +2 +2 +50\.0% +50\.0% +new 2\n", text)) == 3
    assert "5 measured, 1 failed" in text
