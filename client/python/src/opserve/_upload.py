"""The messages of a Load call."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from opserve._errors import invalid_argument
from opserve._model_files import find_model_files
from opserve._proto import message
from opserve._results import Batching
from opserve._tensors import Array, Tensors, header_of, to_wire_order

_CHUNK_BYTES = 1 << 19


def announce_files(header: Any, path: Path) -> list[Array]:
    """Adds a model's files to the header, and returns their bytes."""
    parts: list[Array] = []
    try:
        files = find_model_files(path)
        for file in files:
            size = file.stat().st_size
            header.files.add(name=file.relative_to(files[0].parent).as_posix(), size=size)
            # A mapping holds a descriptor, and a model may have thousands of small files.
            mapped = size > _CHUNK_BYTES * 8
            parts.append(np.memmap(file, np.uint8, "r") if mapped else np.fromfile(file, np.uint8))
    except OSError as error:
        raise invalid_argument(f"cannot read the model: {error}") from None
    return parts


def announce_contents(header: Any, files: Mapping[str, bytes]) -> list[Array]:
    """Adds files that are in memory to the header, and returns their bytes."""
    for name, content in files.items():
        header.files.add(name=name, size=len(content))
    return [np.frombuffer(content, np.uint8) for content in files.values()]


def announce_constants(header: Any, constants: Tensors) -> list[Array]:
    """Adds constants to the header, and returns their bytes."""
    parts = []
    for name, value in constants.items():
        array = to_wire_order(name, value)
        header.streamed_constants.add(**header_of(name, array))
        parts.append(array.reshape(-1).view(np.uint8))
    return parts


def announce_batching(header: Any, batching: Batching) -> None:
    for field, value in vars(batching).items():
        try:
            header.batching.MergeFrom(message("Batching", **{field: value}))
        except (TypeError, ValueError) as error:
            raise invalid_argument(f"batching: {field} is {value!r}: {error}") from None


def load_requests(header: Any, parts: list[Array]) -> Iterator[Any]:
    yield message("LoadRequest", header=header)
    for part in parts:
        for start in range(0, part.size, _CHUNK_BYTES):
            yield message("LoadRequest", chunk=part[start : start + _CHUNK_BYTES].tobytes())
