"""Networks after ONNX Runtime's tools have quantised, narrowed or optimised them.

A model's name is the network's and the conversion's, as in `resnet50-qdq`.
"""

import shutil
from pathlib import Path

import numpy as np

from tests.zoo import optimum
from tests.zoo.case import (
    MOST_ERROR_OVER_PEER,
    Case,
    Feeds,
    allow_rounding,
    record,
    rounding_errors,
)
from tests.zoo.conversions import convert
from tests.zoo.inputs import tokens
from tests.zoo.oracles import onnx_oracle

_SMOLLM2_LAYERS = 30


def _decoder_feeds(length: int, past: int) -> Feeds:
    random = np.random.default_rng(length)
    positions = np.arange(past + length)[None]
    return {
        "input_ids": random.integers(100, 5000, (1, length)),
        "attention_mask": np.ones_like(positions),
        "position_ids": positions[:, past:],
    } | {
        f"past_key_values.{layer}.{part}": random.standard_normal((1, 3, past, 64), np.float32)
        for layer in range(_SMOLLM2_LAYERS)
        for part in ("key", "value")
    }


def _original(network: str, folder: Path) -> Case:
    if network == "smollm2":
        inputs = [_decoder_feeds(12, 0), _decoder_feeds(1, 7)]
    elif network in ("bert_pretrained", "cross_encoder_o2"):
        inputs = [tokens(3, 12), tokens(1, 29)]
    else:
        from tests.zoo import torch_models  # noqa: PLC0415 - not in every runtime

        folder.mkdir()
        return torch_models.export(network, folder)
    path = optimum.export(network, folder) / "model.onnx"
    return record(path, onnx_oracle(path), inputs)


def export(model: str, folder: Path) -> Case:
    network, _, form = model.partition("-")
    original = _original(network, folder / "original")
    if not form:
        return original
    inputs = [sample.feeds for sample in original.samples]
    path = convert(original.model, form, folder / "model.onnx", inputs)
    shutil.rmtree(folder / "original")
    oracle = onnx_oracle(path, eight_bits=form not in ("4bit", "float16"))
    case = record(path, oracle, inputs)
    if form == "qdq":
        # Runtimes choose which ops to compute in integers, and ONNX Runtime's own choices differ by
        # over half of the rounding's error. So the result is held to the original's.
        error = max(rounding_errors(case, original))
        return Case(path, original.samples, MOST_ERROR_OVER_PEER * error)
    return case if form in ("4bit", "qoperator") else allow_rounding(case, original)
