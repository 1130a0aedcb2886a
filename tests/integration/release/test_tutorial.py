"""Runs the commands of docs/tutorial.md in one shell, and compares what they print with the page.

Each `sh` block is run, and a `text` block that follows it is its whole output.
"""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.common import ROOT
from tests.support.harness.server import BUILD

END_OF_STEP = "--- end of step ---"


def read_steps():
    """Returns each block of commands with its expected output."""
    page = (ROOT / "docs/tutorial.md").read_text()
    steps = re.findall(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", page, re.M | re.S)
    assert page.count("```") == 2 * sum(bool(block) for step in steps for block in step)
    return steps


def matches(expected, actual):
    """`...` stands for any text within a line or, on a line by itself, for any number of lines."""

    def lines(text):
        return [" ".join(line.split()) for line in text.splitlines()]

    pattern = "".join(
        r"(.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in lines(expected)
    )
    return bool(re.fullmatch(pattern, "".join(line + "\n" for line in lines(actual))))


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def run_in_one_shell(commands, scratch):
    """Returns what each block of commands has printed."""
    address = free_address()
    env = {key: value for key, value in os.environ.items() if not key.startswith("OPSERVE_")}
    env |= {
        "PATH": f"{BUILD / 'bin'}:{Path(sys.executable).parent}:{env['PATH']}",
        "TMPDIR": str(scratch),
        "CUDA_VISIBLE_DEVICES": "",
        "OPSERVE_LISTEN": address,
        "OPSERVE_SERVER": address,
        "OPSERVE_METRICS_LISTEN": "127.0.0.1:0",
    }
    script = "".join(f"{block}echo '{END_OF_STEP}'\n" for block in commands)
    # The output goes to a file, since a server that is left running would hold a pipe open.
    output = scratch / "output"
    with output.open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-euc", script], cwd=ROOT, env=env, stdout=file, start_new_session=True
        )
    try:
        status = shell.wait(600)
    finally:
        # A step that fails leaves its server running, in the shell's process group.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    logs = [log.read_text() for log in scratch.glob("*/server.log")]
    assert status == 0, "\n".join([output.read_text(), *logs])
    return output.read_text().split(END_OF_STEP + "\n")[:-1]


def test_commands_print_what_the_tutorial_shows(tmp_path):
    (setup, _), *steps = read_steps()
    # The tests already run in that environment, on the programs that it has built.
    assert setup.split() == ["scripts/build", "scripts/shell"]
    outputs = run_in_one_shell([commands for commands, _ in steps], tmp_path)
    for (commands, expected), actual in zip(steps, outputs, strict=True):
        assert matches(expected, actual), f"{commands}\nprinted:\n{actual}\nand not:\n{expected}"


@pytest.mark.parametrize(
    ("expected", "actual", "result"),
    [
        ("hits ...,  misses 0", "hits 7, misses 0", True),
        ("hits ..., misses 0", "hits 7, misses 1", False),
        ("a\n...\nd", "a\nb\nc\nd", True),
        ("a ... d", "a b\nc d", False),
        ("", "a warning", False),
    ],
)
def test_only_dots_stand_for_other_text(expected, actual, result):
    assert matches(expected, actual) == result
