"""The Bench RPC, through the Python client and the command."""

import csv
import dataclasses
import json
import shlex
import subprocess

import pytest

import opserve
from tests.support.common import (
    ROOT,
    Code,
    command,
    command_json,
    conv,
    device_flags,
    noise,
    refused,
    unary,
    wait_until,
)
from tests.support.harness.server import BUILD

CONV = "conv2d Input=float32[1,16,6,6] Filter=const:float32[16,16,3,3] paddings=[1,1] | relu"
SHUFFLE = "shuffle X=float32[2,6,4,4] group=2"
PROBLEMS = ROOT / "bench/problems"


@pytest.fixture
def scripted(start, tmp_path):
    """Starts a server with a test device, whose kernels are shuffles unless they say otherwise."""

    def with_kernels(*kernels, **settings):
        kernels = [{"op": "shuffle"} | kernel for kernel in kernels]
        return start(*device_flags(tmp_path, kernels, **settings))

    return with_kernels


def statuses(report):
    return {case.tactic: case.status for case in report.cases}


@pytest.mark.parametrize("name", sorted(x.stem for x in PROBLEMS.glob("awkward/*")))
def test_every_tactic_passes_on_awkward_shapes(client, name):
    report = client.bench(PROBLEMS / f"awkward/{name}.txt")
    assert [case for case in report.cases if case.status == "FAILED"] == []
    assert report.passed > report.skipped + report.unimplemented
    assert all("empty" in case.reason for case in report.cases if case.status == "SKIPPED")


def test_the_other_problem_files_are_well_formed(client):
    files = sorted({*PROBLEMS.rglob("*.txt")} - {*PROBLEMS.glob("awkward/*")})
    report = client.bench(files, tactics="no such tactic")
    assert len(files) > 5
    assert {case.status for case in report.cases} == {"SKIPPED"}


def test_every_layout_is_checked_within_the_stated_bound(client):
    report = client.bench(CONV)
    assert {case.status for case in report.cases} == {"PASSED"}
    for layout in ("nhwc", "nChw8c"):
        assert any(layout in case.tactic for case in report.cases)
    for case in report.cases:
        assert 0 < case.check.error <= case.check.bound == 5e-5
        assert case.check.elements == 16 * 6 * 6
        assert case.timing is None


@pytest.mark.parametrize(
    "problem",
    [
        "lookup_table_v2 W=float32[5,3] Ids=int64[40]",
        "gather X=int8[3,7] Index=int32[20] axis=1",
        "pad X=float16[3,4] paddings=[1,2,0,3] mode=reflect",
        "elementwise_div X=float32[9,33] Y=float32[33]",
        "equal X=int64[50] Y=int64[50]",
        "cast X=float32[99] out_dtype=2",
        "split X=float32[2,6] axis=1 num=3",
        "reduce_sum X=float32[3,5,7] dim=[0,2]",
        "layer_norm X=float32[3,37] Scale=const:float32[37] Bias=const:float32[37]",
        "bilinear_interp_v2 X=float32[1,8,3,3] OutSize=int32[2]{7,5}",
        "quantize_affine X=float32[65] Scale=const:float32[] ZeroPoint=const:int8[]",
        "matmul_integer X=uint8[5,37] Y=const:int8[37,19]",
        "conv_integer Input=uint8[1,16,9,9] Filter=const:int8[20,16,3,3]",
        "conv_integer Input=int8[1,24,9,9] Filter=const:int8[24,1,3,3] groups=24",
        "quantized_add X=uint8[99] Y=uint8[99] x_factor=0.4 y_factor=0.7 offset=-3",
        "pool2d X=int8[1,40,9,9] pooling_type=max ksize=[3,3]",
        "blockwise_matmul X=float32[3,64] Y=const:uint8[20,32] Scale=const:float32[2,20]"
        " ZeroPoint=const:float32[] block_size=32 bits=4 packed=true trans_y=true",
        "conv2d Input=float32[1,16,1,999] Filter=const:float32[24,16,1,7] paddings=[0,3]",
    ],
)
def test_one_driver_serves_other_ops(client, problem):
    report = client.bench(problem)
    assert report.passed > 0
    assert report.failed == report.skipped == 0, report.cases


def test_a_planted_wrong_kernel_is_caught(scripted):
    server = scripted(
        {"op": "conv2d", "name": "good"},
        {"op": "conv2d", "name": "slightly_wrong", "fault": "wrong"},
        {"op": "conv2d", "name": "writes_nothing", "fault": "idle"},
        {"op": "conv2d", "name": "refuses", "fault": "prepare"},
    )
    problem = CONV.removesuffix(" | relu")
    report = server.client.bench(problem, device="test")
    good, wrong, idle, refuses = report.cases
    assert [case.status for case in report.cases] == ["PASSED", "FAILED", "FAILED", "FAILED"]
    assert (report.device, report.passed, report.failed) == ("test:0", 1, 3)
    assert good.check.error == 0
    (mismatch,) = wrong.check.mismatches
    assert mismatch.index == (0, 0, 0, 0)
    assert float(mismatch.actual) - float(mismatch.expected) == pytest.approx(0.01, abs=1e-5)
    assert idle.check.mismatch_count == 16 * 6 * 6
    assert [x.index for x in idle.check.mismatches] == [(0, 0, i // 6, i % 6) for i in range(10)]
    assert "a scripted fault" in refuses.reason

    table = command(server, "bench", "--device=test", problem, status=1).stdout
    assert "4 cases on test:0" in table
    assert "1 PASSED, 3 FAILED" in table
    seen = f"output 0 [0,0,0,0] is {mismatch.actual}, expected {mismatch.expected}"
    line = table.partition(seen + "\n    reproduce: ")[2].splitlines()[0]
    again = subprocess.run(
        ["sh", "-c", f"{BUILD}/bin/{line}"], capture_output=True, text=True, check=False
    )
    assert again.returncode == 1
    assert seen in again.stdout
    assert "1 cases" in again.stdout


def test_cases_that_prove_nothing_do_not_pass(scripted):
    server = scripted({"name": "a"})

    def only(problem, **options):
        (case,) = server.client.bench(problem, **options).cases
        return case.status, case.reason

    status, reason = only("relu X=float32[9] | linear(0,0)")
    assert (status, "only zeros" in reason) == ("SKIPPED", True)
    assert only("shuffle X=float32[0,4] group=2")[0] == "SKIPPED"
    assert only("reshape2 X=float32[2,3] shape=[6]")[0] == "SKIPPED"
    assert only("softmax X=float64[3]") == ("UNIMPLEMENTED", "only the reference kernel takes it")
    assert only(CONV, device="test") == ("UNIMPLEMENTED", "no tactic of test:0 takes it")
    status, reason = only("relu X=float32[1000000,1000000]")
    assert (status, "--max-memory" in reason) == ("SKIPPED", True)


def test_tactics_are_chosen_by_a_part_of_their_id_or_by_backend(scripted):
    client = scripted({"name": "a"}, {"name": "ab"}, {"name": "c"}).client
    assert list(statuses(client.bench(SHUFFLE, device="test", tactics="/a"))) == [
        "test/a",
        "test/ab",
    ]
    assert list(statuses(client.bench(SHUFFLE, device="test", tactics="test/a"))) == ["test/a"]
    assert all(x.startswith("onednn/") for x in statuses(client.bench(SHUFFLE, backend="ONEDNN")))


def test_performance_mode_reports_the_devices_own_times_and_peak(scripted):
    client = scripted(
        {"name": "a", "seconds": [9e-6, 4e-6, 1e-6, 2e-6]},  # The first run warms up.
        {"op": "relu", "name": "copy", "seconds": [0.5e-6]},
    ).client
    (case,) = client.bench(SHUFFLE, device="test", mode="performance", repeats=3).cases
    moved = 2 * 2 * 6 * 4 * 4 * 4
    assert case.check is None
    assert case.timing == opserve.BenchTiming(
        3, 1e-6, 2e-6, "GB/s", pytest.approx(moved / 1e3), pytest.approx(moved / 0.5e3)
    )


def test_timing_goes_on_until_both_the_time_and_the_count_are_met(client):
    def run(**settings):
        report = client.bench(SHUFFLE, mode="both", tactics="layout=plain", **settings)
        return report.cases[0].timing.repeats, report.seconds

    assert run(case_seconds=1e-9, min_repeats=37)[0] == 37
    assert run(case_seconds=0.1, min_repeats=1)[1] >= 0.1


def test_products_are_counted_in_flops_beside_the_peak(client):
    report = client.bench("matmul_v2 X=float32[2,8,16] Y=float32[16,32]", mode="both", repeats=2)
    for timing in (case.timing for case in report.cases):
        assert timing.unit == "GFLOP/s"
        assert timing.rate * 1e9 * timing.min_seconds == pytest.approx(2 * 2 * 8 * 16 * 32)
        assert timing.peak > 0


def test_the_budget_cuts_a_run_short(client):
    report = client.bench([SHUFFLE] * 3, mode="performance", case_seconds=60, budget_seconds=0.2)
    assert report.out_of_time
    assert report.seconds < 30
    assert (report.cases[-1].status, report.cases[-1].reason) == (
        "SKIPPED",
        "the time budget is spent (--budget)",
    )


def test_a_cancelled_run_frees_its_worker(scripted, tmp_path):
    log = tmp_path / "runs"
    server = scripted({"name": "a", "log": str(log)})
    words = ["bench", "--device=test", "--mode=performance", "--case-seconds=500", SHUFFLE]
    with subprocess.Popen([BUILD / "bin/opserve", "--server", server.address, *words]) as process:
        wait_until(log.exists)
        process.terminate()
    assert server.client.bench(SHUFFLE, device="test", timeout=30).passed == 1
    with refused(Code.DEADLINE_EXCEEDED):
        server.client.bench(SHUFFLE, mode="performance", case_seconds=500, timeout=0.2)
    assert server.client.bench(SHUFFLE, timeout=30).failed == 0


@pytest.mark.parametrize("tuning", ["blocking", "background"])
def test_a_model_is_benched_and_the_cache_stays_as_it_was(start, tuning):
    client = start("--tuning", tuning).client
    ops = [conv(out="c", paddings=[1, 1]), unary("relu", "c", "r"), unary("softmax", "r")]
    model = client.load(ops, constants={"w": noise(8, 8, 3, 3)})
    feeds = {"x": noise(1, 8, 6, 6)}
    before = client.cache_stats()
    report = client.bench(SHUFFLE, model=model, feeds=feeds, mode="both", repeats=1)
    assert report.passed == len(report.cases)
    assert {case.problem.split()[0] for case in report.cases} >= {"shuffle", "conv2d", "softmax"}
    assert any("| relu" in case.problem for case in report.cases)
    # The run that finds the problems has a plan, which is apart from the tuned ones.
    after = dataclasses.replace(client.cache_stats(), plans=before.plans, models=before.models)
    assert after == before
    assert model.run(feeds).cache.hits == 0


def test_the_command_takes_files_and_models_and_prints_json_and_csv(server, tmp_path):
    file = tmp_path / "my problems.txt"
    file.write_bytes(f"\ufeff# Two.\r\n\r\n{SHUFFLE}  # One\r\n\t{CONV}".encode())
    report = command_json(server, "bench", file)
    assert report["summary"]["passed"] == len(report["cases"]) > 4
    run = command(server, "bench", file, "--csv", "--mode=both", "--repeats=2")
    rows = list(csv.DictReader(run.stdout.splitlines()))
    assert [(row["problem"], row["tactic"]) for row in rows] == [
        (case["problem"], case["tactic"]) for case in report["cases"]
    ]
    assert all(float(row["rate"]) > 0 and row["repeats"] == "2" for row in rows)
    assert rows[-1]["problem"] in shlex.split(rows[-1]["reproduce"])
    assert f"{len(rows)} PASSED" in run.stderr

    graph = ROOT / "examples/conv_relu.json"
    report = command_json(server, "bench", graph, "--shape=x=1,8,5,5", "--shape=w=8,8,3,3")
    assert report["summary"]["passed"] > 0
    assert "--shape x=" in command(server, "bench", graph, status=1).stderr


def test_bad_settings_are_refused(server, tmp_path):
    client = server.client
    with refused(Code.INVALID_ARGUMENT, "mode is 'fast'"):
        client.bench(SHUFFLE, mode="fast")
    with refused(Code.OUT_OF_RANGE, "repeats is -1"):
        client.bench(SHUFFLE, repeats=-1)
    with refused(Code.OUT_OF_RANGE, "budget_seconds is nan"):
        client.bench(SHUFFLE, budget_seconds=float("nan"))
    with refused(Code.INVALID_ARGUMENT, "neither a problem nor a model"):
        client.bench("# Nothing.")
    with refused(Code.NOT_FOUND, "'absent'"):
        client.bench(model="absent")
    file = tmp_path / "bad.txt"
    file.write_text(f"{SHUFFLE}\n\n{SHUFFLE} axis=x\n")
    run = command(server, "bench", file, status=1)
    assert "bad.txt', line 3, column 36 ('axis=x')" in run.stderr
    assert run.stdout == ""
    assert "in quotes" in command(server, "bench", *SHUFFLE.split(), status=1).stderr


def test_a_profile_shows_each_step_and_writes_a_trace(scripted, tmp_path):
    server = scripted(
        {"op": "conv2d", "name": "slow", "seconds": [6e-3]},
        {"op": "conv2d", "name": "fast", "seconds": [3e-3]},
        {"op": "softmax", "name": "only", "seconds": [1e-3]},
    )
    ops = [conv(out="c"), unary("softmax", "c")]
    server.client.load(ops, name="net", constants={"w": noise(8, 8, 3, 3)}, device="test")
    trace = tmp_path / "trace.json"
    words = ["profile", "net", "--shape=1,8,6,6", "--repeats=2", "--trace", trace]
    steps = [step for step in command_json(server, *words)["steps"] if step["tactic"]]
    assert [(x["tactic"], x["runner_up"], x["runner_up_ratio"], x["share"]) for x in steps] == [
        ("test/fast", "test/slow", pytest.approx(2), pytest.approx(0.75)),
        ("test/only", "", 0, pytest.approx(0.25)),
    ]

    open_slices, slices = [], []
    for event in json.loads(trace.read_text())["traceEvents"]:
        if event["ph"] == "B":
            open_slices.append(event)
        elif event["ph"] == "E":
            begin = open_slices.pop()
            slices.append((begin["name"], round(event["ts"] - begin["ts"])))
    one_run = [("upload", 0), ("conv2d", 3000), ("softmax", 1000), ("download", 0), ("run", 4000)]
    assert (slices, open_slices) == (one_run * 2, [])

    table = command(server, *words).stdout
    assert all(part in table for part in ("75.0%", "test/fast", "2.00x test/slow", str(trace)))
    rows = list(csv.DictReader(command(server, *words, "--csv").stdout.splitlines()))
    assert [row["problem"] for row in rows if row["tactic"]] == [x["problem"] for x in steps]
