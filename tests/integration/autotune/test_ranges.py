"""One cache entry serves a range of sizes, in every feature that reads the cache."""

import numpy as np
import onnx
import pytest

from tests.support.cache import exported, import_text, measurements, run, two_tactics
from tests.support.common import Code, binary, conv, conv_feeds, noise, refused, wait_until
from tests.support.harness.server import Server
from tests.support.onnx_cases import save_model

# A side of 32 gives 900 outputs, so its entry covers those from 637 to 1272.
TUNED, COVERED, OUTSIDE = 32, range(28, 38), (27, 38)


def problem(side):
    return f"conv2d Input=float32[1,8,{side},{side}] Filter=float32[8,8,3,3]"


def outcome(server, side):
    result = run(server, side)
    return result.tactics, result.cache.misses


@pytest.fixture
def flags(tmp_path):
    return two_tactics(tmp_path, a=2, b=1)


@pytest.fixture
def tuned(start, flags):
    server = start(*flags, "--tuning=blocking")
    run(server, TUNED)
    return server


def test_counts_keep_their_meaning(start):
    client = start("--tuning=blocking").client
    model = client.load([conv()], constants={"w": noise(8, 3, 3, 3)})
    for side in (224, 224, 128):
        model.run({"x": noise(1, 3, side, side)})
    family = client.cache_stats().families["conv_forward"]
    assert (family.size, family.hits, family.misses) == (2, 1, 2)


@pytest.mark.parametrize("mode", ["blocking", "background", "frozen"])
def test_entry_covers_a_factor_of_two_in_work_after_a_restart(tuned, start, flags, mode):
    assert tuned.stop() == 0
    server = start(*flags, "--tuning", mode)
    assert [outcome(server, side) for side in COVERED] == [(["test/b"], 0)] * len(COVERED)
    assert (measurements(server), server.client.cache_stats().size) == (0, 1)
    assert [outcome(server, side) for side in OUTSIDE] == [(["test/b"], 1)] * 2


def test_background_tuning_measures_a_few_of_many_shapes(start, flags):
    server = start(*flags)
    sides = range(10, 60)
    for side in sides:
        run(server, side)
    wait_until(lambda: server.client.cache_stats().pending_problems == 0)
    wait_until(lambda: all(outcome(server, side) == (["test/b"], 0) for side in sides))
    stats = server.client.cache_stats()
    # The work spans a factor of 51, and entries lie at least a factor of 1.41 apart.
    assert 6 <= stats.size <= 12
    assert (stats.measurements, stats.pending_problems) == (2 * stats.size, 0)


def test_fixed_shapes_keep_entries_of_their_own(tuned, tmp_path):
    node = onnx.helper.make_node("Conv", ["x", "w"], ["y"])
    for free, misses in ((True, 0), (False, 1)):
        feeds = conv_feeds(TUNED + 1)
        path = save_model(tmp_path / "conv.onnx", [node], feeds, ["y"], free=free)
        assert tuned.client.load(path, device="test").run(feeds).cache.misses == misses


def test_export_carries_the_range(tuned, flags, tmp_path):
    text = exported(tuned, tmp_path)
    with Server(tmp_path / "other", *flags, "--tuning=blocking") as other:
        import_text(other, tmp_path, text)
        assert outcome(other, COVERED[0]) == (["test/b"], 0)


@pytest.mark.parametrize("by_entry", [False, True])
def test_rules_hold_throughout_the_range(tuned, by_entry):
    client = tuned.client
    (entry,) = client.cache_entries(family="conv_forward")
    where = {"problem": entry.id} if by_entry else {}
    assert outcome(tuned, COVERED[0]) == (["test/b"], 0)
    client.ban("test/b", reason="is wrong", **where)
    assert [outcome(tuned, side) for side in COVERED[:2]] == [(["test/a"], 0)] * 2
    explanation = client.explain(problem(COVERED[0]), device="test")
    assert explanation.winner == "test/a"
    assert [x.tactic for x in explanation.candidates if "is wrong" in x.verdict] == ["test/b"]
    assert run(tuned, 100).tactics == ["test/b" if by_entry else "test/a"]
    client.ban("test/a", reason="is wrong too", **where)
    with refused(Code.FAILED_PRECONDITION, "is wrong too"):
        run(tuned, COVERED[-1])


def test_explain_names_the_entry_that_covers_a_problem(tuned):
    (entry,) = tuned.client.cache_entries(family="conv_forward")
    covered, outside = (
        tuned.client.explain(problem(side), device="test") for side in (COVERED[0], OUTSIDE[0])
    )
    assert [x.seconds for x in covered.candidates] == [1, 2]
    assert (covered.winner, entry.problem in covered.why) == ("test/b", True)
    assert not any(x.measured for x in outside.candidates)


def test_hot_shape_warms_the_whole_model_for_other_shapes(start, flags):
    def load(server):
        return server.client.load([conv()], constants={"w": noise(8, 8, 3, 3)}, device="test")

    server = start(*flags, "--tuning=blocking")
    load(server).run({"x": noise(1, 8, TUNED, TUNED)})
    assert server.stop() == 0
    server = start(*flags)
    model = load(server)
    [warmed] = server.client.cache_stats().models
    result = model.run({"x": np.ones((1, 8, COVERED[0], COVERED[-1]), np.float32)})
    [used] = server.client.cache_stats().models
    assert (result.tactics, result.cache.misses) == (["test/b"], 0)
    assert (warmed.compilations, used.compilations, used.bindings) == (1, 1, 2)


def test_a_shape_too_small_for_an_algorithm_is_no_guide_to_one_that_is_large_enough(start):
    def tactics(server, rows):
        constants = {"w": noise(1024, 1024)}
        model = server.client.load([binary("matmul_v2")], constants=constants)
        return model.run({"x": noise(rows, 1024)}).tactics

    default = tactics(start("--tuning=off"), 120)
    if default[0].startswith("simd/matmul"):
        pytest.skip("this CPU has one algorithm for both sizes")
    tuner = start("--tuning=blocking")
    assert tactics(tuner, 15) != default
    assert tuner.stop() == 0
    assert tactics(start("--tuning=frozen"), 120) == default
