"""ResNet-18 with seeded weights, as OpDescs."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

import opserve


@dataclass
class Layer:
    type: str
    inputs: dict[str, str]
    outputs: dict[str, str]
    attrs: dict[str, Any]


@dataclass
class Network:
    """Reads "x". Its last layer writes the one output."""

    layers: list[Layer] = field(default_factory=list)
    constants: dict[str, NDArray[np.float32]] = field(default_factory=dict)

    def ops(self) -> list[opserve.OpDesc]:
        return [opserve.op(x.type, x.inputs, x.outputs, x.attrs) for x in self.layers]


class _Builder:
    def __init__(self, seed: int) -> None:
        self.network = Network()
        self.random = np.random.default_rng(seed)

    def add(self, op: str, inputs: dict[str, str], slot: str = "Out", **attrs: Any) -> str:
        name = f"{op}_{len(self.network.layers)}"
        self.network.layers.append(Layer(op, inputs, {slot: name}, attrs))
        return name

    def constant(self, values: NDArray[Any]) -> str:
        name = f"weight_{len(self.network.constants)}"
        self.network.constants[name] = values.astype(np.float32)
        return name

    def conv_norm(self, x: str, inputs: int, outputs: int, size: int, stride: int) -> str:
        spread = np.sqrt(2 / (inputs * size * size))
        weights = self.constant(self.random.normal(0, spread, (outputs, inputs, size, size)))
        window = {"strides": [stride] * 2, "paddings": [size // 2] * 2}
        x = self.add("conv2d", {"Input": x, "Filter": weights}, "Output", **window)
        ranges = {
            "Scale": (0.5, 1),
            "Bias": (-0.1, 0.1),
            "Mean": (-0.1, 0.1),
            "Variance": (0.8, 1.2),
        }
        statistics = {
            slot: self.constant(self.random.uniform(low, high, outputs))
            for slot, (low, high) in ranges.items()
        }
        return self.add("batch_norm", {"X": x, **statistics}, "Y")

    def relu(self, x: str) -> str:
        return self.add("relu", {"X": x})

    def block(self, x: str, inputs: int, outputs: int) -> str:
        stride = outputs // inputs
        y = self.relu(self.conv_norm(x, inputs, outputs, 3, stride))
        y = self.conv_norm(y, outputs, outputs, 3, 1)
        shortcut = x if stride == 1 else self.conv_norm(x, inputs, outputs, 1, stride)
        return self.relu(self.add("elementwise_add", {"X": y, "Y": shortcut}))


def resnet18(seed: int = 0) -> Network:
    builder = _Builder(seed)
    x = builder.relu(builder.conv_norm("x", 3, 64, 7, 2))
    window = {"ksize": [3, 3], "strides": [2, 2], "paddings": [1, 1]}
    x = builder.add("pool2d", {"X": x}, "Out", pooling_type="max", **window)
    channels = 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        x = builder.block(x, channels, width)
        channels = width
    x = builder.add("pool2d", {"X": x}, pooling_type="avg", global_pooling=True)
    x = builder.add("flatten_contiguous_range", {"X": x}, start_axis=1, stop_axis=3)
    weights = builder.constant(builder.random.normal(0, channels**-0.5, (channels, 1000)))
    x = builder.add("matmul_v2", {"X": x, "Y": weights})
    builder.add(
        "elementwise_add", {"X": x, "Y": builder.constant(builder.random.normal(0, 0.1, 1000))}
    )
    return builder.network
