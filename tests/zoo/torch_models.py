"""Exports torchvision's and Hugging Face's networks to ONNX, with seeded weights.

PyTorch has two exporters, whose files differ much. The convolutional networks go through the
older one at opset 13, and the transformers through the current one at its default opset.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from torch import nn

from tests.zoo.case import Case, Feeds, record
from tests.zoo.inputs import VOCABULARY, picture, tokens
from tests.zoo.oracles import onnx_oracle
from tests.zoo.weights import norm_statistics, vector

_SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}


class Transformer(nn.Module):
    """Takes and returns plain tensors."""

    def __init__(self, network: Any, names: list[str]) -> None:
        super().__init__()
        self.network = network
        self.names = names

    def forward(self, *inputs: Any) -> Any:
        return self.network(**dict(zip(self.names, inputs, strict=True))).to_tuple()


def _transformer(model: str) -> tuple[Any, list[Feeds]]:
    inputs = [tokens(3, 12), tokens(1, 29)]
    if model == "vit":
        config = transformers.ViTConfig(intermediate_size=256, image_size=64, **_SIZES)
        network = transformers.ViTForImageClassification(config)
        inputs = [{"pixel_values": picture(batch, 3, 64, 64)} for batch in (3, 1)]
    elif model == "bert":
        config = transformers.BertConfig(vocab_size=VOCABULARY, intermediate_size=256, **_SIZES)
        network = transformers.BertModel(config)
    else:
        config = transformers.GPT2Config(vocab_size=VOCABULARY, use_cache=False, **_SIZES)
        network = transformers.GPT2LMHeadModel(config)
        inputs = [{name: x[name] for name in ("input_ids", "attention_mask")} for x in inputs]
    return Transformer(network, list(inputs[0])), inputs


def seed_weights(network: Any, inputs: tuple[Any, ...]) -> None:
    """Fits each layer to what reaches it in one pass, so that activations stay near 1."""
    random = np.random.default_rng(0)
    for name, weight in network.named_parameters():
        if weight.ndim == 1:
            values = vector(random, tuple(weight.shape), scales=name.endswith("weight"))
            weight.copy_(torch.from_numpy(values))
        else:
            weight.normal_(0, weight[0].numel() ** -0.5)

    def fit_norm(layer: Any, inputs: Any) -> None:
        mean, variance, bias = map(torch.from_numpy, norm_statistics(random, inputs[0].numpy()))
        layer.running_mean.copy_(mean)
        layer.running_var.copy_(variance)
        layer.bias.copy_(bias)

    def fit_weights(layer: Any, inputs: Any, output: Any) -> Any:
        factor = 1 / output.std()
        for weight in layer.parameters():
            weight.mul_(factor)
        return output * factor

    hooks = []
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            hooks.append(layer.register_forward_pre_hook(fit_norm))
        elif isinstance(layer, nn.Conv2d | nn.Linear | transformers.Conv1D):
            hooks.append(layer.register_forward_hook(fit_weights))
    network(*inputs)
    for hook in hooks:
        hook.remove()


def export(model: str, folder: Path) -> Case:
    torch.manual_seed(0)
    options: dict[str, Any]
    if model in ("vit", "bert", "gpt2"):
        network, inputs = _transformer(model)
        axes = dict.fromkeys((0,) if model == "vit" else (0, 1), torch.export.Dim.DYNAMIC)
        # One of them keeps its weights in a second file, which is the exporter's default.
        options = {"dynamic_shapes": ((axes,) * len(inputs[0]),), "external_data": model == "vit"}
    else:
        network = torchvision.models.get_model(model)
        inputs = [{"x": picture(2, 3, 64, 64)}, {"x": picture(1, 3, 72, 104)}]
        names = {"x": {0: "batch", 2: "height", 3: "width"}}
        options = {"dynamo": False, "opset_version": 13, "dynamic_axes": names}
    example = tuple(map(torch.from_numpy, inputs[0].values()))
    with torch.no_grad():
        seed_weights(network.eval(), example)
    path = folder / "model.onnx"
    torch.onnx.export(network, example, path, input_names=list(inputs[0]), **options)
    return record(path, onnx_oracle(path), inputs)
