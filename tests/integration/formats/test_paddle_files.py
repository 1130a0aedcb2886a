"""Both of Paddle's formats: control flow, attributes and inspection."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from paddle.base.proto import framework_pb2

from tests.support.common import Code, command, noise, refused, unary
from tests.support.harness.compare import TOLERANCE, relative_error


@pytest.fixture(params=["exported", "exported_by_paddle3"])
def either_format(request):
    return request.getfixturevalue(request.param)


def check(model, folder, index=""):
    (output,) = model.run({"x": np.load(folder / f"input{index}.npy")}).values()
    assert relative_error(output, np.load(folder / f"expected{index}.npy")) <= TOLERANCE


@pytest.mark.parametrize("name", ["small", "shufflenet"])
def test_paddle3_model(client, exported_by_paddle3, name):
    check(client.load(exported_by_paddle3 / name), exported_by_paddle3 / name)


def test_loops_and_branches(either_server, either_format):
    folder = either_format / "control_flow"
    model = either_server.client.load(folder)
    for index in ("", "1", ""):
        check(model, folder, index)


def test_each_iteration_counts_as_a_lookup(client, either_format):
    model = client.load(either_format / "control_flow")
    result = model.run({"x": noise(7, 4)})
    assert (len(result.tactics), result.cache.hits + result.cache.misses) == (1, 7)


def test_long_loop_ends_at_its_limit_or_its_deadline(start, exported):
    folder = exported / "control_flow"
    with refused(Code.RESOURCE_EXHAUSTED, "--max-loop-iterations"):
        start("--max-loop-iterations", "3").client.load(folder).run({"x": noise(4, 4)})
    model = start("--tuning", "off").client.load(folder)
    with refused(Code.DEADLINE_EXCEEDED):
        model.run({"x": noise(500_000, 4)}, timeout=0.5)
    check(model, folder)


def test_block_that_contains_itself_is_refused(client, exported, tmp_path):
    folder = shutil.copytree(exported / "control_flow", tmp_path / "model")
    program = framework_pb2.ProgramDesc.FromString((folder / "inference.pdmodel").read_bytes())
    (loop,) = (op for op in program.blocks[0].ops if op.type == "while")
    next(attr for attr in loop.attrs if attr.name == "sub_block").block_idx = 0
    (folder / "inference.pdmodel").write_bytes(program.SerializeToString())
    with refused(Code.INVALID_ARGUMENT, "sub_block"):
        client.load(folder)


def test_deep_nesting_is_refused(client, tmp_path):
    block = {"args": [], "ops": []}
    for _ in range(100):
        op = {"#": "1.if", "I": [], "O": [], "A": [], "regions": [{"blocks": [block]}]}
        block = {"args": [], "ops": [op]}
    path = tmp_path / "inference.json"
    path.write_text(json.dumps({"base_code": {}, "program": {"regions": [{"blocks": [block]}]}}))
    with refused(Code.RESOURCE_EXHAUSTED, "--max-nesting"):
        client.load(path)
    path.write_text(path.read_text()[:-20])
    with refused(Code.INVALID_ARGUMENT, "truncated"):
        client.load(path)


def test_inspect(server, either_format):
    loaded = len(server.client.models())
    small = server.client.inspect(either_format / "small")
    assert (small.inputs[0].name, small.inputs[0].shape) == ("x", (-1, 3, -1, -1))
    assert (small.op_counts["conv2d_transpose"], len(small.outputs), small.problem) == (1, 1, "")
    text = command(server, "inspect", either_format / "unsupported", status=1).stdout
    assert "x float32[4,4]" in text
    assert "no: the model uses what is not supported: op 'cholesky'; op 'inverse'" in text
    assert len(server.client.models()) == loaded


def test_attribute_given_as_a_tensor(client):
    op = unary("softmax")
    op.attrs.add(name="axis", type="VAR", var_name="axis")
    x = np.zeros((2, 4), np.float32)
    for axis in (0, 1):
        assert (client.run([op], {"x": x, "axis": np.int64(axis)})["y"] == 1 / x.shape[axis]).all()
    with refused(Code.INVALID_ARGUMENT, "'axis'", "float32"):
        client.run([op], {"x": x, "axis": np.float32(1)})


@pytest.mark.parametrize("declared", [[], [1]])
def test_scalar_has_the_shape_that_its_file_declares(client, tmp_path, declared):
    program = framework_pb2.ProgramDesc()
    block = program.blocks.add(idx=0, parent_idx=-1)
    variable = block.vars.add(name="y", type={"type": 7})
    variable.type.dense_tensor.tensor.data_type = 5
    variable.type.dense_tensor.tensor.dims.extend(declared)
    block.ops.add().ParseFromString(unary("reduce_sum", reduce_all=True).SerializeToString())
    (tmp_path / "old.pdmodel").write_bytes(program.SerializeToString())
    assert list(client.load(tmp_path).run({"x": noise(2, 3)})["y"].shape) == declared


def test_paddle3_functions_keep_their_meaning(untuned_server, tmp_path):
    script = Path(__file__).with_name("export_pir_layers.py")
    subprocess.run([sys.executable, script, tmp_path], check=True)
    result = untuned_server.client.load(tmp_path).run({"x": np.load(tmp_path / "input.npy")})
    with np.load(tmp_path / "expected.npz") as expected:
        for name, actual in zip(expected, result.values(), strict=True):
            np.testing.assert_allclose(
                actual, expected[name], 2e-5, 2e-5, err_msg=name, strict=True
            )
