"""How the server takes calls: in a burst, on old connections, and while it stops."""

import queue
import signal

import grpc
import pytest
import tritonclient.grpc as triton

from tests.support.access import FEEDS, connect, health_address, is_serving, status_of
from tests.support.common import Code, unary, wait_until

LIST = "/opserve.v1.OpserveService/ListModels"
LOAD = "/opserve.v1.OpserveService/Load"


def test_calls_past_the_limit_are_refused_but_probes_are_not(start):
    server = start("--max-calls=8")
    silence = queue.Queue()
    with connect(server.address) as channel:
        load = channel.stream_unary(LOAD)
        calls = [load.future(iter(silence.get, None)) for _ in range(20)]
        try:
            wait_until(lambda: sum(not call.done() for call in calls) == 8)
            assert {call.code() for call in calls if call.done()} == {Code.RESOURCE_EXHAUSTED}
            assert "--max-calls" in channel.unary_unary(LIST).future(b"").details()
            assert is_serving(channel)
            assert status_of(channel, "/inference.GRPCInferenceService/ServerLive") == Code.OK
        finally:
            for _ in calls:
                silence.put(None)
        assert {call.code() for call in calls} == {Code.RESOURCE_EXHAUSTED, Code.INVALID_ARGUMENT}
    assert server.client.run([unary("relu")], FEEDS)["y"].tolist() == [0, 2]


@pytest.mark.parametrize(
    "path",
    ["/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", "/grpc.health.v1.Health/Watch"],
)
def test_open_streams_take_no_thread_and_no_place_of_a_call(start, path):
    """They need no token, so a stranger may open any number."""
    server = start("--max-calls=8")
    before = server.metrics()["opserve_process_threads"]
    silence = queue.Queue()
    with connect(server.address) as channel:
        opened = channel.stream_unary(path)
        calls = [opened.future(iter(silence.get, None)) for _ in range(200)]
        try:
            assert is_serving(channel)
            assert status_of(channel, LIST) == Code.OK
            assert not any(call.done() for call in calls)
            assert server.metrics()["opserve_process_threads"] < before + 20
        finally:
            for _ in calls:
                silence.put(None)


def test_unready_server_still_answers_until_a_second_signal(start):
    server = start("--unready-seconds=600", "--health-listen=127.0.0.1:0")
    with connect(server.address) as main, connect(health_address(server)) as probe:
        assert is_serving(main) and is_serving(probe)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: not is_serving(probe))
        assert not is_serving(main)
    with triton.InferenceServerClient(server.address) as client:
        assert client.is_server_live() and not client.is_server_ready()
    with connect(server.address) as new:
        assert status_of(new, LIST) == Code.OK
    assert server.stop() == 0


def test_unready_time_ends_by_itself(start):
    assert start("--unready-seconds=0.1").stop() == 0


def test_old_connection_is_given_up_but_its_call_finishes(start):
    server = start("--max-connection-age-seconds=0.5")
    silence, states = queue.Queue(), []
    with connect(server.address) as channel:
        call = channel.stream_unary(LOAD).future(iter(silence.get, None))
        channel.subscribe(states.append)
        try:
            ready, idle = grpc.ChannelConnectivity.READY, grpc.ChannelConnectivity.IDLE
            wait_until(lambda: ready in states and states[-1] == idle)
            assert status_of(channel, LIST) == Code.OK
        finally:
            channel.unsubscribe(states.append)
            silence.put(None)
        assert call.details() == "a load starts with a header"
