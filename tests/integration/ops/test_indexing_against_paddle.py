"""The ops that pick, place, repeat and make elements, against Paddle itself."""

import numpy as np
import paddle
import paddle.nn.functional as F  # noqa: N812
import pytest

import opserve
from tests.integration.ops.paddle_cases import SEEDS, C, Case, Draw, check
from tests.support.common import Code, conv, conv_feeds, noise, refused

DTYPE_NUMBERS = {"bool": 0, "int32": 2, "int64": 3, "float32": 5, "float64": 6}


def data(d, shape):
    return (d.tensor(shape) * 4).astype(d.choice(["float32", "float64", "int32", "int64"]))


def like(d, x, shape):
    return (d.tensor(shape) * 4).astype(x.dtype)


def indices(d, shape, size, lowest=0):
    values = np.random.default_rng(d.getrandbits(32)).integers(lowest, size, shape)
    return paddle.to_tensor(np.asarray(values, d.choice(["int32", "int64"])))


def tuples(d, shape):
    """Index tuples into the leading dimensions of `shape`."""
    outer, length = d.ints(d.randint(0, 2), 1, 4), d.randint(1, len(shape))
    return paddle.stack([indices(d, outer, size).astype("int64") for size in shape[:length]], -1)


def some_axes(d, rank):
    return d.sample(range(rank), d.randint(1, rank))


def int_list(values):
    return [paddle.to_tensor([value], "int32") for value in values]


def gather(d):
    x = data(d, d.shape())
    axis = d.randrange(-x.ndim, x.ndim)
    size = x.shape[axis]
    if d.coin():
        index = indices(d, [d.randint(1, 7)], size, -size)
        expected = paddle.index_select(x, index, axis)
        return Case("index_select", {"X": x, "Index": index}, expected, {"dim": axis})
    index = indices(d, d.choice([[], [3], [4, 1]]), size, -size)
    inputs, expected = {"X": x, "Index": index}, C.gather(x, index, axis % x.ndim)
    if d.coin():
        return Case("gather", {**inputs, "Axis": int_list([axis])}, expected)
    return Case("gather", inputs, expected, {"axis": axis})


def embedding(d):
    table = d.tensor([9, d.choice([1, 5, 3000])])
    ids, padding = indices(d, d.ints(d.randint(1, 2), 1, 6), 9), d.choice([-1, 0, 4])
    expected, attrs = C.embedding(ids, table, padding, False), {"padding_idx": padding}
    if d.coin():
        return Case("lookup_table", {"Ids": ids.unsqueeze(-1), "W": table}, expected, attrs)
    return Case("lookup_table_v2", {"Ids": ids, "W": table}, expected, attrs)


def gather_nd(d):
    x = data(d, d.shape())
    index = tuples(d, x.shape)
    return Case("gather_nd", {"X": x, "Index": index}, paddle.gather_nd(x, index))


def along_axis(d, x):
    axis = d.randrange(x.ndim)
    shape = [d.randint(1, 7 if i == axis else size) for i, size in enumerate(x.shape)]
    return axis, indices(d, shape, x.shape[axis])


def take_along_axis(d):
    x = data(d, d.shape())
    axis, index = along_axis(d, x)
    expected = C.take_along_axis(x, index, axis)
    return Case("take_along_axis", {"Input": x, "Index": index}, expected, {"Axis": axis}, "Result")


def index_sample(d):
    x = data(d, d.ints(2, 1, 6))
    index = indices(d, [x.shape[0], d.randint(1, 7)], x.shape[1])
    return Case("index_sample", {"X": x, "Index": index}, paddle.index_sample(x, index))


def one_hot(d):
    depth = d.randint(1, 6)
    x = indices(d, d.shape(0), depth)
    if d.coin():
        return Case("one_hot_v2", {"X": x, "depth_tensor": int_list([depth])}, F.one_hot(x, depth))
    return Case("one_hot_v2", {"X": x}, F.one_hot(x, depth), {"depth": depth})


def scatter(d):
    x = data(d, d.shape())
    count, overwrite = d.randint(1, 6), d.coin()
    ids, updates = indices(d, [count], x.shape[0]), like(d, x, [count, *x.shape[1:]])
    inputs = {"X": x, "Ids": ids, "Updates": updates}
    return Case("scatter", inputs, C.scatter(x, ids, updates, overwrite), {"overwrite": overwrite})


def scatter_nd_add(d):
    x = data(d, d.shape())
    index = tuples(d, x.shape)
    updates = like(d, x, index.shape[:-1] + x.shape[index.shape[-1] :])
    inputs = {"X": x, "Index": index, "Updates": updates}
    return Case("scatter_nd_add", inputs, C.scatter_nd_add(x, index, updates))


def put_along_axis(d):
    x = d.tensor(d.shape())
    axis, index = along_axis(d, x)
    value = d.tensor(index.shape)
    reduce = d.choice(["assign", "add", "mul", "mean", "amax", "amin"])
    attrs = {"Axis": axis, "Reduce": reduce, "Include_self": d.coin()}
    expected = C.put_along_axis(x, index, value, *attrs.values())
    inputs = {"Input": x, "Index": index, "Value": value}
    return Case("put_along_axis", inputs, expected, attrs, "Result")


def bounds(d, rank):
    axes = sorted(some_axes(d, rank))
    steps = [d.choice([-3, -1, 1, 1, 2]) for _ in axes]
    starts = [d.randint(-7, 2) if step > 0 else d.randint(-2, 7) for step in steps]
    ends = [d.choice([-1, 3, 5, 2**31 - 1] if step > 0 else [-9, -4, -1, 0]) for step in steps]
    return axes, starts, ends, steps


def strided_slice(d):
    x = data(d, d.shape())
    axes, starts, ends, strides = bounds(d, x.ndim)
    expected = C.strided_slice(x, axes, starts, ends, strides).contiguous()
    inputs, attrs = {"Input": x}, {"axes": axes, "ends": ends, "dialect": "numpy"}
    if d.coin():
        inputs |= {"StartsTensorList": int_list(starts), "StridesTensor": paddle.to_tensor(strides)}
    else:
        attrs |= {"starts": starts, "strides": strides}
    return Case("strided_slice", inputs, expected, attrs)


def set_value(d):
    x = data(d, d.shape())
    axes, starts, ends, steps = bounds(d, x.ndim)
    decreased = axes[:1] if d.coin() else []
    if decreased:
        starts[0], steps[0] = d.randrange(x.shape[axes[0]]), 1
        ends[0] = starts[0] + 1
    inputs = {"Input": x}
    attrs = {"axes": axes, "steps": steps, "decrease_axes": decreased, "dialect": "numpy"}
    shape = C.strided_slice(x, axes, starts, ends, steps).shape
    shape = [
        d.choice([size or 1, size or 1, 1]) for i, size in enumerate(shape) if [i] != decreased
    ]
    value = like(d, x, shape[d.randint(0, 1) :])
    if d.coin():
        inputs["ValueTensor"] = value
    else:
        attrs |= {"shape": value.shape, "values": value.numpy().ravel().tolist()}
    if d.coin():
        inputs |= {"StartsTensorList": int_list(starts), "EndsTensorList": int_list(ends)}
    else:
        attrs |= {"starts": starts, "ends": ends}
    expected = C.set_value_with_tensor(x, value, starts, ends, steps, axes, decreased, [])
    return Case("set_value", inputs, expected, attrs)


def flip_and_roll(d):
    x = data(d, d.shape())
    axes = [axis - d.choice([0, x.ndim]) for axis in some_axes(d, x.ndim)]
    if d.coin():
        return Case("flip", {"X": x}, paddle.flip(x, axes), {"axis": axes})
    axes = d.choice([axes, axes, []])
    attrs = {"shifts": d.ints(len(axes) or 1, -9, 9), "axis": axes}
    return Case("roll", {"X": x}, C.roll(x, *attrs.values()), attrs)


def expand(d):
    target = d.shape()
    x = data(d, [d.choice([1, size]) for size in target[d.randint(0, len(target)) :]])
    if d.random() < 0.3:
        y = like(d, x, target)
        return Case("expand_as_v2", {"X": x, "Y": y}, paddle.expand_as(x, y))
    if x.ndim and d.coin():
        target[-1] = -1
    expected = paddle.expand(x, target).contiguous()
    if d.coin():
        return Case("expand_v2", {"X": x, "expand_shapes_tensor": int_list(target)}, expected)
    return Case("expand_v2", {"X": x}, expected, {"shape": target})


def tile(d):
    x, repeats = data(d, d.shape(0)), d.ints(d.randint(1, 4), 1, 3)
    if len(repeats) == x.ndim:
        return Case("expand", {"X": x}, paddle.tile(x, repeats), {"expand_times": repeats})
    if d.coin():
        inputs = {"X": x, "RepeatTimes": paddle.to_tensor(repeats)}
        return Case("tile", inputs, paddle.tile(x, repeats))
    return Case("tile", {"X": x}, paddle.tile(x, repeats), {"repeat_times": repeats})


def stack(d):
    shape = d.shape(0)
    pieces = [d.tensor(shape) for _ in range(d.randint(1, 3))]
    axis = d.randint(-len(shape) - 1, len(shape))
    return Case("stack", {"X": pieces}, paddle.stack(pieces, axis), {"axis": axis}, "Y")


def unstack(d):
    x = data(d, d.shape())
    axis = d.randrange(-x.ndim, x.ndim)
    if d.coin():
        return Case("unbind", {"X": x}, paddle.unbind(x, axis), {"axis": axis})
    attrs = {"axis": axis, "num": x.shape[axis]}
    return Case("unstack", {"X": x}, paddle.unstack(x, axis), attrs, "Y")


def meshgrid(d):
    lists = [d.tensor([size]) for size in d.shape(2)]
    return Case("meshgrid", {"X": lists}, paddle.meshgrid(*lists))


def pad(d):
    x = data(d, d.shape())
    attrs = {"paddings": [d.choice([0, 0, 1, 3]) for _ in range(2 * x.ndim)], "pad_value": 7.0}
    return Case("pad", {"X": x}, C.pad(x, *attrs.values()), attrs)


def pad2d(d):
    x, data_format = d.image(d.choice([1, 3, 40]))
    top, bottom, left, right = paddings = d.ints(4, 0, 5)
    mode = d.choice(["constant", "reflect", "edge"])
    sides = [left, right, top, bottom]
    expected = F.pad(x, sides, mode.replace("edge", "replicate"), 1.5, data_format)
    attrs = {"paddings": paddings, "mode": mode, "pad_value": 1.5, "data_format": data_format}
    return Case("pad2d", {"X": x}, expected, attrs)


def pad3d(d):
    x, mode = data(d, d.ints(5, 3, 5)), d.choice(["constant", "reflect", "replicate", "circular"])
    paddings = d.ints(6, 0, 2 if mode == "reflect" else 7)
    attrs = {"mode": mode, "value": -2.0, "data_format": d.choice(["NCDHW", "NDHWC"])}
    expected = C.pad3d(x, paddings, *attrs.values())
    if d.coin():
        return Case("pad3d", {"X": x, "Paddings": paddle.to_tensor(paddings)}, expected, attrs)
    return Case("pad3d", {"X": x}, expected, {**attrs, "paddings": paddings})


def triangle(d):
    x, attrs = data(d, d.shape(2)), {"diagonal": d.randint(-7, 7), "lower": d.coin()}
    expected = (paddle.tril if attrs["lower"] else paddle.triu)(x, attrs["diagonal"])
    return Case("tril_triu", {"X": x}, expected, attrs)


def from_type(d):
    x, name = data(d, d.shape(2)), d.choice(list(DTYPE_NUMBERS))
    typed = {"dtype": DTYPE_NUMBERS[name], "value": 1.0}
    batch = {**typed, "shape": [2, -1], "input_dim_idx": 1, "output_dim_idx": 1}
    rows = paddle.full([2, x.shape[1]], 1, name)
    listed = {"dtype": 3, "shape": x.shape, "int64_values": x.astype("int64").flatten().tolist()}
    return d.choice(
        [
            Case("fill_any_like", {"X": x}, paddle.full_like(x, 1, name), typed),
            Case("fill_zeros_like", {"X": x}, paddle.zeros_like(x)),
            Case("fill_constant_batch_size_like", {"Input": x}, rows, batch),
            Case("assign_value", {}, x.astype("int64"), listed),
            Case("size", {"Input": x}, paddle.numel(x)),
            Case("shape", {"Input": x}, C.shape64(x), {"dtype": 3}),
            Case("share_data", {"X": x}, paddle.assign(x)),
            Case("flatten2", {"X": x}, paddle.flatten(x, 1)),
        ]
    )


def arange(d):
    name, sign = d.choice(["int32", "int64", "float32", "float64"]), d.choice([-1, 1])
    unit = 0.25 if name.startswith("float") else 1
    start = d.randint(-9, 9)
    numbers = [start, start + sign * d.randint(0, 20), sign * d.randint(1, 4)]
    tensors = [paddle.to_tensor([number * unit], name) for number in numbers]
    inputs = dict(zip(["Start", "End", "Step"], tensors, strict=True))
    return Case("range", inputs, paddle.arange(*tensors, name))


def linspace(d):
    name = d.choice(["int32", "float32", "float64"])
    inputs = {"Start": d.tensor([1], -20, 20), "Stop": d.tensor([1], -20, 20)}
    inputs["Num"] = paddle.to_tensor([d.randint(1, 9)], "int32")
    expected = paddle.linspace(*inputs.values(), name)
    return Case("linspace", inputs, expected, {"dtype": DTYPE_NUMBERS[name]})


def eye(d):
    rows, columns, name = d.randint(1, 5), d.choice([-1, 1, 4]), d.choice(["int64", "float32"])
    attrs = {"num_rows": rows, "num_columns": columns, "dtype": DTYPE_NUMBERS[name]}
    return Case("eye", {}, paddle.eye(rows, rows if columns < 0 else columns, name), attrs)


def selection(d):
    x = data(d, d.shape())
    if d.coin():
        condition = d.choice([x > 3, x.astype("int32")])
        return Case("where_index", {"Condition": condition}, paddle.nonzero(condition))
    mask = d.tensor([d.choice([size, size, 1]) for size in x.shape]) > 0
    return Case("masked_select", {"X": x, "Mask": mask}, paddle.masked_select(x, mask), slot="Y")


DRAWS = [arange, embedding, expand, eye, flip_and_roll, from_type, gather, gather_nd, index_sample]
DRAWS += [linspace, meshgrid, one_hot, pad, pad2d, pad3d, put_along_axis, scatter, scatter_nd_add]
DRAWS += [selection, set_value, stack, strided_slice, take_along_axis, tile, triangle, unstack]


@pytest.mark.parametrize("draw", DRAWS, ids=lambda draw: draw.__name__)
def test_op_matches_paddle(client, draw):
    for seed in range(SEEDS):
        check(client, draw(Draw(seed)), constant_weights=seed % 2 == 1)


def test_gathers_large_enough_for_threads_match_paddle(client):
    x = Draw(0).tensor([3, 701, 23])
    flipped = Case("flip", {"X": x}, paddle.flip(x, [1]), {"axis": [1]})
    tiled = Case("tile", {"X": x}, paddle.tile(x, [2, 1, 2]), {"repeat_times": [2, 1, 2]})
    for case in (flipped, tiled):
        check(client, case, constant_weights=False)


def test_unique_matches_paddle(client):
    outputs = {slot: slot for slot in ("Out", "Indices", "Index", "Counts")}
    for d in map(Draw, range(SEEDS)):
        x = indices(d, d.ints(d.randint(1, 3), 1, 4), 3).astype(d.choice(["float32", "int64"]))
        axis = d.choice([None, d.randrange(x.ndim)])
        attrs = {"axis": [] if axis is None else [axis], "is_sorted": True}
        result = client.run([opserve.op("unique", {"X": "x"}, outputs, attrs)], {"x": x.numpy()})
        for name, expected in zip(outputs, paddle.unique(x, True, True, True, axis), strict=True):
            np.testing.assert_array_equal(result[name], expected.numpy(), name, strict=True)


@pytest.mark.parametrize(
    ("dialect", "start", "end", "expected"),
    [
        ("paddle2", 2, -1, [2, 1, 0]),
        ("numpy", 2, -1, []),
        ("onnx", 2, -1, []),
        ("numpy", -9, -9, []),
        ("onnx", -9, -9, [0]),
    ],
)
def test_backward_slices_follow_their_dialect(client, dialect, start, end, expected):
    attrs = {"axes": [0], "starts": [start], "ends": [end], "strides": [-1], "dialect": dialect}
    op = opserve.op("strided_slice", {"Input": "x"}, {"Out": "y"}, attrs)
    assert client.run([op], {"x": np.arange(5)})["y"].tolist() == expected


def test_a_computed_index_of_minus_one_is_the_last_entry(client):
    attrs = {"axes": [0], "starts": [-1], "ends": [0], "decrease_axis": [0]}
    op = opserve.op("slice", {"Input": "x"}, {"Out": "y"}, attrs)
    assert client.run([op], {"x": np.arange(5)})["y"] == 4


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_pad_between_convolutions_agrees_with_the_reference(either_server, mode):
    attrs = {"paddings": [0, 0, 0, 0, 1, 2, 3, -1], "mode": mode, "pad_value": 0.5}
    ops = [
        conv(out="a"),
        opserve.op("pad", {"X": "a"}, {"Out": "b"}, attrs),
        conv(x="b"),
    ]
    results = [either_server.client.run(ops, conv_feeds(50), reference=x) for x in (False, True)]
    np.testing.assert_allclose(results[0]["y"], results[1]["y"], 1e-4, 1e-4)


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("index", [4, -5, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize(
    ("op_type", "inputs", "output", "attrs"),
    [
        ("gather", {"X": "x", "Index": "i"}, "Out", {}),
        ("gather_nd", {"X": "x", "Index": "i"}, "Out", {}),
        ("lookup_table_v2", {"W": "x", "Ids": "i"}, "Out", {}),
        ("take_along_axis", {"Input": "x", "Index": "i"}, "Result", {"Axis": 0}),
        ("one_hot_v2", {"X": "i"}, "Out", {"depth": 4}),
        ("scatter", {"X": "x", "Ids": "i", "Updates": "u"}, "Out", {}),
        ("put_along_axis", {"Input": "x", "Index": "i", "Value": "u"}, "Result", {"Axis": 0}),
    ],
)
def test_an_index_outside_the_tensor_is_named(
    client, op_type, inputs, output, attrs, index, reference
):
    values = {"x": noise(4, 3), "i": np.int64([[1], [index]]), "u": noise(2, 3)}
    feeds = {name: values[name] for name in inputs.values()}
    with refused(Code.OUT_OF_RANGE, f"index {index}"):
        client.run([opserve.op(op_type, inputs, {output: "y"}, attrs)], feeds, reference=reference)
