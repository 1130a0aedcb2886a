"""Writes the methods of `opserve.Graph` from a server's op registry."""

import keyword
import re
import textwrap
from collections.abc import Iterator

import opserve

_HEAD = '''# scripts/generate writes this file from the op registry.
"""The methods of `Graph` that add an op. An attribute that is None has its default."""

from collections.abc import Mapping, Sequence
from typing import Any

from opserve._variable import Operand, Variable


class OpMethods:
    def _add(
        self,
        op_type: str,
        inputs: Mapping[str, Any],
        outputs: Sequence[tuple[str, bool, bool]],
        attrs: Mapping[str, object],
        list_length: int | None = None,
    ) -> Any:
        """Each of `outputs` is a slot, whether it is optional, and whether it is a list."""
        raise NotImplementedError
'''
_TYPES = {"int": "int", "bool": "bool", "float": "float", "string": "str"}
_TYPES |= {f"{name}s": f"Sequence[{kind}]" for name, kind in _TYPES.items()}


def _identifier(name: str) -> str:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
    return words + "_" * keyword.iskeyword(words)


def _slot_parameter(op: opserve.OpInfo, slot: opserve.SlotInfo) -> str:
    name = _identifier(slot.name)
    return name + "_input" * any(_identifier(attr.name) == name for attr in op.attrs)


def _outputs(op: opserve.OpInfo) -> list[opserve.SlotInfo]:
    return [slot for slot in op.outputs if not slot.intermediate]


def _writes_list(op: opserve.OpInfo) -> bool:
    return any(slot.duplicable for slot in _outputs(op))


def _parameters(op: opserve.OpInfo) -> Iterator[str]:
    yield "self"
    for index, slot in enumerate(op.inputs):
        may_be_left_out = all(later.optional for later in op.inputs[index:])
        if slot.duplicable:
            kind = "Sequence[Operand]" + " = ()" * may_be_left_out
        else:
            kind = '"Operand | None"' if slot.optional else "Operand"
            kind += " = None" * may_be_left_out
        yield f"{_slot_parameter(op, slot)}: {kind}"
    if op.attrs or _writes_list(op):
        yield "*"
    for attr in op.attrs:
        kind = _TYPES[attr.type]
        kind += " | str" * (kind == "int" and attr.name.endswith("dtype"))
        yield f"{_identifier(attr.name)}: {kind}" + " | None = None" * (not attr.required)
    if _writes_list(op):
        yield "pieces: int | None = None"


def _docstring(op: opserve.OpInfo) -> str:
    entries = [f"{_slot_parameter(op, slot)}: {slot.doc}" for slot in op.inputs]
    for attr in op.attrs:
        default = "" if attr.required else f" Default: {attr.default_value}."
        entries.append(f"{_identifier(attr.name)}: {attr.doc}{default}")
    entries += ["pieces: How many tensors a list of results has."] * _writes_list(op)
    entries += [f"Returns {slot.name}: {slot.doc}" for slot in _outputs(op)]
    lines = [*textwrap.wrap(op.doc, 88), ""]
    lines += [line for x in entries for line in textwrap.wrap(x, 92, subsequent_indent="    ")]
    text = "\n".join(lines).replace("\\", "\\\\")
    return textwrap.indent(f'"""{text}\n"""', " " * 8)


def _method(op: opserve.OpInfo) -> str:
    kinds = ["list[Variable]" if slot.duplicable else "Variable" for slot in _outputs(op)]
    result = kinds[0] if len(kinds) == 1 else f"tuple[{', '.join(kinds)}]"
    inputs = ", ".join(
        f"{slot.name!r}: " + ("{}" if slot.duplicable else "[{}]").format(_slot_parameter(op, slot))
        for slot in op.inputs
    )
    outputs = [(slot.name, slot.optional, slot.duplicable) for slot in _outputs(op)]
    attrs = ", ".join(f"{attr.name!r}: {_identifier(attr.name)}" for attr in op.attrs)
    arguments = f"{op.name!r}, {{{inputs}}}, {outputs}, {{{attrs}}}" + ", pieces" * _writes_list(op)
    return (
        f"    def {_identifier(op.name)}({', '.join(_parameters(op))}) -> {result}:\n"
        f"{_docstring(op)}\n"
        f"        return self._add({arguments})  # type: ignore[no-any-return]\n"
    )


def render(ops: dict[str, opserve.OpInfo]) -> str:
    return "\n".join([_HEAD, *map(_method, ops.values())])
