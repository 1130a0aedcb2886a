"""Sends each call to the right replicas, and again where that is safe."""

import math
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from time import monotonic
from typing import Any, TypeVar

import grpc

from opserve._errors import Error, translate
from opserve._replicas import Replicas, split_addresses
from opserve._results import ReplicaHealth
from opserve._retries import Retries
from opserve._trace import TRACE
from opserve._transport import Receive, Replica, Transport

_T = TypeVar("_T")
Attempt = Callable[[Replica, float | None], Awaitable[_T]]
"""One try on one replica. It takes the seconds that are left until the deadline."""

_Code = grpc.StatusCode
_RETRY_SECONDS = 10.0
_HEALTH_SECONDS = 3.0
_SERVING = b"\x08\x01"
# They change nothing, so a server may get them twice.
_REPEATABLE = {
    *("Run", "Inspect", "Bench", "ListModels", "ListOps", "ListDevices", "GetCacheStats"),
    *("ListRules", "CheckRules", "Explain", "ListCacheEntries", "ExportCache"),
}


class LacksModelError(Exception):
    """One replica lacks the model. Without a `reason`, that replica is loading it again."""

    def __init__(self, reason: Error | None = None) -> None:
        self.reason = reason


def is_outage(error: Error) -> bool:
    # A server that stops cancels the calls that it has no time for.
    return error.code in (_Code.UNAVAILABLE, _Code.CANCELLED)


class Relay:
    """Passes on a stream's responses. Once it has, the call cannot start over."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self.started = False

    def __call__(self, response: Any) -> None:
        self.started = True
        self._receive(response)


class Connection:
    """Routes a client's calls to its replicas, with retries. Threads may share it."""

    def __init__(
        self,
        address: str | Sequence[str],
        transport: Transport,
        timeout: float | None,
        retry_seconds: float | None,
    ) -> None:
        self.transport = transport
        self.replicas = Replicas(split_addresses(address), transport)
        self._timeout = timeout
        self._retry_seconds = retry_seconds

    async def send(
        self,
        method: str,
        request: Any,
        replica: Replica,
        timeout: float | None,
        receive: Receive | None = None,
        *,
        trailer: bool = False,
    ) -> Any:
        """One call to one replica. A `request` that is a function makes a stream of them."""
        if timeout is not None and timeout <= 0:  # gRPC would send it, and it might take effect.
            raise Error(_Code.DEADLINE_EXCEEDED, "the call's deadline passed before it was sent")
        transport = self.transport
        token = transport.credentials.metadata
        metadata = token + TRACE.get()
        payload = request() if callable(request) else request
        try:
            if receive is None:
                call = transport.call_with_trailer if trailer else transport.call
                return await call(replica, method, payload, timeout, metadata)
            stream = transport.method(replica, method)(payload, timeout=timeout, metadata=metadata)
            try:
                return await transport.read(stream, receive)
            finally:
                stream.cancel()
        except grpc.RpcError as failure:
            error = translate(failure, replica.address)
        if error.code == _Code.UNAUTHENTICATED:
            transport.credentials.read_token_file()
            if transport.credentials.metadata != token:
                return await self.send(method, request, replica, timeout, receive, trailer=trailer)
        if is_outage(error):
            self.replicas.start_cooldown(replica)
        raise error

    async def call(
        self, method: str, request: Any, timeout: float | None = None, relay: Relay | None = None
    ) -> Any:
        """One call to any replica."""
        attempt = partial(self.send, method, request, receive=relay)
        if method in _REPEATABLE:
            return await self.on_any(attempt, timeout, relay)
        return await attempt(*await self.find_healthy(timeout))

    async def on_one(
        self, replica: Replica, method: str, request: Any, timeout: float | None
    ) -> Any:
        """One call to the replica that has some state. It is not tried again."""
        return await self.send(
            method, request, replica, self._timeout if timeout is None else timeout
        )

    async def on_any(
        self, attempt: Attempt[_T], timeout: float | None, relay: Relay | None = None
    ) -> _T:
        """Tries replica after replica until one answers."""
        if timeout is None:
            timeout = self._timeout
        began = now = monotonic()
        deadline = math.inf if timeout is None else began + timeout
        outage_began = math.inf
        retries = Retries()
        loading = False
        while True:
            if now >= self.replicas.next_lookup:
                await self.replicas.refresh(deadline)
                now = monotonic()
            reasons: list[Error | None] = []
            for replica in self.replicas.round_robin(now):
                if reason := retries.skip_reason(replica, another_is_loading=loading):
                    reasons.append(reason)
                    continue
                try:
                    return await attempt(replica, None if timeout is None else deadline - now)
                except LacksModelError as lack:
                    reasons.append(lack.reason)
                except Error as error:
                    if not is_outage(error) or self.transport.closed or (relay and relay.started):
                        raise
                    retries.record_failure(replica, error)
                    if retries.exhausted:
                        raise
                    reasons.append(error)
                now = monotonic()
            outage_began = min(outage_began, now)
            loading = None in reasons
            if not loading:
                self._raise_unless_retryable([x for x in reasons if x], now - outage_began)
            await self.transport.sleep(max(0, min(0.001 + (now - began) / 4, 0.1, deadline - now)))
            now = monotonic()
            if self.transport.closed:
                raise Error(_Code.CANCELLED, "the client was closed")
            if now >= deadline:
                last = reasons[-1]
                why = last.message if last else "the model is still being loaded again"
                raise Error(_Code.DEADLINE_EXCEEDED, f"no replica answered in time: {why}")

    async def on_each(
        self, attempt: Attempt[_T], timeout: float | None, *, repeatable: bool
    ) -> list[_T]:
        """Tries every replica, each with the whole `timeout`. One of them must answer."""
        if timeout is None:
            timeout = self._timeout
        began = monotonic()
        retries = Retries()
        while True:
            _, left = await self.find_healthy(timeout)
            answers, reasons = [], []
            for replica in self.replicas.all:
                if reason := retries.skip_reason(replica):
                    reasons.append(reason)
                    continue
                try:
                    answers.append(
                        await attempt(replica, timeout if self.replicas.several else left)
                    )
                except LacksModelError as lack:
                    reasons += [lack.reason] if lack.reason else []
                except Error as error:
                    if self.transport.closed or not self.replicas.several:
                        raise
                    if not is_outage(error):
                        raise Error(error.code, f"{replica.address}: {error.message}") from None
                    retries.record_failure(replica, error)
                    reasons.append(error)
            if answers:
                return answers
            again = repeatable and not retries.exhausted
            self._raise_unless_retryable(reasons, monotonic() - began if again else math.inf)
            await self.transport.sleep(0.1)

    async def find_healthy(self, timeout: float | None) -> tuple[Replica, float | None]:
        """Picks a replica for a call that cannot be retried. Also returns the seconds left."""

        async def attempt(replica: Replica, seconds: float | None) -> tuple[Replica, float | None]:
            began = monotonic()
            if self.replicas.several or self._retry_seconds:
                await self.send("Check", b"", replica, seconds)
            return replica, None if seconds is None else seconds - (monotonic() - began)

        return await self.on_any(attempt, timeout)

    async def health(self, timeout: float | None) -> list[ReplicaHealth]:
        seconds = next(x for x in (timeout, self._timeout, _HEALTH_SECONDS) if x is not None)
        await self.replicas.refresh(monotonic() + seconds)
        found = []
        for replica in self.replicas.all:
            try:
                serving = await self.send("Check", b"", replica, seconds) == _SERVING
                problem = "" if serving else "NOT_SERVING"
            except Error as error:
                problem = str(error)
            found.append(ReplicaHealth(replica.address, not problem, problem))
        return found

    def _raise_unless_retryable(self, reasons: list[Error], waited: float) -> None:
        for reason in reasons:
            if not is_outage(reason):
                raise reason
        limit = self._retry_seconds
        if limit is None:
            limit = _RETRY_SECONDS if self.replicas.several else 0
        if waited >= limit:
            raise reasons[-1]
