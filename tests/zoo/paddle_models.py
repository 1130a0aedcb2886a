"""Exports networks with seeded weights: Paddle 2 writes .pdmodel, and Paddle 3 writes PIR."""

from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import nn

from tests.zoo.case import Case, Feeds, record
from tests.zoo.inputs import picture, tokens
from tests.zoo.oracles import paddle_oracle
from tests.zoo.paddle_networks import Crnn, Ernie, Ssd
from tests.zoo.weights import norm_statistics, vector

_CLASSES = {"ssd": Ssd, "ernie": Ernie, "crnn": Crnn, "lenet": paddle.vision.models.LeNet}
_USUAL_SHAPES = [(2, 3, 64, 64), (1, 3, 72, 104)]
# These have layers that fix the picture's size, or nearly.
_SHAPES = {
    "alexnet": [(1, 3, 224, 224), (2, 3, 227, 240)],
    "crnn": [(2, 3, 32, 64), (1, 3, 32, 100)],
    "googlenet": [(1, 3, 224, 224), (2, 3, 200, 208)],
    "inception_v3": [(2, 3, 107, 107), (1, 3, 80, 112)],
    "lenet": [(4, 1, 28, 28), (1, 1, 28, 28)],
    "shufflenet_v2_x0_25": [(2, 3, 64, 96), (1, 3, 64, 96)],
    "vgg11": [(2, 3, 32, 32), (1, 3, 40, 64)],
}


def _inputs(model: str) -> list[Feeds]:
    if model == "ernie":
        names = ("input_ids", "token_type_ids")
        return [{name: x[name] for name in names} for x in (tokens(3, 12), tokens(1, 29))]
    return [{"x": picture(*shape)} for shape in _SHAPES.get(model, _USUAL_SHAPES)]


def _seed_weights(network: Any, feeds: Feeds) -> None:
    """Fits each layer to what reaches it in one pass, so that activations stay near 1."""
    random = np.random.default_rng(0)
    for weight in network.parameters():
        if weight.ndim == 1:
            weight.set_value(vector(random, weight.shape, scales=weight.name.endswith(".w_0")))

    def fit_norm(layer: Any, inputs: Any) -> None:
        mean, variance, bias = norm_statistics(random, inputs[0].numpy())
        layer._mean.set_value(mean)
        layer._variance.set_value(variance)
        layer.bias.set_value(bias)

    def fit_weights(layer: Any, inputs: Any, output: Any) -> Any:
        factor = 1 / float(output.numpy().std())
        for weight in layer.parameters():
            weight.scale_(factor)
        return output * factor

    hooks = []
    for layer in network.sublayers():
        if hasattr(layer, "_variance"):
            hooks.append(layer.register_forward_pre_hook(fit_norm))
        elif isinstance(layer, nn.Conv2D | nn.Linear):
            hooks.append(layer.register_forward_post_hook(fit_weights))
    with paddle.no_grad():
        network(*map(paddle.to_tensor, feeds.values()))
    for hook in hooks:
        hook.remove()


def export(model: str, folder: Path) -> Case:
    paddle.seed(0)
    first, second = _inputs(model)
    with paddle.utils.unique_name.guard():
        network = (_CLASSES.get(model) or getattr(paddle.vision.models, model))()
        network.eval()
        _seed_weights(network, first)
        specs = []
        for name, x in first.items():
            shape = [a if a == b else -1 for a, b in zip(x.shape, second[name].shape, strict=True)]
            specs.append(paddle.static.InputSpec(shape, x.dtype.name, name))
        paddle.jit.save(network, str(folder / "inference"), specs)
    program = folder / ("inference.pdmodel" if paddle.version.major == "2" else "inference.json")
    return record(program, paddle_oracle(program), [first, second])
