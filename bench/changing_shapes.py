"""Traffic whose shapes change, from an empty cache and on default flags."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bench import memory, new_shapes
from bench.cases import find_case
from bench.comparison import Settings
from bench.peers import onnxruntime_streams, openvino_streams
from bench.servers import await_tuning, fresh_server
from bench.targets import Row
from tests.support.harness.compare import TOLERANCE, relative_error
from tests.zoo.case import Feeds, UnavailableError
from tests.zoo.hub_models import MINILM_VOCABULARY
from tests.zoo.optimum import export

_REQUESTS = 240
_PASSES = 9


def sentences(count: int, seed: int, most_rows: int = 8) -> list[Feeds]:
    """Requests whose lengths are log-normal with a median of 27 tokens."""
    random = np.random.default_rng(seed)
    requests = []
    for _ in range(count):
        length = int(np.clip(round(random.lognormal(np.log(27), 0.6)), 3, 256))
        ids = random.integers(1, MINILM_VOCABULARY, (random.integers(1, most_rows + 1), length))
        requests.append(
            {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        )
    return requests


def _seconds(run: Callable[[Feeds], object], requests: Sequence[Feeds]) -> float:
    start = time.perf_counter()
    for feeds in requests:
        run(feeds)
    return time.perf_counter() - start


def _first_pass(settings: Settings) -> Iterator[Row]:
    """Each runtime starts afresh for each pass, and the runtimes take turns."""
    file = find_case("minilm").file(settings.exports, settings.models)
    requests = sentences(_REQUESTS, seed=0)
    shares, passes = [], []
    for _ in range(_PASSES):
        with fresh_server() as server:
            model = server.client.load(file)
            ours = _seconds(model.run, requests)
            [costs] = server.client.cache_stats().models
            answer = model.run(requests[-1])
        peers = []
        for streams in (onnxruntime_streams, openvino_streams):
            [peer] = streams(file, requests[0], 1, settings.threads, bind_sizes=False)
            peers.append(_seconds(peer, requests))
            assert relative_error(answer[next(iter(answer))], peer(requests[-1])[0]) <= TOLERANCE
        shares.append(100 * (costs.compile_seconds + costs.bind_seconds) / ours)
        passes.append((ours, *peers))
    ours, ort, openvino = (statistics.median(x) for x in zip(*passes, strict=True))
    detail = f"{ours:.2f} s; ONNX Runtime {ort:.2f} s, OpenVINO {openvino:.2f} s"
    ratio = min(statistics.median(x[peer] / x[0] for x in passes) for peer in (1, 2))
    title = "MiniLM, first pass, over the faster peer"
    yield Row(title, ratio, 1.25, at_most=False, detail=detail)
    yield Row("Planning's share of that pass", statistics.median(shares), 3, unit="%")


def _hit_rate(settings: Settings) -> Iterator[Row]:
    seen = sentences(_REQUESTS, seed=0)
    shapes = {feeds["input_ids"].shape for feeds in seen}
    unseen = {x["input_ids"].shape: x for x in sentences(_REQUESTS, seed=1)}
    requests = [feeds for shape, feeds in unseen.items() if shape not in shapes]
    with fresh_server() as server:
        model = server.client.load(find_case("minilm").file(settings.exports, settings.models))
        _seconds(model.run, seen)
        await_tuning(server.client)
        entries = server.client.cache_stats().size
        counts = [model.run(feeds).cache for feeds in requests]
    rate = 100 * sum(x.hits for x in counts) / sum(x.hits + x.misses for x in counts)
    detail = f"{len(requests)} new shapes, {entries} entries"
    yield Row("Hit rate on shapes never seen", rate, 90, at_most=False, unit="%", detail=detail)


def _detector(settings: Settings) -> Iterator[Row]:
    if settings.models is None:
        raise UnavailableError("set OPSERVE_TEST_MODELS")
    plan = new_shapes.schedule(sizes=50, calls=8)
    calls, _ = new_shapes.play("background", settings.models / "ppocr_v3_det", plan)
    inside = new_shapes.first_over_later(calls, "server_seconds")
    yield Row(
        "The detector at 50 sizes: first call over later ones",
        new_shapes.first_over_later(calls, "round_trip"),
        1.1,
        detail=f"{inside:.2f} in the server",
    )


def _decoder(settings: Settings) -> Iterator[Row]:
    with fresh_server() as server:
        model = server.client.load(export("smollm2", settings.exports) / "model.onnx")
        past = {
            x.name: np.zeros((1, x.shape[1], 0, x.shape[3]), np.float32)
            for x in model.inputs
            if x.name.startswith("past_key_values.")
        }
        ids = np.arange(100, 116)[None]
        seconds = []
        for length in range(ids.size, 64):
            positions = np.arange(length)[None]
            feeds = {"attention_mask": positions * 0 + 1, "position_ids": positions[:, -ids.size :]}
            result = model.run(past | feeds | {"input_ids": ids})
            past = {name: result[name.replace("past_key_values", "present")] for name in past}
            ids = result["logits"][:, -1:].argmax(-1)
            seconds.append(result.plan_seconds)
    # The prompt and the first token each compile a graph.
    binding = 1e3 * statistics.median(seconds[2:])
    yield Row("SmolLM2-135M: binding a new length of past", binding, 2, unit=" ms")


def _memory(settings: Settings) -> Iterator[Row]:
    """The server is measured once it has served for a while, and again once it is tuned."""
    case = find_case("bert_base")
    file, feeds = case.file(settings.exports, settings.models), case.feeds(1, settings.models)
    sizes = []
    with fresh_server() as server:
        model = server.client.load(file)
        for _ in range(2):
            _seconds(model.run, [feeds] * 30)
            sizes.append(memory.resident_bytes(server.process.pid))
            await_tuning(server.client)
    theirs = memory.onnxruntime_serving_bytes(file, feeds, settings.threads)
    detail = f"{sizes[0] >> 20} MiB, then {sizes[1] >> 20} when tuned; against {theirs >> 20}"
    title = "BERT-base: resident memory over ONNX Runtime's"
    yield Row(title, max(sizes) / theirs, memory.TARGET, detail=detail)


def _three_models(settings: Settings) -> Iterator[Row]:
    cases = [find_case(name) for name in ("bert_base", "resnet50", "minilm")]
    with fresh_server("--max-memory", "2GiB") as server:
        models = [server.client.load(x.file(settings.exports, settings.models)) for x in cases]
        for _ in range(2):
            for model, case in list(zip(models, cases, strict=True)) * 10:
                model.run(case.feeds(1, settings.models))
            await_tuning(server.client)
        costs = server.client.cache_stats().models
    rebuilt = sum(x.recompilations + x.rebuilds + x.bindings - 1 for x in costs)
    yield Row("BERT-base, ResNet-50 and MiniLM in turn in 2 GiB: plans rebuilt", rebuilt, 0)


PARTS = {
    "first-pass": _first_pass,
    "hit-rate": _hit_rate,
    "detector": _detector,
    "decoder": _decoder,
    "memory": _memory,
    "three-models": _three_models,
}
