"""Whole Paddle models, and their files as people bring them."""

import pickle
import shutil

import numpy as np
import onnxruntime
import pytest

from harness.compare import TOLERANCE, relative_error
from support import Code, command, noise, refused

REAL = ["ppocr_v3_det", "ppocr_v2_cls", "humanseg_v2_lite"]


def check_against_expected(server, folder, tmp_path):
    expected = np.load(folder / "expected.npy")
    model = server.client.load(folder)
    (output,) = model.run({"x": np.load(folder / "input.npy")}).values()
    assert relative_error(output, expected) <= TOLERANCE
    command(server, "run", folder, "-i", f"x={folder}/input.npy", "-o", tmp_path / "y.npy")
    assert relative_error(np.load(tmp_path / "y.npy"), expected) <= TOLERANCE
    model.unload()


@pytest.mark.parametrize("name", REAL)
def test_real_model(either_server, real_models, name, tmp_path):
    check_against_expected(either_server, real_models / name, tmp_path)


@pytest.mark.parametrize("name", ["small", "shufflenet"])
def test_model_that_paddle_exported(either_server, exported, name, tmp_path):
    check_against_expected(either_server, exported / name, tmp_path)


@pytest.mark.parametrize(("batch", "height", "width"), [(1, 96, 128), (2, 160, 224)])
def test_detector_at_other_sizes(either_server, real_models, batch, height, width):
    folder = real_models / "ppocr_v3_det"
    picture = np.load(folder / "input.npy")[:, :, :height, :width]
    x = np.concatenate([picture, picture[..., ::-1]][:batch])
    (expected,) = onnxruntime.InferenceSession(next(folder.glob("*.onnx"))).run(None, {"x": x})
    (output,) = either_server.client.load(folder).run({"x": x}).values()
    assert relative_error(output, expected) <= TOLERANCE


@pytest.fixture
def folder(exported, tmp_path):
    return shutil.copytree(exported / "small", tmp_path / "my model")


@pytest.mark.parametrize("given", ["", "Net.PDMODEL", "net.pdiparams"])
def test_any_of_its_files_names_a_model(server, exported, folder, given):
    (folder / "inference.pdmodel").rename(folder / "Net.PDMODEL")
    (folder / "inference.pdiparams").rename(folder / "net.pdiparams")
    handle = server.client.load(exported / "small").handle
    assert server.client.load(folder / given).handle == handle
    assert handle in command(server, "load", folder / given).stdout


DAMAGE = {
    "truncated": lambda weights: weights[:-9],
    "another model's weights": lambda weights: weights + weights,
    "Git LFS pointer": lambda _: b"version https://git-lfs.github.com/spec/v1\n",
    "training checkpoint": lambda _: pickle.dumps({}),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_bad_weights_are_explained(client, folder, cause):
    weights = folder / "inference.pdiparams"
    weights.write_bytes(DAMAGE[cause](weights.read_bytes()))
    with refused(Code.INVALID_ARGUMENT, cause, "inference.pdiparams"):
        client.load(folder)


def test_missing_and_mismatched_files_are_explained(client, exported, folder):
    shutil.copy(exported / "shufflenet/inference.pdiparams", folder)
    with refused(Code.INVALID_ARGUMENT, "another model's weights"):
        client.load(folder)
    (folder / "inference.pdiparams").unlink()
    with refused(Code.INVALID_ARGUMENT, "weights", "missing"):
        client.load(folder)
    (folder / "inference.pdmodel").write_bytes(b"hello")
    with refused(Code.INVALID_ARGUMENT, "not a Paddle program"):
        client.load(folder)
    with refused(Code.NOT_FOUND, "nowhere"):
        client.load(folder / "nowhere")


def test_all_unsupported_ops_are_listed_at_once(client, exported):
    with refused(Code.UNIMPLEMENTED, "'cholesky'", "'inverse'"):
        client.load(exported / "unsupported")


def test_wrong_feed_is_shown_beside_the_declared_one(client, exported):
    model = client.load(exported / "small")
    assert (model.inputs[0].dtype, model.inputs[0].shape) == ("float32", (-1, 3, -1, -1))
    with refused(Code.INVALID_ARGUMENT, "float64[1,3,8,8]", "float32[-1,3,-1,-1]"):
        model.run({"x": noise(1, 3, 8, 8, dtype=np.float64)})
    with refused(Code.INVALID_ARGUMENT, "[1,8,8,3]", "[-1,3,-1,-1]"):
        model.run({"x": noise(1, 8, 8, 3)})
