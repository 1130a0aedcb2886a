"""A token's round trip in a sequence, against ONNX Runtime's call in process on the same file."""

import asyncio
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

import opserve
from bench.comparison import Settings
from bench.servers import await_tuning, fresh_server
from bench.targets import Row
from tests.support.harness.server import Server
from tests.zoo.case import Array, Feeds
from tests.zoo.optimum import export

_TOKENS_A_TURN = 12
_PROMPT = 24
_LONG_PROMPT = 128
_SEQUENCES = 8
# A runtime's threads spin for a while after a run, and would take the next one's cores.
_PAUSE_SECONDS = 0.1
_WHISPER_PROMPT = [50258, 50259, 50359, 50363]  # Transcribe English, without timestamps.

Step = Callable[[Feeds], Array]
"""Takes the feeds that are no state, and returns the logits."""


@dataclass
class Decoder:
    file: Path
    session: onnxruntime.InferenceSession
    state: dict[str, str]
    initial: Feeds
    past: int = 0
    """The length of the initial state."""

    def feeds(self, ids: list[int], length: int) -> Feeds:
        """For a step that gives `ids`, after which the state has this length."""
        positions = np.arange(length)[None]
        feeds = {
            "input_ids": np.array([ids]),
            "attention_mask": np.ones_like(positions),
            "position_ids": positions[:, -len(ids) :],
        }
        return {name: feeds[name] for name in self._given}

    def __post_init__(self) -> None:
        self._given = [x.name for x in self.session.get_inputs() if x.name not in self.initial]

    def in_process(self) -> Step:
        kept = dict(self.initial)

        def step(feeds: Feeds) -> Array:
            logits, *present = self.session.run(["logits", *self.state.values()], kept | feeds)
            kept.update(zip(self.state, present, strict=True))
            return np.asarray(logits)

        return step

    @contextmanager
    def served(self, model: opserve.Model) -> Iterator[Step]:
        with model.sequence(self.state, self.initial) as sequence:
            yield lambda feeds: sequence.run(feeds, "logits")["logits"]


class Generation:
    """Greedy decoding, which times each call."""

    def __init__(self, decoder: Decoder, prompt: list[int]) -> None:
        self.tokens: list[int] = []
        self._decoder, self._next, self._length = decoder, prompt, decoder.past

    def feeds(self) -> Feeds:
        self._length += len(self._next)
        return self._decoder.feeds(self._next, self._length)

    def choose(self, logits: Array) -> None:
        self._next = [int(logits[0, -1].argmax())]
        self.tokens += self._next

    def advance(self, step: Step, tokens: int) -> float:
        """Returns the median time of a call."""
        seconds = []
        for _ in range(tokens):
            feeds = self.feeds()
            start = time.perf_counter()
            logits = step(feeds)
            seconds.append(time.perf_counter() - start)
            self.choose(logits)
        return statistics.median(seconds)


def open_session(file: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])


def open_decoder(file: Path, threads: int) -> Decoder:
    session = open_session(file, threads)
    empty = {
        x.name: np.zeros((1, x.shape[1], 0, x.shape[3]), np.float32)
        for x in session.get_inputs()
        if x.name.startswith("past_key_values.")
    }
    state = {name: name.replace("past_key_values", "present") for name in empty}
    return Decoder(file, session, state, empty)


def _open_whisper(folder: Path, threads: int) -> Decoder:
    """Its initial state is that after all but the prompt's last token, for a noise as the sound."""
    features = np.random.default_rng(0).uniform(-1, 1, (1, 80, 3000)).astype(np.float32)
    encoder = open_session(folder / "encoder_model.onnx", threads)
    [sound] = encoder.run(None, {"input_features": features})
    first = open_decoder(folder / "decoder_model_merged.onnx", threads)
    constant = {"encoder_hidden_states": sound, "use_cache_branch": np.array([True])}
    prompt = {"input_ids": np.array([_WHISPER_PROMPT[:-1]]), "use_cache_branch": np.array([False])}
    present = first.session.run(list(first.state.values()), first.initial | constant | prompt)
    state = {name: output for name, output in first.state.items() if ".decoder." in name}
    initial = dict(zip(first.state, present, strict=True)) | constant
    return Decoder(first.file, first.session, state, initial, len(_WHISPER_PROMPT) - 1)


def _prompt(length: int, seed: int = 0) -> list[int]:
    return list(map(int, np.random.default_rng(seed).integers(100, 5000, length)))


@contextmanager
def _stopped(server: Server) -> Iterator[None]:
    """Keeps the server from tuning in the background while the peer is timed."""
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
        time.sleep(_PAUSE_SECONDS)
    finally:
        server.process.send_signal(signal.SIGCONT)


def _row(title: str, turns: list[tuple[float, float]], target: float) -> Row:
    ours, theirs = (1e3 * statistics.median(x) for x in zip(*turns, strict=True))
    ratio = statistics.median(peer / own for own, peer in turns)
    detail = f"{ours:.1f} ms; ONNX Runtime {theirs:.1f} ms"
    return Row(title, ratio, target, at_most=False, detail=detail)


def compare_tokens(
    title: str, decoder: Decoder, prompt: list[int], target: float, settings: Settings
) -> tuple[Row, list[int], list[int]]:
    """Also returns our tokens and the peer's. The server starts with an empty cache."""
    ours, theirs = Generation(decoder, prompt), Generation(decoder, prompt)
    peer, turns = decoder.in_process(), []
    with fresh_server() as server, decoder.served(server.client.load(decoder.file)) as step:
        for _ in range(settings.turns):
            own = ours.advance(step, _TOKENS_A_TURN)
            with _stopped(server):
                turns.append((own, theirs.advance(peer, _TOKENS_A_TURN)))
    return _row(title, turns, target), ours.tokens, theirs.tokens


def _tokens(name: str, title: str, target: float, settings: Settings) -> Iterator[Row]:
    folder = export(name, settings.exports)
    if name == "whisper_tiny":
        decoder, prompt = _open_whisper(folder, settings.threads), _WHISPER_PROMPT[-1:]
    else:
        decoder, prompt = open_decoder(folder / "model.onnx", settings.threads), _prompt(_PROMPT)
    row, ours, theirs = compare_tokens(f"{title}, a token", decoder, prompt, target, settings)
    assert ours == theirs, "the greedy tokens differ"
    yield row


def _long_prompt(settings: Settings) -> Iterator[Row]:
    decoder = open_decoder(export("smollm2", settings.exports) / "model.onnx", settings.threads)
    turns = []
    with fresh_server() as server:
        model = server.client.load(decoder.file)
        # The first prompt compiles the model. The lengths that follow are all new.
        for turn in range(-1, settings.turns):
            prompt = _prompt(_LONG_PROMPT - settings.turns // 2 + turn, seed=turn + 1)
            ours, theirs = Generation(decoder, prompt), Generation(decoder, prompt)
            with decoder.served(model) as step:
                own = ours.advance(step, 1)
            with _stopped(server):
                turns.append((own, theirs.advance(decoder.in_process(), 1)))
            assert ours.tokens == theirs.tokens, "the greedy tokens differ"
    yield _row(f"SmolLM2-135M, a prompt of about {_LONG_PROMPT} tokens", turns[1:], 1.1)


async def _rates(decoder: Decoder, server: Server, turns: int) -> list[tuple[float, float]]:
    """Tokens a second, of one sequence and of several at once, turn by turn."""

    async def advance(sequence: opserve.AsyncSequence, text: Generation, tokens: int) -> None:
        for _ in range(tokens):
            text.choose((await sequence.run(text.feeds(), "logits"))["logits"])

    async def rate(group: list[tuple[opserve.AsyncSequence, Generation]], tokens: int) -> float:
        start = time.perf_counter()
        await asyncio.gather(*(advance(*member, tokens) for member in group))
        return len(group) * tokens / (time.perf_counter() - start)

    async with opserve.AsyncClient(server.address) as client:
        model = await client.load(decoder.file)
        prompts = [_prompt(_PROMPT + 3 * i, seed=i) for i in (0, *range(_SEQUENCES))]
        alone, *group = [
            (await model.sequence(decoder.state, decoder.initial), Generation(decoder, prompt))
            for prompt in prompts
        ]
        await rate([alone, *group], 2)
        await_tuning(server.client)
        rates = [
            (await rate([alone], _TOKENS_A_TURN), await rate(group, _TOKENS_A_TURN))
            for _ in range(turns)
        ]
    assert alone[1].tokens == group[0][1].tokens, "a sequence has other tokens in a batch"
    return rates


def _several(settings: Settings) -> Iterator[Row]:
    decoder = open_decoder(export("smollm2", settings.exports) / "model.onnx", settings.threads)
    with fresh_server() as server:
        rates = asyncio.run(_rates(decoder, server, settings.turns))
    one, several = (statistics.median(x) for x in zip(*rates, strict=True))
    yield Row(
        f"SmolLM2-135M, {_SEQUENCES} sequences over one",
        statistics.median(together / alone for alone, together in rates),
        3,
        at_most=False,
        detail=f"{several:.0f} tokens a second, against {one:.0f}",
    )


PARTS: dict[str, Callable[[Settings], Iterator[Row]]] = {
    "smollm2": partial(_tokens, "smollm2", "SmolLM2-135M", 1.6),
    "distilgpt2": partial(_tokens, "distilgpt2", "DistilGPT2", 1.1),
    "whisper": partial(_tokens, "whisper_tiny", "Whisper tiny", 1.3),
    "several": _several,
    "prompt": _long_prompt,
}
