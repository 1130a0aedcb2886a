from collections.abc import Iterator
from typing import Any

import grpc

from opserve._errors import translated
from opserve._proto import SERVICE, message_class

_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    # Finds a restarted server quickly, whatever other channels to it have been through.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.use_local_subchannel_pool", 1),
)
_STREAMING = {"Inspect": "stream_unary", "Load": "stream_unary", "Tune": "unary_stream"}


class Connection:
    """Calls the service's methods by name."""

    def __init__(self, address: str, timeout: float | None) -> None:
        self._address = address
        self._timeout = timeout
        self._channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        self._methods = {
            name: getattr(self._channel, _STREAMING.get(name, "unary_unary"))(
                f"/{SERVICE.full_name}/{name}",
                request_serializer=message_class(method.input_type.name).SerializeToString,
                response_deserializer=message_class(method.output_type.name).FromString,
            )
            for name, method in SERVICE.methods_by_name.items()
        }

    def call(self, method: str, request: Any, timeout: float | None = None) -> Any:
        with translated(self._address):
            return self._methods[method](
                request, timeout=self._timeout if timeout is None else timeout
            )

    def stream(self, method: str, request: Any, timeout: float | None) -> Iterator[Any]:
        responses = self.call(method, request, timeout)
        try:
            with translated(self._address):
                yield from responses
        finally:
            responses.cancel()

    def close(self) -> None:
        self._channel.close()
