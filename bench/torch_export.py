"""Exports full-size networks to ONNX, with seeded weights. Run it with tests/zoo/torch-python.

Usage: torch_export.py FOLDER NAME..., where NAME is bert_base or one of torchvision's.
"""

import sys
from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers

from tests.zoo.inputs import picture, tokens
from tests.zoo.torch_models import Transformer, seed_weights


def export(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    options: dict[str, Any]
    if name == "bert_base":
        feeds = tokens(2, 16)
        network = Transformer(transformers.BertModel(transformers.BertConfig()), list(feeds))
        axes = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
        options = {"dynamic_shapes": ((axes,) * len(feeds),), "external_data": False}
    else:
        feeds = {"x": picture(2, 3, 224, 224)}
        network = torchvision.models.get_model(name)
        names = {"x": {0: "batch", 2: "height", 3: "width"}}
        options = {"dynamo": False, "opset_version": 17, "dynamic_axes": names}
    example = tuple(map(torch.from_numpy, feeds.values()))
    with torch.no_grad():
        seed_weights(network.eval(), example)
    folder.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(network, example, folder / "partial", input_names=list(feeds), **options)
    (folder / "partial").rename(folder / "model.onnx")


if __name__ == "__main__":
    for chosen in sys.argv[2:]:
        export(chosen, Path(sys.argv[1]) / chosen)
