"""Decoders and streaming models in sequences, against ONNX Runtime."""

from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distribution

import numpy as np
import onnxruntime
import pytest

import opserve
from tests.integration.devices.gpu_comparison import emulator_flags
from tests.support import speech
from tests.support.common import device_flags, wait_until
from tests.support.decoders import Decoder
from tests.support.faults import scripted
from tests.support.onnx_cases import save_model
from tests.support.onnx_nets import Net, assert_close, kinds
from tests.support.queueing import occupied, queue_up

ROUNDINGS = {
    "bfloat16": lambda x: (x.view(np.uint32) & 0xFFFF0000).view(np.float32),
    "float16": lambda x: x.astype(np.float16).astype(np.float32),
    "float32": lambda x: x,
}


def follow(model, decoder, counts, seed=0, **options):
    """Checks each step, and returns the results."""
    results = []
    with model.sequence(decoder.state, decoder.empty) as sequence:
        for feeds, expected in decoder.steps(counts, seed):
            results.append(sequence.run(feeds, **options))
            for name, actual in results[-1].items():
                assert_close(actual, expected[name])
    return results


@pytest.mark.parametrize("seed", range(6))
def test_decoder_of_any_shape(either_server, tmp_path, seed):
    heads, group = [(4, 2), (6, 3), (2, 1), (3, 3), (1, 1), (8, 4)][seed]
    decoder = Decoder(tmp_path, heads=heads, group=group, depth=[16, 6, 40][seed % 3], seed=seed)
    model = either_server.client.load(decoder.path)
    follow(model, decoder, [1 + 7 * seed, 1, 1, 2, 1, 19, 1, 1])
    follow(model, decoder, [3, 1, 1], fetch=["present.1.key", "logits"])
    feeds, expected = decoder.steps([5])[0]
    for name, actual in model.run(feeds | decoder.empty).items():
        assert_close(actual, expected[name])


def test_step_neither_transposes_nor_repeats_the_cache(untuned_server, tmp_path):
    decoder = Decoder(tmp_path, layers=1)
    model = untuned_server.client.load(decoder.path)
    results = follow(model, decoder, [90] + [1] * 30, profile=True)
    problems = [step.problem for step in results[-1].steps]
    with_cache = [problem for problem in problems if "120," in problem and "2,16]" in problem]
    assert kinds(with_cache) == ["concat", "concat", "attention"]
    assert "expand_v2" not in kinds(problems)
    assert kinds(problems).count("rms_norm") == 3
    assert kinds(problems).count("rotary_embedding") == 2


@pytest.mark.parametrize("dtype", ROUNDINGS)
def test_weights_that_fit_a_half_type_are_kept_in_it(either_server, tmp_path, dtype):
    decoder = Decoder(tmp_path, heads=8, group=1, depth=32, layers=1, rounding=ROUNDINGS[dtype])
    results = follow(either_server.client.load(decoder.path), decoder, [40, 3, 1], profile=True)
    products = [x.problem for x in results[-1].steps if "matmul" in x.problem]
    assert [f"Y=const:{dtype}[" in problem for problem in products] == [True] * 8


def test_one_weight_that_does_not_fit_keeps_its_matrix_wide(untuned_server, tmp_path):
    def nearly(weights):
        weights = ROUNDINGS["bfloat16"](weights)
        weights[-1, -1] = np.float32(1) / 3
        return weights

    decoder = Decoder(tmp_path, heads=8, group=1, depth=32, layers=1, rounding=nearly)
    [result] = follow(untuned_server.client.load(decoder.path), decoder, [1], profile=True)
    assert "narrow_matmul" not in kinds(x.problem for x in result.steps)


@pytest.mark.parametrize("tied", [True, False])
def test_tied_table_leaves_the_memory(start, tmp_path, tied):
    server = start("--tuning=off")
    net = Net()
    table = net.noise(1024, 256)
    y = net.MatMul(
        net.Gather(table, net.feed(np.int64([[3, 1000]]))), table.T + np.float32(not tied)
    )
    path = save_model(tmp_path / "tied.onnx", net.nodes, net.feeds, [y], net.weights)
    model = server.client.load(path)
    first = model.run(net.feeds)[y]
    wait_until(
        lambda: server.metrics()["opserve_spilled_weight_bytes"] >= table.nbytes * (1 + tied)
    )
    assert server.metrics()["opserve_spilled_weight_bytes"] < table.nbytes * (1.5 + tied)
    np.testing.assert_array_equal(model.run(net.feeds)[y], first)


def test_sequences_of_different_lengths_share_a_batch(start, points, tmp_path):
    server = start("--tuning=off", "--workers=1", env=points.env)
    decoder = Decoder(tmp_path, heads=8, depth=32, rounding=ROUNDINGS["bfloat16"])
    model = server.client.load(decoder.path)
    scripts = [decoder.steps([length, 1, 1, 1], seed=length) for length in (5, 9, 30)]
    sequences = [model.sequence(decoder.state, decoder.empty) for _ in scripts]
    for sequence, script in zip(sequences, scripts, strict=True):
        for feeds, _ in script[:-1]:
            sequence.run(feeds)
    with ThreadPoolExecutor(4) as pool:
        with occupied(server, points, pool):
            calls = [
                queue_up(server, pool, sequence.run, script[-1][0])
                for sequence, script in zip(sequences, scripts, strict=True)
            ]
        for call, script in zip(calls, scripts, strict=True):
            assert_close(call.result()["logits"], script[-1][1]["logits"])
            assert call.result().batch_size == 3


def test_memory_checks_leave_the_state_alone(start, tmp_path):
    decoder = Decoder(tmp_path)
    follow(
        start("--check-memory", "--tuning=blocking").client.load(decoder.path),
        decoder,
        [4, 1, 1, 1],
    )


def test_decoder_on_the_emulated_gpu(start, tmp_path):
    decoder = Decoder(tmp_path, layers=1)
    model = start(*emulator_flags("libraries"), "--tuning=off").client.load(decoder.path)
    results = follow(model, decoder, [4, 1, 1, 2, 1, 1])
    assert [(x.device, x.fallbacks) for x in results] == [("gpu:0", [])] * 6
    follow(model, decoder, [2, 1, 1], fetch=["present.0.value"])


def test_state_stays_on_its_device(start, tmp_path):
    trace = tmp_path / "trace"
    tactics = [scripted("concat"), scripted("reduce_sum")]
    flags = device_flags(tmp_path, tactics, kind="gpu", trace=str(trace))
    ops = [
        opserve.op("concat", {"X": ["past", "x"]}, {"Out": "present"}, {"axis": 0}),
        opserve.op("reduce_sum", {"X": "present"}, {"Out": "y"}, {"reduce_all": True}),
    ]
    model = start("--tuning=off", *flags).client.load(ops, fetch=["y", "present"])
    with model.sequence({"past": "present"}, {"past": np.float32([0])}) as sequence:
        for step in range(1, 8):
            trace.write_text("")
            assert sequence.run({"x": np.float32([step])})["y"].item() == step * (step + 1) / 2
        events = trace.read_text().split()
        assert (events.count("upload"), events.count("download")) == (1, 1)
        assert sequence.run({"x": np.float32([8])}, "present")["present"].tolist() == [*range(9)]


@pytest.mark.parametrize(("rate", "chunk", "context"), [(16000, 512, 64), (8000, 256, 32)])
def test_silero_vad_streams(untuned_server, rate, chunk, context):
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    spoken = speech.speak()
    spoken = np.interp(
        np.arange(0, len(spoken), speech.RATE / rate), np.arange(len(spoken)), spoken
    )
    sound = np.pad(spoken, rate // 2).astype(np.float32)[None]
    session = onnxruntime.InferenceSession(path)
    kept = {"state": np.zeros((2, 1, 128), np.float32), "sr": np.array(rate)}
    chances = []
    with untuned_server.client.load(path).sequence({"state": "stateN"}, kept) as sequence:
        for end in range(chunk + context, sound.size, chunk):
            feeds = {"input": sound[:, end - chunk - context : end]}
            expected, kept["state"] = session.run(["output", "stateN"], feeds | kept)
            chances.append(sequence.run(feeds)["output"].item())
            assert chances[-1] == pytest.approx(expected.item(), abs=1e-4)
    assert max(chances[:8]) < 0.5 < 0.9 < np.median(chances[20:-20])
