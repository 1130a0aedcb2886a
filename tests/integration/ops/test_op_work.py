"""No deadline can stop a kernel, so an op that would take too long is refused before it starts."""

import numpy as np
import pytest

import opserve
from tests.support.common import Code, noise, refused, unary

WINDOW = {"kernel_shape": [16, 16, 16], "pads": [8] * 6}
IMAGE, FILTER = (1, 8, 32, 32), (8, 8, 7, 7)
BLOCK = {
    "strides": [1] * 4,
    "paddings": [0] * 8,
    "groups": [1, 1],
    "activations": ["relu"],
    "parameters": [0.0, 0.0],
}
GATE = {"SqueezeFilter": (256, 64, 1, 1), "SqueezeBias": (256,)}
GATE |= {"ExciteFilter": (64, 256, 1, 1), "ExciteBias": (64,)}

# Each takes more than a million multiply-adds.
HEAVY = [
    ("matmul_v2", {"X": (128, 128), "Y": (128, 128)}, {}),
    ("matmul_integer", {"X": (128, 128), "Y": (128, 128)}, {}),
    ("conv2d", {"Input": IMAGE, "Filter": FILTER}, {}),
    ("conv2d_transpose", {"Input": IMAGE, "Filter": FILTER}, {}),
    ("conv_block", {"Input": IMAGE, "Weights": [FILTER, (8,), FILTER, (8,)]}, BLOCK),
    ("attention", {"Q": (1, 256, 3, 1, 4)}, {}),
    ("pool2d", {"X": IMAGE}, {"pooling_type": "max", "ksize": [16, 16]}),
    ("lp_pool_nd", {"X": (1, 1, 4, 4, 4)}, WINDOW),
    ("recurrence", {"Gates": (256, 2, 1, 64), "Weight": (1, 64, 64), "Bias": (1, 64)}, {}),
    ("channel_gate", {"X": (64, 64, 1, 1), **GATE}, {}),
    ("dft", {"X": (2, 251, 1)}, {}),
    ("short_time_dft", {"X": (1, 256, 1)}, {"step": 1, "length": [251]}),
    ("resize", {"X": IMAGE}, {"mode": "cubic", "antialias": True, "sizes": [1, 8, 16, 16]}),
    ("roi_align", {"X": IMAGE, "ROIs": (8, 4)}, {"sampling_ratio": 64}),
]


def test_each_op_with_more_work_than_data_is_limited(start, untuned_server):
    limited = start("--tuning", "off", "--max-op-work", "1000000").client
    schemas = limited.ops()
    for op_type, slots, attrs in HEAVY:
        dtype = np.int8 if op_type == "matmul_integer" else np.float32
        inputs, feeds = {}, {}
        for slot, shapes in slots.items():
            for shape in shapes if isinstance(shapes, list) else [shapes]:
                inputs.setdefault(slot, []).append(name := f"x{len(feeds)}")
                feeds[name] = noise(*shape, dtype=dtype)
        op = opserve.op(op_type, inputs, {schemas[op_type].outputs[0].name: "y"}, attrs)
        with refused(Code.RESOURCE_EXHAUSTED, op_type, "--max-op-work"):
            limited.run([op], feeds)
        assert untuned_server.client.run([op], feeds)["y"].size > 0


@pytest.mark.parametrize("reference", [False, True])
def test_a_tiny_request_cannot_hold_a_worker_for_years(untuned_server, reference):
    ops = [
        unary("expand_v2", out="image", shape=[1, 1, 4000, 4000]),
        unary("pool2d", "image", pooling_type="avg", ksize=[4000, 4000], paddings=[2000, 2000]),
    ]
    with refused(Code.RESOURCE_EXHAUSTED, "pool2d", "--max-op-work"):
        untuned_server.client.run(ops, {"x": noise(1)}, reference=reference, timeout=60)
