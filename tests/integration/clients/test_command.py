"""The opserve command."""

import json

import numpy as np
import pytest

from tests.support.common import ROOT, command, command_json, noise

RELU = {"type": "relu", "inputs": {"X": "x"}, "outputs": {"Out": "y"}}
COPY = {"type": "assign", "inputs": {"X": "x"}, "outputs": {"Out": "y"}}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "copy.json").write_text(json.dumps([COPY]))
    np.save("x.npy", np.float32([[[[1, 2, 3], [4, 5, 6], [7, 8, 9]]]]))
    np.savez_compressed("w.npz", w=np.float32([[[[1, 0], [0, -2]]]]) * -1)


@pytest.mark.parametrize("example", ["conv_relu.json", "conv_relu.txtpb"])
@pytest.mark.parametrize(
    "retype",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text.replace("  ", "\t").replace("\n", "\r\n\r\n"),
    ],
)
def test_graph_files(server, tmp_path, example, retype):
    (tmp_path / example).write_text(retype((ROOT / "examples" / example).read_text()), newline="")
    result = command_json(server, "run", example, "-i", "x=x.npy", "-c", "w.npz")
    expected = {"name": "y", "dtype": "float32", "shape": [1, 1, 2, 2], "values": [9, 10, 12, 13]}
    assert result["outputs"] == [expected]
    assert result["cache"]["hits"] + result["cache"]["misses"] == len(result["tactics"]) > 0


def test_protobufs_own_json(server, tmp_path):
    op = {"type": "scale", "attrs": [{"name": "scale", "type": "FLOAT", "f": 2}]}
    op["inputs"] = [{"parameter": "X", "arguments": ["x"]}]
    op["outputs"] = [{"parameter": "Out", "arguments": ["y"]}]
    (tmp_path / "g.json").write_text(json.dumps({"ops": [op]}))
    assert "2 4 6 8 10 12 14 16 ..." in command(server, "run", "g.json", "-i", "x.npy").stdout


@pytest.mark.parametrize(
    ("array", "version"),
    [
        (noise(2, 3, 4), (1, 0)),
        (np.asfortranarray(noise(2, 3, 4)), (2, 0)),
        (np.asfortranarray(noise(3, 2, dtype=">f8")), (3, 0)),
        (np.arange(5, dtype=">i2"), None),
        (noise(4, dtype=np.float16), None),
        (np.array([True, False]), None),
        (np.int64(7), None),
        (noise(0, 3), None),
    ],
)
def test_npy_round_trip(server, array, version):
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, np.asarray(array), version)
    command(server, "run", "copy.json", "-i", "in.npy", "-o", "out.npy")
    native = array.astype(array.dtype.newbyteorder("<"))
    np.testing.assert_array_equal(np.load("out.npy"), native, strict=True)


def test_npz_in_and_out(server):
    np.savez("in.npz", x=np.int32([1, 2]))
    arguments = ("run", "copy.json", "-i", "in.npz", "-f", "y", "-f", "x", "-o")
    command(server, *arguments, "out.npz")
    with np.load("out.npz") as saved:
        assert {name: saved[name].tolist() for name in saved} == {"y": [1, 2], "x": [1, 2]}
    assert "2 outputs" in command(server, *arguments, "out.npy", status=1).stderr


def test_load_tune_run_stats_unload(start):
    server = start("--tuning", "blocking")
    graph = ROOT / "examples/conv_relu.json"
    loaded = command_json(server, "load", graph, "-c", "w.npz", "--name", "edge")
    assert (loaded["inputs"][0]["name"], loaded["outputs"]) == ("x", ["y"])
    assert command_json(server, "tune", "edge", "-i", "x.npy")["tuned"]
    assert command_json(server, "run", loaded["handle"], "-i", "x.npy")["cache"]["misses"] == 0
    family = command_json(server, "cache", "stats")["families"]["conv_forward"]
    assert [family[key] for key in ("size", "hits", "misses", "hit_rate")] == [1, 1, 1, 0.5]
    assert "50.0%" in command(server, "cache", "stats").stdout
    assert "edge" in command(server, "models").stdout
    command(server, "unload", "edge")
    (message,) = command(server, "run", "edge", status=1).stderr.splitlines()
    assert message.startswith("opserve: NOT_FOUND: ")
    command(server, "run", "copy.json", "-i", "x.npy")
    assert command_json(server, "models") == {"models": []}


def test_ops_and_devices(server):
    assert "conv2d_transpose" in command(server, "ops").stdout
    assert "ints = [1,1]" in command(server, "ops", "conv2d").stdout
    assert command_json(server, "devices")["devices"][0]["name"] == "cpu"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("g.json", b'{"ops": [', "line 1"),
        ("g.json", b'{"opps": []}', "no such field: 'opps'"),
        ("g.json", b'{"ops": \xff}', "line 1"),
        ("g.json", json.dumps([RELU | {"attrs": {"a": {}}}]).encode(), "attribute 'a'"),
        ("g.json", json.dumps([RELU]).encode("utf-16"), "UTF-8"),
        ("g.txtpb", b"ops {\n  typo: 1 }", "line 2"),
        ("g.txtpb", b'ops: "\xff"', "line 1"),
    ],
)
def test_bad_graph_file_is_explained(server, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    message = command(server, "run", name, "-i", "x.npy", status=1).stderr
    assert name in message
    assert cause in message
    assert "  " not in message


def test_bad_tensor_file_is_explained(server, tmp_path):
    np.save("complex.npy", np.complex64([1]))
    (tmp_path / "short.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    causes = {"complex.npy": "c8", "short.npy": "takes 36 bytes", "copy.json": "not a .npy"}
    for name, cause in (causes | {"none.npy": "No such file"}).items():
        assert cause in command(server, "run", "copy.json", "-i", name, status=1).stderr
