"""Changing shapes and several clients on a GPU, while a server on its defaults tunes."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import opserve
from tests.gpu.model_checks import Models
from tests.gpu.op_checks import MismatchError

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
