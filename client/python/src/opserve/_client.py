import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import grpc

from opserve._access import Access, AccessOptions
from opserve._bench import BenchCalls
from opserve._connection import Connection
from opserve._errors import Error, invalid_argument
from opserve._ops import OpDesc, to_messages
from opserve._proto import message
from opserve._results import (
    Batching,
    CacheStats,
    DeviceInfo,
    Inspection,
    OpInfo,
    Result,
    record,
    to_batching,
    to_cache_stats,
    to_inputs,
    to_inspection,
    to_op_info,
)
from opserve._tensors import Tensors, encode
from opserve._tuning import TuningCalls
from opserve._upload import announce_batching, announce_constants, announce_files, load_requests
from opserve._wire import graph_request, model_request, outputs_and_report, with_feeds

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _names(fetch: str | Sequence[str]) -> Sequence[str]:
    return [fetch] if isinstance(fetch, str) else fetch


def _options(device: str, backend: str, precision: str, deterministic: bool) -> dict[str, object]:
    options = {
        "device": device,
        "backend": backend,
        "precision": precision,
        "deterministic": deterministic,
    }
    return {name: value for name, value in options.items() if value}


def _run(connection: Connection, request: bytes, feeds: Tensors, timeout: float | None) -> Result:
    response = connection.call("Run", with_feeds(request, feeds), timeout)
    return Result(*outputs_and_report(response))


class Model:
    """A model that is resident on the server. Get one from `Client.load` or `Client.model`."""

    def __init__(self, connection: Connection, info: Any, options: dict[str, object]) -> None:
        self._connection = connection
        self._options = options
        self.handle: str = info.handle
        self.name: str = info.name
        self.version: int | None = info.version if info.HasField("version") else None
        """Of a model from the server's --model-repository."""
        self.batching = to_batching(info)
        self.inputs = to_inputs(info)
        self.outputs: list[str] = list(info.outputs)

    def run(
        self,
        feeds: Tensors | None = None,
        *,
        device: str = "",
        backend: str = "",
        precision: str = "",
        deterministic: bool = False,
        reference: bool = False,
        profile: bool = False,
        timeout: float | None = None,
    ) -> Result:
        """Runs the model. Options that are left out are those that it was loaded with."""
        options = self._options | _options(device, backend, precision, deterministic)
        request = model_request(
            self.name or self.handle, reference=reference, profile=profile, **options
        )
        return _run(self._connection, request, feeds or {}, timeout)

    def tune(
        self,
        feeds: Tensors | None = None,
        *,
        device: str = "",
        backend: str = "",
        precision: str = "",
        deterministic: bool = False,
        progress: Callable[[int, int], None] | None = None,
        timeout: float | None = None,
    ) -> Result:
        """Returns when these shapes are tuned, with a result that has no outputs.

        `progress` is called with the number of ops that are done, and their total.
        """
        options = self._options | _options(device, backend, precision, deterministic)
        request = message("TuneRequest", model=self.name or self.handle, options=options)
        encode(feeds or {}, request.feeds)
        for response in self._connection.stream("Tune", request, timeout):
            if progress is not None:
                progress(response.ops_done, response.ops_total)
        if not response.tuned:
            reasons = dict(response.report.cache.misses_by_reason)
            warnings.warn(f"the server left ops untuned: {reasons}", stacklevel=2)
        return Result({}, response.report)

    def unload(self) -> None:
        self._connection.call("Unload", message("UnloadRequest", model=self.name or self.handle))

    def __repr__(self) -> str:
        return f"<opserve.Model {self.name or self.handle}>"


class Client(BenchCalls, TuningCalls):
    """A connection to one server. Threads may share it. A failed call raises `opserve.Error`."""

    def __init__(
        self,
        address: str = "127.0.0.1:8001",
        *,
        timeout: float | None = None,
        **access: "Unpack[AccessOptions]",
    ) -> None:
        """`address` is HOST:PORT or unix:PATH. `timeout` is each call's default, in seconds."""
        self._connection = Connection(address, timeout, Access(access))

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def run(
        self,
        ops: Iterable[OpDesc | bytes],
        feeds: Tensors | None = None,
        fetch: str | Sequence[str] = (),
        *,
        constants: Tensors | None = None,
        device: str = "auto",
        backend: str = "",
        precision: str = "",
        deterministic: bool = False,
        reference: bool = False,
        profile: bool = False,
        timeout: float | None = None,
    ) -> Result:
        """Runs ops in order. Without `fetch`, returns every result that no op reads.

        `precision` is how coarsely a GPU may compute on float32: "tf32", "float16" or "bfloat16".
        `deterministic` uses only tactics that give the same bytes on every run.
        `reference` uses only the plain, slow kernels against which the others are checked.
        `profile` times each step.
        """
        options = _options(device, backend, precision, deterministic)
        request = graph_request(
            to_messages(ops),
            constants or {},
            _names(fetch),
            reference=reference,
            profile=profile,
            **options,
        )
        return _run(self._connection, request, feeds or {}, timeout)

    def load(
        self,
        source: str | os.PathLike[str] | Iterable[OpDesc | bytes],
        *,
        name: str = "",
        constants: Tensors | None = None,
        fetch: str | Sequence[str] = (),
        device: str = "auto",
        backend: str = "",
        precision: str = "",
        deterministic: bool = False,
        batching: Batching | None = None,
        timeout: float | None = None,
    ) -> Model:
        """Makes resident a model's file or folder on this machine, or ops with their constants."""
        options = _options(device, backend, precision, deterministic)
        header = message("LoadHeader", name=name, options=options, graph={"fetch": _names(fetch)})
        if batching is not None:
            announce_batching(header, batching)
        if isinstance(source, str | os.PathLike):
            if constants:
                raise invalid_argument("constants go with ops; a model's files have their own")
            parts = announce_files(header, Path(source))
        else:
            header.graph.ops.extend(to_messages(source))
            parts = announce_constants(header, constants or {})
        response = self._connection.call("Load", load_requests(header, parts), timeout)
        return Model(self._connection, response.model, options)

    def inspect(self, path: str | os.PathLike[str]) -> Inspection:
        """Says what is in a model's file or folder, and whether it would load."""
        header = message("LoadHeader")
        parts = announce_files(header, Path(path))
        return to_inspection(self._connection.call("Inspect", load_requests(header, parts)))

    def models(self) -> list[Model]:
        response = self._connection.call("ListModels", message("ListModelsRequest"))
        return [Model(self._connection, info, {}) for info in response.models]

    def model(self, name_or_handle: str) -> Model:
        """Finds a model that is already loaded."""
        models = self.models()
        for model in models:
            if name_or_handle in (model.name or model.handle, model.handle):
                return model
            if model.version is not None and name_or_handle == f"{model.name}/{model.version}":
                model.name = name_or_handle
                return model
        names = [model.name for model in models if model.name]
        raise Error(
            grpc.StatusCode.NOT_FOUND, f"no model {name_or_handle!r} is loaded; known: {names}"
        )

    def ops(self) -> dict[str, OpInfo]:
        response = self._connection.call("ListOps", message("ListOpsRequest"))
        return {info.name: to_op_info(info) for info in response.ops}

    def devices(self) -> list[DeviceInfo]:
        response = self._connection.call("ListDevices", message("ListDevicesRequest"))
        return [record(DeviceInfo, x, backends=list(x.backends)) for x in response.devices]

    def cache_stats(self) -> CacheStats:
        return to_cache_stats(
            self._connection.call("GetCacheStats", message("GetCacheStatsRequest"))
        )
