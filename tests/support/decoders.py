"""A small decoder with random weights, written as Optimum exports Llama, and a running sum."""

import numpy as np
import onnxruntime
from onnx import helper

from tests.support.common import binary, unary
from tests.support.kserve import save_graph
from tests.support.onnx_nets import Net

VOCABULARY = 300

# `y` and `next` are `total + x`.
SUM = {
    "source": [binary("elementwise_add", "total", "x", "next"), unary("scale", "next")],
    "fetch": ["y", "next"],
}


def open_sum(model, **options):
    return model.sequence({"total": "next"}, {"total": np.float32([0])}, **options)


def add(sequence, x, **options):
    return sequence.run({"x": np.float32([x])}, **options)["y"].item()


def rms_norm(net, x, width):
    mean = net.ReduceMean(net.Pow(x, 2.0), axes=[-1])
    return net.Mul(net.noise(width), net.Mul(x, net.Div(1.0, net.Sqrt(net.Add(mean, 1e-5)))))


def rotated(net, x, cos, sin, depth):
    low, high = (net.Slice(x, [a], [b], [3]) for a, b in ((0, depth // 2), (depth // 2, depth)))
    return net.Add(net.Mul(x, cos), net.Mul(net.Concat(net.Neg(high), low, axis=-1), sin))


class Decoder:
    """`rounding` gives each weight matrix the values of a narrower type."""

    def __init__(self, folder, *, heads=4, group=2, depth=16, layers=2, rounding=None, seed=0):
        self.path = folder / "model.onnx"
        self._net = net = Net(seed)
        self._sizes, self._rounding = (heads, group, depth), rounding or (lambda x: x)
        width = heads * depth
        parts = [f"{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
        self.state = {f"past_key_values.{part}": f"present.{part}" for part in parts}
        self.empty = dict.fromkeys(self.state, np.zeros((1, heads // group, 0, depth), np.float32))

        table = self._rounding(net.noise(VOCABULARY, width))
        x = net.Gather(table, "input_ids")
        positions = net.Unsqueeze("position_ids", [1, 3])
        speeds = np.tile(100 ** -np.linspace(0, 1, depth // 2, dtype=np.float32), 2)
        angles = net.Mul(net.Cast(positions, to=1), speeds)
        keys = net.Sub(net.CumSum(net.Unsqueeze("attention_mask", [1, 2]), np.int64(3)), 1)
        shared = (
            net.Cos(angles),
            net.Sin(angles),
            net.Where(net.Greater(keys, positions), -1e30, 0.0),
        )
        for layer in range(layers):
            x = net.Add(x, self._attend(rms_norm(net, x, width), layer, *shared))
            y = rms_norm(net, x, width)
            gate, up = (self._linear(y, width, 2 * width) for _ in range(2))
            gated = net.Mul(net.Mul(gate, net.Sigmoid(gate)), up)
            x = net.Add(x, self._linear(gated, 2 * width, width))
        self._name(net.MatMul(rms_norm(net, x, width), table.T.copy()), "logits")

        inputs = dict.fromkeys(
            ("input_ids", "attention_mask", "position_ids"), ("int64", [None] * 2)
        )
        inputs |= dict.fromkeys(self.state, ("float32", [None, heads // group, None, depth]))
        save_graph(self.path, net.nodes, inputs, ["logits", *self.state.values()], net.weights)

    def _name(self, value, name):
        self._net.nodes.append(helper.make_node("Identity", [value], [name]))

    def _linear(self, x, inputs, outputs):
        weights = self._net.noise(inputs, outputs, scale=inputs**-0.5)
        return self._net.MatMul(x, self._rounding(weights))

    def _attend(self, x, layer, cos, sin, mask):
        net, (heads, group, depth) = self._net, self._sizes
        width, shared = heads * depth, heads // group

        def project(count):
            y = net.Reshape(self._linear(x, width, count * depth), [0, 0, count, depth])
            return net.Transpose(y, perm=[0, 2, 1, 3])

        def cached(new, part):
            whole = net.Concat(f"past_key_values.{layer}.{part}", new, axis=-2)
            self._name(whole, f"present.{layer}.{part}")
            repeated = net.Expand(net.Unsqueeze(whole, [2]), [1, 1, group, 1, 1])
            return net.Reshape(repeated, [0, heads, -1, depth])

        q = rotated(net, project(heads), cos, sin, depth)
        k = cached(rotated(net, project(shared), cos, sin, depth), "key")
        scores = net.Mul(net.MatMul(q, net.Transpose(k, perm=[0, 1, 3, 2])), depth**-0.5)
        y = net.MatMul(
            net.Softmax(net.Add(scores, mask), axis=-1), cached(project(shared), "value")
        )
        y = net.Reshape(net.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, width])
        return self._linear(y, width, width)

    def steps(self, counts, seed=0):
        """For steps with these numbers of tokens, the feeds and ONNX Runtime's outputs."""
        session = onnxruntime.InferenceSession(self.path)
        names = [x.name for x in session.get_outputs()]
        past, length, steps = self.empty, 0, []
        for count in counts:
            length += count
            feeds = {
                "input_ids": np.random.default_rng([seed, length]).integers(
                    VOCABULARY, size=(1, count)
                ),
                "attention_mask": np.ones((1, length), np.int64),
                "position_ids": np.arange(length - count, length)[None],
            }
            outputs = dict(zip(names, session.run(names, past | feeds), strict=True))
            past = {name: outputs[output] for name, output in self.state.items()}
            steps.append((feeds, outputs))
        return steps
