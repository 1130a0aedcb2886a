"""Names the models, and says who exports each. It imports none of the frameworks."""

from dataclasses import dataclass
from typing import Literal

Runtime = Literal["paddle2", "paddle3", "onnxruntime", "torch"]


@dataclass(frozen=True)
class Entry:
    group: str
    model: str
    runtime: Runtime
    """Which Python and packages export it. One process exports all models of a runtime."""
    exporter: str
    """A module of this package with `export(model, folder) -> Case`."""

    @property
    def name(self) -> str:
        return f"{self.group}/{self.model}"


_PADDLE = """
    ssd ernie crnn lenet squeezenet1_1 shufflenet_v2_x0_25 mobilenet_v1 mobilenet_v2
    mobilenet_v3_small resnet18 googlenet resnext50_32x4d inception_v3 densenet121 wide_resnet50_2
    alexnet vgg11
"""
_TORCH = """
    resnet18 mobilenet_v2 mobilenet_v3_small shufflenet_v2_x0_5 efficientnet_b0 densenet121
    vit bert gpt2
"""
_HUB = """
    minilm minilm_quantized minilm_dynamic minilm_float16 minilm_4bit minilm_optimised
    whisper_encoder piper kokoro
"""
_REAL: dict[Runtime, str] = {
    "paddle2": "ppocr_v3_det ppocr_v2_cls ppocr_v2_cls_slim humanseg_v2_lite ppocr_v4_rec slanet",
    "paddle3": "pir_ppocr_v5_det pir_ppocr_v5_rec",
    "onnxruntime": "ppocr_v3_det_onnx ppocr_v2_cls_onnx openseeface_det_onnx",
}
_DEPLOYED: dict[Runtime, str] = {
    "torch": """
        resnet50-qdq resnet50-qoperator mobilenet_v2-qdq mobilenet_v2-qoperator
        resnet18-dynamic_unsigned resnet18-float16
    """,
    "onnxruntime": "bert_pretrained-dynamic smollm2-4bit cross_encoder_o2",
}

ENTRIES = [
    *(
        Entry("real", x, runtime, "real_models")
        for runtime in _REAL
        for x in _REAL[runtime].split()
    ),
    *(Entry("pdmodel", x, "paddle2", "paddle_models") for x in _PADDLE.split()),
    *(Entry("pir", x, "paddle3", "paddle_models") for x in _PADDLE.split()),
    *(Entry("onnx", x, "torch", "torch_models") for x in _TORCH.split()),
    *(Entry("hub", x, "onnxruntime", "hub_models") for x in _HUB.split()),
    *(
        Entry("deployed", x, runtime, "deployed_models")
        for runtime in _DEPLOYED
        for x in _DEPLOYED[runtime].split()
    ),
]
