"""The float ops that ONNX Runtime's optimisers and its GenAI builder write, against it."""

import numpy as np
import pytest

import opserve
from tests.support.onnx_cases import save_model
from tests.support.onnx_nets import Net, kinds

MS = {"domain": "com.microsoft"}


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.2]),
        ("Clip", [-0.5, 1.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
def test_fused_conv(client, tmp_path, activation, parameters):
    net = Net()
    inputs = (
        net.input(2, 8, 9, 7),
        net.noise(16, 8, 3, 3) / 8,
        net.noise(16),
        net.input(2, 16, 9, 7),
    )
    attrs = {"activation": activation, "activation_params": parameters, "pads": [1] * 4}
    assert kinds(net.check(client, tmp_path, net.FusedConv(*inputs, **attrs, **MS))) == ["conv2d"]


def test_fused_products(client, tmp_path):
    net = Net()
    x = net.input(3, 4, 5)
    gemm = net.input(6, 5), net.noise(7, 5), net.noise(7)
    net.check(
        client,
        tmp_path,
        net.FusedGemm(
            *gemm, transB=1, beta=2.0, activation="LeakyRelu", activation_alpha=0.3, **MS
        ),
        net.FusedMatMul(x, net.input(3, 6, 5), transB=1, alpha=0.25, **MS),
        net.FusedMatMul(x, net.input(4, 3, 2), transA=1, transBatchA=1, **MS),
    )


def test_activations(client, tmp_path):
    net = Net()
    x, bias = net.input(2, 5, 24), net.noise(24)
    gelus = net.BiasGelu(x, bias, **MS), net.FastGelu(x, bias, **MS), net.FastGelu(x, **MS)
    quick = net.QuickGelu(x, **MS), net.QuickGelu(x, alpha=1.0, **MS)
    net.check(client, tmp_path, *gelus, *quick, net.Gelu(x, **MS))


def test_norms(client, tmp_path):
    net = Net(opset=14)
    x, skip = net.input(2, 5, 24), net.input(2, 5, 24)
    gamma, beta, bias = (net.noise(24) for _ in range(3))
    with_sum = {"outputs": 4, "omit": (1, 2)} | MS
    outputs = [
        net.LayerNormalization(x, gamma, beta, stash_type=1),
        net.SimplifiedLayerNormalization(x, gamma, epsilon=0.1),
        *net.SkipLayerNormalization(x, skip, gamma, beta, bias, **with_sum)[::3],
        *net.SkipSimplifiedLayerNormalization(x, skip, gamma, epsilon=0.1, **with_sum)[::3],
    ]
    net.check(client, tmp_path, *outputs)


def test_embedding(client, tmp_path):
    net = Net()
    ids, segments = (net.feed(net.random.integers(0, n, (2, 5), np.int32)) for n in (30, 2))
    mask = net.feed(np.int32([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]]))
    weights = [net.noise(*shape) for shape in ((30, 16), (9, 16), (20, 16), (16,), (16,))]
    outputs = net.EmbedLayerNormalization(ids, segments, *weights, mask, outputs=2, **MS)
    net.check(client, tmp_path, *outputs)


MASKS = {
    "none": None,
    "lengths": np.int32([6, 4]),
    "keys": np.int32([[1] * 6, [1, 1, 0, 1, 0, 0]]),
    "pairs": np.int32(np.random.default_rng(0).random((2, 6, 6)) < 0.7) | np.eye(6, dtype=np.int32),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("causal", [0, 1])
def test_attention(client, tmp_path, mask, causal):
    net = Net()
    mask = "" if MASKS[mask] is None else net.feed(MASKS[mask])
    attrs = {"num_heads": 4, "unidirectional": causal} | MS
    whole = net.Attention(net.input(2, 6, 32), net.noise(32, 96) / 6, net.noise(96), mask, **attrs)
    parts = [net.input(2, 6, 32) for _ in range(3)]
    apart = net.MultiHeadAttention(*parts, net.noise(96), mask, scale=0.2, **attrs)
    assert kinds(net.check(client, tmp_path, whole, apart)).count("attention") == 2


def test_attention_with_a_past(client, tmp_path):
    net = Net()
    attrs = {"num_heads": 4, "unidirectional": 1} | MS
    weights = net.noise(32, 96) / 6, net.noise(96)
    past = net.input(2, 2, 4, 5, 8)
    whole = net.Attention(net.input(2, 3, 32), *weights, "", past, outputs=2, **attrs)
    parts = [net.input(2, 3, 32) for _ in range(3)]
    rest = "", "", net.input(1, 4, 3, 8), net.input(2, 4, 5, 8), net.input(2, 4, 5, 8)
    net.check(client, tmp_path, *whole, *net.MultiHeadAttention(*parts, *rest, outputs=3, **attrs))


@pytest.mark.parametrize(("batch", "past", "count"), [(2, 0, 5), (2, 7, 1), (1, 4, 3)])
@pytest.mark.parametrize("rotary", ["none", "halves", "interleaved"])
@pytest.mark.parametrize("packed", [False, True])
def test_group_query_attention(client, tmp_path, batch, past, count, rotary, packed):
    net = Net()
    widths = [128] if packed else [64, 32, 32]
    parts = [*(net.input(batch, count, width) for width in widths), "", ""][:3]
    cache = [net.input(batch, 2, past, 16) for _ in range(2)]
    sizes = net.feed(np.full(batch, past + count - 1, np.int32)), net.feed(np.int32([past + count]))
    tables = [] if rotary == "none" else [net.noise(16, 8), net.noise(16, 8)]
    attrs = {"do_rotary": int(rotary != "none"), "rotary_interleaved": int(rotary == "interleaved")}
    attrs |= {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    outputs = net.GroupQueryAttention(*parts, *cache, *sizes, *tables, **attrs, **MS)
    net.check(client, tmp_path, *outputs)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(client, tmp_path, interleaved):
    net = Net()
    tables, attrs = (net.noise(24, 4), net.noise(24, 4)), {"interleaved": interleaved} | MS
    positions, start = net.feed(net.random.integers(0, 12, (2, 5))), net.feed(np.int64([3]))
    partly = {"num_heads": 2, "rotary_embedding_dim": 8}
    net.check(
        client,
        tmp_path,
        net.RotaryEmbedding(net.input(2, 5, 24), positions, *tables, **attrs),
        net.RotaryEmbedding(net.input(2, 3, 5, 8), start, *tables, **attrs),
        net.RotaryEmbedding(net.input(2, 5, 24), positions, *tables, **partly, **attrs),
    )


def test_attribute_that_would_change_the_result_is_refused(client, tmp_path):
    net = Net()
    sizes = np.int32([2]), np.int32(3)
    attrs = {"num_heads": 2, "kv_num_heads": 1, "softcap": 30.0}
    y = net.GroupQueryAttention(net.input(1, 3, 64), "", "", "", "", *sizes, **attrs, **MS)
    path = save_model(tmp_path / "net.onnx", net.nodes, net.feeds, [y], net.weights)
    with pytest.raises(opserve.Error, match=r"GroupQueryAttention.*softcap"):
        client.load(path)
