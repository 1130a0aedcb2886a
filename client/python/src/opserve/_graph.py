"""Builds a list of OpDescs from calls and expressions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from opserve._errors import invalid_argument
from opserve._graph_ops import OpMethods
from opserve._ops import OpDesc, op
from opserve._tensors import Array, to_wire_order
from opserve._variable import Operand, Variable


@dataclass
class _Node:
    type: str
    inputs: dict[str, list[Variable]]
    outputs: dict[str, list[Variable]]
    optional_outputs: set[str]
    attrs: dict[str, object]


class Graph(OpMethods):
    """A graph with a method for each op, which `Client.load` and `Client.run` take.

    Iterating over it gives plain OpDescs, which go with `constants` and `fetch`.
    """

    def __init__(self) -> None:
        self.constants: dict[str, Array] = {}
        self.fetch: list[str] = []
        self._nodes: list[_Node] = []
        self._variables: dict[str, Variable] = {}
        self._inputs: set[str] = set()
        self._serials = count()
        # By the array's id. The array is kept too, so that the id is not used again.
        self._known_arrays: dict[int, tuple[object, Variable]] = {}

    def input(self, name: str) -> Variable:
        """The tensor that each run feeds under this name."""
        if name not in self._inputs:
            self._variable(name)
            self._inputs.add(name)
        return self._variables[name]

    def constant(self, value: Any, name: str = "") -> Variable:
        """Holds a copy of an array. Python's floats become float32."""
        name = name or self._new_name("constant")
        array = to_wire_order(name, value)
        is_python_float = array.dtype == np.float64 and not hasattr(value, "dtype")
        variable = self._variable(name)
        self.constants[name] = array.astype(np.float32 if is_python_float else array.dtype)
        return variable

    def output(self, **results: Variable) -> None:
        """Names what a run returns. Without it, a run returns every result that no op reads."""
        for name, result in results.items():
            variable = self._operand("output", name, result)
            if variable.name != name:
                if variable.name in {*self._inputs, *self.constants, *self.fetch}:
                    variable = self.assign(variable)
                self._require_free(name)
                self._variables[name] = self._variables.pop(variable.name)
                variable.name = name
            if name not in self.fetch:
                self.fetch.append(name)

    def op(
        self,
        type: str,  # noqa: A002
        inputs: Mapping[str, "Operand | Sequence[Variable]"],
        output: str = "Out",
        **attrs: object,
    ) -> Variable:
        """Adds an op that has no method here, such as one from a module."""
        slots = {slot: x if _is_variable_list(x) else [x] for slot, x in inputs.items()}
        result: Variable = self._add(type, slots, [(output, False, False)], attrs)
        return result

    def __iter__(self) -> Iterator[OpDesc]:
        read = {x.name for node in self._nodes for slot in node.inputs.values() for x in slot}
        wanted = read.union(self.fetch)
        for node in self._nodes:
            # Some ops have a faster kernel when an optional output is not asked for.
            outputs = {
                slot: names
                for slot, names in _names(node.outputs).items()
                if slot not in node.optional_outputs or not self.fetch or wanted.intersection(names)
            }
            yield op(node.type, _names(node.inputs), outputs, node.attrs)

    def _add(
        self,
        op_type: str,
        inputs: Mapping[str, Any],
        outputs: Sequence[tuple[str, bool, bool]],
        attrs: Mapping[str, object],
        list_length: int | None = None,
    ) -> Any:
        given = {name: value for name, value in attrs.items() if value is not None}
        op(op_type, attrs=given)  # Refuses a bad value here, where the traceback shows its line.
        operands = {
            slot: [self._operand(op_type, slot, x) for x in values if x is not None]
            for slot, values in inputs.items()
        }
        node = _Node(op_type, {slot: x for slot, x in operands.items() if x}, {}, set(), given)
        results: list[Any] = []
        for slot, is_optional, is_list in outputs:
            length = (list_length or _implied_length(node)) if is_list else 1
            variables = [self._variable(self._new_name(op_type)) for _ in range(length)]
            node.outputs[slot] = variables
            if is_optional:
                node.optional_outputs.add(slot)
            results.append(list(variables) if is_list else variables[0])
        self._nodes.append(node)
        return results[0] if len(results) == 1 else tuple(results)

    def _operand(self, op_type: str, slot: str, value: Any) -> Variable:
        where = f"op {op_type!r}: {slot}"
        if isinstance(value, Variable):
            if value.graph is not self:
                raise invalid_argument(f"{where} is {value.name!r}, a variable of another graph")
            return value
        if isinstance(value, str):
            raise invalid_argument(f"{where} is the text {value!r}: use graph.input({value!r})")
        if _is_variable_list(value):
            raise invalid_argument(f"{where} takes one variable, and got {len(value)}")
        _, known = self._known_arrays.get(id(value), (None, None))
        if known is None or not np.array_equal(self.constants[known.name], value):
            known = self.constant(value)
            self._known_arrays[id(value)] = value, known
        return known

    def _new_name(self, stem: str) -> str:
        names = (f"{stem}.{serial}" for serial in self._serials)
        return next(name for name in names if name not in self._variables)

    def _require_free(self, name: str) -> None:
        if name in self._variables:
            raise invalid_argument(f"the graph already has a variable {name!r}")

    def _variable(self, name: str) -> Variable:
        self._require_free(name)
        variable = self._variables[name] = Variable(self, name)
        return variable


def _is_variable_list(value: object) -> bool:
    return isinstance(value, list | tuple) and any(isinstance(x, Variable) for x in value)


def _names(slots: Mapping[str, list[Variable]]) -> dict[str, list[str]]:
    return {slot: [x.name for x in variables] for slot, variables in slots.items()}


def _implied_length(node: _Node) -> int:
    """How many tensors an op writes to a list, where its attributes or inputs tell."""
    number = node.attrs.get("num")
    if isinstance(number, int) and number > 0:
        return number
    if sections := np.size(node.attrs.get("sections", ())):  # type: ignore[arg-type]
        return sections
    if (longest := max(map(len, node.inputs.values()), default=0)) > 1:
        return longest
    raise invalid_argument(f"op {node.type!r} writes a list of tensors: say how many with pieces=")
