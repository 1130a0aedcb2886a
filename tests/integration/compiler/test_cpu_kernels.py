"""Our convolutions and products in whole plans. tests/unit/gemm_test.cc checks each tactic."""

import numpy as np
import pytest

import opserve
from tests.support.cache import entries_of, import_text
from tests.support.common import Code, binary, conv, noise, refused
from tests.support.harness.cache_records import export_text, sealed
from tests.support.onnx_nets import Net, assert_close, kinds


def inverted_residual(net, x, activate, *, kernel=3, stride=1, narrow=16, wide=96):
    expanded = activate(net.conv(x, narrow, wide))
    filtered = net.Conv(
        expanded,
        net.noise(wide, 1, kernel, kernel, scale=1 / kernel),
        net.noise(wide),
        group=wide,
        pads=[kernel // 2] * 4,
        strides=[stride] * 2,
    )
    return expanded, net.conv(activate(filtered), wide, narrow)


@pytest.mark.parametrize("seed", range(6))
def test_large_inverted_residual_is_one_step(untuned_server, tmp_path, seed):
    net = Net(seed)
    x = net.input(net.between(1, 2), 16, net.between(65, 80), net.between(65, 80))
    activate = net.one_of(net.Relu, net.HardSwish, lambda x: net.Clip(x, 0.0, 6.0))
    stride = net.between(1, 2)
    _, y = inverted_residual(net, x, activate, kernel=net.one_of(3, 5), stride=stride)
    y = net.Add(y, x) if stride == 1 else y
    assert kinds(net.check(untuned_server.client, tmp_path, y)) == ["conv_block"]


def test_block_leaves_out_a_convolution_whose_output_is_wanted(untuned_server, tmp_path):
    net = Net()
    outputs = inverted_residual(net, net.input(1, 16, 72, 72), net.Relu)
    assert kinds(net.check(untuned_server.client, tmp_path, *outputs)) == ["conv2d", "conv_block"]


def test_banned_block_runs_as_its_parts(start, tmp_path):
    client = start("--tuning", "off").client
    client.ban("simd/conv_block*", reason="a test")
    net = Net()
    _, y = inverted_residual(net, net.input(1, 16, 72, 72), net.Relu)
    assert kinds(net.check(client, tmp_path, y)) == ["conv2d"] * 3


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"strides": [1, 1]}, "'strides' has 2 values"),
        ({"activations": ["relo"]}, "'relo'"),
        ({"groups": [1, 1]}, "does not suit 8 channels"),
    ],
)
def test_malformed_block_is_refused(client, change, complaint):
    attrs = {
        "strides": [1] * 4,
        "paddings": [0] * 8,
        "groups": [8, 1],
        "activations": ["relu"],
        "parameters": [0.0, 0.0],
    }
    inputs = {"Input": "x", "Weights": ["d", "b", "p", "b"]}
    feeds = {"x": noise(1, 8, 5, 5), "d": noise(8, 1, 3, 3), "p": noise(8, 8, 1, 1), "b": noise(8)}
    block = opserve.op("conv_block", inputs, {"Output": "y"}, attrs | change)
    with refused(Code.INVALID_ARGUMENT, "conv_block", complaint):
        client.run([block], feeds)


@pytest.mark.parametrize("odd_one", [np.nan, np.inf, 1e12, 0.0])
def test_strassen_keeps_a_row_from_spoiling_the_others(start, odd_one):
    client = start("--tuning", "off").client
    client.pin("simd/strassen*", reason="a test")
    x, w = noise(65, 384), noise(384, 384, seed=1)
    x[[4, 11]] *= odd_one
    result = client.run([binary("matmul_v2")], {"x": x}, constants={"w": w})
    assert "strassen" in result.tactics[0]
    for row, got in zip(x, result["y"], strict=True):
        if np.isfinite(row).all():
            assert_close(got, (row.astype(np.float64) @ w).astype(np.float32))
        else:
            assert not np.isfinite(got).any()


def test_whole_plans_are_timed_once(start):
    ops = [conv(f"v{i}", out=f"v{i + 1}", paddings=[1, 1]) for i in range(8)]
    run = {"feeds": {"v0": noise(1, 16, 12, 12)}, "constants": {"w": noise(16, 16, 3, 3) / 8}}
    first = start("--tuning", "blocking")
    result = first.client.run(ops, **run)
    assert_close(result["v8"], first.client.run(ops, **run, reference=True)["v8"])
    contests = first.client.cache_entries(family="plan")
    # There is nothing to compare where tuning has kept every default.
    if all(len(contest.measurements) == 1 for contest in contests):
        assert result.tactics == start("--tuning", "off").client.run(ops, **run).tactics
    for contest in contests:
        assert all(x.seconds > 0 and x.tactic.startswith("plan/") for x in contest.measurements)
    first.stop()

    second = start("--tuning", "blocking").client
    assert second.run(ops, **run).plan_fingerprint == result.plan_fingerprint
    assert second.cache_stats().measurements == 0
    assert second.cache_stats().families["plan"].size == len(contests)


def test_only_a_rule_that_binds_keeps_a_plan_from_being_timed_whole(start, tmp_path):
    ops = [conv(f"v{i}", out=f"v{i + 1}", paddings=[1, 1]) for i in range(8)]
    run = {"feeds": {"v0": noise(1, 16, 12, 12)}, "constants": {"w": noise(16, 16, 3, 3) / 8}}
    (default,) = {
        x for x in start("--tuning=off").client.run(ops, **run).tactics if "reorder" not in x
    }
    server = start("--tuning=blocking")
    client = server.client
    client.run(ops, **run)
    # With its default made slow, the tuned plan differs from the default plan, and both are timed.
    (record,) = (x for x in entries_of(server, tmp_path) if x["family"] == "conv_forward")
    for measurement in record["measurements"]:
        measurement["seconds"] *= 100 if measurement["tactic"] == default else 1
    client.clear_cache()
    import_text(server, tmp_path, export_text(sealed(record)))

    client.ban("simd/attention*", reason="it is not in this plan")
    client.run(ops, **run)
    assert client.prune_cache(family="plan") == 1
    client.ban(default, reason="it is")
    client.run(ops, **run)
    assert client.cache_entries(family="plan") == []
