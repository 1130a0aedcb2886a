"""What a process holds, and whether that has stopped growing."""

import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# How far the last third's median may lie above that of the third before it.
_ALLOWED_GROWTH = {"memory (MiB)": 2.0, "threads": 2.0, "descriptors": 2.0}


def read(pid: int) -> dict[str, float]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = {name: value.split() for name, value in (line.split(":", 1) for line in lines)}
    return {
        # Pages of files come and go with the machine's other work.
        "memory (MiB)": (int(status["RssAnon"][0]) + int(status["VmSwap"][0])) / 1024,
        "threads": int(status["Threads"][0]),
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
    }


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Trend:
    name: str
    thirds: tuple[float, ...]
    """The median of each third of the run."""
    peak: float

    @property
    def is_level(self) -> bool:
        return self.thirds[2] - self.thirds[1] <= _ALLOWED_GROWTH[self.name]


def trends(readings: Sequence[dict[str, float]]) -> list[Trend]:
    third = len(readings) // 3
    found = []
    for name in _ALLOWED_GROWTH:
        values = [reading[name] for reading in readings]
        medians = (statistics.median(values[i * third : (i + 1) * third]) for i in range(3))
        found.append(Trend(name, tuple(medians), max(values)))
    return found
