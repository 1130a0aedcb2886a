"""Runs op cases, and compares each with the reference kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import opserve
from tests.gpu.op_case import OpCase
from tests.gpu.op_cases import CASES, GOOD_CASES
from tests.support.harness.compare import relative_error
from tests.zoo.case import Array


@dataclass(frozen=True)
class Mode:
    """A kind of arithmetic, and the relative L2 error that it may leave in one case."""

    name: str
    dtype: str
    precision: str
    limit: float


FLOAT32 = Mode("float32", "float32", "float32", 1e-5)
# The limits of the other modes are eight times their type's rounding error.
MODES = [
    FLOAT32,
    Mode("tf32", "float32", "tf32", 2**-8),
    Mode("float16", "float16", "float32", 2**-8),
    Mode("bfloat16", "bfloat16", "float32", 2**-5),
]


@dataclass(frozen=True)
class Target:
    device: str
    backend: str = ""

    @property
    def name(self) -> str:
        return f"{self.device}/{self.backend}" if self.backend else self.device

    @property
    def modes(self) -> list[Mode]:
        return MODES if self.device == "gpu" else [FLOAT32]


TARGETS = [
    Target("cpu"),
    Target("cpu", "CPU"),
    Target("cpu", "ONEDNN"),
    Target("gpu"),
    Target("gpu", "GPU"),
    Target("gpu", "GPUDNN"),
]


class MismatchError(Exception):
    pass


def expect_close(error: float, limit: float, what: str) -> None:
    if not error <= limit:
        raise MismatchError(f"{what} is off by {error:.1e}, past the limit of {limit:.1e}")


def run_case(
    client: opserve.Client, case: OpCase, target: Target, mode: Mode, *, profile: bool = False
) -> opserve.Result:
    return client.run(
        case.ops(mode.dtype),
        case.feeds,
        "y",
        constants=case.constants,
        device=target.device,
        backend=target.backend,
        precision=mode.precision,
        profile=profile,
    )


def _refusal(run: Callable[[], object]) -> str:
    try:
        run()
    except opserve.Error as error:
        return f"{error.code.name}: {error.message}"
    raise MismatchError("bad input was accepted")


def error_of(actual: Array, expected: Array) -> float:
    """Infinities and NaN must match, and do not count towards the norm."""
    finite = np.isfinite(expected)
    if actual.shape != expected.shape or not np.array_equal(
        actual[~finite], expected[~finite], equal_nan=True
    ):
        return np.inf
    return relative_error(actual[finite], expected[finite])


def check_case(client: opserve.Client, case: OpCase, target: Target, mode: Mode) -> float:
    """Returns the worst error of three runs. A GPU launches, captures and then replays them."""
    ops = case.ops(mode.dtype)
    reference = partial(client.run, ops, case.feeds, "y", constants=case.constants, reference=True)
    run = partial(run_case, client, case, target, mode)
    what = f"{case.name} in {mode.name}"
    if case.fails:
        refusals = {_refusal(x) for x in (reference, run, run, run)}
        if len(refusals) > 1:
            raise MismatchError(f"{what} is refused in several ways: {refusals}")
        return 0
    expected = reference()["y"]
    errors = []
    for number in range(3):
        result = run()
        errors.append(error_of(result["y"], expected))
        limit = 0 if case.exact else mode.limit
        expect_close(errors[-1], limit, f"run {number} of {what} {result.tactics}")
        # No one backend has every op, but each device does.
        if result.fallbacks and not target.backend:
            raise MismatchError(f"{what} left {result.fallbacks} to the CPU")
    return max(errors)


def check_cases(client: opserve.Client, target: Target, mode: Mode) -> str:
    errors, failures = [], []
    for case in CASES:
        try:
            errors.append(check_case(client, case, target, mode))
        except (MismatchError, opserve.Error) as error:
            failures.append(f"{case.name}: {error}")
    if failures:
        raise MismatchError("\n".join(failures))
    return f"{len(CASES)} cases, worst error {max(errors):.1e}"


def check_tactics(client: opserve.Client, target: Target, mode: Mode) -> str:
    """Gives the bench driver each problem that the cases turn into on the device."""
    results = [run_case(client, case, target, mode, profile=True) for case in GOOD_CASES]
    problems = sorted({step.problem for x in results for step in x.steps if step.tactic})
    report = client.bench("\n".join(problems), device=target.device)
    if report.failed or not report.passed:
        failed = (x for x in report.cases if x.status == "FAILED")
        raise MismatchError("\n".join(f"{x.reason}: {x.reproduce}" for x in failed) or "none ran")
    return (
        f"{len(problems)} problems: {report.passed} tactics passed, {report.skipped} skipped, "
        f"{report.unimplemented} unimplemented"
    )
