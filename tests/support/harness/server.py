"""Runs the built opserve-server as a child process, on free loopback ports."""

import os
import re
import signal
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import opserve

BUILD = Path(os.environ.get("OPSERVE_BUILD_DIR", Path(__file__).parents[3] / "build" / "release"))
# Finds the line in either --log-format.
_READY = re.compile(r"is serving on (\S+) with metrics on (\S+) ")
_HTTP = re.compile(r"KServe is also on HTTP at ([^\s\"]+)")
_TIMEOUT_SECONDS = 60


class Server:
    """Started by the constructor, and stopped on leaving a `with` block."""

    def __init__(
        self,
        cache_dir: Path,
        *flags: str,
        env: Mapping[str, str] | None = None,
        wrapper: Sequence[str] = (),
        client_options: Mapping[str, Any] | None = None,
        build: Path | None = None,
        log: Path | None = None,
    ) -> None:
        """The server sees no GPU unless `env` names one. `wrapper` is a command that runs it.

        `client_options` are keywords for `opserve.Client`, such as a token or certificates.
        `build` is the folder that holds bin/opserve-server, if not BUILD. The server's log is added
        to the file `log`, if that is given.
        """
        defaults = {
            "OPSERVE_LISTEN": "127.0.0.1:0",
            "OPSERVE_METRICS_LISTEN": "127.0.0.1:0",
            "CUDA_VISIBLE_DEVICES": "",
        }
        inherited = {
            key: value for key, value in os.environ.items() if not key.startswith("OPSERVE_")
        }
        program = (build or BUILD) / "bin" / "opserve-server"
        self._log = log.open("a+b") if log else tempfile.TemporaryFile()  # noqa: SIM115 - kept open
        self._log_start = self._log.tell()
        self.process = subprocess.Popen(
            [*wrapper, program, "--cache-dir", cache_dir, *flags],
            env=inherited | defaults | dict(env or {}),
            stderr=self._log,
        )
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not (ready := _READY.search(self.log())):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop(signal.SIGKILL)
                raise RuntimeError(f"opserve-server did not start:\n{self.log()}")
            time.sleep(0.01)
        self.address, self.metrics_address = ready.groups()
        self.http_address = found[1] if (found := _HTTP.search(self.log())) else ""
        self.client = opserve.Client(self.address, **(client_options or {}))

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        self.stop()

    def __del__(self) -> None:
        self._log.close()

    def log(self) -> str:
        return os.pread(self._log.fileno(), 1 << 24, self._log_start).decode(errors="replace")

    def metrics(self) -> dict[str, float]:
        """The samples of /metrics, by name with labels."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.metrics_address}/metrics") as page:
            lines = page.read().decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in samples}

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        """Returns the exit code."""
        self.process.send_signal(how)
        try:
            return self.process.wait(_TIMEOUT_SECONDS)
        finally:
            self.process.kill()
