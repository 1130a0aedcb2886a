"""MiniLM's latency against the rate at which requests arrive, as an SVG plot."""

import math
from collections.abc import Mapping
from contextlib import ExitStack

import numpy as np

from bench.cases import find_case
from bench.comparison import Settings
from bench.peers import STREAMS
from bench.table import print_head, print_row
from bench.throughput import our_load, peer_load, texts

Curve = dict[float, tuple[float, float]]
"""The median and the 99th percentile in milliseconds, by requests per second."""

_STEPS = 9
_SECONDS = 1.5
_ROUNDS = 3
_SATURATED_MS = 200
_COLOURS = ("#3b7dd8", "#d8763b", "#6a9f58")
_LEFT, _TOP, _WIDTH, _HEIGHT = 70, 40, 480, 270
_TICKS_MS = (2, 5, 10, 20, 50, 100, 200, 500, 1000)


def measure(settings: Settings) -> dict[str, Curve]:
    """A server's curve ends at the first rate that it cannot keep up with."""
    file, requests = find_case("minilm").file(settings.exports, settings.models), texts()
    with ExitStack() as stack:
        loads = {"opserve": stack.enter_context(our_load(file, requests))}
        for peer in STREAMS:
            started = peer_load(peer, file, requests, settings.threads, settings.threads)
            loads[peer] = stack.enter_context(started)[0]
        step = round(loads["opserve"].take_turn(2) / _STEPS)
        curves: dict[str, Curve] = {name: {} for name in loads}
        print_head("Server", "Requests per second", "Median", "p99")
        for rate in range(step, step * _STEPS + 1, step):
            samples: dict[str, list[float]] = {name: [] for name in loads}
            for seed in range(_ROUNDS):
                for name, load in loads.items():
                    samples[name] += load.latencies(rate, _SECONDS, rate + seed)
            for name, latencies in samples.items():
                median, p99 = 1e3 * np.percentile(latencies, [50, 99])
                curves[name][rate] = median, p99
                print_row(name, rate, f"{median:.1f} ms", f"{p99:.1f} ms")
                if median > _SATURATED_MS:
                    del loads[name]
    return curves


def draw(curves: Mapping[str, Curve]) -> str:
    most = max(max(curve) for curve in curves.values())
    low, high = _TICKS_MS[0], _TICKS_MS[-1]

    def x_of(rate: float) -> float:
        return _LEFT + _WIDTH * rate / most

    def y_of(ms: float) -> float:
        return _TOP + _HEIGHT * math.log(high / min(max(ms, low), high)) / math.log(high / low)

    def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "black") -> str:
        return (
            f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'
        )

    bottom = _TOP + _HEIGHT
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_LEFT + _WIDTH + 130}" '
        f'height="{bottom + 50}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(10, 22, "MiniLM's round trip: the median, and dashed the 99th percentile", "start"),
        text(_LEFT + _WIDTH / 2, bottom + 40, "Requests per second"),
    ]
    for ms in _TICKS_MS:
        parts.append(f'<path d="M{_LEFT} {y_of(ms):.0f}h{_WIDTH}" stroke="#ddd"/>')
        parts.append(text(_LEFT - 8, y_of(ms) + 4, f"{ms} ms", "end"))
    parts += [text(x_of(rate), bottom + 18, f"{rate:.0f}") for rate in curves["opserve"]]
    for number, (name, curve) in enumerate(curves.items()):
        colour = _COLOURS[number]
        for column, dashes in enumerate(("none", "4")):
            points = " ".join(f"{x_of(x):.0f},{y_of(ms[column]):.0f}" for x, ms in curve.items())
            parts.append(
                f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2" '
                f'stroke-dasharray="{dashes}"/>'
            )
        parts.append(text(_LEFT + _WIDTH + 16, _TOP + 14 + 20 * number, name, "start", colour))
    return "\n".join([*parts, "</svg>\n"])
