"""What an op case is, and short ways to write one."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

import opserve
from tests.zoo.case import Array, Feeds

PADDLE_DTYPES = {"int32": 2, "int64": 3, "float16": 4, "float32": 5, "bfloat16": 22}
_RESULT_SLOTS = {"conv2d": "Output", "conv2d_transpose": "Output", "layer_norm": "Y"}
RANDOM = np.random.default_rng(0)


@dataclass(frozen=True)
class Step:
    """An op. Its inputs may name the result of the step before it as "_"."""

    type: str
    inputs: dict[str, Any]
    attrs: dict[str, Any]
    outputs: list[str]


@dataclass(frozen=True)
class OpCase:
    """With `exact` the result must be the reference's bit for bit, and with `fails` its error."""

    name: str
    steps: list[Step]
    feeds: Feeds
    constants: Feeds = field(default_factory=dict)
    exact: bool = False
    fails: bool = False

    def ops(self, dtype: str = "float32") -> list[opserve.OpDesc]:
        """Computes "y", as float32, with the float32 feeds and constants first cast to `dtype`."""
        ops, names = [], {}
        for name, value in (self.feeds | self.constants).items():
            if value.dtype == np.float32:
                names[name] = f"{name} as {dtype}"
                ops.append(_cast(name, names[name], dtype))
        for number, each in enumerate(self.steps):
            inputs = {
                slot: [names.get(x, x) for x in given.split()]
                for slot, given in each.inputs.items()
            }
            outputs = each.outputs or [f"step {number}"]
            attrs = {
                key: PADDLE_DTYPES[dtype] if x is FLOAT else x for key, x in each.attrs.items()
            }
            ops.append(
                opserve.op(each.type, inputs, {_RESULT_SLOTS.get(each.type, "Out"): outputs}, attrs)
            )
            names["_"] = outputs[0]
        return [*ops, _cast(names["_"], "y", "float32")]


FLOAT = object()
"""Stands for the dtype in which a case runs."""


def _cast(source: str, target: str, dtype: str) -> opserve.OpDesc:
    return opserve.op("cast", {"X": source}, {"Out": target}, {"out_dtype": PADDLE_DTYPES[dtype]})


def noise(*shape: int, scale: float = 1) -> Array:
    return RANDOM.uniform(-scale, scale, shape).astype(np.float32)


def step(op_type: str, inputs: dict[str, str] | None = None, out: str = "", **attrs: Any) -> Step:
    return Step(op_type, inputs or {"X": "_"}, attrs, out.split())


def apply(op_type: str, operand: str, out: str = "", **attrs: Any) -> Step:
    return step(op_type, {"X": "_", "Y": operand}, out, **attrs)


def unary(name: str, op_type: str, shape: tuple[int, ...], **attrs: Any) -> OpCase:
    return OpCase(name, [step(op_type, {"X": "x"}, **attrs)], {"x": noise(*shape, scale=3)})


def pair(name: str, op_type: str, x: Array, other: Array, slot: str = "Y", **attrs: Any) -> OpCase:
    return OpCase(
        name, [step(op_type, {"X": "x", slot: "other"}, **attrs)], {"x": x, "other": other}
    )
