"""ONNX files as both clients find them."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from support import Code, command, command_json, noise, refused

WEIGHTS = noise(40, 40)


def save(folder, location, op="MatMul"):
    model = parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 17, "mine": 1]>
        g (float[N, 40] x) => (float[N, 40] y) {{ y = {op}(x, w) }}"""
    )
    model.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "w"))
    (folder / location).parent.mkdir(parents=True)
    onnx.save(model, folder / "Net.ONNX", "protobuf", save_as_external_data=True, location=location)
    (folder / "config.json").write_text("{}")
    return folder


@pytest.mark.parametrize("location", ["net.data", "sub/" + "long" * 50])
def test_external_data_goes_with_the_model(server, tmp_path, location):
    folder, x = save(tmp_path / "model", location), noise(3, 40)
    model = server.client.load(folder)
    np.testing.assert_allclose(model.run({"x": x})["y"], x @ WEIGHTS, atol=1e-5)
    assert command_json(server, "load", folder / "Net.ONNX")["handle"] == model.handle


@pytest.mark.parametrize("absolute", [False, True])
def test_file_outside_the_folder_is_neither_sent_nor_read(server, tmp_path, absolute):
    path = save(tmp_path / "model", "net.data") / "Net.ONNX"
    outside = path.with_name("net.data").rename(tmp_path / "net.data")
    model = onnx.load(path, "protobuf", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = str(outside) if absolute else "../net.data"
    path.write_bytes(model.SerializeToString())
    with refused(Code.INVALID_ARGUMENT, "net.data", "folder"):
        server.client.load(path)
    assert "folder" in command(server, "load", path, status=1).stderr


def test_inspect(client, tmp_path):
    found = client.inspect(save(tmp_path / "model", "net.data", op="mine.Magic"))
    assert (found.format, found.outputs, found.op_counts) == ("ONNX", ["y"], {"mine.Magic": 1})
    assert [(x.name, x.dtype, x.shape) for x in found.inputs] == [("x", "float32", (-1, 40))]
    assert "mine.Magic" in found.problem
