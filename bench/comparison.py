"""Measures one model: opserve tuned and untuned, and its peers."""

import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import memory
from bench.cases import Case
from bench.peers import PEERS
from bench.turns import time_in_turns
from tests.support.harness.compare import relative_error
from tests.support.harness.server import BUILD, Server

BATCH = 8
_MOST_BATCH_TURNS = 5


@dataclass(frozen=True)
class Settings:
    threads: int
    turns: int
    exports: Path
    models: Path | None
    limits: bool
    """Also measure a batch, and the peers' memory."""
    baseline: Path | None
    """The folder of another build, which takes turns too."""


@dataclass
class Figures:
    """Times are in seconds."""

    case: Case
    peers: dict[str, float]
    tuned: float
    round_trip: float
    untuned: float
    error: float
    tuning: float
    peak_bytes: int
    """From loading the model, through tuning it, to the last run of batch 1."""
    peer_bytes: int = 0
    batch_share: float = 0
    """The time for each item of a batch over that for one alone, both untuned."""
    over_baseline: tuple[float, ...] = ()
    """The other build's time over ours: tuned, untuned, and by round trip."""

    @property
    def ratio(self) -> float:
        return min(self.peers.values()) / self.tuned


def _server(cache: Path, mode: str, settings: Settings, build: Path = BUILD) -> Server:
    return Server(cache, "--tuning", mode, "--threads", str(settings.threads), build=build)


def compare(case: Case, settings: Settings) -> Figures:
    file = case.file(settings.exports, settings.models)
    feeds = case.feeds(1, settings.models)
    with (
        tempfile.TemporaryDirectory() as cache,
        _server(Path(cache), "off", settings) as plain_server,
        _server(Path(cache), "blocking", settings) as server,
        ExitStack() as others,
    ):
        untuned, tuned = (x.client.load(file, device="cpu") for x in (plain_server, server))
        start = time.perf_counter()
        tuned.tune(feeds)
        tuning = time.perf_counter() - start

        peers = {name: opener(file, feeds, settings.threads) for name, opener in PEERS.items()}
        error = max(
            relative_error(ours, theirs)
            for model in (tuned, untuned)
            for peer in peers.values()
            for ours, theirs in zip(model.run(feeds).values(), peer(), strict=True)
        )
        runners: dict[str, Callable[[], object]] = {
            "tuned": partial(tuned.run, feeds),
            "untuned": partial(untuned.run, feeds),
        }
        if settings.baseline:
            for name, mode in (("tuned", "blocking"), ("untuned", "off")):
                other = _server(Path(cache, "baseline"), mode, settings, settings.baseline)
                model = others.enter_context(other).client.load(file, device="cpu")
                runners[f"baseline {name}"] = partial(model.run, feeds)
        times = time_in_turns(runners | peers, settings.turns)
        figures = Figures(
            case,
            {name: times[name].compute for name in peers},
            times["tuned"].compute,
            times["tuned"].round_trip,
            times["untuned"].compute,
            error,
            tuning,
            memory.peak_bytes(server.process.pid),
        )
        if settings.baseline:
            figures.over_baseline = (
                times["baseline tuned"].compute / figures.tuned,
                times["baseline untuned"].compute / figures.untuned,
                times["baseline tuned"].round_trip / figures.round_trip,
            )

        if settings.limits:
            batch = case.feeds(BATCH, settings.models)
            sizes = {"one": partial(untuned.run, feeds), "batch": partial(untuned.run, batch)}
            times = time_in_turns(sizes, min(settings.turns, _MOST_BATCH_TURNS))
            figures.batch_share = times["batch"].compute / BATCH / times["one"].compute
            figures.peer_bytes = memory.hungrier_peer_bytes(file, feeds, settings.threads)
    return figures
