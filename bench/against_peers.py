"""Compares opserve with ONNX Runtime and OpenVINO, and fails if a target is missed."""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from bench import (
    budgets,
    call_cost,
    changing_shapes,
    chart,
    decoding,
    deployed_files,
    http_cost,
    memory,
    tuning_costs,
)
from bench.cases import HEADLINE, MEAN_TARGET, find_case
from bench.comparison import BATCH, Figures, Settings, compare
from bench.peers import PEERS
from bench.table import print_head, print_row
from bench.targets import measure, report
from tests.support.harness.compare import TOLERANCE
from tests.support.harness.server import Server
from tests.zoo.case import UnavailableError

_MOST_TUNING_SECONDS = {"resnet50": 30}
_LEAST_OVER_BASELINE = 0.97
_LEAST_OVER_UNTUNED = 0.98


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:.{1 if seconds > 2e-3 else 2}f} ms"


def _misses(row: Figures) -> Iterator[str]:
    checks = {
        "ratio": row.ratio >= row.case.target,
        "tuned over untuned": row.untuned / row.tuned >= _LEAST_OVER_UNTUNED,
        "error": row.error <= TOLERANCE,
        "round trip": row.round_trip <= 1.2 * row.tuned + 2e-3,
        "tuning time": row.tuning < _MOST_TUNING_SECONDS.get(row.case.name, float("inf")),
        f"batch {BATCH}": row.batch_share <= 1,
        "memory": not row.peer_bytes or row.peak_bytes <= memory.TARGET * row.peer_bytes,
    }
    return (f"{row.case.title}: {name}" for name, met in checks.items() if not met)


def _measure_speed(names: Sequence[str], settings: Settings) -> list[Figures]:
    print_head("Model", *PEERS, "opserve", "Ratio", "Target", "Round trip", "Untuned", "Error")
    rows = []
    for case in map(find_case, names):
        try:
            row = compare(case, settings)
        except UnavailableError as error:
            print(f"{case.title} is left out: {error}", file=sys.stderr)
            continue
        print_row(
            case.title,
            *map(_ms, (*row.peers.values(), row.tuned)),
            f"{row.ratio:.2f}",
            case.target,
            *map(_ms, (row.round_trip, row.untuned)),
            f"{row.error:.0e}",
        )
        rows.append(row)
    return rows


def _print_limits(rows: Sequence[Figures]) -> None:
    print_head("Model", "Tuning", f"Batch {BATCH}, per item", "Peak memory", "Hungrier peer's")
    for row in rows:
        peaks = (f"{size >> 20} MiB" for size in (row.peak_bytes, row.peer_bytes))
        print_row(row.case.title, f"{row.tuning:.1f} s", f"{row.batch_share:.2f}", *peaks)


def _compare_builds(rows: Sequence[Figures]) -> Iterator[str]:
    print_head("Speed over the baseline's", "Tuned", "Untuned", "Round trip")
    means = [
        statistics.geometric_mean(x) for x in zip(*(row.over_baseline for row in rows), strict=True)
    ]
    for title, ratios in [
        *((x.case.title, x.over_baseline) for x in rows),
        ("Geometric mean", means),
    ]:
        print_row(title, *(f"{ratio:.3f}" for ratio in ratios))
    if means[0] < _LEAST_OVER_BASELINE:
        yield "the baseline's speed"


def _measure_calls(server: Server, turns: int) -> Iterator[str]:
    print_head("Tensor", "Bare gRPC call", "One-op call", "Ratio")
    for size, bare, ours in call_cost.measure(server.client, turns):
        print_row(f"{size / 1000:,.0f} kB", _ms(bare), _ms(ours), f"{ours / bare:.2f}")
        if ours > call_cost.TARGET * bare:
            yield f"a call of {size} bytes"


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument(
        "cases",
        nargs="*",
        default=[case.name for case in HEADLINE],
        metavar="NAME[:SIZE]",
        help="detector, minilm, bert_base or any of torchvision's classifiers",
    )
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--turns", type=int, default=15)
    parser.add_argument("--models", type=Path, default=os.environ.get("OPSERVE_TEST_MODELS"))
    parser.add_argument("--exports", type=Path, required=True, help="keeps the exported models")
    parser.add_argument("--speed-only", action="store_true", help="leave out the other limits")
    parser.add_argument("--chart", type=Path, help="write the ratios to this SVG file")
    parser.add_argument(
        "--baseline",
        type=Path,
        help="also time the server of this build folder, such as a release's",
    )
    for flag, module, subject in (
        ("--changing-shapes", changing_shapes, "the traffic whose shapes change"),
        ("--decoding", decoding, "decoders in sequences"),
        ("--deployed-files", deployed_files, "quantised, float16, optimised and speech models"),
        ("--budgets", budgets, "what max_error gains"),
        ("--tuning-costs", tuning_costs, "what tuning costs"),
    ):
        meaning = f"measure only {subject}, or only these parts"
        parser.add_argument(flag, nargs="*", choices=module.PARTS, help=meaning)
    parser.add_argument("--http", action="store_true", help="measure only HTTP against gRPC")
    given = parser.parse_args()
    settings = Settings(
        given.threads,
        given.turns,
        given.exports,
        given.models,
        not given.speed_only,
        given.baseline,
    )

    for parts, names in (
        (changing_shapes.PARTS, given.changing_shapes),
        (decoding.PARTS, given.decoding),
        (deployed_files.PARTS, given.deployed_files),
        (budgets.PARTS, ["all"] if given.budgets == [] else given.budgets),
        (tuning_costs.PARTS, given.tuning_costs),
        (http_cost.PARTS, [] if given.http else None),
    ):
        if names is not None:
            return report(list(measure(parts, names, settings)))

    flags = ("--tuning", "off", "--threads", str(settings.threads))
    with tempfile.TemporaryDirectory() as cache, Server(Path(cache), *flags) as server:
        versions = (f"{name} {version(name)}" for name in ("onnxruntime", "openvino"))
        print(server.client.devices()[0].fingerprint, *versions, sep="; ")
        missed = list(_measure_calls(server, settings.turns)) if settings.limits else []

    rows = _measure_speed(given.cases, settings)
    if not rows:
        return 1
    mean = statistics.geometric_mean(row.ratio for row in rows)
    print(f"\nThe geometric mean of the ratios is {mean:.2f}.")
    if settings.limits:
        _print_limits(rows)
    if settings.baseline:
        missed += _compare_builds(rows)
    if given.chart:
        given.chart.write_text(chart.draw(rows))

    missed += [miss for row in rows for miss in _misses(row)]
    if tuple(row.case for row in rows) == HEADLINE and mean < MEAN_TARGET:
        missed.append("the geometric mean")
    if settings.limits and tuple(map(find_case, given.cases)) == HEADLINE:
        missed += measure(changing_shapes.PARTS, [], settings)
    return report(missed)


if __name__ == "__main__":
    sys.exit(main())
