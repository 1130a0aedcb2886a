"""Builds small ONNX models, and runs them on both the server and ONNX Runtime."""

import onnx
import onnxruntime
from onnx import helper, numpy_helper

from tests.support.front_ends import wire_field


def save_model(path, nodes, feeds, outputs, weights=None, opset=17, free=False):
    """With `free`, the model leaves every size of its inputs free."""
    inputs = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim if free else x.shape
        )
        for name, x in feeds.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    constants = [numpy_helper.from_array(x, name) for name, x in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, results, constants)
    opsets = [helper.make_opsetid(x, 1) for x in {node.domain for node in nodes} if x]
    opsets.append(helper.make_opsetid("", opset))
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10 if opset > 20 else 9)
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path


def save_text(folder, graph, **weights):
    """Saves a graph in ONNX's text syntax as the only model of a new folder."""
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17, "mine": 1]>' + graph)
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


ENDLESS_LOOP = """g (float[N] x, bool[1] go) => (float[N] y) {
    y = Loop("", go, x) <body = b (int64 i, bool[1] c, float[N] v) => (bool[1] d, float[N] w) {
        d = Identity(c)
        w = Neg(v)
    }>
}"""


def save_nested_branches(folder, depth):
    """A model whose y is -x, from within this many branches, if c is true."""
    # On bytes, since Python's protobuf refuses a message of more than 100 levels.
    graph = onnx.parser.parse_graph("g () => (y0) { y0 = Neg(x) }").SerializeToString()
    for level in range(1, depth + 1):
        last = level == depth
        other = onnx.parser.parse_graph(f"g () => (z{level}) {{ z{level} = Identity(x) }}")
        node = helper.make_node("If", ["c"], ["y" if last else f"y{level}"], else_branch=other)
        then = onnx.AttributeProto(name="then_branch", type="GRAPH").SerializeToString()
        node_bytes = node.SerializeToString() + wire_field(5, then + wire_field(6, graph))
        ends = "(float[N] x, bool[1] c) => (y)" if last else f"() => (y{level})"
        graph = onnx.parser.parse_graph(f"g {ends} {{ }}").SerializeToString()
        graph += wire_field(1, node_bytes)
    model = onnx.ModelProto(ir_version=8, opset_import=[helper.make_opsetid("", 17)])
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString() + wire_field(7, graph))
    return folder


def run_both(client, path, feeds):
    """Returns pairs of the server's result and ONNX Runtime's.

    ONNX Runtime runs each node as it stands: its fused 8-bit kernels may saturate on AVX2.
    """
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    model = client.load(path)
    try:
        result = model.run(feeds)
    finally:
        model.unload()
    actual = [result[output.name] for output in session.get_outputs()]
    return list(zip(actual, session.run(None, feeds), strict=True))
