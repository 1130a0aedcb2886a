"""Continues a text with a language model on a running opserve-server, which keeps its cache.

pip install ./client/python -r examples/requirements.txt "optimum-onnx[onnxruntime]"
optimum-cli export onnx --model HuggingFaceTB/SmolLM2-135M-Instruct smollm2
python examples/generate_text.py smollm2 "The capital of France is"
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import opserve


def generate(model: opserve.Model, prompt: list[int], count: int) -> Iterator[int]:
    """Yields the most likely token, time after time."""
    names = {x.name for x in model.inputs}
    empty = {
        x.name: np.zeros((1, x.shape[1], 0, x.shape[3]), np.float32)
        for x in model.inputs
        if x.name.startswith("past_key_values.") and x.shape
    }
    state = {name: name.replace("past_key_values", "present") for name in empty}
    with model.sequence(state, initial=empty) as sequence:
        new = prompt
        for length in range(len(prompt), len(prompt) + count):
            feeds = {
                "input_ids": np.array([new]),
                "attention_mask": np.ones((1, length), np.int64),
                "position_ids": np.arange(length - len(new), length)[None],
            }
            logits = sequence.run({k: v for k, v in feeds.items() if k in names})["logits"]
            new = [int(logits[0, -1].argmax())]
            yield new[0]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="a decoder that Optimum has exported")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=40, help="the most to generate")
    parser.add_argument("--server", default="127.0.0.1:8001")
    arguments = parser.parse_args()

    tokenizer = Tokenizer.from_str((arguments.folder / "tokenizer.json").read_text("utf-8"))
    ends = np.ravel(json.loads((arguments.folder / "config.json").read_bytes())["eos_token_id"])
    tokens = tokenizer.encode(arguments.prompt).ids
    if not tokens:
        parser.error("the prompt is empty")
    with opserve.Client(arguments.server) as client:
        model = client.load(arguments.folder / "model.onnx")
        for token in generate(model, list(tokens), arguments.tokens):
            if token in ends:
                break
            tokens.append(token)
    print(tokenizer.decode(tokens))


if __name__ == "__main__":
    try:
        main()
    except (opserve.Error, OSError) as error:
        sys.exit(f"error: {error}")
