"""The op cases on every backend, where the GPU's providers place whole models, and the bundle's
command. The stand-in GPU is tests/support/device/stand_in_module.cc."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.gpu import sanitizer
from tests.gpu.machine import gpu_environment, why_no_gpu
from tests.gpu.model_checks import expect_fast_path
from tests.gpu.op_cases import CASES
from tests.gpu.op_checks import MODES, TARGETS, MismatchError, Target, check_case
from tests.gpu.report import Report, SkipError
from tests.gpu.servers import Servers
from tests.integration.devices.gpu_comparison import module_flags
from tests.support.common import Code, device_flags, noise, refused, unary, wait_until
from tests.support.harness.server import Server
from tests.zoo.inputs import tokens


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """A server that sees this machine's GPU, if it has one."""
    with Server(
        tmp_path_factory.mktemp("gpu"), "--tuning", "blocking", env=gpu_environment()
    ) as server:
        yield server
        assert "is excluded from" not in server.log(), "a tactic gave a wrong result"


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    flags = module_flags("opserve_stand_in_gpu")
    with Server(tmp_path_factory.mktemp("stand_in"), "--tuning", "off", *flags) as server:
        yield server


@pytest.mark.parametrize("target", TARGETS, ids=lambda x: x.name)
def test_op_cases(machine, subtests, target):
    if target.device == "gpu" and (reason := why_no_gpu(machine.client)):
        pytest.skip(reason)
    for case in CASES:
        for mode in target.modes:
            with subtests.test(f"{case.name} in {mode.name}"):
                check_case(machine.client, case, target, mode)


@pytest.mark.parametrize("case", CASES, ids=lambda x: x.name)
def test_op_case_has_gpu_tactics_in_every_mode(stand_in, case):
    for mode in MODES:
        check_case(stand_in.client, case, Target("gpu"), mode)


def test_cuda_module_loads_without_a_gpu(start):
    client = start(
        *module_flags("opserve_cuda"), env=gpu_environment() | {"CUDA_VISIBLE_DEVICES": ""}
    ).client
    feeds = {"x": np.float32([-1])}
    assert client.run([unary("abs")], feeds)["y"] == 1
    with refused(Code.FAILED_PRECONDITION, "CUDA"):
        client.run([unary("abs")], feeds, device="gpu")


@pytest.fixture(scope="module")
def placed(tmp_path_factory):
    """The benchmark's models, on a GPU that plans and computes nothing."""
    flags = module_flags("opserve_stand_in_gpu", "idle")
    folder = tmp_path_factory.mktemp("benchmark_models")
    script = Path(__file__).with_name("export_benchmark_models.py")
    subprocess.run([sys.executable, script, folder], check=True)
    with Server(folder / "cache", "--tuning", "off", *flags) as server:
        yield {x: server.client.load(folder / x) for x in ("resnet50", "mobilenet_v3", "bert")}


@pytest.mark.parametrize(("precision", "batch"), [("float32", 1), ("float16", 1), ("float16", 32)])
@pytest.mark.parametrize(
    ("name", "products"), [("resnet50", 54), ("mobilenet_v3", 64), ("bert", 11)]
)
def test_model_leaves_no_step_to_the_cpu(placed, name, products, precision, batch):
    feeds = (
        tokens(batch, 128) if name == "bert" else {"x": np.zeros((batch, 3, 224, 224), "float32")}
    )
    result = placed[name].run(feeds, precision=precision, profile=True)
    assert (result.device, result.fallbacks) == ("gpu:0", [])
    copies = [step.op for step in result.steps if not step.tactic]
    assert copies == ["upload"] * len(feeds) + ["download"] * len(result)
    problems = [step.problem for step in result.steps]
    heavy = [x for x in problems if x.split()[0] in ("conv2d", "matmul_v2", "attention")]
    assert len(heavy) >= products
    assert all(f"-> {precision}[" in x for x in heavy)
    # Into the half type at the start and for a mask, and back for each output.
    assert sum(x.startswith("cast ") and "float16" in x for x in problems) <= 2 + len(result)


def test_command_runs_its_gpu_half_on_the_stand_in(tmp_path):
    flags = module_flags("opserve_stand_in_gpu")
    on_three_cases = (
        "import runpy; from tests.gpu.op_cases import CASES, GOOD_CASES;"
        "del CASES[3:], GOOD_CASES[3:]; runpy.run_module('tests.gpu', run_name='__main__')"
    )
    words = [
        sys.executable,
        "-c",
        on_three_cases,
        "--out",
        tmp_path,
        "--only",
        "^(?!model|speed|traffic)",
        "--",
        *flags,
    ]
    env = os.environ | {"PATH": "", "CUDA_HOME": str(tmp_path)}
    run = subprocess.run(words, env=env, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    rows = [x.split(" | ")[:2] for x in (tmp_path / "report.md").read_text().splitlines()]
    assert ["| restart on gpu", "passed"] in rows
    assert rows[rows.index(["| Check", "Verdict"]) + 2] == ["| start", "passed"]
    assert "is serving on" in (tmp_path / "blocking.log").read_text()
    assert [x[0] for x in rows if x[1:] == ["skipped"]] == [
        f"| compute-sanitizer {x}" for x in sanitizer.TOOLS
    ]


def test_command_fails_if_pytorch_sees_a_gpu_and_the_server_does_not(tmp_path):
    (tmp_path / "torch.py").write_text("class cuda:\n    is_available = lambda: True\n")
    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    env["PYTHONPATH"] = f"{tmp_path}:{env.get('PYTHONPATH', '')}"
    words = [sys.executable, "-m", "tests.gpu", "--out", tmp_path, "--only", "start"]
    run = subprocess.run(words, env=env, capture_output=True, text=True, check=False)
    assert run.returncode == 1
    assert "PyTorch sees a GPU, and the server does not" in run.stdout


def test_server_that_loses_its_gpu_fails_one_check_and_is_started_again(tmp_path):
    kernels = [{"op": "abs", "name": "abs", "fault": "sticky"}, {"op": "relu", "name": "relu"}]
    with Servers(tmp_path, tmp_path, device_flags(tmp_path, kernels, kind="gpu")) as servers:
        report = Report(tmp_path / "report.md", 1000, watch=servers.watched)
        for op in ("abs", "relu"):
            run = lambda op=op: servers.client("off").run([unary(op)], {"x": noise(1)}).device  # noqa: E731
            report.check(op, run)
    assert report.verdicts == {"FAILED": 1, "passed": 1}
    assert "a scripted sticky fault" in (tmp_path / "report.md").read_text()
    assert (tmp_path / "off.log").read_text().count("is serving on") == 2


@pytest.mark.parametrize(
    ("replayed", "attention", "complaint"),
    [
        (False, "cudnn/attention(engine=1)", "no CUDA graph"),
        (True, "cuda/attention(layout=plain)", "missed cuDNN"),
    ],
)
def test_model_must_be_replayed_and_use_cudnns_attention(replayed, attention, complaint):
    expect_fast_path(SimpleNamespace(replayed=True, tactics=[attention]), "float32")
    with pytest.raises(MismatchError, match=complaint):
        expect_fast_path(SimpleNamespace(replayed=replayed, tactics=[attention]), "float16")


@pytest.mark.parametrize(
    ("said", "outcome"),
    [
        ("ERROR SUMMARY: 0 errors", None),
        ("ERROR SUMMARY: 10 errors", MismatchError),
        ("", MismatchError),
    ],
)
def test_only_a_clean_summary_satisfies_the_sanitizer_check(tmp_path, monkeypatch, said, outcome):
    program = tmp_path / "compute-sanitizer"
    program.write_text(
        '#!/bin/sh\nwhile [ "$1" != sh ]; do [ "$1" = --log-file ] && log=$2; shift; done\n'
        f'"$@"\necho "========= {said}" >"$log"\n'
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(sanitizer, "CASES", CASES[:1])
    flags = module_flags("opserve_stand_in_gpu")
    if outcome is None:
        assert sanitizer.sanitize("memcheck", flags, tmp_path) == said
    else:
        with pytest.raises(outcome):
            sanitizer.sanitize("memcheck", flags, tmp_path)


def test_report_fails_what_is_not_done_in_time(tmp_path):
    def lacks_something():
        raise SkipError("no such thing")

    report = Report(tmp_path / "report.md", 1000)
    report.check("good", lambda: "a | b")
    report.check("absent", lacks_something)
    report.check("broken", lambda: 1 / 0)
    assert report.verdicts == {"passed": 1, "skipped": 1, "FAILED": 1}
    assert r"| a \| b |" in (tmp_path / "report.md").read_text()
    report = Report(tmp_path / "report.md", 0.05)
    report.check("endless", lambda: wait_until(lambda: False))
    report.check("late", lambda: "")
    assert (tmp_path / "report.md").read_text().count("out of time") == 2
