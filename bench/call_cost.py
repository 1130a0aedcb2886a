"""Times a call of one op against a bare gRPC call that carries the same bytes each way."""

import subprocess
from collections.abc import Callable
from functools import partial

import grpc
import numpy as np

import opserve
from bench.turns import time_in_turns
from tests.support.harness.server import BUILD

TARGET = 1.3
SHAPES = ((1, 1000), (1, 3, 224, 224), (1, 3, 640, 640))


def measure(client: opserve.Client, turns: int) -> list[tuple[int, float, float]]:
    """For each shape: the tensor's bytes, and the seconds of the bare call and of ours."""
    relu = [opserve.op("relu", {"X": "x"}, {"Out": "y"})]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    rows = []
    with subprocess.Popen([BUILD / "bin" / "opserve-echo"], **pipes) as echo:  # type: ignore[call-overload]
        address = f"127.0.0.1:{int(echo.stdout.readline())}"
        with grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)]) as channel:
            bare: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/Echo/Echo")
            for shape in SHAPES:
                x = np.ones(shape, np.float32)
                runners: dict[str, Callable[[], object]] = {
                    "bare": partial(bare, x.tobytes()),
                    "ours": partial(client.run, relu, {"x": x}, device="cpu"),
                }
                times = time_in_turns(runners, turns)
                rows.append((x.nbytes, times["bare"].round_trip, times["ours"].round_trip))
    return rows
