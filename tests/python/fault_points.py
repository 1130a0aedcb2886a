"""The test's side of core/base/fault_points.h.

| Point       | The thread                                                  | Can fail |
|-------------|-------------------------------------------------------------|----------|
| import      | is about to import a model                                  |          |
| publish     | has loaded a client's model, which has no name yet          |          |
| dispatch    | has a request's model and feeds, and has not queued it      |          |
| batch       | has formed a batch                                          |          |
| plan        | is about to build a plan                                    |          |
| slow-kernel | is inside the tuner's reference check                       |          |
| sample      | is a worker, about to time one candidate                    |          |
| step        | is a worker, before a step of a plan                        |          |
| respond     | has a request's result                                      |          |
| allocate    | allocates a buffer, on the host or the test device          | yes      |
| disk-write  | is halfway through a write of SQLite's, with `FAILING_DISK` | yes      |
"""

import socket
import threading
from contextlib import contextmanager, suppress

from harness.server import BUILD
from support import wait_until

FAILING_DISK = "--backend-module", f"{BUILD}/lib/libopserve_failing_disk.so"


class Arrivals:
    """The threads that have come to a point. The first is number 1."""

    def __init__(self, holds, fails):
        self.count = 0
        self.failed = 0
        self.held = []
        self._holds, self._fails = holds, fails

    def wait(self, held=1):
        wait_until(lambda: len(self.held) >= held)

    def release(self):
        """Lets those go on that are held now."""
        held, self.held = self.held, []
        for connection in held:
            connection.close()

    def answer(self, listener):
        with suppress(OSError):
            while True:
                connection = listener.accept()[0]
                self.count += 1
                if self._holds(self.count):
                    self.held.append(connection)
                    continue
                with connection, suppress(OSError):
                    if self._fails(self.count):
                        self.failed += 1
                        connection.send(b"!")


class FaultPoints:
    """Governs the servers that are started with `env`. The path of `folder` must be short."""

    def __init__(self, folder):
        self.env = {"OPSERVE_FAULT_POINTS": str(folder)}
        self._folder = folder

    def pause(self, point, when=lambda number: True):
        """Holds threads at the point until the end of the `with` block."""
        return self._watch(point, Arrivals(when, lambda number: False))

    def fail(self, point, when):
        return self._watch(point, Arrivals(lambda number: False, when))

    def count(self, point):
        return self.fail(point, lambda number: False)

    @contextmanager
    def _watch(self, point, arrivals):
        path = self._folder / point
        with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
            answering = threading.Thread(target=arrivals.answer, args=(listener,))
            answering.start()
            try:
                yield arrivals
            finally:
                path.unlink()
                listener.shutdown(socket.SHUT_RDWR)
                answering.join()
                arrivals.release()
