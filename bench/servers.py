"""Servers as a user would start them."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import opserve
from tests.support.harness.server import Server

_MOST_TUNING_SECONDS = 600


@contextmanager
def fresh_server(*flags: str, build: Path | None = None) -> Iterator[Server]:
    """It starts with an empty cache."""
    with tempfile.TemporaryDirectory() as cache, Server(Path(cache), *flags, build=build) as server:
        yield server


def await_tuning(client: opserve.Client) -> None:
    deadline = time.monotonic() + _MOST_TUNING_SECONDS
    while client.cache_stats().pending_problems > 0 and time.monotonic() < deadline:
        time.sleep(0.2)
