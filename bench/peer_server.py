"""ONNX Runtime or OpenVINO behind the least that a gRPC server can be.

Usage: python -m bench.peer_server PEER MODEL REQUESTS.pickle STREAMS THREADS

A request is the inputs' bytes and a response the outputs', with no message to parse. It prints its
address, and ends when its input is closed.
"""

import pickle
import queue
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle
from pathlib import Path

import grpc
import numpy as np

from bench.peers import STREAMS
from tests.zoo.case import Array, Feeds

RUN = "/peer/Run"
RUN_WITHOUT_GRPC = "/peer/RunWithoutGrpc"
"""Keeps every stream busy for the seconds given as text, and answers the runs per second."""
_MOST_CALLS = 64


def shares_of(requests: Sequence[Feeds]) -> list[float]:
    """Each request's size over the mean size."""
    sizes = np.array([sum(x.nbytes for x in feeds.values()) for feeds in requests])
    return list(sizes / sizes.mean())


def _feeds_of(request: bytes, like: Feeds) -> Feeds:
    """Requests may differ in the last size of their inputs, which their length then tells."""
    total = sum(value.nbytes for value in like.values())
    feeds, offset = {}, 0
    for name, value in like.items():
        data = np.frombuffer(request, value.dtype, value.size * len(request) // total, offset)
        feeds[name] = data.reshape(*value.shape[:-1], -1)
        offset += data.nbytes
    return feeds


def _rate(
    stream: Callable[[Feeds], list[Array]], work: Iterator[tuple[Feeds, float]], seconds: float
) -> float:
    start, runs = time.perf_counter(), 0.0
    while (elapsed := time.perf_counter() - start) < seconds:
        feeds, share = next(work)
        stream(feeds)
        runs += share
    return runs / elapsed


def main() -> None:
    peer, model, requests_file, count, threads = sys.argv[1:]
    requests: list[Feeds] = pickle.loads(Path(requests_file).read_bytes())
    feeds = requests[0]
    work = cycle(zip(requests, shares_of(requests), strict=True))
    streams = STREAMS[peer](
        Path(model), feeds, int(count), int(threads), bind_sizes=len(requests) == 1
    )
    idle: queue.SimpleQueue[Callable[[Feeds], list[Array]]] = queue.SimpleQueue()
    for stream in streams:
        idle.put(stream)

    def run(request: bytes, _: object) -> bytes:
        stream = idle.get()
        try:
            return b"".join(output.data for output in stream(_feeds_of(request, feeds)))
        finally:
            idle.put(stream)

    def run_without_grpc(request: bytes, _: object) -> bytes:
        with ThreadPoolExecutor(len(streams)) as pool:
            rates = pool.map(partial(_rate, work=work, seconds=float(request)), streams)
            return str(sum(rates)).encode()

    methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
        path.rpartition("/")[2]: grpc.unary_unary_rpc_method_handler(method)
        for path, method in {RUN: run, RUN_WITHOUT_GRPC: run_without_grpc}.items()
    }
    server = grpc.server(
        ThreadPoolExecutor(_MOST_CALLS), [grpc.method_handlers_generic_handler("peer", methods)]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    sys.stdin.read()
    server.stop(None)


if __name__ == "__main__":
    main()
