"""ONNX's ops that draw random numbers."""

import numpy as np
import pytest

from tests.support.onnx_cases import save_model
from tests.support.onnx_nets import Net

COUNT = 40000


@pytest.fixture
def model(client, tmp_path):
    net = Net()
    outputs = [
        net.RandomNormal(shape=[COUNT], mean=3.0, scale=2.0),
        net.RandomUniform(shape=[COUNT], low=-1.0, high=5.0),
        net.RandomNormalLike(np.zeros(COUNT, np.float32)),
        net.RandomNormalLike(np.zeros(COUNT, np.float32)),
        net.RandomUniformLike(np.zeros(COUNT, np.float32)),
        net.Bernoulli(np.full(COUNT, 0.2, np.float32)),
    ]
    return client.load(save_model(tmp_path / "net.onnx", net.nodes, {}, outputs, net.weights))


def test_distributions(model):
    draws = np.array(list(model.run({}, deterministic=True).values()))
    np.testing.assert_allclose(draws.mean(1), [3, 2, 0, 0, 0.5, 0.2], atol=0.05)
    np.testing.assert_allclose(draws.std(1), [2, 3**0.5, 1, 1, 12**-0.5, 0.4], rtol=0.02)
    np.testing.assert_allclose(np.corrcoef(draws), np.eye(6), atol=0.03)
    assert -1 <= draws[1].min() < draws[1].max() <= 5


@pytest.mark.parametrize("deterministic", [False, True])
def test_runs_repeat_only_if_deterministic(model, deterministic):
    first, second = (model.run({}, deterministic=deterministic) for _ in range(2))
    assert {np.array_equal(first[name], second[name]) for name in first} == {deterministic}
