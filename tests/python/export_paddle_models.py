"""Exports models with seeded weights as .pdmodel. Run it with Paddle 2."""

import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import nn


class Unsupported(nn.Layer):
    def forward(self, x):
        return paddle.linalg.cholesky(paddle.linalg.inv(x))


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


def export(folder, model, shape, declared):
    model.eval()
    for name, weight in model.state_dict().items():
        if name.endswith(("_mean", "_variance", "bias")):
            weight.set_value(paddle.uniform(weight.shape, min=0.5, max=1.5))
    spec = [paddle.static.InputSpec(declared, "float32", "x")]
    paddle.jit.save(model, str(folder / "inference"), spec)
    if shape:
        x = paddle.uniform(shape)
        np.save(folder / "input.npy", x.numpy())
        np.save(folder / "expected.npy", model(x).numpy())


root = Path(sys.argv[1])
paddle.seed(0)
export(root / "small", small_network(), [2, 3, 9, 12], [-1, 3, -1, -1])
shufflenet = paddle.vision.models.shufflenet_v2_x0_25(num_classes=10)
export(root / "shufflenet", shufflenet, [1, 3, 64, 64], [-1, 3, 64, 64])
export(root / "unsupported", Unsupported(), None, [4, 4])
