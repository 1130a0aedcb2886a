"""Changing shapes, several clients and state on a GPU, while a server on its defaults tunes."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import opserve
from tests.gpu.model_checks import Models
from tests.gpu.op_checks import MismatchError, error_of, expect_close

_PRECISION = "float16"
_CLIENTS = 8


def _model(models: Models, name: str, **options: object) -> opserve.Model:
    client = models.servers.client("background")
    return models.loaded(name, client, device="gpu", precision=_PRECISION, **options)


def check_new_shapes(models: Models, name: str, sizes: range) -> str:
    """Tunes the size in the middle, whose entries must then serve the others."""
    network, model = models.network(name), _model(models, name)
    model.tune(network.feeds(1, sizes[len(sizes) // 2] - 1))
    inputs = [network.feeds(1, size) for size in sizes]
    results = [model.run(feeds) for feeds in inputs]
    error = max(
        models.error_of(x, name, feeds, _PRECISION)
        for x, feeds in zip(results, inputs, strict=True)
    )
    hits, misses = sum(x.cache.hits for x in results), sum(x.cache.misses for x in results)
    planning = [x.plan_seconds * 1e3 for x in results]
    details = (
        f"{len(sizes)} shapes, {hits} hits and {misses} misses, error {error:.1e}; planning took "
        f"{statistics.median(planning):.1f} ms, and {max(planning):.1f} ms at most"
    )
    if misses > hits:
        raise MismatchError(f"the ranges do not serve: {details}")
    return details


def check_clients(
    models: Models, name: str, sizes: range, batching: opserve.Batching | None
) -> str:
    network, model = models.network(name), _model(models, name, batching=batching)
    inputs = [network.feeds(1, size) for size in sizes] * 20
    with ThreadPoolExecutor(_CLIENTS) as pool:
        results = list(pool.map(model.run, inputs))
        started = time.monotonic()
        results += pool.map(model.run, inputs)
        per_second = len(inputs) / (time.monotonic() - started)
    error = max(
        models.error_of(x, name, feeds, _PRECISION)
        for x, feeds in zip(results, inputs * 2, strict=True)
    )
    largest, replayed = max(x.batch_size for x in results), sum(x.replayed for x in results)
    details = (
        f"{per_second:.0f} requests a second, error {error:.1e}; {replayed} of {len(results)} were "
        f"replayed, and the largest batch was {largest}"
    )
    if largest < 2 if batching else not replayed:
        raise MismatchError(details)
    return details


def check_sequence(models: Models) -> str:
    """Attends to a cache that grows on the GPU, and to the same cache on the CPU."""
    attrs = {"kv_order": "bhsd", "causal": True, "scale": 0.125}
    ops = [
        opserve.op("concat", {"X": ["past", "new"]}, {"Out": "present"}, {"axis": 2}),
        opserve.op("attention", {"Q": "q", "K": "present", "V": "present"}, {"Out": "y"}, attrs),
    ]
    model = models.servers.client("background").load(ops, fetch=["y", "present"])
    state, empty = {"past": "present"}, {"past": np.zeros((1, 2, 0, 64), np.float32)}
    random, seconds = np.random.default_rng(0), []
    with (
        model.sequence(state, empty, device="gpu") as on_gpu,
        model.sequence(state, empty, device="cpu") as on_cpu,
    ):
        for count in (70, *[1] * 60):
            shapes = {"q": (1, count, 6, 64), "new": (1, 2, count, 64)}
            feeds = {name: random.standard_normal(x, np.float32) for name, x in shapes.items()}
            result = on_gpu.run(feeds)
            expect_close(error_of(result["y"], on_cpu.run(feeds)["y"]), 1e-4, "a step")
            if result.fallbacks:
                raise MismatchError(f"these ops fell back: {result.fallbacks}")
            seconds.append(result.compute_seconds)
    return f"a step takes {statistics.median(seconds) * 1e3:.2f} ms"
