"""The Python client frames Run's tensors itself. These tests compare that with protobuf."""

import pickle

import ml_dtypes
import numpy as np
import pytest

from opserve import _wire
from opserve._proto import message, message_class
from opserve._tensors import encode
from tests.support.common import noise, unary


def random_tensors(seed):
    random = np.random.default_rng(seed)
    dtypes = [np.float32, np.float64, np.int8, np.int64, np.bool_, ml_dtypes.bfloat16]
    tensors = {}
    for i in range(random.integers(4)):
        shape = random.choice([0, 1, 3, 40, 130], random.integers(4))
        values = np.asarray(random.uniform(0, 9, shape)).astype(dtypes[random.integers(6)])
        tensors["é" * int(random.integers(90)) + str(i)] = values.T
    return tensors


@pytest.mark.parametrize("seed", range(30))
def test_requests_and_responses_are_what_protobuf_makes_of_them(seed):
    feeds, constants, ops = random_tensors(seed), random_tensors(seed + 100), [unary("relu")] * 2
    expected = message("RunRequest", graph={"ops": ops, "fetch": ["y"]}, options={"device": "cpu"})
    encode(feeds, expected.feeds)
    encode(constants, expected.graph.constants)
    request = _wire.with_feeds(_wire.graph_request(ops, constants, ["y"], device="cpu"), feeds)
    assert message_class("RunRequest").FromString(request) == expected

    response = message("RunResponse", report={"device": "cpu", "compute_seconds": 0.5})
    encode(feeds, response.outputs)
    # Fields of each other wire type, as a later release might add.
    unknown = b"\xf8\x01\x96\x01" + b"\xf1\x01" + bytes(8) + b"\xed\x01" + bytes(4)
    outputs, report = _wire.outputs_and_report(unknown + response.SerializeToString())
    assert report == response.report
    assert list(outputs) == list(feeds)
    for name, value in outputs.items():
        np.testing.assert_array_equal(value, feeds[name], strict=True)
        assert value.flags.writeable


def test_result_can_be_pickled(client):
    result = client.run([unary("relu")], {"x": noise(3)})
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.device, copy.compute_seconds) == ("cpu", result.compute_seconds)
    np.testing.assert_array_equal(copy["y"], result["y"])
