"""Ops with the right slots but any values are refused, or give the reference's answer."""

import random

import numpy as np

import opserve
from tests.support.common import Code, noise


def wild_op(draw, schema):
    """An op with the right slots and attribute types, but any values."""
    numbers = [0, 1, 1, 1, 2, 2, 3, -1, -2, 5, 2**16, 2**31, 2**63 - 1, -(2**63)]
    values = {
        "bool": lambda _: draw.random() < 0.5,
        "int": lambda _: draw.choice(numbers),
        "float": lambda _: draw.choice([0.0, 0.5, -1.0, 1e300, float("nan"), float("inf")]),
        "ints": lambda _: [draw.choice(numbers) for _ in range(draw.choice([0, 1, 2, 2, 2, 4]))],
        "floats": lambda _: [draw.choice([0.1, 2.0, 1e9, float("nan")])] * draw.randint(0, 3),
        "string": lambda attr: draw.choice("".join(attr.rules).split("'")[1::2] or ["1"]),
        "strings": lambda _: [draw.choice(["relu", "none", ""])] * draw.randint(0, 2),
    }
    attrs = {x.name: values[x.type](x) for x in schema.attrs if x.required or draw.random() < 0.3}
    dtype = draw.choice(["float32"] * 5 + ["float16", "int64", "bool"])
    rank, side = draw.choice([0, 1, 2, 3, 4, 4, 4, 4]), draw.choice([1, 2, 3])
    feeds = {}
    for slot in schema.inputs:
        if not slot.optional:
            shape = [draw.choice([side] * 7 + [0, 1]) for _ in range(rank)]
            feeds[slot.name] = noise(*shape).astype(dtype)
        elif draw.random() < 0.15:
            feeds[slot.name] = np.int64(values["ints"](None))
    inputs, outputs = {name: name for name in feeds}, {schema.outputs[0].name: "out"}
    return opserve.op(schema.name, inputs, outputs, attrs), feeds


def test_wild_ops_are_refused_or_agree_with_the_reference(start):
    client = start("--tuning", "off", "--max-memory", "64MiB").client
    draw, schemas, ran = random.Random(0), list(client.ops().values()), 0
    for _ in range(4000):
        op, feeds = wild_op(draw, draw.choice(schemas))
        try:
            result = client.run([op], feeds, timeout=60)["out"]
            expected = client.run([op], feeds, reference=True, timeout=60)["out"]
        except opserve.Error as error:
            expected_codes = (Code.INVALID_ARGUMENT, Code.OUT_OF_RANGE, Code.RESOURCE_EXHAUSTED)
            assert error.code in (*expected_codes, Code.UNIMPLEMENTED), (error, op, feeds)
            continue
        finite = np.isfinite(expected)
        np.testing.assert_allclose(result[finite], expected[finite], 1e-4, 1e-4, err_msg=str(op))
        ran += 1
    assert ran > 1000
