"""max_error: what it chooses, how the choice is kept, and what happens when it is exceeded."""

import json
import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import opserve
from tests.support.cache import entries_of, exported, import_text
from tests.support.common import (
    SANITIZED,
    Code,
    binary,
    command,
    noise,
    refused,
    timed_report,
    unary,
    wait_until,
)
from tests.support.harness.cache_records import export_text, sealed
from tests.support.harness.compare import relative_error
from tests.support.harness.server import Server

# Reading the weights takes nearly all the time, so half the bytes win on any CPU.
WIDTH = 1536
OPS = [binary("matmul_v2", "x", "a", "h"), binary("matmul_v2", "h", "b", "y")]
WEIGHTS = {"a": noise(WIDTH, WIDTH, seed=1), "b": noise(WIDTH, WIDTH, seed=2)}
APPROXIMATE = ("simd/int16_", "simd/half_weights_", "simd/int8_")
SAMPLES = [{"x": noise(4, WIDTH, seed=seed)} for seed in (3, 4)]
NEEDS_FAST_HALF_WEIGHTS = pytest.mark.skipif(
    SANITIZED, reason="under a sanitizer, float16 weights are no faster"
)


def with_fair_timings(server):
    if SANITIZED:
        server.client.ban("onednn/*", reason="a sanitizer slows only our own kernels")
    return server


def load(server, max_error=0.01, weights=WEIGHTS, **options):
    return with_fair_timings(server).client.load(
        OPS, constants=weights, max_error=max_error, **options
    )


def error_of(result, x, weights=WEIGHTS):
    return relative_error(result["y"], x.astype(np.float64) @ weights["a"] @ weights["b"])


def rounded(result):
    return [tactic.startswith(APPROXIMATE) for tactic in result.tactics]


def allow_only(server, kind):
    for prefix in set(APPROXIMATE) - {f"simd/{kind}_"}:
        server.client.ban(prefix + "*", reason="a test")
    return with_fair_timings(server)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """A server that has chosen for the model, and its export."""
    folder = tmp_path_factory.mktemp("budget")
    with Server(folder) as server:
        model = load(server, name="dense")
        before = model.run(SAMPLES[0])
        report = model.tune(SAMPLES)
        yield server, model, before, report, exported(server, folder)


def test_model_is_exact_until_tuned_and_then_reports_what_it_measured(tuned):
    _, model, before, report, _ = tuned
    assert (before.approximate, rounded(before)) == (False, [False, False])
    results = [model.run(feeds) for feeds in SAMPLES]
    assert all(x.approximate and all(rounded(x)) for x in results)
    errors = [error_of(x, feeds["x"]) for x, feeds in zip(results, SAMPLES, strict=True)]
    assert report.error == pytest.approx(max(errors), rel=0.02)
    assert 1e-5 < report.error < 0.01 / 3
    assert report.speedup == report.seconds_before / report.seconds_after > 1
    assert pickle.loads(pickle.dumps(report)).speedup == report.speedup


def test_without_that_budget_nothing_changes(tuned):
    server, model, *_ = tuned
    plain = load(server, None)
    for result in (
        plain.run(SAMPLES[0]),
        model.run(SAMPLES[0], max_error=0),
        model.run(SAMPLES[0], max_error=0.001),
    ):
        assert not result.approximate
        assert error_of(result, SAMPLES[0]["x"]) < 1e-5
    assert plain.run(SAMPLES[0], max_error=0.01).approximate


@pytest.mark.parametrize("rows", [1, 7, 200])
def test_rows_of_any_size_neither_clip_nor_affect_each_other(tuned, rows):
    model = tuned[1]
    x = noise(rows, WIDTH, seed=rows) * np.logspace(-25, 25, rows, dtype=np.float32)[:, None]
    x[:, 5] *= 1000
    actual = model.run({"x": x})["y"]
    for row in range(0, rows, 3):
        assert error_of({"y": actual[row]}, x[row]) < 0.01
    np.testing.assert_array_equal(model.run({"x": x[:1]})["y"], actual[:1])


def test_choice_is_exported_and_survives_a_restart_without_data_or_handle(tuned, start, tmp_path):
    _, model, _, report, text = tuned
    assert not any(model.handle in x for x in text.splitlines() if "hot_shape" not in x)
    first = start()
    import_text(first, tmp_path, text)
    assert sum(x["family"] == "budget" for x in entries_of(first, tmp_path)) == 1
    first.stop()
    frozen = start("--tuning", "frozen")
    again = load(frozen)
    np.testing.assert_array_equal(again.run(SAMPLES[0])["y"], model.run(SAMPLES[0])["y"])
    assert again.tune(SAMPLES).speedup == report.speedup
    assert frozen.client.cache_stats().measurements == 0


@pytest.mark.parametrize("pin_has_rivals", [True, False])
def test_rules_bind_it(tuned, start, tmp_path, pin_has_rivals):
    server = start()
    if not pin_has_rivals:
        server.client.ban("onednn/*", reason="a test")
    import_text(server, tmp_path, tuned[-1])
    model = load(server)
    bans = [prefix + "*" for prefix in APPROXIMATE]
    for add, tactics in ((server.client.ban, bans), (server.client.pin, ["simd/matmul*"])):
        rules = [add(tactic, reason="a test") for tactic in tactics]
        assert error_of(model.run(SAMPLES[0]), SAMPLES[0]["x"]) < 1e-5
        for rule in rules:
            server.client.remove_rule(rule.id)
        assert all(rounded(model.run(SAMPLES[0])))


def test_profile_and_explain_show_it(tuned):
    server, model, *_ = tuned
    step = model.run(SAMPLES[0], profile=True).steps[0]
    assert step.tactic.startswith(APPROXIMATE)
    assert server.client.explain(step.problem).winner == step.tactic


@pytest.mark.parametrize(
    ("kind", "budget"),
    [pytest.param("half_weights", 0.01, marks=NEEDS_FAST_HALF_WEIGHTS), ("int8", 0.3)],
)
def test_each_kind_is_chosen_within_its_budget_and_kept(start, kind, budget):
    server = allow_only(start(), kind)
    assert load(server, budget).tune(SAMPLES).error < budget / 3
    server.stop()
    model = load(start("--tuning", "frozen"), budget)
    x = noise(5, WIDTH, seed=11) * np.logspace(-20, 20, 5, dtype=np.float32)[:, None]
    result = model.run({"x": x})
    assert all(tactic.startswith(f"simd/{kind}_") for tactic in result.tactics)
    for actual, row in zip(result["y"], x, strict=True):
        assert 1e-5 < error_of({"y": actual}, row) < budget / 3


def test_int8_is_not_chosen_under_a_tight_budget(start):
    assert not load(allow_only(start(), "int8")).tune(SAMPLES).approximate


@NEEDS_FAST_HALF_WEIGHTS
def test_weights_that_float16_cannot_hold_stay_exact(start):
    weights = WEIGHTS | {"a": WEIGHTS["a"] * 1e6}
    model = load(allow_only(start(), "half_weights"), weights=weights)
    model.tune(SAMPLES)
    assert rounded(model.run(SAMPLES[0])) == [False, True]


def cancelling_weights():
    """The second product takes the difference of two nearly equal halves of the first."""
    half = noise(WIDTH, WIDTH // 2, seed=5)
    other = half.copy()
    other[: WIDTH // 2] = noise(WIDTH // 2, WIDTH // 2, seed=6)
    second = noise(WIDTH // 2, WIDTH, seed=7)
    return {"a": np.hstack([half, other]), "b": np.vstack([second, -second])}


@pytest.mark.parametrize("mode", ["background", "frozen"])
def test_request_that_is_over_the_budget_withdraws_the_choice(start, mode):
    weights = cancelling_weights()
    server = allow_only(start(), "int16")
    load(server, weights=weights).tune(SAMPLES)
    server.stop()
    server = start("--tuning", mode)
    model = load(server, weights=weights, name="m")

    def stats():
        return server.client.cache_stats().models[0]

    assert model.run(SAMPLES[0]).approximate
    wait_until(lambda: stats().error_checks == 1)
    assert 0 < server.metrics()['opserve_model_observed_error{model="m"}'] < 0.01
    x = noise(4, WIDTH, seed=8)
    x[:, : WIDTH // 2] *= 1e-3
    assert error_of(model.run({"x": x}), x, weights) > 0.01
    wait_until(lambda: stats().budget_violations == 1)
    assert stats().observed_error > 0.01
    assert error_of(model.run({"x": x}), x, weights) < 0.01
    assert "runs exactly until it is tuned again" in server.log()
    if mode == "background":
        server.stop()
        model = load(start(), weights=weights)
        assert not model.run(SAMPLES[0]).approximate
        assert model.tune(SAMPLES).approximate


def test_op_that_would_exceed_the_budget_stays_exact(start):
    weights = cancelling_weights() | {"c": noise(WIDTH, WIDTH, seed=9)}
    x = noise(4, WIDTH)
    x[:, : WIDTH // 2] *= 1e-2
    ops = [*OPS, binary("matmul_v2", "y", "c", "z")]
    model = allow_only(start(), "int16").client.load(ops, constants=weights, max_error=0.01)
    assert model.tune({"x": x}).error < 0.01 / 3
    assert rounded(model.run({"x": x}))[1:] == [False, True]


def test_damaged_choice_is_ignored(tuned, start, tmp_path):
    (entry,) = (x for x in map(json.loads, tuned[-1].splitlines()) if x.get("family") == "budget")
    for row in entry["measurements"]:
        row["tactic"] = row["tactic"].replace("math=by_op", "math=int3")
    server = start()
    import_text(server, tmp_path, export_text(sealed(entry)))
    assert not load(server).run(SAMPLES[0]).approximate


def test_model_that_cannot_be_judged_is_refused(client):
    small = {"w": noise(32, 32)}
    product = binary("matmul_v2", out="p")
    with refused(Code.INVALID_ARGUMENT, "max_error", "'y'", "arg_max", "fetch"):
        client.load([product, unary("arg_max", "p", axis=1)], constants=small, max_error=0.01)
    model = client.load([product], constants=small, max_error=0.01)
    with refused(Code.INVALID_ARGUMENT, "'p'", "zero", "real inputs"):
        model.tune({"x": np.zeros((2, 32), np.float32)})
    with refused(Code.INVALID_ARGUMENT, "at least one"):
        model.tune([])
    with refused(Code.INVALID_ARGUMENT, "at most 64"):
        model.tune([{"x": noise(2, 32)}] * 65)
    with refused(Code.INVALID_ARGUMENT, "no float output"):
        client.load([unary("abs")], max_error=0.01).tune({"x": np.int64([1])})
    with refused(Code.INVALID_ARGUMENT, "precision"):
        model.run({"x": noise(2, 32)}, precision="float16")
    for bad in (-0.1, 1, np.nan):
        with refused(Code.INVALID_ARGUMENT, "max_error is", "0.01"):
            client.load([product], constants=small, max_error=bad)


def save_onnx(folder):
    text = f"g (float[n, {WIDTH}] x) => (y) {{ h = MatMul(x, a) r = Relu(h) y = MatMul(r, b) }}"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in WEIGHTS.items())
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    folder.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def test_configuration_and_command_against_onnxruntime(start, tmp_path):
    file = save_onnx(tmp_path / "models/dense/1")
    config = 'parameters { key: "max_error" value { string_value: "%s" } }'
    (tmp_path / "models/dense/config.pbtxt").write_text(config % "1%")
    with pytest.raises(RuntimeError, match="max_error is '1%'"):
        start("--model-repository", tmp_path / "models")
    (tmp_path / "models/dense/config.pbtxt").write_text(config % "0.01")
    server = with_fair_timings(start("--model-repository", tmp_path / "models"))
    for i, feeds in enumerate(SAMPLES):
        np.savez(tmp_path / f"{i}.npz", **feeds)
    samples = ("--sample", tmp_path / "0.npz", "--sample", tmp_path / "1.npz")
    text = command(server, "tune", "dense", *samples).stdout
    assert "times as fast" in text
    assert "largest error on the samples" in text
    assert "ERROR CHECKS" in command(server, "cache", "stats").stdout
    feeds = {"x": noise(9, WIDTH, seed=10)}
    (expected,) = onnxruntime.InferenceSession(file).run(None, feeds)
    assert 1e-5 < relative_error(server.client.model("dense").run(feeds)["y"], expected) < 0.01
    for budget, approximate in (("0.01", True), ("0", False)):
        text = command(server, "run", file, "-i", tmp_path / "0.npz", "--max-error", budget).stdout
        assert ("approximate" in text) == approximate


def test_sequence_stays_exact(tuned):
    with tuned[1].sequence({"x": "y"}, SAMPLES[0]) as sequence:
        assert error_of(sequence.run({}, fetch="y"), SAMPLES[0]["x"]) < 1e-5


def test_tuning_without_a_budget_reports_its_gain(client):
    model = client.load([binary("matmul_v2")], constants={"w": noise(64, 64)})
    report = timed_report(model, {"x": noise(8, 64)})
    assert isinstance(report, opserve.TuneReport)
    assert (report.error, report.approximate) == (0, False)
    assert report.seconds_before >= report.seconds_after > 0
