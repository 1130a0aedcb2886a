"""The resident memory of each runtime, in a process of its own."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.peers import open_onnxruntime, open_openvino
from tests.zoo.case import Feeds

TARGET = 1.25


def _status_bytes(field: str, process: int | str) -> int:
    found = re.search(field + r":\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
    assert found is not None
    return int(found[1]) * 1024


def peak_bytes(process: int | str = "self") -> int:
    return _status_bytes("VmHWM", process)


def resident_bytes(process: int | str = "self") -> int:
    return _status_bytes("VmRSS", process)


def _run_peer(openvino: bool, model: Path, feeds: Feeds, threads: int) -> tuple[int, int]:
    if openvino:
        run = open_openvino(model, feeds, threads)
    else:
        # Finding the names of the sizes opens the model once more, which would count against it.
        run = open_onnxruntime(model, feeds, threads, bind_sizes=False)
    for _ in range(3):
        run()
    return peak_bytes(), resident_bytes()


def _measure_peer(openvino: bool, model: Path, feeds: Feeds, threads: int) -> tuple[int, int]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_run_peer, openvino, model, feeds, threads).result()


def hungrier_peer_bytes(model: Path, feeds: Feeds, threads: int) -> int:
    return max(_measure_peer(openvino, model, feeds, threads)[0] for openvino in (False, True))


def onnxruntime_serving_bytes(model: Path, feeds: Feeds, threads: int) -> int:
    return _measure_peer(False, model, feeds, threads)[1]
