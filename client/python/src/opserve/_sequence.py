"""A model's state on the server, from one call to the next."""

import threading
from collections.abc import Sequence as Names
from contextlib import suppress
from typing import Any

import grpc

from opserve._connection import Connection
from opserve._errors import Error
from opserve._proto import message
from opserve._results import Result
from opserve._tensors import Tensors
from opserve._transport import Replica
from opserve._wire import names_of, outputs_and_report, with_feeds

_CLOSE_SECONDS = 5.0


class AsyncSequence:
    """Get one from `AsyncModel.sequence`. It stays on the replica that opened it."""

    def __init__(self, connection: Connection, replica: Replica, secret: str) -> None:
        self._connection = connection
        self._replica = replica
        self._id = secret
        self._steps = 0
        self._running = threading.Lock()
        transport = connection.transport
        # The server closes the sequence when this call ends, so also if this process does.
        self._hold: Any = transport.method(replica, "HoldSequence")(
            message("HoldSequenceRequest", id=secret), metadata=transport.credentials.metadata
        )

    async def __aenter__(self) -> "AsyncSequence":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def run(
        self,
        feeds: Tensors | None = None,
        fetch: str | Names[str] = (),
        *,
        profile: bool = False,
        timeout: float | None = None,
    ) -> Result:
        """Runs one step. Without `fetch`, returns the outputs that feed no input.

        A step that fails leaves the state as it was. If its answer was lost, as after a timeout,
        call again with the same arguments: the server applies the step only once.
        """
        if not self._running.acquire(blocking=False):
            raise Error(grpc.StatusCode.FAILED_PRECONDITION, "a step of the sequence is running")
        try:
            request = message(
                "RunRequest",
                sequence={"id": self._id, "number": self._steps + 1},
                fetch=names_of(fetch),
                options={"profile": profile},
            )
            encoded = with_feeds(request.SerializeToString(), feeds or {})
            response = await self._connection.on_one(self._replica, "Run", encoded, timeout)
            self._steps += 1
        finally:
            self._running.release()
        return Result(*outputs_and_report(response))

    async def close(self) -> None:
        """Frees the state. A sequence that has ended may be closed again."""
        try:
            if not self._connection.transport.closed and not self._hold.done():
                request = message("CloseSequenceRequest", id=self._id)
                with suppress(Error):
                    await self._connection.send(
                        "CloseSequence", request, self._replica, _CLOSE_SECONDS
                    )
        finally:
            self._hold.cancel()
