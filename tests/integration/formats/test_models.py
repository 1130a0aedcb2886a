"""Whole Paddle models."""

import numpy as np
import onnxruntime
import pytest

from tests.support.common import Code, command, noise, refused
from tests.support.harness.compare import TOLERANCE, relative_error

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


def test_classifier_at_its_declared_size_where_a_window_overhangs(either_server, real_models):
    folder, feeds = real_models / "ppocr_v2_cls", {"x": noise(2, 3, 32, 100)}
    export = next(folder.glob("*.onnx"))
    (expected,) = onnxruntime.InferenceSession(export).run(None, feeds)
    for path in (folder / "inference.pdmodel", export):
        (output,) = either_server.client.load(path).run(feeds).values()
        assert relative_error(output, expected) <= TOLERANCE


def test_all_unsupported_ops_are_listed_at_once(client, exported):
    with refused(Code.UNIMPLEMENTED, "'cholesky'", "'inverse'"):
        client.load(exported / "unsupported")
