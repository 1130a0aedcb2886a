"""Small models in a Triton repository, and calls through tritonclient."""

import uuid
from contextlib import contextmanager

import numpy as np
import onnx
import pytest
import tritonclient.grpc as triton
from onnx import helper, numpy_helper
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, shared_memory

BATCHED = """
max_batch_size: 8
input [{ name: "x" data_type: TYPE_FP32 dims: [3] }]
output [{ name: "y" data_type: TYPE_FP32 dims: [3] }]
"""


def save_graph(path, nodes, inputs, outputs, weights=None):
    """`inputs` maps names to a dtype and a shape. The file says nothing of the outputs' types."""
    graph = helper.make_graph(
        nodes,
        "test",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(t)), shape)
            for name, (t, shape) in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in (weights or {}).items()],
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def save_scale(repository, name, factor=2, version=1, config=None, shape=(None, 3)):
    """y = factor * x, and z = -x."""
    nodes = [helper.make_node("Mul", ["x", "w"], ["y"]), helper.make_node("Neg", ["x"], ["z"])]
    path = repository / name / str(version) / "model.onnx"
    save_graph(path, nodes, {"x": ("float32", shape)}, "yz", {"w": np.float32(factor)})
    if config is not None:
        (repository / name / "config.pbtxt").write_text(config)


def connect(server):
    return triton.InferenceServerClient(server.address)


def inputs_of(**arrays):
    inputs = []
    for name, array in arrays.items():
        inputs.append(triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
        inputs[-1].set_data_from_numpy(array)
    return inputs


def factor_of(client, name, version=""):
    result = client.infer(name, inputs_of(x=np.ones((1, 3), np.float32)), version)
    return result.as_numpy("y")[0, 0]


def index_of(client):
    return {(m.name, m.version): m for m in client.get_model_repository_index().models}


def ready_versions(client, name):
    models = index_of(client).values()
    return [int(m.version) for m in models if m.name == name and m.state == "READY"]


def statistics_of(client, name):
    (statistics,) = client.get_inference_statistics(name).model_stats
    return statistics


@contextmanager
def rejected(code, *parts):
    with pytest.raises(InferenceServerException) as caught:
        yield
    assert caught.value.status() == str(code), caught.value
    for part in parts:
        assert part in caught.value.message()


def new_key():
    return f"/opserve-test-{uuid.uuid4().hex}"


@contextmanager
def region(client, name, size, offset=0):
    """Registers all but the first `offset` bytes of a new object. Yields its handle and key."""
    key = new_key()
    handle = shared_memory.create_shared_memory_region(name, key, offset + size)
    try:
        client.register_system_shared_memory(name, key, size, offset)
        yield handle, key
    finally:
        client.unregister_system_shared_memory(name)
        shared_memory.destroy_shared_memory_region(handle)


def in_shared_memory(shape, source, target, size, offsets=(0, 0), output="y"):
    """The inputs and outputs of a request, as keywords. `size` is the output's room."""
    x, y = triton.InferInput("x", shape, "FP32"), triton.InferRequestedOutput(output)
    x.set_shared_memory(source, 4 * int(np.prod(shape)), offsets[0])
    y.set_shared_memory(target, size, offsets[1])
    return {"inputs": [x], "outputs": [y]}
