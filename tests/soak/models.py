"""The models that the server holds, which change while they are used, and their right answers."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import onnxruntime
import tritonclient.grpc as triton

import opserve
from tests.soak.networks import Array, Network
from tests.support.harness.compare import TOLERANCE, relative_error

MAX_BATCH_SIZE = 4
_CONFIG = (
    f"max_batch_size: {MAX_BATCH_SIZE} dynamic_batching {{max_queue_delay_microseconds: 2000}}"
)

# None stands for no model.
Oracle: TypeAlias = onnxruntime.InferenceSession | None


def _open(model: bytes) -> Oracle:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


def is_close(actual: Array, expected: Array) -> bool:
    return actual.shape == expected.shape and relative_error(actual, expected) <= TOLERANCE


def is_right(oracles: list[Oracle], x: Array, y: Array) -> bool:
    return any(is_close(y, oracle.run(None, {"x": x})[0]) for oracle in oracles if oracle)


class Slot:
    """A model's name. With `repository` its models come from that folder, else from a client."""

    def __init__(
        self, name: str, network: Network, batched: bool, scratch: Path, repository: Path | None
    ) -> None:
        self.name, self.network, self._batched = name, network, batched
        self._scratch, self._repository = scratch, repository
        self._version = 0
        self._changing = threading.Lock()
        self._lock = threading.Lock()
        self._current: list[Oracle] = [None]  # Holds two while one replaces the other.
        self._watchers: dict[object, list[Oracle]] = {}

    @contextmanager
    def watch(self) -> Iterator[list[Oracle]]:
        """Gives a list that collects every model which has had the name during the block."""
        key = object()
        with self._lock:
            seen = self._watchers[key] = list(self._current)
        try:
            yield seen
        finally:
            with self._lock:
                del self._watchers[key]

    def replace(
        self, client: opserve.Client, kserve: triton.InferenceServerClient, seed: int
    ) -> None:
        model = self.network.build(seed)
        with self._changing, self._change_to(_open(model)):
            if self._repository is None:
                (file := self._scratch / f"{self.name}.onnx").write_bytes(model)
                batching = opserve.Batching(MAX_BATCH_SIZE, 0.002) if self._batched else None
                client.load(file, name=self.name, batching=batching)
                return
            folder = self._repository / self.name
            shutil.rmtree(folder, ignore_errors=True)
            self._version += 1
            (version := folder / str(self._version)).mkdir(parents=True)
            (version / "model.onnx").write_bytes(model)
            if self._batched:
                (folder / "config.pbtxt").write_text(_CONFIG)
            kserve.load_model(self.name)

    def unload(self, client: opserve.Client, kserve: triton.InferenceServerClient) -> None:
        with self._changing:
            if self._current == [None]:
                return
            with self._change_to(None):
                if self._repository is None:
                    client.model(self.name).unload()
                else:
                    kserve.unload_model(self.name)

    @contextmanager
    def _change_to(self, oracle: Oracle) -> Iterator[None]:
        with self._lock:
            for seen in (self._current, *self._watchers.values()):
                seen.append(oracle)
        yield
        with self._lock:
            self._current = [oracle]
