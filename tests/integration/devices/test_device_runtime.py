"""Replay, copies, several GPUs and lost ones on the test device, and servers without a GPU."""

import ctypes
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import opserve
import tests.support.harness.server
from tests.support.common import (
    Code,
    binary,
    conv,
    conv_feeds,
    device_flags,
    distant_sides,
    noise,
    refused,
    unary,
    wait_until,
)
from tests.support.harness.server import BUILD

CHAIN = [unary("abs", out="a"), unary("sqrt", "a", "b"), unary("exp", "b")]


def kernels(*ops, **script):
    return [{"op": op, "name": op, **script} for op in ops]


class Traced:
    """A server with a test GPU, which tells what each run asked of its stream."""

    def __init__(self, start, folder, *, more=(), **settings):
        self.trace = folder / "trace"
        ops = [*kernels("abs", "sqrt", "exp", "elementwise_add", "take"), *more]
        flags = device_flags(folder, ops, kind="gpu", trace=str(self.trace), **settings)
        self.server = start("--tuning", "off", *flags)
        self.client = self.server.client

    def events(self, model, **feeds):
        expected = model.run(feeds, reference=True)["y"]
        self.trace.write_text("")
        np.testing.assert_allclose(model.run(feeds)["y"], expected, rtol=1e-6)
        return " ".join(self.trace.read_text().split())


LAUNCHED = "upload kernel kernel kernel download wait"
RECORDED = "upload record replay download wait"
REPLAYED = "upload replay download wait"


def test_ready_plan_is_recorded_once_and_replayed_on_new_inputs(start, tmp_path):
    gpu = Traced(start, tmp_path)
    model = gpu.client.load(CHAIN)
    seen = [gpu.events(model, x=noise(5, seed=seed)) for seed in range(4)]
    assert seen == [LAUNCHED, RECORDED, REPLAYED, REPLAYED]
    assert len(model.run({"x": noise(5)}, profile=True).steps) == 5


def test_recording_goes_when_the_arena_moves(start, tmp_path):
    gpu = Traced(start, tmp_path)
    model = gpu.client.load(CHAIN)
    seen = [gpu.events(model, x=noise(size)) for size in (5, 5, 5000, 5, 5, 5000, 5)]
    assert seen == [
        LAUNCHED,
        RECORDED,
        f"forget {LAUNCHED}",
        LAUNCHED,
        RECORDED,
        RECORDED,
        REPLAYED,
    ]


def test_arena_too_large_to_keep_is_never_replayed(start, tmp_path):
    gpu = Traced(start, tmp_path, memory_bytes=100_000)
    model = gpu.client.load(CHAIN)
    assert [gpu.events(model, x=noise(5000, seed=seed)) for seed in range(3)] == [LAUNCHED] * 3


def test_recording_goes_with_its_plan(start, tmp_path):
    gpu = Traced(start, tmp_path)
    seen = []
    for last in ("exp", "sqrt"):
        model = gpu.client.load([*CHAIN[:2], unary(last, "b")])
        seen += [gpu.events(model, x=noise(5)) for _ in range(2)]
        model.unload()
    assert seen == [LAUNCHED, RECORDED, f"forget {LAUNCHED}", RECORDED]


def test_recordings_are_bounded(start, tmp_path):
    gpu = Traced(start, tmp_path)
    model = gpu.client.load(CHAIN)
    for size in range(70, 0, -1):
        for _ in range(2):
            model.run({"x": noise(size)})
    events = Counter(gpu.trace.read_text().split())
    assert (events["record"], events["forget"]) == (70, 6)


def test_plan_that_cannot_be_recorded_is_launched(start, tmp_path):
    gpu = Traced(start, tmp_path, recording="fails")
    model = gpu.client.load(CHAIN)
    seen = [gpu.events(model, x=noise(5, seed=seed)) for seed in range(20)]
    tried = LAUNCHED.replace("upload", "upload record")
    assert seen == [tried if run in (1, 4, 16) else LAUNCHED for run in range(20)]
    assert gpu.server.log().count("cannot record a plan") == 3
    assert "a scripted fault in recording" in gpu.server.log()


def test_recording_that_failed_is_tried_again(start, tmp_path):
    model = Traced(start, tmp_path, recording="fails once").client.load(CHAIN)
    assert [model.run({"x": noise(5)}).replayed for _ in range(6)] == [False] * 4 + [True] * 2


@pytest.mark.parametrize("tuning", ["background", "blocking"])
def test_planning_and_tuning_reuse_a_few_streams_and_destroy_none(start, tmp_path, tuning):
    streams = tmp_path / "streams"
    flags = device_flags(tmp_path, kernels("conv2d"), kind="gpu", streams=str(streams))
    client = start("--tuning", tuning, *flags).client
    model = client.load([conv()])
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda side: model.run(conv_feeds(side)), distant_sides(12)))
    wait_until(lambda: client.cache_stats().size == 12)
    assert set(streams.read_text()) == {"+"}
    assert len(streams.read_text()) <= 9


def test_planning_holds_no_worker(start, tmp_path, points):
    flags = device_flags(tmp_path, kernels("abs", "sqrt", "exp"), kind="gpu")
    client = start("--workers", "1", *flags, env=points.env).client
    ready, new = client.load(CHAIN), client.load(CHAIN[:2])
    ready.run({"x": noise(5)})
    with ThreadPoolExecutor() as pool:
        with points.pause("plan") as pause:
            planning = pool.submit(new.run, {"x": noise(5)})
            pause.wait()
            assert ready.run({"x": noise(5)}, timeout=10).device == "gpu:0"
        assert planning.result().device == "gpu:0"


def test_replay_stops_at_an_op_on_the_cpu(start, tmp_path):
    gpu = Traced(start, tmp_path)
    after = [
        unary("softmax", "b", "c"),
        unary("exp", "c", "d"),
        binary("elementwise_add", "d", "a"),
    ]
    model = gpu.client.load(CHAIN[:2] + after)
    seen = [gpu.events(model, x=noise(5, seed=seed)) for seed in range(3)]
    assert seen[2] == f"{REPLAYED} {REPLAYED}"


def test_uploads_and_the_cpu_do_not_wait_for_running_kernels(start, tmp_path):
    gpu = Traced(start, tmp_path)
    ops = [unary("abs", out="a"), unary("softmax", "w", "b"), binary("elementwise_add", "a", "b")]
    seen = gpu.events(gpu.client.load(ops), x=noise(5), w=noise(5, seed=1))
    assert seen == "upload kernel upload kernel download wait"


def test_bad_index_is_the_same_error_as_on_the_cpu(start, tmp_path):
    gpu = Traced(start, tmp_path)
    take = opserve.op("take", {"X": "x", "Index": "index"}, {"Out": "a"})
    model = gpu.client.load([take, unary("abs", "a")])
    for _ in range(3):
        messages = set()
        for device in ("cpu", "gpu"):
            with pytest.raises(opserve.Error) as caught:
                model.run({"x": noise(5), "index": np.array([1, 7])}, device=device)
            messages.add((caught.value.code, caught.value.message))
        assert [code for code, _ in messages] == [Code.OUT_OF_RANGE]
    assert gpu.events(model, x=noise(5), index=np.array([1, 4])).count("replay") == 1


def test_replay_survives_a_request_that_runs_out_of_memory(start, tmp_path):
    gpu = Traced(start, tmp_path, memory_bytes=100_000)
    model = gpu.client.load(CHAIN)
    for _ in range(2):
        assert [gpu.events(model, x=noise(5)) for _ in range(2)] == [LAUNCHED, RECORDED]
        with refused(Code.RESOURCE_EXHAUSTED, "gpu:0"):
            model.run({"x": noise(100_000)})


def test_workers_replay_one_plan_at_once(start, tmp_path):
    flags = device_flags(tmp_path, kernels("abs", "sqrt", "exp"), kind="gpu")
    model = start("--workers", "2", "--threads", "2", *flags).client.load(CHAIN)
    inputs = [noise(100, seed=seed) for seed in range(40)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda x: model.run({"x": x})["y"], inputs))
    np.testing.assert_allclose(outputs, np.exp(np.sqrt(np.abs(inputs))), rtol=1e-6)


def test_auto_spreads_models_and_keeps_each_in_its_place(start, tmp_path):
    client = start(*device_flags(tmp_path, kernels("elementwise_add"), kind="gpu", count=3)).client

    def load(size, seed):
        return client.load([binary("elementwise_add")], constants={"w": noise(size, seed=seed)})

    def place(model, **options):
        return model.run({"x": noise(1)}, **options).device

    models = [load(100_000, 0), *(load(10_000, seed) for seed in range(4))]
    for _ in range(2):
        assert [place(x) for x in models] == ["gpu:0", "gpu:1", "gpu:2", "gpu:1", "gpu:2"]
    assert [place(models[1], device=x) for x in ("gpu", "gpu:2", "cpu")] == [
        "gpu:0",
        "gpu:2",
        "cpu",
    ]
    assert place(models[2], backend="TEST") == "gpu:2"
    models[0].unload()
    assert place(load(10, 0)) == "gpu:0"


def test_sticky_error_fails_health_and_ends_the_process(start, tmp_path):
    gate = tmp_path / "gate"
    tactics = kernels("conv2d") + kernels("relu", fault="sticky") + kernels("abs", gate=str(gate))
    flags = ("--tuning", "blocking", *device_flags(tmp_path, tactics, kind="gpu", count=2))
    server = start(*flags, "--drain-seconds", "60")
    assert server.client.run([conv()], conv_feeds(), device="gpu").cache.misses == 1
    gate.touch()
    with grpc.insecure_channel(server.address) as channel, ThreadPoolExecutor() as pool:
        watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest(), 60)
        assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
        other = pool.submit(server.client.run, [unary("abs")], {"x": noise(1)}, device="gpu:1")
        try:
            wait_until(lambda: server.metrics()["opserve_requests_running"] == 1)
            with refused(Code.UNAVAILABLE, "gpu:0 is lost"):
                server.client.run([unary("relu")], {"x": noise(1)}, device="gpu")
            assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
        finally:
            gate.unlink()
        assert other.result()["y"] == abs(noise(1))
    assert server.process.wait(60) == 1
    assert "gpu:0 is lost: a scripted sticky fault" in server.log()
    assert start(*flags).client.run([conv()], conv_feeds(), device="gpu").cache.hits == 1


def test_one_sticky_error_while_tuning_excludes_no_tactic(start, tmp_path):
    def flags(**script):
        tactics = kernels("conv2d", **script)
        return "--tuning", "blocking", *device_flags(tmp_path, tactics, kind="gpu")

    server = start(*flags(fault="sticky"))
    with refused(Code.UNAVAILABLE):
        server.client.run([conv()], conv_feeds())
    assert server.process.wait(60) == 1
    assert start(*flags()).client.run([conv()], conv_feeds()).tactics == ["test/conv2d"]


@pytest.mark.parametrize(
    ("has_module", "has_driver", "reason"),
    [
        (False, True, "built without CUDA"),
        (True, False, "No NVIDIA driver"),
        (True, True, "CUDA did not load"),
    ],
)
def test_server_without_cuda_serves_on_the_cpu(
    start, tmp_path, monkeypatch, has_module, has_driver, reason
):
    """The module is one that the loader refuses, and the driver any library under that name."""
    with suppress(OSError):
        if not has_driver and ctypes.CDLL("libcuda.so.1"):
            pytest.skip("this machine has an NVIDIA driver")
    for folder in ("bin", "lib"):
        (tmp_path / folder).mkdir()
    shutil.copy(BUILD / "bin/opserve-server", tmp_path / "bin")
    if has_module:
        (tmp_path / "lib/libopserve_cuda.so").write_text("not a library")
    if has_driver:
        shutil.copy(BUILD / "lib/libopserve_test_device.so", tmp_path / "lib/libcuda.so.1")
    monkeypatch.setattr(tests.support.harness.server, "BUILD", tmp_path)
    client = start(env={"LD_LIBRARY_PATH": str(tmp_path / "lib")}).client
    assert client.run([unary("relu")], {"x": noise(2)}).device == "cpu"
    for options in ({"device": "gpu"}, {"backend": "GPUDNN"}):
        with refused(Code.FAILED_PRECONDITION, reason):
            client.run([unary("relu")], {"x": noise(2)}, **options)


def test_module_named_without_a_folder_is_found_beside_the_server(start, tmp_path):
    flag, spec = device_flags(tmp_path, [])
    client = start(flag, spec.removeprefix(f"{BUILD}/lib/")).client
    assert client.devices()[-1].name == "test:0"
