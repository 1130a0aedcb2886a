"""All that differs between the blocking client and the asyncio one.

The rest of the package is coroutines that await only a Transport. The blocking one never
suspends them, so `complete` runs them to their end without an event loop.
"""

import asyncio
import json
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar

import grpc

from opserve._access import Credentials, Metadata
from opserve._proto import FILES, message_class

_T = TypeVar("_T")
Receive = Callable[[Any], None]

_OPTIONS = {
    "grpc.max_receive_message_length": -1,
    # Finds a restarted server quickly, whatever other channels to it have been through.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 2000,
    "grpc.use_local_subchannel_pool": 1,
}
_WATCHED_OPTIONS = {
    # gRPC watches health only under this policy. It then sends no call to an unhealthy replica.
    "grpc.service_config": json.dumps(
        {"loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": ""}}
    ),
    # These bound the wait for a host that is gone, when connecting and when connected.
    "grpc.min_reconnect_backoff_ms": 3000,
    "grpc.keepalive_time_ms": 10000,
    "grpc.keepalive_timeout_ms": 10000,
    "grpc.http2.ping_timeout_ms": 10000,
    "grpc.http2.max_pings_without_data": 0,
}
_FAILED_WRITE = (grpc.StatusCode.INTERNAL, "Internal error from Core")


@dataclass(eq=False)
class Replica:
    """One server. `authority` is the name that its address was found under."""

    address: str
    watched: bool = False
    authority: str = ""
    proxied: bool = True
    cooldown_ends: float = 0.0
    methods: dict[str, Any] = field(default_factory=dict)


def _bind(channel: Any, service: str, method: Any) -> Any:
    kind = "_".join(
        "stream" if streams else "unary"
        for streams in (method.client_streaming, method.server_streaming)
    )
    path = f"/{service}/{method.name}"
    if method.name == "Run":
        return channel.unary_unary(path)  # Takes and gives bytes: see _wire.py.
    request, response = (
        message_class(name.rpartition(".")[2]) for name in (method.input_type, method.output_type)
    )
    return getattr(channel, kind)(
        path,
        request_serializer=request.SerializeToString,
        response_deserializer=response.FromString,
    )


class Transport(ABC):
    """Calls methods by name, which no two services share. A failure is a `grpc.RpcError`."""

    _grpc: Any

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self.closed = False
        self._lock = threading.Lock()
        self._channels: dict[Replica, Any] = {}

    @abstractmethod
    async def call(
        self, replica: Replica, method: str, request: Any, timeout: float | None, metadata: Metadata
    ) -> Any: ...

    @abstractmethod
    async def call_with_trailer(
        self, replica: Replica, method: str, request: Any, timeout: float | None, metadata: Metadata
    ) -> tuple[Any, dict[str, Any]]: ...

    @abstractmethod
    async def read(self, responses: Any, receive: Receive) -> None:
        """Passes on each response of a stream that `method` has opened."""

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def offload(self, work: Callable[[], _T]) -> _T:
        """Does work that blocks."""

    @abstractmethod
    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Starts work that nobody awaits."""

    @abstractmethod
    async def _close_channel(self, channel: Any) -> None: ...

    async def disconnect(self, replica: Replica) -> None:
        with self._lock:
            channel = self._channels.pop(replica, None)
            replica.methods = {}
        if channel is not None:
            await self._close_channel(channel)

    async def close(self) -> None:
        with self._lock:
            self.closed = True
            replicas = list(self._channels)
        for replica in replicas:
            await self.disconnect(replica)

    def method(self, replica: Replica, name: str) -> Any:
        with self._lock:
            if self.closed:
                raise ValueError("the client is closed")
            if not replica.methods:
                channel = self._channels[replica] = self._open(replica)
                replica.methods = {
                    method.name: _bind(channel, f"{file.package}.{service.name}", method)
                    for file in FILES
                    for service in file.service
                    for method in service.method
                } | {"Check": channel.unary_unary("/grpc.health.v1.Health/Check")}
            return replica.methods[name]

    def _open(self, replica: Replica) -> Any:
        options: dict[str, object] = {**_OPTIONS, **(_WATCHED_OPTIONS if replica.watched else {})}
        if authority := self.credentials.server_name or replica.authority:
            options["grpc.default_authority"] = authority
        if not replica.proxied:
            options["grpc.enable_http_proxy"] = 0
        if self.credentials.for_channel is None:
            return self._grpc.insecure_channel(replica.address, [*options.items()])
        return self._grpc.secure_channel(
            replica.address, self.credentials.for_channel, [*options.items()]
        )


def complete(work: Coroutine[Any, Any, _T]) -> _T:
    """Runs a coroutine that never has to wait, such as one that awaits a BlockingTransport."""
    try:
        work.send(None)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    raise AssertionError("a blocking call was suspended")


class BlockingTransport(Transport):
    _grpc = grpc

    async def call(
        self, replica: Replica, method: str, request: Any, timeout: float | None, metadata: Metadata
    ) -> Any:
        send = replica.methods.get(method) or self.method(replica, method)
        return send(request, timeout, metadata or None)

    async def call_with_trailer(
        self, replica: Replica, method: str, request: Any, timeout: float | None, metadata: Metadata
    ) -> tuple[Any, dict[str, Any]]:
        response, call = self.method(replica, method).with_call(request, timeout, metadata)
        return response, dict(call.trailing_metadata())

    async def read(self, responses: Any, receive: Receive) -> None:
        for response in responses:
            receive(response)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def offload(self, work: Callable[[], _T]) -> _T:
        return work()

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        threading.Thread(target=complete, args=(work,), name="opserve", daemon=True).start()

    async def _close_channel(self, channel: Any) -> None:
        channel.close()


async def _end_of_upload(call: Any) -> Any:
    """Awaits an upload, and raises the server's own error if it refused.

    When a refusal interrupts a write, grpc.aio reports INTERNAL in place of the refusal.
    """
    statuses = []

    def note_status(_: Any) -> None:
        statuses.append((complete(call.code()), complete(call.details())))

    call.add_done_callback(note_status)
    try:
        return await call
    except grpc.aio.AioRpcError as error:
        for code, details in statuses:
            if (code, details) != _FAILED_WRITE:
                raise grpc.aio.AioRpcError(
                    code, error.initial_metadata(), error.trailing_metadata(), details
                ) from None
        raise


class AsyncioTransport(Transport):
    _grpc = grpc.aio

    def __init__(self, credentials: Credentials) -> None:
        super().__init__(credentials)
        self._tasks: set[asyncio.Task[None]] = set()

    async def call(
        self, replica: Replica, method: str, request: Any, timeout: float | None, metadata: Metadata
    ) -> Any:
        send = replica.methods.get(method) or self.method(replica, method)
        call = send(request, timeout=timeout, metadata=metadata)
        return await (_end_of_upload(call) if isinstance(call, grpc.aio.StreamUnaryCall) else call)

    async def call_with_trailer(
        self, replica: Replica, method: str, request: Any, timeout: float | None, metadata: Metadata
    ) -> tuple[Any, dict[str, Any]]:
        call = self.method(replica, method)(request, timeout=timeout, metadata=metadata)
        return await _end_of_upload(call), dict(iter(await call.trailing_metadata()))

    async def read(self, responses: Any, receive: Receive) -> None:
        async for response in responses:
            receive(response)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, work: Callable[[], _T]) -> _T:
        return await asyncio.to_thread(work)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        await super().close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _close_channel(self, channel: Any) -> None:
        await channel.close()
