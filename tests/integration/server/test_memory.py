"""The whole process keeps to --max-memory, as the kernel sees it, and a burst waits its turn."""

import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import opserve
from tests.integration.server.memory_support import (
    MIB,
    RUN,
    assert_kept_to,
    kernel_bytes,
    own_channel,
    used_bytes,
)
from tests.support.access import TOKENS, replace
from tests.support.cache import entry
from tests.support.common import SANITIZED, Code, binary, noise, refused, unary, wait_until
from tests.support.front_ends import KServe, KServeStream, Python, send_bytes, through
from tests.support.harness.cache_records import export_text
from tests.support.harness.compare import TOLERANCE, relative_error

pytestmark = pytest.mark.skipif(SANITIZED, reason="a sanitizer multiplies the memory")


def burst(count, call):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: call(), range(count)))


def assert_falls(server, to):
    wait_until(lambda: kernel_bytes(server, "RssAnon") < to)


def test_detector_in_bursts(start, real_models):
    server = start("--max-memory=512MiB")
    model = server.client.load(next((real_models / "ppocr_v3_det").glob("*.onnx")))
    page = np.load(real_models / "ppocr_v3_det/input.npy")
    feeds = {"x": np.pad(page, [(0, 0), (0, 0), (0, 960), (0, 960)], "wrap")[..., :960, :960]}
    (expected,) = model.run(feeds).values()
    for _ in range(3):
        errors = burst(36, lambda: relative_error(*model.run(feeds).values(), expected))
        assert max(errors) <= TOLERANCE
    assert_kept_to(server, 512 * MIB)
    model.unload()
    assert_falls(server, 100 * MIB)


@through(Python, KServe)
def test_burst_of_large_requests_waits_its_turn(start, tmp_path, kind):
    server = start("--max-memory=128MiB")
    front, x = kind(server, tmp_path), noise(2 * MIB)
    name, expected = front.load([unary("relu")]), np.maximum(x, 0)
    for _ in range(2):
        assert all(burst(48, lambda: np.array_equal(front.infer(name, {"x": x})["y"], expected)))
    assert_kept_to(server, 128 * MIB)
    assert_falls(server, 64 * MIB)


@through(Python, KServe, KServeStream)
def test_burst_of_large_answers_waits_its_turn(start, tmp_path, kind):
    server = start("--max-memory=128MiB")
    front = kind(server, tmp_path)
    name = front.load([binary("elementwise_add")])
    feeds = {"x": np.ones((2048, 1), np.float32), "w": np.ones((1, 2048), np.float32)}
    assert burst(24, lambda: front.infer(name, feeds)["y"].sum()) == [2 * 2048**2] * 24
    assert_kept_to(server, 128 * MIB)


def test_idle_worker_gives_its_arena_back(start):
    server = start("--max-memory=4GiB")
    ops = [binary("elementwise_add", out="all"), unary("reduce_max", "all", reduce_all=True)]
    server.client.run(ops, {"x": noise(50_000, 1), "w": noise(1, 1024)})
    assert kernel_bytes(server, "VmHWM") > 195 * MIB
    assert_falls(server, 64 * MIB)


@pytest.mark.parametrize("with_tokens", [True, False], ids=["stranger", "user"])
@pytest.mark.parametrize(
    "path",
    [
        RUN,
        "/opserve.v1.OpserveService/Load",
        "/inference.GRPCInferenceService/ModelInfer",
        "/inference.GRPCInferenceService/ModelStreamInfer",
    ],
)
def test_oversized_body_is_refused_before_it_is_read(start, tmp_path, path, with_tokens):
    flags = ["--token-file", replace(tmp_path / "tokens", TOKENS)] if with_tokens else []
    server = start("--max-message-size=64MiB", "--max-memory=32MiB", *flags)
    before = kernel_bytes(server, "VmHWM")
    with refused(Code.UNAUTHENTICATED if with_tokens else Code.RESOURCE_EXHAUSTED):
        send_bytes(server, path, bytes(120 * MIB))
    assert kernel_bytes(server, "VmHWM") < before + 16 * MIB


@pytest.mark.parametrize(
    ("path", "codes"),
    [
        (RUN, {Code.UNAUTHENTICATED}),
        ("/inference.GRPCInferenceService/ServerLive", {Code.OK}),
        ("/no.Such/Method", {Code.UNIMPLEMENTED}),
    ],
)
def test_strangers_body_is_never_held(start, tmp_path, path, codes):
    server = start("--token-file", replace(tmp_path / "tokens", TOKENS))
    before = kernel_bytes(server, "VmHWM")
    with own_channel(server.address) as channel:
        calls = [channel.unary_unary(path).future(bytes(100 * MIB)) for _ in range(3)]
        assert {call.code() for call in calls} == codes
    assert kernel_bytes(server, "VmHWM") < before + 32 * MIB


@pytest.mark.parametrize(
    "path",
    [
        RUN,
        "/opserve.v1.OpserveService/ListOps",
        "/grpc.health.v1.Health/Check",
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    ],
)
@pytest.mark.parametrize("compression", [None, grpc.Compression.Gzip], ids=["plain", "gzip"])
def test_flood_of_junk_stays_within_the_limit(start, path, compression):
    server, junk = start("--max-memory=64MiB"), bytes(30 * MIB)
    with own_channel(server.address) as channel:
        send = channel.unary_unary(path).future
        calls = [send(junk, timeout=60, compression=compression) for _ in range(12)]
        assert Code.DEADLINE_EXCEEDED not in {call.code() for call in calls}
    assert_kept_to(server, 64 * MIB)
    # gRPC drops new connections for a moment after a flood has used up its quota.
    with opserve.Client(server.address, retry_seconds=30) as client:
        assert client.run([unary("relu")], {"x": np.float32([-1, 2])})["y"].tolist() == [0, 2]


@pytest.mark.parametrize("elements", [2 * MIB, 16], ids=["large", "small"])
def test_burst_under_a_cap_on_address_space_gets_answers_or_refusals(start, elements):
    server = start()
    model = server.client.load([unary("cumsum", "x", "x")] * 2 + [unary("abs", "x", "y")])
    x = np.zeros(elements, np.float32)
    x[-1] = -3
    cap = kernel_bytes(server, "VmSize") + 320 * MIB
    resource.prlimit(server.process.pid, resource.RLIMIT_AS, (cap, cap))

    def outcome():
        try:
            return model.run({"x": x})["y"][-1]
        except opserve.Error as error:
            return error.code

    outcomes = set(burst(120, outcome))
    assert 3 in outcomes and outcomes <= {3, Code.RESOURCE_EXHAUSTED}
    assert outcome() == 3
    assert server.stop() == 0


@pytest.fixture(scope="module")
def large_export(tmp_path_factory):
    tactics = {f"a library/a tactic with a name of some length {i}": 1.0 for i in range(50)}
    path = tmp_path_factory.mktemp("export") / "export.jsonl"
    path.write_text(export_text(*(entry(f"problem {i}", **tactics) for i in range(10_000))))
    return path


def test_cache_counts_and_is_never_lost_for_want_of_memory(start, large_export):
    server = start("--max-memory=512MiB")
    empty = kernel_bytes(server)
    assert server.client.import_cache(large_export).added == 10_000
    assert server.stop() == 0

    server = start("--max-memory=96MiB")
    size = kernel_bytes(server) - empty
    assert size > 70 * MIB
    wait_until(lambda: used_bytes(server) > kernel_bytes(server) - empty - 52 * MIB)
    with refused(Code.RESOURCE_EXHAUSTED, "--max-memory"):
        server.client.run([binary("elementwise_add")], {"x": noise(4096, 1), "w": noise(1, 4608)})
    server.client.export_cache(copy := large_export.with_name("copy.jsonl"))
    assert copy.read_text().count("\n") == 10_002
    assert_kept_to(server, 96 * MIB)
    assert server.stop(signal.SIGTERM) == 0

    with pytest.raises(RuntimeError, match=r"stored autotune cache takes .* --max-memory"):
        start("--max-memory=16MiB")
    assert len(start().client.cache_entries(problem="problem 999")) == 11


def test_import_past_the_memory_is_refused_whole(start, large_export):
    server = start("--max-memory=32MiB")
    with refused(Code.RESOURCE_EXHAUSTED, "--max-memory"):
        server.client.import_cache(large_export)
    assert server.client.cache_entries() == []
    assert_kept_to(server, 32 * MIB)
