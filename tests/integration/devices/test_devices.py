"""The device boundary, on a test device with its own memory and its own thread."""

import numpy as np
import pytest

from tests.support.common import Code, binary, conv, conv_feeds, device_flags, noise, refused, unary
from tests.support.harness.compare import relative_error


def kernels(*ops, **script):
    return [{"op": op, "name": op, **script} for op in ops]


def test_custom_device_and_backend_are_listed(start, tmp_path):
    client = start(*device_flags(tmp_path, [])).client
    listed = [(device.name, device.backends) for device in client.devices()]
    assert listed == [("cpu", ["ONEDNN", "CPU"]), ("test:0", ["TEST"])]
    assert client.run([unary("relu")], {"x": noise(2)}).device == "cpu"


def test_values_stay_on_the_device_and_other_ops_fall_back(start, tmp_path):
    client = start(*device_flags(tmp_path, kernels("conv2d", "relu", "elementwise_add"))).client
    ops = [
        conv(out="a", paddings=[1, 1]),
        unary("relu", "a", "b"),
        unary("softmax", "b", "c"),
        unary("reshape2", "c", "d", shape=[8, 8, 8]),
        binary("elementwise_add", "d", "b"),
    ]
    model = client.load(ops, constants={"w": noise(8, 8, 3, 3)}, device="test")
    for seed in range(3):
        feeds = {"x": noise(1, 8, 8, 8, seed=seed)}
        assert relative_error(model.run(feeds)["y"], model.run(feeds, reference=True)["y"]) < 1e-6
    result = model.run(feeds, profile=True)
    assert (result.device, result.fallbacks) == ("test:0", ["op 2 (softmax)"])
    order = [step.op.split()[-1].strip("()") for step in result.steps]
    assert order == "upload conv2d relu download softmax upload elementwise_add download".split()  # noqa: SIM905


@pytest.mark.parametrize(("tuning", "winner"), [("off", "test/GPUDNN"), ("blocking", "test/GPU")])
def test_preference_orders_backends_until_they_are_tuned(start, tmp_path, tuning, winner):
    tactics = [
        {"op": "conv2d", "name": backend, "backend": backend, "seconds": [seconds]}
        for backend, seconds in (("GPU", 1), ("GPUDNN", 2))
    ]
    settings = {"kind": "gpu", "backends": ["GPU", "GPUDNN"], "prefer": {"conv2d": ["GPUDNN"]}}
    client = start("--tuning", tuning, *device_flags(tmp_path, tactics, **settings)).client
    assert client.run([conv()], conv_feeds()).tactics == [winner]
    assert client.run([conv()], conv_feeds(), backend="gpudnn").tactics == ["test/GPUDNN"]


def test_named_backend_reports_what_it_could_not_run(client):
    result = client.run([unary("sqrt")], {"x": np.float32([4])}, backend="OneDNN")
    assert (result["y"], result.fallbacks) == (2, ["op 0 (sqrt)"])


def test_absent_and_unknown_devices_and_backends(client):
    def run(**options):
        client.run([unary("relu")], {"x": noise(2)}, **options)

    for device in ("gpu", "gpu:1", "cpu:1"):
        with refused(Code.FAILED_PRECONDITION, device):
            run(device=device)
    with refused(Code.FAILED_PRECONDITION, "gpu"):
        client.load([unary("relu")], device="gpu")
    with refused(Code.FAILED_PRECONDITION, "GPUDNN"):
        run(backend="GPUDNN")
    with refused(Code.NOT_FOUND, "'cpu'"):
        run(device="cpuu")
    for _ in range(2):
        with refused(Code.NOT_FOUND, "did you mean 'ONEDNN'"):
            run(backend="onedn")


def test_device_out_of_memory_fails_that_request_alone(start, tmp_path):
    client = start(*device_flags(tmp_path, kernels("relu"), memory_bytes=100_000)).client
    with refused(Code.RESOURCE_EXHAUSTED, "test:0"):
        client.run([unary("relu")], {"x": noise(100_000)}, device="test")
    assert client.run([unary("relu")], {"x": np.float32([-1, 2])}, device="test")["y"].tolist() == [
        0,
        2,
    ]


def test_late_fault_of_the_device_reaches_its_request(start, tmp_path):
    tactics = kernels("relu", fault="run", runs_before_fault=1) + kernels("abs")
    client = start(*device_flags(tmp_path, tactics)).client
    feeds = {"x": np.float32([-1])}
    assert client.run([unary("relu")], feeds, device="test")["y"] == 0
    with refused(Code.INTERNAL, "scripted fault"):
        client.run([unary("relu")], feeds, device="test")
    assert client.run([unary("abs")], feeds, device="test")["y"] == 1


def test_module_that_does_not_load_stops_the_start(start):
    with pytest.raises(RuntimeError, match=r"backend module 'missing\.so'"):
        start("--backend-module", "missing.so")
