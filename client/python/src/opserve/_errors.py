from collections.abc import Iterator
from contextlib import contextmanager

import grpc


class Error(Exception):
    """A failed call. `code` says of which kind, and the message says why."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


def invalid_argument(message: str) -> Error:
    return Error(grpc.StatusCode.INVALID_ARGUMENT, message)


@contextmanager
def translated(address: str) -> Iterator[None]:
    """Turns gRPC's errors into ours, and adds what gRPC's own messages leave out."""
    try:
        yield
    except grpc.RpcError as error:
        code, message = error.code(), error.details() or ""
        if code == grpc.StatusCode.UNAVAILABLE:
            message += f" (is opserve-server running at {address}?)"
        elif "message larger than max" in message:
            message += " (the server's --max-message-size)"
        raise Error(code, message) from None
