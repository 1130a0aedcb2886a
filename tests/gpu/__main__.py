"""Checks opserve on this machine's CPU and GPU, times it against PyTorch, and writes a report."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import opserve
from tests.gpu import sanitizer
from tests.gpu.machine import pytorch_sees_a_gpu, why_no_gpu
from tests.gpu.model_checks import LIMITS, Models, Workload
from tests.gpu.op_cases import GOOD_CASES
from tests.gpu.op_checks import (
    TARGETS,
    MismatchError,
    Mode,
    Target,
    check_cases,
    check_tactics,
    error_of,
    expect_close,
    run_case,
)
from tests.gpu.report import Report
from tests.gpu.servers import Servers
from tests.gpu.speed_checks import SpeedChecks
from tests.gpu.traffic_checks import check_clients, check_new_shapes, check_sequence

DEVICES = [x for x in TARGETS if not x.backend]


class Checks:
    """What matters most comes first, should time run out."""

    def __init__(self, report: Report, servers: Servers, folder: Path) -> None:
        self._report = report
        self._servers = servers
        self._models = Models(servers, folder)
        self.no_gpu = ""

    def run(self) -> None:
        self._report.check("start", self._check_start, always=True)
        for name in ("resnet50", "bert_base"):
            self._check_model(name)
        SpeedChecks(self._models, self._report).run(self.no_gpu)
        self._check_ops()
        self._check_traffic()
        self._check_model("mobilenet_v3_large")
        for name in ("resnet50", "mobilenet_v3_large", "bert_base"):
            check = partial(self._models.check_gpu, name, 1, "float32", "blocking")
            self._report.check(f"model {name} on gpu, float32, tuned", check, self.no_gpu)
        for target in DEVICES:
            check = partial(self._check_restart, target)
            self._report.check(f"restart on {target.name}", check, self._skip(target))
        self._report.check("logs", self._check_logs, always=True)

    def _skip(self, target: Target) -> str:
        return self.no_gpu if target.device == "gpu" else ""

    def _check_start(self) -> str:
        self.no_gpu = "the server did not start"
        started = time.monotonic()
        client = self._servers.client("blocking")
        seconds = time.monotonic() - started
        for device in client.devices():
            self._report.note(f"{device.name}: {device.description}; {device.fingerprint}")
        reason = why_no_gpu(client)
        self.no_gpu = reason and "no GPU"
        if reason:
            self._report.note(f"Nothing ran on a GPU: {reason}")
            if pytorch_sees_a_gpu():
                raise MismatchError(f"PyTorch sees a GPU, and the server does not: {reason}")
        if failures := [x for device in client.devices() for x in device.failed_checks]:
            raise MismatchError("\n".join(failures))
        return f"ready in {seconds:.1f} s on an empty cache, and no kernel failed its check"

    def _check_model(self, name: str) -> None:
        self._report.check(f"model {name} on cpu", partial(self._models.check_cpu, name))
        for precision in LIMITS:
            check = partial(self._models.check_gpu, name, 2, precision, "off")
            self._report.check(f"model {name} on gpu, {precision}, untuned", check, self.no_gpu)

    def _check_ops(self) -> None:
        for title, check, targets in (
            ("op cases", check_cases, TARGETS),
            ("every tactic", check_tactics, DEVICES),
        ):
            for target in targets:
                for mode in target.modes:
                    self._report.check(
                        f"{title} on {target.name}, {mode.name}",
                        partial(self._on_tuned_server, check, target, mode),
                        self._skip(target),
                    )

    def _on_tuned_server(
        self, check: Callable[[opserve.Client, Target, Mode], str], target: Target, mode: Mode
    ) -> str:
        return check(self._servers.client("blocking"), target, mode)

    def _check_traffic(self) -> None:
        for name, sizes in (("bert_base", range(53, 76, 2)), ("resnet50", range(208, 241, 4))):
            checks = {
                "new shapes": partial(check_new_shapes, self._models, name, sizes),
                "several clients": partial(check_clients, self._models, name, sizes, None),
                "batches": partial(
                    check_clients,
                    self._models,
                    name,
                    sizes[: None if name == "bert_base" else 1],
                    opserve.Batching(8, 0.002),
                ),
            }
            for title, check in checks.items():
                self._report.check(f"traffic of {name}, {title}", check, self.no_gpu)
        sequence = partial(check_sequence, self._models)
        self._report.check("traffic of a sequence", sequence, self.no_gpu)

    def _check_restart(self, target: Target) -> str:
        workloads: list[Workload] = [
            partial(run_case, case=case, target=target, mode=mode)
            for case in GOOD_CASES
            for mode in target.modes
        ]
        workloads += self._models.tuned_workloads if target.device == "gpu" else []
        before = [workload(self._servers.client("blocking")) for workload in workloads]
        if code := self._servers.stop("blocking"):
            raise MismatchError(f"the server ended with {code}")
        started = time.monotonic()
        client = self._servers.client("blocking")
        seconds = time.monotonic() - started
        for workload, old in zip(workloads, before, strict=True):
            new = workload(client)
            if new.cache.misses or new.tactics != old.tactics:
                raise MismatchError(f"{old.tactics} became {new.tactics}, with {new.cache}")
            expect_close(error_of(new["y"], old["y"]), 1e-2, f"the result of {new.tactics}")
        stats = client.cache_stats()
        if not stats.hits or stats.measurements:
            raise MismatchError(f"the cache was not used: {stats}")
        return f"ready in {seconds:.1f} s; {stats.hits} hits, no miss, and the same tactics"

    def _check_logs(self) -> str:
        faults = ("is excluded from", "failed its check", "cannot record", "cannot tune")
        if lines := [x for x in self._servers.log_lines() if any(fault in x for fault in faults)]:
            raise MismatchError("\n".join([f"{len(lines)} faults", *lines[:10]]))
        return "no tactic was wrong, and no recording failed"


def main() -> int:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(), help="for report.md and the logs")
    parser.add_argument("--seconds", type=float, default=540, help="checks not done by then fail")
    parser.add_argument(
        "--only", default="", metavar="PATTERN", help="a regular expression for the checks' names"
    )
    parser.add_argument("flags", nargs="*", metavar="-- FLAG", help="for opserve-server")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Servers(folder, arguments.out, arguments.flags) as servers:
            report = Report(
                arguments.out / "report.md", arguments.seconds, arguments.only, servers.watched
            )
            checks = Checks(report, servers, folder)
            checks.run()
        for tool in sanitizer.TOOLS:
            check = partial(sanitizer.sanitize, tool, arguments.flags, folder)
            report.check(f"compute-sanitizer {tool}", check, checks.no_gpu)
    print(f"\n{report.summary()} The report is {arguments.out / 'report.md'}.")
    return 1 if report.verdicts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
