"""Holds opserve's programs, and starts them for the scripts that pip puts on PATH."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    program = Path(__file__).with_name("bin") / name
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, [name, *sys.argv[1:]])


def command() -> NoReturn:
    _become("opserve")


def server() -> NoReturn:
    _become("opserve-server")
