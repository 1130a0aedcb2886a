"""ONNX's Attention over its masks, caches, heads and outputs."""

import random

import numpy as np
import pytest

from tests.integration.ops.onnx_layers import Node, assert_matches_onnxruntime, ints
from tests.support.common import Code, noise, refused

SEEDS = 80
LOWEST = np.finfo(np.float32).min


def draw_mask(d, shape):
    """Some rows hide every key."""
    keep = (noise(*shape, seed=5) > d.choice([-0.5, 0.8])) & (noise(*shape[:-1], 1, seed=6) > -0.4)
    bias = np.where(keep, noise(*shape, seed=7), np.float32(d.choice([-np.inf, LOWEST])))
    return d.choice([None, keep, bias])


def draw_attention(d):
    opset, batch, key_heads = d.choice([23, 24]), d.randint(1, 2), d.randint(1, 2)
    heads, depth, value_depth = key_heads * d.randint(1, 3), d.choice([4, 16]), d.choice([3, 16])
    queries, keys, past = d.choice([1, 2, 5, 20]), d.choice([1, 3, 7, 70]), d.choice([0, 0, 3])
    if queries == 1 and past:
        keys = 1  # ONNX Runtime takes this for granted, and then ignores is_causal.
    attrs = {"is_causal": d.randint(0, 1), "qk_matmul_output_mode": d.randint(0, 3)}
    attrs |= d.choice([{}, {}, {"softcap": 0.5}, {"softcap": -1.0}]) | d.choice(
        [{}, {"scale": 2.0}]
    )
    inputs = [
        noise(batch, heads, queries, depth),
        noise(batch, key_heads, keys, depth, seed=1),
        noise(batch, key_heads, keys, value_depth, seed=2),
    ]
    if d.randint(0, 1):
        inputs = [x.transpose(0, 2, 1, 3).reshape(batch, x.shape[2], -1) for x in inputs]
        attrs |= {"q_num_heads": heads, "kv_num_heads": key_heads}
    leading = d.choice([[], [heads], [batch, 1], [1, heads], [batch, heads]])
    inputs.append(draw_mask(d, [*leading, queries, past + keys]))
    if past:
        inputs += [noise(batch, key_heads, past, size, seed=3) for size in (depth, value_depth)]
    elif opset == 24 and d.randint(0, 1):
        inputs += [None, None, np.int64(ints(d, batch, 0, keys))]
    outputs = [True, past > 0, past > 0, d.random() < 0.3]
    return Node("Attention", inputs, attrs, opset, outputs, fed=len(inputs))


def test_attention_matches_onnxruntime(untuned_server, tmp_path):
    # A hidden score is -inf in ONNX's node tests, and the lowest finite number in ONNX Runtime.
    def view(x):
        return np.maximum(x, LOWEST)

    for seed in range(SEEDS):
        node = draw_attention(random.Random(seed))
        assert_matches_onnxruntime(untuned_server.client, tmp_path, node, f"{seed=}", view)


@pytest.mark.parametrize("opset", [23, 24, 25])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64])
def test_query_that_sees_no_key_gives_zeros(either_server, tmp_path, dtype, opset):
    one = np.ones((1, 1, 1, 1), dtype)
    for mask in (np.array([[False]]), dtype([[-np.inf]]), dtype([[np.finfo(dtype).min]])):
        node = Node("Attention", [one, one, one, mask], opset=opset, fed=4)
        for (y,) in node.on_server(either_server.client, tmp_path):
            np.testing.assert_array_equal(y, 0 * one, strict=True)


def test_nan_in_a_query_is_not_taken_for_a_masked_row(untuned_server, tmp_path):
    q = noise(1, 1, 3, 4)
    q[0, 0, 0, 0] = np.nan
    mask = np.array([[True, False], [False, False], [True, True]])
    node = Node("Attention", [q, noise(1, 1, 2, 4), noise(1, 1, 2, 4), mask], opset=23, fed=4)
    assert np.isnan(node.on_onnxruntime()[0][0, 0]).any(axis=1).tolist() == [True, False, False]
    assert_matches_onnxruntime(untuned_server.client, tmp_path, node)


@pytest.mark.parametrize("mask", [None, noise(8, 8) > 0, noise(8, 8)])
def test_attention_is_contracted_to_the_fused_op(untuned_server, tmp_path, mask):
    attrs = {"q_num_heads": 2, "kv_num_heads": 2, "is_causal": 1}
    node = Node("Attention", [*[noise(1, 8, 32)] * 3, mask], attrs, 23, fed=4)
    (path := tmp_path / "layer.onnx").write_bytes(node.model())
    model = untuned_server.client.load(path)
    problems = " ".join(step.problem for step in model.run(node.feeds(), profile=True).steps)
    model.unload()
    assert "attention" in problems
    assert "matmul" not in problems


X = noise(1, 2, 3, 4)


@pytest.mark.parametrize(
    ("inputs", "attrs", "words"),
    [
        ([X[0]] * 3, {"q_num_heads": 3, "kv_num_heads": 1}, "'heads' is 3"),
        ([X[0, 0]] * 3, {}, "input Q must have 3 or 4 dimensions, not 2"),
        ([noise(1, 3, 3, 4), X, X], {}, "input K, by head [1,2,3,4]"),
        ([X, X, X[:, :, :2]], {}, "input V, by head [1,2,2,4]"),
        ([X, X, X, noise(2, 3)], {}, "input Mask has shape [2,3]"),
        ([X, X, X, None, X], {}, "PastKey and PastValue"),
        ([X, X, X, None, X, X[:, :1]], {}, "input PastValue"),
        ([X, X, X, None, None, None, np.int64([1, 2])], {}, "input KeyLengths"),
    ],
)
def test_inputs_that_disagree_are_refused(untuned_server, tmp_path, inputs, attrs, words):
    node = Node("Attention", inputs, attrs, 24, fed=len(inputs))
    with refused(Code.INVALID_ARGUMENT, "Attention", words):
        node.on_server(untuned_server.client, tmp_path)
