"""opserve's speed in float16, tuned and untuned, against PyTorch's."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import opserve
from tests.gpu.model_checks import Models
from tests.gpu.op_checks import MismatchError
from tests.gpu.report import Report, SkipError
from tests.support.harness.compare import relative_error

WORK = [(name, batch) for name in ("resnet50", "bert_base") for batch in (1, 32)]
LEAST_MEAN_SPEED = 1.2


def profile_table(steps: Sequence[opserve.StepTiming]) -> list[str]:
    """The steps that share a problem and a tactic are one row. The slowest row comes first."""
    seconds = defaultdict(list)
    for step in steps:
        seconds[step.tactic or step.op, step.problem.replace("|", "\\|")].append(step.seconds)
    rows = sorted(seconds.items(), key=lambda row: -sum(row[1]))
    return [
        "| Microseconds | Steps | Tactic | Problem |",
        "|---|---|---|---|",
        *(
            f"| {sum(x) * 1e6:.1f} | {len(x)} | `{tactic}` | `{problem}` |"
            for (tactic, problem), x in rows
        ),
    ]


class SpeedChecks:
    def __init__(self, models: Models, report: Report) -> None:
        self._models = models
        self._report = report
        self._speeds: list[float] = []

    def run(self, no_gpu: str) -> None:
        for name, batch in WORK:
            self._report.check(
                f"speed of {name} at batch {batch}", partial(self._check, name, batch), no_gpu
            )
        self._report.check("speed as a geometric mean", self._check_mean, no_gpu)

    def _check(self, name: str, batch: int) -> str:
        models = self._models
        network = models.network(name)
        if network.small:
            raise SkipError("PyTorch sees no GPU")
        from tests.gpu import benchmark  # noqa: PLC0415 - needs PyTorch

        models.check_gpu(name, batch, "float16", "off")
        parity = models.check_gpu(name, batch, "float16", "blocking")
        feeds = network.feeds(batch)
        peer = benchmark.Replayed(network, feeds)
        peer_error = relative_error(peer.run(), models.cpu_result(name, feeds))
        tuned, untuned = (
            partial(
                models.loaded(name, models.servers.client(mode)).run,
                feeds,
                device="gpu",
                precision="float16",
            )
            for mode in ("blocking", "off")
        )
        medians = benchmark.take_turns(tuned, untuned, peer)
        self._speeds.append(medians.peer / medians.tuned)
        # The first profile also loads what timing needs.
        steps = [tuned(profile=True).steps for _ in range(2)][-1]
        self._report.add_section(f"{name} at batch {batch}", profile_table(steps))
        details = f"{medians}; {parity}; PyTorch's error is {peer_error:.1e}"
        if medians.tuned > medians.peer:
            raise MismatchError(f"slower than PyTorch: {details}")
        return details

    def _check_mean(self) -> str:
        if len(self._speeds) < len(WORK):
            raise SkipError("some speeds were not measured")
        mean = statistics.geometric_mean(self._speeds)
        if mean < LEAST_MEAN_SPEED:
            raise MismatchError(f"{mean:.2f} times PyTorch's speed, short of {LEAST_MEAN_SPEED}")
        return f"{mean:.2f} times PyTorch's speed"
