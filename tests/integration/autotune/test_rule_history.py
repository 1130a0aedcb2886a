"""TensorRT's history of bans, from tests/fixtures/rules-v1.json, as the library's version moves."""

import itertools

import numpy as np
import pytest

from tests.support.common import ROOT, conv, conv_feeds, device_flags, unary

RULES = ROOT / "tests/fixtures/rules-v1.json"
DTYPES = ["float32", "float16", "int32", "int8"]
LAYOUTS = ["plain", "nChw16c", "nChw32c"]
CONV_SECONDS = {"1001": 1, "1002": 2, "1003": 3}

IDS = {"test/1001", "test/1002"}
WIDE_FLOAT = ("float32", "nChw32c")
LINEAR_INT8 = ("int8", "plain")
# For each version, the tactics and the shuffles that are banned. All others are allowed.
HISTORY = {
    "7.1.3.4": (set(), set()),
    "7.2": (IDS, {WIDE_FLOAT}),
    "8.0.1.6": (set(), {WIDE_FLOAT, LINEAR_INT8}),
    "8.2": (set(), set()),
}
EDGES = {
    "7.1.99.99": "7.1.3.4",
    "7.2.0.0": "7.2",
    "7.10": "7.2",
    "8.0.1.5": "7.2",
    "8.0.1.10": "8.0.1.6",
    "8.1.99.99": "8.0.1.6",
    "8.2.0.0": "8.2",
    "10.0": "8.2",
}


@pytest.fixture
def client_at(start, tmp_path):
    def client(version):
        kernels = [{"op": "conv2d", "name": x, "seconds": [s]} for x, s in CONV_SECONDS.items()]
        kernels += [
            {"op": "shuffle", "name": layout, "layouts": [layout], "dtypes": DTYPES}
            for layout in LAYOUTS
        ]
        kernels.append({"op": "reorder", "name": "reorder", "layouts": LAYOUTS, "dtypes": DTYPES})
        flags = device_flags(tmp_path, [kernel | {"version": version} for kernel in kernels])
        return start("--tuning", "blocking", "--rules", RULES, *flags).client

    return client


def test_selector_answers_for_every_version(client_at):
    client = client_at("1")
    for version, like in (dict(zip(HISTORY, HISTORY, strict=True)) | EDGES).items():
        tactics, shuffles = HISTORY[like]

        def ask(version=version, **question):
            return client.check_rules("test", version, device="test", **question)

        assert bool(ask().rules) == bool(tactics or shuffles), version
        for name in CONV_SECONDS:
            assert bool(ask(tactic=f"test/{name}").tactic_banned_by) == (f"test/{name}" in tactics)
        for dtype, layout in itertools.product(DTYPES, LAYOUTS):
            answer = ask(dtype=dtype, layout=layout)
            assert bool(answer.shuffle_banned_by) == ((dtype, layout) in shuffles), version
            assert not answer.reorder_banned_by
    assert client.check_rules("onednn", "7.2").rules == []


@pytest.mark.parametrize("version", HISTORY)
def test_runs_obey_the_version_that_the_library_reports(client_at, version):
    tactics, shuffles = HISTORY[version]
    client = client_at(version)
    fastest = "test/1003" if tactics else "test/1001"
    assert client.run([conv()], conv_feeds(), device="test").tactics == [fastest]

    x = np.arange(64 * 4).reshape(1, 64, 2, 2) % 101
    expected = x.reshape(1, 2, 32, 2, 2).swapaxes(1, 2).reshape(x.shape)
    for layout in LAYOUTS:
        # A pin takes the shuffle to this layout, unless a ban stands in the way.
        pin = client.pin(family="shuffle", layout=layout, reason="to try this layout")
        for dtype in DTYPES:
            result = client.run([unary("shuffle", group=2)], {"x": x.astype(dtype)}, device="test")
            np.testing.assert_array_equal(result["y"], expected.astype(dtype), strict=True)
            assert result.fallbacks == []
            assert (f"test/{layout}" in result.tactics) == ((dtype, layout) not in shuffles)
        client.remove_rule(pin)
