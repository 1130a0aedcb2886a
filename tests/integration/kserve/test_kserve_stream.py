"""ModelStreamInfer, with many requests in flight."""

import queue
import time

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2, service_pb2_grpc

from tests.support.common import Code, noise, wait_until
from tests.support.kserve import BATCHED, connect, inputs_of, save_scale, statistics_of


@pytest.fixture
def server(start, tmp_path, points):
    root = tmp_path / "models"
    waits = "dynamic_batching { max_queue_delay_microseconds: 50000000 }"
    save_scale(root, "batched", 3, config=BATCHED + waits)
    save_scale(root, "m", 2)
    return start("--model-repository", str(root), "--drain-seconds=3600", env=points.env)


@pytest.fixture
def stub(server):
    with grpc.insecure_channel(server.address) as channel:
        yield service_pb2_grpc.GRPCInferenceServiceStub(channel)


def request(model, number):
    return service_pb2.ModelInferRequest(
        model_name=model,
        id=str(number),
        inputs=[{"name": "x", "datatype": "FP32", "shape": [1, 3]}],
        raw_input_contents=[np.full(3, number, np.float32).tobytes()],
    )


def value_of(response):
    return np.frombuffer(response.infer_response.raw_output_contents[0], np.float32)[0]


def test_requests_of_one_stream_share_batches(server):
    answers = queue.Queue()
    rows = [noise(1, 3, seed=seed) for seed in range(16)]
    with connect(server) as client:
        client.start_stream(lambda result, error: answers.put(error or result))
        for x in rows:
            client.async_stream_infer("batched", inputs_of(x=x))
        for x in rows:
            np.testing.assert_array_equal(answers.get(timeout=60).as_numpy("y"), 3 * x)
        assert statistics_of(client, "batched").execution_count == 2


def test_answers_keep_their_order_and_an_error_ends_nothing(stub):
    models = np.random.default_rng(0).choice(["m", "m", "absent"], 500)
    responses = list(stub.ModelStreamInfer(request(m, i) for i, m in enumerate(models)))
    assert [response.infer_response.id for response in responses] == list(map(str, range(500)))
    for number, (model, response) in enumerate(zip(models, responses, strict=True)):
        if model == "m":
            assert (response.error_message, value_of(response)) == ("", 2 * number)
        else:
            assert "no model 'absent'" in response.error_message


def test_requests_in_flight_are_bounded(stub, points):
    with points.pause("dispatch") as dispatching:
        call = stub.ModelStreamInfer(request("m", i) for i in range(100))
        dispatching.wait(64)
        time.sleep(0.1)
        assert dispatching.count == 64
    assert [value_of(response) for response in call] == list(range(0, 200, 2))


def test_client_that_leaves_frees_its_requests(server, stub, points):
    with points.count("dispatch") as dispatched:
        call = stub.ModelStreamInfer(request("batched", i) for i in range(7))
        wait_until(lambda: dispatched.count == 7)
    call.cancel()
    with connect(server) as client:
        wait_until(lambda: statistics_of(client, "batched").inference_stats.fail.count == 7)
    assert server.stop() == 0


def test_sigterm_answers_what_is_running_and_ends_an_idle_stream(server, stub, points):
    requests = queue.Queue()
    call = stub.ModelStreamInfer(iter(requests.get, None))
    with points.pause("dispatch") as dispatching:
        requests.put(request("m", 4))
        dispatching.wait()
        server.process.terminate()
        wait_until(lambda: "stopping" in server.log())
    assert value_of(next(call)) == 8
    assert server.process.wait(60) == 0
    assert call.code() in (Code.CANCELLED, Code.UNAVAILABLE)
    requests.put(None)
