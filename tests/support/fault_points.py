"""The test's side of core/base/fault_points.h.

The points, with what a thread is doing at each. The last two can fail.

import           is about to import a model
publish          has loaded a client's model, which has no name yet
repository-warm  has warmed a repository's version, which is not live yet
dispatch         has a request's model and feeds, and has not queued it
batch            has formed a batch
join             is about to run one step for several requests
plan             is about to build a plan
slow-kernel      is inside the tuner's reference check
sample           has a worker, and is about to time one candidate
step             has a worker, and is before a step of a plan
respond          has a request's result
allocate         allocates a buffer, on the host or the test device
disk-write       is halfway through a write of SQLite's, with `FAILING_DISK`
"""

import os
import signal
import socket
import struct
import threading
from contextlib import contextmanager, suppress

from tests.support.common import wait_until
from tests.support.harness.server import BUILD

FAILING_DISK = "--backend-module", f"{BUILD}/lib/libopserve_failing_disk.so"


class Arrivals:
    """The threads that have come to a point. The first is number 1."""

    def __init__(self, action, when):
        self.count = 0
        self.failed = 0
        self.held = []
        self._action, self._when = action, when

    def wait(self, held=1):
        wait_until(lambda: len(self.held) >= held)

    def release(self):
        """Releases the threads that are being held."""
        for _ in range(len(self.held)):
            self.held.pop(0).close()

    def answer(self, listener):
        with suppress(OSError):
            while True:
                connection = listener.accept()[0]
                self.count += 1
                if self._when(self.count):
                    self._action(self, connection)
                else:
                    connection.close()

    def hold(self, connection):
        self.held.append(connection)

    def fail(self, connection):
        self.failed += 1
        with connection, suppress(OSError):
            connection.send(b"!")

    def kill(self, connection):
        with connection:
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            os.kill(struct.unpack("3i", peer)[0], signal.SIGKILL)


class FaultPoints:
    """Controls the servers that are started with `env`. The path of `folder` must be short."""

    def __init__(self, folder):
        self.env = {"OPSERVE_FAULT_POINTS": str(folder)}
        self._folder = folder

    def pause(self, point, when=lambda number: True):
        """Holds threads at the point until the end of the `with` block."""
        return self._watch(point, Arrivals(Arrivals.hold, when))

    def fail(self, point, when):
        return self._watch(point, Arrivals(Arrivals.fail, when))

    def kill(self, point, when):
        """Kills the server when one of its threads reaches the point."""
        return self._watch(point, Arrivals(Arrivals.kill, when))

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
