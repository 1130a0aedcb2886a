import inspect
import warnings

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


def translate(error: grpc.RpcError, address: str) -> Error:
    """Turns gRPC's error into ours, and adds what gRPC's own message leaves out."""
    code, message = error.code(), error.details() or ""
    if code == grpc.StatusCode.UNAVAILABLE:
        message += f" (is opserve-server running at {address}?)"
    elif code == grpc.StatusCode.UNAUTHENTICATED:
        message += " (the client's token or token_file)"
    elif "message larger than max" in message:
        message += " (the server's --max-message-size)"
    return Error(code, message)


def warn(text: str) -> None:
    """Issues a warning that points at the first caller outside this package."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(text, stacklevel=level)
