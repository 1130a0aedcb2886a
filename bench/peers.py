"""ONNX Runtime and OpenVINO in this process, in float32.

Each is imported only when it is opened, so that a process can measure the memory of one alone.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from tests.zoo.case import Array, Feeds

Peer = Callable[[], list[Array]]
Stream = Callable[[Feeds], list[Array]]
"""Runs one request at a time. Streams divide the threads among them."""


def onnxruntime_streams(
    model: Path, feeds: Feeds, streams: int, threads: int, *, bind_sizes: bool = True
) -> list[Stream]:
    import onnxruntime  # noqa: PLC0415

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads // streams
    options.log_severity_level = 3
    providers = ["CPUExecutionProvider"]
    # Known sizes let it fold shape arithmetic.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for source in (
        onnxruntime.InferenceSession(model, options, providers).get_inputs() if bind_sizes else ()
    ):
        for dimension, size in zip(source.shape, feeds[source.name].shape, strict=True):
            if isinstance(dimension, str):
                options.add_free_dimension_override_by_name(dimension, size)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers)
    return [lambda given: list(session.run(None, given))] * streams


def openvino_streams(
    model: Path, feeds: Feeds, streams: int, threads: int, *, bind_sizes: bool = True
) -> list[Stream]:
    import openvino  # noqa: PLC0415

    core = openvino.Core()
    network = core.read_model(model)
    if bind_sizes:
        network.reshape({name: list(value.shape) for name, value in feeds.items()})
    settings: dict[str, Any] = {
        "PERFORMANCE_HINT": "LATENCY" if streams == 1 else "THROUGHPUT",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": streams,
        # It would pin the calling thread, which the other runtimes use too.
        "ENABLE_CPU_PINNING": False,
    }
    compiled = core.compile_model(network, "CPU", settings)

    def run(request: Any, given: Feeds) -> list[Array]:
        return list(request.infer(given, share_inputs=True, share_outputs=True).to_tuple())

    return [partial(run, compiled.create_infer_request()) for _ in range(streams)]


def open_onnxruntime(model: Path, feeds: Feeds, threads: int, *, bind_sizes: bool = True) -> Peer:
    return partial(onnxruntime_streams(model, feeds, 1, threads, bind_sizes=bind_sizes)[0], feeds)


def open_openvino(model: Path, feeds: Feeds, threads: int) -> Peer:
    return partial(openvino_streams(model, feeds, 1, threads)[0], feeds)


PEERS: dict[str, Callable[[Path, Feeds, int], Peer]] = {
    "ONNX Runtime": open_onnxruntime,
    "OpenVINO": open_openvino,
}
STREAMS: dict[str, Callable[..., list[Stream]]] = {
    "ONNX Runtime": onnxruntime_streams,
    "OpenVINO": openvino_streams,
}
