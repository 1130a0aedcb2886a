"""ResNet-50, MobileNetV3 and BERT with seeded weights, in PyTorch and as ONNX files."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers
from torch import nn

from tests.zoo.case import Array, Feeds
from tests.zoo.inputs import picture, tokens
from tests.zoo.torch_models import seed_weights


class _Bert(nn.Module):
    """Returns the pooled state. It expands the mask itself, as the library's way of doing so
    waits for the device, which neither tracing nor a CUDA graph allows."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.bert = transformers.BertModel(transformers.BertConfig(num_hidden_layers=layers))

    def forward(self, input_ids: Any, attention_mask: Any, token_type_ids: Any) -> Any:
        dtype = self.bert.dtype
        mask = (1 - attention_mask[:, None, None, :].to(dtype)) * torch.finfo(dtype).min
        states = self.bert.embeddings(input_ids=input_ids, token_type_ids=token_type_ids)
        return self.bert.pooler(self.bert.encoder(states, attention_mask=mask)[0])


@dataclass
class Network:
    name: str
    small: bool
    module: Any
    path: Path

    def feeds(self, batch: int, size: int = 0) -> Feeds:
        """`size` is the number of tokens or an image's side, if not the usual one."""
        if self.name == "bert_base":
            return tokens(batch, size or (16 if self.small else 128))
        side = size or (64 if self.small else 224)
        return {"x": picture(batch, 3, side, side)}

    def origin(self) -> str:
        size = "made small, since it sees no GPU" if self.small else "at full size"
        return f"PyTorch {torch.__version__}, {size}"

    def expected(self, feeds: Feeds) -> Array:
        with torch.no_grad():
            result: Array = self.module(*map(torch.from_numpy, feeds.values())).numpy()
        return result


def make(name: str, folder: Path, *, small: bool) -> Network:
    """A `small` network has small inputs, and BERT then has two layers."""
    torch.manual_seed(0)
    module = (
        _Bert(2 if small else 12) if name == "bert_base" else torchvision.models.get_model(name)
    )
    network = Network(name, small, module.eval(), folder / f"{name}.onnx")
    feeds = network.feeds(2)
    example = tuple(map(torch.from_numpy, feeds.values()))
    sizes = {1: "tokens"} if name == "bert_base" else {2: "height", 3: "width"}
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        seed_weights(module, example)
        # The newer exporter needs more packages.
        torch.onnx.export(
            module,
            example,
            network.path,
            dynamo=False,
            opset_version=17,
            input_names=list(feeds),
            output_names=["y"],
            dynamic_axes={x: {0: "batch"} | sizes for x in feeds},
        )
    return network
