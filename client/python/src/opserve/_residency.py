"""Keeps the models that this client has loaded resident on every replica."""

import math
import secrets
import threading
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any

import grpc

from opserve._connection import Connection, LacksModelError, Relay, is_outage
from opserve._errors import Error
from opserve._proto import message
from opserve._replicas import REST_SECONDS
from opserve._tensors import Array
from opserve._transport import Receive, Replica
from opserve._upload import load_requests

ReadModel = Callable[[], tuple[Any, list[Array]]]
"""Gives a LoadHeader without a name, and the bytes that it announces."""

_NOT_FOUND = grpc.StatusCode.NOT_FOUND
_SURVEY_SECONDS = 5.0
_FAILURE_STANDS_SECONDS = 5.0


@dataclass
class _Repair:
    ended: float = math.inf
    error: Error | None = None

    def is_outdated(self, call_began: float) -> bool:
        if self.error is None:
            return self.ended < call_began
        stands = REST_SECONDS if is_outage(self.error) else _FAILURE_STANDS_SECONDS
        return self.ended + stands < monotonic()


@dataclass
class _Source:
    """A model that this client has loaded, and not yet unloaded."""

    name: str
    read: ReadModel | None
    timeout: float | None
    handle: str = ""
    loads: int = 1
    claims: Counter[str] = field(default_factory=Counter)
    """Our loads in each server process, by its instance id."""
    placed: set[Replica] = field(default_factory=set)
    """The replicas on which the name has meant this model."""
    replaced: set[str] = field(default_factory=set)
    """The handles that had the name before."""
    repairs: dict[Replica, _Repair] = field(default_factory=dict)

    @property
    def reference(self) -> str:
        return self.name or self.handle


@dataclass
class _Listing:
    instance: str
    handles: dict[str, str]
    """By name, or by handle for a model without one."""
    expired: bool
    """Whether the server has undone the load that was asked about, for being idle."""


def _instance(replica: Replica, trailer: dict[str, Any]) -> str:
    # What follows the dot is for clients that name no holder.
    return str(trailer.get("opserve-instance", "")).partition(".")[0] or replica.address


class Residency:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._transport = connection.transport
        self._sources: dict[str, _Source] = {}
        self._lock = threading.Lock()
        self._changing: set[str] = set()
        self._holder = secrets.token_hex(16)

    def holder_of(self, model: str) -> str:
        """What a request must carry to reach this client's load of a model without a name."""
        source = self._sources.get(model)
        return self._holder if source is not None and not source.name else ""

    async def load(self, name: str, read: ReadModel, timeout: float | None, reload: bool) -> Any:
        """Loads a model on every replica that answers, and returns its ModelInfo."""
        header, parts = await self._transport.offload(read)
        header.name = name
        source = _Source(name, read if reload else None, timeout)
        upload = partial(self._upload, source, header, parts)
        if name:
            async with self._exclusive(name):
                source.replaced = await self._holders_of(name, timeout)
                try:
                    return (await self._connection.on_each(upload, timeout, repeatable=False))[0]
                finally:
                    if source.claims:
                        self._sources[name] = source
        try:
            infos = await self._connection.on_each(upload, timeout, repeatable=False)
        except Error:
            for replica in source.placed:
                with suppress(Error):
                    await self._send_unload(replica, source.handle, self._holder, _SURVEY_SECONDS)
            raise
        async with self._exclusive(source.handle):
            if earlier := self._sources.get(source.handle):
                source.loads += earlier.loads
                source.claims += earlier.claims
                source.read = source.read or earlier.read
            self._sources[source.handle] = source
        return infos[0]

    async def unload(self, reference: str) -> None:
        async def release(replica: Replica, seconds: float | None) -> None:
            if source is not None:
                listing = await self._list(replica, seconds)
                # On a server that has restarted, a load without a name is another client's.
                ours = source.claims[listing.instance] >= source.loads
                if not ours and source.name not in listing.handles:
                    return
            try:
                await self._send_unload(replica, reference, self.holder_of(reference), seconds)
            except Error as error:
                raise LacksModelError(error) if error.code == _NOT_FOUND else error from None
            if source is not None:
                source.claims -= Counter([listing.instance])

        async with self._exclusive(reference):
            source = self._sources.get(reference)
            try:
                await self._connection.on_each(release, None, repeatable=False)
            except Error as error:
                if error.code == _NOT_FOUND:
                    self._sources.pop(reference, None)
                raise
            if source is not None:
                source.loads -= 1
                if source.loads == 0:
                    del self._sources[reference]

    def call(
        self,
        model: str,
        method: str,
        request: Any,
        timeout: float | None,
        relay: Relay | None = None,
    ) -> Awaitable[Any]:
        """One call to any replica that has the model."""
        attempt = partial(self._attempt, model, method, request, relay, monotonic())
        return self._connection.on_any(attempt, timeout, relay)

    async def call_each(
        self, model: str, method: str, request: Any, timeout: float | None, receive: Receive
    ) -> None:
        """One call to every replica that has the model or can be given it."""

        async def attempt(replica: Replica, seconds: float | None) -> None:
            began = monotonic()
            while True:
                left = None if seconds is None else began + seconds - monotonic()
                try:
                    await self._attempt(model, method, request, receive, began, replica, left)
                    return
                except LacksModelError as lack:
                    if lack.reason is not None:
                        raise
                if left is not None and left <= 0:
                    code = grpc.StatusCode.DEADLINE_EXCEEDED
                    raise Error(code, "the model is still being loaded again")
                await self._transport.sleep(0.02)

        await self._connection.on_each(attempt, timeout, repeatable=True)

    async def _attempt(
        self,
        model: str,
        method: str,
        request: Any,
        receive: Receive | None,
        began: float,
        replica: Replica,
        seconds: float | None,
    ) -> Any:
        source = self._sources.get(model)
        # A replica that missed the load may have an older model under the name.
        if source and source.name and replica not in source.placed:
            raise LacksModelError(self._repair(source, replica, began).error)
        sent = monotonic()
        try:
            return await self._connection.send(method, request, replica, seconds, receive)
        except Error as error:
            if error.code != _NOT_FOUND:
                raise
            same = (x for x in list(self._sources.values()) if x.handle == model)
            if (source := self._sources.get(model) or next(same, None)) is None:
                raise LacksModelError(error) from None
            repair = self._repair(source, replica, began)
            if repair.error is None and repair.ended < sent:
                raise LacksModelError(error) from None
            raise LacksModelError(repair.error) from None

    def _repair(self, source: _Source, replica: Replica, call_began: float) -> _Repair:
        """In the background, so that calls go on elsewhere and no short deadline cuts it off."""

        async def work() -> None:
            try:
                async with self._exclusive(source.reference):
                    if self._sources.get(source.reference) is source:
                        await self._restore(source, replica)
            except Exception as error:
                code = error.code if isinstance(error, Error) else grpc.StatusCode.UNKNOWN
                what = f"cannot load model {source.reference!r} again on {replica.address}"
                outage = isinstance(error, Error) and is_outage(error)
                why = getattr(error, "message", error)
                repair.error = Error(code if outage else _NOT_FOUND, f"{what}: {why}")
            finally:
                repair.ended = monotonic()

        with self._lock:
            if (last := source.repairs.get(replica)) and not last.is_outdated(call_began):
                return last
            repair = source.repairs[replica] = _Repair()
        self._transport.spawn(work())
        return repair

    async def _restore(self, source: _Source, replica: Replica) -> None:
        here = await self._list(replica, _SURVEY_SECONDS, "" if source.name else source.handle)
        if here.expired:  # Nobody has overruled the load.
            del source.claims[here.instance]
        listings = [here, *(await self._survey(replica) if source.name else [])]
        if self._was_overruled(source, listings):
            source.read = None
            if source.name:
                del self._sources[source.name]
            return
        held = here.handles.get(source.name)
        if source.claims[here.instance] or held == source.handle:
            source.claims[here.instance] = max(1, source.claims[here.instance])
            source.placed.add(replica)
            return
        if held is not None and held not in source.replaced:
            raise Error(_NOT_FOUND, "another model has the name there")
        if source.read is None:
            raise Error(_NOT_FOUND, "it was loaded with reload=False, or another has unloaded it")
        header, parts = await self._transport.offload(source.read)
        # Without the name at first, which must not go to weights that have changed since.
        trial = _Source("", None, None)
        await self._upload(trial, header, parts, replica, source.timeout)
        if trial.handle == source.handle and not source.name:
            source.claims += trial.claims
            return
        try:
            if trial.handle != source.handle:
                raise Error(_NOT_FOUND, "its files or constants have changed since it was loaded")
            header.name = source.name
            await self._upload(source, header, parts, replica, source.timeout)
        finally:
            with suppress(Error):
                await self._send_unload(replica, trial.handle, self._holder, _SURVEY_SECONDS)

    @staticmethod
    def _was_overruled(source: _Source, listings: list[_Listing]) -> bool:
        """Whether somebody has unloaded the model, or given its name to a newer one."""
        if witnesses := [x for x in listings if source.claims[x.instance]]:
            return any(x.handles.get(source.reference) != source.handle for x in witnesses)
        known = {None, source.handle, *source.replaced}
        return any(x.handles.get(source.name) not in known for x in listings)

    async def _holders_of(self, name: str, timeout: float | None) -> set[str]:
        await self._connection.find_healthy(timeout)
        listings = await self._survey() if self._connection.replicas.several else []
        handles = {x.handles[name] for x in listings if name in x.handles}
        earlier = self._sources.get(name)
        return handles | ({earlier.handle, *earlier.replaced} if earlier else set())

    async def _survey(self, but: Replica | None = None) -> list[_Listing]:
        listings = []
        for replica in self._connection.replicas.all:
            if replica is not but:
                with suppress(Error):
                    listings.append(await self._list(replica, _SURVEY_SECONDS))
        return listings

    async def _list(self, replica: Replica, seconds: float | None, handle: str = "") -> _Listing:
        request = message("ListModelsRequest", handle=handle, holder=self._holder)
        response, trailer = await self._connection.send(
            "ListModels", request, replica, seconds, trailer=True
        )
        handles = {model.name or model.handle: model.handle for model in response.models}
        return _Listing(_instance(replica, trailer), handles, response.handle_expired)

    async def _upload(
        self,
        source: _Source,
        header: Any,
        parts: list[Array],
        replica: Replica,
        seconds: float | None,
    ) -> Any:
        header.holder = self._holder
        response, trailer = await self._connection.send(
            "Load", partial(load_requests, header, parts), replica, seconds, trailer=True
        )
        source.handle = response.model.handle
        source.claims[_instance(replica, trailer)] += 1
        source.placed.add(replica)
        return response.model

    async def _send_unload(
        self, replica: Replica, model: str, holder: str, seconds: float | None
    ) -> None:
        await self._connection.send(
            "Unload", message("UnloadRequest", model=model, holder=holder), replica, seconds
        )

    @asynccontextmanager
    async def _exclusive(self, reference: str) -> AsyncIterator[None]:
        """A lock on one name or handle, which serves threads and tasks alike."""
        while True:
            with self._lock:
                if reference not in self._changing:
                    self._changing.add(reference)
                    break
            await self._transport.sleep(0.005)
        try:
            yield
        finally:
            self._changing.remove(reference)
