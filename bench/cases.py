"""The benchmark's models, each as one ONNX file that every runtime is given."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.zoo.case import Feeds, UnavailableError
from tests.zoo.hub_models import MINILM_VOCABULARY, download_minilm
from tests.zoo.inputs import picture, tokens

_TORCH_PYTHON = Path(__file__).parents[1] / "tests/zoo/torch-python"


@dataclass(frozen=True)
class Case:
    name: str
    """Our own name for the detector and the transformers, and otherwise torchvision's."""
    title: str
    size: int
    """The side of the picture, or the number of tokens."""
    target: float
    """The lowest speed-up over the faster peer that passes."""

    def file(self, exports: Path, models: Path | None) -> Path:
        if self.name == "minilm":
            return download_minilm("onnx/model.onnx")
        if self.name == "detector":
            if models is None:
                raise UnavailableError("set OPSERVE_TEST_MODELS")
            return next((models / "ppocr_v3_det").glob("*.onnx"))
        path = exports / self.name / "model.onnx"
        if not path.exists():
            command = [str(_TORCH_PYTHON), "-m", "bench.torch_export", str(exports), self.name]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return path

    def feeds(self, batch: int, models: Path | None) -> Feeds:
        if self.name in ("minilm", "bert_base"):
            return tokens(batch, self.size, MINILM_VOCABULARY)
        if self.name == "detector" and models is not None:
            # On noise it finds no text, and its output is too near 0 to compare.
            page = np.load(models / "ppocr_v3_det" / "input.npy")
            page = np.pad(page, [(0, batch), (0, 0), (0, self.size), (0, self.size)], "wrap")
            return {"x": np.ascontiguousarray(page[:batch, :, : self.size, : self.size])}
        return {"x": picture(batch, 3, self.size, self.size)}


HEADLINE = (
    Case("resnet18", "ResNet-18", 224, 1.5),
    Case("detector", "PP-OCRv3 detector", 640, 1.3),
    Case("resnet50", "ResNet-50", 224, 1.2),
    Case("mobilenet_v2", "MobileNetV2", 224, 1.1),
    Case("mobilenet_v3_large", "MobileNetV3-Large", 224, 1.1),
    Case("shufflenet_v2_x1_0", "ShuffleNetV2", 224, 1.1),
    Case("efficientnet_b0", "EfficientNet-B0", 224, 1.1),
    Case("minilm", "MiniLM-L6", 128, 1.1),
    Case("bert_base", "BERT-base", 128, 1.1),
)
MEAN_TARGET = 1.45


def find_case(text: str) -> Case:
    """From NAME or NAME:SIZE. Any other model or size has the target 1."""
    name, _, size = text.partition(":")
    known = next((case for case in HEADLINE if case.name == name), Case(name, name, 224, 1.0))
    if not size or int(size) == known.size:
        return known
    return Case(name, f"{known.title} at {size}", int(size), 1.0)
