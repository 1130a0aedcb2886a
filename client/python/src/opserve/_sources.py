"""Turns each kind of thing that `load` and `run` take into OpDescs or files."""

import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from opserve import _paddle
from opserve._errors import invalid_argument
from opserve._graph import Graph
from opserve._ops import OpDesc, to_messages
from opserve._tensors import Array, Tensors
from opserve._upload import announce_constants, announce_contents, announce_files

Ops: TypeAlias = Iterable[OpDesc | bytes] | Any
"""OpDescs, a `Graph`, or Paddle's Program, Block, Operators or descs, which have no types."""


class OpList(NamedTuple):
    ops: list[Any]
    constants: Tensors
    fetch: tuple[str, ...]


def to_op_list(source: Ops, constants: Tensors, fetch: tuple[str, ...]) -> OpList:
    if isinstance(source, Graph):
        return OpList(list(source), {**source.constants, **constants}, fetch or (*source.fetch,))
    if _paddle.is_paddle_object(source) or hasattr(source, "SerializeToString"):
        source = [source]
    if isinstance(source, str | bytes) or not isinstance(source, Iterable):
        raise invalid_argument(f"expected ops, a Graph or a Program, not {type(source).__name__}")
    ops, descs = [], []
    for item in source:
        if _paddle.is_paddle_object(item):
            if _paddle.whole_program(item) or hasattr(item, "get_parent_block"):
                raise invalid_argument("this Program is more than a list of OpDescs: use load")
            descs += (some := _paddle.descs_of(item))
            ops += [desc.serialize_to_string() for desc in some]
        else:
            ops.append(item)
    if descs:
        constants = {**_paddle.weights_of(descs, set(constants)), **constants}
    return OpList(to_messages(ops), constants, fetch)


def _file_name(content: bytes) -> str:
    if re.match(rb"\s*\{", content):
        return "model.json"
    # A Paddle program starts with its first block, and an ONNX model with a number.
    return "model.pdmodel" if content[:1] == b"\x0a" else "model.onnx"


def prepare_load(
    header: Any, source: str | os.PathLike[str] | bytes | Ops, constants: Tensors
) -> Callable[[Any], list[Array]]:
    """Fills in the header's graph. Returns what adds the bytes to a copy of it, for each upload."""
    fetch = tuple(header.graph.fetch)
    if isinstance(source, str | os.PathLike):
        announce = partial(announce_files, path=Path(source).absolute())
    elif isinstance(source, bytes | bytearray | memoryview):
        content = bytes(source)
        announce = partial(announce_contents, files={_file_name(content): content})
    elif program := _paddle.whole_program(source):
        announce = partial(announce_contents, files=_paddle.saved_files(program, fetch))
    else:
        ops, weights, header.graph.fetch[:] = to_op_list(source, constants, fetch)
        header.graph.ops.extend(ops)
        return partial(announce_constants, constants=dict(weights))
    if constants:
        raise invalid_argument("constants go with ops; a model's files have their own")
    return announce
