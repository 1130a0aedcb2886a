"""One compiled model gives, at each shape, what a model compiled for that shape alone gives.

The first model leaves every size free, and runs the fast kernels. The second has fixed sizes, so no
symbol takes part in compiling it, and runs the reference kernels. Where the second refuses a shape,
the first must refuse it in the same words.

OPSERVE_TEST_GRAPHS=FIRST:END runs other seeds than the usual ones; with -s it prints the counts.
"""

import os
from collections import Counter

import numpy as np

import opserve
from tests.integration.compiler.random_graphs import AIMS, Graph
from tests.integration.compiler.test_differential import TOLERANCE, loaded
from tests.support.harness.server import Server
from tests.support.onnx_cases import save_model

USUAL_SEEDS = range(3 * len(AIMS))


def resized(graph, axes, change):
    """New feeds, changed along `axes` wherever they agree with the first feed of their rank."""
    feeds, firsts = {}, {}
    for name, x in graph.feeds.items():
        first = firsts.setdefault(x.ndim, x.shape)
        shape = [
            change(size) if axis in axes and size == first[axis] else size
            for axis, size in enumerate(x.shape)
        ]
        data = graph.noise(*shape)
        feeds[name] = np.resize(x, shape) if x.size > 0 else (data > 0).astype(x.dtype)
    return feeds


def shapes_to_try(graph):
    """Ordinary sizes, sizes of 0 and 1, and ones that change parity or cross a crop's limit."""
    yield graph.feeds
    for batch in (2, 3, 1, 0):
        yield resized(graph, [0], lambda _, batch=batch: batch)
    for axes in ([2], [3], [2, 3], [0, 2], [1]):
        for step in (1, 2, -1, 8):
            yield resized(graph, axes, lambda size, step=step: max(size + step, 0))
        yield resized(graph, axes, lambda _: 1)
    yield resized(graph, [3], lambda _: 0)
    yield graph.feeds


def outcome(model, feeds, **options):
    try:
        return model.run(feeds, **options)
    except opserve.Error as error:
        return error.code, error.message


def compare_shapes(seed, server, folder, counts):
    graph = Graph(seed)

    def saved(feeds, free):
        parts = (graph.nodes, feeds, graph.outputs, graph.weights)
        return loaded(server, save_model(folder / "net.onnx", *parts, free=free))

    with saved(graph.feeds, free=True) as shared:
        for feeds in shapes_to_try(graph):
            where = f"seed {seed} at {[x.shape for x in feeds.values()]}"
            with saved(feeds, free=False) as alone:
                expected = outcome(alone, feeds, reference=True)
            actual = outcome(shared, feeds)
            if isinstance(expected, tuple) or isinstance(actual, tuple):
                assert actual == expected, where
                counts["refused"] += 1
                continue
            counts["answered"] += 1
            for name, value in expected.items():
                bound = TOLERANCE * np.abs(value[np.isfinite(value)]).max(initial=1)
                np.testing.assert_allclose(
                    actual[name], value, rtol=0, atol=bound, strict=True, err_msg=where
                )
        [costs] = server.client.cache_stats().models
    counts["compiled"] += costs.compilations
    counts["bound"] += costs.bindings


def test_one_compiled_model_serves_every_shape(tmp_path):
    asked = os.environ.get("OPSERVE_TEST_GRAPHS")
    counts = Counter()
    flags = ("--check-memory", "--tuning=off", "--warm-shapes=0")
    with Server(tmp_path / "cache", *flags) as server:
        for seed in range(*map(int, asked.split(":"))) if asked else USUAL_SEEDS:
            compare_shapes(seed, server, tmp_path, counts)
    print(dict(counts))
    # The test says little unless many shapes were only bound, and many others failed a guard.
    assert counts["bound"] - counts["compiled"] > counts["answered"] / 5
    assert counts["compiled"] > counts["answered"] / 10
    assert counts["refused"] > 0
