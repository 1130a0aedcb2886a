"""Prints how alike sentences are in meaning, by MiniLM on a running opserve-server.

pip install ./client/python -r examples/requirements.txt
python examples/sentence_embeddings.py "A cat sleeps." "The kitten naps." "Prices rose."
"""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import opserve

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "A man is playing a guitar.",
    "Someone performs music on a stringed instrument.",
    "The central bank raised interest rates.",
    "Borrowing money has become more expensive.",
]


def find(folder: Path | None, file: str) -> Path:
    return folder / file if folder else Path(hf_hub_download(REPOSITORY, file))


def embed(model: opserve.Model, tokenizer: Tokenizer, texts: list[str]) -> NDArray[np.float32]:
    """Returns a unit vector for each text: the direction of the mean of its tokens' states."""
    tokenizer.enable_padding()
    encoded = tokenizer.encode_batch(texts)
    feeds = {
        "input_ids": np.array([x.ids for x in encoded], np.int64),
        "attention_mask": np.array([x.attention_mask for x in encoded], np.int64),
        "token_type_ids": np.array([x.type_ids for x in encoded], np.int64),
    }
    states = model.run(feeds)["last_hidden_state"]
    sums = (states * feeds["attention_mask"][..., None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--server", default="127.0.0.1:8001")
    parser.add_argument("--folder", type=Path, help=f"a copy of {REPOSITORY}, instead of the hub")
    arguments = parser.parse_args()
    texts = arguments.sentences
    if len(texts) < 2:
        parser.error("give at least two sentences")

    tokenizer = Tokenizer.from_str(find(arguments.folder, "tokenizer.json").read_text("utf-8"))
    with opserve.Client(arguments.server) as client:
        vectors = embed(client.load(find(arguments.folder, "onnx/model.onnx")), tokenizer, texts)
    similarity = vectors @ vectors.T
    pairs = itertools.combinations(range(len(texts)), 2)
    for a, b in sorted(pairs, key=lambda pair: -similarity[pair]):
        print(f"{similarity[a, b]:6.3f}  {texts[a]} | {texts[b]}")


if __name__ == "__main__":
    try:
        main()
    except (opserve.Error, OSError) as error:
        sys.exit(f"error: {error}")
