"""The one list of op cases, which the tests and the GPU bundle run on every backend."""

from typing import Any

import numpy as np

from tests.gpu.kernel_cases import KERNEL_CASES
from tests.gpu.op_case import (
    OpCase,
    Step,
    apply,
    noise,
    pair,
    step,
)


def _conv(
    name: str,
    image: tuple[int, ...],
    filters: tuple[int, ...],
    *after: Step,
    op_type: str = "conv2d",
    **attrs: Any,
) -> OpCase:
    """The steps `after` may read "bias", and "x" as a residual."""
    channels = filters[0] if op_type == "conv2d" else filters[1] * attrs.get("groups", 1)
    constants = {"w": noise(*filters, scale=np.prod(filters[1:]) ** -0.5)}
    if any("bias" in each.inputs.values() for each in after):
        constants["bias"] = noise(channels)
    first = step(op_type, {"Input": "x", "Filter": "w"}, **attrs)
    return OpCase(name, [first, *after], {"x": noise(*image)}, constants)


def _linear(name: str, x: tuple[int, ...], columns: int, *after: Step) -> OpCase:
    steps = [step("matmul_v2", {"X": "x", "Y": "w"}), apply("elementwise_add", "bias"), *after]
    constants = {"w": noise(x[-1], columns, scale=x[-1] ** -0.5), "bias": noise(columns)}
    return OpCase(name, steps, {"x": noise(*x)}, constants)


def _attention(name: str, batch: int, length: int, heads: int, depth: int) -> OpCase:
    steps = []
    for source in "vkq":
        steps.append(step("reshape2", {"X": source}, shape=[batch, length, heads, depth]))
        steps.append(step("transpose2", out=f"{source}_heads", axis=[0, 2, 1, 3]))
    steps += [
        apply("matmul_v2", "k_heads", trans_y=True),
        step("scale", scale=depth**-0.5),
        apply("elementwise_add", "mask"),
        step("softmax"),
        apply("matmul_v2", "v_heads"),
        step("transpose2", axis=[0, 2, 1, 3]),
    ]
    feeds = {source: noise(batch, length, heads * depth, scale=2) for source in "qkv"}
    padding = np.arange(length) >= length - 3 * np.arange(batch).reshape(-1, 1, 1, 1)
    return OpCase(name, steps, feeds | {"mask": (padding * -1e4).astype(np.float32)})


_BIAS = apply("elementwise_add", "bias", axis=1)

CASES = [
    _conv("conv_3x3", (2, 16, 9, 11), (32, 16, 3, 3), paddings=[1, 1]),
    _conv(
        "conv_stem",
        (1, 3, 33, 30),
        (16, 3, 7, 7),
        _BIAS,
        step("relu"),
        strides=[2, 2],
        paddings=[3, 3],
    ),
    _conv(
        "conv_residual",
        (2, 32, 7, 7),
        (32, 32, 1, 1),
        _BIAS,
        apply("elementwise_add", "x"),
        step("relu"),
    ),
    _conv(
        "conv_depthwise",
        (1, 24, 14, 14),
        (24, 1, 5, 5),
        _BIAS,
        step("hard_swish"),
        groups=24,
        paddings=[2, 2],
    ),
    _conv(
        "conv_awkward",
        (3, 6, 10, 9),
        (10, 3, 3, 2),
        _BIAS,
        groups=2,
        dilations=[2, 1],
        paddings=[0, 1, 2, 0],
    ),
    _conv(
        "conv_transpose",
        (1, 16, 6, 7),
        (16, 8, 2, 2),
        _BIAS,
        step("sigmoid"),
        op_type="conv2d_transpose",
        strides=[2, 2],
    ),
    _conv(
        "conv_transpose_awkward",
        (2, 6, 5, 4),
        (6, 5, 3, 3),
        op_type="conv2d_transpose",
        groups=2,
        strides=[2, 2],
        paddings=[1, 1],
        output_padding=[1, 0],
    ),
    _conv(
        "conv_then_pool",
        (1, 8, 12, 12),
        (16, 8, 3, 3),
        step("pool2d", pooling_type="max", ksize=[3, 3], strides=[2, 2]),
        step("shuffle_channel", group=2),
    ),
    _linear("linear_gelu", (2, 16, 64), 128, step("gelu")),
    _linear("linear_residual", (2, 8, 48), 48, apply("elementwise_add", "x")),
    _linear("linear_awkward", (1, 37), 11, step("tanh")),
    pair("matmul_batched", "matmul_v2", noise(2, 3, 9, 16), noise(2, 3, 5, 16), trans_y=True),
    pair("matmul_broadcast", "matmul_v2", noise(4, 7, 5), noise(7, 6), trans_x=True),
    _attention("attention", 2, 32, 2, 64),
    _attention("attention_awkward", 3, 13, 3, 10),
    *KERNEL_CASES,
]

GOOD_CASES = [case for case in CASES if not case.fails]
