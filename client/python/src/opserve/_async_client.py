"""Every operation, as a coroutine. The blocking client runs the same ones."""

import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import grpc

from opserve._access import AccessOptions, Credentials
from opserve._bench import BenchCalls
from opserve._connection import Connection
from opserve._errors import Error, invalid_argument, warn
from opserve._model_reloader import ModelReloader
from opserve._proto import message
from opserve._results import (
    Batching,
    CacheStats,
    DeviceInfo,
    Inspection,
    ModelFailure,
    OpInfo,
    ReplicaHealth,
    Result,
    TuneReport,
    record,
    to_batching,
    to_cache_stats,
    to_inputs,
    to_inspection,
    to_metadata,
    to_model_failure,
    to_op_info,
)
from opserve._sequence import AsyncSequence
from opserve._sources import Ops, prepare_load, to_op_list
from opserve._tensors import Array, Tensors, encode
from opserve._transport import AsyncioTransport, Transport
from opserve._tuning import TuningCalls
from opserve._upload import announce_batching, announce_files, load_requests
from opserve._wire import graph_request, model_request, names_of, outputs_and_report, with_feeds

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _options(
    device: str, backend: str, precision: str, deterministic: bool, max_error: float | None
) -> dict[str, object]:
    options: dict[str, object] = {}
    if device:
        options["device"] = device
    if backend:
        options["backend"] = backend
    if precision:
        options["precision"] = precision
    if deterministic:
        options["deterministic"] = deterministic
    if max_error is not None:
        options["max_error"] = max_error
    return options


class ModelState:
    """The fields that `Model` and `AsyncModel` share."""

    def __init__(self, reloader: ModelReloader, info: Any, options: dict[str, object]) -> None:
        self._reloader = reloader
        self._options = options
        self._plain_requests: dict[tuple[str, str], bytes] = {}
        self.handle: str = info.handle
        self.name: str = info.name
        self.version: int | None = info.version if info.HasField("version") else None
        """Set only for a model from the server's --model-repository."""
        self.batching = to_batching(info)
        self.inputs = to_inputs(info.inputs)
        self.outputs: list[str] = list(info.outputs)
        self.output_types = to_inputs(info.output_types)
        """One for each of `outputs`, with what the model's file declares."""
        self.metadata = to_metadata(info.metadata)

    def __repr__(self) -> str:
        return f"<opserve.{type(self).__name__} {self.name or self.handle}>"


class AsyncModel(ModelState):
    """A resident model. Get one from `AsyncClient.load` or `AsyncClient.model`."""

    async def run(
        self,
        feeds: Tensors | None = None,
        fetch: str | Sequence[str] = (),
        *,
        device: str = "",
        backend: str = "",
        precision: str = "",
        max_error: float | None = None,
        deterministic: bool = False,
        reference: bool = False,
        profile: bool = False,
        timeout: float | None = None,
    ) -> Result:
        """Runs the model. Options that are left out are those that it was loaded with.

        With `fetch`, it computes only those outputs.
        """
        model = self.name or self.handle
        holder = self._reloader.holder_of(model)
        overridden = device or backend or precision or deterministic or max_error is not None
        if fetch or overridden or reference or profile:
            options = self._options | _options(device, backend, precision, deterministic, max_error)
            request = model_request(
                model, holder, names_of(fetch), reference=reference, profile=profile, **options
            )
        elif not (request := self._plain_requests.get((model, holder), b"")):
            request = model_request(model, holder, **self._options)
            self._plain_requests[model, holder] = request
        response = await self._reloader.call(
            model, "Run", with_feeds(request, feeds or {}), timeout
        )
        return Result(*outputs_and_report(response))

    async def sequence(
        self,
        state: Mapping[str, str] | None = None,
        initial: Tensors | None = None,
        *,
        device: str = "",
        backend: str = "",
        precision: str = "",
        deterministic: bool = False,
        timeout: float | None = None,
    ) -> AsyncSequence:
        """Opens a sequence, in which the server keeps some inputs from one call to the next.

        `state` gives, for each such input, the output of the call before that feeds it. `initial`
        has their first values, and any inputs that never change.
        """
        options = self._options | _options(device, backend, precision, deterministic, None)
        request = message(
            "OpenSequenceRequest", model=self.name or self.handle, state=state, options=options
        )
        request.holder = self._reloader.holder_of(request.model)
        encode(initial or {}, request.initial)
        return await self._reloader.open_sequence(request, timeout)

    async def tune(
        self,
        feeds: Tensors | Iterable[Tensors] | None = None,
        *,
        device: str = "",
        backend: str = "",
        precision: str = "",
        max_error: float | None = None,
        deterministic: bool = False,
        progress: Callable[[int, int], None] | None = None,
        timeout: float | None = None,
    ) -> TuneReport:
        """Returns when these shapes are tuned on every replica, and says what that has gained.

        `feeds` is one sample or several. With `max_error`, they should be real inputs, because the
        server measures the error on them.

        `progress` is called with the number of ops that are done, and their total.
        """
        options = self._options | _options(device, backend, precision, deterministic, max_error)
        request = message("TuneRequest", model=self.name or self.handle, options=options)
        request.holder = self._reloader.holder_of(request.model)
        samples = [feeds or {}] if feeds is None or isinstance(feeds, Mapping) else list(feeds)
        if not samples or not all(isinstance(sample, Mapping) for sample in samples):
            raise invalid_argument("tune takes a dictionary of feeds, or a list of at least one")
        encode(samples[0], request.feeds)
        for sample in samples[1:]:
            encode(sample, request.more_samples.add().feeds)
        ends = []

        def receive(response: Any) -> None:
            if progress is not None:
                progress(response.ops_done, response.ops_total)
            if response.done:
                ends.append(response)

        await self._reloader.call_each(request.model, "Tune", request, timeout, receive)
        worst = min(ends, key=lambda response: response.tuned)
        if not worst.tuned:
            reasons = dict(worst.report.cache.misses_by_reason)
            warn(f"the server left ops untuned: {reasons}")
        return TuneReport(worst)

    async def unload(self) -> None:
        await self._reloader.unload(self.name or self.handle)


class AsyncClient(BenchCalls, TuningCalls):
    """A connection to a server or its replicas, for the tasks of one event loop.

    A failed call raises `opserve.Error`.
    """

    _transport_type: Callable[[Credentials], Transport] = AsyncioTransport

    def __init__(
        self,
        address: str | Sequence[str] | None = None,
        *,
        timeout: float | None = None,
        retry_seconds: float | None = None,
        **access: "Unpack[AccessOptions]",
    ) -> None:
        """`address` is HOST:PORT or unix:PATH, or several. A HOST stands for all its addresses.

        `timeout` is each call's default, in seconds. `retry_seconds` is how long a call waits while
        no server answers: by default 10 with replicas, and 0 with one server.
        """
        if address is None:
            address = os.environ.get("OPSERVE_SERVER") or "127.0.0.1:8001"
        transport = type(self)._transport_type(Credentials(access))
        self._connection = Connection(address, transport, timeout, retry_seconds)
        self._reloader = ModelReloader(self._connection)

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._connection.transport.close()

    async def run(
        self,
        ops: Ops,
        feeds: Tensors | None = None,
        fetch: str | Sequence[str] = (),
        *,
        constants: Tensors | None = None,
        device: str = "auto",
        backend: str = "",
        precision: str = "",
        max_error: float | None = None,
        deterministic: bool = False,
        reference: bool = False,
        profile: bool = False,
        timeout: float | None = None,
    ) -> Result:
        """Runs ops in order. Without `fetch`, returns every result that no op reads.

        `precision` is how coarsely a GPU may compute on float32: "tf32", "float16" or "bfloat16".
        `max_error` is an error budget, which takes effect once `Model.tune` has seen samples.
        `deterministic` uses only tactics that give the same bytes on every run.
        `reference` uses only the plain, slow kernels against which the others are checked.
        `profile` times each step.
        """
        options = _options(device, backend, precision, deterministic, max_error)
        graph = to_op_list(ops, constants or {}, names_of(fetch))
        request = graph_request(
            graph.ops,
            graph.constants,
            graph.fetch,
            reference=reference,
            profile=profile,
            **options,
        )
        attempt = partial(self._connection.send, "Run", with_feeds(request, feeds or {}))
        return Result(*outputs_and_report(await self._connection.on_any(attempt, timeout)))

    async def load(
        self,
        source: str | os.PathLike[str] | bytes | Ops,
        *,
        name: str = "",
        constants: Tensors | None = None,
        fetch: str | Sequence[str] = (),
        device: str = "auto",
        backend: str = "",
        precision: str = "",
        max_error: float | None = None,
        deterministic: bool = False,
        batching: Batching | None = None,
        strict_shapes: bool = True,
        reload: bool = True,
        timeout: float | None = None,
    ) -> AsyncModel:
        """Makes a model resident.

        `source` is a file or folder on this machine, a file's bytes, a `Graph`, ops with their
        `constants`, or Paddle's own Program or ops, whose weights come from Paddle's current scope.

        With `strict_shapes=False`, the input sizes that an ONNX file fixes are only hints.

        `max_error` is the relative L2 error that each output may have, such as 0.01. The model runs
        exactly until `Model.tune` has found a faster plan on some samples.

        To load it again on a server that has restarted or found it idle, the client keeps the path,
        or the arrays themselves, until `unload`. With `reload=False` it keeps neither.
        """
        options = _options(device, backend, precision, deterministic, max_error)
        common = message("LoadHeader", options=options, graph={"fetch": names_of(fetch)})
        if not strict_shapes:
            common.strict_shapes = False
        if batching is not None:
            announce_batching(common, batching)
        announce = prepare_load(common, source, constants or {})

        def read() -> tuple[Any, list[Array]]:
            header = copy.deepcopy(common)
            return header, announce(header)

        info = await self._reloader.load(name, read, timeout, reload)
        return AsyncModel(self._reloader, info, options)

    async def inspect(self, path: str | os.PathLike[str]) -> Inspection:
        """Says what is in a model's file or folder, and whether it would load."""
        header = message("LoadHeader")
        parts = await self._connection.transport.offload(
            partial(announce_files, header, Path(path))
        )
        requests = partial(load_requests, header, parts)
        return to_inspection(await self._connection.call("Inspect", requests))

    async def models(self) -> list[AsyncModel]:
        """Lists the models of all replicas. The role `user` sees only those with a name."""
        return self._to_models(await self._list_models())

    async def model_failures(self) -> list[ModelFailure]:
        """The models of each replica's --model-repository that did not load."""
        responses = await self._list_models()
        return list(dict.fromkeys(to_model_failure(x) for some in responses for x in some.failures))

    async def model(self, name_or_handle: str) -> AsyncModel:
        """Finds a model that is already loaded."""
        responses = await self._list_models(name_or_handle)
        models = self._to_models(responses)
        for model in models:
            if name_or_handle in (model.name or model.handle, model.handle):
                return model
            if model.version is not None and name_or_handle == f"{model.name}/{model.version}":
                model.name = name_or_handle
                return model
        for failure in (x for some in responses for x in some.failures):
            if name_or_handle in (failure.name, f"{failure.name}/{failure.version}"):
                why = (
                    f"model {name_or_handle!r} of --model-repository did not load: {failure.reason}"
                )
                raise Error(grpc.StatusCode.NOT_FOUND, why)
        names = [model.name for model in models if model.name]
        raise Error(
            grpc.StatusCode.NOT_FOUND, f"no model {name_or_handle!r} is loaded; known: {names}"
        )

    async def ops(self) -> dict[str, OpInfo]:
        return {info.name: to_op_info(info) for info in (await self._call("ListOps")).ops}

    async def devices(self) -> list[DeviceInfo]:
        response = await self._call("ListDevices")
        return [
            record(DeviceInfo, x, backends=list(x.backends), failed_checks=list(x.failed_checks))
            for x in response.devices
        ]

    async def cache_stats(self) -> CacheStats:
        """The statistics of one replica."""
        return to_cache_stats(await self._call("GetCacheStats"))

    async def health(self, *, timeout: float | None = None) -> list[ReplicaHealth]:
        """Asks each replica whether it is serving."""
        return await self._connection.health(timeout)

    async def _list_models(self, handle: str = "") -> list[Any]:
        holder = self._reloader.holder_of(handle)
        request = message("ListModelsRequest", handle=handle, holder=holder)
        attempt = partial(self._connection.send, "ListModels", request)
        return await self._connection.on_each(attempt, None, repeatable=True)

    def _to_models(self, responses: list[Any]) -> list[AsyncModel]:
        infos = {(x.name, x.version, x.handle): x for some in responses for x in some.models}
        return [AsyncModel(self._reloader, info, {}) for info in infos.values()]
