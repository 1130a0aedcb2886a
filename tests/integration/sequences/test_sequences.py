"""State on the server: what a sequence keeps, and how it begins and ends."""

import asyncio
import signal
import subprocess
import sys

import numpy as np
import pytest

import opserve
from tests.support.common import Code, binary, noise, refused, unary, wait_until
from tests.support.decoders import SUM, add, open_sum
from tests.support.replicas import Fleet, answered


def totals(server):
    metrics = server.metrics()
    return metrics["opserve_sequences_open"], metrics["opserve_sequence_state_bytes"]


def test_each_sequence_has_its_own_state(client):
    model = client.load(**SUM)
    with open_sum(model) as one, open_sum(model) as other:
        assert [add(one, 1), add(other, 10), add(one, 2), add(other, 20)] == [1, 10, 3, 30]
        assert list(one.run({"x": np.float32([1])})) == ["y"]
        assert dict(one.run({"x": np.float32([1])}, fetch="next")) == {"next": 5}
        assert add(one, 0) == 5


def test_asyncio_client(server):
    async def main():
        async with (
            opserve.AsyncClient(server.address) as client,
            await open_sum(await client.load(**SUM)) as sequence,
        ):
            return [(await sequence.run({"x": np.float32([2])}))["y"].item() for _ in range(3)]

    assert asyncio.run(main()) == [2, 4, 6]


def test_constant_state_is_sent_once(client):
    initial = {"total": np.float32([1]), "x": np.float32([3])}
    with client.load(**SUM).sequence({"total": "next"}, initial) as sequence:
        assert [sequence.run()["y"].item() for _ in range(3)] == [4, 7, 10]
        with refused(Code.INVALID_ARGUMENT, "'x' is kept by the sequence"):
            add(sequence, 1)


def test_states_may_swap_places(client):
    ops = [binary("elementwise_add", "a", "b", "sum"), unary("assign", "b", "same")]
    model = client.load(ops, fetch=["sum", "same"])
    initial = {"a": np.int64([0]), "b": np.int64([1])}
    with model.sequence({"a": "same", "b": "sum"}, initial) as sequence:
        assert [sequence.run(fetch="sum")["sum"].item() for _ in range(6)] == [1, 2, 3, 5, 8, 13]


@pytest.mark.parametrize("seed", range(12))
def test_state_that_grows_along_any_axis(untuned_server, seed):
    random = np.random.default_rng(seed)
    shape = list(random.integers(1, 4, random.integers(1, 5)))
    axis = int(random.integers(-len(shape), len(shape)))
    grow = opserve.op("concat", {"X": ["past", "x"]}, {"Out": "present"}, {"axis": axis})
    model = untuned_server.client.load([grow, unary("relu", "present")], fetch=["y", "present"])

    def piece(length):
        shape[axis] = length
        return random.standard_normal(shape).astype(np.float32)

    whole = piece(seed % 3)
    with model.sequence({"past": "present"}, {"past": whole}) as sequence:
        for step in range(12):
            x = piece(int(random.integers(0, 3)))
            whole = np.concatenate([whole, x], axis)
            result = sequence.run({"x": x}, ["y", "present"] if step % 4 == 3 else "y")
            np.testing.assert_array_equal(result["y"], np.maximum(whole, 0), strict=True)
            np.testing.assert_array_equal(result.get("present", whole), whole, strict=True)


def test_two_outputs_that_extend_one_state_do_not_share_its_room(untuned_server):
    ops = [
        opserve.op("concat", {"X": ["past", x]}, {"Out": out}, {"axis": 0})
        for x, out in (("x", "present"), ("guess", "guessed"))
    ]
    model = untuned_server.client.load(ops)
    with model.sequence({"past": "present"}, {"past": np.float32([0])}) as sequence:
        for step in range(1, 9):
            result = sequence.run({"x": np.float32([step]), "guess": np.float32([-1])})
            assert result["guessed"].tolist() == [*range(step), -1]


def test_fetch_computes_only_what_is_asked_for(client):
    model = client.load([unary("relu"), unary("exp", "other", "z")])
    result = model.run({"x": np.float32([-1, 2])}, fetch=["y"], profile=True)
    assert {name: y.tolist() for name, y in result.items()} == {"y": [0, 2]}
    assert [step.problem.split()[0] for step in result.steps] == ["relu"]
    with refused(Code.INVALID_ARGUMENT, "'yy' is not an output", "'y'"):
        model.run({"x": noise(1)}, fetch="yy")
    with refused(Code.INVALID_ARGUMENT, "'y' is fetched twice"):
        model.run({"x": noise(1)}, fetch=["y", "y"])


@pytest.mark.parametrize(
    ("state", "initial", "cause"),
    [
        ({"total": "next"}, [], "state 'total' has no initial value"),
        ({"total": "nxt"}, ["total"], "'nxt' is not an output"),
        ({"totl": "next"}, ["totl"], "'totl' is not an input"),
        ({}, ["z"], "'z' is not an input"),
    ],
)
def test_bad_state_is_refused_at_once(client, state, initial, cause):
    with refused(Code.INVALID_ARGUMENT, cause):
        client.load(**SUM).sequence(state, dict.fromkeys(initial, np.float32([0])))


def test_it_keeps_the_model_that_it_began_with(start):
    client = start().client
    with open_sum(client.load(**SUM, name="m")) as sequence:
        assert add(sequence, 1) == 1
        other = client.load([unary("scale", scale=-1.0)], name="m")
        assert add(sequence, 2) == 3
        other.unload()
        assert add(sequence, 3) == 6


def test_limit_in_number_and_metrics(start):
    server = start("--max-sequences=2")
    model = server.client.load(**SUM)
    first, second = open_sum(model), open_sum(model)
    assert totals(server) == (2, 8)
    with refused(Code.RESOURCE_EXHAUSTED, "--max-sequences"):
        open_sum(model)
    first.close()
    first.close()
    with refused(Code.FAILED_PRECONDITION, "not open"):
        add(first, 1)
    with second, open_sum(model) as third:
        assert add(third, 1) == 1
    assert totals(server) == (0, 0)


def test_state_counts_toward_the_memory_limit(start):
    server = start("--max-memory=32MiB", "--tuning=off")
    model, sequences = server.client.load(**SUM), []
    big = {"total": np.zeros(1 << 20, np.float32)}
    with refused(Code.RESOURCE_EXHAUSTED, "memory"):
        for _ in range(9):
            sequences.append(model.sequence({"total": "next"}, big))
    assert len(sequences) >= 3
    for sequence in sequences:
        sequence.close()
    wait_until(lambda: server.metrics()["opserve_memory_used_bytes"] < 1 << 20)


def test_idle_sequence_ends(start):
    server = start("--idle-sequence-seconds=0.5")
    with open_sum(server.client.load(**SUM)) as sequence:
        wait_until(lambda: totals(server) == (0, 0))
        with refused(Code.FAILED_PRECONDITION, "--idle-sequence-seconds"):
            add(sequence, 1)


def test_it_ends_with_its_client(start):
    server = start()
    server.client.load(**SUM, name="sum")
    program = (
        "import sys, numpy, opserve\n"
        "zero = numpy.float32([0])\n"
        "model = opserve.Client(sys.argv[1]).model('sum')\n"
        "sequence = model.sequence({'total': 'next'}, {'total': zero})\n"
        "print(sequence.run({'x': zero}), flush=True)\n"
        "input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, server.address], **pipes) as process:
        process.stdout.readline()
        assert totals(server)[0] == 1
        process.kill()
    wait_until(lambda: totals(server) == (0, 0))


def test_open_sequence_does_not_keep_the_server_from_stopping(start):
    server = start()
    with open_sum(server.client.load(**SUM)) as sequence:
        assert add(sequence, 1) == 1
        assert server.stop(signal.SIGTERM) == 0


def test_it_stays_on_its_replica_and_is_never_begun_again(tmp_path):
    with Fleet(tmp_path, 2) as fleet, opserve.Client(fleet.address) as client:
        sequence = open_sum(client.load(**SUM))
        assert [add(sequence, 1) for _ in range(6)] == [1, 2, 3, 4, 5, 6]
        runs = [answered(server) for server in fleet]
        assert sorted(runs) == [0, 6]
        fleet.restart(runs.index(6))

        def is_known_to_be_lost():
            with pytest.raises(opserve.Error) as caught:
                add(sequence, 1)
            return caught.value.code == Code.FAILED_PRECONDITION

        wait_until(is_known_to_be_lost)
