"""What the tests of races and faults share."""

import itertools
import os
import random
import socket
import threading
from contextlib import contextmanager, suppress

import grpc
import numpy as np
import tritonclient.grpc as triton
from grpc_health.v1 import health_pb2, health_pb2_grpc

import opserve
from opserve._proto import message
from opserve._tensors import encode
from tests.support.common import conv, unary, wait_until
from tests.support.front_ends import KServe, KServeStream, Python

EXHAUSTIVE = bool(os.environ.get("OPSERVE_TEST_EXHAUSTIVE"))
PROTOCOLS = [Python, KServe, KServeStream]

_strides = itertools.count(2)


def some(cases, count):
    """A fixed sample, or all of them under scripts/faults."""
    cases = list(cases)
    return cases if EXHAUSTIVE else random.Random(0).sample(cases, min(count, len(cases)))


def is_healthy(server, service=""):
    with grpc.insecure_channel(server.address) as channel, suppress(grpc.RpcError):
        request = health_pb2.HealthCheckRequest(service=service)
        status = health_pb2_grpc.HealthStub(channel).Check(request, timeout=10).status
        return status == health_pb2.HealthCheckResponse.SERVING
    return False


def wait_for_queue(server, length):
    wait_until(lambda: server.metrics()["opserve_requests_queued"] == length)


def scripted(op, name=None, seconds=1.0, **script):
    """A tactic of the test device."""
    script = {key: str(value) for key, value in script.items()}
    return {"op": op, "name": name or op, "seconds": [seconds], **script}


SCALER_TACTICS = [scripted("conv2d", "a"), scripted("conv2d", "b", 2.0), scripted("relu")]


class Scaler:
    """A model on the test device that computes relu(factor * x), exactly, with a tunable op."""

    def __init__(self, front, batched=False, factor=2, name=None, stride=1):
        self.front, self.factor = front, factor
        self.name = front.load(
            [conv(out="a", strides=[stride, 1]), unary("relu", "a")],
            name,
            constants={"w": np.full((1, 1, 1, 1), factor, np.float32)},
            device="test",
            batching=opserve.Batching(16) if batched else None,
        )

    def check(self, x, **options):
        y = self.front.infer(self.name, {"x": x}, **options)["y"]
        np.testing.assert_array_equal(y, np.maximum(self.factor * x, 0), strict=True)

    def tune(self, x):
        return self.front.server.client.model(self.name).tune({"x": x})


def new_scaler(front, batched=False, **options):
    """A Scaler whose problem no server has seen. The stride has no effect on a single row."""
    return Scaler(front, batched, stride=next(_strides), **options)


def ramp(width=5):
    """An input for a Scaler."""
    return np.arange(-1, width - 1, dtype=np.float32).reshape(1, 1, 1, width)


class Cable:
    """Relays one connection to a server, until it is pulled without a word to either side."""

    def __init__(self, server):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._far = socket.create_connection(server.address.rsplit(":", 1))
        self._relay = threading.Thread(target=self._serve, daemon=True)
        self._relay.start()

    def pull(self):
        self._far.shutdown(socket.SHUT_RDWR)

    def wait_until_closed(self):
        self._relay.join(30)

    def _serve(self):
        with self._listener:
            near = self._listener.accept()[0]
        with near, self._far:
            back = threading.Thread(target=self._copy, args=(near, self._far), daemon=True)
            back.start()
            self._copy(self._far, near)
            back.join()

    def _copy(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


@contextmanager
def unanswered(kind, address, name, x):
    """Sends a request whose answer nobody reads, and gives the function that cancels it."""
    if kind is Python:
        request = message("RunRequest", model=name)
        encode({"x": x}, request.feeds)
        with grpc.insecure_channel(address) as channel:
            run = channel.unary_unary("/opserve.v1.OpserveService/Run")
            yield run.future(request.SerializeToString()).cancel
        return
    inputs = [triton.InferInput("x", x.shape, "FP32").set_data_from_numpy(x)]
    with triton.InferenceServerClient(address) as client:
        if kind is KServe:
            yield client.async_infer(name, inputs, lambda result, error: None).cancel
            return
        client.start_stream(lambda result, error: None)
        client.async_stream_infer(name, inputs)
        try:
            yield lambda: client.stop_stream(cancel_requests=True)
        finally:
            client.stop_stream(cancel_requests=True)


@contextmanager
def leaving(how, kind, server, name, x):
    """As `unanswered`. The function cancels the call or pulls its cable, as `how` says."""
    cable = Cable(server) if how == "disconnect" else None
    with unanswered(kind, (cable or server).address, name, x) as cancel:
        yield cable.pull if cable else cancel


def finished_calls(server, *methods):
    """How many calls have ended, with any status code."""
    return sum(
        count
        for sample, count in server.metrics().items()
        if sample.startswith("opserve_requests_total")
        and any(f'method="{method}"' in sample for method in methods)
    )
