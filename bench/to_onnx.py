"""Writes a harness network as ONNX, so that a peer runs the very same model."""

from typing import Any

from onnx import TensorProto, helper, numpy_helper

from harness.resnet import Layer, Network

_OPSET = 17
_IR_VERSION = 8
_WITHOUT_ATTRIBUTES = {
    "batch_norm": "BatchNormalization",
    "elementwise_add": "Add",
    "flatten_contiguous_range": "Flatten",
    "matmul_v2": "MatMul",
    "relu": "Relu",
}


def _translate(layer: Layer) -> tuple[str, dict[str, Any]]:
    if layer.type in _WITHOUT_ATTRIBUTES:
        return _WITHOUT_ATTRIBUTES[layer.type], {}
    if layer.attrs.get("global_pooling"):
        return "GlobalAveragePool", {}
    window = {"strides": layer.attrs["strides"], "pads": layer.attrs["paddings"] * 2}
    if layer.type == "conv2d":
        return "Conv", window
    return "MaxPool", window | {"kernel_shape": layer.attrs["ksize"]}


def to_onnx(network: Network, input_shape: tuple[int, ...]) -> bytes:
    nodes = []
    for layer in network.layers:
        op, attrs = _translate(layer)
        inputs, outputs = list(layer.inputs.values()), list(layer.outputs.values())
        nodes.append(helper.make_node(op, inputs, outputs, **attrs))
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, input_shape)],
        [helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)],
        [numpy_helper.from_array(values, name) for name, values in network.constants.items()],
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    return bytes(model.SerializeToString())
