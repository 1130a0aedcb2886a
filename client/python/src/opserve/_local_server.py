"""A private server that lives as long as its client."""

import os
import shutil
import subprocess
import tempfile
import time
import weakref
from importlib.util import find_spec
from pathlib import Path

import grpc

from opserve._client import Client
from opserve._errors import Error

# Variables that set up a shared server must not open a private one to others, or lock us out of it.
_FOR_SHARED_SERVERS = tuple(
    f"OPSERVE_{start}"
    for start in ("CONFIG", "TLS_", "TOKEN_", "ANONYMOUS_", "MODEL_", "LOAD_", "UNREADY_")
)
_STOP_SECONDS = 30


def _program() -> str:
    wheel = find_spec("opserve_server")
    if wheel is not None and wheel.origin is not None:
        return str(Path(wheel.origin).with_name("bin") / "opserve-server")
    if found := shutil.which("opserve-server"):
        return found
    why = "opserve-server is not installed: pip install 'opserve[server]', or put it on PATH"
    raise Error(grpc.StatusCode.FAILED_PRECONDITION, why)


def _stop(process: subprocess.Popen[bytes], folder: Path, owner: int) -> None:
    if os.getpid() != owner:  # A forked child must leave its parent's server running.
        return
    process.terminate()
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    shutil.rmtree(folder, ignore_errors=True)


class LocalClient(Client):
    """Get one from `local_server`. Closing it stops the server."""

    def __init__(self, *flags: str) -> None:
        program = _program()
        # A socket's path must be short, which that of TMPDIR may not be. Only we may enter it.
        folder = Path(tempfile.mkdtemp(prefix="opserve-", dir="/tmp"))
        socket, log = folder / "socket", folder / "log"
        self.address = f"unix:{socket}"
        listeners = {f"OPSERVE_{kind}_LISTEN": "off" for kind in ("METRICS", "HTTP", "HEALTH")}
        kept = {k: v for k, v in os.environ.items() if not k.startswith(_FOR_SHARED_SERVERS)}
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [program, f"--listen={self.address}", f"--parent-pid={os.getpid()}", *flags],
                env=kept | listeners | {"OPSERVE_DRAIN_SECONDS": "0"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                # Ctrl-C at a prompt interrupts a call, and must not stop the server.
                start_new_session=True,
            )
        super().__init__(self.address, tls=False, token="")
        # Loaded models hold the connection too, so the server runs while any of them is in use.
        self._stop = weakref.finalize(
            self._inner._connection, _stop, self.process, folder, os.getpid()
        )
        while not socket.is_socket():
            if self.process.poll() is not None:
                why = f"the local server did not start: {log.read_text(errors='replace').strip()}"
                self.close()
                raise Error(grpc.StatusCode.FAILED_PRECONDITION, why)
            time.sleep(0.005)

    def close(self) -> None:
        super().close()
        self._stop()


def local_server(*flags: str) -> LocalClient:
    """Starts a private server on a Unix socket, with the user's cache, and returns its client.

    The server stops when the client is closed, and at the latest when this process ends. `flags`
    are more of the server's flags, such as "--threads=4".
    """
    return LocalClient(*flags)
