"""Runs checks against one deadline, and keeps their verdicts in a Markdown file."""

import re
import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path


class SkipError(Exception):
    """A check cannot be made on this machine."""


def _time_is_up(*_: object) -> None:
    raise TimeoutError("out of time (--seconds)")


class Report:
    """The file is rewritten after each check, so a run that is killed leaves what it had."""

    def __init__(
        self,
        path: Path,
        seconds: float,
        only: str = "",
        watch: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        """It runs the checks whose names contain the pattern `only`, each within `watch`."""
        self.verdicts: Counter[str] = Counter()
        self._path = path
        self._only = re.compile(only)
        self._watch = watch
        self._sections: list[str] = []
        self._started = time.monotonic()
        self._deadline = self._started + seconds
        self._notes: list[str] = []
        self._rows = ["| Check | Verdict | Seconds | Details |", "|---|---|---|---|"]
        signal.signal(signal.SIGALRM, _time_is_up)

    def note(self, text: str) -> None:
        print(text, flush=True)
        self._notes.append(f"- {text}")

    def add_section(self, title: str, lines: list[str]) -> None:
        self._sections += [f"## {title}", "", *lines, ""]

    def check(
        self, name: str, run: Callable[[], str], skip: str = "", *, always: bool = False
    ) -> None:
        """`run` returns the details, or raises. `skip` is a reason not to call it.

        With `always`, the pattern does not leave the check out.
        """
        if not always and not self._only.search(name):
            return
        started = time.monotonic()
        try:
            if skip:
                raise SkipError(skip)
            if started >= self._deadline:
                _time_is_up()
            with self._watch():
                signal.setitimer(signal.ITIMER_REAL, self._deadline - started)
                try:
                    verdict, details = "passed", run()
                finally:
                    signal.setitimer(signal.ITIMER_REAL, 0)
        except SkipError as reason:
            verdict, details = "skipped", str(reason)
        except Exception as error:
            verdict, details = "FAILED", f"{type(error).__name__}: {error}"
        self.verdicts[verdict] += 1
        print(f"{verdict:8}{name} ({time.monotonic() - started:.1f} s): {details}", flush=True)
        cell = details.replace("|", "\\|").replace("\n", "<br>")
        self._rows.append(f"| {name} | {verdict} | {time.monotonic() - started:.1f} | {cell} |")
        lines = ["# opserve on a GPU", "", self.summary(), "", *self._notes, "", *self._rows, ""]
        self._path.write_text("\n".join(lines + self._sections))

    def summary(self) -> str:
        counts = ", ".join(f"{self.verdicts[x]} {x}" for x in ("passed", "FAILED", "skipped"))
        return f"{counts} in {time.monotonic() - self._started:.0f} s."
