"""Measurements that have a target."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from bench.comparison import Settings
from bench.table import print_head, print_row
from tests.zoo.case import UnavailableError


@dataclass(frozen=True)
class Row:
    title: str
    value: float
    target: float
    at_most: bool = True
    unit: str = ""
    detail: str = ""

    @property
    def met(self) -> bool:
        return self.value <= self.target if self.at_most else self.value >= self.target


def measure(
    parts: Mapping[str, Callable[[Settings], Iterable[Row]]],
    names: Sequence[str],
    settings: Settings,
) -> Iterator[str]:
    """Prints a table of the named parts, or of all, and yields the targets that are missed."""
    print_head("Work", "Measured", "Target", "Details")
    for name in names or parts:
        try:
            rows = list(parts[name](settings))
        except UnavailableError as error:
            print_row(name, "left out", "", error)
            continue
        for row in rows:
            target = f"At {'most' if row.at_most else 'least'} {row.target:g}{row.unit}"
            print_row(row.title, f"{row.value:.3g}{row.unit}", target, row.detail)
            if not row.met:
                yield row.title


def report(missed: Sequence[str]) -> int:
    """Returns the exit code."""
    print("\nMissed: " + "; ".join(missed) if missed else "\nEvery target is met.")
    return 1 if missed else 0
