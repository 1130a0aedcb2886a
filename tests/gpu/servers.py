"""The servers that the checks use. One that has died is started again."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import opserve
from tests.gpu.machine import gpu_environment
from tests.gpu.op_checks import MismatchError
from tests.support.harness.server import Server


class Servers:
    """There is one for each tuning mode, from its first use on. It logs to `out`/MODE.log."""

    def __init__(self, folder: Path, out: Path, flags: Sequence[str]) -> None:
        self._folder = folder
        self._out = out
        self._flags = flags
        self._running: dict[str, Server] = {}
        self._logs: list[str] = []
        for mode in ("blocking", "background", "off"):
            (out / f"{mode}.log").unlink(missing_ok=True)

    def __enter__(self) -> "Servers":
        return self

    def __exit__(self, *_: object) -> None:
        for mode in list(self._running):
            self.stop(mode)

    def client(self, mode: str) -> opserve.Client:
        if mode not in self._running:
            self._running[mode] = Server(
                self._folder / mode,
                *("--tuning", mode, *self._flags),
                env=gpu_environment(),
                log=self._out / f"{mode}.log",
            )
        return self._running[mode].client

    def stop(self, mode: str) -> int:
        """Returns the exit code. The next use starts the server again, on the same cache."""
        server = self._running.pop(mode)
        server.client.close()
        code = server.stop()
        self._logs.append(server.log())
        return code

    def log_lines(self) -> list[str]:
        logs = [*self._logs, *(server.log() for server in self._running.values())]
        return [line for log in logs for line in log.splitlines()]

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Fails if a server dies or loses its GPU in the block, and lets it start again."""
        try:
            yield
        finally:
            dead = [mode for mode, server in self._running.items() if not _is_serving(server)]
            ends = [
                f"{mode}.log: exit code {self.stop(mode)}, {self._logs[-1][-600:]}" for mode in dead
            ]
            if ends:
                raise MismatchError("\n".join(["a server has died", *ends]))


def _is_serving(server: Server) -> bool:
    if server.process.poll() is not None:
        return False
    # A server that has lost its GPU exits within a moment. Until then it refuses the GPU's work.
    relu = opserve.op("relu", {"X": "x"}, {"Out": "y"})
    try:
        server.client.run([relu], {"x": np.zeros(1, np.float32)}, timeout=10)
    except opserve.Error:
        return False
    return True
