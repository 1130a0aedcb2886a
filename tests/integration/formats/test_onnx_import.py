"""What the ONNX importer does around the ops: weights, bodies, functions and refusals."""

import re
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import opserve
from opserve._proto import message
from opserve._upload import load_requests
from tests.support.common import SANITIZED, Code, noise, raw_call, refused

DTYPES = [
    *map(np.dtype, ["f4", "f8", "f2", "i1", "u1", "i2", "i4", "i8", "?"]),
    np.dtype(ml_dtypes.bfloat16),
]


def parse(text, opset=17, **initializers):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in initializers.items())
    return model


def function(text):
    return f'<domain: "local", opset_import: ["": 17, "local": 1]> {text}'


def weighted(weight):
    """A model whose output is the initializer "w"."""
    model = parse("g () => (y) { y = Identity(w) }")
    model.graph.initializer.append(weight)
    return model


def external(location, **place):
    weight = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[4], data_location="EXTERNAL")
    for key, value in {"location": location, **place}.items():
        weight.external_data.add(key=key, value=str(value))
    return weighted(weight)


def upload(client, files):
    """Sends files, by name, whatever the model says of them."""
    header = message("LoadHeader", files=[{"name": k, "size": len(v)} for k, v in files.items()])
    parts = [np.frombuffer(content, np.uint8) for content in files.values()]
    response = raw_call(client, "Load", load_requests(header, parts))
    return client.model(response.model.handle)


@pytest.fixture
def load(untuned_server):
    def load(model, files=None):
        content = model if isinstance(model, bytes) else model.SerializeToString()
        return upload(untuned_server.client, {"model.onnx": content, **(files or {})})

    return load


@pytest.fixture
def agree(load):
    def agree(model, **feeds):
        feeds = {name: np.asarray(value) for name, value in feeds.items()}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
        result = load(model).run(feeds)
        for output, value in zip(model.graph.output, expected, strict=True):
            np.testing.assert_allclose(result[output.name], value, 1e-5, 1e-6, strict=True)

    return agree


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3), (40, 50)], ids=str)
@pytest.mark.parametrize("raw", [False, True])
def test_initializers_in_every_encoding(load, dtype, shape, raw):
    values = np.asarray(np.asarray(noise(*shape) * 3).astype("i1" if dtype.kind in "ub" else "f4"))
    values = values.astype(dtype)
    number = helper.np_dtype_to_tensor_dtype(dtype)
    weight = helper.make_tensor("w", number, shape, values.tobytes() if raw else values, raw)
    result = load(weighted(weight)).run()["y"]
    assert (result.dtype, result.shape, result.tobytes()) == (dtype, shape, values.tobytes())


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializer(load, indices):
    model = parse("g () => (y) { y = Identity(w) }")
    values = numpy_helper.from_array(np.float32([7, 9]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    model.graph.sparse_initializer.append(sparse)
    assert load(model).run()["y"].tolist() == [[0, 7, 0], [0, 0, 9]]
    model.graph.sparse_initializer[0].dims[0] = 1
    with refused(Code.OUT_OF_RANGE, "'w'", "outside float32[1,3]"):
        load(model)


def test_initializer_of_the_wrong_size(load):
    with refused(Code.INVALID_ARGUMENT, "'w'", "8 bytes", "float32[3]"):
        load(weighted(TensorProto(name="w", data_type=1, dims=[3], float_data=[1, 2])))


def test_an_input_with_an_initializer_is_optional(load, agree):
    model = parse("g (float[3] x, float[3] w) => (float[3] y) { y = Add(x, w) }", w=noise(3))
    assert [value.name for value in load(model).inputs] == ["x"]
    agree(model, x=noise(3, seed=1))
    agree(model, x=noise(3, seed=1), w=noise(3, seed=2))


def test_declared_types(load):
    model = load(parse("g (int32[N, 3] x) => (y) { y = Identity(x) }"))
    assert (model.inputs[0].dtype, model.inputs[0].shape) == ("int32", (-1, 3))
    with refused(Code.INVALID_ARGUMENT, "float32[2,3]", "int32[-1,3]"):
        model.run({"x": noise(2, 3)})


def test_external_data(load):
    data = noise(8)
    for location, place, expected in [
        ("sub/w.bin", {}, data[:4]),
        ("./sub/../sub/w.bin", {"offset": 12, "length": 16}, data[3:7]),
    ]:
        model = load(external(location, **place), {"sub/w.bin": data.tobytes()})
        np.testing.assert_array_equal(model.run()["y"], expected)


@pytest.mark.parametrize(
    ("location", "place", "cause"),
    [
        ("other.bin", {}, "'other.bin' is missing"),
        ("../w.bin", {}, "outside the model's folder"),
        ("/w.bin", {}, "outside the model's folder"),
        ("w.bin", {"offset": 20}, "truncated"),
        ("w.bin", {"offset": 2**64 - 1}, "truncated"),
        ("w.bin", {"offset": -1}, "offset"),
        ("w.bin", {"length": 12}, "takes 16 bytes"),
    ],
)
def test_bad_external_data(load, location, place, cause):
    with refused(Code.INVALID_ARGUMENT, "initializer 'w'", cause):
        load(external(location, **place), {"w.bin": bytes(32)})


def test_the_handle_covers_the_names_of_external_files_and_the_format(load, untuned_server):
    model, ones, zeros = external("a"), np.ones(4, "f4").tobytes(), bytes(16)
    assert load(model, {"a": ones, "b": zeros}).run()["y"].all()
    assert not load(model, {"b": ones, "a": zeros}).run()["y"].any()
    content = weighted(numpy_helper.from_array(noise(2), "w")).SerializeToString()
    assert upload(untuned_server.client, {"OTHER.ONNX": content}).handle == load(content).handle
    with refused(Code.INVALID_ARGUMENT, "Paddle"):
        upload(untuned_server.client, {"model.pdmodel": content})


def test_damaged_files_are_explained(load):
    pointer = b"version https://git-lfs.github.com/spec/v1\n"
    with refused(Code.INVALID_ARGUMENT, "'model.onnx' is a Git LFS pointer"):
        load(pointer)
    with refused(Code.INVALID_ARGUMENT, "'w.bin' is a Git LFS pointer"):
        load(external("w.bin"), {"w.bin": pointer})
    whole = weighted(numpy_helper.from_array(noise(1000), "w")).SerializeToString()
    for size in (0, 1, 100, len(whole) // 2, len(whole) - 1):
        with refused(Code.INVALID_ARGUMENT, "'model.onnx' is not an ONNX model, or is truncated"):
            load(whole[:size])


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Identity(z)", "its input 'z'"),
        ("z = Identity(x)", "the output 'y'"),
        ("y = Identity(x) y = Identity(x)", "'y' is defined twice"),
        ("y = Cast(x)", "to"),
        ('y = Cast<to = "float">(x)', "to"),
        ("y = CastLike(x)", "input"),
    ],
)
def test_invalid_graphs(load, nodes, cause):
    with refused(Code.INVALID_ARGUMENT, cause):
        load(parse(f"g (float[2] x) => (y) {{ {nodes} }}"))


def test_one_message_lists_all_that_is_unsupported(load):
    model = parse("""g (float[2] x, string[1] s, seq(float[2]) q, optional(bool) o, bool c) => (y) {
        a = Frobnicate(x)
        b = Frobnicate(a)
        d = acme.Widget(b)
        e = Cast<to = 14>(d)
        y = If(c) <then_branch = t () => (r) { r = Inner(e) }, else_branch = f () => (x) {}>
    }""")
    with refused(
        Code.UNIMPLEMENTED,
        "op 'Frobnicate' (2 times)",
        "op 'acme.Widget'",
        "op 'Inner'",
        "op 'Cast': dtype complex64",
        "dtype string",
        "type sequence",
        "type optional",
    ):
        load(model)


def test_opsets(load):
    cast = "g (float[2] x) => (y) { y = Cast<to = 6>(x) }"
    assert load(parse(cast, 6)).run({"x": np.float32([1.5, 2])})["y"].tolist() == [1, 2]
    with refused(Code.UNIMPLEMENTED, "op 'Dropout': opset 6"):
        load(parse("g (float[2] x) => (y) { y = Dropout(x) }", 6))
    with refused(Code.UNIMPLEMENTED, "opset 1000"):
        load(parse(cast, 1000))


BRANCHES = """g (bool c, bool d, float[N] x) => (float[N] y, float[N] z) {
    twice = Add(x, x)
    y, z = If(c) <
        then_branch = a () => (float[N] p, float[N] q) { p = Mul(twice, w) q = Identity(x) },
        else_branch = b () => (float[N] r, float[N] s) <float k = {3}> {
            r = If(d) <
                then_branch = e () => (float[N] t) { t = Mul(twice, k) },
                else_branch = f () => (float[N] u) { u = Sub(x, w) }>
            s = Add(r, k)
        }>
}"""

LOOP = """g (int64 n, bool c, float[2] x) => (float[2] total, int64[K, 2] steps) {
    limit = Constant<value_int = 3>()
    total, steps = Loop(%s, x) <body = b (int64 i, bool go, float[2] sum)
                                         => (bool more, float[2] next, int64[2] step) {
        more = Less(i, limit)
        next = Add(sum, x)
        ones = Constant<value_ints = [1, 2]>()
        step = Mul(i, ones)
    }>
}"""

SCAN = """
g (float[2] s, float[2, N] a, float[N, 2] b) => (float[2] t, float[2, N] u, float[N, 2] v) {
    t, u, v = Scan(s, a, b) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
        scan_input_directions = [0, 1], scan_output_axes = [1, 0], scan_output_directions = [1, 0],
        body = b (float[2] old, float[2] p, float[2] q) => (float[2] new, float[2] m, float[2] n) {
            m = Mul(old, p)
            new = Add(m, q)
            n = Sub(new, s)
        }>
}"""

FUNCTIONS = (
    """g (float[N] x) => (float[N] y, float[N] z) {
        y = local.Twice<k = 3.0>(x)
        z = local.Scale(y)
    }"""
    + function("""Scale <k: float = 0.5> (x) => (y) {
        t = Constant<value_float: float = @k>()
        y = Mul(x, t)
    }""")
    + function("Twice <k> (x) => (y) { t = local.Scale<k: float = @k>(x) y = local.Scale(t) }")
)


@pytest.mark.parametrize("c", [False, True])
@pytest.mark.parametrize("d", [False, True])
def test_nested_branches(agree, c, d):
    agree(parse(BRANCHES, w=noise(1)), c=c, d=d, x=noise(5))


@pytest.mark.parametrize("limits", ["n, c", 'n, ""', '"", c'])
@pytest.mark.parametrize(("n", "c"), [(2, True), (9, True), (0, True), (2, False)])
def test_loop(agree, limits, n, c):
    agree(parse(LOOP % limits), n=n, c=c, x=noise(2))


def test_scan(agree, load):
    for length in (1, 5):
        agree(parse(SCAN), s=noise(2), a=noise(2, length, seed=1), b=noise(length, 2, seed=2))
    with refused(Code.INVALID_ARGUMENT, "[3,2]", "[4,2]"):
        load(parse(SCAN)).run({"s": noise(2), "a": noise(2, 3), "b": noise(4, 2)})


def test_local_functions(agree):
    agree(parse(FUNCTIONS), x=noise(4))


def test_a_function_that_needs_the_types_of_computed_inputs(agree):
    text = """g (double[B, 4, 8] x, float[8] w) => (float[B, 4, 8] y) {
        narrow = Cast<to = 1>(x)
        sum = Add(narrow, w)
        y = RMSNormalization(sum, w)
    }"""
    agree(parse(text, 23), x=noise(2, 4, 8, dtype="f8"), w=noise(8))


def test_inference_survives_an_axis_that_libonnx_does_not_check(load):
    text = """g (float[2, 3] x, float[3] w) => (y) {
        n, mean = LayerNormalization<axis = 2147483648>(x, w)
        y = RMSNormalization(n, w)
    }"""
    with refused(Code.OUT_OF_RANGE):
        load(parse(text, 23)).run({"x": noise(2, 3), "w": noise(3)})


def test_an_attribute_that_no_converter_reads_is_refused(load):
    text = """g (float[1, 2] x, float[2] w) => (y) {
        y = BatchNormalization<training_mode = %d>(x, w, w, w, w)
    }"""
    load(parse(text % 0))
    with refused(Code.UNIMPLEMENTED, "op 'BatchNormalization': attribute 'training_mode'"):
        load(parse(text % 1))


def test_functions_without_end_are_refused(load):
    main = "g (float[2] x) => (y) { y = local.F0(x) }"
    with refused(Code.RESOURCE_EXHAUSTED, "--max-nesting"):
        load(parse(main + function("F0 (x) => (y) { y = local.F0(x) }")))
    doubling = "F{0} (x) => (y) {{ t = local.F{1}(x) y = local.F{1}(t) }}"
    functions = [function(doubling.format(i, i + 1)) for i in range(20)]
    with refused(Code.RESOURCE_EXHAUSTED, "too many nodes"):
        load(parse(main + "".join(functions) + function("F20 (x) => (y) { y = Identity(x) }")))


def test_a_changed_byte_never_crashes_the_server(load):
    rng = np.random.default_rng(0)
    codes = set()
    for model in (parse(BRANCHES, w=noise(200)), *map(parse, (LOOP % "n, c", SCAN, FUNCTIONS))):
        for _ in range(250):
            content = bytearray(model.SerializeToString())
            content[rng.integers(len(content))] = rng.integers(256)
            try:
                load(bytes(content)).unload()
            except opserve.Error as error:
                codes.add(error.code)
    assert Code.INVALID_ARGUMENT in codes
    assert codes <= {Code.INVALID_ARGUMENT, Code.OUT_OF_RANGE, Code.UNIMPLEMENTED}


@pytest.mark.skipif(SANITIZED, reason="a sanitizer holds on to freed memory")
@pytest.mark.parametrize("raw", [False, True])
def test_loading_takes_twice_the_size_of_the_file(start, raw):
    server = start("--tuning", "off")

    def peak():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10

    def content(count):
        weight = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[count])
        # A packed float_data is laid out as raw_data is, under another tag.
        data = TensorProto(raw_data=bytes(4 * count)).SerializeToString()
        weight.MergeFromString(data if raw else b"\x22" + data[1:])
        return weighted(weight).SerializeToString()

    upload(server.client, {"small.onnx": content(1 << 20)})
    before, large = peak(), content(1 << 25)
    upload(server.client, {"large.onnx": large})
    assert peak() - before < 2.2 * len(large)


def test_loading_time_is_linear_in_the_nodes(load):
    def seconds(count):
        nodes = " ".join(f"v{i + 1} = Cast<to = {(1, 11)[i % 2]}>(v{i})" for i in range(count))
        model = parse(f"g (float[2] v0) => (v{count}) {{ {nodes} }}")
        begin = time.monotonic()
        load(model).unload()
        return time.monotonic() - begin

    # Quadratic work would take 400 times as long.
    assert min(seconds(40_000) for _ in range(2)) < 100 * seconds(2_000)
