"""The op cases that our own kernels compute on a GPU."""

from dataclasses import replace
from typing import Any

import numpy as np

from tests.gpu.op_case import (
    FLOAT,
    PADDLE_DTYPES,
    RANDOM,
    OpCase,
    apply,
    noise,
    pair,
    step,
    unary,
)


def _pool(name: str, shape: tuple[int, ...], kind: str, **attrs: Any) -> OpCase:
    return unary(name, "pool2d", shape, pooling_type=kind, **attrs)


def _exact(case: OpCase) -> OpCase:
    return replace(case, exact=True)


def _fails(case: OpCase) -> OpCase:
    return replace(case, fails=True)


KERNEL_CASES = [
    OpCase(
        "elementwise_chain",
        [
            step("elementwise_mul", {"X": "x", "Y": "gate"}),
            step("swish"),
            apply("elementwise_sub", "row"),
            step("clip", min=-0.5, max=0.75),
        ],
        {"x": noise(2, 12, 5, 7), "gate": noise(2, 12, 1, 1), "row": noise(7)},
    ),
    unary("elementwise_long", "hard_sigmoid", (70001,)),
    _exact(pair("elementwise_outer", "elementwise_max", noise(33, 1), noise(1, 65))),
    unary("sum_last", "reduce_sum", (5, 1031), dim=[1]),
    unary("mean_middle", "reduce_mean", (3, 17, 9, 5), dim=[1, 2], keep_dim=True),
    _exact(unary("max_all", "reduce_max", (40, 257), reduce_all=True)),
    unary("softmax_rows", "softmax", (37, 128)),
    unary("softmax_long", "softmax", (2, 5003)),
    unary("softmax_channels", "softmax", (2, 5, 6, 7), axis=1),
    *(
        OpCase(
            f"layer_norm_{width}",
            [step("layer_norm", {"X": "x", "Scale": "scale", "Bias": "bias"}, begin_norm_axis=2)],
            {"x": noise(2, 5, width) + 2},
            {"scale": noise(width), "bias": noise(width)},
        )
        for width in (768, 35)
    ),
    _pool("pool_max", (2, 16, 13, 12), "max", ksize=[3, 3], strides=[2, 2], paddings=[1, 1]),
    _pool(
        "pool_average",
        (1, 5, 9, 8),
        "avg",
        ksize=[3, 2],
        strides=[2, 2],
        paddings=[1, 0],
        ceil_mode=True,
    ),
    _pool("pool_global", (2, 40, 7, 7), "avg", global_pooling=True),
    _pool("pool_adaptive", (1, 3, 10, 11), "avg", ksize=[3, 4], adaptive=True),
    unary(
        "resize_nearest", "nearest_interp_v2", (1, 8, 5, 6), out_h=10, out_w=12, align_corners=False
    ),
    unary(
        "resize_bilinear",
        "bilinear_interp_v2",
        (2, 3, 7, 5),
        out_h=11,
        out_w=4,
        align_corners=False,
        align_mode=0,
    ),
    _exact(pair("gather", "gather", noise(4, 9, 5), np.array([8, -1, 0, 3]), "Index", axis=1)),
    OpCase(
        "embedding",
        [step("lookup_table_v2", {"W": "table", "Ids": "ids"}, padding_idx=0)],
        {"ids": RANDOM.integers(0, 20, (3, 11))},
        {"table": noise(20, 24)},
        exact=True,
    ),
    OpCase(
        "split_and_concat",
        [
            step("split", {"X": "x"}, "a b", axis=1, sections=[3, 8]),
            step("concat", {"X": "b x a"}, axis=1),
        ],
        {"x": noise(2, 11, 4, 3)},
        exact=True,
    ),
    OpCase(
        "slice",
        [
            step(
                "strided_slice",
                {"Input": "x"},
                axes=[0, 2],
                starts=[1, 8],
                ends=[3, 0],
                strides=[1, -3],
            )
        ],
        {"x": noise(4, 5, 9)},
        exact=True,
    ),
    _exact(unary("transpose_heads", "transpose2", (2, 9, 4, 16), axis=[0, 2, 1, 3])),
    _exact(unary("transpose_last", "transpose2", (3, 45, 70), axis=[0, 2, 1])),
    _exact(unary("shuffle", "shuffle_channel", (2, 24, 5, 3), group=3)),
    OpCase(
        "cast_and_mask",
        [
            step("cast", {"X": "x"}, out_dtype=PADDLE_DTYPES["int32"]),
            step("cast", out="whole", out_dtype=FLOAT),
            step("less_than", {"X": "ids", "Y": "limit"}),
            step("where", {"Condition": "_", "X": "whole", "Y": "x"}),
        ],
        {"x": noise(6, 19, scale=50), "ids": np.arange(19)},
        {"limit": np.array([12])},
        exact=True,
    ),
    OpCase(
        "special_values",
        [
            step("elementwise_max", {"X": "x", "Y": "row"}),
            step("relu"),
            step("reduce_min", dim=[1]),
        ],
        {
            "x": np.array([[np.nan, 1], [np.inf, np.inf], [-np.inf, 2]], np.float32),
            "row": noise(2),
        },
        exact=True,
    ),
    unary("sum_in_two_launches", "reduce_sum", (2, 70001), dim=[1]),
    unary("sum_of_columns", "reduce_sum", (3, 300, 16), dim=[1]),
    unary("log_softmax_packed", "log_softmax", (3, 20000)),
    unary("running_sum", "cumsum", (3, 150), reverse=True),
    _exact(unary("position_of_max", "arg_max", (5, 300))),
    _exact(unary("tile", "tile", (3, 1, 8), repeat_times=[2, 3, 2])),
    _exact(pair("gather_nd", "gather_nd", noise(3, 4, 8), np.array([[2, -1], [0, 3]]), "Index")),
    OpCase(
        "integers",
        [
            step("elementwise_floordiv", {"X": "x", "Y": "row"}),
            apply("bitwise_xor", "x"),
            step("reduce_sum", dim=[0]),
        ],
        {"x": RANDOM.integers(-99, 99, (70, 3)), "row": np.array([7, -3, -1])},
        exact=True,
    ),
    _fails(pair("bad_index", "gather", noise(4, 8), np.array([1, 4, -9] * 99), "Index")),
    _fails(pair("division_by_zero", "elementwise_div", np.arange(5), np.arange(5))),
]
