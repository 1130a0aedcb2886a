"""Requests that run at the same time get what each gets alone.

OPSERVE_TEST_GRAPHS=FIRST:END runs other seeds than the usual ones; with -s it prints the counts.
"""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from opserve import Batching
from tests.integration.compiler.random_graphs import AIMS, Graph
from tests.integration.compiler.test_differential import TOLERANCE
from tests.integration.compiler.test_differential_shapes import outcome, resized
from tests.support.common import wait_until
from tests.support.onnx_cases import save_model
from tests.support.queueing import occupied, queued

REQUESTS = 8
WIDTH = 128


def positive_rows(g, x):
    """As many rows as the data decide, as a detector's output has."""
    first = g.Gather(x, np.array(0), axis=1)
    return g.Compress(x, g.Greater(first, 0.0), axis=0)


def quantised_product(g, x):
    """Its scale comes from the whole tensor, so any foreign row would change every result."""
    values, scale, zero = g.DynamicQuantizeLinear(x, outputs=3)
    weights = g.random.integers(-127, 128, (WIDTH, WIDTH), np.int8)
    sums = g.Cast(g.MatMulInteger(values, weights, zero), to=onnx.TensorProto.FLOAT)
    return g.Mul(sums, g.Mul(scale, 1e-3))


def add_text_branch(g):
    """The steps that are not smooth come first, since they would magnify a rounding error."""
    x = g.input(5, WIDTH)
    for block in (positive_rows, quantised_product):
        x = block(g, x) if g.chance(0.6) else x
    for _ in range(g.between(1, 3)):
        y = g.linear(x, WIDTH, WIDTH, bias=g.chance(0.7))
        y = g.one_of(g.Relu, g.Tanh, g.Identity)(g.Add(y, x) if g.chance(0.5) else y)
        # This mixes the rows of one request, as attention does.
        x = g.Softmax(y, axis=0) if g.chance(0.3) else y
    g.outputs.append(x)


def add_image_branch(g):
    x = g.input(1, 64, 3, 3)
    y = g.conv(x, 64, 64, g.one_of(1, 3), auto_pad="SAME_UPPER")
    g.outputs.append(g.Relu(g.Add(y, x)) if g.chance(0.5) else y)


def shuffled(graph, x):
    return graph.random.permutation(x.ravel()).reshape(x.shape)


def requests_for(graph, text, image):
    for _ in range(REQUESTS):
        batch = graph.one_of(1, 1, 2, 3)
        feeds = resized(graph, [0], lambda _, batch=batch: batch) if graph.chance(0.3) else {}
        feeds = {name: shuffled(graph, x) for name, x in (feeds or graph.feeds).items()}
        feeds[text] = graph.noise(graph.between(1, 24), WIDTH, scale=graph.one_of(0.1, 1, 30))
        feeds[image] = graph.noise(graph.one_of(1, 1, 2), 64, 3, graph.one_of(3, 3, 2))
        yield feeds


def assert_alike(actual, expected, exactly, where):
    if isinstance(expected, tuple) or isinstance(actual, tuple):
        assert actual == expected, where
        return
    for name, value in expected.items():
        bound = 0 if exactly else TOLERANCE * np.abs(value[np.isfinite(value)]).max(initial=1)
        np.testing.assert_allclose(
            actual[name], value, rtol=0, atol=bound, strict=True, err_msg=where
        )


def compare(seed, server, points, folder, counts):
    graph = Graph(seed)
    add_text_branch(graph)
    add_image_branch(graph)
    parts = (graph.nodes, graph.feeds, graph.outputs, graph.weights)
    path = save_model(folder / "net.onnx", *parts, free=True)
    # With settings, every segment is batched, whether or not that pays.
    model = server.client.load(path, batching=Batching(64) if seed % 3 == 0 else None)
    requests = list(requests_for(graph, *list(graph.feeds)[-2:]))
    for deterministic in (False, True):
        alone = [outcome(model, feeds, deterministic=deterministic) for feeds in requests]
        with ThreadPoolExecutor(2 * REQUESTS) as pool, points.count("join") as joins:
            with occupied(server, points, pool):
                together = [
                    pool.submit(outcome, model, feeds, deterministic=deterministic)
                    for feeds in requests
                ]
                wait_until(
                    lambda calls=together: queued(server) == sum(not x.done() for x in calls)
                )
            for actual, expected in zip(together, alone, strict=True):
                assert_alike(actual.result(), expected, deterministic, f"seed {seed}")
        assert not (deterministic and joins.count)
        counts["joined graphs"] += joins.count > 0
        counts["answers"] += sum(not isinstance(x, tuple) for x in alone)
    model.unload()


@pytest.mark.parametrize("flags", [(), ("--check-memory",)], ids=str)
def test_concurrent_requests_get_what_they_get_alone(start, points, tmp_path, flags):
    asked = os.environ.get("OPSERVE_TEST_GRAPHS")
    seeds = (
        range(*map(int, asked.split(":")))
        if asked
        else range(len(flags), len(AIMS), 1 + len(flags))
    )
    # A tactic that tuning chose in between would round differently, even under `deterministic`.
    server = start("--threads=2", "--tuning=frozen", *flags, env=points.env)
    counts = Counter()
    for seed in seeds:
        compare(seed, server, points, tmp_path, counts)
    print(dict(counts))
    assert counts["joined graphs"] > len(seeds) / 2
    assert counts["answers"] > len(seeds) * REQUESTS
