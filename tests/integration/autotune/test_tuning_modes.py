"""Background and frozen tuning, and what other requests see of a measurement."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from tests.support.common import (
    Code,
    conv,
    conv_feeds,
    device_flags,
    noise,
    refused,
    unary,
    wait_until,
)

RELU_FEEDS = {"x": np.float32([-1, 2])}


def tactic(name, *seconds, op="conv2d", **script):
    script = {key: str(value) for key, value in script.items()}
    return {"op": op, "name": name, "seconds": seconds or [1.0], **script}


def run(client, side=8, **options):
    return client.run([conv()], conv_feeds(side), device="test", **options)


def tuned(client, side=8):
    """The first result without a miss."""
    return wait_until(lambda: (result := run(client, side)).cache.misses == 0 and result)


@contextmanager
def closed(gate):
    gate.touch()
    try:
        yield
    finally:
        gate.unlink(missing_ok=True)


@pytest.fixture
def gate(tmp_path):
    return tmp_path / "gate"


@pytest.fixture
def log(tmp_path):
    (tmp_path / "runs").touch()
    return tmp_path / "runs"


@pytest.fixture
def on_device(start, tmp_path):
    return lambda tactics, *flags: start(*flags, *device_flags(tmp_path, tactics))


TWO_WORKERS = "--threads", "2", "--workers", "2"


def test_new_shape_is_answered_while_its_tuning_is_stuck(on_device, gate, log):
    tactics = [tactic("default", 3.0), tactic("fast", 1.0, gate=gate, log=log)]
    client = on_device(tactics, *TWO_WORKERS).client
    with closed(gate):
        first = run(client)
        wait_until(log.read_text)
        second = run(client)
        assert client.cache_stats().pending_problems == 1
    assert (first.tactics, first.cache.misses_by_reason) == (["test/default"], {"new": 1})
    assert (second.tactics, second.cache.misses_by_reason) == (["test/default"], {"pending": 1})
    wait_until(lambda: client.cache_stats().plans.swaps == 1)
    third = run(client)
    assert (third.tactics, third.cache.hits, third.cache.misses) == (["test/fast"], 1, 0)
    assert first.plan_fingerprint == second.plan_fingerprint != third.plan_fingerprint
    stats = client.cache_stats()
    assert (stats.pending_problems, stats.measurements, stats.saved_seconds) == (0, 2, 2.0)
    assert (stats.plans.entries, stats.plans.misses, stats.plans.hits) == (1, 1, 2)


def test_new_shape_borrows_from_the_nearest_tuned_one(on_device):
    for side, times in ((8, (1.0, 2.0)), (32, (2.0, 1.0))):
        tactics = [tactic("default", 3.0), tactic("small", times[0]), tactic("large", times[1])]
        with on_device(tactics, "--tuning", "blocking") as server:
            run(server.client, side)
    for mode in ("frozen", "background"):
        client = on_device(tactics, "--tuning", mode).client
        for side, winner in ((10, "small"), (24, "large"), (400, "default")):
            result = run(client, side)
            assert (result.tactics, result.cache.misses) == ([f"test/{winner}"], 1)
        other = client.run([conv(strides=[2, 2])], conv_feeds(8), device="test")
        assert other.tactics == ["test/default"]


def test_hottest_problem_is_tuned_first(on_device, gate, log):
    tactics = [tactic("default", 1.0), tactic("held", 2.0, gate=gate, log=log)]
    server = on_device(tactics, *TWO_WORKERS, "--log-level", "debug")
    with closed(gate):
        run(server.client, 8)
        wait_until(log.read_text)
        for side in (10, 12, 15, 12, 12, 15):
            run(server.client, side)
    wait_until(lambda: server.client.cache_stats().size == 4)
    order = re.findall(r"test/held takes .* Input=float32\[1,8,(\d+)", server.log())
    # The tuner may leave the first problem for a hotter one.
    assert [side for side in order if side != "8"] == ["12", "15", "10"]


def test_no_timing_is_kept_while_another_request_runs(on_device, gate, log):
    tactics = [
        tactic("default", 1.5),
        tactic("fast", 1.0),
        tactic("busy", op="relu", gate=gate, log=log),
    ]
    client = on_device(tactics, *TWO_WORKERS).client
    with ThreadPoolExecutor(1) as pool, closed(gate):
        pool.submit(client.run, [unary("relu")], RELU_FEEDS, device="test")
        wait_until(log.read_text)
        assert tuned(client).tactics == ["test/default"]
        (entry,) = client.cache_entries(family="conv_forward")
        assert {x.seconds for x in entry.measurements} == {1e6}, "they are marked as not timed"
    assert client.cache_stats().discarded_samples > 0
    model = client.load([conv()], device="test")
    model.tune(conv_feeds(8))
    assert model.run(conv_feeds(8)).tactics == ["test/fast"]


def test_share_of_zero_tunes_only_when_idle(on_device, gate, log):
    tactics = [tactic("default"), tactic("busy", op="relu", gate=gate, log=log)]
    client = on_device(tactics, *TWO_WORKERS, "--tuning-share", "0").client
    with ThreadPoolExecutor(1) as pool, closed(gate):
        pool.submit(client.run, [unary("relu")], RELU_FEEDS, device="test")
        wait_until(log.read_text)
        assert all(run(client).cache.misses for _ in range(200))
    wait_until(lambda: client.cache_stats().measurements == 1)


def test_memory_budget_binds_the_background_but_not_tune(on_device):
    tactics = [tactic("default", 3.0), tactic("fast", 1.0)]
    client = on_device(tactics, "--tuning-memory", "1KiB").client
    model = client.load([conv()], device="test")
    wait_until(lambda: model.run(conv_feeds()).cache.misses_by_reason == {"unmeasured": 1})
    assert client.cache_stats().measurements == 0
    assert model.tune(conv_feeds()).tactics == ["test/fast"]


@pytest.mark.parametrize("fault", ["prepare", "run", "wrong"])
def test_faulty_default_is_excluded_and_counted(on_device, fault):
    client = on_device([tactic("faulty", 1.0, fault=fault), tactic("sound", 5.0)]).client
    first = run(client)
    assert fault == "wrong" or first.tactics == ["test/sound"]
    assert tuned(client).tactics == ["test/sound"]
    assert client.cache_stats().failed_tactics == 1


@pytest.mark.parametrize("mode", ["background", "blocking"])
def test_request_waits_for_one_measurement_of_another_model(on_device, gate, log, mode):
    tactics = [tactic("b", gate=gate, log=log), tactic("a", op="relu", log=log)]
    server = on_device(tactics, "--tuning", mode)
    a, b = (server.client.load([op], device="test") for op in (unary("relu"), conv()))
    with ThreadPoolExecutor(2) as pool, closed(gate):
        tuning = pool.submit(b.tune if mode == "background" else b.run, conv_feeds())
        wait_until(log.read_text)
        serving = pool.submit(a.run, RELU_FEEDS)
        wait_until(lambda: server.metrics()["opserve_requests_queued"] == 1)
    assert serving.result()["y"].tolist() == [0, 2]
    assert tuning.result().cache.misses == 1
    assert log.read_text().split()[:3] == ["b", "a", "b"]


def test_sixteen_clients_are_right_before_during_and_after_the_swap(start):
    server = start(*TWO_WORKERS, "--log-level", "debug")
    model = server.client.load([conv(out="a"), conv("a")], constants={"w": noise(8, 8, 3, 3)})
    feeds = {"x": noise(1, 8, 12, 12)}
    expected = model.run(feeds, reference=True)["y"]

    def is_tuned():
        result = model.run(feeds)
        np.testing.assert_allclose(result["y"], expected, atol=1e-4)
        return result.cache.misses == 0

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda _: wait_until(is_tuned, 120), range(16)))
    stats = server.client.cache_stats()
    family = stats.families["conv_forward"]
    assert (family.size, family.misses_by_reason["new"]) == (2, 2)
    measured = re.findall(r"(\S+) takes \S+ us on (.*)", server.log())
    assert stats.measurements == len(measured) == len(set(measured))


def test_frozen_gives_the_same_bytes_and_changes_nothing(start, cache_dir):
    ops, constants = [conv(out="a"), unary("relu", "a", "b"), conv("b")], {"w": noise(8, 8, 3, 3)}
    feeds = [{"x": noise(1, 8, side, side)} for side in (16, 20)]
    with start() as tuning:
        best = tuning.client.load(ops, constants=constants).tune(feeds[0])

    def stored():
        return {file.name: file.read_bytes() for file in cache_dir.glob("*.sqlite")}

    def replica():
        with start("--tuning", "frozen") as server:
            model = server.client.load(ops, constants=constants)
            with pytest.warns(UserWarning, match="untuned"):
                model.tune(feeds[1])
            known, unknown = map(model.run, feeds)
            assert (known.cache.misses, known.plan_fingerprint) == (0, best.plan_fingerprint)
            assert unknown.cache.misses_by_reason["new"] >= 2
            assert server.client.cache_stats().measurements == 0
            return [(x["y"].tobytes(), x.plan_fingerprint) for x in (known, unknown)]

    before = stored()
    assert replica() == replica()
    assert stored() == before


@pytest.mark.parametrize("mode", ["background", "blocking", "frozen"])
def test_ban_moves_a_ready_plan_to_the_runner_up(on_device, log, mode):
    tactics = [tactic(name, time, log=log) for name, time in (("c", 3.0), ("a", 1.0), ("b", 2.0))]
    with on_device(tactics, "--tuning", "blocking") as server:
        run(server.client)
    client = on_device(tactics, "--tuning", mode).client
    log.write_text("")
    for name in "abc":
        result = run(client)
        assert (result.tactics, result.cache.misses) == ([f"test/{name}"], 0)
        rule = client.ban(result.tactics[0], reason=f"{name} is suspect")
    with refused(Code.FAILED_PRECONDITION, rule.id, "c is suspect", "conv2d"):
        run(client)
    assert log.read_text().split() == ["a", "b", "c"]


def test_banned_tactic_is_not_measured_until_it_is_all_that_is_left(on_device, log):
    client = on_device([tactic("a", log=log), tactic("b")], "--tuning", "blocking").client
    rule = client.ban("test/a", reason="suspect")
    assert (run(client).tactics, log.read_text()) == (["test/b"], "")
    client.remove_rule(rule)
    client.ban("test/b", reason="suspect")
    result = run(client)
    assert (result.tactics, result.cache.misses_by_reason) == (["test/a"], {"banned": 1})


def test_rules_bind_the_default_too(on_device):
    client = on_device([tactic("a"), tactic("b")], "--tuning", "off").client
    assert run(client).tactics == ["test/a"]
    client.ban("test/a", reason="suspect")
    assert run(client).tactics == ["test/b"]


def test_unknown_precision_is_refused(client):
    with refused(Code.INVALID_ARGUMENT, "'flaot16'", "did you mean 'float16'"):
        client.run([unary("relu")], RELU_FEEDS, precision="flaot16")
