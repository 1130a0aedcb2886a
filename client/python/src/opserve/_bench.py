"""Checking and timing tactics on the server's own hardware."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from opserve._connection import Connection, Relay
from opserve._errors import invalid_argument
from opserve._model_reloader import ModelReloader
from opserve._proto import message
from opserve._results import record
from opserve._tensors import Tensors, encode

Problems = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class _Loaded(Protocol):
    name: str
    handle: str


@dataclass(frozen=True)
class Mismatch:
    """The values are text, which keeps every digit of any dtype."""

    output: int
    index: tuple[int, ...]
    actual: str
    expected: str


@dataclass(frozen=True)
class BenchCheck:
    """`error` is the largest |actual - expected| / (|expected| + rms). A `bound` of 0 is exact."""

    bound: float
    error: float
    elements: int
    mismatch_count: int
    mismatches: list[Mismatch]


@dataclass(frozen=True)
class BenchTiming:
    """`rate`, at `min_seconds`, and the device's `peak` are in `unit`: GFLOP/s or GB/s."""

    repeats: int
    min_seconds: float
    median_seconds: float
    unit: str
    rate: float
    peak: float


@dataclass(frozen=True)
class BenchCase:
    """One tactic on one problem. `status` is PASSED, FAILED, SKIPPED or UNIMPLEMENTED."""

    problem: str
    tactic: str
    status: str
    reason: str
    reproduce: str
    check: BenchCheck | None
    timing: BenchTiming | None


@dataclass(frozen=True)
class BenchReport:
    cases: list[BenchCase]
    device: str
    fingerprint: str
    passed: int
    failed: int
    skipped: int
    unimplemented: int
    seconds: float
    out_of_time: bool


def _to_case(proto: Any) -> BenchCase:
    mismatches = [record(Mismatch, x, index=tuple(x.index)) for x in proto.check.mismatches]
    check = record(BenchCheck, proto.check, mismatches=mismatches)
    return record(
        BenchCase,
        proto,
        check=check if proto.HasField("check") else None,
        timing=record(BenchTiming, proto.timing) if proto.HasField("timing") else None,
    )


def _to_list(source: str | os.PathLike[str]) -> dict[str, object]:
    if isinstance(source, str):
        return {"text": source.encode()}
    try:
        return {"name": os.fspath(source), "text": Path(source).read_bytes()}
    except OSError as error:
        raise invalid_argument(f"cannot read {os.fspath(source)!r}: {error.strerror}") from error


class BenchCalls:
    _connection: Connection
    _reloader: ModelReloader

    async def bench(
        self,
        problems: Problems = (),
        *,
        model: str | _Loaded = "",
        feeds: Tensors | None = None,
        mode: str = "correctness",
        tactics: str | Sequence[str] = (),
        device: str = "",
        backend: str = "",
        precision: str = "",
        deterministic: bool = False,
        repeats: int = 0,
        min_repeats: int = 0,
        case_seconds: float = 0,
        budget_seconds: float = 0,
        on_case: Callable[[BenchCase], None] | None = None,
        timeout: float | None = None,
    ) -> BenchReport:
        """Checks or times every tactic of some problems, or of a loaded model on `feeds`.

        A `str` holds problems, one to a line, and a `Path` names a file of them. `mode` is
        "correctness", "performance" or "both". `tactics` are parts of the ids to run. A number
        left at 0 takes the server's default. `on_case` sees each case as it ends, and cancels the
        run by raising. A FAILED case raises nothing: see the report's `failed`.
        """
        sources = [problems] if isinstance(problems, str | os.PathLike) else problems
        request = message(
            "BenchRequest",
            problems=[_to_list(source) for source in sources],
            model=model if isinstance(model, str) else model.name or model.handle,
            options={
                "device": device,
                "backend": backend,
                "precision": precision,
                "deterministic": deterministic,
            },
            settings={
                "mode": mode,
                "tactics": [tactics] if isinstance(tactics, str) else tactics,
                "repeats": repeats,
                "min_repeats": min_repeats,
                "case_seconds": case_seconds,
                "budget_seconds": budget_seconds,
            },
        )
        request.holder = self._reloader.holder_of(request.model)
        encode(feeds or {}, request.feeds)
        cases: list[BenchCase] = []
        summary = message("BenchSummary")

        def receive(response: Any) -> None:
            summary.MergeFrom(response.summary)
            if response.HasField("result"):
                cases.append(_to_case(response.result))
                if on_case is not None:
                    on_case(cases[-1])

        if request.model:
            await self._reloader.call(request.model, "Bench", request, timeout, Relay(receive))
        else:
            await self._connection.call("Bench", request, timeout, Relay(receive))
        return record(BenchReport, summary, cases=cases)
