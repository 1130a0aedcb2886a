"""Runs an image's container with buildah, as a container engine would."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

PATIENCE_SECONDS = 120
BUILDAH = ["buildah", "--storage-driver", os.environ.get("STORAGE_DRIVER", "vfs")]


def buildah(*words: str) -> str:
    return subprocess.check_output([*BUILDAH, *words], text=True).strip()


def free_addresses(count: int) -> list[str]:
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{x.getsockname()[1]}" for x in sockets]


def last_descendant(pid: int) -> int:
    """buildah starts the container's process through several of its own."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in lists for child in file.read_text().split()]
    return last_descendant(children[0]) if children else pid


class Container:
    """A new container of an image, in whose root file system only root may write."""

    def __init__(self, image: str, volumes: list[str], variables: Mapping[str, str]) -> None:
        self._image = image
        self._options = [f"--volume={volume}" for volume in volumes]
        self._options += [f"--env={name}={value}" for name, value in variables.items()]
        self.config = json.loads(buildah("inspect", "--type=image", image))["Docker"]["config"]

    def __enter__(self) -> "Container":
        with ExitStack() as stack:
            self._name = buildah("from", "--pull-never", self._image)
            stack.callback(buildah, "rm", self._name)
            # buildah would choose at random between our volume and an empty one of its own.
            unset = [f"--volume={path}-" for path in self.config["Volumes"]]
            buildah("config", *unset, self._name)
            self.root = Path(buildah("mount", self._name))
            # `buildah run` has no --read-only, and crashes on a root that is mounted so.
            is_open = ["(", "-type", "d", "-o", "-type", "f", ")", "-perm", "-o+w"]
            close = ["-exec", "chmod", "o-w", "{}", "+"]
            subprocess.run(["find", str(self.root), *is_open, *close], check=True)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _command(self, *words: str) -> list[str]:
        return [*BUILDAH, "run", "--cap-drop=all", *self._options, self._name, "--", *words]

    def run(self, *words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            self._command(*words), stdin=subprocess.DEVNULL, capture_output=True, text=True
        )

    def is_healthy(self) -> bool:
        kind, *words = self.config["Healthcheck"]["Test"]
        shell = ["/bin/sh", "-c"] if kind == "CMD-SHELL" else []
        return self.run(*shell, *words).returncode == 0

    @contextmanager
    def serving(self) -> Iterator[int]:
        """Starts the entry point, yields its process id once it is healthy, and stops it."""
        with tempfile.TemporaryFile("w+") as log:
            words = self._command(*self.config["Entrypoint"])
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stderr=log)
            deadline = time.monotonic() + PATIENCE_SECONDS
            try:
                while not self.is_healthy():
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise SystemExit("FAILED  the container did not become healthy")
                    time.sleep(0.5)
                yield last_descendant(process.pid)
            finally:
                if process.poll() is None:
                    os.kill(last_descendant(process.pid), signal.SIGTERM)
                process.wait(PATIENCE_SECONDS)
                log.seek(0)
                print(log.read(), end="")
            if process.returncode != 0:
                raise SystemExit(f"FAILED  the server exited with {process.returncode}")
