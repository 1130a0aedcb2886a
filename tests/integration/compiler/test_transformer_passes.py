"""The rewrites of attention, activations, layer norm and moves, and what they must leave alone."""

import numpy as np
import pytest

from tests.integration.compiler.onnx_patterns import (
    ACTIVATIONS,
    MASKS,
    erf_gate,
    masked,
    normalized,
    projected,
    relu6,
    tanh_gate,
)
from tests.support.decoders import rms_norm
from tests.support.onnx_nets import Net, kinds


@pytest.fixture
def check(untuned_server, tmp_path):
    return lambda net, *outputs: net.check(untuned_server.client, tmp_path, *outputs)


@pytest.mark.parametrize("seed", range(32))
def test_self_attention_is_three_steps(check, seed):
    net = Net(seed)
    batch, heads, depth = net.between(1, 2), net.between(1, 4), net.one_of(4, 15, 16, 32)
    length, width = net.one_of(2, 7, 33, 64, 210), heads * depth
    x = net.input(batch, length, width)
    q, k, v = projected(net, x, batch, heads, depth)
    if net.between(0, 1):
        k = net.Transpose(k, perm=[0, 1, 3, 2])
    else:
        k = net.Transpose(net.Reshape(k, [-1, length, depth]), perm=[0, 2, 1])
        k = net.Reshape(k, [batch, heads, depth, length])
    scaled = net.one_of("q", "k", "both", "scores")
    q = net.Mul(q, 0.5) if scaled in ("q", "both") else q
    k = net.Mul(0.5, k) if scaled in ("k", "both") else k
    scores = net.Div(net.MatMul(q, k), 4.0) if scaled == "scores" else net.MatMul(q, k)
    weights = net.Softmax(masked(net, scores, MASKS[seed % 8], batch, length), axis=-1)
    if seed // 8 % 2:
        weights = net.Where(net.IsNaN(weights), 0.0, weights)
    y = net.Reshape(net.Transpose(net.MatMul(weights, v), perm=[0, 2, 1, 3]), [-1, width])
    y = net.Add(net.Reshape(net.linear(y, width, width), [batch, length, width]), x)
    steps = [x for x in kinds(check(net, y)) if x != "where"]
    if MASKS[seed % 8] == "both":
        steps.remove("elementwise_add")
    assert steps == ["matmul_v2", "attention", "matmul_v2"]


@pytest.mark.parametrize("batch_shape", [(3,), (2, 3)])
def test_cross_attention_keeps_its_own_sizes(check, batch_shape):
    net = Net()
    q, k, v = (net.input(*batch_shape, *matrix) for matrix in [(5, 8), (8, 11), (11, 6)])
    scores = net.Add(net.MatMul(q, k), net.input(3, 5, 1))
    steps = kinds(check(net, net.MatMul(net.Softmax(scores), v)))
    assert "attention" in steps
    assert "softmax" not in steps


@pytest.mark.parametrize(
    "miss", ["weights", "scores", "axis", "filler", "late scale", "guard", "shared keys", "wider"]
)
def test_what_only_resembles_attention(check, miss):
    net = Net()
    k = net.input(2, 1 if miss == "shared keys" else 3, 8, 8)
    scores = product = net.MatMul(net.input(2, 3, 1 if miss == "wider" else 8, 8), k)
    if miss == "filler":
        scores = net.Where(net.feed(net.noise(8, 8) > 0), scores, -2.0)
    if miss in ("late scale", "wider"):
        scores = net.Add(scores, net.input(8, 8))
    scores = net.Mul(scores, 0.5) if miss == "late scale" else scores
    weights = net.Softmax(scores, axis=2 if miss == "axis" else 3)
    used = net.Where(net.IsNaN(weights), 1.0, weights) if miss == "guard" else weights
    others = {"weights": [weights], "scores": [product]}.get(miss, [])
    assert "attention" not in kinds(check(net, net.MatMul(used, net.input(2, 3, 8, 4)), *others))


@pytest.mark.parametrize("miss", ["other input", "kept", "other order"])
def test_projections_that_cannot_be_one(check, miss):
    net = Net()
    x = net.input(2, 9, 16)
    if miss == "other order":
        k, q, v = net.Split(net.linear(x, 16, 48), axis=2, outputs=3)
    else:
        source = net.input(2, 9, 16) if miss == "other input" else x
        q, k, v = (net.linear(each, 16, 16) for each in (x, source, source))
    others = [k] if miss == "kept" else []
    q, k, v = (
        net.Transpose(net.Reshape(part, [2, 9, 2, 8]), perm=order)
        for part, order in [(q, [0, 2, 1, 3]), (k, [0, 2, 3, 1]), (v, [0, 2, 1, 3])]
    )
    steps = check(net, net.MatMul(net.Softmax(net.MatMul(q, k)), v), *others)
    assert any(step.startswith("attention") and " K=" in step for step in steps)


def steps_of(problem):
    return [step.split("(")[0].split()[0] for step in problem.split(" | ")[1:]]


@pytest.mark.parametrize(("expected", "formula"), ACTIVATIONS)
def test_spelled_out_activation_is_contracted(check, expected, formula):
    net = Net()
    (step,) = check(net, formula(net, net.feed(net.noise(5, 40, scale=3))))
    assert steps_of(step) == expected.split()


def test_activation_after_a_reshaped_product_is_its_epilogue(check):
    net = Net()
    x = net.Reshape(net.linear(net.input(6, 8), 8, 12, bias=False), [2, 3, 12])
    x = net.Add(x, net.noise(12))
    (step,) = check(net, net.Mul(net.Mul(x, 0.5), tanh_gate(net, x)))
    assert steps_of(step) == ["add", "gelu_tanh"]


@pytest.mark.parametrize("operand", [(2, 1, 1), (3, 1), (4,), (2, 1, 4), (2, 3, 4), ()])
@pytest.mark.parametrize("matrix", [(6, 4), (2, 12), (3, 8)])
def test_operand_after_a_reshape_meets_the_right_elements(check, matrix, operand):
    net = Net()
    x = net.Reshape(net.linear(net.input(matrix[0], 5), 5, matrix[1]), [2, 3, 4])
    assert check(net, net.Sub(net.feed(np.asarray(net.noise(*operand))), x))


@pytest.mark.parametrize(
    "formula",
    [
        lambda n, x: [n.Mul(x, erf_gate(n, x, root=1.41))],
        lambda n, x: [n.Mul(x, erf_gate(n, x, one=1.01))],
        lambda n, x: [n.Mul(x, tanh_gate(n, x, cubic=0.045))],
        lambda n, x: [n.Mul(n.Add(x, 1.0), erf_gate(n, x))],
        lambda n, x: [n.Mul(x, n.Sigmoid(n.Add(x, 1.0)))],
        lambda n, x: [n.Mul(x, n.Sigmoid(n.input(5, 40)))],
        lambda n, x: [n.Mul(x, relu6(n, x, low=1.0))],
        lambda n, x: [n.Div(relu6(n, x), 5.0)],
        lambda n, x: [gate := n.Sigmoid(x), n.Mul(x, gate)],
        lambda n, x: [gate := erf_gate(n, x), n.Mul(x, gate)],
    ],
)
def test_what_only_resembles_an_activation(check, formula):
    net = Net()
    text = " ".join(check(net, *formula(net, net.feed(net.noise(5, 40, scale=3)))))
    assert not any(name in text for name in ("gelu", "swish", "hard_sigmoid"))


@pytest.mark.parametrize("seed", range(8))
def test_spelled_out_layer_norm_is_one_step(check, seed):
    net = Net(seed)
    shape, count = (2, net.between(2, 5), net.one_of(3, 37, 64, 2100)), net.between(1, 2)
    y, _ = normalized(net, net.input(*shape), [-2, -1][-count:])
    y = net.Add(net.Mul(y, net.noise(*shape[-count:])), net.noise(*shape[-count:]))
    assert kinds(check(net, y)) == ["layer_norm"]


@pytest.mark.parametrize("miss", ["axis", "two axes", "power", "kept"])
def test_what_only_resembles_layer_norm(check, miss):
    net = Net()
    settings = {"axis": [[1]], "two axes": [[2], [1, 2]], "power": [[2], [2], 4.0], "kept": [[2]]}
    y, centred = normalized(net, net.input(2, 6, 6), *settings[miss])
    assert "layer_norm" not in kinds(check(net, y, *([centred] if miss == "kept" else [])))


def test_factors_along_another_axis_stay_outside_layer_norm(check):
    net = Net()
    y = net.Mul(normalized(net, net.input(2, 6, 6), [2])[0], net.noise(6, 1))
    assert kinds(check(net, y)) == ["layer_norm", "elementwise_mul"]


@pytest.mark.parametrize("after_product", [False, True])
def test_residual_rides_on_the_product_or_the_norm(check, after_product):
    net = Net()
    x = net.input(2, 5, 24)
    other = net.linear(x, 24, 24) if after_product else net.input(2, 5, 24)
    y = net.LayerNormalization(net.Add(x, other), net.noise(24), net.noise(24))
    expected = ["matmul_v2", "layer_norm"] if after_product else ["residual_layer_norm"]
    assert kinds(check(net, y)) == expected


def test_equal_ops_run_once_and_others_do_not_merge(check):
    net = Net()
    keep = net.feed(net.noise(4, 4) > 0)
    masks = [net.Where(keep, 0.0, filler) for filler in (-5.0, -5.0, -6.0)]
    assert kinds(check(net, net.Concat(*masks, axis=1))).count("where") == 2


@pytest.mark.parametrize("seed", range(30))
def test_chain_of_moves(check, seed):
    net = Net(seed)
    shapes = [
        (2, 3, 4, 6),
        (6, 4, 6),
        (2, 12, 6),
        (2, 3, 24),
        (2, 3, 2, 2, 6),
        (4, 6, 2, 3),
        (9, 16),
    ]
    shape = net.one_of(*shapes)
    x, orders = net.input(*shape), 0
    for _ in range(net.between(2, 7)):
        if net.between(0, 1):
            shape = net.one_of(*shapes)
            x = net.Reshape(x, shape)
        else:
            x, orders = net.Transpose(x, perm=net.random.permutation(len(shape))), orders + 1
    assert len(check(net, x)) <= orders


def test_transposes_compose_cancel_and_fold_into_products(check):
    net = Net()
    x = net.Transpose(net.input(2, 3, 4, 5), perm=[1, 0, 2, 3])
    back = net.Transpose(net.Reshape(x, [3, 2, 20]), perm=[1, 0, 2])
    assert kinds(check(net, net.Relu(back))) == ["relu"]
    net = Net()
    x = net.Transpose(net.input(2, 3, 4, 5), perm=[1, 0, 2, 3])
    assert len(check(net, net.Transpose(net.Reshape(x, [6, 4, 5]), perm=[0, 2, 1]))) == 1
    net = Net()
    x, y = (net.Transpose(net.input(2, *shape), perm=[0, 2, 1]) for shape in [(4, 3), (5, 4)])
    assert kinds(check(net, net.MatMul(x, y))) == ["matmul_v2"]


@pytest.mark.parametrize("miss", [None, "axis", "other", "power"])
def test_rms_norm_and_what_resembles_it(check, miss):
    net = Net()
    x = net.input(2, 6, 6)
    if miss is None:
        assert kinds(check(net, rms_norm(net, x, 6))) == ["rms_norm"]
        return
    power = net.Pow(net.input(2, 6, 6) if miss == "other" else x, 4.0 if miss == "power" else 2.0)
    mean = net.ReduceMean(power, axes=[1 if miss == "axis" else 2])
    assert "rms_norm" not in kinds(check(net, net.Div(x, net.Sqrt(net.Add(mean, 0.1)))))


@pytest.mark.parametrize("miss", [None, "sign", "halves", "other", "uneven", "column"])
def test_rotary_embedding_and_what_resembles_it(check, miss):
    net = Net()
    x = net.Transpose(net.input(2, 5, 3, 8), perm=[0, 2, 1, 3])
    cos, sin = (net.input(1, 1, 5, 1 if miss == "column" else 8) for _ in range(2))
    cut = 3 if miss == "uneven" else 4
    halves = net.Split(
        net.input(2, 3, 5, 8) if miss == "other" else x, [cut, 8 - cut], axis=3, outputs=2
    )
    low, high = halves[:: -1 if miss == "halves" else 1]
    turned = net.Concat(high if miss == "sign" else net.Neg(high), low, axis=3)
    steps = kinds(check(net, net.Add(net.Mul(sin, turned), net.Mul(x, cos))))
    assert ("rotary_embedding" in steps) == (miss is None)
