"""Runs the op cases on a server under NVIDIA's compute-sanitizer."""

import os
import re
import shutil
import signal
from collections.abc import Sequence
from pathlib import Path

from tests.gpu.machine import gpu_environment
from tests.gpu.op_cases import CASES
from tests.gpu.op_checks import MODES, MismatchError, Target, check_case
from tests.gpu.report import SkipError
from tests.support.harness.server import Server

TOOLS = {
    # Asking a library for what it lacks makes CUDA calls fail, harmlessly.
    "memcheck": ["--report-api-errors", "no"],
    # Races are looked for in our own kernels alone.
    "racecheck": ["--kernel-name", "kns=opserve"],
}


def sanitize(tool: str, flags: Sequence[str], folder: Path) -> str:
    toolkit = f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"
    program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if program is None:
        raise SkipError("compute-sanitizer is not installed")
    log, pid = folder / f"{tool}.log", folder / f"{tool}.pid"
    wrapper = [program, "--tool", tool, *TOOLS[tool], "--log-file", str(log)]
    # The sanitizer writes its summary only if the signal goes to the server and not to itself.
    wrapper += ["--target-processes", "all", "sh", "-c", 'echo $$ >"$0"; exec "$@"', str(pid)]
    try:
        with Server(
            folder / tool, "--tuning", "off", *flags, env=gpu_environment(), wrapper=wrapper
        ) as server:
            try:
                for case in CASES:
                    for mode in MODES:
                        check_case(server.client, case, Target("gpu"), mode)
            finally:
                if server.process.poll() is None:
                    os.kill(int(pid.read_text()), signal.SIGTERM)
                    server.process.wait(15)
    except Exception as error:
        text = log.read_text() if log.exists() else ""
        if "Device not supported" in text:
            raise SkipError("compute-sanitizer does not support this device") from None
        raise MismatchError(f"{error}\n{text[:2000]}") from None
    text = log.read_text()
    if not (clean := re.search(r"\w+ SUMMARY: 0 (errors|hazards).*", text)):
        raise MismatchError(text[:2000])
    return clean.group()
