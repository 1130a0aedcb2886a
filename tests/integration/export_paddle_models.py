"""Exports models with seeded weights, in the format of the Paddle that runs this."""

import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import nn


class Unsupported(nn.Layer):
    def forward(self, x):
        return paddle.linalg.cholesky(paddle.linalg.inv(x))


class ControlFlow(nn.Layer):
    """A loop over the rows with a branch in it, then a branch whose sides differ in shape."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x):
        row = paddle.zeros([1], "int64")
        state = x * 0.5
        while row < paddle.shape(x)[0].astype("int64"):
            state = paddle.tanh(self.linear(state) + x)
            if state.mean() > 0:
                state = state - 1
            row = row + 1
        if x.sum() > 0:  # noqa: SIM108 - only the statement is exported as a branch
            result = state * 2
        else:
            result = state[:, :1] * 3
        return result


def small_network():
    return nn.Sequential(
        nn.Conv2D(3, 8, 3, padding=1),
        nn.BatchNorm2D(8),
        nn.Hardswish(),
        nn.Conv2DTranspose(8, 4, 2, stride=2),
        nn.AdaptiveAvgPool2D(2),
        nn.Flatten(),
        nn.Linear(16, 12),
        nn.LayerNorm(12),
        nn.GELU(),
        nn.Softmax(),
    )


def export(folder, model, declared, *inputs):
    """Saves each input with its output, as input.npy and expected.npy, input1.npy and so on."""
    model.eval()
    for name, weight in model.state_dict().items():
        if name.endswith(("_mean", "_variance", "bias")):
            weight.set_value(paddle.uniform(weight.shape, min=0.5, max=1.5))
    folder.mkdir(parents=True)
    for index, x in enumerate(inputs):
        np.save(folder / f"input{index or ''}.npy", x.numpy())
        np.save(folder / f"expected{index or ''}.npy", model(x).numpy())
    spec = [paddle.static.InputSpec(declared, "float32", "x")]
    static = paddle.jit.to_static(model, input_spec=spec, full_graph=True)
    paddle.jit.save(static, str(folder / "inference"))


def save_a_file_per_weight(source, folder):
    paddle.enable_static()
    executor = paddle.static.Executor(paddle.CPUPlace())
    program, _, _ = paddle.static.load_inference_model(str(source / "inference"), executor)
    paddle.static.save_vars(
        executor, str(folder), program, predicate=paddle.static.io.is_persistable
    )
    (folder / "__model__").write_bytes((source / "inference.pdmodel").read_bytes())
    for name in ("input.npy", "expected.npy"):
        (folder / name).write_bytes((source / name).read_bytes())


root = Path(sys.argv[1])
paddle.seed(0)
export(root / "small", small_network(), [-1, 3, -1, -1], paddle.uniform([2, 3, 9, 12]))
shufflenet = paddle.vision.models.shufflenet_v2_x0_25(num_classes=10)
export(root / "shufflenet", shufflenet, [-1, 3, 64, 64], paddle.uniform([1, 3, 64, 64]))
rows = paddle.uniform([5, 4], min=0.1), paddle.uniform([3, 4], max=-0.1)
export(root / "control_flow", ControlFlow(), [-1, 4], *rows)
export(root / "unsupported", Unsupported(), [4, 4])
if paddle.__version__.startswith("2."):
    save_a_file_per_weight(root / "small", root / "file_per_weight")
