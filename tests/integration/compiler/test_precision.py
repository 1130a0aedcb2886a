"""What the options `precision` and `deterministic` do to a plan, on the test device."""

import ml_dtypes
import numpy as np
import pytest

import opserve
from tests.support.common import binary, conv, conv_feeds, device_flags, noise, unary
from tests.support.harness.compare import relative_error
from tests.support.harness.server import Server

FLOATS = ["float32", "float16", "bfloat16"]
HALVES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
LOWEST = float(np.finfo(np.float32).min)
OPS = """
    attention cast clip conv2d elementwise_add elementwise_div elementwise_mul exp matmul_v2 pool2d
    reduce_mean reduce_sum relu scale sin softmax sqrt transpose2
"""


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    """tanh has no kernel for half types, and sigmoid has none at all."""
    folder = tmp_path_factory.mktemp("device")
    kernels = [{"op": op, "name": op, "dtypes": [*FLOATS, "int64"]} for op in OPS.split()]
    kernels += [
        {"op": "tanh", "name": "tanh"},
        {"op": "conv2d", "name": "atomic", "seconds": [1e-4], "deterministic": False},
    ]
    flags = device_flags(folder, kernels, kind="gpu", reduces_precision=True)
    with Server(folder, "--tuning", "blocking", *flags) as server:
        yield server.client


def run(client, ops, feeds, constants=None, precision="float16", **options):
    """Returns the error against the reference, and each kernel as "op:dtype of its result"."""
    result = client.run(
        ops, feeds, "y", constants=constants, precision=precision, profile=True, **options
    )
    expected = client.run(ops, feeds, "y", constants=constants, reference=True)["y"]
    assert result["y"].dtype == expected.dtype
    problems = [step.problem for step in result.steps if step.tactic]
    kernels = [f"{x.split()[0]}:{x.split('-> ')[-1].split('[')[0]}" for x in problems]
    return relative_error(result["y"], expected), kernels


def matmul(x="x", w="w", out="y", **attrs):
    return binary("matmul_v2", x, w, out, **attrs)


@pytest.mark.parametrize(("half", "limit"), [("float16", 1e-3), ("bfloat16", 8e-3)])
def test_casts_stand_only_at_the_edges(device, half, limit):
    ops = [
        conv(out="a", paddings=[1, 1]),
        unary("relu", "a", "b"),
        binary("elementwise_add", "b", "a", "c"),
        unary("reshape2", "c", "d", shape=[8, 64]),
        unary("softmax", "d"),
    ]
    constants = {"w": noise(8, 8, 3, 3) / 8}
    error, kernels = run(device, ops, {"x": noise(1, 8, 8, 8)}, constants, half)
    inner = [f"{op}:{half}" for op in ("cast", "conv2d", "relu", "elementwise_add", "softmax")]
    assert kernels == [*inner, "cast:float32"]
    assert limit / 20 < error < limit


@pytest.mark.parametrize("half", HALVES)
def test_weights_are_rounded_as_numpy_rounds_them(device, half):
    random = np.random.default_rng(0)
    w = np.float32(random.normal(size=500) * 2.0 ** random.integers(-26, 13, 500))
    ties = np.float32([1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 1 + 3 * 2**-8])
    w = np.concatenate([w, ties, np.float32([np.inf, -np.inf, np.nan])])[None]
    y = device.run([matmul()], {"x": np.float32([[1]])}, constants={"w": w}, precision=half)["y"]
    np.testing.assert_array_equal(y, w.astype(HALVES[half]).astype(np.float32))


def test_ops_without_a_half_kernel_stay_in_float32(device):
    ops = [matmul(out="a"), unary("tanh", "a", "b"), unary("sigmoid", "b", "c"), matmul("c")]
    error, kernels = run(device, ops, {"x": noise(4, 8)}, {"w": noise(8, 8)})
    assert kernels[1:5] == ["matmul_v2:float16", "cast:float32", "tanh:float32", "sigmoid:float32"]
    assert kernels[-2:] == ["matmul_v2:float16", "cast:float32"]
    assert error < 2e-3


SPOILT_BY_FLOAT16 = {
    "exponential": [unary("scale", "a", "b", scale=20.0), unary("exp", "b")],
    "square": [unary("scale", "a", "b", scale=1e3), binary("elementwise_mul", "b", "b")],
    "sum": [unary("scale", "a", "b", bias=3e4), unary("reduce_sum", "b", reduce_all=True)],
    "large factor": [unary("scale", "a", "b", scale=1e6), matmul("b")],
    "large constant": [binary("elementwise_mul", "a", "large", "b"), matmul("b")],
    "epsilon": [
        unary("relu", "a", "b"),
        unary("scale", "b", "c", bias=1e-12),
        binary("elementwise_div", "b", "c"),
    ],
    "epsilon as a tensor": [
        unary("relu", "a", "b"),
        binary("elementwise_add", "b", "tiny", "c"),
        binary("elementwise_div", "b", "c"),
    ],
    "whole numbers": [binary("elementwise_add", "a", "offsets", "b"), unary("sin", "b")],
    "positions": [unary("cast", "ids", "b", out_dtype=5), matmul("b", out="c"), unary("sin", "c")],
}


@pytest.mark.parametrize("name", SPOILT_BY_FLOAT16)
def test_what_float16_would_spoil_stays_in_float32(device, name):
    constants = {
        "w": np.eye(8, dtype=np.float32),
        "large": noise(8) * 1e7,
        "tiny": np.full(8, 1e-10, np.float32),
        "offsets": np.arange(4097, 4105, dtype=np.float32),
    }
    feeds = {"x": np.round(noise(4, 8) * 64) / 64, "ids": np.arange(5001, 5033).reshape(4, 8)}
    ops = [matmul(out="a"), *SPOILT_BY_FLOAT16[name]]
    read = {x for op in ops for slot in op.inputs for x in slot.arguments}
    feeds, constants = (
        {k: v for k, v in given.items() if k in read} for given in (feeds, constants)
    )
    assert run(device, ops, feeds, constants)[0] < 1e-3


def test_graph_without_products_is_left_alone(device):
    error, kernels = run(device, [unary("relu", out="a"), unary("softmax", "a")], {"x": noise(9)})
    assert (kernels, error) == (["relu:float32", "softmax:float32"], 0)


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize("constant", [False, True])
def test_mask_of_the_lowest_float_stays_finite(device, half, constant):
    ops = [
        unary("cast", "padding", "wide", out_dtype=5),
        unary("scale", "wide", "mask", scale=LOWEST),
        opserve.op("attention", {"Q": "x", "Mask": "mask"}, {"Out": "y"}, {"scale": 0.5}),
    ]
    x = {"x": noise(2, 6, 3, 2, 8)}
    for masked, limit in ((2, 2e-2), (6, np.inf)):
        padding = {"padding": np.int64(np.arange(6) < masked).reshape(1, 1, 1, 6)}
        error, kernels = run(device, ops, *((x, padding) if constant else (x | padding, {})), half)
        assert f"attention:{half}" in kernels
        assert error < limit


@pytest.mark.parametrize("seed", range(20))
def test_random_graph_keeps_its_outputs(device, seed):
    random = np.random.default_rng(seed)
    ops, names = [], ["x"]
    for number in range(10):
        a, b = random.choice(names[-3:], 2).tolist()
        out = f"v{number}"
        choices = [
            matmul(a, out=out),
            binary("elementwise_add", a, b, out),
            unary("transpose2", a, out, axis=[1, 0]),
            unary("reshape2", a, out, shape=[8, 8]),
            *(unary(op, a, out) for op in ("relu", "tanh", "sigmoid", "sin")),
        ]
        ops.append(choices[0 if number % 4 == 0 else random.integers(len(choices))])
        names.append(out)
    given = (ops, {"x": noise(8, 8, seed=seed)}, names[1::3])
    result = device.run(*given, constants={"w": noise(8, 8) / 2}, precision="float16")
    for name, expected in device.run(
        *given, constants={"w": noise(8, 8) / 2}, reference=True
    ).items():
        assert result[name].dtype == np.float32
        assert relative_error(result[name], expected) < 4e-3


def test_each_precision_is_tuned_and_cached_apart(device):
    def tune(**options):
        result = device.run([conv()], conv_feeds(5), profile=True, **options)
        return result.cache.misses, next(x.problem for x in result.steps if "conv2d" in x.problem)

    options = [{}, {"deterministic": True}, *({"precision": x} for x in ("tf32", *HALVES))]
    misses, problems = zip(*(tune(**x) for x in options), strict=True)
    assert misses == (1,) * 5
    assert [" tf32" in x for x in problems] == [False, False, True, False, False]
    assert [tune(**x) for x in options] == [(0, x) for x in problems]


def test_deterministic_excludes_the_faster_tactic_that_is_not(device):
    assert device.run([conv()], conv_feeds()).tactics == ["test/atomic"]
    assert device.run([conv()], conv_feeds(), deterministic=True).tactics == ["test/conv2d"]


def test_cpu_stays_in_float32_under_the_same_cache_keys(device):
    plain = device.run([conv()], conv_feeds(), device="cpu")
    asked = device.run(
        [conv()], conv_feeds(), device="cpu", precision="float16", deterministic=True
    )
    assert asked.cache.misses == 0
    np.testing.assert_array_equal(asked["y"], plain["y"])


@pytest.mark.parametrize(
    ("budget", "allowed"), [(1e-5, {"float32"}), (3e-3, {"float16"}), (0.05, set(HALVES))]
)
def test_error_budget_chooses_among_the_precisions(start, tmp_path, budget, allowed):
    """The product takes far longer in float32 than the casts that the half types add."""
    kernels = [
        {"op": "cast", "name": "cast", "dtypes": FLOATS, "seconds": [1e-5]},
        {"op": "matmul_v2", "name": "wide", "seconds": [0.02], "sleeps": True},
        {"op": "matmul_v2", "name": "narrow", "dtypes": list(HALVES), "seconds": [1e-4]},
    ]
    server = start(*device_flags(tmp_path, kernels, kind="gpu", reduces_precision=True))
    w, x = noise(32, 32, seed=1), noise(8, 32, seed=2)
    model = server.client.load([matmul()], constants={"w": w}, max_error=budget)
    assert model.tune({"x": noise(8, 32)}).error <= budget
    result = model.run({"x": x}, profile=True)
    assert result.device == "gpu:0"
    (product,) = [step.problem for step in result.steps if step.problem.startswith("matmul")]
    assert product.split("-> ")[-1].split("[")[0] in allowed
    assert relative_error(result["y"], x @ w) <= budget
