"""Graphs of any number of ops, in the forms that strain different parts of planning."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

import opserve

Arrays = dict[str, NDArray[np.float32]]


@dataclass
class Graph:
    feeds: Arrays
    ops: list[opserve.OpDesc] = field(default_factory=list)
    constants: Arrays = field(default_factory=dict)

    def add(self, kind: str, x: str | list[str], y: str = "", **attrs: object) -> str:
        """Appends an op, and returns the name of its result."""
        first, second, result = ("Input", "Filter", "Output") if kind == "conv2d" else _SLOTS
        inputs = {"Input" if kind == "slice" else first: x} | ({second: y} if y else {})
        name = f"v{len(self.ops)}"
        self.ops.append(opserve.op(kind, inputs, {result: name}, attrs))
        return name

    def weights(self, *shape: int) -> str:
        name = f"w{len(self.constants)}"
        self.constants[name] = _noise(*shape, seed=len(self.constants))
        return name


_SLOTS = ("X", "Y", "Out")


def _noise(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng(seed).uniform(-0.1, 0.1, shape).astype(np.float32)


def pointwise_chain(ops: int) -> Graph:
    graph, x = Graph({"x": _noise(64)}), "x"
    while len(graph.ops) < ops:
        x = graph.add("tanh", graph.add("scale", x, bias=0.5))
    return graph


def residual_convolutions(ops: int) -> Graph:
    graph, x = Graph({"x": _noise(1, 16, 4, 4)}), "x"
    while len(graph.ops) < ops:
        y = graph.add("conv2d", x, graph.weights(16, 16, 3, 3), paddings=[1, 1])
        y = graph.add("elementwise_add", y, graph.weights(1, 16, 1, 1))
        x = graph.add("tanh", graph.add("elementwise_add", x, y))
    return graph


def reshapes_and_transposes(ops: int) -> Graph:
    graph, x = Graph({"x": _noise(6, 10)}), "x"
    while len(graph.ops) < ops / 2:
        x = graph.add("transpose2", graph.add("reshape2", x, shape=[4, 15]), axis=[1, 0])
    while len(graph.ops) < ops:
        x = graph.add("reshape2", graph.add("reshape2", x, shape=[2, 30]), shape=[3, 20])
    return graph


def products_of_one_input(ops: int) -> Graph:
    graph = Graph({"x": _noise(2, 16)})
    products = [graph.add("matmul_v2", "x", graph.weights(16, 16)) for _ in range(ops - 1)]
    graph.add("concat", products, axis=1)
    return graph


def slices_of_one_input(ops: int) -> Graph:
    graph = Graph({"x": _noise(ops, 16)})
    for row in range(ops // 2):
        graph.add("tanh", graph.add("slice", "x", axes=[0], starts=[row], ends=[row + 1]))
    return graph


def many_feeds_and_outputs(ops: int) -> Graph:
    graph = Graph({f"x{index}": _noise(4) for index in range(ops)})
    for name in graph.feeds:
        graph.add("relu", name)
    return graph


def many_segments(ops: int) -> Graph:
    """A determinant runs on its own, between two plans."""
    graph, x = Graph({"x": _noise(1, 1)}), "x"
    while len(graph.ops) < ops:
        graph.ops.append(opserve.op("determinant", {"Input": x}, {"Out": "d"}))
        x = graph.add("elementwise_add", "d", graph.weights(1, 1))
    return graph


FORMS: list[Callable[[int], Graph]] = [
    pointwise_chain,
    residual_convolutions,
    reshapes_and_transposes,
    products_of_one_input,
    slices_of_one_input,
    many_feeds_and_outputs,
    many_segments,
]
