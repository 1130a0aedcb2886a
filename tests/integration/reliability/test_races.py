"""Bursts, clients that leave and models that change, with the server held at each stage."""

import itertools
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton

import opserve
from opserve._proto import message
from opserve._tensors import header_of
from tests.support.common import Code, binary, conv, device_flags, noise, refused, unary, wait_until
from tests.support.fault_points import FaultPoints
from tests.support.faults import (
    PROTOCOLS,
    SCALER_TACTICS,
    Cable,
    finished_calls,
    is_healthy,
    leaving,
    new_scaler,
    ramp,
    scripted,
    some,
    wait_for_queue,
)
from tests.support.front_ends import KServe, Python, Repository, at_rest
from tests.support.harness.server import Server

QUEUE = 15
RUNS = "Run", "ModelInfer", "ModelStreamInfer"
STAGES = ["dispatch", "queue", "plan", "slow-kernel", "sample", "step", "respond"]
# Longer than the server takes to see that a client has left. No result depends on it.
NOTICE_SECONDS = 0.04

each_protocol = pytest.mark.parametrize("kind", PROTOCOLS)
batched_or_not = pytest.mark.parametrize("batched", [False, True], ids=["alone", "batched"])


def at_each_stage(*ways):
    """Every stage in every way, and a sample of the protocols for each."""
    stages = [(stage, False) for stage in STAGES] + [(stage, True) for stage in ["batch", *STAGES]]
    cases = [
        (*stage, way, kind)
        for turn, (stage, way) in enumerate(itertools.product(stages, ways))
        for kind in some(PROTOCOLS[turn % 3 :] + PROTOCOLS[: turn % 3], 1)
    ]
    return pytest.mark.parametrize(("stage", "batched", "how", "kind"), cases)


@pytest.fixture(scope="module")
def points():
    with tempfile.TemporaryDirectory() as folder:
        yield FaultPoints(Path(folder))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("races")


@pytest.fixture(scope="module")
def shared_server(points, folder):
    (folder / "models").mkdir()
    slow = scripted("abs", gate=folder / "gate", log=folder / "runs")
    flags = device_flags(folder, [*SCALER_TACTICS, slow], ledger=str(folder / "ledger"))
    flags += "--tuning=blocking", f"--max-queue={QUEUE}", "--model-repository", folder / "models"
    with Server(folder / "cache", *flags, env=points.env) as server:
        yield server
        assert server.stop() == 0
        assert "[error]" not in server.log()


@pytest.fixture
def server(shared_server):
    with at_rest(shared_server, arena_bytes=1 << 20):
        yield shared_server
    assert shared_server.client.models() == []


@pytest.fixture
def front(server, kind, tmp_path):
    with kind(server, tmp_path) as front:
        yield front


@pytest.fixture
def pool():
    with ThreadPoolExecutor(QUEUE + 1) as pool:
        yield pool


@contextmanager
def held_at(stage, server, points, pool):
    """Gives the function that waits until the next request has got as far."""
    if stage != "queue":
        with points.pause(stage) as held:
            yield held.wait
        return
    with points.pause("step") as held:
        ahead = pool.submit(server.client.run, [unary("relu")], {"x": noise(1)}, device="test")
        held.wait()
        yield lambda: wait_for_queue(server, 1)
    ahead.result()


@each_protocol
@batched_or_not
def test_burst_past_the_queue_is_refused_at_once(server, front, points, pool, batched):
    model, x = new_scaler(front, batched), ramp()
    full = Code.UNAVAILABLE if isinstance(front, KServe) else Code.RESOURCE_EXHAUSTED
    model.check(x)
    with points.pause("step") as held:
        admitted = [pool.submit(model.check, x)]
        held.wait()
        admitted += [pool.submit(model.check, x * row) for row in range(QUEUE)]
        wait_for_queue(server, QUEUE)
        for _ in range(3):
            with refused(full, "--max-queue"):
                model.check(x)
        assert is_healthy(server)
        with triton.InferenceServerClient(server.address) as client:
            assert client.is_server_ready()
    for call in admitted:
        call.result()
    model.check(x)


@each_protocol
@batched_or_not
def test_work_that_expires_in_the_queue_never_runs(server, front, points, pool, batched):
    model, x = new_scaler(front, batched), ramp()
    model.check(x)
    with points.count("step") as one_run:
        model.check(x)
    with points.pause("step", lambda number: number == 1) as steps:
        running = pool.submit(model.check, x)
        steps.wait()
        for hasty in [pool.submit(model.check, x, timeout=0.1) for _ in range(4)]:
            assert hasty.exception().code == Code.DEADLINE_EXCEEDED
        wait_for_queue(server, 0)
        steps.release()
        running.result()
        model.check(x)
    assert steps.count == 2 * one_run.count


@at_each_stage("cancel", "disconnect")
def test_call_whose_client_leaves_ends_once(server, front, points, pool, stage, batched, how, kind):
    model, x = new_scaler(front, batched), ramp()
    expected = finished_calls(server, *RUNS) + 1 + (stage == "queue")
    with (
        held_at(stage, server, points, pool) as wait,
        leaving(how, kind, server, model.name, x) as leave,
    ):
        wait()
        leave()
        if stage == "queue":
            wait_for_queue(server, 0)
        time.sleep(NOTICE_SECONDS)
    wait_until(lambda: finished_calls(server, *RUNS) == expected)
    model.check(x)
    wait_until(lambda: finished_calls(server, *RUNS) == expected + 1)
    assert server.client.cache_stats().failed_tactics == 0


@each_protocol
@batched_or_not
def test_run_stops_between_steps_when_its_client_leaves(server, front, points, kind, batched):
    ops = [unary("softmax", out="x")] * 200
    name = front.load(ops, batching=opserve.Batching(2) if batched else None)
    ended = finished_calls(server, *RUNS) + 1
    with points.pause("step") as held, leaving("cancel", kind, server, name, noise(1, 2)) as leave:
        held.wait()
        leave()
        while finished_calls(server, *RUNS) < ended:
            time.sleep(NOTICE_SECONDS)
            held.release()
    assert held.count < len(ops)


@each_protocol
@batched_or_not
def test_buffers_outlive_a_cancelled_call_until_the_device_is_done(
    server, front, folder, kind, batched
):
    def in_use():
        on_device = sum(map(int, (folder / "ledger").read_text().split()))
        return server.metrics()["opserve_memory_used_bytes"], on_device

    gate, runs, x = folder / "gate", folder / "runs", noise(1, 1000)
    batching = opserve.Batching(2) if batched else None
    name = front.load([unary("abs")], device="test", batching=batching)
    idle = server.metrics()["opserve_memory_used_bytes"]
    runs.write_text("")
    gate.touch()
    with ExitStack() as stack:
        stack.callback(gate.unlink)
        leave = stack.enter_context(leaving("cancel", kind, server, name, x))
        wait_until(runs.read_text)
        busy = in_use()
        assert busy[0] >= idle + 2 * x.nbytes
        leave()
        front.unload(name)
        time.sleep(2 * NOTICE_SECONDS)
        assert in_use() == busy


@each_protocol
@pytest.mark.parametrize("stage", ["batch", "step"])
@pytest.mark.parametrize("leaver", [0, 1], ids=["first", "second"])
def test_batch_serves_the_rest_when_one_leaves(server, front, points, pool, kind, stage, leaver):
    ops, constants = [binary("elementwise_mul")], {"w": np.float32([3])}
    name = front.load(ops, constants=constants, batching=opserve.Batching(3, 60))
    rows = [noise(1, 5, seed=seed) for seed in range(3)]
    staying = {}
    with points.pause(stage) as held, ExitStack() as stack:
        for place, x in enumerate(rows):
            wait_for_queue(server, place)
            if place == leaver:
                leave = stack.enter_context(leaving("cancel", kind, server, name, x))
            else:
                staying[place] = pool.submit(front.infer, name, {"x": x})
        held.wait()
        leave()
        time.sleep(NOTICE_SECONDS)
    for place, call in staying.items():
        np.testing.assert_array_equal(call.result()["y"], 3 * rows[place])


@pytest.mark.parametrize("how", ["cancel", "disconnect"])
@pytest.mark.parametrize("stage", ["upload", "import", "publish"])
def test_load_whose_client_leaves_keeps_nothing(server, points, stage, how):
    weights, sent = noise(1000), threading.Event()
    header = {
        "name": "abandoned",
        "graph": {"ops": [binary("elementwise_add")]},
        "streamed_constants": [header_of("w", weights)],
    }

    def requests():
        yield message("LoadRequest", header=header).SerializeToString()
        yield message("LoadRequest", chunk=weights[:500].tobytes()).SerializeToString()
        if stage == "upload":
            sent.wait()
        yield message("LoadRequest", chunk=weights[500:].tobytes()).SerializeToString()

    ended = finished_calls(server, "Load") + 1
    idle = server.metrics()["opserve_memory_used_bytes"]
    cable = Cable(server)
    with points.pause(stage) as held, grpc.insecure_channel(cable.address) as channel:
        load = channel.stream_unary("/opserve.v1.OpserveService/Load").future(requests())
        wait_until(lambda: server.metrics()["opserve_memory_used_bytes"] > idle)
        if stage != "upload":
            held.wait()
        (load.cancel if how == "cancel" else cable.pull)()
        sent.set()
        channel.close()
        cable.wait_until_closed()
        # A round trip gives the transport time to report that the client has left.
        assert is_healthy(server)
        time.sleep(NOTICE_SECONDS)
    wait_until(lambda: finished_calls(server, "Load") == ended)
    assert server.client.models() == []


@pytest.mark.parametrize("kind", [Repository])
def test_repository_load_whose_client_leaves_can_be_repeated(server, front, points, pool):
    name = front.load([unary("relu")])
    front.unload(name)
    ended = finished_calls(server, "RepositoryModelLoad") + 1
    cable = Cable(server)
    with points.pause("import") as held, triton.InferenceServerClient(cable.address) as client:
        abandoned = pool.submit(client.load_model, name)
        held.wait()
        cable.pull()
        assert abandoned.exception() is not None
        time.sleep(NOTICE_SECONDS)
    wait_until(lambda: finished_calls(server, "RepositoryModelLoad") == ended)
    with front.connect() as client:
        client.load_model(name)
    assert front.infer(name, {"x": np.float32([-1, 2])})["y"].tolist() == [0, 2]
    front.unload(name)


@at_each_stage("unload", "replace")
def test_call_finishes_on_the_model_that_it_began_with(
    server, front, points, pool, stage, batched, how
):
    old, x = new_scaler(front, batched), ramp()
    with held_at(stage, server, points, pool) as wait:
        running = pool.submit(old.check, x)
        wait()
        if how == "unload":
            front.unload(old.name)
            with refused(Code.NOT_FOUND, old.name):
                old.check(x)
        else:
            # A model that has been run before would be warmed, and wait for the held worker.
            new = new_scaler(front, batched, factor=x.size + 2, name=old.name)
    running.result()
    if how == "replace":
        new.check(x)


@pytest.mark.parametrize("kind", [Repository])
@pytest.mark.parametrize("stage", ["dispatch", "plan", "step"])
def test_call_finishes_on_the_repository_version_that_it_began_with(
    server, front, points, pool, folder, stage
):
    feeds = {"x": np.float32([-1, 2])}
    factor = STAGES.index(stage) + 2.0
    # Neither has been run before, so no warming waits for the held worker.
    name, newer = (front.load([unary("scale", scale=scale)]) for scale in (-factor, factor))
    front.unload(newer)
    with points.pause(stage) as held:
        running = pool.submit(front.infer, name, feeds)
        held.wait()
        (folder / "models" / newer / "1").rename(folder / "models" / name / "2")
        (folder / "models" / name / "1").rename(folder / "models" / newer / "1")
        with front.connect() as client:
            client.load_model(name)
    assert running.result()["y"].tolist() == [factor, -2 * factor]
    assert front.infer(name, feeds)["y"].tolist() == [-factor, 2 * factor]


@each_protocol
@batched_or_not
def test_sixteen_clients_on_a_new_shape_tune_it_once(server, front, points, pool, batched):
    model, x = new_scaler(front, batched), ramp()
    before = server.client.cache_stats()
    with points.pause("dispatch") as held:
        calls = [pool.submit(model.check, x + client) for client in range(16)]
        held.wait(16)
    for call in calls:
        call.result()
    after = server.client.cache_stats()
    # Each size of batch is a shape of its own.
    problems = after.size - before.size
    assert 1 <= problems <= (5 if batched else 1)
    assert after.measurements - before.measurements == 2 * problems


@each_protocol
@batched_or_not
def test_model_serves_while_another_loads_and_is_tuned(front, points, pool, batched):
    serving, x = new_scaler(front, batched), ramp()
    serving.check(x)
    with ExitStack() as stack:
        aside = [stack.enter_context(points.pause(x)) for x in ("import", "publish", "plan")]
        # The reference runs again for the probes.
        aside.append(stack.enter_context(points.pause("slow-kernel", lambda number: number == 1)))
        samples = stack.enter_context(points.pause("sample"))
        tuning = pool.submit(lambda: new_scaler(front, factor=x.size + 2).tune(ramp()))
        for held in aside:
            held.wait()
            serving.check(x)
            held.release()
        samples.wait()
        waiting = pool.submit(serving.check, x)
        wait_for_queue(front.server, 1)
        samples.release()
        waiting.result(30)
        samples.wait()
    assert tuning.result().tactics == ["test/a"]


def test_thousands_of_shapes_level_off(start, tmp_path):
    server = start("--max-memory", "8MiB")
    ops, constants = [conv()], {"w": np.full((1, 1, 1, 1), 2, np.float32)}
    fronts = [Python(server, tmp_path)] * 6 + [KServe(server, tmp_path)]
    names = [
        fronts[0].load(ops, constants=constants, batching=batching)
        for batching in (None, opserve.Batching(4))
    ]
    for width in range(1, 2001):
        x = noise(1, 1, 1, width)
        y = fronts[width % len(fronts)].infer(names[width % 2], {"x": x})["y"]
        np.testing.assert_array_equal(y, 2 * x)
    stats = server.client.cache_stats()
    assert max(stats.plans.entries, stats.pending_problems) < 100
    assert stats.plans.evictions == server.metrics()["opserve_plan_cache_evictions_total"] > 1900
    assert server.metrics()["opserve_memory_used_bytes"] < 2 << 20
    for name in names:
        fronts[0].unload(name)
    wait_until(lambda: server.client.cache_stats().pending_problems == 0)
    assert server.client.cache_stats().plans.entries == 0
