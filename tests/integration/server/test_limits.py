"""At a limit a request is served. Past it, the refusal names the flag and costs little."""

import os
import re
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import opserve
from tests.support.common import (
    SANITIZED,
    Code,
    binary,
    noise,
    raw_call,
    refused,
    unary,
    wait_until,
)
from tests.support.front_ends import (
    LOADERS,
    RUNNERS,
    KServe,
    OneShot,
    Python,
    Repository,
    at_rest,
    paddle_program,
    send_bytes,
    serve_repository,
    through,
    wire_field,
)
from tests.support.onnx_cases import ENDLESS_LOOP, save_nested_branches, save_text

LOW_LIMITS = (
    "--tuning=blocking",
    "--max-memory=64MiB",
    "--max-message-size=1MiB",
    "--max-request-memory=8MiB",
    "--max-ops=50",
    "--max-rank=4",
    "--max-nesting=2",
    "--max-models=3",
    "--max-plans=5",
    f"--max-loop-iterations={2**40}",
)
KSERVE = "/inference.GRPCInferenceService/"
OPSERVE = "/opserve.v1.OpserveService/"


def cap(server):
    """Has the kernel allow the server only 1 GiB and 20 seconds of processor time more."""
    if SANITIZED:
        return server
    pid = server.process.pid
    data = int(re.search(r"VmData:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10
    ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))
    seconds = ticks // os.sysconf("SC_CLK_TCK")
    for limit, value in (resource.RLIMIT_DATA, data + 2**30), (resource.RLIMIT_CPU, seconds + 20):
        resource.prlimit(pid, limit, (value, resource.prlimit(pid, limit)[1]))
    return server


@pytest.fixture(scope="module")
def strict_server(tmp_path_factory):
    yield from serve_repository(tmp_path_factory.mktemp("strict"), *LOW_LIMITS)


@pytest.fixture(scope="module")
def plain_server(tmp_path_factory):
    yield from serve_repository(tmp_path_factory.mktemp("plain"), "--max-memory=128MiB")


@pytest.fixture
def strict(strict_server):
    with at_rest(cap(strict_server), arena_bytes=7 << 20):
        yield strict_server


@pytest.fixture
def plain(plain_server):
    with at_rest(cap(plain_server)):
        yield plain_server


@pytest.fixture
def front(kind, strict, tmp_path):
    with kind(strict, tmp_path) as front:
        yield front


def past(flag):
    return refused(Code.RESOURCE_EXHAUSTED, f"({flag})")


@through(*RUNNERS)
def test_message_size(front):
    relu, x = [unary("relu")], noise((1 << 18) - 100)
    assert np.array_equal(front.run(relu, {"x": x})["y"], np.maximum(x, 0))
    with past("--max-message-size"):
        front.run(relu, {"x": noise(1 << 18)})
    with past("--max-message-size"):
        front.run([binary("elementwise_add")], {"x": noise(513, 1), "w": noise(1, 512)})


@pytest.mark.parametrize(
    "path",
    [
        *(OPSERVE + method for method in ("Run", "Load", "Inspect", "Tune")),
        "/opserve.v1.TuningService/ImportCache",
        "/opserve.v1.BenchService/Bench",
        *(KSERVE + method for method in ("ModelInfer", "ModelStreamInfer", "RepositoryModelLoad")),
    ],
)
def test_every_kind_of_method_names_the_flag_to_any_client(strict, path):
    with past("--max-message-size"):
        send_bytes(strict, path, bytes(2 << 20))


def test_message_far_past_the_limit(strict):
    with refused(Code.RESOURCE_EXHAUSTED, "--max-message-size"):
        raw_call(strict.client, "Run", bytes(80 << 20))


def test_load_may_be_larger_than_a_message(strict):
    weights = noise(1 << 20)
    model = strict.client.load([unary("reduce_max", reduce_all=True)], constants={"x": weights})
    assert model.run()["y"] == weights.max()
    model.unload()


@through(OneShot, *LOADERS)
def test_ops_per_graph(front):
    count = [unary("scale", "x", "x", bias=1.0)]
    assert front.run(count * 50, {"x": np.float32([0])})["x"] == 50
    with past("--max-ops"):
        front.run(count * 51, {"x": np.float32([0])})


@through(*LOADERS)
def test_ops_per_onnx_graph(front, tmp_path):
    nodes = " ".join(f"v{i + 1} = Neg(v{i})" for i in range(51))
    with past("--max-ops"):
        front.load(save_text(tmp_path / "long", f"g (float[2] v0) => (v51) {{ {nodes} }}"))


def empties(number):
    """A message of 8 MB that would take hundreds of MB once parsed."""
    return wire_field(number, b"") * 4_000_000


@pytest.mark.parametrize(
    ("path", "content", "flag"),
    [
        (OPSERVE + "Run", lambda: wire_field(1, empties(1)), "--max-ops"),
        (OPSERVE + "Run", lambda: empties(3), "--max-memory"),
        (OPSERVE + "Run", lambda: empties(15), "--max-memory"),
        (OPSERVE + "Run", lambda: wire_field(1, wire_field(1, empties(4))), "--max-memory"),
        (OPSERVE + "Load", lambda: wire_field(1, wire_field(3, empties(1))), "--max-ops"),
        (OPSERVE + "Inspect", lambda: wire_field(1, empties(5)), "--max-memory"),
        (KSERVE + "ModelInfer", lambda: empties(5), "--max-memory"),
        (KSERVE + "ModelStreamInfer", lambda: empties(5), "--max-memory"),
    ],
)
def test_message_that_is_huge_once_parsed(plain, path, content, flag):
    with past(flag):
        send_bytes(plain, path, content())


@pytest.mark.parametrize(
    ("name", "content", "flag"),
    [
        ("a.pdmodel", lambda: wire_field(1, empties(4)), "--max-ops"),
        ("a.pdmodel", lambda: paddle_program([empties(4)]), "--max-memory"),
        ("a.onnx", lambda: wire_field(7, empties(1)), "--max-ops"),
        ("a.onnx", lambda: wire_field(7, empties(13)), "--max-memory"),
        ("a.json", lambda: b'{"base_code": [' + b"{}," * 4_000_000 + b"{}]}", "--max-memory"),
    ],
)
def test_file_that_is_huge_once_parsed(plain, tmp_path, name, content, flag):
    (folder := tmp_path / "model").mkdir()
    (folder / name).write_bytes(content())
    for kind in (Python, Repository):
        with past(flag):
            kind(plain, tmp_path).load(folder)
    with past(flag):
        plain.client.inspect(folder)


@through(*RUNNERS)
def test_rank(front):
    assert front.run([unary("relu")], {"x": noise(1, 1, 1, 1)})["y"].ndim == 4
    with past("--max-rank"):
        front.run([unary("relu")], {"x": noise(1, 1, 1, 1, 1)})
    with past("--max-rank"):
        front.run([unary("unsqueeze2", axes=[0])], {"x": noise(1, 1, 1, 1)})


def check_nesting(front, folder, deepest):
    feeds = {"x": np.float32([2]), "c": np.bool_([True])}
    assert front.run(save_nested_branches(folder / "at", deepest), feeds)["y"] == -2
    with past("--max-nesting"):
        front.load(save_nested_branches(folder / "past", deepest + 1))


@through(*LOADERS)
def test_nesting(front, tmp_path):
    check_nesting(front, tmp_path, 2)


def test_default_rank_and_nesting(plain, tmp_path):
    check_nesting(Python(plain, tmp_path), tmp_path, 32)
    assert plain.client.run([unary("relu")], {"x": noise(*[1] * 16)})["y"].ndim == 16
    with past("--max-rank"):
        plain.client.run([unary("relu")], {"x": noise(*[1] * 17)})


def test_deepest_nesting_that_the_flag_allows(start, tmp_path):
    check_nesting(Python(cap(start("--max-nesting=100")), tmp_path), tmp_path, 100)


@through(*set(RUNNERS) - {OneShot})
def test_deadline_ends_a_loop_before_its_limit(front, tmp_path):
    name = front.load(save_text(tmp_path / "loop", ENDLESS_LOOP))
    with refused(Code.DEADLINE_EXCEEDED):
        front.infer(name, {"x": noise(2), "go": np.bool_([True])}, timeout=0.2)


def outer_sums(count):
    """Ops that hold `count` tensors of [rows, 1024] at once, and give one number."""
    ops = [binary("elementwise_add", out="0")]
    ops += [unary("cumsum", str(i), str(i + 1), axis=1) for i in range(count - 1)]
    for i in range(count - 1):
        ops.append(binary("elementwise_max", str(count - 1), str(i), str(count - 1)))
    return [*ops, unary("reduce_max", str(count - 1), reduce_all=True)]


@through(*RUNNERS)
def test_memory_per_request(front):
    def feeds(mebibytes):
        return {"x": np.ones((mebibytes << 8, 1), np.float32), "w": np.ones((1, 1024), np.float32)}

    assert front.run(outer_sums(1), feeds(7))["y"] == 2
    with past("--max-request-memory"):
        front.run(outer_sums(1), feeds(9))
    with past("--max-request-memory"):
        front.run(outer_sums(3), feeds(3))


def test_memory_per_request_counts_the_feeds(start):
    client = cap(start("--max-request-memory=1MiB")).client
    with past("--max-request-memory"):
        client.run([binary("matmul_v2")], {"x": noise(1, 150_000), "w": noise(150_000, 1)})


@through(Python)
def test_memory_per_request_counts_what_a_loop_keeps_and_not_what_it_frees(front, tmp_path):
    loop = """g (float[N] x, int64 n) => (y) {{
        last, all = Loop(n, "", x) <body = b (int64 i, bool c, float[N] v) => (d, w, kept) {{
            d = Identity(c)
            w = Neg(v)
            kept = {}(v)
        }}>
        y = ReduceMax<keepdims = 0>(all)
    }}"""
    feeds = {"x": np.full(1 << 16, 3, np.float32), "n": np.int64(200)}
    assert front.run(save_text(tmp_path / "frees", loop.format("ReduceMax")), feeds)["y"] == 3
    with past("--max-request-memory"):
        front.run(save_text(tmp_path / "keeps", loop.format("Abs")), feeds | {"n": np.int64(2**40)})


@through(*LOADERS)
def test_memory_in_all(front, tmp_path):
    def model(value):
        graph = "g (int64[1] i) => (y) { y = Gather(w, i) }"
        return save_text(tmp_path / str(value), graph, w=np.full(6 << 20, value, np.float32))

    first, second = front.load(model(1)), model(2)
    with past("--max-memory"):
        front.load(second)
    front.unload(first)
    assert front.run(second, {"i": np.int64([0])})["y"] == 2


def test_graph_of_many_ops_counts_toward_the_memory(start):
    server = cap(start("--max-memory=48MiB"))
    server.client.load([unary("relu", "x", "x")] * 9000)
    with past("--max-memory"):
        server.client.load([unary("abs", "x", "x")] * 14000)


@through(*LOADERS)
def test_loaded_models(front, strict):
    names = [front.load([unary(op)]) for op in ("relu", "abs", "exp")]
    with past("--max-models"):
        front.load([unary("tanh")])
    with past("--max-models"):
        strict.client.load([unary("tanh")])
    if not isinstance(front, Repository):
        front.load([unary("sign")], names[0])
        assert front.infer(names[0], {"x": np.float32([-3])})["y"] == -1
    front.unload(names[1])
    assert front.run([unary("tanh")], {"x": np.float32([0])})["y"] == 0


@through(Python)
def test_oldest_plan_makes_room(front, strict):
    name, before = front.load([unary("abs")]), strict.metrics()
    for size in [*range(1, 21), 1]:
        assert front.infer(name, {"x": -np.ones(size, np.float32)})["y"].sum() == size
    after, evictions = strict.metrics(), "opserve_plan_cache_evictions_total"
    assert after["opserve_plan_cache_entries"] == 5
    assert after[evictions] - before[evictions] >= 16


def test_queue(start, tmp_path):
    server = cap(start("--workers=1", "--max-queue=1", f"--max-loop-iterations={2**40}"))
    loop = Python(server, tmp_path).load(save_text(tmp_path / "loop", ENDLESS_LOOP))
    relu = Python(server, tmp_path).load([unary("relu")])
    endless = {"x": noise(2), "go": np.bool_([True])}
    with at_rest(server), ThreadPoolExecutor(2) as pool, opserve.Client(server.address) as hog:
        for state in ("running", "queued"):
            pool.submit(hog.model(loop).run, endless)
            wait_until(lambda state=state: server.metrics()[f"opserve_requests_{state}"] == 1)
        for kind in RUNNERS:
            is_kserve = issubclass(kind, KServe)
            with refused(Code.UNAVAILABLE, "--max-queue") if is_kserve else past("--max-queue"):
                kind(server, tmp_path).infer(relu, {"x": noise(2)})
