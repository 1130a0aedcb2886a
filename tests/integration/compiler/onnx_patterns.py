"""Groups of ops that the server rewrites, as exporters spell them. `net` is a `Net`."""

import numpy as np

LOWEST = float(np.finfo(np.float32).min)
MASKS = ["none", "keys", "full", "constant", "where", "fill", "infinite", "both"]


def gate(net, x, channels, inner="Relu", outer="HardSigmoid"):
    pooled = net.GlobalAveragePool(x) if net.between(0, 1) else net.ReduceMean(x, axes=[2, 3])
    hidden = net.between(1, 20)
    y = net.conv(pooled, channels, hidden, bias=net.between(0, 2) > 0)
    y = net.Mul(y, net.Sigmoid(y)) if inner == "Swish" else getattr(net, inner)(y)
    return getattr(net, outer)(net.conv(y, hidden, channels)), pooled


def enlarged(net, x, factor, mode="nearest"):
    return net.Resize(x, "", np.float32([1, 1, factor, factor]), mode=mode)


def masked(net, scores, kind, batch, length):
    keep = net.random.random((batch, 1, length, length)) < 0.7
    keep[0, 0, 0] = False
    causal = np.tril(np.ones((1, 1, length, length), bool))
    if kind == "keys":
        return net.Add(scores, net.feed(np.float32(-10000) * ~keep[:, :, -1:]))
    if kind == "full":
        return net.Add(net.Where(net.feed(keep), 0.0, LOWEST), scores)
    if kind == "constant":
        return net.Add(scores, net.noise(length, length))
    if kind == "where":
        return net.Where(net.feed(keep), scores, LOWEST)
    if kind == "fill":
        return net.Where(net.feed(~keep), -1e9, scores)
    if kind == "infinite":
        return net.Where(net.feed(keep), scores, -np.inf)
    if kind == "both":
        return net.Add(net.Where(causal, scores, LOWEST), net.input(batch, 1, 1, length))
    return scores


def projected(net, x, batch, heads, depth):
    """Q, K and V as [batch, heads, length, depth], in one of the ways that models make them."""
    width = heads * depth
    way = net.one_of("three", "three", "split", "gather")
    if way == "gather":
        packed = net.Reshape(net.linear(x, width, 3 * width), [0, 0, 3, heads, depth])
        packed = net.Transpose(packed, perm=[2, 0, 3, 1, 4])
        return [net.Gather(packed, part) for part in range(3)]
    if way == "split":
        packed = net.linear(net.Reshape(x, [-1, width]), width, 3 * width)
        parts = net.Split(net.Reshape(packed, [batch, -1, 3 * width]), axis=2, outputs=3)
    else:
        parts = [net.linear(x, width, width, bias=net.between(0, 2) > 0) for _ in range(3)]
    shape = [0, 0, heads, depth]
    return [net.Transpose(net.Reshape(part, shape), perm=[0, 2, 1, 3]) for part in parts]


def erf_gate(net, x, root=2**0.5, one=1.0):
    return net.Add(net.Erf(net.Div(x, root)), one)


def tanh_gate(net, x, cubic=0.044715):
    inner = net.Add(x, net.Mul(net.Pow(x, 3.0), cubic))
    return net.Add(net.Tanh(net.Mul(inner, (2 / np.pi) ** 0.5)), 1.0)


def fast_tanh_gate(net, x):
    inner = net.Mul(net.Mul(x, 0.7978845608), net.Add(1.0, net.Mul(net.Mul(0.044715, x), x)))
    return net.Add(1.0, net.Tanh(inner))


def relu6(net, x, low=0.0):
    return net.Clip(net.Add(x, 3.0), low, 6.0)


ACTIVATIONS = [
    ("gelu", lambda n, x: n.Mul(n.Mul(x, erf_gate(n, x)), 0.5)),
    ("gelu", lambda n, x: n.Mul(n.Mul(x, 0.5), erf_gate(n, x))),
    ("gelu", lambda n, x: n.Mul(n.Mul(0.5, erf_gate(n, x)), x)),
    ("gelu_tanh", lambda n, x: n.Mul(n.Mul(x, 0.5), tanh_gate(n, x))),
    ("gelu_tanh", lambda n, x: n.Mul(n.Mul(0.5, x), fast_tanh_gate(n, x))),
    ("swish", lambda n, x: n.Mul(n.Sigmoid(x), x)),
    ("linear swish linear", lambda n, x: n.Mul(x, n.Sigmoid(n.Mul(x, 0.7)))),
    ("mul sigmoid mul", lambda n, x: n.Mul(x, n.Sigmoid(n.Mul(x, 1.702)))),
    ("hard_swish", lambda n, x: n.Mul(x, n.HardSigmoid(x, alpha=0.2))),
    ("hard_swish", lambda n, x: n.Div(n.Mul(x, relu6(n, x)), 6.0)),
    ("hard_swish", lambda n, x: n.Mul(x, n.Div(relu6(n, x), 6.0))),
    ("hard_sigmoid", lambda n, x: n.Mul(relu6(n, x), 1 / 6)),
    ("mish", lambda n, x: n.Mul(x, n.Tanh(n.Softplus(x)))),
]


def normalized(net, x, axes, spread_axes=None, power=2.0, epsilons=(1e-12, 1e-5, 0.1)):
    centred = net.Sub(x, net.ReduceMean(x, axes=axes))
    square = net.Mul(centred, centred) if power == 2 and net.between(0, 1) else None
    spread = net.ReduceMean(square or net.Pow(centred, power), axes=spread_axes or axes)
    root = net.Sqrt(net.Add(spread, net.one_of(*epsilons)))
    if net.between(0, 1):
        return net.Div(centred, root), centred
    return net.Mul(net.Reciprocal(root), centred), centred
