"""The fused ops as users call them, and our own softmax, layer norm and pooling, against NumPy."""

import numpy as np
import pytest

import opserve
from tests.support.common import Code, noise, refused, unary
from tests.support.onnx_nets import Net, assert_close


def run(client, op_type, feeds, outputs="y", slot="Out", **attrs):
    """The fast kernel's result and the reference's. A feed named X1 joins slot X."""
    slots = {}
    for name in feeds:
        slots.setdefault(name.rstrip("0123456789"), []).append(name)
    ops = [opserve.op(op_type, slots, {slot: outputs}, attrs)]
    fast = client.run(ops, feeds, profile=True)
    assert any(step.tactic.startswith("simd/") for step in fast.steps)
    return fast, client.run(ops, feeds, reference=True)


def softmax(x):
    with np.errstate(invalid="ignore"):
        weights = np.exp(x - x.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize("seed", range(24))
def test_attention(either_server, seed):
    net = Net(seed)
    batch, heads, guarded = net.between(1, 2), net.between(1, 3), seed % 2 == 0
    queries, keys = net.one_of(1, 2, 5, 16, 37, 70), net.one_of(1, 9, 64, 193, 400)
    depth, value_depth = net.one_of(1, 7, 32), net.one_of(1, 8, 15, 64)
    q, k = net.noise(batch, queries, heads, depth), net.noise(batch, keys, heads, depth)
    v = net.noise(batch, keys, heads, value_depth)
    mask = net.noise(*(net.one_of(1, size, size) for size in (batch, heads, queries, keys)))
    mask[0, 0, -1, :200] = -np.inf
    mask[-1, -1, 0, -1] = net.one_of(0, 30, np.nan, np.inf)
    feeds = {"Q": q, "K": k, "V": v, "Mask": mask}
    if seed % 3 == 0:
        shape = [net.one_of(1, size, size) for size in (batch, heads, queries, keys)]
        feeds["Keep"] = np.maximum(net.noise(*shape), 0)
        k[0, -1, 0, 0] = np.nan
    products = 0.3 * np.einsum("bqhd,bkhd->bhqk", q.astype(float), k)
    weights = softmax(np.where(feeds.get("Keep", 1), products, 0) + mask)
    expected = np.einsum("bhqk,bkhd->bqhd", np.nan_to_num(weights) if guarded else weights, v)
    for result in run(either_server.client, "attention", feeds, scale=0.3, zero_nan_rows=guarded):
        assert_close(result["y"], expected.astype(np.float32))


@pytest.mark.parametrize("seed", range(24))
def test_attention_with_grouped_heads_and_hidden_keys(either_server, seed):
    net = Net(seed)
    batch, shared, group, depth = 2, net.between(1, 2), net.between(1, 3), net.one_of(7, 32)
    queries, keys = net.one_of(1, 2, 5, 16, 37, 70), net.one_of(1, 9, 64, 193, 400)
    order, causal = ("bshd", "bhsd", "sbhd")[seed % 3], seed % 4 > 0
    q = net.noise(batch, queries, shared * group, depth)
    k, v = net.noise(2, batch, keys, shared, depth)
    lengths = np.int32([net.between(-1, keys + 1) if seed % 2 else keys for _ in range(batch)])
    k[0, -1, 0, 0] = v[1, -1, 0, 0] = v[1, keys // 2, 0, 1] = np.nan
    expected = np.zeros_like(q)
    for sample, query in np.ndindex(batch, queries):
        seen = min(lengths[sample], keys) - (queries - 1 - query) * causal
        if seen > 0:
            own_k, own_v = (x[sample, :seen].repeat(group, 1).astype(float) for x in (k, v))
            weights = softmax(np.einsum("hd,khd->hk", q[sample, query], own_k) / 4)
            expected[sample, query] = np.einsum("hk,khd->hd", weights, own_v)
    feeds = {"Q": q, "K": np.einsum(f"bshd->{order}", k), "V": np.einsum(f"bshd->{order}", v)}
    feeds |= {"Lengths": lengths} if seed % 2 else {}
    attrs = {"scale": 0.25, "kv_order": order, "causal": causal}
    for result in run(either_server.client, "attention", feeds, **attrs):
        assert_close(result["y"], expected)


@pytest.mark.parametrize("length", [2, 6, 16, 70])
def test_rms_norm_and_rotary_embedding(client, length):
    x, scale = noise(2, 3, 4, length), noise(length, seed=1)
    x[0, 0, 0, 0] = 1e30
    expected = x / np.sqrt(np.mean(x.astype(float) ** 2, -1, keepdims=True) + 0.1) * scale
    for result in run(client, "rms_norm", {"X": x, "Scale": scale}, slot="Y", epsilon=0.1):
        assert_close(result["y"], expected.astype(np.float32))
    x, (cos, sin) = noise(2, 3, 4, length), noise(2, 1, 3, 1, length, seed=2)
    low, high = np.split(x, 2, -1)
    for result in run(client, "rotary_embedding", {"X": x, "Cos": cos, "Sin": sin}):
        assert_close(result["y"], x * cos + np.concatenate([-high, low], -1) * sin)


@pytest.mark.parametrize("length", [1, 3, 8, 33, 1000, 70001])
def test_softmax_and_layer_norm(client, length):
    x = noise(5, length) * 20
    x[0] = -np.inf
    x[1, -1], x[2, 0], x[3, 0] = np.nan, np.inf, -np.inf
    for result in run(client, "softmax", {"X": x}):
        np.testing.assert_allclose(result["y"], softmax(x.astype(float)), rtol=1e-5)
    x, other, scale = noise(3, length) + 10, noise(3, length, seed=1), noise(length, seed=2)
    centred = (x + other) - (x + other).mean(-1, keepdims=True, dtype=float)
    expected = centred / np.sqrt(centred.var(-1, keepdims=True) + 1e-5) * scale
    feeds = {"X": x, "Residual": other, "Scale": scale}
    results = run(client, "residual_layer_norm", feeds, slot="Y")
    results += run(client, "layer_norm", {"X": x + other, "Scale": scale}, slot="Y")
    for result in results:
        assert_close(result["y"], expected.astype(np.float32))


@pytest.mark.parametrize("seed", range(20))
def test_pooling_keeps_nan_in_any_format(client, seed):
    net = Net(seed)
    x = net.noise(2, *(net.one_of(5, 8, 19, 40) for _ in range(3)))
    x.flat[net.random.integers(0, x.size, 3)] = [np.nan, np.inf, -np.inf]
    attrs = {
        "pooling_type": net.one_of("max", "avg"),
        "ksize": [net.between(2, 5), net.between(2, 4)],
        "strides": [net.between(1, 2), net.between(1, 2)],
        "paddings": [net.between(0, 1), net.between(0, 1)],
        "exclusive": net.one_of(False, True),
        "global_pooling": seed % 5 == 0,
        "data_format": net.one_of("NCHW", "NHWC"),
    }
    fast, plain = run(client, "pool2d", {"X": x}, **attrs)
    assert_close(fast["y"], plain["y"])


def test_channel_gate(client):
    x, squeeze, excite = noise(3, 20, 5, 7), noise(6, 20, seed=1), noise(20, 6, seed=2)
    feeds = {
        "X": x,
        "SqueezeFilter": squeeze[..., None, None],
        "SqueezeBias": noise(6),
        "ExciteFilter": excite[..., None, None],
        "ExciteBias": noise(20),
    }
    expected = np.maximum(x.mean((2, 3)) @ squeeze.T + noise(6), 0) @ excite.T + noise(20)
    for result in run(client, "channel_gate", feeds):
        assert_close(result["y"], expected[..., None, None])


def test_interleave_and_concat_enlarged(client):
    a, b, small = noise(2, 3, 4, 6), noise(2, 3, 4, 6, seed=1), noise(2, 5, 2, 2)
    mixed = np.stack([a, b], 2).reshape(2, 6, 4, 6)
    for result in run(client, "interleave", {"X1": a, "X2": b}, ["y", "z"], sections=[1, 5]):
        np.testing.assert_array_equal(result["y"], mixed[:, :1])
        np.testing.assert_array_equal(result["z"], mixed[:, 1:])
    joined = np.concatenate([small.repeat(2, 2).repeat(3, 3), a], 1)
    for result in run(client, "concat_enlarged", {"X1": small, "X2": a}, size=[4, 6]):
        np.testing.assert_array_equal(result["y"], joined)


def test_attention_without_keys_gives_zeros(client):
    feeds = {"Q": noise(1, 2, 1, 4), "K": noise(1, 0, 1, 4), "V": noise(1, 0, 1, 3)}
    ops = [opserve.op("attention", {name: name for name in feeds}, {"Out": "y"})]
    np.testing.assert_array_equal(client.run(ops, feeds)["y"], np.zeros((1, 2, 1, 3)))


@pytest.mark.parametrize(
    ("op_type", "shapes", "attrs", "message"),
    [
        ("attention", {"Q": (1, 2, 3, 4)}, {}, "[batch,positions,3,heads,depth]"),
        ("attention", {"Q": (1, 2, 3, 4), "K": (1, 2, 3, 4)}, {}, "together"),
        ("attention", {"Q": (1, 2, 3, 4), "K": (1, 2, 3, 5), "V": (1, 2, 3, 4)}, {}, "input K"),
        ("attention", {"Q": (1, 2, 3, 1, 4), "Mask": (3, 2)}, {}, "Mask has shape [3,2]"),
        ("attention", {"Q": (1, 2, 3, 1, 4), "Keep": (3, 2)}, {}, "Keep has shape [3,2]"),
        ("attention", {"Q": (1, 2, 3, 1, 4), "Lengths": (1,)}, {}, "Lengths must be int32"),
        ("rotary_embedding", dict.fromkeys(["X", "Cos", "Sin"], (1, 1, 1, 3)), {}, "even size"),
        ("interleave", {"X": (1, 4, 2, 2)}, {"sections": [3]}, "add up to 4"),
        ("interleave", {"X": (1, 4, 2, 2)}, {"sections": [2, 2]}, "2 pieces"),
        ("concat_enlarged", {"X": (1, 4, 2, 2)}, {"size": [3, 4]}, "divide"),
    ],
)
def test_bad_operands_are_refused(client, op_type, shapes, attrs, message):
    ops = [opserve.op(op_type, {name: name for name in shapes}, {"Out": "y"}, attrs)]
    with refused(Code.INVALID_ARGUMENT, op_type, message):
        client.run(ops, {name: noise(*shape) for name, shape in shapes.items()})


def test_named_backend_keeps_the_ops_that_it_has_kernels_for(client):
    ops = [
        opserve.op("matmul_v2", {"X": "x", "Y": "x"}, {"Out": "scores"}, {"trans_y": True}),
        unary("softmax", "scores", "weights"),
        opserve.op("matmul_v2", {"X": "weights", "Y": "x"}, {"Out": "y"}),
    ]
    feeds = {"x": noise(2, 8, 8)}
    fused = client.run(ops, feeds, profile=True)
    named = client.run(ops, feeds, backend="ONEDNN", profile=True)
    assert (len(fused.steps), len(named.steps), named.fallbacks) == (1, 3, [])
    assert_close(fused["y"], named["y"])
