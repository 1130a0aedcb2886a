from collections.abc import Iterator
from typing import Any

import grpc

from opserve._access import Access
from opserve._errors import translate
from opserve._proto import FILES, message_class

_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    # Finds a restarted server quickly, whatever other channels to it have been through.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.use_local_subchannel_pool", 1),
)


def _bind(channel: grpc.Channel, service: str, method: Any) -> Any:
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


class Connection:
    """Calls methods by name. No two services share one."""

    def __init__(self, address: str, timeout: float | None, access: Access) -> None:
        self._access = access
        self._address = address
        self._timeout = timeout
        options: list[tuple[str, object]] = [*_CHANNEL_OPTIONS]
        if access.server_name:
            options.append(("grpc.default_authority", access.server_name))
        self._channel = (
            grpc.secure_channel(address, access.credentials, options)
            if access.credentials
            else grpc.insecure_channel(address, options)
        )
        self._methods = {
            method.name: _bind(self._channel, f"{file.package}.{service.name}", method)
            for file in FILES
            for service in file.service
            for method in service.method
        }

    def call(self, method: str, request: Any, timeout: float | None = None) -> Any:
        try:
            return self._methods[method](
                request,
                timeout=self._timeout if timeout is None else timeout,
                metadata=self._access.metadata,
            )
        except grpc.RpcError as error:
            raise translate(error, self._address) from None

    def stream(self, method: str, request: Any, timeout: float | None) -> Iterator[Any]:
        responses = self.call(method, request, timeout)
        try:
            yield from responses
        except grpc.RpcError as error:
            raise translate(error, self._address) from None
        finally:
            responses.cancel()

    def close(self) -> None:
        self._channel.close()
