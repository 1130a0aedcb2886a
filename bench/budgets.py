"""What an error budget gains over the exact tuned plan, and its error on unseen inputs."""

import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from bench.comparison import Settings
from bench.servers import fresh_server
from bench.targets import Row
from bench.turns import time_in_turns
from tests.support.harness.compare import relative_error
from tests.zoo.case import Array, Feeds
from tests.zoo.hub_models import download_piper, piper_feeds
from tests.zoo.inputs import picture
from tests.zoo.optimum import export

BUDGET = 0.01
_TARGET = 1.3
_APPROXIMATION = re.compile(r"simd/(int16_large|int16|int8|half_weights)_")
_DOCS = Path(__file__).parents[1] / "docs"

Inputs = tuple[list[Feeds], list[Feeds]]
"""The samples, and the unseen inputs. The first of those is timed."""


def _texts(_: Settings) -> Inputs:
    """Stretches of this project's manual, and a few inputs that are nothing like prose."""
    file = hf_hub_download("google-bert/bert-base-uncased", "tokenizer.json")
    prose = re.sub(r"[`|#]", "", (_DOCS / "architecture.md").read_text())
    ids = np.array(Tokenizer.from_file(file).encode(prose).ids)

    def feeds(words: Array) -> Feeds:
        row = np.array([[101, *words, 102]])
        return {"input_ids": row, "attention_mask": row * 0 + 1, "token_type_ids": row * 0}

    lengths = (126, 3, 14, 40, 126, 300)
    unseen = [ids[1000 + 400 * i :][:length] for i, length in enumerate(lengths)]
    unseen += [np.full(60, 1012), np.random.default_rng(0).integers(1000, 30000, 90)]
    return [feeds(ids[1 + 200 * i :][:126]) for i in range(3)], list(map(feeds, unseen))


def _pictures(side: int, settings: Settings) -> Inputs:
    """Noise at several scales; the unseen ones are also dim, harsh, flat, or real."""
    noise = picture(6, 3, side, side) * 2
    unseen = [noise[3], noise[4] * 0.05, noise[5] * 4, np.ones_like(noise[0]), noise[0] * 0]
    for name in ("humanseg_v2_lite", "ppocr_v3_det") if settings.models else ():
        real = np.load(Path(settings.models or "", name, "input.npy"))[0]
        unseen.append(np.pad(real, [(0, 0), (0, side), (0, side)], "reflect")[:, :side, :side])
    samples, others = ([{"pixel_values": x[None]} for x in some] for some in (noise[:3], unseen))
    return samples, others


def _speech(_: Settings) -> Inputs:
    """Piper's voice; the unseen ones are also faint, noisy, or of other lengths."""
    voice = onnxruntime.InferenceSession(download_piper())
    wave = np.concatenate([voice.run(None, piper_feeds(n))[0].ravel() for n in (300, 301, 302)])
    wave = np.resize(wave / wave.std(), 300_000)
    hiss = np.random.default_rng(0).normal(size=32_000).astype(np.float32)
    parts = [wave[i * 48_000 :][:48_000] for i in range(4)]
    parts += [wave[200_000:208_000], wave[200_000:], parts[0] * 0.01, hiss]
    feeds: list[Feeds] = [{"input_values": part[None]} for part in parts]
    return feeds[:3], feeds[3:]


_MODELS: dict[str, tuple[str, Callable[[Settings], Inputs]]] = {
    "minilm_pretrained": ("MiniLM", _texts),
    "bert_pretrained": ("BERT-base", _texts),
    "dinov2": ("DINOv2-small", partial(_pictures, 224)),
    "resnet50_pretrained": ("ResNet-50", partial(_pictures, 224)),
    "detr": ("DETR", partial(_pictures, 480)),
    "wav2vec2": ("wav2vec2", _speech),
}


def _measure(name: str, settings: Settings) -> Iterator[Row]:
    title, make_inputs = _MODELS[name]
    samples, unseen = make_inputs(settings)
    with fresh_server("--threads", str(settings.threads)) as server:
        model = server.client.load(export(name, settings.exports), device="cpu", max_error=BUDGET)
        report = model.tune(samples)
        exact = partial(model.run, max_error=0)
        runners = {"exact": partial(exact, unseen[0]), "budget": partial(model.run, unseen[0])}
        times = time_in_turns(runners, settings.turns)
        errors = [
            relative_error(actual, expected)
            for feeds in unseen
            for actual, expected in zip(
                model.run(feeds).values(), exact(feeds).values(), strict=True
            )
        ]
    before, after = times["exact"].compute, times["budget"].compute
    kinds = Counter(found[1] for x in report.tactics if (found := _APPROXIMATION.match(x)))
    rounded = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    detail = (
        f"{before * 1e3:.1f} and {after * 1e3:.1f} ms; ops: {rounded}; "
        f"tune took {report.tuning_seconds:.0f} s and said {report.speedup:.2f}"
    )
    yield Row(f"{title}: speed over the exact plan's", before / after, 1, False, detail=detail)
    yield Row(
        f"{title}: largest unseen error",
        max(errors),
        BUDGET,
        detail=f"{report.error:.2g} on the samples",
    )


def _all(settings: Settings) -> Iterator[Row]:
    speedups = []
    for name in _MODELS:
        rows = list(_measure(name, settings))
        speedups.append(rows[0].value)
        yield from rows
    yield Row("Geometric mean", statistics.geometric_mean(speedups), _TARGET, at_most=False)


PARTS = {"all": _all} | {name: partial(_measure, name) for name in _MODELS}
