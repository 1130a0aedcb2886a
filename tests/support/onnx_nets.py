"""Writes ONNX graphs as formulas, and checks what the server's passes make of them."""

import numpy as np
from onnx import helper

from tests.support.onnx_cases import save_model
from tests.zoo.oracles import onnx_oracle


class Net:
    """`net.Add(x, 3.0)` adds a node and returns its output. A non-string input is a constant."""

    def __init__(self, seed=0, opset=17):
        self.opset = opset
        self.random = np.random.default_rng(seed)
        self.nodes, self.feeds, self.weights = [], {}, {}

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def one_of(self, *choices):
        return choices[self.between(0, len(choices) - 1)]

    def noise(self, *shape, scale=1.0):
        return (self.random.standard_normal(shape) * scale).astype(np.float32)

    def feed(self, value):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = value
        return name

    def input(self, *shape):
        return self.feed(self.noise(*shape))

    def linear(self, x, inputs, outputs, bias=True):
        y = self.MatMul(x, self.noise(inputs, outputs, scale=inputs**-0.5))
        return self.Add(self.noise(outputs), y) if bias else y

    def conv(self, x, inputs, outputs, kernel=1, bias=True, **attrs):
        weights = self.noise(outputs, inputs, kernel, kernel, scale=inputs**-0.5 / kernel)
        return self.Conv(x, weights, *([self.noise(outputs)] if bias else []), **attrs)

    def _name(self, value):
        if isinstance(value, str):
            return value
        name = f"w{len(self.weights)}"
        self.weights[name] = np.asarray(value, np.float32 if isinstance(value, float) else None)
        return name

    def __getattr__(self, op_type):
        def add(*inputs, outputs=1, omit=(), **attrs):
            names = ["" if i in omit else f"v{len(self.nodes)}_{i}" for i in range(outputs)]
            self.nodes.append(helper.make_node(op_type, map(self._name, inputs), names, **attrs))
            return names if outputs > 1 else names[0]

        return add

    def check(self, client, folder, *outputs, compare=None, expected=None):
        """Compares with ONNX Runtime and the reference. Returns the problems, but for reorders."""
        compare, path = compare or assert_close, folder / "net.onnx"
        save_model(path, self.nodes, self.feeds, outputs, self.weights, self.opset)
        theirs = expected or onnx_oracle(path)(self.feeds)
        model = client.load(path)
        try:
            fast, plain = model.run(self.feeds, profile=True), model.run(self.feeds, reference=True)
        finally:
            model.unload()
        for name, value in zip(outputs, theirs, strict=True):
            compare(fast[name], value)
            compare(fast[name], plain[name])
        return [step.problem for step in fast.steps if not step.problem.startswith("reorder")]


def assert_close(actual, expected):
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5 * largest, strict=True)


def kinds(problems):
    return [problem.split()[0] for problem in problems]
