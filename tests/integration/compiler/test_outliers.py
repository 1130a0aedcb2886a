"""Fast paths on outliers, NaN, infinities and far tails give what the plain ops give."""

from contextlib import contextmanager

import numpy as np
import pytest

import opserve
from tests.integration.compiler.onnx_patterns import ACTIVATIONS, LOWEST, normalized
from tests.support.common import binary, conv, noise, unary
from tests.support.onnx_cases import save_model
from tests.support.onnx_nets import Net, kinds

ODD_ONES = [LOWEST, 1e9, 1e7, 1e6, 1e5, 1e4, 3e3, 1e3, np.nan, np.inf, -np.inf]
BACKENDS = [None, "CPU", "ONEDNN"]
TILES = ["4x4", "4x2", "2x2"]


def assert_agrees(actual, expected, tolerance=1e-3):
    """Each element is within the tolerance of the larger of itself and the median one."""
    sizes = np.abs(expected[np.isfinite(expected) & (expected != 0)])
    typical = np.median(sizes) if sizes.size else 0
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * typical)


@contextmanager
def pinned(client, tactic):
    rule = client.pin(tactic, reason="a test")
    try:
        yield
    finally:
        client.remove_rule(rule)


def run_both(client, ops, feeds, constants=None, **options):
    fast = client.run(ops, feeds, constants=constants, **options)
    return fast, client.run(ops, feeds, constants=constants, reference=True)


@pytest.fixture
def untuned(untuned_server):
    return untuned_server.client


@pytest.fixture
def run_net(either_server, tmp_path):
    """Returns the output, the reference's, and the kinds of the steps."""

    def run(net, output, **options):
        path = save_model(tmp_path / "net.onnx", net.nodes, net.feeds, [output], net.weights)
        model = either_server.client.load(path)
        try:
            fast = model.run(net.feeds, profile=True, **options)
            plain = model.run(net.feeds, reference=True)
        finally:
            model.unload()
        return fast[output], plain[output], kinds(step.problem for step in fast.steps)

    return run


@pytest.mark.parametrize("odd_one", ODD_ONES)
def test_one_pixel_stays_in_its_windows(either_server, odd_one):
    net = Net()
    x, weights = net.noise(1, 64, 56, 56), {"w": net.noise(64, 64, 3, 3, scale=0.006)}
    ops = [conv(paddings=[1, 1])]
    expected = either_server.client.run(ops, {"x": x}, constants=weights, reference=True)["y"]
    x[0, :, 22, 33] = odd_one
    actual = either_server.client.run(ops, {"x": x}, constants=weights)["y"]
    outside = np.ones(expected.shape, bool)
    outside[..., 21:24, 32:35] = False
    assert np.abs(actual - expected)[outside].max() <= 1e-3 * np.median(np.abs(expected))
    plain = either_server.client.run(ops, {"x": x}, constants=weights, reference=True)["y"]
    assert_agrees(actual, plain)


def unusual_filter(net, outputs, inputs):
    w = net.noise(outputs, inputs, 3, 3, scale=0.05)
    kind = net.one_of("dense", "pruned", "shift", "diagonal", "scaled")
    if kind == "pruned":
        w *= net.noise(*w.shape) > 0.5
    if kind == "shift":
        w[:, :, :2] = w[:, :, :, :2] = 0
    if kind == "diagonal":
        w *= np.arange(outputs)[:, None, None, None] % inputs == np.arange(inputs)[:, None, None]
    if kind == "scaled":
        w *= np.exp(net.noise(outputs, 1, 1, 1))
    return w


@pytest.mark.parametrize("tile", TILES)
@pytest.mark.parametrize("seed", range(8))
def test_winograd_gives_the_plain_answer_around_an_outlier(untuned, tile, seed):
    net = Net(seed)
    inputs, outputs, pad = net.one_of(16, 24, 70), net.one_of(16, 33, 64), net.between(0, 2)
    side = 2 * (int(tile[0]) - pad) + 2
    shape = net.between(1, 2), inputs, net.between(3, side + 3), net.between(3, side + 3)
    constants = {"w": unusual_filter(net, outputs, inputs), "b": net.noise(outputs, 1, 1) / 10}
    ops = [conv(out="c", paddings=[pad, pad]), binary("elementwise_add", "c", "b")]
    with pinned(untuned, f"simd/winograd(tile={tile}*"):
        for odd_one in ODD_ONES:
            x = net.noise(*shape)
            x.flat[net.between(0, x.size - 1)] = odd_one
            fast, plain = run_both(untuned, ops, {"x": x}, constants)
            assert_agrees(fast["y"], plain["y"])


@pytest.mark.parametrize("odd_one", [1e5, 1e9, LOWEST / 8, np.nan, np.inf])
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("channels", [3, 32])
def test_one_weight_spares_the_outputs_that_it_misses(untuned, odd_one, backend, channels):
    w = noise(32, channels, 3, 3, seed=1)
    w[5, 2, 0, 1] = odd_one
    feeds = {"x": noise(1, channels, 13, 13)}
    fast, plain = run_both(untuned, [conv(paddings=[1, 1])], feeds, {"w": w}, backend=backend)
    assert np.abs(plain["y"][0, 5, 0]).max() < 100
    assert_agrees(fast["y"], plain["y"])


@pytest.mark.parametrize("kind", ["noise", "sparse", "flat", "inputs", "outputs", "pruned"])
def test_ordinary_images_keep_to_winograd(untuned, kind):
    """On whole numbers the direct path is exact, and a tile of Winograd's is not."""
    random = np.random.default_rng(0)
    x, w = random.integers(-8, 9, (1, 32, 64, 64)), random.integers(-8, 9, (32, 32, 3, 3))
    if kind == "sparse":
        x = np.maximum(x - 6, 0)
    if kind == "flat":
        x[:, :, 10:50, 5:40] = x[:, :, :1, :1]
    if kind == "inputs":
        x <<= random.integers(0, 10, (32, 1, 1))
    if kind == "outputs":
        w[7] <<= 14
    if kind == "pruned":
        w[4:] = 0
    with pinned(untuned, "simd/winograd(tile=4x4*"):
        feeds, weights = {"x": np.float32(x)}, {"w": np.float32(w)}
        fast, plain = run_both(untuned, [conv(paddings=[1, 1])], feeds, weights)
    assert any("tile=4x4" in tactic for tactic in fast.tactics)
    exact = (fast["y"] == plain["y"]).reshape(32, 16, 4, 16, 4).all((0, 2, 4))
    assert exact.mean() < 0.01


@pytest.mark.parametrize("odd_one", ODD_ONES)
@pytest.mark.parametrize("place", ["x", "w"])
def test_strassen_gives_the_plain_answer_around_an_outlier(untuned, odd_one, place):
    net = Net()
    data = {"x": net.noise(67, 768), "w": net.noise(768, 320, scale=0.05)}
    data["w"] *= net.noise(768, 320) < 1
    # Rows 30 and 31 are computed together, and the last row is alone.
    data[place][[6, 21, 30, 31, 66], [3, 319, 9, 9, 200]] = (
        odd_one if place == "x" else odd_one / 20
    )
    with pinned(untuned, "simd/strassen*"):
        fast, plain = run_both(untuned, [binary("matmul_v2")], {"x": data["x"]}, {"w": data["w"]})
    assert "strassen" in fast.tactics[0]
    assert_agrees(fast["y"], plain["y"])


@pytest.mark.parametrize("scale", [0, 1e-6])
def test_strassen_keeps_the_digits_of_a_small_column(untuned, scale):
    net = Net()
    x, w = net.noise(128, 256), net.noise(256, 256)
    w[:, 77] *= scale
    with pinned(untuned, "simd/strassen*"):
        fast, plain = run_both(untuned, [binary("matmul_v2")], {"x": x}, {"w": w})
    assert "strassen" in fast.tactics[0]
    np.testing.assert_allclose(fast["y"][:, 77], plain["y"][:, 77], rtol=0, atol=1e-4 * scale)


def attention_net(seed, hide):
    """Q, K and V are x0, x1 and x2. The mask hides key 3 from all queries, and all from one."""
    net = Net(seed)
    queries, keys = net.one_of(2, 9, 40), net.one_of(7, 200)
    q, k, v = (net.input(2, 3, count, 8) for count in (queries, keys, keys))
    keep = net.noise(2, 1, net.one_of(1, queries), keys) > -0.5
    keep[..., 3] = keep[1, 0, 0] = False
    scores = net.MatMul(q, net.Transpose(k, perm=[0, 1, 3, 2]))
    return net, net.Softmax(hide(net, scores, keep), axis=-1), v


HIDINGS = [
    lambda n, scores, keep: n.Where(n.feed(keep), scores, -1e9),
    lambda n, scores, keep: n.Where(n.feed(~keep), LOWEST, scores),
    lambda n, scores, keep: n.Add(n.Where(keep, scores, LOWEST), n.input(keep.shape[-1])),
    lambda n, scores, keep: n.Where(keep, n.Where(n.feed(keep[..., ::-1]), scores, -1e9), -2e9),
]


@pytest.mark.parametrize("odd_one", [np.nan, np.inf, LOWEST, 1e30])
@pytest.mark.parametrize("seed", range(8))
def test_hidden_key_does_not_count(run_net, seed, odd_one):
    net, weights, v = attention_net(seed, HIDINGS[seed % len(HIDINGS)])
    y = net.MatMul(weights, v)
    _, expected, _ = run_net(net, y)
    net.feeds["x1"][:, :, 3] = odd_one
    actual, _, steps = run_net(net, y)
    assert "attention" in steps
    assert np.isfinite(expected).all()
    assert_agrees(actual, expected, 1e-4)


@pytest.mark.parametrize("feed", ["x0", "x1", "x2"])
@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_attention_drops_no_nan_that_the_separate_ops_keep(run_net, seed, guarded, feed):
    def add(net, scores, keep):
        return net.Add(scores, net.feed(np.where(keep, 0, -np.inf).astype(np.float32)))

    net, weights, v = attention_net(seed, add)
    y = net.MatMul(net.Where(net.IsNaN(weights), 0.0, weights) if guarded else weights, v)
    net.feeds[feed][:, 1, 1 if feed == "x0" else 3, 2] = np.nan
    actual, expected, steps = run_net(net, y)
    assert "attention" in steps
    assert_agrees(actual, expected, 1e-4)


def tails():
    """Numbers of every size, with each sign."""
    sizes = [0, 7e-7, 87, 88.5, 89, 104, -LOWEST, np.inf, np.nan, *np.logspace(-30, 38, 137)]
    return np.float32([*sizes, *np.negative(sizes)])


def assert_same_function(actual, expected, x):
    """Within 1e-5 of the value, or, in a tail that tends to 0, 1e-6 of an ordinary one."""
    close = np.isclose(actual, expected, rtol=1e-5, atol=0, equal_nan=True)
    close |= (np.abs(x) > 1) & np.isclose(actual, expected, rtol=0, atol=1e-6)
    assert close.all(), list(zip(x[~close], actual[~close], expected[~close], strict=True))


FUSED = ["abs", "elu", "gelu", "hard_sigmoid", "hard_swish", "leaky_relu", "mish", "relu", "relu6"]
FUSED += ["sigmoid", "swish", "tanh"]


@pytest.mark.parametrize("name", [*FUSED, "erf", "exp", "log", "log1p", "softplus", "softsign"])
def test_function_keeps_its_tails(untuned, name):
    x = tails()
    x = x[x != 88.5] if name == "exp" else x
    fast, plain = run_both(untuned, [unary(name)], {"x": x})
    assert_same_function(fast["y"], plain["y"], x)


@pytest.mark.parametrize("name", FUSED)
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("op", ["conv2d", "conv2d_transpose", "matmul_v2"])
def test_fused_activation_keeps_its_tails(either_server, op, backend, name):
    x = tails().reshape(1, 1, -1, 1)
    product = binary(op, out="z") if op == "matmul_v2" else conv(out="z", op_type=op)
    w = np.ones({"conv2d": (16, 1, 1, 1), "matmul_v2": (1, 16)}.get(op, (1, 16, 1, 1)), np.float32)
    ops = [product, unary(name, "z")]
    fast, plain = run_both(either_server.client, ops, {"x": x}, {"w": w}, backend=backend)
    assert_same_function(fast["y"], plain["y"], np.broadcast_to(x, plain["y"].shape))


@pytest.mark.parametrize("formula", [formula for _, formula in ACTIVATIONS])
def test_contracted_activation_keeps_its_tails(run_net, formula):
    net = Net()
    x = tails()
    actual, expected, _ = run_net(net, formula(net, net.feed(x)))
    # The separate ops may overflow on the way to a result that fits.
    fits = np.isfinite(expected) | ~np.isfinite(x)
    assert_same_function(actual[fits], expected[fits], x[fits])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", ["max", "avg"])
def test_pooling_keeps_nan_and_infinities(untuned, backend, kind):
    x = noise(1, 16, 12, 12)
    x[0, 0, 4, 4], x[0, 1, 5, 5], x[0, 2], x[0, 3, 7, 7] = np.nan, np.nan, -np.inf, np.inf
    ops = [unary("pool2d", pooling_type=kind, ksize=[3, 3], strides=[2, 2], paddings=[1, 1])]
    fast, plain = run_both(untuned, ops, {"x": x}, backend=backend)
    assert_agrees(fast["y"], plain["y"], 1e-5)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("length", [5, 16, 67])
def test_softmax_keeps_a_line_to_itself(untuned, backend, name, axis, length):
    for odd_one in ODD_ONES:
        x = noise(9, 16, length)
        x[1, 2, 3] = x[8, 15, -1] = x[4, 6, :] = x[:, 8, 1] = x[6, :, 2] = odd_one
        fast, plain = run_both(untuned, [unary(name, axis=axis)], {"x": x}, backend=backend)
        assert_agrees(fast["y"], plain["y"], 1e-5)


@pytest.mark.parametrize("backend", BACKENDS)
def test_layer_norm_bears_offsets_and_outliers(untuned, backend):
    x = noise(len(ODD_ONES) + 4, 100)
    x[: len(ODD_ONES), 7] = ODD_ONES
    x[-4:] += np.float32([[50], [1e3], [1e5], [-1e7]])
    ops = [opserve.op("layer_norm", {"X": "x"}, {"Y": "y"})]
    fast, plain = run_both(untuned, ops, {"x": x}, backend=backend)
    assert_agrees(fast["y"], plain["y"], 1e-4)


def test_spelled_out_layer_norm_keeps_a_row_to_itself(run_net):
    net = Net()
    x = net.noise(6, 40)
    x[[0, 2, 4], 5] = np.nan, np.inf, 1e15
    actual, expected, steps = run_net(net, normalized(net, net.feed(x), [1])[0])
    assert steps == ["layer_norm"]
    assert_agrees(actual, expected, 1e-4)


def test_factor_is_not_folded_into_a_weight_that_would_overflow(run_net):
    net = Net()
    x, w = net.noise(1, 4, 5, 5), net.noise(4, 4, 1, 1)
    x[0, 1], w[2, 1] = 0, 3e38
    actual, expected, _ = run_net(net, net.Mul(net.Conv(net.feed(x), w), 4.0))
    assert np.isfinite(expected).all()
    assert_agrees(actual, expected, 1e-5)


def test_padding_is_not_folded_into_a_filter_with_nan(run_net):
    net = Net()
    w = net.noise(16, 1, 3, 3)
    w[4, 0, 0, 0] = np.nan
    padded = net.Pad(net.input(1, 16, 9, 9), [0, 0, 1, 1, 0, 0, 1, 1])
    actual, expected, _ = run_net(net, net.Conv(padded, w, group=16))
    assert_agrees(actual, expected, 1e-5)
