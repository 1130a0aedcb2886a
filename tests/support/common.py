import json
import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
import pytest

import opserve
from opserve._transport import complete
from tests.support.harness.server import BUILD

ROOT = Path(__file__).parents[2]
Code = grpc.StatusCode
# A sanitizer multiplies the server's memory and time, so tests put no bound on either.
SANITIZED = bool(os.environ.get("OPSERVE_SANITIZED"))


def noise(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(dtype)


def unary(op_type, x="x", out="y", **attrs):
    return opserve.op(op_type, {"X": x}, {"Out": out}, attrs)


def binary(op_type, x="x", y="w", out="y", **attrs):
    return opserve.op(op_type, {"X": x, "Y": y}, {"Out": out}, attrs)


def conv(x="x", w="w", out="y", op_type="conv2d", **attrs):
    return opserve.op(op_type, {"Input": x, "Filter": w}, {"Output": out}, attrs)


def conv_feeds(side=8):
    return {"x": noise(1, 8, side, side), "w": noise(8, 8, 3, 3, seed=1)}


def distant_sides(count):
    """Sides for conv_feeds, from 8 up, of which none is in the range of another's cache entry."""
    outputs = [6]
    while len(outputs) < count:
        outputs.append(outputs[-1] * 6 // 5 + 1)
    return [side + 2 for side in outputs]


@contextmanager
def refused(code, *parts):
    with pytest.raises(opserve.Error) as caught:
        yield
    assert caught.value.code == code, caught.value
    for part in parts:
        assert part in caught.value.message


def raw_call(client, method, request, timeout=None):
    """Sends a request that none of the methods of the blocking `client` would make."""
    return complete(client._inner._connection.call(method, request, timeout))


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def timed_report(model, feeds):
    """Tunes until the host has been quiet enough for the timings to be kept."""
    return wait_until(lambda: [x for x in [model.tune(feeds)] if x.seconds_after > 0], 120)[0]


def device_flags(folder, kernels, **settings):
    """The server's flags for a test device; see tests/support/device/module.cc."""
    script = folder / "device.json"
    script.write_text(json.dumps({"kernels": kernels, **settings}))
    return "--backend-module", f"{BUILD}/lib/libopserve_test_device.so?{script}"


def command(server, *arguments, status=0):
    """Runs the opserve command."""
    words = [BUILD / "bin/opserve", "--server", server.address, *map(str, arguments)]
    run = subprocess.run(words, capture_output=True, text=True, timeout=120, check=False)
    assert run.returncode == status, run.stderr
    return run


def command_json(server, *arguments):
    return json.loads(command(server, *arguments, "--json").stdout)
