"""Models and arrays as people bring them, through every front end that takes them."""

import json
import pickle
import shutil

import numpy as np
import onnx
import pytest

from tests.support.common import Code, noise, refused, unary
from tests.support.front_ends import (
    LOADERS,
    RUNNERS,
    KServe,
    Repository,
    at_rest,
    serve_repository,
    through,
)
from tests.support.harness.compare import TOLERANCE, relative_error
from tests.support.onnx_cases import save_text

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
WEIGHTS = noise(40, 40)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    yield from serve_repository(tmp_path_factory.mktemp("server"), "--tuning=off")


@pytest.fixture
def front(kind, server, tmp_path):
    with at_rest(server), kind(server, tmp_path) as front:
        yield front


@pytest.fixture(params=["exported", "exported_by_paddle3"])
def folder(request, tmp_path):
    """A small model in one of Paddle's formats, with an input and Paddle's output."""
    source = request.getfixturevalue(request.param) / "small"
    folder = shutil.copytree(source, tmp_path / "my model")
    (folder / "config.json").write_text("{}")
    return folder


def program_in(folder):
    paths = (folder / "inference.pdmodel", folder / "inference.json")
    return next(path for path in paths if path.exists())


def check(front, source, folder):
    (output,) = front.run(source, {"x": np.load(folder / "input.npy")}).values()
    assert relative_error(output, np.load(folder / "expected.npy")) <= TOLERANCE


@through(*LOADERS)
def test_any_of_its_files_names_a_model_whatever_they_are_called(front, server, folder):
    program, weights = program_in(folder), folder / "inference.pdiparams"
    front.load(folder)
    for given in (folder, program, weights):
        check(front, given, folder)
    program = program.rename(folder / f"Net v1.2{program.suffix.upper()}")
    weights = weights.rename(folder / "net V1.2.PdiParams")
    for given in (folder, program, weights):
        front.load(given)
    assert len({model.handle for model in server.client.models()}) == 1


@through(*LOADERS)
@pytest.mark.parametrize("program", ["__model__", "net.pdmodel"])
def test_a_file_per_weight(front, exported, tmp_path, program):
    folder = shutil.copytree(exported / "file_per_weight", tmp_path / "model")
    (folder / "__model__").rename(folder / program)
    check(front, folder, folder)
    weight = next(folder.glob("conv2d_0.w*"))
    weight.unlink()
    with refused(Code.INVALID_ARGUMENT, "missing", weight.name):
        front.load(folder)


@through(*LOADERS)
def test_old_folder_with_combined_weights(front, exported, tmp_path):
    (folder := tmp_path / "model").mkdir()
    shutil.copy(exported / "small/inference.pdmodel", folder / "__model__")
    shutil.copy(exported / "small/inference.pdiparams", folder / "__params__")
    check(front, folder, exported / "small")


@through(*LOADERS)
def test_bad_weights_are_explained(front, folder, exported):
    file = folder / "inference.pdiparams"
    weights = file.read_bytes()
    for cause, content in [
        ("truncated", weights[:-9]),
        ("truncated", b""),
        ("another model's weights", weights + weights),
        ("another model's weights", (exported / "shufflenet/inference.pdiparams").read_bytes()),
        ("Git LFS pointer", LFS_POINTER),
        ("training checkpoint", pickle.dumps({})),
    ]:
        file.write_bytes(content)
        with refused(Code.INVALID_ARGUMENT, cause, "inference.pdiparams"):
            front.load(folder)
    file.unlink()
    with refused(Code.INVALID_ARGUMENT, "weights", "missing"):
        front.load(folder)


@through(*LOADERS)
def test_bad_program_is_explained(front, folder):
    program = program_in(folder)
    for cause, content in [
        ("truncated", program.read_bytes()[:-9]),
        ("Git LFS pointer", LFS_POINTER),
    ]:
        program.write_bytes(content)
        for given in (folder, program):
            with refused(Code.INVALID_ARGUMENT, cause, program.name):
                front.load(given)


@through(*LOADERS)
@pytest.mark.parametrize("name", ["best.pdparams", "model.pt", "model.safetensors"])
def test_training_checkpoint_alone_is_explained(front, tmp_path, name):
    (folder := tmp_path / "run").mkdir()
    contents = {".pdparams": pickle.dumps({}), ".pt": b"PK\3\4" + bytes(30)}
    file = folder / name
    file.write_bytes(contents.get(file.suffix, b"\2" + bytes(7) + b"{}"))
    for given in (folder, file):
        with refused(Code.INVALID_ARGUMENT, "training checkpoint", name):
            front.load(given)


@through(*set(LOADERS) - {Repository})
def test_path_that_names_no_model(front, tmp_path):
    with refused(Code.NOT_FOUND, "nowhere"):
        front.load(tmp_path / "nowhere")
    with refused(Code.INVALID_ARGUMENT, "holds no model"):
        front.load(tmp_path)
    (tmp_path / "a.pdmodel").write_bytes(b"hello")
    with refused(Code.INVALID_ARGUMENT, "not a Paddle program"):
        front.load(tmp_path)


@through(*LOADERS)
@pytest.mark.parametrize("newline", ["\r\n\r\n", "\r"])
def test_json_program_that_an_editor_has_saved(front, exported_by_paddle3, tmp_path, newline):
    folder = shutil.copytree(exported_by_paddle3 / "small", tmp_path / "model")
    program = folder / "inference.json"
    text = json.dumps(json.loads(program.read_text()), indent="\t")
    program.write_bytes(f"\ufeff\n{text}\n".replace("\n", newline).encode())
    for given in (folder, program):
        check(front, given, folder)


@through(Repository)
@pytest.mark.parametrize("newline", ["\r\n\r\n", "\r"])
def test_config_that_an_editor_has_saved(front, newline):
    name = front.load([unary("relu")])
    text = "\ufeff# Ours.\nmax_batch_size: 4\n"
    text += "dynamic_batching {\n\tmax_queue_delay_microseconds: 7\n}\n"
    (front.root / name / "config.pbtxt").write_bytes(text.replace("\n", newline).encode())
    with front.connect() as client:
        client.load_model(name)
        config = client.get_model_config(name).config
    assert (config.max_batch_size, config.dynamic_batching.max_queue_delay_microseconds) == (4, 7)


def save_with_external_data(folder, location, op="MatMul"):
    graph = f"g (float[N, 40] x) => (float[N, 40] y) {{ y = {op}(x, w) }}"
    plain = save_text(folder, graph, w=WEIGHTS)
    model, path = onnx.load(plain), folder / "Net.ONNX"
    plain.unlink()
    (folder / location).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, "protobuf", save_as_external_data=True, location=location)
    (folder / "config.json").write_text("{}")
    return path


@through(*LOADERS)
@pytest.mark.parametrize("location", ["net.data", "sub/" + "long" * 50])
def test_external_data_goes_with_the_model(front, tmp_path, location):
    path, x = save_with_external_data(tmp_path / "model", location), noise(3, 40)
    for given in (path, path.parent):
        np.testing.assert_allclose(front.run(given, {"x": x})["y"], x @ WEIGHTS, atol=1e-5)


@through(*LOADERS)
def test_bad_onnx_files_are_explained(front, tmp_path):
    path = save_with_external_data(tmp_path / "model", "net.data")
    data = path.with_name("net.data")
    for file in (data, path):
        whole = file.read_bytes()
        for cause, content in [("truncated", whole[:-9]), ("Git LFS pointer", LFS_POINTER)]:
            file.write_bytes(content)
            with refused(Code.INVALID_ARGUMENT, cause, file.name):
                front.load(path)
        file.write_bytes(whole)
    data.unlink()
    with refused(Code.INVALID_ARGUMENT, "'net.data' is missing"):
        front.load(path)


@through(*LOADERS)
@pytest.mark.parametrize("way", ["absolute", "../", "sub/../../"])
def test_file_outside_the_folder_is_neither_sent_nor_read(front, tmp_path, way):
    path = save_with_external_data(tmp_path / "model", "net.data")
    outside = path.with_name("net.data").rename(tmp_path / "net.data")
    model = onnx.load(path, "protobuf", load_external_data=False)
    location = str(outside) if way == "absolute" else way + "net.data"
    model.graph.initializer[0].external_data[0].value = location
    path.write_bytes(model.SerializeToString())
    with refused(Code.INVALID_ARGUMENT, "net.data", "outside the model's folder"):
        front.load(path)


def test_inspect_onnx(server, tmp_path):
    found = server.client.inspect(save_with_external_data(tmp_path / "m", "net.data", "mine.Magic"))
    assert (found.format, found.outputs, found.op_counts) == ("ONNX", ["y"], {"mine.Magic": 1})
    assert [(x.name, x.dtype, x.shape) for x in found.inputs] == [("x", "float32", (-1, 40))]
    assert "mine.Magic" in found.problem


@through(*RUNNERS)
def test_fortran_order_and_strided_views(front):
    x, name = noise(2, 3, 4), front.load([unary("relu")])
    for same in (np.asfortranarray(x), np.repeat(x, 2, 1)[:, ::2], x[::-1].copy()[::-1]):
        np.testing.assert_array_equal(front.infer(name, {"x": same})["y"], np.maximum(x, 0))


@through(*RUNNERS, Repository)
def test_wrong_feed_is_shown_beside_the_declared_one(front, exported):
    name = front.load(exported / "small")
    ours = "float64[1,3,8,8]", "float32[-1,3,-1,-1]"
    with refused(Code.INVALID_ARGUMENT, *(("FP64", "FP32") if isinstance(front, KServe) else ours)):
        front.infer(name, {"x": noise(1, 3, 8, 8, dtype=np.float64)})
    with refused(Code.INVALID_ARGUMENT, "[1,8,8,3]", "[-1,3,-1,-1]"):
        front.infer(name, {"x": noise(1, 8, 8, 3)})
