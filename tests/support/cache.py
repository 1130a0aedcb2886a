"""What the tests of the cache's stores share. The records are written from docs/autotuning.md."""

import json

import numpy as np
import pytest

from tests.support.common import conv, conv_feeds, device_flags
from tests.support.front_ends import KServe, OneShot
from tests.support.harness.cache_records import sealed

DEVICE = "test device"
BLOCKING = {"OPSERVE_TUNING": "blocking"}


def two_tactics(folder, a=1, b=2, version="1", **script):
    """Flags for a test device whose tactics "a", the default, and "b" take these times."""
    folder.mkdir(exist_ok=True)
    tactics = [
        {"op": "conv2d", "name": name, "seconds": [time], "version": version, **script}
        for name, time in (("a", a), ("b", b))
    ]
    return device_flags(folder, tactics)


def run(server, side=8):
    return server.client.run([conv()], conv_feeds(side), device="test")


both_protocols = pytest.mark.parametrize("kind", [OneShot, KServe])


def misses(server, side=8, kind=OneShot, **options):
    """Runs a convolution through a front end, checks the answer, and counts its misses."""
    feeds, before = conv_feeds(side), server.client.cache_stats().misses
    windows = np.lib.stride_tricks.sliding_window_view(feeds["x"], (3, 3), (2, 3))
    expected = np.einsum("nihwyx,oiyx->nohw", windows, feeds["w"])
    actual = kind(server, None).run([conv()], feeds, **options)["y"]
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    return server.client.cache_stats().misses - before


def measurements(server):
    return server.client.cache_stats().measurements


def entry(problem, device=DEVICE, family="conv_forward", version="1", **seconds):
    timings = [
        {"tactic": f"test/{name}", "version": version, "seconds": time}
        for name, time in (seconds or {"a": 1.0}).items()
    ]
    keys = {"kind": "entry", "device": device, "family": family, "problem": problem}
    return sealed(keys | {"measurements": timings})


def import_text(server, folder, text):
    file = folder / "import.jsonl"
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return server.client.import_cache(file)


def exported(server, folder):
    file = folder / "export.jsonl"
    server.client.export_cache(file)
    return file.read_text()


def entries_of(server, folder):
    records = map(json.loads, exported(server, folder).splitlines())
    return [record for record in records if record["kind"] == "entry"]
