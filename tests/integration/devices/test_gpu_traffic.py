"""Changing shapes and several clients on the emulated GPU, with stand-ins for the libraries."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opserve
from tests.integration.devices.gpu_comparison import emulator_flags
from tests.support.common import binary, conv, conv_feeds, device_flags, noise, unary, wait_until

LAYERS = [
    binary("matmul_v2", out="a"),
    unary("softmax", "a", "b"),
    binary("matmul_v2", "b", "v"),
]
WEIGHTS = {"w": noise(64, 128, seed=1), "v": noise(128, 64, seed=2)}


@pytest.fixture
def client(start):
    return start(*emulator_flags("libraries")).client


def test_new_shapes_are_bound_from_one_compilation_and_one_tuning(client):
    model = client.load(LAYERS, constants=WEIGHTS, name="layers")
    model.tune({"x": noise(20, 64)})
    measurements = client.cache_stats().measurements
    for rows in range(16, 26):
        feeds = {"x": noise(rows, 64)}
        results = [model.run(feeds) for _ in range(2)]
        assert [(x.device, x.fallbacks, x.cache.misses) for x in results] == [("gpu:0", [], 0)] * 2
        np.testing.assert_allclose(
            results[1]["y"], model.run(feeds, device="cpu", reference=True)["y"], atol=1e-5
        )
    assert results[1].replayed
    stats = client.cache_stats()
    assert stats.measurements == measurements
    # The other is the reference's.
    assert stats.models[0].compilations == 2


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_requests_of_different_lengths_are_batched_by_op(client, precision):
    batching = opserve.Batching(max_batch_size=6, max_delay_seconds=20)
    inputs = [{"x": noise(rows, 64, seed=rows)} for rows in (1, 2, 3)]
    alone = [
        client.run(LAYERS, x, "y", constants=WEIGHTS, precision=precision)["y"] for x in inputs
    ]
    model = client.load(LAYERS, constants=WEIGHTS, batching=batching, precision=precision)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(model.run, inputs))
    assert [(x.device, x.batch_size) for x in results] == [("gpu:0", 6)] * 3
    for result, expected in zip(results, alone, strict=True):
        np.testing.assert_array_equal(result["y"], expected)


def test_new_shape_does_not_wait_for_an_engine_to_be_compiled(start, tmp_path):
    """The scripted engine is the faster one, and the only one that compiles."""
    tactics = [
        {"op": "conv2d", "name": "compiled", "seconds": [1e-4], "compiles": True},
        {"op": "conv2d", "name": "precompiled"},
    ]
    model = start(*device_flags(tmp_path, tactics, kind="gpu")).client.load([conv()])
    assert model.tune(conv_feeds(20)).tactics == ["test/compiled"]
    first = model.run(conv_feeds(21))
    assert (first.tactics, first.cache.misses) == (["test/precompiled"], 0)
    wait_until(lambda: model.run(conv_feeds(21)).tactics == ["test/compiled"])
