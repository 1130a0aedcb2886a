"""Transcribes up to 30 seconds of English speech, by Whisper on a running opserve-server.

pip install ./client/python -r examples/requirements.txt
python examples/transcribe.py speech.wav
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import opserve

REPOSITORY = "Xenova/whisper-tiny"
PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
RATE, SECONDS, WINDOW, HOP, BANDS, MOST_TOKENS = 16000, 30, 400, 160, 80, 448


def read_sound(file: Path) -> NDArray[np.float64]:
    """Returns one channel at Whisper's rate, padded with silence."""
    samples, rate = soundfile.read(file, always_2d=True)
    if len(samples) > SECONDS * rate:
        sys.exit(f"error: {file} lasts {len(samples) / rate:.1f} seconds; the most is {SECONDS}")
    spectrum = np.fft.rfft(samples.mean(axis=1), SECONDS * rate)
    return np.asarray(np.fft.irfft(spectrum, SECONDS * RATE) * RATE / rate)


def log_mel(sound: NDArray[np.float64]) -> NDArray[np.float32]:
    """The spectrogram that Whisper was trained on."""
    padded = np.pad(sound, WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[:-1:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    # Slaney's mel scale is linear up to 1000 Hz, and logarithmic from there.
    mels = np.linspace(0, 15 + 27 * np.log(RATE / 2000) / np.log(6.4), BANDS + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    filters = [
        np.interp(hertz, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0])
        for i in range(BANDS)
    ]
    levels = np.log10(np.maximum(np.array(filters) @ power.T, 1e-10))
    return np.asarray((np.maximum(levels, levels.max() - 8)[None] + 4) / 4, np.float32)


def decode(
    decoder: opserve.Model, sound: NDArray[np.float32], prompt: list[int], end: int
) -> list[int]:
    empty = {
        x.name: np.zeros((1, x.shape[1], 0, x.shape[3]), np.float32)
        for x in decoder.inputs
        if x.name.startswith("past_key_values.") and x.shape
    }
    present = {name: name.replace("past_key_values", "present") for name in empty}
    # The first call computes the keys of the sound, which the sequence then keeps unchanged.
    start = {"input_ids": np.array([prompt]), "use_cache_branch": np.array([False])}
    result = decoder.run({**empty, **start, "encoder_hidden_states": sound})
    initial = {name: result[output] for name, output in present.items()}
    initial |= {"encoder_hidden_states": sound, "use_cache_branch": np.array([True])}
    state = {name: output for name, output in present.items() if ".decoder." in name}
    tokens = list(prompt)
    with decoder.sequence(state, initial) as sequence:
        while (token := int(result["logits"][0, -1].argmax())) != end and len(tokens) < MOST_TOKENS:
            tokens.append(token)
            result = sequence.run({"input_ids": np.array([[token]])}, fetch="logits")
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sound", type=Path, help="a WAV, FLAC, Ogg or MP3 file")
    parser.add_argument("--server", default="127.0.0.1:8001")
    arguments = parser.parse_args()

    features = log_mel(read_sound(arguments.sound))
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    *prompt, end = map(tokenizer.token_to_id, [*PROMPT, "<|endoftext|>"])
    with opserve.Client(arguments.server) as client:
        encoder, decoder = (
            client.load(hf_hub_download(REPOSITORY, f"onnx/{name}.onnx"))
            for name in ("encoder_model", "decoder_model_merged")
        )
        sound = encoder.run({"input_features": features})["last_hidden_state"]
        print(tokenizer.decode(decode(decoder, sound, prompt, end)).strip())


if __name__ == "__main__":
    try:
        main()
    except (opserve.Error, OSError, soundfile.SoundFileError) as error:
        sys.exit(f"error: {error}")
