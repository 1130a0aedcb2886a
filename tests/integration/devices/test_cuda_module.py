"""The real CUDA module, loaded by a server that sees no GPU."""

import shutil

import pytest

from tests.support.common import SANITIZED, Code, noise, refused, unary
from tests.support.harness.server import BUILD

MODULE = BUILD / "lib/libopserve_cuda.so"
NO_CARDS = {"CUDA_VISIBLE_DEVICES": ""}

pytestmark = pytest.mark.skipif(
    SANITIZED or not shutil.which("nvcc"), reason="the module takes nvcc, and no sanitizer"
)


def test_module_without_a_gpu_says_why_and_leaves_the_cpu_serving(start):
    client = start("--backend-module", f"{MODULE}?workspace=1024", env=NO_CARDS).client
    assert client.run([unary("relu")], {"x": noise(2)}).device == "cpu"
    with refused(Code.FAILED_PRECONDITION, "CUDA found none to use", "NVIDIA driver"):
        client.run([unary("relu")], {"x": noise(2)}, device="gpu")


def test_bad_option_stops_the_start(start):
    with pytest.raises(RuntimeError, match="option 'workspace' is '1G'"):
        start("--backend-module", f"{MODULE}?workspace=1G", env=NO_CARDS)
