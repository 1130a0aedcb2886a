"""A device's kernels and library engines are checked before they answer a request."""

import numpy as np
import pytest

from tests.integration.devices.gpu_comparison import emulator_flags
from tests.support.common import binary, command, conv, device_flags, noise, unary

MODES = ["off", "frozen", "background", "blocking"]
OPS = [unary("abs", out="a"), unary("sqrt", "a")]


def checked_device(folder, **script):
    kernels = [{"op": "abs", "name": "abs", **script}, {"op": "sqrt", "name": "sqrt"}]
    return device_flags(folder, kernels, kind="gpu", check_problems=["abs X=$T[9]", "sqrt X=$T[9]"])


def run_and_compare(client, ops, feeds, **options):
    result = client.run(ops, feeds, "y", **options)
    expected = client.run(ops, feeds, "y", reference=True)["y"]
    np.testing.assert_allclose(result["y"], expected, atol=1e-5)
    return result


@pytest.mark.parametrize("fault", ["wrong", "idle", "run", "prepare"])
@pytest.mark.parametrize("tuning", ["off", "background"])
def test_kernel_that_fails_its_check_is_not_used_and_is_listed(start, tmp_path, tuning, fault):
    server = start("--tuning", tuning, *checked_device(tmp_path, fault=fault))
    result = run_and_compare(server.client, OPS, {"x": noise(5)})
    assert (result.device, len(result.fallbacks)) == ("gpu:0", 1)
    assert "abs" in result.fallbacks[0]
    cpu, gpu = server.client.devices()
    assert cpu.failed_checks == []
    assert [x.split(":")[0] for x in gpu.failed_checks] == ["test/abs float32 for pointwise"]
    assert f"gpu:0 does not use {gpu.failed_checks[0]}" in command(server, "devices").stdout


@pytest.mark.parametrize("fault", ["", "wrong"])
def test_verdict_is_kept_until_the_kernel_changes(start, tmp_path, fault):
    log = tmp_path / "runs"

    def runs_and_failures(**script):
        log.write_text("")
        server = start(*checked_device(tmp_path, log=str(log), **script))
        failures = len(server.client.devices()[1].failed_checks)
        server.stop()
        return len(log.read_text().split()), failures

    assert runs_and_failures(fault=fault) == (1, bool(fault))
    assert runs_and_failures(fault=fault) == (0, bool(fault))
    assert runs_and_failures(version="2") == (1, 0)


def test_kernel_that_loses_the_device_twice_is_left_out(start, tmp_path):
    flags = checked_device(tmp_path, fault="sticky")
    for _ in range(2):
        with pytest.raises(RuntimeError, match="checking gpu:0: a scripted sticky fault"):
            start(*flags)
    client = start(*flags).client
    assert len(run_and_compare(client, OPS, {"x": noise(5)}).fallbacks) == 1
    assert "the device was lost" in client.devices()[1].failed_checks[0]


def scaled_product(rows, columns):
    """The server's own checks have no product with this epilogue."""
    ops = [binary("matmul_v2", out="a"), unary("scale", "a", scale=0.5)]
    return ops, {"x": noise(rows, 8), "w": noise(8, columns, seed=1)}


@pytest.mark.parametrize("tuning", MODES)
def test_wrong_engine_answers_no_request(start, tuning):
    server = start("--tuning", tuning, *emulator_flags("wrong"))
    image = {"x": noise(1, 4, 6, 6), "w": noise(4, 4, 3, 3)}
    for ops, feeds in (scaled_product(4, 4), scaled_product(40, 6), ([conv()], image)):
        result = run_and_compare(server.client, ops, feeds)
        assert result.fallbacks == []
        assert "host=1" in result.tactics[0]
    failures = server.client.devices()[1].failed_checks
    assert any(
        x.startswith("cudnn/conv(layout=plain,fusion=none,host=0) float32") for x in failures
    )
    assert all("host=0" in x and "wrong result" in x for x in failures)


def test_engine_is_verified_once_for_all_shapes_and_restarts(start):
    flags = ("--log-level", "debug", *emulator_flags("libraries"))
    for expected in (1, 0):
        server = start("--tuning", "frozen" if expected == 0 else "background", *flags)
        before = server.log().count("was verified")
        for rows in (2, 64, 2048) if expected else (40000,):
            run_and_compare(server.client, *scaled_product(rows, 4))
        assert server.log().count("was verified") - before == expected
        server.stop()


@pytest.mark.parametrize("tuning", MODES)
def test_library_that_refuses_a_launch_leaves_the_problem_to_another_tactic(start, tuning):
    client = start("--tuning", tuning, *emulator_flags("refusing")).client
    assert "host=" in run_and_compare(client, *scaled_product(4, 4)).tactics[0]
    for _ in range(3):
        assert "host=1" in run_and_compare(client, *scaled_product(3, 5)).tactics[0]
    assert client.devices()[1].failed_checks == []
