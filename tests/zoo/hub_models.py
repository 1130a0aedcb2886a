"""MiniLM as it is published on the Hugging Face hub."""

from pathlib import Path

from huggingface_hub import hf_hub_download

from tests.support.harness.compare import relative_error
from tests.zoo.case import Case, UnavailableError, record
from tests.zoo.inputs import tokens
from tests.zoo.oracles import onnx_oracle

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MINILM_VOCABULARY = 30522


def download_minilm(file: str) -> Path:
    try:
        return Path(hf_hub_download(_REPOSITORY, file))
    except OSError as error:
        raise UnavailableError(f"cannot download {file} of {_REPOSITORY}: {error}") from None


def _published(file: str) -> Case:
    path = download_minilm(file)
    return record(
        path,
        onnx_oracle(path),
        [tokens(3, 12, MINILM_VOCABULARY), tokens(1, 29, MINILM_VOCABULARY)],
    )


def export(model: str, folder: Path) -> Case:
    exact = _published("onnx/model.onnx")
    if model == "minilm":
        return exact
    # The model rounds its activations to 8 bits. A difference in the last bit of one makes it
    # round the other way, and that spreads through the later layers, so correct runtimes disagree
    # by a part of the quantisation's own error of 0.2. We allow half of that error. ONNX Runtime
    # differs from itself by up to 0.04 when the layer norms' weights change in their last bits.
    quantized = _published("onnx/model_quantized.onnx")
    pairs = zip(quantized.samples, exact.samples, strict=True)
    quantized.limit = min(relative_error(a.expected[0], b.expected[0]) for a, b in pairs) / 2
    return quantized
