"""Run's messages as bytes, with one copy of each tensor each way.

protobuf would copy a tensor three times, which for a small model takes as long as running it. So
the tensors' fields are framed here, and protobuf is given the rest.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from opserve._proto import message, message_class
from opserve._tensors import Array, Tensors, array_of, to_wire_order


def _number(kind: str, field: str) -> int:
    return int(message_class(kind).DESCRIPTOR.fields_by_name[field].number)


_LENGTH_DELIMITED = 2
_GRAPH = _number("RunRequest", "graph")
_FEEDS = _number("RunRequest", "feeds")
_OPS = _number("Graph", "ops")
_CONSTANTS = _number("Graph", "constants")
_OUTPUTS = _number("RunResponse", "outputs")
_DATA = _number("Tensor", "data")
_parse_response = message_class("RunResponse").FromString
_parse_tensor = message_class("Tensor").FromString
_WORTH_FRAMING_BYTES = 1 << 16


def _varint(value: int) -> bytes:
    digits = bytearray()
    while value >= 0x80:
        digits.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*digits, value])


@lru_cache(maxsize=1024)
def _opening(field: int, length: int) -> bytes:
    return _varint(field << 3 | _LENGTH_DELIMITED) + _varint(length)


@lru_cache(maxsize=256)
def _before_data(
    field: int, name: str, dtype: np.dtype[Any], shape: tuple[int, ...], length: int
) -> bytes:
    header: bytes = message("Tensor", name=name, dtype=dtype.name, shape=shape).SerializeToString()
    header += _opening(_DATA, length)
    return _opening(field, len(header) + length) + header


def _append_tensors(parts: list[Any], field: int, tensors: Tensors) -> int:
    """Returns the number of bytes that it has added."""
    added = 0
    for name, value in tensors.items():
        array = to_wire_order(name, value)
        length = array.nbytes
        before = _before_data(field, name, array.dtype, array.shape, length)
        parts += (before, array)
        added += len(before) + length
    return added


def names_of(fetch: str | Iterable[str]) -> tuple[str, ...]:
    return (fetch,) if isinstance(fetch, str) else tuple(fetch)


@lru_cache(maxsize=256)
def model_request(
    model: str, holder: str = "", fetch: tuple[str, ...] = (), **options: object
) -> bytes:
    request: bytes = message(
        "RunRequest", model=model, holder=holder, fetch=fetch, options=options
    ).SerializeToString()
    return request


@lru_cache(maxsize=256)
def _graph_settings(fetch: tuple[str, ...], **options: object) -> bytes:
    request = message("RunRequest", graph={"fetch": fetch}, options=options)
    return bytes(request.SerializeToString())


def graph_request(
    ops: Iterable[Any], constants: Tensors, fetch: Iterable[str], **options: object
) -> bytes:
    """Serialises a RunRequest. The graph comes in two parts, which protobuf's parser merges."""
    parts: list[Any] = []
    length = 0
    for op in ops:
        encoded = op.SerializeToString()
        opening = _opening(_OPS, len(encoded))
        parts += (opening, encoded)
        length += len(opening) + len(encoded)
    if constants:
        length += _append_tensors(parts, _CONSTANTS, constants)
    return b"".join([_graph_settings(tuple(fetch), **options), _opening(_GRAPH, length), *parts])


def with_feeds(request: bytes, feeds: Tensors) -> bytes:
    """Appends the feeds to a serialised RunRequest."""
    parts: list[Any] = [request]
    _append_tensors(parts, _FEEDS, feeds)
    return b"".join(parts)


def _read_varint(view: memoryview, position: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        digit = view[position]
        position += 1
        value |= (digit & 0x7F) << shift
        if digit < 0x80:
            return value, position
        shift += 7


def _fields(view: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each field's number, its whole encoding, and its payload."""
    start = 0
    while start < len(view):
        tag, payload = _read_varint(view, start)
        if tag & 7 == _LENGTH_DELIMITED:
            length, payload = _read_varint(view, payload)
            end = payload + length
        elif tag & 7 == 0:
            end = _read_varint(view, payload)[1]
        else:
            end = payload + (8 if tag & 7 == 1 else 4)
        yield tag >> 3, view[start:end], view[payload:end]
        start = end


def _take(view: memoryview, field: int) -> tuple[list[memoryview], bytes]:
    """The payloads of one field, and the message without them."""
    fields = list(_fields(view))
    rest = b"".join(whole for number, whole, _ in fields if number != field)
    return [payload for number, _, payload in fields if number == field], rest


def outputs_and_report(response: bytes) -> tuple[dict[str, Array], Any]:
    """Reads a serialised RunResponse."""
    if len(response) < _WORTH_FRAMING_BYTES:
        parsed = _parse_response(response)
        # A slice is quicker to walk than the field.
        return {x.name: array_of(x, x.data) for x in parsed.outputs[:]}, parsed.report
    tensors, rest = _take(memoryview(response), _OUTPUTS)
    outputs = {}
    for tensor in tensors:
        data, encoded_header = _take(tensor, _DATA)
        header = _parse_tensor(encoded_header)
        outputs[header.name] = array_of(header, data[-1] if data else b"")
    return outputs, _parse_response(rest).report
