"""The peak resident memory of each runtime, in a process of its own."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.peers import open_onnxruntime, open_openvino
from tests.zoo.case import Feeds

TARGET = 1.25


def peak_bytes(process: int | str = "self") -> int:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
    assert found is not None
    return int(found[1]) * 1024


def _run_peer(openvino: bool, model: Path, feeds: Feeds, threads: int) -> int:
    if openvino:
        run = open_openvino(model, feeds, threads)
    else:
        # Finding the names of the sizes opens the model once more, which would count against it.
        run = open_onnxruntime(model, feeds, threads, bind_sizes=False)
    for _ in range(3):
        run()
    return peak_bytes()


def hungrier_peer_bytes(model: Path, feeds: Feeds, threads: int) -> int:
    peaks = []
    for openvino in (False, True):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            peaks.append(process.submit(_run_peer, openvino, model, feeds, threads).result())
    return max(peaks)
