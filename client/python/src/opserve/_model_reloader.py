"""Loads this client's models on every replica, and again on a replica that has lost one."""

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
from opserve._replicas import COOLDOWN_SECONDS
from opserve._sequence import AsyncSequence
from opserve._tensors import Array
from opserve._transport import Receive, Replica
from opserve._upload import load_requests

ReadModel = Callable[[], tuple[Any, list[Array]]]
"""Gives a LoadHeader without a name, and the bytes that it announces."""

_NOT_FOUND = grpc.StatusCode.NOT_FOUND
_CONTROL_TIMEOUT_SECONDS = 5.0
_RELOAD_BACKOFF_SECONDS = 5.0


@dataclass
class _Reload:
    """One attempt to load a model again on one replica."""

    ended: float = math.inf
    error: Error | None = None

    def is_outdated(self, call_began: float) -> bool:
        if self.error is None:
            return self.ended < call_began
        backoff = COOLDOWN_SECONDS if is_outage(self.error) else _RELOAD_BACKOFF_SECONDS
        return self.ended + backoff < monotonic()


@dataclass
class _LoadRecord:
    """A model that this client has loaded, and not yet unloaded."""

    name: str
    read: ReadModel | None
    timeout: float | None
    handle: str = ""
    loads: int = 1
    claims: Counter[str] = field(default_factory=Counter)
    """How many loads this client holds in each server process, by the process's instance id."""
    placed: set[Replica] = field(default_factory=set)
    """The replicas on which the name has referred to this model."""
    replaced: set[str] = field(default_factory=set)
    """The handles that had the name before."""
    reloads: dict[Replica, _Reload] = field(default_factory=dict)

    @property
    def reference(self) -> str:
        return self.name or self.handle


@dataclass
class _Listing:
    """The models that one server process holds."""

    instance: str
    handles: dict[str, str]
    """Each model's handle by its name, or by the handle itself if it has no name."""
    expired: bool
    """Whether the server has unloaded the model that was asked about because it was idle."""


def _instance(replica: Replica, trailer: dict[str, Any]) -> str:
    # The part after the dot is only for clients that send no holder.
    return str(trailer.get("opserve-instance", "")).partition(".")[0] or replica.address


class ModelReloader:
    """Remembers a client's loads, and routes the calls that need a model. Threads may share it."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._transport = connection.transport
        self._records: dict[str, _LoadRecord] = {}
        self._lock = threading.Lock()
        self._changing: set[str] = set()
        self._holder = secrets.token_hex(16)

    def holder_of(self, model: str) -> str:
        """The secret that a request needs to reach this client's load of a model without a name."""
        record = self._records.get(model)
        return self._holder if record is not None and not record.name else ""

    async def load(self, name: str, read: ReadModel, timeout: float | None, reload: bool) -> Any:
        """Loads a model on every replica that answers, and returns its ModelInfo."""
        header, parts = await self._transport.offload(read)
        header.name = name
        record = _LoadRecord(name, read if reload else None, timeout)
        upload = partial(self._upload, record, header, parts)
        if name:
            async with self._exclusive(name):
                record.replaced = await self._handles_named(name, timeout)
                try:
                    return (await self._connection.on_each(upload, timeout, repeatable=False))[0]
                finally:
                    if record.claims:
                        self._records[name] = record
        try:
            infos = await self._connection.on_each(upload, timeout, repeatable=False)
        except Error:
            for replica in record.placed:
                with suppress(Error):
                    await self._send_unload(
                        replica, record.handle, self._holder, _CONTROL_TIMEOUT_SECONDS
                    )
            raise
        async with self._exclusive(record.handle):
            if earlier := self._records.get(record.handle):
                record.loads += earlier.loads
                record.claims += earlier.claims
                record.read = record.read or earlier.read
            self._records[record.handle] = record
        return infos[0]

    async def unload(self, reference: str) -> None:
        async def release(replica: Replica, seconds: float | None) -> None:
            if record is not None:
                listing = await self._list(replica, seconds)
                # On a server that has restarted, a load without a name is another client's.
                ours = record.claims[listing.instance] >= record.loads
                if not ours and record.name not in listing.handles:
                    return
            try:
                await self._send_unload(replica, reference, self.holder_of(reference), seconds)
            except Error as error:
                raise LacksModelError(error) if error.code == _NOT_FOUND else error from None
            if record is not None:
                record.claims -= Counter([listing.instance])

        async with self._exclusive(reference):
            record = self._records.get(reference)
            try:
                await self._connection.on_each(release, None, repeatable=False)
            except Error as error:
                if error.code == _NOT_FOUND:
                    self._records.pop(reference, None)
                raise
            if record is not None:
                record.loads -= 1
                if record.loads == 0:
                    del self._records[reference]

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

    async def open_sequence(self, request: Any, timeout: float | None) -> AsyncSequence:
        async def attempt(replica: Replica, seconds: float | None) -> AsyncSequence:
            opened = await self._attempt(
                request.model, "OpenSequence", request, None, began, replica, seconds
            )
            return AsyncSequence(self._connection, replica, opened.id)

        began = monotonic()
        return await self._connection.on_any(attempt, timeout)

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
        record = self._records.get(model)
        # A replica that missed the load may have an older model under the name.
        if record and record.name and replica not in record.placed:
            raise LacksModelError(self._start_reload(record, replica, began).error)
        sent = monotonic()
        try:
            return await self._connection.send(method, request, replica, seconds, receive)
        except Error as error:
            if error.code != _NOT_FOUND:
                raise
            same = (x for x in list(self._records.values()) if x.handle == model)
            if (record := self._records.get(model) or next(same, None)) is None:
                raise LacksModelError(error) from None
            reload = self._start_reload(record, replica, began)
            if reload.error is None and reload.ended < sent:
                raise LacksModelError(error) from None
            raise LacksModelError(reload.error) from None

    def _start_reload(self, record: _LoadRecord, replica: Replica, call_began: float) -> _Reload:
        """Starts loading the model again on the replica, unless a recent attempt still counts.

        The load runs in the background, so that calls can go to other replicas meanwhile, and so
        that a call's short deadline does not cancel it.
        """

        async def work() -> None:
            try:
                async with self._exclusive(record.reference):
                    if self._records.get(record.reference) is record:
                        await self._restore(record, replica)
            except Exception as error:
                code = error.code if isinstance(error, Error) else grpc.StatusCode.UNKNOWN
                what = f"cannot load model {record.reference!r} again on {replica.address}"
                outage = isinstance(error, Error) and is_outage(error)
                why = getattr(error, "message", error)
                reload.error = Error(code if outage else _NOT_FOUND, f"{what}: {why}")
            finally:
                reload.ended = monotonic()

        with self._lock:
            if (last := record.reloads.get(replica)) and not last.is_outdated(call_began):
                return last
            reload = record.reloads[replica] = _Reload()
        self._transport.spawn(work())
        return reload

    async def _restore(self, record: _LoadRecord, replica: Replica) -> None:
        here = await self._list(
            replica, _CONTROL_TIMEOUT_SECONDS, "" if record.name else record.handle
        )
        if here.expired:  # The server dropped it for being idle; no client unloaded it.
            del record.claims[here.instance]
        listings = [here, *(await self._list_replicas(replica) if record.name else [])]
        if self._was_superseded(record, listings):
            record.read = None
            if record.name:
                del self._records[record.name]
            return
        held = here.handles.get(record.name)
        if record.claims[here.instance] or held == record.handle:
            record.claims[here.instance] = max(1, record.claims[here.instance])
            record.placed.add(replica)
            return
        if held is not None and held not in record.replaced:
            raise Error(_NOT_FOUND, "another model has the name there")
        if record.read is None:
            raise Error(_NOT_FOUND, "it was loaded with reload=False, or another has unloaded it")
        header, parts = await self._transport.offload(record.read)
        # Load it without the name first. If the weights have changed, they must not get the name.
        trial = _LoadRecord("", None, None)
        await self._upload(trial, header, parts, replica, record.timeout)
        if trial.handle == record.handle and not record.name:
            record.claims += trial.claims
            return
        try:
            if trial.handle != record.handle:
                raise Error(_NOT_FOUND, "its files or constants have changed since it was loaded")
            header.name = record.name
            await self._upload(record, header, parts, replica, record.timeout)
        finally:
            with suppress(Error):
                await self._send_unload(
                    replica, trial.handle, self._holder, _CONTROL_TIMEOUT_SECONDS
                )

    @staticmethod
    def _was_superseded(record: _LoadRecord, listings: list[_Listing]) -> bool:
        """Whether somebody has unloaded the model, or given its name to a newer one."""
        if claimed := [x for x in listings if record.claims[x.instance]]:
            return any(x.handles.get(record.reference) != record.handle for x in claimed)
        known = {None, record.handle, *record.replaced}
        return any(x.handles.get(record.name) not in known for x in listings)

    async def _handles_named(self, name: str, timeout: float | None) -> set[str]:
        await self._connection.find_healthy(timeout)
        listings = await self._list_replicas() if self._connection.replicas.several else []
        handles = {x.handles[name] for x in listings if name in x.handles}
        earlier = self._records.get(name)
        return handles | ({earlier.handle, *earlier.replaced} if earlier else set())

    async def _list_replicas(self, skip: Replica | None = None) -> list[_Listing]:
        listings = []
        for replica in self._connection.replicas.all:
            if replica is not skip:
                with suppress(Error):
                    listings.append(await self._list(replica, _CONTROL_TIMEOUT_SECONDS))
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
        record: _LoadRecord,
        header: Any,
        parts: list[Array],
        replica: Replica,
        seconds: float | None,
    ) -> Any:
        header.holder = self._holder
        response, trailer = await self._connection.send(
            "Load", partial(load_requests, header, parts), replica, seconds, trailer=True
        )
        record.handle = response.model.handle
        record.claims[_instance(replica, trailer)] += 1
        record.placed.add(replica)
        return response.model

    async def _send_unload(
        self, replica: Replica, model: str, holder: str, seconds: float | None
    ) -> None:
        await self._connection.send(
            "Unload", message("UnloadRequest", model=model, holder=holder), replica, seconds
        )

    @asynccontextmanager
    async def _exclusive(self, reference: str) -> AsyncIterator[None]:
        """Locks one name or handle. It polls, so that it works for both threads and tasks."""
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
