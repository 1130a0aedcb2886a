"""Our CUDA kernels against the reference, element by element: on the emulated GPU of
tests/unit/cuda/emulator in each layout, and on this machine's GPU if it has one."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import opserve
from tests.gpu.kernel_cases import KERNEL_CASES
from tests.gpu.machine import gpu_environment, why_no_gpu
from tests.gpu.op_checks import MODES, Target, check_case
from tests.integration.devices.gpu_comparison import FLOATS, INTEGERS, Gpu, emulator_flags
from tests.support.common import Code, binary, unary
from tests.support.harness.compare import relative_error
from tests.support.harness.server import Server

DTYPES = [*FLOATS, np.float64, *INTEGERS, np.bool_]
PADDLE_NUMBERS = dict(zip(DTYPES, [5, 4, 22, 6, 21, 20, 1, 2, 3, 0], strict=True))
ONE_OF_EACH_SIZE = [np.uint8, np.float16, np.float32, np.int64]
SPECIAL = [np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 90, -90, 1e-4, 0.1]


@pytest.fixture(scope="module", params=["plain", "nhwc", "card"])
def gpu_server(request, tmp_path_factory):
    real = request.param == "card"
    flags = [] if real else emulator_flags(request.param)
    env = gpu_environment() if real else {"CUDA_VISIBLE_DEVICES": ""}
    with Server(tmp_path_factory.mktemp("cache"), "--tuning", "off", *flags, env=env) as server:
        if reason := why_no_gpu(server.client):
            pytest.skip(reason)
        yield server, request.param


@pytest.fixture
def gpu(gpu_server):
    server, name = gpu_server
    return Gpu(server.client, np.random.default_rng(list(name.encode())))


def test_op_cases(gpu):
    for case, mode in itertools.product(KERNEL_CASES, MODES):
        if mode.precision == "float32":
            check_case(gpu.client, case, Target("gpu"), mode)


def test_images_take_the_layout_that_the_emulator_asks_for(gpu, gpu_server):
    ops = [
        unary("relu", out="a"),
        unary("pool2d", "a", "b", pooling_type="max", ksize=[2, 2]),
        unary("reduce_sum", "b", dim=[2, 3]),
    ]
    result = gpu.client.run(ops, {"x": gpu.values(np.float32, 2, 8, 5, 5)}, "y", profile=True)
    layout = "nhwc" if gpu_server[1] == "nhwc" else "plain"
    assert [x.tactic for x in result.steps if x.tactic and "reorder" not in x.tactic] == [
        f"cuda/{name}(layout={layout})" for name in ("pointwise", "pool", "reduce_sum")
    ]


UNARY_STEPS = [
    *(
        (name, {})
        for name in [
            "abs",
            "acos",
            "acosh",
            "asin",
            "asinh",
            "atan",
            "atanh",
            "ceil",
            "cos",
            "cosh",
            "erf",
            "exp",
        ]
    ),
    *(
        (name, {})
        for name in ["floor", "gelu", "hard_sigmoid", "hard_swish", "leaky_relu", "log", "log1p"]
    ),
    *(
        (name, {})
        for name in [
            "mish",
            "reciprocal",
            "relu",
            "round",
            "sigmoid",
            "sign",
            "sin",
            "sinh",
            "softplus",
        ]
    ),
    *((name, {}) for name in ["softsign", "sqrt", "swish", "tan", "tanh"]),
    ("clip", {"min": -0.5, "max": 2.0}),
    ("elu", {"alpha": 0.5}),
    ("gelu", {"approximate": True}),
    ("pow", {"factor": 2.0}),
    ("pow", {"factor": -1.5}),
    ("round", {"half_to_even": True}),
    ("scale", {"scale": 3.0, "bias": -2.0}),
]
BINARY_STEPS = [
    *(
        (f"elementwise_{x}", {})
        for x in ["add", "sub", "mul", "div", "max", "min", "pow", "floordiv", "mod"]
    ),
    ("elementwise_mod", {"fmod": True}),
]


def all_on_one_input(make, steps):
    ops = [make(name, out=f"{name}{i}", **attrs) for i, (name, attrs) in enumerate(steps)]
    return ops, [f"{name}{i}" for i, (name, _) in enumerate(steps)]


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_float_step(gpu, dtype):
    x = np.concatenate([np.array(SPECIAL, dtype), gpu.values(dtype, 43)])
    ops, fetch = all_on_one_input(unary, UNARY_STEPS)
    # Whole packs have a kernel of their own.
    for length in (56, 59):
        gpu.check(ops, {"x": x[:length]}, fetch, noise_floor=0.2)
    ops, fetch = all_on_one_input(binary, BINARY_STEPS)
    gpu.check(ops, {"x": x[:, None], "w": x}, fetch, noise_floor=0)
    prelu = opserve.op("prelu", {"X": "x", "Alpha": "w"}, {"Out": "y"}, {"mode": "channel"})
    gpu.check([prelu], {"x": gpu.values(dtype, 2, 8, 3, 3), "w": gpu.values(dtype, 8)})


@pytest.mark.parametrize("dtype", INTEGERS)
def test_every_integer_step(gpu, dtype):
    limits = np.iinfo(dtype)
    x = np.concatenate([np.array([limits.min, limits.max], dtype), gpu.values(dtype, 40)])
    steps = [("abs", {}), ("sign", {}), ("relu", {}), ("pow", {"factor": 3.0}), ("floor", {})]
    steps += [("clip", {"min": 1.0, "max": 90.0}), ("scale", {"scale": 3.0, "bias": 7.0})]
    ops, fetch = all_on_one_input(unary, steps)
    gpu.check(ops, {"x": x}, fetch)
    ops, fetch = all_on_one_input(binary, BINARY_STEPS)
    feeds = {"x": x[:, None], "w": x[x != 0]}
    gpu.check(ops, feeds, fetch)
    # The product wraps before it is divided.
    gpu.check([binary("elementwise_mul", out="a"), binary("elementwise_div", "a")], feeds)


@pytest.mark.parametrize("name", ["div", "floordiv", "mod"])
def test_integer_division_by_zero_is_the_cpus_error(gpu, name):
    ops = [binary(f"elementwise_{name}")]
    gpu.check_refusal(ops, {"x": np.arange(9), "w": np.arange(9) - 4}, Code.INVALID_ARGUMENT)
    gpu.check(ops, {"x": np.arange(9), "w": np.arange(9) + 4})


def test_chains_broadcast_and_give_what_their_steps_give(gpu):
    for _ in range(40):
        dtype, shape = gpu.pick(FLOATS), gpu.shape()
        feeds, ops = {"v0": gpu.values(dtype, *gpu.broadcast_from(shape))}, []
        for i in range(gpu.pick([1, 2, 3, 8])):
            feeds[f"w{i}"] = gpu.values(dtype, *gpu.broadcast_from(shape))
            sides = gpu.pick([(f"v{i}", f"w{i}"), (f"w{i}", f"v{i}")])
            name = gpu.pick(["sub", "mul", "max"])
            ops.append(binary(f"elementwise_{name}", *sides, out=f"v{i + 1}"))
        gpu.check(ops, feeds, [f"v{len(ops)}"], exact=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_casts(gpu, dtype):
    x = gpu.values(dtype, 1, 3, 7, 3, scale=300)
    if dtype in (*FLOATS, np.float64):
        with np.errstate(over="ignore"):
            large = [2.0**31, -(2.0**31), 2.0**63, 1e30, 65519.9, 1e-7, 1 + 2**-11 + 2**-40]
            x.flat[: len(SPECIAL) + len(large)] = np.array(SPECIAL + large).astype(dtype)
    steps = [("cast", {"out_dtype": number}) for number in PADDLE_NUMBERS.values()]
    ops, fetch = all_on_one_input(unary, steps)
    gpu.check(ops, {"x": x}, fetch, exact=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_comparisons_bits_and_where(gpu, dtype):
    names = [
        "equal",
        "not_equal",
        "less_than",
        "less_equal",
        "greater_than",
        "greater_equal",
        "logical_xor",
    ]
    steps = [(name, {}) for name in names]
    if dtype in (*INTEGERS, np.bool_):
        steps += [(f"bitwise_{name}", {}) for name in ("and", "or", "xor")]
    if dtype in INTEGERS:
        steps += [("bitwise_left_shift", {}), ("bitwise_right_shift", {})]
        steps += [("bitwise_right_shift", {"is_arithmetic": False})]
    ops, fetch = all_on_one_input(binary, steps)
    ops.append(opserve.op("where", {"Condition": "c", "X": "x", "Y": "w"}, {"Out": "y"}))
    for shape in ([2, 8, 3, 16], gpu.shape(), gpu.shape()):
        feeds = {x: gpu.values(dtype, *gpu.broadcast_from(shape)) for x in "xw"}
        if dtype in FLOATS:
            feeds["x"].flat[0], feeds["w"].flat[0] = np.nan, feeds["x"].flat[-1]
        feeds["c"] = gpu.values(np.bool_, *gpu.broadcast_from(shape))
        gpu.check(ops, feeds, [*fetch, "y"], exact=True)


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
def test_transposes_slices_and_repeats(gpu, dtype):
    shapes = [[70, 130], [2, 64, 3, 17], [33, 2, 65], *(gpu.shape() for _ in range(6))]
    for shape in shapes:
        axes = list(range(len(shape)))
        steps = [gpu.pick([1, 1, 2, -1]) for _ in shape]
        starts = [
            gpu.pick([0, size // 2]) if step > 0 else size - 1
            for size, step in zip(shape, steps, strict=True)
        ]
        ends = [999 if step > 0 else -999 for step in steps]
        bounds = {"axes": axes, "starts": starts, "ends": ends, "strides": steps}
        ops = [
            unary("transpose2", out="a", axis=gpu.random.permutation(axes).tolist()),
            unary("transpose2", out="b", axis=axes[::-1]),
            opserve.op("strided_slice", {"Input": "x"}, {"Out": "c"}, bounds),
            unary("tile", out="d", repeat_times=[gpu.pick([1, 2]) for _ in shape[:3]]),
            unary("expand_v2", out="e", shape=[2] + [8 if x == 1 else x for x in shape]),
        ]
        gpu.check(ops, {"x": gpu.values(dtype, *shape)}, list("abcde"), exact=True)


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
def test_shuffles(gpu, dtype):
    for shape, axis, group in [([2, 6, 4, 4], 1, 2), ([1, 320, 2, 3], 1, 16), ([3, 2, 6, 5], 2, 3)]:
        ops = [unary("shuffle", axis=axis, group=group)]
        gpu.check(ops, {"x": gpu.values(dtype, *shape)}, exact=True)


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
def test_split_and_concat(gpu, dtype):
    for axis, count in [(0, 2), (1, 3), (1, 37), (2, 2), (3, 17)]:
        sections = gpu.shape(count, gpu.pick([(1, 2, 3), (16, 32)]))
        shape = gpu.shape(4, (2, 3, 4))
        shape[axis] = sum(sections)
        pieces = [f"p{i}" for i in range(count)]
        ops = [
            unary("split", out=pieces, axis=axis, sections=sections),
            unary("concat", pieces[::-1], axis=axis),
        ]
        gpu.check(ops, {"x": gpu.values(dtype, *shape)}, [*pieces, "y"], exact=True)


def lookup(name, **attrs):
    slots = {
        "lookup_table_v2": ("W", "Ids", "Out"),
        "take_along_axis": ("Input", "Index", "Result"),
    }
    table, index, out = slots.get(name, ("X", "Index", "Out"))
    return [opserve.op(name, {table: "x", index: "i"}, {out: "y"}, attrs)]


# The op, the table's shape, the indices' shape, and the lowest index and the limit of each.
LOOKUPS = [
    (lookup("take", axis=1), (3, 7, 16), (2, 5), -7, 7),
    (lookup("take", axis=2), (3, 2, 9), (11,), -9, 9),
    (lookup("lookup_table_v2", padding_idx=2), (6, 12), (4, 9), 0, 6),
    (lookup("gather_nd"), (4, 6), (2, 1, 5, 2), [-4, -6], [4, 6]),
    (lookup("gather_nd", batch_dims=1), (3, 5, 2, 8), (3, 4, 2), [-5, -2], [5, 2]),
    (lookup("take_along_axis", Axis=1), (3, 6, 4), (2, 9, 4), -6, 6),
]


@pytest.mark.parametrize(("ops", "table", "shape", "lowest", "limit"), LOOKUPS)
def test_lookups_and_their_first_bad_index(gpu, ops, table, shape, lowest, limit):
    for dtype, index_type in zip(ONE_OF_EACH_SIZE, [np.int32, np.int64] * 2, strict=True):
        index = gpu.random.integers(lowest, limit, shape, index_type)
        feeds = {"x": gpu.values(dtype, *table), "i": index}
        gpu.check(ops, feeds, exact=True)
        bad = index.copy()
        first = gpu.pick([2, 3])
        bad.flat[first] = np.broadcast_to(gpu.pick([limit, np.subtract(lowest, 1)]), shape).flat[
            first
        ]
        bad.flat[-1] = np.iinfo(index_type).max
        gpu.check_refusal(ops, feeds | {"i": bad}, Code.OUT_OF_RANGE)


# Teams of 1 to 512, with and without packs, along and across rows, and in two launches.
REDUCED = [
    ([7, 3], [1]),
    ([5, 128], [1]),
    ([3, 1031], [1]),
    ([2, 49, 24], [1]),
    ([300, 5], [0]),
    ([2, 8, 7, 7], [2, 3]),
    ([2, 3, 8, 9], [2, 3]),
    ([4, 3, 5, 2], [0, 2]),
    ([140000], [0]),
    ([17000, 8], [0]),
    ([16411, 3], [0]),
]


@pytest.mark.parametrize("dtype", [*FLOATS, np.uint8, np.int64])
def test_reductions(gpu, dtype):
    for shape, axes in REDUCED:
        x = gpu.values(dtype, *shape)
        length = np.prod(np.take(shape, axes))
        names = ["reduce_sum", "reduce_mean", "reduce_max"] if x.size < 9999 else ["reduce_mean"]
        names += ["reduce_min"] + ["reduce_prod"] * int(length < 9)
        ops, fetch = all_on_one_input(unary, [(name, {"dim": axes}) for name in names])
        gpu.check(ops, {"x": x}, fetch, noise_floor=np.sqrt(length) if x.size < 9999 else 0.01)


@pytest.mark.parametrize("dtype", [*FLOATS, np.int8, np.int64])
def test_extremes_positions_and_running_totals(gpu, dtype):
    for shape, axis in [([6, 5], 1), ([5, 700], 1), ([2, 70, 3], 1)]:
        # Small whole numbers tie often, and add up exactly.
        x = gpu.random.integers(-3, 4, shape).astype(dtype)
        if dtype in FLOATS:
            x[0, [1, -1]], x[1, 2], x[-1, 3] = np.nan, np.inf, -0.0
        steps = [("reduce_max", {"dim": [axis]}), ("reduce_min", {"dim": [axis]})]
        for name, flag in itertools.product(["arg_max", "arg_min"], [False, True]):
            steps.append((name, {"axis": axis, "select_last_index": flag}))
        for exclusive, reverse in itertools.product([False, True], repeat=2):
            steps.append(("cumsum", {"axis": axis, "exclusive": exclusive, "reverse": reverse}))
        ops, fetch = all_on_one_input(unary, [*steps, ("cumprod", {"dim": 0})])
        gpu.check(ops, {"x": x}, fetch, exact=True)
    ops = [unary("reduce_any", out="a", dim=[1]), unary("reduce_all", out="b", dim=[0])]
    gpu.check(ops, {"x": gpu.values(np.bool_, 3, 4)}, ["a", "b"])


# Lines that fit a part of a warp, a warp, a block, and no block's registers.
LINES = [[5, 3], [5, 24], [5, 77], [4, 768], [512, 72], [4, 1029], [4, 4104], [4, 4099], [4, 16400]]


@pytest.mark.parametrize("dtype", FLOATS)
def test_softmax(gpu, dtype):
    for shape in [*LINES, [4, 16, 5, 3], [4, 9, 2050]]:
        x = gpu.values(dtype, *shape, scale=8)
        x[0, 1], x[1, 0], x[2] = np.nan, -np.inf, -np.inf
        gpu.check([unary("softmax", axis=1)], {"x": x}, noise_floor=0)
        gpu.check([unary("log_softmax", axis=1)], {"x": x})


@pytest.mark.parametrize("dtype", FLOATS)
def test_layer_norm(gpu, dtype):
    for shape, slots in zip(LINES, itertools.cycle([["Scale", "Bias"], ["Bias"], ["Scale"]])):
        feeds = {"X": gpu.values(dtype, *shape) + dtype(20)}
        feeds |= {x: gpu.values(gpu.pick([dtype, np.float32]), shape[1]) for x in slots}
        op = opserve.op("layer_norm", {x: x for x in feeds}, {"Y": "y"}, {"begin_norm_axis": 1})
        gpu.check([op], feeds, noise_floor=20)


@pytest.mark.parametrize("dtype", FLOATS)
def test_pools(gpu, dtype):
    windows = [
        {"ksize": [3, 3], "strides": [2, 2], "paddings": [1, 1]},
        {"ksize": [2, 5], "strides": [3, 1], "paddings": [1, 2], "exclusive": False},
        {"ksize": [3, 2], "strides": [2, 2], "ceil_mode": True},
        {"ksize": [1, 1], "paddings": [2, 0]},
        {"ksize": [4, 3], "adaptive": True},
        {"ksize": [10, 7]},
        {"ksize": [12, 9], "paddings": [1, 1], "exclusive": False},
        {"global_pooling": True},
    ]
    steps = [("pool2d", x | {"pooling_type": kind}) for x in windows for kind in ("max", "avg")]
    ops, fetch = all_on_one_input(unary, steps)
    for channels in (3, 16):
        x = gpu.values(dtype, 2, channels, 10, 7)
        x[0, 0, 4, 4], x[1, 1, :5] = np.nan, -np.inf
        gpu.check(ops, {"x": x}, fetch)


@pytest.mark.parametrize("dtype", [*FLOATS, np.uint8, np.int64])
def test_resizes(gpu, dtype):
    steps = [("resize", {"scales": [1.0, 1.0, 2.0, 0.6]})]
    if dtype in FLOATS:
        steps.append(("resize", {"scales": [1.0, 1.0, 1.5, 2.0], "mode": "linear"}))
    for name, corners in itertools.product(["nearest", "bilinear"], [False, True]):
        if name == "nearest" or dtype is not np.int64:
            size = {"out_h": 9, "out_w": 3, "align_corners": corners, "align_mode": 0}
            steps.append((f"{name}_interp_v2", size))
    ops, fetch = all_on_one_input(unary, steps)
    for channels in (3, 8):
        gpu.check(ops, {"x": gpu.values(dtype, 2, channels, 5, 7)}, fetch, noise_floor=3)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("zero_nan_rows", [False, True])
def test_attention(gpu, dtype, zero_nan_rows):
    def check(feeds):
        attrs = {"scale": 0.2, "zero_nan_rows": zero_nan_rows}
        op = opserve.op("attention", {x: x for x in feeds}, {"Out": "y"}, attrs)
        gpu.check([op], feeds, noise_floor=8)

    check({"Q": gpu.values(dtype, 2, 40, 3, 2, 16)})
    for queries, keys, depth, value_depth in [(33, 70, 64, 64), (5, 130, 70, 67), (4, 1, 3, 2)]:
        feeds = {
            "Q": gpu.values(dtype, 2, queries, 2, depth),
            "K": gpu.values(dtype, 2, keys, 2, depth),
            "V": gpu.values(dtype, 2, keys, 2, value_depth),
        }
        mask = gpu.values(dtype, 2, 1, queries, keys)
        # Every key, a whole tile of keys, a NaN, and a mask so low that the scores vanish in it.
        mask[0, 0, 0], mask[0, 0, 1, :64], mask[0, 0, 2, -1] = -np.inf, -np.inf, np.nan
        mask[1, 0, 3] = ml_dtypes.finfo(dtype).min if dtype is not np.float16 else -20
        check(feeds | {"Mask": mask})
        check(feeds | {"Mask": gpu.values(dtype, 2, 1, 1)})
        keep = (gpu.values(dtype, 2, 1, queries, keys) > 0).astype(dtype)
        keep[..., 0], feeds["K"][:, 0], feeds["V"][0, -1, 1, 1] = 0, np.nan, np.nan
        check(feeds | {"Mask": mask, "Keep": keep})


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(1, 70), (40, 130), (5, 3)])
def test_attention_with_grouped_heads_and_hidden_keys(gpu, causal, queries, keys):
    feeds = {name: gpu.values(np.float32, keys, 3, 2, 8) for name in "KV"}
    feeds |= {
        "Q": gpu.values(np.float32, 3, queries, 4, 8),
        "Lengths": np.int32([999, keys - 2, 0]),
    }
    feeds["K"][-1, 1], feeds["V"][-1, :, 0, 0] = np.nan, np.nan
    attrs = {"scale": 0.2, "kv_order": "sbhd", "causal": causal}
    gpu.check(
        [opserve.op("attention", {x: x for x in feeds}, {"Out": "y"}, attrs)], feeds, noise_floor=8
    )


@pytest.mark.parametrize("name", ["small", "shufflenet"])
def test_whole_model_gives_paddles_output(gpu, exported, name):
    model = gpu.client.load(exported / name, device="gpu")
    feeds = {"x": np.load(exported / name / "input.npy")}
    result = model.run(feeds, profile=True)
    (output,) = result.values()
    assert relative_error(output, np.load(exported / name / "expected.npy")) < 1e-5
    others = [x.problem for x in result.steps if x.tactic and not x.tactic.startswith("cuda/")]
    assert [x for x in others if not x.startswith(("conv", "matmul"))] == []
