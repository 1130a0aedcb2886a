"""Compares opserve with its peers under load, on default flags, and fails if a target is missed."""

import argparse
import os
import sys
from pathlib import Path

from bench import latency_curve, neighbours, throughput
from bench.comparison import Settings
from bench.targets import measure, report

_PARTS = {
    "minilm": throughput.minilm,
    "mobilenet_v2": throughput.mobilenet,
    "busy-classifier": neighbours.busy_classifier,
    "busy-mobilenet": neighbours.busy_mobilenet,
    "behind-bert": neighbours.behind_bert,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench-throughput", description=__doc__)
    parser.add_argument("--only", nargs="+", default=[], choices=_PARTS)
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--models", type=Path, default=os.environ.get("OPSERVE_TEST_MODELS"))
    parser.add_argument("--exports", type=Path, required=True, help="keeps the exported models")
    parser.add_argument("--baseline", type=Path, help="also load the server of this build folder")
    parser.add_argument(
        "--plot", type=Path, help="only measure latency against load, and write it to this SVG file"
    )
    given = parser.parse_args()
    threads = len(os.sched_getaffinity(0))
    settings = Settings(threads, given.turns, given.exports, given.models, False, given.baseline)
    if given.plot:
        given.plot.write_text(latency_curve.draw(latency_curve.measure(settings)))
        return 0
    return report(list(measure(_PARTS, given.only, settings)))


if __name__ == "__main__":
    sys.exit(main())
