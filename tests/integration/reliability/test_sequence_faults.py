"""A step of a sequence is applied once or not at all, whatever happens to its call."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opserve
from opserve._proto import message
from opserve._wire import outputs_and_report, with_feeds
from tests.integration.devices.gpu_comparison import emulator_flags
from tests.support.common import Code, binary, noise, raw_call, refused, wait_until
from tests.support.decoders import SUM, Decoder, add, open_sum
from tests.support.faults import finished_calls, some
from tests.support.onnx_nets import assert_close


def send_step(client, sequence, number, x):
    request = message("RunRequest", sequence={"id": sequence._inner._id, "number": number})
    encoded = with_feeds(request.SerializeToString(), {"x": np.float32([x])})
    return outputs_and_report(raw_call(client, "Run", encoded))[0]["y"].item()


def test_refused_step_changes_nothing(client):
    with open_sum(client.load(**SUM)) as sequence:
        assert add(sequence, 1) == 1
        for feeds, fetch in (({}, ()), ({"x": np.int32([1])}, ()), ({"x": np.float32([1])}, "z")):
            with refused(Code.INVALID_ARGUMENT):
                sequence.run(feeds, fetch)
        assert add(sequence, 1) == 2


@pytest.mark.parametrize("stage", ["dispatch", "plan", "step", "respond"])
def test_call_that_timed_out_is_applied_once(start, points, tmp_path, stage):
    server = start("--tuning=off", env=points.env)
    decoder = Decoder(tmp_path, layers=1)
    with server.client.load(decoder.path).sequence(decoder.state, decoder.empty) as sequence:
        for number, (feeds, expected) in enumerate(decoder.steps([9, 1, 1, 1])):
            if number == 2:
                with points.pause(stage, lambda arrival: arrival == 1) as held:
                    with refused(Code.DEADLINE_EXCEEDED):
                        sequence.run(feeds, timeout=0.5)
                    held.wait()
            assert_close(sequence.run(feeds)["logits"], expected["logits"])


def test_step_whose_answer_was_lost_cannot_be_replaced(client):
    with open_sum(client.load(**SUM)) as sequence:
        assert send_step(client, sequence, 1, 5) == 5
        with refused(Code.FAILED_PRECONDITION, "step 1", "other feeds"):
            add(sequence, 6)
        with refused(Code.FAILED_PRECONDITION, "step 3", "next is step 2"):
            send_step(client, sequence, 3, 1)
        assert [add(sequence, 5), add(sequence, 1)] == [5, 6]


def test_racing_calls(client):
    with open_sum(client.load(**SUM)) as sequence, ThreadPoolExecutor(8) as pool:
        for number in range(1, 20):
            repeats = [pool.submit(send_step, client, sequence, number, 1) for _ in range(4)]
            assert {x.result() for x in repeats} == {number}
        unnumbered = [pool.submit(send_step, client, sequence, 0, 1) for _ in range(40)]
        assert sorted(x.result() for x in unnumbered) == [*range(20, 60)]


def test_closed_and_unloaded_in_the_middle_of_a_step(start, points):
    server = start("--tuning=off", env=points.env)
    model = server.client.load(**SUM)
    sequence = open_sum(model)
    with ThreadPoolExecutor(1) as pool:
        with points.pause("step") as held:
            call = pool.submit(add, sequence, 4)
            held.wait()
            sequence.close()
            model.unload()
        assert call.result() == 4
    wait_until(lambda: finished_calls(server, "HoldSequence") == 1)
    assert server.metrics()["opserve_sequence_state_bytes"] == 0
    assert server.stop() == 0


def test_nth_allocation_of_a_step_fails(start, points, tmp_path):
    server = start("--tuning=off", "--threads=1", env=points.env)
    decoder = Decoder(tmp_path, layers=1)
    model, steps = server.client.load(decoder.path), decoder.steps([2, 1, 1, 1, 1, 1])

    def session(failing):
        refusals = 0
        with (
            model.sequence(decoder.state, decoder.empty) as sequence,
            points.fail("allocate", lambda number: number in failing) as allocations,
        ):
            for feeds, expected in steps:
                while True:
                    try:
                        assert_close(sequence.run(feeds)["logits"], expected["logits"])
                        break
                    except opserve.Error as error:
                        assert error.code == Code.RESOURCE_EXHAUSTED
                        refusals += 1
        return allocations.count, refusals

    session(())
    count, _ = session(())
    assert sum(session(range(n, n + 4))[1] for n in some(range(1, count + 1), 24)) > 0


def test_second_attempt_with_another_tactic_starts_from_the_old_state(start):
    """The stand-in's first engine refuses to launch a product with three rows."""
    server = start("--tuning=off", *emulator_flags("refusing"))
    grow = opserve.op("concat", {"X": ["past", "x"]}, {"Out": "present"}, {"axis": 0})
    rows, w = noise(7, 8), noise(8, 5, seed=1)
    ops = [grow, binary("matmul_v2", "present")]
    model = server.client.load(ops, constants={"w": w}, fetch=["y", "present"])
    with model.sequence({"past": "present"}, {"past": rows[:1]}) as sequence:
        for end in range(2, 8):
            result = sequence.run({"x": rows[end - 1 : end]})
            assert_close(result["y"], rows[:end] @ w)
            assert end != 3 or "host=1" in result.tactics[0]
