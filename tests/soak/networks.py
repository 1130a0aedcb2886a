"""Small ONNX models with free dimensions. Each seed gives other weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.random import Generator
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[Any]
# It fills the widest vector, so every op has a tactic left while oneDNN is banned.
WIDTH = 16
VOCABULARY = 50


def noise(random: Generator, *shape: int) -> Array:
    return random.standard_normal(shape, dtype=np.float32)


class _Graph:
    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[TensorProto] = []

    def constant(self, value: Array) -> str:
        self._weights.append(numpy_helper.from_array(value, f"w{len(self._weights)}"))
        return str(self._weights[-1].name)

    def weight(self, *shape: int) -> str:
        return self.constant(noise(self._random, *shape) / 4)

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        output = f"v{len(self._nodes)}"
        self._nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def linear(self, x: str) -> str:
        return self.add("Add", self.add("MatMul", x, self.weight(WIDTH, WIDTH)), self.weight(WIDTH))

    def finish(self, dtype: int, shape: list[int | str], rank: int) -> bytes:
        """The input is "x", and the last node's output "y"."""
        self._nodes[-1].output[0] = "y"
        x = helper.make_tensor_value_info("x", dtype, shape)
        y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [None] * rank)
        graph = helper.make_graph(self._nodes, "soak", [x], [y], self._weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
        return bytes(model.SerializeToString())


def _image(seed: int) -> bytes:
    net = _Graph(seed)
    x = net.add("Conv", "x", net.weight(WIDTH, 3, 3, 3), net.weight(WIDTH), pads=[1] * 4)
    x = net.add("Relu", x)
    inner = net.add("Conv", x, net.weight(WIDTH, 1, 3, 3), group=WIDTH, pads=[1] * 4)
    net.add("MaxPool", net.add("Add", x, inner), kernel_shape=[2, 2], strides=[2, 2])
    return net.finish(TensorProto.FLOAT, ["n", 3, "h", "w"], 4)


def _text(seed: int) -> bytes:
    net = _Graph(seed)
    x = net.add("Gather", net.weight(VOCABULARY, WIDTH), "x")
    scores = net.add("MatMul", net.linear(x), net.add("Transpose", net.linear(x), perm=[0, 2, 1]))
    mixed = net.add("Add", x, net.add("MatMul", net.add("Softmax", scores), net.linear(x)))
    net.add("LayerNormalization", mixed, net.weight(WIDTH), net.weight(WIDTH))
    return net.finish(TensorProto.INT64, ["n", "tokens"], 3)


def _table(seed: int) -> bytes:
    net = _Graph(seed)
    net.linear(net.add("Tanh", net.linear("x")))
    return net.finish(TensorProto.FLOAT, ["n", WIDTH], 2)


def _filter(seed: int) -> bytes:
    """The shape of its result depends on the data."""
    net = _Graph(seed)
    kept = net.add("NonZero", net.add("Greater", "x", net.constant(np.zeros(1, np.float32))))
    values = net.add("GatherND", "x", net.add("Transpose", kept))
    net.add("Mul", values, net.weight(1))
    return net.finish(TensorProto.FLOAT, ["n", "size"], 1)


@dataclass(frozen=True)
class Network:
    build: Callable[[int], bytes]
    draw: Callable[[Generator, int], Array]
    """Makes an input of one row, whose shape follows from a number."""
    rows_are_independent: bool = True


NETWORKS = {
    "image": Network(_image, lambda random, n: noise(random, 1, 3, 2 + n % 23, 2 + n % 19)),
    "text": Network(_text, lambda random, n: random.integers(VOCABULARY, size=(1, 1 + n % 61))),
    "table": Network(_table, lambda random, _: noise(random, 1, WIDTH)),
    "filter": Network(_filter, lambda random, n: noise(random, 1, 1 + n % 500), False),
}
