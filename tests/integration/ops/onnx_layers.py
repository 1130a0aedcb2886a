"""Models of one ONNX node, and their comparison with ONNX Runtime."""

from dataclasses import dataclass, field

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper


@dataclass
class Node:
    """The first `fed` inputs are fed; the others are weights. None is an absent one."""

    type: str
    inputs: list
    attrs: dict = field(default_factory=dict)
    opset: int = 19
    outputs: int | list = 1
    """How many, or whether each is named."""
    fed: int = 1

    def _named_inputs(self, which):
        return {
            f"in{i}": np.asarray(x) for i, x in list(enumerate(self.inputs))[which] if x is not None
        }

    def feeds(self):
        return self._named_inputs(slice(self.fed))

    def output_names(self):
        named = [True] * self.outputs if isinstance(self.outputs, int) else self.outputs
        return [f"out{i}" if is_named else "" for i, is_named in enumerate(named)]

    def model(self):
        names = ["" if x is None else f"in{i}" for i, x in enumerate(self.inputs)]
        weights = self._named_inputs(slice(self.fed, None))
        graph = helper.make_graph(
            [helper.make_node(self.type, names, self.output_names(), **self.attrs)],
            "layer",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
                for name, x in self.feeds().items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in self.output_names() if name],
            [numpy_helper.from_array(x, name) for name, x in weights.items()],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()

    def on_onnxruntime(self):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(self.model(), options).run(None, self.feeds())

    def on_server(self, client, folder):
        """The outputs of the default kernels, and then those of the reference kernels."""
        (path := folder / "layer.onnx").write_bytes(self.model())
        model = client.load(path)
        try:
            results = [model.run(self.feeds(), reference=reference) for reference in (False, True)]
        finally:
            model.unload()
        return [[result[name] for name in self.output_names() if name] for result in results]


def ints(d, count, low, high):
    return [d.randint(low, high) for _ in range(count)]


def assert_matches_onnxruntime(client, folder, node, note="", view=lambda x: x):
    """`view` is applied to the outputs of both."""
    expected = node.on_onnxruntime()
    for reference, outputs in enumerate(node.on_server(client, folder)):
        text = f"{note} {node.type} {node.attrs} {reference=}"
        for actual, values in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(
                view(actual), view(values), 2e-5, 2e-5, err_msg=text, strict=True
            )
