"""Shuffle and the layout reorders: against NumPy, and every tactic against the reference."""

import numpy as np
import pytest

from tests.support.common import Code, refused, unary

DTYPES = ["float32", "float16", "int32", "int8", "uint8"]
LAYOUTS = {"plain": 1, "nhwc": 1, "nChw8c": 8, "nChw16c": 16}


def shuffled(x, axis, groups):
    axis %= x.ndim
    split = (*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])
    return x.reshape(split).swapaxes(axis, axis + 1).reshape(x.shape)


def type_text(dtype, shape):
    return f"{dtype}[{','.join(map(str, shape))}]"


@pytest.mark.parametrize("backend", ["CPU", "ONEDNN"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_shuffle_is_numpys_and_its_gradient_undoes_it(untuned_server, backend, dtype):
    random = np.random.default_rng(0)
    for rank in range(1, 7):
        shape = random.integers(1, 5, rank)
        axis = int(random.integers(-rank, rank))
        # Unequal, or taking the size of a group for their number would go unseen.
        groups, members = map(int, random.choice([2, 3, 5, 8], 2, replace=False))
        shape[axis] = groups * members
        x = random.integers(0, 127, shape).astype(dtype)
        ops = [
            unary("shuffle", "x", "y", axis=axis, group=groups),
            unary("shuffle_grad", "given", "back", axis=axis, group=groups),
        ]
        feeds = {"x": x, "given": shuffled(x, axis, groups)}
        result = untuned_server.client.run(ops, feeds, ["y", "back"], backend=backend)
        np.testing.assert_array_equal(result["y"], feeds["given"], strict=True)
        np.testing.assert_array_equal(result["back"], x, strict=True)
        assert not result.fallbacks


@pytest.mark.parametrize("op", ["shuffle", "shuffle_grad"])
def test_bad_attributes_are_refused(client, op):
    x = {"x": np.zeros((2, 6), np.float32)}
    with refused(Code.INVALID_ARGUMENT, "4 groups", "6 channels"):
        client.run([unary(op, group=4)], x)
    with refused(Code.OUT_OF_RANGE, "'axis'"):
        client.run([unary(op, axis=2)], x)
    with refused(Code.OUT_OF_RANGE, "'group'"):
        client.run([unary(op, group=0)], x)


@pytest.mark.parametrize("op", ["shuffle", "shuffle_grad"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_both_libraries_have_every_layout(client, op, dtype):
    report = client.bench(f"{op} X={dtype}[2,48,3,5] group=3")
    assert {case.status for case in report.cases} == {"PASSED"}
    assert {case.check.bound for case in report.cases} == {0}
    for library in ("onednn", "simd"):
        ids = [case.tactic for case in report.cases if case.tactic.startswith(library)]
        assert {tactic.rpartition("=")[2][:-1] for tactic in ids} == set(LAYOUTS)


def test_random_shuffles_agree_with_the_reference(client):
    random = np.random.default_rng(1)
    problems = []
    for index in range(150):
        side = 40 if index % 10 == 0 else 6
        shape = [random.integers(1, 4), random.choice([3, 8, 16]), *random.integers(1, side, 2)]
        axis = random.choice([0, 1, 1, 1, 2, 3])
        groups = random.choice([1, 2, 3, 4, 8, 17])
        shape[axis] *= groups
        dtype = random.choice([*DTYPES, "int64", "bool"])
        problems.append(f"shuffle X={type_text(dtype, shape)} axis={axis} group={groups}")
    problems += ["shuffle X=int8[2,140000] group=7", "shuffle X=float32[6,20001] axis=0 group=2"]
    report = client.bench(problems)
    assert [case for case in report.cases if case.status != "PASSED"] == []


def test_outputs_that_bypass_the_caches_agree_with_the_reference(client):
    problems = [f"shuffle X=float32[3,96,86,86] group={groups}" for groups in (2, 3)]
    report = client.bench(problems, backend="CPU")
    assert [case.status for case in report.cases] == ["PASSED"] * 8


def test_random_reorders_agree_with_the_reference(client):
    random = np.random.default_rng(2)
    problems = []
    for _ in range(150):
        layouts = random.choice(list(LAYOUTS), 2, replace=False)
        block = max(LAYOUTS[layout] for layout in layouts)
        channels = block * random.integers(1, 70 // block)
        dtype = random.choice([*DTYPES, "int64"])
        image = type_text(dtype, [random.integers(1, 3), channels, *random.integers(1, 20, 2)])
        problems.append(f"reorder X={image}:{layouts[0]} -> {image}:{layouts[1]}")
    report = client.bench(problems)
    assert [case for case in report.cases if case.status != "PASSED"] == []
    assert sum(case.tactic.startswith("simd/") for case in report.cases) == len(problems)
