"""Starts NVIDIA's own Triton server, and gives it and opserve models that compute the same."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import onnx

from tests.support.common import ROOT, wait_until
from tests.support.http_calls import call

CONFIG = """
max_batch_size: 4
input [{ name: "x" data_type: TYPE_FP32 dims: [3] }, { name: "n" data_type: TYPE_INT8 dims: [2] }]
output [{ name: "y" data_type: TYPE_FP32 dims: [3] label_filename: "labels.txt" },
        { name: "m" data_type: TYPE_INT8 dims: [2] }]
"""
_GRAPH = (
    "g (float[b, 3] x, int8[b, 2] n) => (float[b, 3] y, int8[b, 2] m) { y = Add(x, x) m = Abs(n) }"
)
_PYTHON_MODEL = """
import triton_python_backend_utils as pb


class TritonPythonModel:
    def execute(self, requests):
        def answer(request):
            x, n = (pb.get_input_tensor_by_name(request, name).as_numpy() for name in "xn")
            return pb.InferenceResponse([pb.Tensor("y", x + x), pb.Tensor("m", abs(n))])

        return [answer(request) for request in requests]
"""


def environment():
    """The prefix of tests/triton/environment.yml."""
    script = """
        source scripts/lib/environment.sh
        ensure_python_packages "$ROOT/tests/triton/requirements.txt" --no-deps --upgrade \
          --target "$CONDA_PREFIX/triton" >&2
        ensure_environment "$ROOT/tests/triton/environment.yml"
    """
    return Path(subprocess.check_output(["bash", "-euc", script], cwd=ROOT, text=True).strip())


def write_repository(root, for_triton):
    """The model "twice" has the versions 1 and 2, and no version policy."""
    for version in "12":
        folder = root / "twice" / version
        folder.mkdir(parents=True)
        if for_triton:
            (folder / "model.py").write_text(_PYTHON_MODEL)
        else:
            header = '<ir_version: 8, opset_import: ["": 17]>'
            onnx.save(onnx.parser.parse_model(header + _GRAPH), folder / "model.onnx")
    (root / "twice/labels.txt").write_text("ant\nbee\ncat\n")
    (root / "twice/config.pbtxt").write_text('backend: "python"' * for_triton + CONFIG)
    return root


@dataclass
class Addresses:
    address: str
    http_address: str
    metrics_address: str


@contextlib.contextmanager
def triton(folder):
    python, package = environment(), Path(sys.prefix, "triton")
    home = package / "pytriton/tritonserver"
    backend = shutil.copytree(home / "backends/python", folder / "backends/python")
    shutil.copy(home / "python_backend_stubs/3.12/triton_python_backend_stub", backend)
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        ports = dict(
            zip(("grpc", "http", "metrics"), (x.getsockname()[1] for x in probes), strict=True)
        )
    words = [
        home / "bin/tritonserver",
        "--model-repository",
        write_repository(folder / "models", True),
    ]
    words += [
        "--backend-directory",
        backend.parent,
        "--model-control-mode=explicit",
        "--load-model=*",
    ]
    for name, port in ports.items():
        words += [f"--{name}-address=127.0.0.1", f"--{name}-port={port}"]
    env = {
        "PATH": f"{python}/bin:/usr/bin:/bin",
        "LD_LIBRARY_PATH": f"{python}/lib:{package}/nvidia_pytriton.libs",
        "CUDA_VISIBLE_DEVICES": "",
    }
    addresses = Addresses(*(f"127.0.0.1:{port}" for port in ports.values()))
    log = folder / "triton.log"
    with log.open("w") as file:
        process = subprocess.Popen(words, env=env, stdout=file, stderr=file, start_new_session=True)

    def is_ready():
        assert process.poll() is None, log.read_text()
        with contextlib.suppress(OSError):
            return call(addresses.metrics_address, "GET", "/metrics").status == 200
        return False

    try:
        wait_until(is_ready, 120)
        yield addresses
    finally:
        # It removes its shared memory on SIGTERM. Its Python processes are in its group.
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(20)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
