"""The fuzzers' seeds and mended findings, through the same targets. scripts/fuzz looks for more."""

import subprocess

import pytest

from tests.fuzz.corpus import TARGETS, write_seeds
from tests.support.harness.server import BUILD


def replay(*arguments):
    command = [BUILD / "bin/opserve-fuzz", *arguments]
    return subprocess.run(command, capture_output=True, errors="replace", timeout=600, check=False)


@pytest.mark.parametrize("target", TARGETS)
def test_corpus(target, tmp_path):
    inputs = write_seeds(target, tmp_path)
    run = replay(f"--target={target}", "--refusals", *inputs)
    assert run.returncode == 0, run.stderr[-4000:]
    reports = run.stderr.split("Running: ")[1:]
    for path, report in zip(inputs, reports, strict=True):
        # A seed that is refused would lead the fuzzer nowhere.
        assert path.name.startswith("finding") or "Refused: " not in report, report


def test_each_target_has_a_corpus():
    assert sorted(replay().stdout.split()) == TARGETS
