"""Quantised, float16 and optimised files, and speech models, against the faster peer."""

import signal
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from bench import decoding
from bench.cases import find_case
from bench.comparison import Settings
from bench.peers import PEERS, open_onnxruntime
from bench.servers import await_tuning, fresh_server
from bench.targets import Row
from bench.turns import time_in_turns
from tests.support.harness.compare import relative_error
from tests.zoo import hub_models
from tests.zoo.case import MOST_ERROR_OVER_PEER, Feeds
from tests.zoo.conversions import convert
from tests.zoo.inputs import tokens
from tests.zoo.optimum import export
from tests.zoo.oracles import onnx_oracle

_CALIBRATION_BATCH = 4


def _compare(
    title: str, file: Path, feeds: Feeds, target: float, settings: Settings, original: Path | None
) -> Iterator[Row]:
    """The server has its default flags, and has tuned in the background."""
    peers = {}
    for name, opener in PEERS.items():
        try:
            peers[name] = opener(file, feeds, settings.threads)
            peers[name]()
        except RuntimeError:
            # OpenVINO lacks some of ONNX Runtime's own ops.
            peers.pop(name, None)
    with fresh_server("--threads", str(settings.threads)) as server:
        model = server.client.load(file, device="cpu")
        for _ in range(3):
            model.run(feeds)
            await_tuning(server.client)
        ours = model.run(feeds)[model.outputs[0]]

        def after(sent: signal.Signals, run: Callable[[], object]) -> object:
            server.process.send_signal(sent)
            return run()

        # The server is stopped in a peer's turn, so that its background work cannot slow that peer.
        runners = {name: partial(after, signal.SIGSTOP, peer) for name, peer in peers.items()}
        runners["opserve"] = partial(after, signal.SIGCONT, partial(model.run, feeds))
        try:
            times = time_in_turns(runners, settings.turns)
        finally:
            server.process.send_signal(signal.SIGCONT)
    ratio = min(times[name].compute for name in peers) / times["opserve"].compute
    detail = "; ".join(f"{name} {1e3 * x.compute:.1f} ms" for name, x in times.items())
    yield Row(title, ratio, target, at_most=False, detail=detail)
    if original:
        exact = onnx_oracle(original)(feeds)[0]
        own = relative_error(ours, exact)
        peer = relative_error(open_onnxruntime(file, feeds, settings.threads)()[0], exact)
        detail = f"{own:.2g}; ONNX Runtime {peer:.2g}"
        yield Row("Its error over ONNX Runtime's", own / peer, MOST_ERROR_OVER_PEER, detail=detail)


def _converted(name: str, form: str, target: float, settings: Settings) -> Iterator[Row]:
    case = find_case(name)
    original = case.file(settings.exports, settings.models)
    feeds = case.feeds(1, settings.models)
    if form == "published":
        file = hub_models.download_minilm("onnx/model_quantized.onnx")
    else:
        inputs = [case.feeds(_CALIBRATION_BATCH, settings.models), feeds]
        file = convert(original, form, settings.exports / name / f"{form}.onnx", inputs)
    yield from _compare(f"{case.title}, {form}", file, feeds, target, settings, original)


def _eight_bits(settings: Settings) -> Iterator[Row]:
    ratios = []
    for name, form in (
        ("resnet50", "qdq"),
        ("resnet50", "qoperator"),
        ("mobilenet_v2", "qdq"),
        ("mobilenet_v2", "qoperator"),
        ("minilm", "published"),
        ("bert_base", "dynamic"),
    ):
        speed, error = _converted(name, form, 1, settings)
        ratios.append(speed.value)
        yield from (speed, error)
    yield Row("Their geometric mean", statistics.geometric_mean(ratios), 1.2, at_most=False)


def _four_bits(settings: Settings) -> Iterator[Row]:
    folder = export("smollm2", settings.exports)
    file = convert(folder / "model.onnx", "4bit", folder / "4bit.onnx")
    decoder = decoding.open_decoder(file, settings.threads)
    prompt = list(range(100, 124))
    yield decoding.compare_tokens("SmolLM2-135M, 4 bits, a token", decoder, prompt, 1.5, settings)[
        0
    ]


def _cross_encoder(settings: Settings) -> Iterator[Row]:
    file = export("cross_encoder_o2", settings.exports) / "model.onnx"
    feeds = tokens(1, 128, hub_models.MINILM_VOCABULARY)
    return _compare("A cross-encoder after O2", file, feeds, 1.1, settings, None)


def _whisper(settings: Settings) -> Iterator[Row]:
    file = export("whisper_tiny", settings.exports) / "encoder_model.onnx"
    sound = np.random.default_rng(0).uniform(-1, 1, (1, 80, 3000)).astype(np.float32)
    return _compare("Whisper tiny's encoder", file, {"input_features": sound}, 1.1, settings, None)


PARTS: dict[str, Callable[[Settings], Iterator[Row]]] = {
    "int8": _eight_bits,
    "dynamic": partial(_converted, "resnet18", "dynamic_unsigned", 1.1),
    "float16_cnn": partial(_converted, "resnet18", "float16", 1.1),
    "float16_transformer": partial(_converted, "minilm", "float16", 1.1),
    "4bit": _four_bits,
    "cross_encoder": _cross_encoder,
    "whisper": _whisper,
    "piper": lambda settings: _compare(
        "Piper", hub_models.download_piper(), hub_models.piper_feeds(80), 1.1, settings, None
    ),
    "kokoro": lambda settings: _compare(
        "Kokoro", hub_models.download_kokoro(), hub_models.kokoro_feeds(24), 1.1, settings, None
    ),
}
