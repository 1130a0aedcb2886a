"""Draws seeded cases of an op, and checks the server against what Paddle gives for them."""

import random
from dataclasses import dataclass, field

import numpy as np
import paddle

import opserve

SEEDS = 25
C = paddle._C_ops


class Draw(random.Random):
    def coin(self):
        return self.random() < 0.5

    def ints(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def shape(self, least_rank=1):
        return self.ints(self.randint(least_rank, 4), 1, 6)

    def tensor(self, shape, low=-3.0, high=3.0):
        values = np.random.default_rng(self.getrandbits(32)).uniform(low, high, shape)
        return paddle.to_tensor(values.astype(np.float32))

    def image(self, channels):
        """Returns a batch of images and its format."""
        batch, size = self.randint(1, 2), self.ints(2, 7, 14)
        if self.coin():
            return self.tensor([batch, channels, *size]), "NCHW"
        return self.tensor([batch, *size, channels]), "NHWC"

    def padding(self, most):
        return {
            "paddings": self.ints(self.choice([2, 4]), 0, most),
            "padding_algorithm": self.choice(["EXPLICIT", "EXPLICIT", "SAME", "VALID"]),
        }


@dataclass
class Case:
    type: str
    inputs: dict
    expected: object
    attrs: dict = field(default_factory=dict)
    slot: str = "Out"


def as_list(tensors):
    return tensors if isinstance(tensors, list) else [tensors]


def check(client, case, constant_weights):
    slots = {
        slot: [f"{slot}{i}" for i in range(len(as_list(x)))] for slot, x in case.inputs.items()
    }
    feeds = {
        name: tensor.numpy()
        for slot, names in slots.items()
        for name, tensor in zip(names, as_list(case.inputs[slot]), strict=True)
    }
    constants = {name: feeds.pop(name) for name in list(feeds)[1:] if constant_weights}
    expected = {f"out{i}": tensor.numpy() for i, tensor in enumerate(as_list(case.expected))}
    op = opserve.op(case.type, slots, {case.slot: list(expected)}, case.attrs)
    for reference in (False, True):
        result = client.run([op], feeds, constants=constants, reference=reference)
        for name, values in expected.items():
            note = f"{case.type} {case.attrs} {reference=}"
            np.testing.assert_allclose(result[name], values, 2e-5, 2e-5, err_msg=note, strict=True)
