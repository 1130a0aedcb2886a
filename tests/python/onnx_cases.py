"""Builds small ONNX models, and runs them on both the server and ONNX Runtime."""

import onnx
import onnxruntime
from onnx import helper, numpy_helper


def save_model(path, nodes, feeds, outputs, weights=None, opset=17):
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    constants = [numpy_helper.from_array(x, name) for name, x in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, results, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path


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
