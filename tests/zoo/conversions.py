"""What people do to an ONNX file before they deploy it, with ONNX Runtime's own tools."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import onnx
from onnxruntime import quantization
from onnxruntime.transformers import float16, optimizer

from tests.zoo.case import Feeds

Conversion = Callable[[Path, Path, Sequence[Feeds]], None]
"""Takes the file, where its result goes, and typical inputs."""


def _static(
    form: quantization.QuantFormat,
    activations: quantization.QuantType,
    source: Path,
    target: Path,
    inputs: Sequence[Feeds],
) -> None:
    quantization.quant_pre_process(source, target, skip_symbolic_shape=True)
    reader = SimpleNamespace(get_next=partial(next, iter(inputs), None))
    quantization.quantize_static(
        target, target, reader, form, per_channel=True, activation_type=activations
    )


def _dynamic(
    weights: quantization.QuantType, source: Path, target: Path, _: Sequence[Feeds]
) -> None:
    quantization.quantize_dynamic(source, target, weight_type=weights)


def _float16(source: Path, target: Path, _: Sequence[Feeds]) -> None:
    onnx.save(float16.convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def _four_bits(source: Path, target: Path, _: Sequence[Feeds]) -> None:
    # Importing it turns on the logs of every library.
    from onnxruntime.quantization import matmul_nbits_quantizer as tool  # noqa: PLC0415

    quantizer = tool.MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def _optimised(source: Path, target: Path, _: Sequence[Feeds]) -> None:
    optimizer.optimize_model(str(source), "bert", opt_level=0).save_model_to_file(str(target))


CONVERSIONS: dict[str, Conversion] = {
    "qdq": partial(_static, quantization.QuantFormat.QDQ, quantization.QuantType.QInt8),
    "qoperator": partial(
        _static, quantization.QuantFormat.QOperator, quantization.QuantType.QUInt8
    ),
    "dynamic": partial(_dynamic, quantization.QuantType.QInt8),
    # ONNX Runtime's ConvInteger is for unsigned weights.
    "dynamic_unsigned": partial(_dynamic, quantization.QuantType.QUInt8),
    "float16": _float16,
    "4bit": _four_bits,
    "optimised": _optimised,
}


def convert(source: Path, form: str, target: Path, inputs: Sequence[Feeds] = ()) -> Path:
    """Keeps a `target` that exists."""
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        unfinished = target.with_suffix(".partial.onnx")
        CONVERSIONS[form](source, unfinished, inputs)
        unfinished.rename(target)
    return target
