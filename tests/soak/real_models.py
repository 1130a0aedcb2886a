"""Published models at changing sizes and in bursts, with the server's memory held to its limit."""

import re
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import opserve
from bench.cases import find_case
from tests.support.harness.compare import TOLERANCE, relative_error
from tests.support.harness.server import Server
from tests.zoo.case import Array, Feeds, Oracle
from tests.zoo.oracles import onnx_oracle

_MIB = 1 << 20
_BURST = 36
_SHAPES_IN_A_BURST = 3
_CALLS_BETWEEN_BURSTS = 30
# With the models unloaded, what is left is the program, the cache and some free pages.
_RESIDENT_AT_REST = 200 * _MIB


@dataclass(frozen=True)
class _Served:
    model: opserve.Model
    oracle: Oracle
    draw: Callable[[], Feeds]


def _kernel_bytes(server: Server, name: str) -> int:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(rf"{name}:\s*(\d+)", status)[0]) << 10


def _load(server: Server, models: Path, random: np.random.Generator) -> list[_Served]:
    minilm, detector = find_case("minilm"), find_case("detector")
    page = replace(detector, size=960).feeds(1, models)["x"]

    def sentences() -> Feeds:
        length = int(np.clip(random.lognormal(np.log(40), 0.7), 24, 512))
        return replace(minilm, size=length).feeds(int(random.integers(1, 9)), models)

    def picture() -> Feeds:
        height, width = 32 * random.integers(10, 31, 2)
        return {"x": np.ascontiguousarray(page[..., :height, :width])}

    files = (minilm.file(models, models), sentences), (detector.file(models, models), picture)
    return [_Served(server.client.load(file), onnx_oracle(file), draw) for file, draw in files]


def _send(served: _Served, copies: int, shapes: int) -> Counter[str]:
    """Sends `copies` requests at once, and counts how they ended."""
    samples = [(feeds := served.draw(), served.oracle(feeds)) for _ in range(shapes)]

    def outcome(sample: tuple[Feeds, list[Array]]) -> str:
        feeds, expected = sample
        try:
            pairs = zip(served.model.run(feeds).values(), expected, strict=True)
        except opserve.Error as error:
            return str(error)
        return "right" if all(relative_error(*pair) <= TOLERANCE for pair in pairs) else "wrong"

    with ThreadPoolExecutor(copies) as pool:
        return Counter(pool.map(outcome, samples * (copies // shapes)))


def _falls(server: Server) -> bool:
    deadline = time.monotonic() + 30
    while _kernel_bytes(server, "VmRSS") > _RESIDENT_AT_REST and time.monotonic() < deadline:
        time.sleep(0.5)
    return _kernel_bytes(server, "VmRSS") <= _RESIDENT_AT_REST


def soak(server: Server, models: Path, seconds: float, seed: int) -> dict[str, bool]:
    """Prints what it saw, and returns its verdicts."""
    both = _load(server, models, np.random.default_rng(seed))
    outcomes, bursts = Counter[str](), 0
    end = time.monotonic() + seconds
    while bursts == 0 or time.monotonic() < end:
        for served in both:
            for _ in range(_CALLS_BETWEEN_BURSTS):
                outcomes += _send(served, 1, 1)
            outcomes += _send(served, _BURST, _SHAPES_IN_A_BURST)
            bursts += 1
    limit, peak = server.metrics()["opserve_memory_limit_bytes"], _kernel_bytes(server, "VmHWM")
    for served in both:
        served.model.unload()
    verdicts = {
        "every answer right, and none refused": set(outcomes) == {"right"},
        "resident memory within 1.25 times the limit and 100 MiB": peak
        <= 1.25 * limit + 100 * _MIB,
        "resident memory falls afterwards": _falls(server),
    }
    print(
        f"With a limit of {limit / _MIB:.0f} MiB and {bursts} bursts: {dict(outcomes)}. Resident "
        f"memory peaked at {peak >> 20} MiB, and fell to {_kernel_bytes(server, 'VmRSS') >> 20}."
    )
    return verdicts
