"""Writes docs/ops.md from a server's op registry."""

from collections.abc import Iterator

import opserve

_INTRODUCTION = """# Ops

`scripts/generate` writes this page from the op registry; `opserve ops NAME` shows the same.

Ops have the names, slots and attributes of Paddle 2. Those of Paddle 3 and ONNX are imported onto
them. A number or a list of numbers may also come from tensors, as an attribute of the type `VAR`
or `VARS`.
"""


def _slot_row(kind: str, slot: opserve.SlotInfo) -> tuple[str, ...]:
    flags = ["optional"] * slot.optional + ["list"] * slot.duplicable
    return f"`{slot.name}`", " ".join([*flags, kind]), slot.doc


def _rows(op: opserve.OpInfo) -> Iterator[tuple[str, ...]]:
    yield from (_slot_row("input", slot) for slot in op.inputs)
    yield from (_slot_row("output", slot) for slot in op.outputs if not slot.intermediate)
    for attr in op.attrs:
        default = ", required" if attr.required else f" = `{attr.default_value}`"
        rules = f" ({'; '.join(attr.rules)})" if attr.rules else ""
        yield f"`{attr.name}`", attr.type + default, attr.doc + rules


def _section(op: opserve.OpInfo) -> str:
    lines = [f"## {op.name}", "", op.doc, "", "| Name | Kind | Meaning |", "|---|---|---|"]
    lines += [
        "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in _rows(op)
    ]
    if skipped := [f"`{slot.name}`" for slot in op.outputs if slot.intermediate]:
        lines += ["", f"May be named, but not computed: {', '.join(skipped)}."]
    return "\n".join(lines).replace(" * ", " \\* ") + "\n"


def render(ops: dict[str, opserve.OpInfo]) -> str:
    index = ", ".join(f"[{name}](#{name})" for name in ops) + "\n"
    return "\n".join([_INTRODUCTION, index, *map(_section, ops.values())])
