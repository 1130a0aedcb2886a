"""Pretrained models, as Optimum exports them."""

import subprocess
from pathlib import Path

from tests.zoo.case import UnavailableError

_PLAIN = "--library-name=transformers"
_MODELS: dict[str, tuple[str, ...]] = {
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past"),
    "distilgpt2": ("distilbert/distilgpt2", "text-generation-with-past"),
    "whisper_tiny": ("openai/whisper-tiny", "automatic-speech-recognition-with-past"),
    "minilm_pretrained": ("sentence-transformers/all-MiniLM-L6-v2", "feature-extraction", _PLAIN),
    "bert_pretrained": ("google-bert/bert-base-uncased", "feature-extraction"),
    "dinov2": ("facebook/dinov2-small", "feature-extraction"),
    "resnet50_pretrained": ("microsoft/resnet-50", "image-classification"),
    "detr": ("facebook/detr-resnet-50", "object-detection"),
    "wav2vec2": ("facebook/wav2vec2-base-960h", "automatic-speech-recognition"),
    "cross_encoder_o2": (
        "cross-encoder/ms-marco-MiniLM-L6-v2",
        "text-classification",
        "--optimize=O2",
    ),
}


def export(name: str, exports: Path) -> Path:
    """Returns the model's folder, which is kept in `exports`."""
    folder = exports / name
    if not folder.exists():
        repository, task, *options = _MODELS[name]
        partial = folder.with_suffix(".partial")
        program = Path(__file__).with_name("optimum-cli")
        arguments = ["export", "onnx", "--model", repository, "--task", task, *options]
        if subprocess.run([program, *arguments, partial], check=False).returncode != 0:
            raise UnavailableError(f"cannot export {repository}")
        partial.rename(folder)
    return folder
