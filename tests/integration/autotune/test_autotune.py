"""What is measured, what is remembered, and how it is counted."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from tests.support.cache import both_protocols, misses
from tests.support.common import binary, conv, conv_feeds, device_flags, noise, unary
from tests.support.front_ends import KServe, OneShot


@pytest.fixture
def start(start):
    """Its servers tune at first use, unless a flag says otherwise."""
    return partial(start, env={"OPSERVE_TUNING": "blocking"})


def test_a_a_b_then_restart(start):
    def run_a_a_b(client):
        return [client.run([conv()], conv_feeds(side)) for side in (8, 8, 12)]

    server = start("--tuning", "blocking")
    first = run_a_a_b(server.client)
    stats = server.client.cache_stats()
    family = stats.families["conv_forward"]
    assert (family.size, family.hits, family.misses) == (2, 1, 2)
    assert family.hit_rate == pytest.approx(1 / 3)
    for field in ("size", "hits", "misses"):
        assert getattr(stats, field) == sum(getattr(x, field) for x in stats.families.values())
    assert sum(result.cache.misses for result in first) == stats.misses
    assert first[1].cache.hits == len(first[1].tactics)
    assert stats.measurements > 2
    assert server.stop() == 0

    restarted = start().client
    again = run_a_a_b(restarted)
    stats = restarted.cache_stats()
    family = stats.families["conv_forward"]
    assert (family.size, family.hits, stats.misses, stats.measurements) == (2, 3, 0, 0)
    assert [result.tactics for result in again] == [result.tactics for result in first]


def test_everything_that_matters_is_in_the_key_and_nothing_else(start):
    client = start().client
    x, w = conv_feeds().values()
    distinct = [
        ({}, x, w),
        ({}, x[:, :, :5], w),
        ({}, x, w[:4]),
        ({"strides": [2, 1]}, x, w),
        ({"paddings": [1, 1]}, x, w),
        ({"paddings": [2, 0, 1, 1]}, x, w),
        ({"dilations": [1, 2]}, x, w),
        ({"groups": 2}, x, w[:, :4]),
        ({"data_format": "NHWC"}, x, w),
        ({}, x.astype(np.float64), w.astype(np.float64)),
    ]
    for count, (attrs, image, kernel) in enumerate(distinct, 1):
        client.run([conv(**attrs)], {"x": image, "w": kernel})
        assert client.cache_stats().families["conv_forward"].size == count
    same = [{"strides": [1, 1], "use_cudnn": True}, {"padding_algorithm": "SAME"}]
    for attrs in same:
        op = conv("image", "kernel", "out", "depthwise_conv2d", **attrs)
        assert client.run([op], {"image": x * 2, "kernel": w}).cache.misses == 0


def test_each_family_is_tuned(start):
    client = start().client
    client.run([conv(op_type="conv2d_transpose")], conv_feeds())
    client.run([binary("matmul_v2")], {"x": noise(9, 30), "w": noise(30, 20)})
    client.run([unary("shuffle_channel", group=2)], {"x": noise(1, 6, 4, 4)})
    moved = client.run([unary("transpose2", axis=[0, 2, 3, 1])], {"x": noise(1, 3, 4, 5)})
    assert "reorder" in moved.tactics[0]
    families = client.cache_stats().families
    assert [families[name].size for name in ("conv_transpose", "matmul", "shuffle")] == [1, 1, 1]
    assert families["reorder"].size >= 1


def test_off_measures_nothing_and_ignores_the_cache(start):
    tuned = start()
    tuned.client.run([conv()], conv_feeds())
    tuned.stop()
    client = start("--tuning", "off").client
    model = client.load([conv()])
    with pytest.warns(UserWarning, match="untuned"):
        model.tune(conv_feeds())
    assert list(model.run(conv_feeds()).cache.misses_by_reason) == ["off"]
    stats = client.cache_stats()
    assert (stats.hits, stats.measurements) == (0, 0)


def test_tune_reports_progress_and_leaves_nothing_to_measure(start):
    model = start().client.load([conv(out="a"), conv("a")], constants={"w": noise(8, 8, 3, 3)})
    feeds, progress = {"x": noise(1, 8, 20, 20)}, []
    assert model.tune(feeds, progress=lambda *step: progress.append(step)).cache.misses >= 2
    assert progress[-1] == (2, 2)
    assert model.run(feeds).cache.misses == 0


def test_sixteen_clients_on_a_new_shape_tune_it_once(start):
    client = start("--threads", "2", "--workers", "2").client
    feeds = conv_feeds(40)
    with ThreadPoolExecutor(16) as pool:
        ops = [conv(out=f"y{i % 4}") for i in range(16)]
        results = list(pool.map(lambda op: client.run([op], feeds), ops))
    expected = client.run([conv()], feeds, reference=True)["y"]
    for result in results:
        np.testing.assert_allclose(*result.values(), expected, atol=1e-5)
    family = client.cache_stats().families["conv_forward"]
    assert (family.size, family.hits, family.misses) == (1, 15, 1)


def test_too_little_memory_to_measure_still_runs(start):
    client = start("--max-memory", "16MiB").client
    result = client.run([conv()], {"x": noise(1, 8, 300, 300), "w": noise(8, 8, 1, 1)})
    assert result.cache.misses_by_reason["unmeasured"] >= 1


def tactic(name, *seconds, **script):
    return {"op": "conv2d", "name": name, "seconds": seconds, **script}


def run_on_test_device(start, tmp_path, *tactics, **settings):
    server = start(*device_flags(tmp_path, tactics, **settings))
    result = server.client.run([conv()], conv_feeds(), device="test")
    expected = server.client.run([conv()], conv_feeds(), reference=True)
    np.testing.assert_allclose(result["y"], expected["y"], atol=1e-5)
    stats = server.client.cache_stats()
    assert server.stop() == 0
    return result, stats


def test_fastest_tactic_wins_despite_one_slow_sample(start, tmp_path):
    for position, kind in ((1, OneShot), (2, KServe), (3, OneShot)):
        spiky = [1.0] * 20
        spiky[position] = 500.0
        tactics = tactic("steady", 1.5), tactic("spiky", *spiky), tactic("slow", 9.0)
        server = start(*device_flags(tmp_path, tactics, fingerprint=str(position)))
        assert misses(server, kind=kind, device="test") == 1
        result = server.client.run([conv()], conv_feeds(), device="test")
        assert result.tactics == ["test/spiky"]


@pytest.mark.parametrize("fault", ["wrong", "idle", "prepare", "run"])
def test_faulty_tactic_never_wins(start, tmp_path, fault):
    tactics = tactic("faulty", 1.0, fault=fault), tactic("sound", 5.0)
    for missed in (1, 0):
        result, _ = run_on_test_device(start, tmp_path, *tactics)
        assert (result.tactics, result.cache.misses) == (["test/sound"], missed)


def test_with_every_tactic_faulty_the_cpu_runs_it(start, tmp_path):
    result, _ = run_on_test_device(start, tmp_path, tactic("faulty", 1.0, fault="wrong"))
    assert "op 0 (conv2d)" in result.fallbacks


def test_upgrade_measures_what_it_touched_and_rollback_nothing(start, tmp_path):
    old = tactic("a", 2.0), tactic("b", 3.0, version="1.0")
    new = tactic("a", 2.0), tactic("b", 1.0, version="1.1")
    assert run_on_test_device(start, tmp_path, *old)[0].tactics == ["test/a"]
    result, stats = run_on_test_device(start, tmp_path, *new)
    assert (result.tactics, stats.misses_by_reason, stats.measurements) == (
        ["test/b"],
        {"stale": 1},
        1,
    )
    result, stats = run_on_test_device(start, tmp_path, *old)
    assert (result.tactics, stats.misses) == (["test/a"], 0)


def test_entries_of_another_thread_count_are_kept_but_not_used(start):
    for threads, missed in (("1", 1), ("2", 1), ("1", 0)):
        server = start("--threads", threads)
        server.client.run([conv()], conv_feeds())
        family = server.client.cache_stats().families["conv_forward"]
        assert (family.size, family.misses) == (1, missed)
        server.stop()


@both_protocols
@pytest.mark.parametrize(
    ("device", "library"), [({"fingerprint": "another"}, {}), ({}, {"version": "2"})]
)
def test_winner_of_another_device_or_version_is_checked_before_it_runs(
    start, tmp_path, kind, device, library
):
    sound = tactic("a", 2.0), tactic("b", 1.0)
    assert run_on_test_device(start, tmp_path, *sound)[0].tactics == ["test/b"]
    spoiled = tactic("a", 2.0), tactic("b", 1.0, fault="wrong", **library)
    for tuning in ("frozen", "blocking"):
        with start("--tuning", tuning, *device_flags(tmp_path, spoiled, **device)) as server:
            assert misses(server, kind=kind, device="test") == 1
    result, stats = run_on_test_device(start, tmp_path, *sound)
    assert (result.tactics, stats.measurements) == (["test/b"], 0)
