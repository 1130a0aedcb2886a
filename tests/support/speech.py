"""Speech for tests, which a published Piper voice speaks on ONNX Runtime."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

RATE = 22050
WORDS = "this is very good today"
_PHONEMES = "ðˈɪs ɪz vˈɛɹi ɡˈʊd tədˈeɪ."  # noqa: RUF001 - the phonetic alphabet
_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def download(repository, file):
    try:
        return Path(hf_hub_download(repository, file))
    except OSError as error:
        pytest.skip(f"the Hugging Face hub cannot be reached: {error}")


def speak():
    """Returns WORDS at RATE samples a second. The voice's randomness is turned off."""
    ids = json.loads(download("rhasspy/piper-voices", _VOICE + ".json").read_bytes())
    ids = [ids["phoneme_id_map"][x][0] for x in "_".join(f"^{_PHONEMES}$")]
    feeds = {
        "input": np.int64([ids]),
        "input_lengths": np.int64([len(ids)]),
        "scales": np.float32([0, 1, 0]),
    }
    session = onnxruntime.InferenceSession(download("rhasspy/piper-voices", _VOICE))
    return session.run(None, feeds)[0].ravel()
