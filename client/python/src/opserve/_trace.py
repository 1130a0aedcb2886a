import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from opserve._access import Metadata
from opserve._errors import invalid_argument

TRACE: ContextVar[Metadata] = ContextVar("opserve_trace", default=())


@contextmanager
def trace(*, traceparent: str | None = None, request_id: str | None = None) -> Iterator[None]:
    """Marks the calls that this thread or task makes in the block, for the server's logs.

    `traceparent` is the W3C header. What is left out stays as an outer block has it.
    """
    metadata = dict(TRACE.get())
    for key, value in {"traceparent": traceparent, "x-request-id": request_id}.items():
        if not value:
            continue
        if not re.fullmatch(r"[ -~]{1,128}", value):
            raise invalid_argument(
                f"{key} {value!r} must be at most 128 printable ASCII characters"
            )
        metadata[key] = value
    outer = TRACE.set(tuple(metadata.items()))
    try:
        yield
    finally:
        TRACE.reset(outer)
