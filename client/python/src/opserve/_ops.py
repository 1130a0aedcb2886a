from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from google.protobuf.message import DecodeError

from opserve._errors import invalid_argument
from opserve._proto import message, message_class


class OpDesc(Protocol):
    """What `op` returns. One of Paddle's OpDesc messages will do as well."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


Slots = Mapping[str, str | Sequence[str]]

_OWN = message_class("OpDesc")

# Paddle's attribute type and field, for one value and for a list. The first that fits is used.
_INT32 = range(-(2**31), 2**31)
_INT64 = range(-(2**63), 2**63)
_ENCODINGS = (
    (
        lambda x: isinstance(x, int) and not isinstance(x, bool) and x in _INT32,
        "INT i",
        "INTS ints",
    ),
    (lambda x: isinstance(x, bool), "BOOLEAN b", "BOOLEANS bools"),
    (lambda x: isinstance(x, int) and x in _INT64, "LONG l", "LONGS longs"),
    (lambda x: isinstance(x, int | float), "FLOAT64 float64", "FLOAT64S float64s"),
    (lambda x: isinstance(x, str), "STRING s", "STRINGS strings"),
)


def op(
    type: str,  # noqa: A002
    inputs: Slots | None = None,
    outputs: Slots | None = None,
    attrs: Mapping[str, object] | None = None,
) -> OpDesc:
    """Describes one operator. A slot takes a variable's name, or a list of names."""
    desc: OpDesc = message(
        "OpDesc",
        type=type,
        inputs=_slots(type, inputs or {}),
        outputs=_slots(type, outputs or {}),
        attrs=[_attr(type, name, value) for name, value in (attrs or {}).items()],
    )
    return desc


def _slots(op_type: str, slots: Slots) -> list[dict[str, object]]:
    return [
        {"parameter": slot, "arguments": _names(op_type, slot, names)}
        for slot, names in slots.items()
    ]


def _names(op_type: str, slot: str, given: object) -> list[object]:
    names = [given]
    if isinstance(given, Iterable) and not isinstance(given, str | np.ndarray):
        names = list(given)
    if not all(isinstance(name, str) for name in names):
        raise invalid_argument(
            f"op {op_type!r}: slot {slot!r} holds a {type(given).__name__}, but takes a variable's "
            "name; pass the array under a name in feeds or constants, or use opserve.Graph"
        )
    return names


def _plain(value: object) -> object:
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _attr(op_type: str, name: str, value: object) -> dict[str, object]:
    value = _plain(value)
    listed = isinstance(value, list | tuple | range)
    items = [_plain(item) for item in value] if isinstance(value, list | tuple | range) else [value]
    for fits, single, several in _ENCODINGS:
        if all(map(fits, items)):
            attr_type, field = (several if listed else single).split()
            return {"name": name, "type": attr_type, field: items if listed else value}
    raise invalid_argument(
        f"op {op_type!r}: attribute {name!r} is {value!r}: "
        "it must be a bool, a number, a string, or a list of one of these"
    )


def to_messages(ops: Iterable[OpDesc | bytes]) -> list[Any]:
    try:
        return [
            desc
            if isinstance(desc, _OWN)
            else _OWN.FromString(desc if isinstance(desc, bytes) else desc.SerializeToString())
            for desc in ops
        ]
    except (AttributeError, DecodeError) as error:
        raise invalid_argument(
            f"an op is neither an OpDesc nor the bytes of one: {error}"
        ) from None
