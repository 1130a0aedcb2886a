"""Small inputs that would crash a parser or exhaust its memory. Most are too large for fuzzing."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper

import opserve
from tests.support.common import Code, noise, refused
from tests.support.onnx_cases import run_both


@pytest.fixture
def client(untuned_server):
    return untuned_server.client


def save_onnx(folder, text, opset=23):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    onnx.save(onnx.parser.parse_model(header + text), folder / "model.onnx")
    return folder / "model.onnx"


def save_pir(folder, ops):
    program = {"regions": [{"blocks": [{"args": [], "ops": ops}]}]}
    (folder / "inference.json").write_text(json.dumps({"base_code": {}, "program": program}))
    return folder / "inference.json"


def pir_op(name, operands, *results, attrs=()):
    outputs = [{"%": result, "TT": {"#": ""}} for result in results]
    return {"#": name, "I": [{"%": x} for x in operands], "O": outputs, "A": list(attrs)}


PIR_INPUT = pir_op("1.data", [], 1, attrs=[{"N": "name", "AT": {"#": "0.a_str", "D": "x"}}])


def test_paddle3_lists_that_double(client, tmp_path):
    lists = [pir_op("0.combine", [i, i], i + 1) for i in range(1, 60)]
    with refused(Code.INVALID_ARGUMENT, "read too often"):
        client.load(save_pir(tmp_path, [PIR_INPUT, *lists]))


def test_paddle3_value_defined_twice(client, tmp_path):
    with refused(Code.INVALID_ARGUMENT, "value 2 is defined twice"):
        client.load(save_pir(tmp_path, [PIR_INPUT, pir_op("1.topk", [1], 2, 2)]))


def test_paddle3_float_in_place_of_an_integer(client, tmp_path):
    with refused(Code.INVALID_ARGUMENT, "not a Paddle program"):
        client.load(save_pir(tmp_path, [PIR_INPUT, pir_op("1.relu", [1e300], 2)]))


@pytest.mark.parametrize("copied", ["attribute", "name"])
def test_onnx_function_that_copies_its_argument_without_end(client, tmp_path, copied):
    uses = " ".join(f"t{i} = Transpose<perm: ints = @k>(x)" for i in range(5000))
    text = f"""g (float[2] x) => (y) {{ y = local.F<k = [0]>(x) }}
        <domain: "local", opset_import: ["": 23]> F <k> (x) => (t0) {{ {uses} }}"""
    model = onnx.load(path := save_onnx(tmp_path, text))
    (call,) = model.graph.node
    if copied == "attribute":
        call.attribute[0].ints.extend([2**40] * 100_000)
    else:
        call.input[0] = model.graph.input[0].name = "x" * 10_000_000
    onnx.save(model, path)
    with refused(Code.RESOURCE_EXHAUSTED, "--max-ops"):
        client.load(path)


@pytest.mark.parametrize(
    "node",
    [
        'n = Conv<strides = [0], auto_pad = "SAME_UPPER">(x, x)',
        "n = MaxPool<kernel_shape = [1], strides = [0]>(x)",
        'n = Einsum<equation = "...a...,->">(x)',
        "n = DepthToSpace<blocksize = 4294967296>(x)",
        "n = Transpose<perm = [4294967296, 1, 2]>(x)",
    ],
)
def test_onnx_types_are_inferred_through_a_wild_node(client, tmp_path, node):
    text = f"g (float[1, 1, 3] x, float[3] w) => (y) {{ {node} y = RMSNormalization(n, w) }}"
    with pytest.raises(opserve.Error) as caught:
        client.load(save_onnx(tmp_path, text)).run({"x": noise(1, 1, 3), "w": noise(3)})
    assert caught.value.code in (Code.INVALID_ARGUMENT, Code.OUT_OF_RANGE)


@pytest.mark.parametrize(
    "nodes",
    [
        "q = QuantizeLinear(x, s) n = DequantizeLinear(q, s)",
        "q, t, z = DynamicQuantizeLinear(x) n = DequantizeLinear(q, t, z)",
        "d = Shape(x) c = ConstantOfShape(d) n = Cos(c)",
        "e, n = LayerNormalization(x, s)",
        "k = Constant<value_ints = [2]>() n, i = TopK(x, k)",
        "m = IsNaN(x) e = EyeLike(x) n = Where(m, e, e)",
    ],
)
def test_onnx_dtypes_reach_a_function_undeclared(client, tmp_path, nodes):
    text = f"""g (float[4, 4] x) => (float[A, B] y) <float s = {{0.5}}, float[1] w = {{2}}> {{
        {nodes} y = RMSNormalization(n, w) }}"""
    ((actual, expected),) = run_both(client, save_onnx(tmp_path, text), {"x": noise(4, 4)})
    np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, strict=True)


@pytest.mark.parametrize("shape", [(2, 3, 16), (2, 2, 3, 8)])
def test_onnx_rotary_embedding_of_undeclared_rank(client, tmp_path, shape):
    text = f"""g (float{list(shape)} x, float[2, 3, 4] c, float[2, 3, 4] s) => (float[] y) {{
        n = Neg(x) y = RotaryEmbedding<num_heads = 2>(n, c, s) }}"""
    feeds = {"x": noise(*shape), "c": noise(2, 3, 4, seed=1), "s": noise(2, 3, 4, seed=2)}
    ((actual, expected),) = run_both(client, save_onnx(tmp_path, text), feeds)
    np.testing.assert_allclose(actual, expected, 1e-5, 1e-6, strict=True)


def test_a_name_that_is_not_text_is_escaped_in_a_report(client, tmp_path):
    model = onnx.load(path := save_onnx(tmp_path, "g (float[1,1,2,2] x) => (y) { y = Elu(x) }"))
    model.graph.node[0].op_type = "RNN"
    model.graph.node[0].input.extend(["x", "x"])
    model.graph.node[0].attribute.append(helper.make_attribute("activations", [b"\xff"]))
    onnx.save(model, path)
    assert "\\377" in client.inspect(path).problem


def test_one_tensor_many_times_is_no_short_list(client):
    op = opserve.op("reshape2", {"X": "x", "ShapeTensor": ["d"] * 100_000}, {"Out": "y"})
    with refused(Code.INVALID_ARGUMENT, "ShapeTensor", "short list"):
        client.run([op], {"x": noise(1), "d": np.ones(65536, np.int64)})
