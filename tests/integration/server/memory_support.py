"""What the kernel says of a server's memory, and clients whose transfers crawl or stop."""

import re
import socket
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import grpc

from opserve._proto import message
from opserve._tensors import encode
from tests.support.common import SANITIZED

MIB = 1 << 20
RUN = "/opserve.v1.OpserveService/Run"


def kernel_bytes(server, name="VmRSS"):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{name}:\s*(\d+)", status)[1]) << 10


def assert_kept_to(server, limit):
    peak = kernel_bytes(server, "VmHWM")
    assert SANITIZED or peak <= 1.25 * limit + 100 * MIB, f"the peak was {peak // MIB} MiB"


def used_bytes(server):
    return server.metrics()["opserve_memory_used_bytes"]


def run_request(name, feeds):
    request = message("RunRequest", model=name)
    encode(feeds, request.feeds)
    return request.SerializeToString()


def own_channel(address, *options):
    """A channel that shares its connection with no other, and takes answers of any size."""
    own = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]
    return grpc.insecure_channel(address, [*own, *options])


def narrow_channel(address):
    """It takes no more than 64 KiB of an answer that its user does not read."""
    return own_channel(
        address, ("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1 << 16)
    )


@contextmanager
def relay(server, up=None, down=None, pause=0.0):
    """Gives the address of a relay for one connection.

    It passes `up` bytes to the server and `down` to the client, then falls silent in that
    direction. It waits for `pause` seconds after every 16 KiB.
    """

    def copy(source, target, left):
        with suppress(OSError):
            while (left is None or left > 0) and (data := source.recv(1 << 14)):
                target.sendall(data)
                left = None if left is None else left - len(data)
                time.sleep(pause * len(data) / (1 << 14))
            # A client whose writes are blocked does not report the status that it has received.
            while target is far and source.recv(1 << 14):
                pass

    def serve():
        with suppress(OSError):
            sockets.append(near := listener.accept()[0])
            threading.Thread(target=copy, args=(near, far, up), daemon=True).start()
            copy(far, near, down)

    listener, far = socket.create_server(("127.0.0.1", 0)), socket.socket()
    far.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 15)
    far.connect(("127.0.0.1", int(server.address.rpartition(":")[2])))
    sockets = [listener, far]
    threading.Thread(target=serve, daemon=True).start()
    try:
        yield f"127.0.0.1:{listener.getsockname()[1]}"
    finally:
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
