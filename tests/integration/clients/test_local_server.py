"""local_server() and InferenceSession, which ONNX Runtime's own session is compared with."""

import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import rapidocr_onnxruntime
from PIL import Image, ImageDraw, ImageFont

import opserve
from tests.support.common import Code, noise, refused, unary, wait_until
from tests.support.harness.server import BUILD
from tests.support.onnx_cases import save_text

GRAPH = """g (float[batch, 3] x, int64[?] n) => (float[batch, 3] y, double[?] z, float total) {
    y = Relu(x)
    z = Cast<to = 11>(n)
    total = ReduceSum<keepdims = 0>(x)
}"""


@pytest.fixture(autouse=True)
def installed(monkeypatch, cache_dir):
    monkeypatch.setenv("PATH", f"{BUILD}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("OPSERVE_CACHE_DIR", str(cache_dir))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture
def file(tmp_path):
    path = save_text(tmp_path / "model", GRAPH)
    model = onnx.load(path)
    model.producer_name, model.model_version, model.doc_string = "maker", 7, "Über"
    onnx.helper.set_model_props(model, {"characters": "a\n中"})
    onnx.save(model, path)
    return path


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_server_is_private_and_leaves_nothing_but_the_cache(monkeypatch, cache_dir):
    monkeypatch.setenv("OPSERVE_TOKEN_FILE", "/nowhere")
    monkeypatch.setenv("OPSERVE_CLIENT_TLS", "true")
    with opserve.local_server() as client, opserve.local_server("--threads=1") as other:
        for each in (client, other):
            assert each.run([unary("relu")], {"x": np.float32([-1, 2])})["y"].tolist() == [0, 2]
        folder = Path(client.address.removeprefix("unix:")).parent
        assert folder.stat().st_mode & 0o077 == 0
    assert client.process.returncode == 0
    assert not folder.exists()
    assert list(cache_dir.iterdir())


def test_model_keeps_its_server():
    model = opserve.local_server().load([unary("relu")])
    gc.collect()
    assert model.run({"x": np.float32([3])})["y"].tolist() == [3]


def test_failure_to_start_is_explained(monkeypatch):
    with refused(Code.FAILED_PRECONDITION, "did not start", "--threads"):
        opserve.local_server("--threads=many")
    monkeypatch.setenv("PATH", "")
    with refused(Code.FAILED_PRECONDITION, "opserve[server]"):
        opserve.local_server()


@pytest.mark.parametrize("killed", [False, True])
def test_server_never_outlives_its_parent(killed):
    program = (
        "import opserve; c = opserve.local_server(); print(c.process.pid, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as parent:
        pid = int(parent.stdout.readline())
        assert not has_ended(pid)
        if killed:
            parent.send_signal(signal.SIGKILL)
        parent.communicate(b"\n")
    wait_until(lambda: has_ended(pid))


def test_command_runs_on_a_server_of_its_own(file, tmp_path):
    np.savez(tmp_path / "in.npz", x=np.float32([[-1, 0, 2]]), n=[5])
    words = ["opserve", "run", "--local", file, "-i", "in.npz", "--fetch", "y", "-o", "y.npy"]
    subprocess.run(words, cwd=tmp_path, check=True)
    assert np.load(tmp_path / "y.npy").tolist() == [[0, 0, 2]]


@pytest.mark.parametrize("form", [str, Path, Path.read_bytes])
def test_session_answers_as_onnxruntimes_does(untuned_server, file, form):
    arguments = form(file), onnxruntime.SessionOptions(), ["CPUExecutionProvider"]
    theirs = onnxruntime.InferenceSession(*arguments)
    ours = opserve.InferenceSession(*arguments, server=untuned_server.address)
    for method in ("get_inputs", "get_outputs"):
        a, b = ([(x.name, x.type, x.shape) for x in getattr(s, method)()] for s in (ours, theirs))
        assert a == b
    for name, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), name)
    feeds = {"x": noise(2, 3).tolist(), "n": np.int64([1, 2])}
    for names in (None, [], ["z"], ["total", "y", "z"]):
        for actual, expected in zip(ours.run(names, feeds), theirs.run(names, feeds), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-6, strict=True)


def test_session_uses_the_variables_server_and_releases_its_model(start, file, monkeypatch):
    server = start()
    monkeypatch.setenv("OPSERVE_SERVER", server.address)
    session = opserve.InferenceSession(file)
    assert len(server.client.models()) == 1
    del session
    wait_until(lambda: not server.client.models())


def test_rapidocr_reads_as_it_does_with_onnxruntime(monkeypatch):
    lines = ["Operators as a service", "The answer is here"]
    picture = Image.new("RGB", (640, 200), "white")
    font = ImageFont.load_default(40)
    ImageDraw.Draw(picture).multiline_text((20, 30), "\n".join(lines), "black", font, spacing=40)
    expected, _ = rapidocr_onnxruntime.RapidOCR()(picture)
    with opserve.local_server() as client:
        monkeypatch.setenv("OPSERVE_SERVER", client.address)
        target = "rapidocr_onnxruntime.utils.infer_engine.InferenceSession"
        monkeypatch.setattr(target, opserve.InferenceSession)
        reader = rapidocr_onnxruntime.RapidOCR()
        actual, _ = reader(picture)
        assert len(client.models()) == 3
    assert [text.replace(" ", "") for _, text, _ in actual] == [x.replace(" ", "") for x in lines]
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours[:2] == theirs[:2]
        assert ours[2] == pytest.approx(theirs[2], abs=1e-3)
