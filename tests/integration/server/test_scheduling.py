"""Which request runs when: fairness, switches between steps, priorities, timeouts and the queue."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.common import Code, binary, noise, refused, unary, wait_until
from tests.support.kserve import BATCHED, connect, inputs_of, rejected, save_scale
from tests.support.onnx_cases import ENDLESS_LOOP, save_text
from tests.support.queueing import occupied, queue_up, queued

ONES = np.ones((1, 3), np.float32)


@pytest.fixture
def pool():
    with ThreadPoolExecutor(24) as pool:
        yield pool


def running(server):
    return server.metrics()["opserve_requests_running"]


def test_each_thread_can_take_a_request_unless_workers_says_otherwise(start, points, pool):
    for flags, workers, threads in [((), 4, 4), (("--workers=2",), 2, 2)]:
        server = start("--threads=4", "--tuning=off", *flags, env=points.env)
        (device,) = server.client.devices()
        assert device.fingerprint.endswith(f"threads={threads}")
        with occupied(server, points, pool):
            assert running(server) == device.workers == workers
        server.stop()


def test_a_short_request_is_answered_while_long_ones_of_any_model_go_on(start, pool, tmp_path):
    server = start("--threads=2", "--max-loop-iterations=1000000000000")
    loop = server.client.load(save_text(tmp_path / "loop", ENDLESS_LOOP))
    endless = [pool.submit(loop.run, {"x": noise(64), "go": np.array([True])}) for _ in range(3)]
    wait_until(lambda: running(server) == 2 and queued(server) == 1)
    x = noise(4)
    np.testing.assert_array_equal(
        server.client.run([unary("abs")], {"x": x}, timeout=60)["y"], abs(x)
    )
    np.testing.assert_array_equal(loop.run({"x": x, "go": np.array([False])}, timeout=60)["y"], x)
    assert not any(future.done() for future in endless)
    server.client.close()


def test_a_long_plan_pauses_between_steps_and_still_ends_under_a_flood(start, points, pool):
    server = start("--workers=1", "--tuning=off", env=points.env)
    ops = [binary("matmul_v2", f"x{i}", "w", f"x{i + 1}") for i in range(100)]
    chain = server.client.load(ops, constants={"w": np.eye(512, dtype=np.float32)})
    short, x = server.client.load([unary("abs")]), noise(512, 512)
    long = pool.submit(chain.run, {"x0": x})
    wait_until(lambda: running(server) == 1 or long.done())

    def flood():
        answers = 0
        while not long.done():
            short.run({"x": ONES})
            answers += 1
        return answers

    floods = [pool.submit(flood) for _ in range(4)]
    np.testing.assert_allclose(long.result()["x100"], x, atol=1e-3)
    assert sum(each.result() for each in floods) > 4 * len(floods)
    assert long.result().queue_seconds > 0


def test_requests_that_fit_only_one_at_a_time_all_succeed(start, pool):
    server = start("--threads=4", "--tuning=off", "--max-memory=256MiB")
    ops = [
        binary("matmul_v2", "a", "b", "wide"),
        unary("softmax", "wide", "p"),
        unary("reduce_max", "p", reduce_all=True),
    ]
    model = server.client.load(ops)
    feeds = {"a": noise(6000, 1), "b": noise(1, 3000)}
    expected = model.run(feeds)["y"]
    for result in pool.map(model.run, [feeds] * 8):
        np.testing.assert_array_equal(result["y"], expected)
    assert server.client.cache_stats().plans.evictions == 0


def test_a_flood_for_one_model_neither_shuts_out_nor_holds_up_another(start, points, pool):
    server = start("--tuning=off", "--workers=1", "--max-queue=8", env=points.env)
    busy, quiet = (server.client.load([unary(op)]) for op in ("relu", "abs"))
    feeds = {"x": noise(4)}
    with points.pause("step") as held:
        flood = [pool.submit(busy.run, feeds)]
        held.wait()
        flood += [queue_up(server, pool, busy.run, feeds) for _ in range(8)]
        with refused(Code.RESOURCE_EXHAUSTED, "--max-queue"):
            busy.run(feeds)
        other = queue_up(server, pool, quiet.run, feeds)
        held.release()
        held.wait()
        held.release()
        np.testing.assert_array_equal(other.result(30)["y"], abs(feeds["x"]))
        assert sum(future.done() for future in flood) <= 1
    assert all(future.exception() is None for future in flood)


@pytest.fixture
def kserve(start, points, tmp_path):
    """Starts a server whose model `m` has the given settings of dynamic_batching."""

    def serve(*flags, dynamic=None):
        config = None if dynamic is None else f"{BATCHED} dynamic_batching {{ {dynamic} }}"
        save_scale(tmp_path / "models", "m", config=config)
        server = start(f"--model-repository={tmp_path}/models", *flags, env=points.env)
        client = connect(server)
        client.infer("m", inputs_of(x=ONES))
        return (
            server,
            lambda x=ONES, **options: client.infer("m", inputs_of(x=x), **options),
            client,
        )

    return serve


@pytest.mark.parametrize(
    ("dynamic", "order"),
    [(None, [1, 2, 9, 0]), ("priority_levels: 3 default_priority_level: 1", [0, 9, 1, 2])],
)
def test_a_higher_priority_goes_first(kserve, points, pool, dynamic, order):
    server, infer, _ = kserve("--workers=1", "--tuning=off", dynamic=dynamic)
    full = np.ones((8, 3), np.float32)
    with points.pause("step") as held:
        blocker = pool.submit(infer, full, priority=1)
        held.wait()
        waiting = {queue_up(server, pool, infer, full, priority=p): p for p in (0, 9, 2, 1)}
        waiting[blocker] = None
        answered = []
        while waiting:
            for _step in ("Mul", "Neg"):
                held.wait()
                held.release()
            (done,) = wait_until(lambda: [future for future in waiting if future.done()])
            done.result()
            answered.append(waiting.pop(done))
    assert answered[1:] == order


def test_a_request_that_cannot_start_within_its_timeout_is_refused(kserve, points, pool):
    server, infer, _ = kserve("--tuning=off")
    with occupied(server, points, pool):
        patient = queue_up(server, pool, infer, timeout=600_000_000)
        with rejected(Code.UNAVAILABLE, "timeout expired"):
            infer(timeout=20_000)
    np.testing.assert_array_equal(patient.result().as_numpy("y"), 2 * ONES)


def test_a_models_default_timeout_applies_only_until_a_request_starts(kserve, points, pool):
    server, infer, _ = kserve(
        dynamic="default_queue_policy { default_timeout_microseconds: 500000 }"
    )
    workers = server.client.devices()[0].workers
    with points.pause("step") as held:
        started = []
        for count in range(1, workers + 1):
            started.append(pool.submit(infer))
            held.wait(count)
        with rejected(Code.UNAVAILABLE, "timeout expired"):
            infer()
    assert all(future.exception() is None for future in started)


def test_a_burst_queues_by_default_and_a_full_queue_is_unavailable(kserve, points, pool):
    server, _, client = kserve()
    errors = []
    with occupied(server, points, pool):
        for _ in range(400):
            client.async_infer("m", inputs_of(x=ONES), lambda result, error: errors.append(error))
        wait_until(lambda: queued(server) == 400)
    wait_until(lambda: len(errors) == 400)
    assert not any(errors)
    server.stop()

    server, infer, _ = kserve("--max-queue=0")
    with occupied(server, points, pool), rejected(Code.UNAVAILABLE, "--max-queue"):
        infer()
