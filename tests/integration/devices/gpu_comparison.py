"""Draws inputs, and compares what a GPU makes of them with the reference kernels' results."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest

import opserve
from tests.support.harness.server import BUILD

BFLOAT16 = ml_dtypes.bfloat16
FLOATS = [np.float32, np.float16, BFLOAT16]
INTEGERS = [np.int8, np.uint8, np.int16, np.int32, np.int64]


def module_flags(name, options=""):
    path = BUILD / f"lib/lib{name}.so"
    if not path.exists():
        pytest.skip("nvcc was not found, so the CUDA backend was not built")
    return ["--backend-module", f"{path}?{options}"]


def emulator_flags(option):
    """tests/unit/cuda/emulator/module.cc lists the options."""
    return module_flags("opserve_emulated_gpu", option)


@dataclass
class Gpu:
    client: opserve.Client
    random: np.random.Generator

    def values(self, dtype, *shape, scale=3):
        if dtype in INTEGERS:
            limits = np.iinfo(dtype)
            wide = self.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
            small = self.random.integers(max(limits.min, -4), 5, shape, dtype)
            return np.where(self.random.random(shape) < 0.5, wide, small)
        if dtype is np.bool_:
            return np.asarray(self.random.random(shape) < 0.5)
        return np.asarray(self.random.uniform(-scale, scale, shape)).astype(dtype)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def shape(self, rank=None, sizes=(1, 2, 3, 5, 8, 16)):
        return [self.pick(sizes) for _ in range(rank or self.pick([1, 2, 3, 4, 4, 4, 5]))]

    def broadcast_from(self, shape):
        return [size if self.random.random() < 0.6 else 1 for size in shape]

    def check(self, ops, feeds, fetch=("y",), exact=False, noise_floor=1.0):
        """A float may be off by one step of its dtype, and by float32's errors on `noise_floor`."""
        result = self.client.run(ops, feeds, fetch, device="gpu")
        expected = self.client.run(ops, feeds, fetch, device="cpu", reference=True)
        what = f"{ops} on { {name: (x.dtype.name, x.shape) for name, x in feeds.items()} }"
        assert result.fallbacks == [], what
        for name in fetch:
            actual, wanted = result[name], expected[name]
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), what
            if wanted.dtype.type not in FLOATS:
                np.testing.assert_array_equal(actual, wanted, what)
                continue
            limits = ml_dtypes.finfo(wanted.dtype)
            relative = max(float(limits.eps), 2e-6)
            absolute = 2e-6 * noise_floor + float(limits.smallest_subnormal)
            tolerances = (0, 0) if exact else (relative, absolute)
            np.testing.assert_allclose(
                actual.astype(np.float64), wanted.astype(np.float64), *tolerances, err_msg=what
            )

    def check_refusal(self, ops, feeds, code):
        errors = []
        for options in ({"device": "gpu"}, {"device": "cpu", "reference": True}):
            with pytest.raises(opserve.Error) as caught:
                self.client.run(ops, feeds, **options)
            errors.append((caught.value.code, caught.value.message))
        assert errors[0] == errors[1]
        assert errors[0][0] == code
