"""A model is compiled and packed once, whatever its shapes, and the server says what that cost."""

import re

import numpy as np
import pytest

import opserve
from tests.support.common import (
    binary,
    command,
    command_json,
    noise,
    unary,
    wait_until,
)

SIDE = 1024
WEIGHT_BYTES = 4 * SIDE * SIDE


def load_dense(client, seed=0, name=""):
    ops = [binary("matmul_v2", out="a"), unary("relu", "a")]
    return client.load(ops, name=name, constants={"w": noise(SIDE, SIDE, seed=seed)})


def check(model, rows, seed=0):
    x = noise(rows, SIDE, seed=rows)
    expected = np.maximum(x @ noise(SIDE, SIDE, seed=seed), 0)
    np.testing.assert_allclose(model.run({"x": x})["y"], expected, atol=1e-3)


def costs(server):
    return {x.name: x for x in server.client.cache_stats().models}


def test_new_shape_only_binds(start):
    server = start("--tuning=off")
    model = load_dense(server.client, name="dense")
    for rows in (5, 2, 200, 77, 5):
        check(model, rows)
    cost = costs(server)["dense"]
    assert (cost.compilations, cost.recompilations, cost.bindings) == (1, 0, 4)
    assert min(cost.compile_seconds, cost.bind_seconds) > 0
    # A size of 1 broadcasts, so it gets a graph of its own. That shares the packed weights.
    check(model, 1)
    assert (costs(server)["dense"].recompilations, costs(server)["dense"].rebuilds) == (1, 0)
    assert WEIGHT_BYTES < server.client.cache_stats().plans.bytes < 1.1 * WEIGHT_BYTES


def test_wrong_shape_gets_the_same_error_before_and_after_a_compilation(start):
    model, errors = load_dense(start().client), []
    for _ in range(2):
        with pytest.raises(opserve.Error, match=r"matmul_v2.*\[3,7\].*1024") as caught:
            model.run({"x": noise(3, 7)})
        errors.append(str(caught.value))
        check(model, 3)
    assert errors[0] == errors[1]


def test_counts_by_model_agree_in_the_rpc_the_metrics_and_the_command(start):
    server = start("--tuning=blocking")
    first, second = (load_dense(server.client, seed, name) for seed, name in enumerate("ab"))
    for rows in (10, 10, 11):
        check(first, rows)
    check(second, 12, seed=1)
    a, b = costs(server)["a"], costs(server)["b"]
    assert (a.hits, a.misses, a.bindings, b.hits, b.misses, b.bindings) == (2, 1, 2, 1, 0, 1)
    assert (a.hit_rate, a.handle) == (pytest.approx(2 / 3), first.handle)
    metrics = server.metrics()
    for field in ("compilations", "recompilations", "compile_seconds", "bindings", "bind_seconds"):
        value = metrics[f'opserve_model_{field}_total{{model="a"}}']
        assert value == pytest.approx(getattr(a, field))
    assert metrics['opserve_model_cache_hits_total{model="a"}'] == 2
    assert metrics['opserve_model_cache_misses_total{model="a"}'] == 1
    assert re.search(r"^a +2 +1 +66.7% +1 +0 ", command(server, "cache", "stats").stdout, re.M)
    assert [x["name"] for x in command_json(server, "cache", "stats")["models"]] == ["a", "b"]


@pytest.mark.parametrize(("memory", "thrashes"), [("104MiB", False), ("56MiB", True)])
def test_packed_weights_stay_while_they_fit_and_thrashing_is_told(start, memory, thrashes):
    server = start("--tuning=off", "--spill-dir=off", "--max-memory", memory)
    models = [load_dense(server.client, seed, f"m{seed}") for seed in range(9)]
    for seed, model in [*enumerate(models)] * 2:
        check(model, 2, seed)
    rebuilds = sum(x.rebuilds for x in costs(server).values())
    assert (rebuilds > 0, "had to be rebuilt" in server.log()) == (thrashes, thrashes)
    assert rebuilds == sum(y for x, y in server.metrics().items() if "model_rebuilds" in x)


def test_original_of_a_packed_weight_leaves_memory_and_can_still_be_read(start, cache_dir):
    server = start("--tuning=off")
    model = load_dense(server.client)
    check(model, 2)
    wait_until(lambda: server.client.cache_stats().plans.spilled_bytes or "stay in" in server.log())
    if re.search("itself in memory|disk would have less", server.log()):
        pytest.skip("the temporary folder is not on a disk with room")
    assert server.metrics()["opserve_spilled_weight_bytes"] > 0.99 * WEIGHT_BYTES
    assert all(".sqlite" in file.name for file in cache_dir.iterdir())
    x = noise(3, SIDE)
    np.testing.assert_allclose(
        model.run({"x": x}, reference=True)["y"], model.run({"x": x})["y"], atol=1e-3
    )
    model.unload()
    wait_until(lambda: server.client.cache_stats().plans.spilled_bytes == 0)
