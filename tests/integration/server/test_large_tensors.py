"""Large tensors and weights work with default settings."""

import os

import numpy as np
import onnx
import pytest

import opserve
from tests.support.common import noise, unary
from tests.support.front_ends import LOADERS, RUNNERS, at_rest, serve_repository, through
from tests.support.onnx_cases import save_text

PAST_2_GIBIBYTES = 2**31 + 4096


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    yield from serve_repository(tmp_path_factory.mktemp("server"))


@pytest.fixture
def front(kind, server, tmp_path):
    with at_rest(server), kind(server, tmp_path) as front:
        yield front


@through(*RUNNERS)
def test_32_megabytes_in_and_out(front):
    x = noise(8 << 20)
    assert np.array_equal(front.run([unary("relu")], {"x": x})["y"], np.maximum(x, 0))


def test_constants_past_2_gibibytes(start):
    weights = np.zeros(PAST_2_GIBIBYTES, np.uint8)
    weights[-3:] = [7, 8, 9]
    tail = opserve.op(
        "slice", {"Input": "w"}, {"Out": "y"}, {"axes": [0], "starts": [-3], "ends": [2**40]}
    )
    model = start("--max-memory", "3GiB").client.load([tail], constants={"w": weights})
    assert model.run()["y"].tolist() == [7, 8, 9]


@pytest.mark.skipif(
    not os.environ.get("OPSERVE_TEST_HEAVY"), reason="takes 10 GiB; set OPSERVE_TEST_HEAVY=1"
)
@through(*LOADERS)
def test_file_of_weights_past_2_gibibytes(front, tmp_path):
    path = save_text(tmp_path / "model", "g (int64[N] i) => (y) { y = Gather(w, i) }")
    model = onnx.load(path)
    weights = model.graph.initializer.add(
        name="w",
        data_type=onnx.TensorProto.UINT8,
        dims=[PAST_2_GIBIBYTES],
        data_location="EXTERNAL",
    )
    weights.external_data.add(key="location", value="w.data")
    path.write_bytes(model.SerializeToString())
    with path.with_name("w.data").open("wb") as file:
        file.write(b"\5")
        file.seek(PAST_2_GIBIBYTES - 1)
        file.write(b"\7")
    assert front.run(path, {"i": np.int64([0, 1, PAST_2_GIBIBYTES - 1])})["y"].tolist() == [5, 0, 7]
