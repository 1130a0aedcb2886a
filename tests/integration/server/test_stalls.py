"""A transfer that makes no progress ends, and one that is only slow or idle does not."""

import queue
import time
from contextlib import ExitStack

import numpy as np
import pytest
import tritonclient.grpc as triton

from opserve._proto import message
from tests.integration.server.memory_support import (
    MIB,
    RUN,
    narrow_channel,
    own_channel,
    relay,
    run_request,
    used_bytes,
)
from tests.support.access import triton_inputs
from tests.support.common import SANITIZED, Code, binary, noise, unary, wait_until

LOAD = "/opserve.v1.OpserveService/Load"
# Their sum takes 24 MiB.
FEEDS = {"x": np.ones((6144, 1), np.float32), "w": np.ones((1, 1024), np.float32)}


def ask_without_reading(stack, address, request):
    return stack.enter_context(narrow_channel(address)).unary_stream(RUN)(request)


def stall_upload(stack, channel, size):
    parts = queue.Queue()
    stack.callback(parts.put, None)
    header = message("LoadHeader", files=[{"name": "model.onnx", "size": size}])
    for part in ({"header": header}, {"chunk": bytes(MIB)}):
        parts.put(message("LoadRequest", **part).SerializeToString())
    return channel.stream_unary(LOAD).future(iter(parts.get, None))


def test_unread_answers_and_stalled_uploads_give_way_on_default_settings(start):
    server = start("--max-memory=640MiB")
    model = server.client.load([binary("elementwise_add")], name="sum")
    with ExitStack() as stack:
        channel = stack.enter_context(own_channel(server.address))
        calls = [stall_upload(stack, channel, 24 * MIB) for _ in range(5)]
        request = run_request("sum", FEEDS)
        calls += [ask_without_reading(stack, server.address, request) for _ in range(20)]
        wait_until(lambda: used_bytes(server) >= 25 * 24 * MIB)
        assert model.run(FEEDS | {"w": np.ones((1, 4096), np.float32)})["y"].sum() == 2 * 24 * MIB
        assert "while memory was short" in calls[0].details()


def test_stalled_transfers_end_though_nobody_needs_their_memory(start):
    server = start("--stall-seconds=1")
    server.client.load([binary("elementwise_add")], name="sum")
    with ExitStack() as stack:
        answer = ask_without_reading(stack, server.address, run_request("sum", FEEDS))
        upload = stall_upload(stack, stack.enter_context(own_channel(server.address)), 24 * MIB)
        cut = stack.enter_context(own_channel(stack.enter_context(relay(server, up=4 * MIB))))
        request = cut.unary_unary(RUN).future(run_request("sum", {"x": noise(4 * MIB)}))
        for call in (upload, request):
            assert call.code() == Code.DEADLINE_EXCEEDED
            assert "no progress for 1 s (--stall-seconds)" in call.details()
        wait_until(lambda: "is cancelled: a message made no progress" in server.log())
        wait_until(lambda: used_bytes(server) == 0)
        answer.cancel()


def test_answer_to_a_frozen_client_is_dropped(start):
    server = start("--stall-seconds=1")
    server.client.load([binary("elementwise_add")], name="sum")
    wide = ("grpc.http2.lookahead_bytes", 64 * MIB)
    with relay(server, down=MIB) as address, own_channel(address, wide) as channel:
        call = channel.unary_unary(RUN).future(run_request("sum", FEEDS))
        wait_until(lambda: "is cancelled: a message made no progress" in server.log())
        wait_until(lambda: used_bytes(server) == 0, seconds=10)
        call.cancel()


@pytest.mark.skipif(SANITIZED, reason="its pauses may outlast the stall time")
def test_slow_link_is_no_stall(start):
    server = start("--stall-seconds=2")
    server.client.load([unary("abs")], name="abs")
    x = noise(MIB // 4)
    with relay(server, pause=0.05) as address, own_channel(address) as channel:
        answer = channel.unary_unary(RUN)(run_request("abs", {"x": x}))
    assert np.abs(x).tobytes() in answer


def test_stalled_upload_ends_on_a_connection_that_is_busy(start):
    server = start("--stall-seconds=1")
    server.client.load([unary("abs")], name="abs")
    request = run_request("abs", {"x": noise(50_000)})
    with ExitStack() as stack:
        channel = stack.enter_context(own_channel(server.address))
        upload = stall_upload(stack, channel, 24 * MIB)
        wait_until(lambda: channel.unary_unary(RUN)(request) and upload.done())
        assert upload.code() == Code.DEADLINE_EXCEEDED


def test_idle_stream_is_no_stall(start):
    server = start("--stall-seconds=0.2")
    server.client.load([unary("relu")], name="relu")
    answers = queue.Queue()
    with triton.InferenceServerClient(server.address) as client:
        client.start_stream(lambda result, error: answers.put(error or result.as_numpy("y")))
        for _ in range(2):
            time.sleep(0.6)
            client.async_stream_infer("relu", triton_inputs())
            assert answers.get(timeout=60).tolist() == [0, 2]
