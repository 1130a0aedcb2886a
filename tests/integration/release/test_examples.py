"""The examples, run as their users run them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile
from huggingface_hub import hf_hub_download
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.support import speech
from tests.support.decoders import VOCABULARY, Decoder

EXAMPLES = Path(__file__).parents[3] / "examples"


def run_example(name, server, *arguments):
    command = [sys.executable, EXAMPLES / name, "--server", server.address, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def lines_of(result):
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


@pytest.fixture(scope="module")
def minilm():
    try:
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")).parent
    except OSError as error:
        pytest.skip(f"the Hugging Face hub cannot be reached: {error}")


@pytest.mark.usefixtures("minilm")
def test_sentences_with_one_meaning_come_first(untuned_server):
    lines = lines_of(run_example("sentence_embeddings.py", untuned_server))
    assert len(lines) == 6
    for one, other in (("guitar", "instrument"), ("bank", "money")):
        assert any(one in line and other in line for line in lines[:2])


def test_similarity_is_that_of_onnxruntime_without_padding(untuned_server, minilm):
    texts = ["A cat sleeps.", "The kitten has been napping on the sofa since the morning."]
    tokenizer = Tokenizer.from_file(str(minilm / "tokenizer.json"))
    tokenizer.no_padding()
    session = onnxruntime.InferenceSession(minilm / "onnx/model.onnx")
    vectors = []
    for text in texts:
        ids = np.array([tokenizer.encode(text).ids])
        feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(None, feeds)[0][0].mean(axis=0)
        vectors.append(mean / np.linalg.norm(mean))
    result = run_example("sentence_embeddings.py", untuned_server, "--folder", minilm, *texts)
    (line,) = lines_of(result)
    assert float(line.split()[0]) == pytest.approx(vectors[0] @ vectors[1], abs=6e-4)


@pytest.mark.parametrize("size", [(320, 192), (500, 300)])
def test_boxes_hold_each_line_of_text(untuned_server, real_models, tmp_path, size):
    folder = real_models / "ppocr_v3_det"
    picture = Image.open(folder / "input.png").convert("L").resize(size)
    picture.save(tmp_path / "in.png")
    files = (tmp_path / "in.png", tmp_path / "out.png")
    lines = lines_of(run_example("text_detection.py", untuned_server, folder, *files))
    assert len(lines) == 3
    drawn = Image.open(tmp_path / "out.png")
    boxed = np.zeros(size[::-1], bool)
    for left, top, right, bottom in (map(int, line.split()) for line in lines):
        assert drawn.getpixel((left, top)) == (255, 0, 0)
        boxed[top:bottom, left:right] = True
    assert boxed[np.asarray(picture) < 128].mean() > 0.99
    assert boxed.mean() < 0.3


def test_generated_text_has_onnxruntimes_greedy_tokens(untuned_server, tmp_path):
    decoder = Decoder(tmp_path)
    tokenizer = Tokenizer(models.WordLevel({str(i): i for i in range(VOCABULARY)}, "0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "config.json").write_text('{"eos_token_id": [-1]}')
    session, tokens = onnxruntime.InferenceSession(decoder.path), [5, 6, 7]
    for _ in range(10):
        positions = np.arange(len(tokens))[None]
        feeds = {"attention_mask": positions * 0 + 1, "position_ids": positions}
        [logits] = session.run(["logits"], {"input_ids": [tokens]} | feeds | decoder.empty)
        tokens.append(int(logits[0, -1].argmax()))
    result = run_example("generate_text.py", untuned_server, tmp_path, "5 6 7", "--tokens=10")
    assert lines_of(result) == [" ".join(map(str, tokens))]


def test_speech_is_transcribed(untuned_server, tmp_path):
    speech.download("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx")
    soundfile.write(tmp_path / "speech.wav", np.stack([speech.speak()] * 2, 1), speech.RATE)
    [line] = lines_of(run_example("transcribe.py", untuned_server, tmp_path / "speech.wav"))
    assert line.lower().strip(".") == speech.WORDS


def test_missing_files_are_explained(untuned_server, tmp_path):
    for arguments in (
        ("sentence_embeddings.py", untuned_server, "--folder", tmp_path / "nowhere"),
        ("generate_text.py", untuned_server, tmp_path / "nowhere", "Hello"),
        ("transcribe.py", untuned_server, tmp_path / "nowhere"),
        ("text_detection.py", untuned_server, tmp_path, tmp_path / "nowhere", tmp_path / "y.png"),
    ):
        result = run_example(*arguments)
        assert result.returncode == 1
        assert result.stderr.startswith("error: ") and "nowhere" in result.stderr
