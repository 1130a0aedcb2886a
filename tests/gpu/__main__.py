"""Checks opserve on this machine's CPU and GPU, times it against PyTorch, and writes a report."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import opserve
from tests.gpu import sanitizer
from tests.gpu.machine import gpu_environment, why_no_gpu
from tests.gpu.model_checks import ModelChecks, Workload
from tests.gpu.op_cases import CASES, GOOD_CASES
from tests.gpu.op_checks import (
    TARGETS,
    MismatchError,
    Mode,
    Target,
    check_case,
    check_tactics,
    error_of,
    expect_close,
    run_case,
)
from tests.gpu.report import Report
from tests.support.harness.server import Server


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


def check_log(server: Server) -> str:
    excluded = [line for line in server.log().splitlines() if "is excluded from" in line]
    if excluded:
        raise MismatchError("\n".join(excluded))
    if code := server.stop():
        raise MismatchError(f"the server ended with {code}: {server.log()[-2000:]}")
    return "the tuner excluded no tactic, and the server stopped cleanly"


def check_restart(server: Server, workloads: list[Workload], before: list[opserve.Result]) -> str:
    hits = 0
    for workload, old in zip(workloads, before, strict=True):
        new = workload(server.client)
        if new.cache.misses or new.tactics != old.tactics:
            raise MismatchError(f"{old.tactics} became {new.tactics}, with {new.cache}")
        expect_close(error_of(new["y"], old["y"]), 1e-2, f"the result of {new.tactics}")
        hits += new.cache.hits
    if not hits or server.client.cache_stats().measurements:
        raise MismatchError(f"the cache was not used: {server.client.cache_stats()}")
    return f"{hits} hits, no miss, and the same tactics"


def run_checks(report: Report, flags: list[str], folder: Path, *, models: bool) -> str:
    """Returns the servers' logs. What matters most comes first, should time run out."""
    start = partial(Server, env=gpu_environment())
    with (
        start(folder / "cache", "--tuning", "blocking", *flags) as tuned,
        start(folder / "unused", "--tuning", "off", *flags) as untuned,
    ):
        for device in tuned.client.devices():
            report.note(f"{device.name}: {device.description}; {device.fingerprint}")
        no_gpu = why_no_gpu(tuned.client)
        if no_gpu:
            report.note(f"Nothing ran on a GPU: {no_gpu}")
        skips = {"cpu": "", "gpu": no_gpu and "no GPU"}

        for target in TARGETS:
            for mode in target.modes:
                check = partial(check_cases, tuned.client, target, mode)
                report.check(f"op cases on {target.name}, {mode.name}", check, skips[target.device])
        networks = ModelChecks(tuned.client, untuned.client, folder)
        if models:
            networks.run(report, skips["gpu"])

        devices = [x for x in TARGETS if not x.backend]
        for target in devices:
            for mode in target.modes:
                check = partial(check_tactics, tuned.client, target, mode)
                report.check(
                    f"every tactic on {target.name}, {mode.name}", check, skips[target.device]
                )

        workloads: dict[str, list[Workload]] = {
            x.device: [
                partial(run_case, case=case, target=x, mode=mode)
                for case in GOOD_CASES
                for mode in x.modes
            ]
            for x in devices
        }
        workloads["gpu"] += networks.tuned_workloads
        before: dict[str, list[opserve.Result]] = {x: [] for x in workloads}

        def remember(device: str) -> str:
            before[device] = [workload(tuned.client) for workload in workloads[device]]
            return f"{len(before[device])} results kept"

        for name in workloads:
            report.check(f"before the restart, on {name}", partial(remember, name), skips[name])
        report.check("server log", partial(check_log, tuned))

    with start(folder / "cache", "--tuning", "blocking", *flags) as restarted:
        for name, results in before.items():
            check = partial(check_restart, restarted, workloads[name], results)
            report.check(f"restart on a warm cache, on {name}", check, skips[name])
    for tool in sanitizer.TOOLS:
        check = partial(sanitizer.sanitize, tool, flags, folder)
        report.check(f"compute-sanitizer {tool}", check, skips["gpu"])
    return "\n".join(server.log() for server in (tuned, untuned, restarted))


def main() -> int:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(), help="for report.md and server.log")
    parser.add_argument("--seconds", type=float, default=450, help="checks not done by then fail")
    parser.add_argument("--no-models", action="store_true", help="leave out the whole models")
    parser.add_argument("flags", nargs="*", metavar="-- FLAG", help="for opserve-server")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    report = Report(arguments.out / "report.md", arguments.seconds)
    with tempfile.TemporaryDirectory() as folder:
        logs = run_checks(report, arguments.flags, Path(folder), models=not arguments.no_models)
    (arguments.out / "server.log").write_text(logs)
    print(f"\n{report.summary()} The report is {arguments.out / 'report.md'}.")
    return 1 if report.verdicts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
