"""How the command takes what people type first, and how it looks on a terminal."""

import contextlib
import fcntl
import os
import pty
import re
import struct
import subprocess
import termios

import numpy as np
import pytest

import opserve
from tests.support.common import command, noise
from tests.support.harness.server import BUILD, Server
from tests.support.onnx_cases import save_text

GRAPH = """g (float[n, 8, 12, 12] x) => (float[n, 8, 10, 10] y, float[n, 8, 12, 12] z) {
    y = Conv(x, w)
    z = Neg(x)
}"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with Server(folder, "--tuning=blocking") as server:
        server.client.load(save_text(folder / "net", GRAPH, w=noise(8, 8, 3, 3)), name="net")
        yield server


def on_terminal(server, folder, *arguments, columns=80, **variables):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    words = [BUILD / "bin/opserve", "--server", server.address, *arguments]
    text = b""
    with subprocess.Popen(
        words, stdout=theirs, stderr=theirs, cwd=folder, env={"TERM": "xterm"} | variables
    ):
        os.close(theirs)
        with contextlib.suppress(OSError):
            while more := os.read(ours, 1 << 16):
                text += more
    os.close(ours)
    return text.decode()


def test_mistyped_commands_get_a_suggestion(served):
    assert "'models'" in command(served, "modles", status=2).stderr
    assert "'stats'" in command(served, "cache", "stat", status=2).stderr


def test_help_has_examples_and_none_of_the_parsers_types():
    def printed(*words):
        return subprocess.check_output([BUILD / "bin/opserve", *words], text=True)

    assert printed("--version") == f"opserve {opserve.__version__}\n"
    assert printed("help") == printed("--help")
    for name in ("run", "tune", "load", "profile", "explain"):
        text = printed("help", name)
        assert re.search(rf"Example:\s+opserve {name} ", text)
        assert not re.search(r"\b(TEXT|UINT|FLOAT)\b", text)


def test_loaded_model_is_known_by_name(served, tmp_path):
    assert "float32" in command(served, "inspect", "net").stdout
    command(served, "tune", "net", "--shape", "2,8,12,12")
    assert "conv2d" in command(served, "explain", "net", "--shape", "2,8,12,12").stdout
    assert "input 'x' is missing" in command(served, "run", "net", status=1).stderr
    np.save(tmp_path / "x.npy", x := noise(1, 8, 12, 12))
    words = ["run", "net", "-i", tmp_path / "x.npy", "-o", tmp_path / "one.npy"]
    assert "--fetch" in command(served, *words, status=1).stderr
    command(served, *words, "--fetch", "z")
    np.testing.assert_array_equal(np.load(tmp_path / "one.npy"), -x)


def test_every_cache_entry_can_be_explained(served):
    served.client.model("net").tune({"x": noise(1, 8, 12, 12)})
    entries = served.client.cache_entries()
    assert entries
    for entry in entries:
        assert "winner" in command(served, "explain", entry.id).stdout


def test_inspect_fails_for_a_model_that_does_not_load(served, tmp_path):
    path = save_text(tmp_path / "odd", "g (float[1] x) => (float[1] y) { y = mine.Odd(x) }")
    assert "Odd" in command(served, "inspect", path, status=1).stdout


def test_start_of_a_handle_is_enough(served):
    handle = served.client.load([opserve.op("relu", {"X": "x"}, {"Out": "y"})]).handle
    command(served, "unload", handle[:8])
    assert handle not in [model.handle for model in served.client.models()]


@pytest.mark.parametrize("words", [("profile", "net"), ("cache", "list"), ("models",), ("ops",)])
def test_tables_fit_the_terminal(served, tmp_path, words):
    text = on_terminal(served, tmp_path, *words, NO_COLOR="1")
    lines = [line.rpartition("\r")[2].replace("\x1b[K", "") for line in text.split("\r\n")]
    assert max(map(len, lines)) <= 80, text
    assert not re.search(r"\x1b\[\d*m", text)


def test_colour_is_only_for_terminals(served, tmp_path):
    assert re.search(r"\x1b\[\d+m", on_terminal(served, tmp_path, "models"))
    assert "\x1b" not in command(served, "models").stdout


def test_settings_file_as_people_write_it(start, tmp_path):
    settings = tmp_path / "opserve.toml"
    settings.write_text('[server]\nmax-memory = "1.5GiB"\nlog-level = "info"\n')
    assert start("--config", settings).metrics()["opserve_memory_limit_bytes"] == 1.5 * 2**30
    settings.write_text('log-level = "warning"\nmax-memory = "much"\n')
    with pytest.raises(RuntimeError, match=r"(line |toml:)2\b.*much"):
        start("--config", settings)
