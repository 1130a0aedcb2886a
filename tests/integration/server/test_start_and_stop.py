"""Starting within the host's means, and stopping on a signal or a lost device."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException

import opserve
from tests.support.common import (
    Code,
    binary,
    conv,
    conv_feeds,
    device_flags,
    noise,
    refused,
    unary,
    wait_until,
)
from tests.support.faults import (
    PROTOCOLS,
    SCALER_TACTICS,
    Scaler,
    is_healthy,
    ramp,
    scripted,
    wait_for_queue,
)
from tests.support.front_ends import Python, Repository


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as pool:
        yield pool


@pytest.fixture
def start_held(start, points, tmp_path):
    return lambda *flags: start(*flags, *device_flags(tmp_path, SCALER_TACTICS), env=points.env)


def is_ready(server):
    with triton.InferenceServerClient(server.address) as client, suppress(InferenceServerException):
        return client.is_server_ready()
    return False


def terminate(server):
    assert is_healthy(server) and is_ready(server)
    server.process.terminate()
    wait_until(lambda: not is_healthy(server) and not is_ready(server))


@pytest.mark.parametrize("stage", ["dispatch", "step"])
def test_sigterm_drains_the_calls_of_every_protocol(start_held, points, pool, tmp_path, stage):
    server = start_held("--tuning=blocking", "--drain-seconds=120")
    models = [
        Scaler(kind(server, tmp_path), batched) for kind in PROTOCOLS for batched in (False, True)
    ]
    x = ramp()
    with points.pause(stage) as held:
        calls = [pool.submit(model.check, x) for model in models]
        held.wait(len(calls) if stage == "dispatch" else 1)
        wait_for_queue(server, 0 if stage == "dispatch" else len(calls) - 1)
        terminate(server)
    for call in calls:
        call.result()
    assert server.process.wait(30) == 0
    restarted = start_held("--tuning=frozen")
    assert Scaler(Python(restarted, tmp_path)).tune(x).cache.misses == 0


@pytest.mark.parametrize("kind", [Python, Repository])
@pytest.mark.parametrize("drains", [True, False], ids=["drains", "cuts"])
def test_sigterm_while_a_client_loads(start_held, points, pool, tmp_path, kind, drains):
    (models := tmp_path / "models").mkdir()
    server = start_held("--model-repository", models, f"--drain-seconds={120 * drains}")
    with points.pause("import") as held:
        loading = pool.submit(kind(server, tmp_path).load, [unary("relu")])
        held.wait()
        terminate(server)
        if not drains:
            assert loading.exception().code in (Code.CANCELLED, Code.UNAVAILABLE)
    assert server.process.wait(30) == 0
    assert (loading.exception() is None) == drains


@pytest.mark.parametrize("tuning", ["background", "blocking"])
def test_sigterm_while_tuning_keeps_what_was_measured(start_held, points, pool, tmp_path, tuning):
    server = start_held("--tuning", tuning, "--drain-seconds=0")
    model, x = Scaler(Python(server, tmp_path)), ramp()
    model.tune(x)
    with points.pause("sample") as held:
        pool.submit(model.check, ramp(50))
        held.wait()
        terminate(server)
    assert server.process.wait(30) == 0
    restarted = start_held("--tuning=frozen")
    assert Scaler(Python(restarted, tmp_path)).tune(x).cache.misses == 0
    assert all(
        measurement.failure == ""
        for entry in restarted.client.cache_entries()
        for measurement in entry.measurements
    )


@pytest.mark.parametrize(
    ("tuning", "op", "x", "w"),
    [
        ("background", binary("matmul_v2"), (2048, 512), (512, 512)),
        ("blocking", conv(paddings=[1, 1]), (1, 64, 120, 120), (64, 64, 3, 3)),
    ],
    ids=["matmul", "conv"],
)
def test_sigterm_cuts_the_reference_check_short(start_held, points, pool, tuning, op, x, w):
    """Each check is made in 32 stretches or more."""
    server = start_held("--tuning", tuning, "--drain-seconds=0", "--threads=1")
    with points.pause("slow-kernel") as stretches:
        pool.submit(server.client.run, [op], {"x": noise(*x)}, constants={"w": noise(*w)})
        stretches.wait()
        terminate(server)
        while server.process.poll() is None:
            stretches.release()
            with suppress(subprocess.TimeoutExpired):
                server.process.wait(0.02 * stretches.count**2)
    assert server.process.returncode == 0
    assert stretches.count < 16


@pytest.mark.parametrize("kind", PROTOCOLS)
@pytest.mark.parametrize("batched", [False, True], ids=["alone", "batched"])
def test_lost_device_fails_its_call_and_ends_the_process(start, tmp_path, kind, batched):
    server = start(*device_flags(tmp_path, [scripted("relu", fault="sticky")], kind="gpu"))
    front = kind(server, tmp_path)
    name = front.load([unary("relu")], batching=opserve.Batching(2) if batched else None)
    with refused(Code.UNAVAILABLE, "gpu:0 is lost"):
        front.infer(name, {"x": noise(1, 2)})
    assert server.process.wait(60) == 1
    assert "gpu:0 is lost: a scripted sticky fault" in server.log()


@pytest.mark.parametrize("tuning", ["blocking", "background"])
def test_tactic_that_loses_the_device_twice_is_excluded(start, tmp_path, tuning):
    tactics = [scripted("conv2d", "sound", 2.0), scripted("conv2d", "fatal", fault="sticky")]
    flags = "--tuning", tuning, *device_flags(tmp_path, tactics, kind="gpu")
    for verdict in ("suspected on", "excluded from"):
        server = start(*flags)
        with suppress(opserve.Error):
            server.client.run([conv()], conv_feeds())
        assert server.process.wait(60) == 1
        assert f"test/fatal is {verdict} conv2d" in server.log()
    client = start(*flags).client
    result = client.load([conv()]).tune(conv_feeds())
    assert result.tactics == ["test/sound"]
    expected = client.run([conv()], conv_feeds(), reference=True)["y"]
    np.testing.assert_array_equal(client.run([conv()], conv_feeds())["y"], expected)


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "150000 100000"},
        {"cpu/cpu.cfs_quota_us": "150000", "cpu/cpu.cfs_period_us": "100000"},
    ],
    ids=["v2", "v1"],
)
def test_threads_follow_a_quota_of_one_and_a_half_cpus(start, tmp_path, files):
    """The server's own mount namespace shows it made-up control groups."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("the host has one CPU")
    if subprocess.run([*unshare, "mount", "--bind", tmp_path, "/sys/fs/cgroup"]).returncode != 0:
        pytest.skip("the host allows no mount namespace")
    groups = tmp_path / "cgroup"
    (groups / "cpu").mkdir(parents=True)
    (tmp_path / "membership").write_text("1:cpu:/\n0::/\n")
    script = f"""mount --bind {groups} /sys/fs/cgroup &&
        mount --bind {tmp_path}/membership /proc/$$/cgroup && exec "$0" "$@" """

    def threads():
        client = start(wrapper=[*unshare, "sh", "-c", script]).client
        return int(client.devices()[0].fingerprint.rpartition("threads=")[2])

    assert threads() == len(os.sched_getaffinity(0))
    for name, text in files.items():
        (groups / name).write_text(text)
    assert threads() == 1


def test_taken_port_stops_the_start(server, start):
    for flag, address in (
        ("--listen", server.address),
        ("--metrics-listen", server.metrics_address),
    ):
        with pytest.raises(RuntimeError, match=f"cannot listen on '{address}' \\({flag}\\)"):
            start(flag, address)
