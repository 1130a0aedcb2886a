"""Batches: those that form by default, and those under a load's own settings."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opserve
from opserve import Batching
from tests.support.common import Code, binary, device_flags, noise, refused, unary, wait_until
from tests.support.onnx_cases import save_text
from tests.support.queueing import occupied, queue_up

FOREVER = 60
WEIGHTS = noise(8, 5, seed=1)
WIDE = noise(256, 256, seed=2)


@pytest.fixture
def pool():
    with ThreadPoolExecutor(24) as pool:
        yield pool


@pytest.fixture
def served(start, points):
    return start("--tuning=off", "--workers=1", env=points.env)


def product(client, batching, **options):
    return client.load(
        [binary("matmul_v2")], constants={"w": WEIGHTS}, batching=batching, **options
    )


def check_product(result, x):
    np.testing.assert_allclose(result["y"], x @ WEIGHTS, atol=1e-5, strict=True)


def test_a_full_batch_starts_at_once_and_each_request_gets_its_rows(served, pool):
    model = product(served.client, Batching(6, FOREVER))
    assert model.batching == Batching(6, FOREVER)
    inputs = [noise(rows, 8, seed=rows) for rows in (1, 2, 3)]
    for x, result in zip(inputs, pool.map(lambda x: model.run({"x": x}), inputs), strict=True):
        check_product(result, x)
        assert result.batch_size == 6


def test_a_lone_request_waits_for_the_delay_and_counts_it_as_queueing(served):
    result = product(served.client, Batching(4, 0.05)).run({"x": noise(1, 8)})
    assert result.batch_size == 1
    assert result.queue_seconds >= 0.05


def test_a_preferred_size_does_not_wait(served, pool):
    model = product(served.client, Batching(8, FOREVER, preferred_batch_sizes=(2,)))
    assert [x.batch_size for x in pool.map(model.run, [{"x": noise(1, 8)}] * 2)] == [2, 2]


def test_without_a_delay_requests_gather_while_the_worker_is_busy(served, points, pool):
    model = product(served.client, Batching(3))
    with points.pause("step") as held:
        futures = [pool.submit(model.run, {"x": noise(1, 8)})]
        held.wait()
        futures += [queue_up(served, pool, model.run, {"x": noise(1, 8)}) for _ in range(5)]
    assert [future.result().batch_size for future in futures] == [1, 3, 3, 3, 2, 2]


def test_requests_of_different_lengths_share_a_pass_over_the_weights_by_default(
    start, points, pool
):
    server = start("--threads=2", env=points.env)
    model = server.client.load([binary("matmul_v2")], constants={"w": WIDE})
    inputs = [noise(1, length, 256, seed=length) for length in range(2, 14)]
    assert model.run({"x": inputs[0]}).batch_size == 0
    with points.count("join") as joins:
        with occupied(server, points, pool):
            futures = [queue_up(server, pool, model.run, {"x": x}) for x in inputs]
        results = [future.result() for future in futures]
    for x, result in zip(inputs, results, strict=True):
        np.testing.assert_allclose(result["y"], x @ WIDE, atol=1e-4, strict=True)
    assert max(result.batch_size for result in results) > len(inputs) / 2
    assert joins.count > 0


def test_a_batch_size_of_one_turns_batching_off(served, points, pool):
    model = served.client.load([binary("matmul_v2")], constants={"w": WIDE}, batching=Batching(1))
    with occupied(served, points, pool):
        futures = [queue_up(served, pool, model.run, {"x": noise(1, 256)}) for _ in range(4)]
    assert [future.result().batch_size for future in futures] == [1] * 4


def test_the_size_of_batches_is_measured_under_load_and_kept(start, pool):
    server = start("--threads=2")
    ops = [binary("matmul_v2", f"x{i}", f"w{i}", f"x{i + 1}") for i in range(8)]
    weights = {f"w{i}": noise(1024, 1024, seed=i) / 32 for i in range(8)}
    model = server.client.load(ops, constants=weights)

    def is_measured():
        list(pool.map(model.run, [{"x0": noise(16, 1024)}] * 96))
        return server.client.cache_entries(family="batch")

    wait_until(is_measured, 300)
    assert server.stop() == 0
    (entry,) = start("--threads=2").client.cache_entries(family="batch")
    assert len(entry.measurements) == 4


def test_a_request_gets_only_its_own_detections(served, pool, tmp_path):
    graph = """g (float[N, 4] x) => (y) {
        keep = Greater(x, zero)
        flat = Reshape(keep, all)
        y = Compress(x, flat)
    }"""
    path = save_text(tmp_path / "model", graph, zero=np.float32(0), all=np.array([-1]))
    model = served.client.load(path, batching=Batching(2, FOREVER))
    inputs = np.float32([[[7, 8, -1, -1]], [[-1, -1, -1, -1]]])
    results = list(pool.map(lambda x: model.run({"x": x}), inputs))
    assert [result["y"].tolist() for result in results] == [[7, 8], []]
    assert [result.batch_size for result in results] == [2, 2]


def test_a_device_joins_rows_in_its_own_memory(start, points, pool, tmp_path):
    kernels = [{"op": "matmul_v2", "name": "only"}]
    server = start("--tuning=off", *device_flags(tmp_path, kernels), env=points.env)
    model = server.client.load(
        [binary("matmul_v2")], constants={"w": WIDE}, device="test:0", batching=Batching(6, FOREVER)
    )
    inputs = [noise(rows, 256, seed=rows) for rows in (1, 2, 3)]
    with points.count("join") as joins:
        results = list(pool.map(lambda x: model.run({"x": x}), inputs))
    for x, result in zip(inputs, results, strict=True):
        np.testing.assert_allclose(result["y"], x @ WIDE, atol=1e-4, strict=True)
        assert (result.batch_size, result.fallbacks) == (6, [])
    assert joins.count == 1


@pytest.mark.parametrize(
    ("feeds", "options"),
    [
        ({"x": noise(5, 8)}, {}),
        ({"x": noise(0, 8)}, {}),
        ({"x": noise(1, 8), "w": WEIGHTS}, {}),
        ({"x": noise(1, 8)}, {"deterministic": True}),
        ({"x": noise(1, 8)}, {"reference": True}),
        ({"x": noise(1, 8)}, {"profile": True}),
    ],
)
def test_what_cannot_share_a_batch_runs_alone_at_once(untuned_server, feeds, options):
    model = product(untuned_server.client, Batching(4, FOREVER))
    result = model.run(feeds, **options)
    model.unload()
    check_product(result, feeds["x"])
    assert result.queue_seconds < FOREVER


def test_a_bad_request_fails_alone(served, pool):
    lookup = opserve.op("lookup_table_v2", {"Ids": "ids", "W": "w"}, {"Out": "y"})
    model = served.client.load([lookup], constants={"w": WEIGHTS}, batching=Batching(3, FOREVER))
    first, bad, last = (pool.submit(model.run, {"ids": np.array([[i]])}) for i in (2, 99, 7))
    with refused(Code.OUT_OF_RANGE, "99"):
        bad.result()
    np.testing.assert_array_equal(first.result()["y"], WEIGHTS[None, [2]])
    np.testing.assert_array_equal(last.result()["y"], WEIGHTS[None, [7]])


def test_an_op_that_mixes_rows_sees_only_its_own_requests(served, pool):
    model = served.client.load([unary("reduce_sum", dim=[0])], batching=Batching(4, FOREVER))
    inputs = [noise(2, 8, seed=seed) for seed in range(2)]
    for x, result in zip(inputs, pool.map(lambda x: model.run({"x": x}), inputs), strict=True):
        np.testing.assert_array_equal(result["y"], x.sum(0))
        assert result.batch_size == 4


def test_the_settings_of_one_load_do_not_reach_another(served):
    plain = product(served.client, None)
    named = product(served.client, Batching(4), name="batched")
    assert named.handle == plain.handle
    assert plain.run({"x": noise(1, 8)}).batch_size == 0
    assert served.client.model("batched").run({"x": noise(1, 8)}).batch_size == 1


def test_the_queue_of_a_model_has_a_limit(served, pool):
    model = product(served.client, Batching(2, FOREVER, max_queue_size=1))
    with opserve.Client(served.address, timeout=5) as hasty:
        waiting = queue_up(served, pool, product(hasty, model.batching).run, {"x": noise(1, 8)})
        with refused(Code.RESOURCE_EXHAUSTED, "max_queue_size"):
            model.run({"x": noise(1, 8)})
    assert waiting.exception() is not None
    wait_until(lambda: served.metrics()["opserve_requests_queued"] == 0)


@pytest.mark.parametrize("leaver", [0, 1])
def test_a_batch_outlives_a_member_that_leaves(served, points, pool, leaver):
    clients = [opserve.Client(served.address) for _ in range(2)]
    models = [product(client, Batching(2, FOREVER)) for client in clients]
    x = noise(1, 8)
    with points.pause("step") as held:
        futures = [queue_up(served, pool, models[0].run, {"x": x})]
        futures.append(pool.submit(models[1].run, {"x": x}))
        held.wait()
        clients[leaver].close()
        assert futures[leaver].exception() is not None
    result = futures[1 - leaver].result()
    clients[1 - leaver].close()
    check_product(result, x)
    assert result.batch_size == 2


@pytest.mark.parametrize(
    ("batching", "code", "part"),
    [
        (Batching(4, -1.0), Code.OUT_OF_RANGE, "max_delay_seconds is -1"),
        (Batching(4, float("nan")), Code.OUT_OF_RANGE, "max_delay_seconds is nan"),
        (Batching(4, preferred_batch_sizes=(5,)), Code.OUT_OF_RANGE, "preferred_batch_sizes has 5"),
        (Batching(0, 0.1), Code.INVALID_ARGUMENT, "max_batch_size is 0"),
    ],
)
def test_bad_settings_are_refused(untuned_server, batching, code, part):
    with refused(code, part):
        product(untuned_server.client, batching)


@pytest.mark.parametrize("workers", [1, 3])
def test_random_requests_each_get_their_own_answer(start, pool, workers):
    server = start("--threads", "3", "--workers", str(workers))
    ops = [binary("matmul_v2", out="h"), binary("elementwise_add", "h", "b")]
    model = server.client.load(
        ops, constants={"w": WEIGHTS}, fetch=["y", "h"], batching=Batching(8, 0.005)
    )

    def ask(seed):
        choose = random.Random(seed)
        rows, length = choose.randint(1, 4), choose.randint(1, 2)
        feeds = [("x", noise(rows, length, 8, seed=seed)), ("b", noise(rows, 1, 5, seed=seed))]
        x, b = (value for _, value in feeds)
        result = model.run(dict(choose.sample(feeds, 2)))
        np.testing.assert_allclose(result["h"], x @ WEIGHTS, atol=1e-5, strict=True)
        np.testing.assert_allclose(result["y"], x @ WEIGHTS + b, atol=1e-5, strict=True)
        assert rows <= result.batch_size <= 8
        return result.batch_size > rows

    assert any(list(pool.map(ask, range(400))))
