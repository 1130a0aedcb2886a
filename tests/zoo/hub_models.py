"""Models as they are published on the Hugging Face hub, and conversions of them."""

from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download

from tests.zoo.case import Case, Feeds, Sample, UnavailableError, allow_rounding, record
from tests.zoo.inputs import picture, tokens
from tests.zoo.oracles import onnx_oracle

MINILM_VOCABULARY = 30522
_KOKORO_PHASES = "/decoder/decoder/generator/Where_1_output_0"


def download(repository: str, file: str) -> Path:
    try:
        return Path(hf_hub_download(repository, file))
    except OSError as error:
        raise UnavailableError(f"cannot download {file} of {repository}: {error}") from None


def download_minilm(file: str) -> Path:
    return download("Xenova/all-MiniLM-L6-v2", file)


def download_piper() -> Path:
    return download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")


def download_kokoro() -> Path:
    return download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")


def _phonemes(count: int) -> Feeds:
    return {"input": np.random.default_rng(count).integers(14, 120, (1, count))}


def piper_feeds(count: int) -> Feeds:
    """The voice's randomness is turned off."""
    scales = np.array([0, 1, 0], np.float32)
    return _phonemes(count) | {"input_lengths": np.array([count]), "scales": scales}


def kokoro_feeds(count: int) -> Feeds:
    """With a seeded voice."""
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    return {"input_ids": _phonemes(count)["input"], "style": style, "speed": np.ones(1, np.float32)}


def _speech(path: Path, inputs: list[Feeds]) -> Case:
    # `record` would negate the speed, to see that the output depends on the inputs.
    oracle = onnx_oracle(path)
    return Case(path, [Sample(feeds, oracle(feeds)) for feeds in inputs])


def _kokoro(folder: Path) -> Case:
    """Kokoro with its spectrum's phases as an input, which ONNX Runtime supplies.

    Where a frequency is silent, its phase is that of rounding errors. The wave follows those
    phases, so that ONNX Runtime's own differs by 0.2 with and without its optimisations.
    """
    model, path = onnx.load(download_kokoro()), folder / "model.onnx"
    phases = onnx.helper.make_tensor_value_info(_KOKORO_PHASES, onnx.TensorProto.FLOAT, [None] * 3)
    model.graph.output.append(phases)
    onnx.save(model, path)
    whole = _speech(path, [kokoro_feeds(8), kokoro_feeds(13)])
    model.graph.output.pop()
    model.graph.input.append(phases)
    model.graph.node.remove(next(x for x in model.graph.node if _KOKORO_PHASES in x.output))
    onnx.save(model, path)
    samples = [
        Sample(x.feeds | {phases.name: x.expected[1]}, x.expected[:1]) for x in whole.samples
    ]
    # It takes the sines of angles of several thousands, in which one bit is 2e-4.
    return Case(path, samples, limit=1e-2)


def _minilm(path: Path, *, eight_bits: bool = False) -> Case:
    inputs = [tokens(3, 12, MINILM_VOCABULARY), tokens(1, 29, MINILM_VOCABULARY)]
    return record(path, onnx_oracle(path, eight_bits=eight_bits), inputs)


def export(model: str, folder: Path) -> Case:
    if model == "piper":
        return _speech(download_piper(), [piper_feeds(20), piper_feeds(33)])
    if model == "kokoro":
        return _kokoro(folder)
    if model == "whisper_encoder":
        path = download("Xenova/whisper-tiny", "onnx/encoder_model.onnx")
        inputs = [{"input_features": picture(n, 1, 80, 3000)[:, 0]} for n in (1, 2)]
        return record(path, onnx_oracle(path), inputs)
    original = download_minilm("onnx/model.onnx")
    form = model.removeprefix("minilm").removeprefix("_")
    if form == "quantized":
        published = download_minilm("onnx/model_quantized.onnx")
        return allow_rounding(_minilm(published, eight_bits=True), _minilm(original))
    from tests.zoo.conversions import convert  # noqa: PLC0415 - slow to import

    path = convert(original, form, folder / "model.onnx") if form else original
    case = _minilm(path, eight_bits=form == "dynamic")
    if form == "float16":
        # Runtimes differ in which values they round to 16 bits. That is the type's own precision.
        case.limit = 2**-10
    return allow_rounding(case, _minilm(original)) if form == "dynamic" else case
