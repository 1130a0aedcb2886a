"""Clients over several servers. The C++ client's share is in tests/unit/client_test.cc."""

import asyncio
import gc
import itertools
import os
import signal
import socket
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import numpy as np
import onnx
import pytest
from grpc_health.v1 import health, health_pb2_grpc

import opserve
from opserve._proto import message
from opserve._replicas import split_addresses
from tests.support.common import (
    Code,
    binary,
    command,
    command_json,
    noise,
    refused,
    unary,
    wait_until,
)
from tests.support.replicas import CLIENTS, Fleet, answered, factor_of, times


@pytest.fixture
def make_fleet(tmp_path):
    with ExitStack() as stack:
        yield lambda count, *flags, **options: stack.enter_context(
            Fleet(tmp_path, count, "--tuning=off", *flags, **options)
        )


@pytest.fixture(params=CLIENTS)
def connect(request):
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(CLIENTS[request.param](*args, **options))


def all_serve(client):
    return all(replica.serving for replica in client.health())


def keep_running(model, factor, until):
    def step():
        assert factor_of(model) == factor
        return until()

    wait_until(step)


def test_no_request_is_lost_while_each_replica_is_stopped_and_started_in_turn(make_fleet):
    fleet = make_fleet(3, "--unready-seconds=0.1", "--max-connection-age-seconds=1")
    done = threading.Event()
    numbers = itertools.count()
    ops, weights = [binary("matmul_v2")], np.arange(64, dtype=np.float32).reshape(8, 8)

    def requests(client, named, nameless):
        """Each has an input of its own, in whole numbers, so that its answer is exact."""
        while not done.is_set():
            x = np.float32([np.arange(8) + next(numbers) % 10000])
            yield named.run({"x": x}), x @ named.weights
            yield nameless.run({"x": x}), x @ nameless.weights
            yield client.run(ops, {"x": x, "w": weights}), x @ weights

    def block(*targets):
        for result, expected in requests(*targets):
            np.testing.assert_array_equal(result["y"], expected)

    async def call(*targets):
        for result, expected in requests(*targets):
            np.testing.assert_array_equal((await result)["y"], expected)

    async def call_from_tasks():
        async with opserve.AsyncClient(fleet.addresses) as client:
            models = []
            for name, w in (("asyncio", weights + 1), ("", weights + 2)):
                models.append(await client.load(ops, constants={"w": w}, name=name))
                models[-1].weights = w
            await asyncio.gather(*(call(client, *models) for _ in range(3)))

    with opserve.Client(fleet.address) as client, ThreadPoolExecutor(3) as pool:
        models = []
        for name, w in (("blocking", weights + 3), ("", weights + 4)):
            models.append(client.load(ops, constants={"w": w}, name=name))
            models[-1].weights = w
        callers = [pool.submit(block, client, *models) for _ in range(2)]
        callers.append(pool.submit(asyncio.run, call_from_tasks()))

        def is_in_use(server):
            for caller in callers:
                assert not caller.done(), caller.result()
            names = [model.name for model in server.client.models()]
            return sorted(names) == ["", "", "asyncio", "blocking"] and answered(server) > 30

        try:
            wait_until(lambda: all(map(is_in_use, fleet)))
            for how, index in itertools.product((signal.SIGTERM, signal.SIGKILL), range(3)):
                assert fleet.stop(index, how) == (0 if how == signal.SIGTERM else -how)
                fleet.start(index)
                wait_until(lambda index=index: is_in_use(fleet[index]))
        finally:
            done.set()
        for caller in callers:
            caller.result()


def test_calls_take_turns_and_pass_over_an_unready_replica(make_fleet, connect):
    fleet = make_fleet(3, "--unready-seconds=60")
    client = connect(fleet.addresses)
    model = client.load(**times(2))
    assert [factor_of(model) for _ in range(30)] == [2] * 30
    assert [answered(server) for server in fleet] == [10, 10, 10]

    fleet[0].process.terminate()
    wait_until(lambda: "unhealthy" in client.health()[0].problem)
    assert [factor_of(model) for _ in range(30)] == [2] * 30
    assert answered(fleet[0]) == 10
    assert min(answered(fleet[1]), answered(fleet[2])) >= 20
    assert [x.serving for x in client.health()] == [False, True, True]
    assert "NOT_SERVING" in command(fleet[0], "health", status=1).stdout
    assert command(fleet, "health", status=1).stdout.count(" SERVING") == 2


def test_name_stands_for_its_addresses_as_they_change(make_fleet, connect, monkeypatch):
    fleet = make_fleet(3)
    hosts = fleet.hosts[:2]
    look_up = socket.getaddrinfo

    def name_server(host, *args, **options):
        found = hosts if host == "opserve.test" else [host]
        return [entry for x in found for entry in look_up(x, *args, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", name_server)
    model = connect(f"dns:///opserve.test:{fleet.port}").load(**times(2), name="m")
    assert fleet.loaded() == [["m"], ["m"], []]
    hosts = fleet.hosts[2:]
    fleet.stop(0)
    fleet.stop(1)
    assert factor_of(model) == 2
    assert answered(fleet[2]) == 1


def test_load_tune_and_unload_reach_every_replica(make_fleet, connect):
    fleet = make_fleet(2)
    client = connect(fleet.addresses)
    model = client.load(**times(2), name="m", batching=opserve.Batching(4))
    fleet.restart(1)
    wait_until(lambda: all_serve(client))
    with pytest.warns(UserWarning, match="untuned"):
        model.tune({"x": noise(1, 1)})
    assert [answered(server, "Tune") for server in fleet] == [1, 1]
    assert fleet[1].client.model("m").batching == opserve.Batching(4)
    model.unload()
    assert fleet.loaded() == [[], []]
    with refused(Code.NOT_FOUND, "'m'"):
        factor_of(model)
    assert fleet.loaded() == [[], []]

    fleet[1].client.load(**times(3), name="lone")
    assert [factor_of(client.model("lone")) for _ in range(4)] == [3] * 4


def test_model_that_another_has_unloaded_or_replaced_is_not_revived(make_fleet, connect):
    fleet = make_fleet(2)
    client, other = connect(fleet.addresses), connect(fleet.addresses)
    replaced, unloaded = (client.load(**times(2), name=name) for name in ("replaced", "unloaded"))
    other.load(**times(3), name="replaced")
    other.model("unloaded").unload()
    fleet.restart(0)
    keep_running(replaced, 3, until=lambda: answered(fleet[0], code="NOT_FOUND") > 5)
    with refused(Code.NOT_FOUND, "'unloaded'"):
        factor_of(unloaded)
    assert fleet.loaded() == [[], ["replaced"]]


def test_replica_that_missed_a_load_never_answers_with_the_older_model(
    make_fleet, connect, monkeypatch
):
    fleet = make_fleet(3)
    with opserve.Client(fleet.addresses) as earlier:
        earlier.load(**times(2), name="m")
    hosts = fleet.hosts[:2]
    monkeypatch.setattr(
        "opserve._replicas._look_up", lambda _, port: [f"{x}:{port}" for x in hosts]
    )
    monkeypatch.setattr("opserve._replicas._LOOKUP_SECONDS", 0.05)
    model = connect(f"opserve.test:{fleet.port}").load(**times(3), name="m")
    hosts = fleet.hosts
    keep_running(model, 3, until=lambda: answered(fleet[2]) > 3)


def test_unload_leaves_other_clients_loads(make_fleet, connect):
    fleet = make_fleet(2)
    client = connect(fleet.addresses)
    first, second = client.load(**times(2)), client.load(**times(2))
    fleet.restart(0)
    fleet[0].client.load(**times(2))
    wait_until(lambda: all_serve(client))
    first.unload()
    assert fleet.loaded() == [[first.handle], [first.handle]]
    second.unload()
    assert fleet.loaded() == [[first.handle], []]


def save_times(path, factor):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[1, 1] x) => (float[1, 1] y)'
        f"<float[1, 1] w = {{{factor}.0}}> {{ y = MatMul(x, w) }}"
    )
    onnx.save(model, path)
    return path


def test_weights_that_have_changed_never_get_the_name(make_fleet, connect, tmp_path, monkeypatch):
    fleet = make_fleet(1)
    client = connect(fleet.address, retry_seconds=60)
    monkeypatch.chdir(tmp_path)
    files = {x: client.load(save_times(f"{x}.onnx", 2), name=x) for x in ("kept", "new", "gone")}
    arguments = times(3)
    changed, once = client.load(**arguments, name="a"), client.load(**times(4), reload=False)
    arguments["constants"]["w"] += 1
    save_times("new.onnx", 5)
    os.remove("gone.onnx")
    monkeypatch.chdir("/")
    fleet.restart(0)
    assert factor_of(files["kept"]) == 2
    causes = {files["new"]: "changed", files["gone"]: "no file", changed: "changed", once: "reload"}
    for model, cause in causes.items():
        with refused(Code.NOT_FOUND, "again on", cause):
            factor_of(model)
    assert fleet.loaded() == [["kept"]]


def test_client_holds_the_callers_arrays_and_only_until_unload(client):
    def is_held(after=lambda model: None, **options):
        weights = noise(2, 2, seed=len(options))
        watch = weakref.ref(weights)
        model = client.load([binary("matmul_v2")], constants={"w": weights}, **options)
        after(model)
        del weights
        gc.collect()
        return watch() is not None

    assert is_held(name="held")
    assert not is_held(reload=False)
    assert not is_held(lambda model: model.unload(), name="held")


def test_slow_reload_holds_up_no_call_and_outlasts_their_deadlines(make_fleet, connect, points):
    fleet = make_fleet(2, env=points.env)
    model = connect(fleet.addresses).load(**times(2))
    fleet.restart(0)
    with points.pause("import") as imports:
        keep_running(model, 2, until=lambda: imports.held)
        assert [factor_of(model) for _ in range(10)] == [2] * 10
        fleet.stop(1)
        with refused(Code.DEADLINE_EXCEEDED):
            factor_of(model, timeout=0.1)
        assert imports.count == 1
    assert factor_of(model) == 2


def test_load_that_one_replica_refuses_is_undone(make_fleet, start, connect):
    small = start("--max-memory=16MiB")
    fleet = make_fleet(1)
    with refused(Code.RESOURCE_EXHAUSTED, small.address):
        connect([fleet.address, small.address]).load(
            [unary("relu")], constants={"x": np.zeros(5 << 20, np.float32)}
        )
    assert fleet.loaded() == [[]]


def test_patience_with_absent_servers_is_bounded(connect, tmp_path):
    absent = [f"unix:{tmp_path}/{name}" for name in "ab"]
    began = time.monotonic()
    with refused(Code.UNAVAILABLE, "running at"):
        connect(absent, retry_seconds=0.2).devices()
    assert time.monotonic() - began >= 0.2
    with refused(Code.DEADLINE_EXCEEDED):
        connect(absent, timeout=0.05).devices()


class Failing(grpc.GenericRpcHandler):
    """Healthy servers that end every call with one status, and note its method."""

    def __init__(self, stack, count=2):
        self.code = Code.UNAVAILABLE
        self.calls = []
        self.on_call = lambda: None
        server = grpc.server(stack.enter_context(ThreadPoolExecutor(16)))
        health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
        server.add_generic_rpc_handlers([self])
        ports = [server.add_insecure_port("127.0.0.1:0") for _ in range(count)]
        self.address = ",".join(f"127.0.0.1:{port}" for port in ports)
        server.start()
        stack.callback(server.stop, 0)

    def service(self, details):
        def fail(_, context):
            self.calls.append(method := details.method.rpartition("/")[2])
            self.on_call()
            if method == "Bench":
                yield message("BenchResponse", result={"problem": "p"}).SerializeToString()
            context.abort(self.code, "scripted")

        return None if "Health" in details.method else grpc.stream_stream_rpc_method_handler(fail)

    def take(self):
        calls, self.calls = self.calls, []
        return calls


@pytest.fixture
def failing():
    with ExitStack() as stack:
        yield Failing(stack)


def test_only_what_is_safe_is_sent_again(failing, connect, tmp_path):
    client = connect(failing.address, retry_seconds=0)
    (export := tmp_path / "export").write_text("text")
    for call, words, expected in [
        (lambda: client.devices(), ["devices"], ["ListDevices"] * 2),
        (lambda: client.rules(), ["rules"], ["ListRules"] * 2),
        (lambda: client.export_cache(export), ["cache", "export", export], ["ExportCache"] * 2),
        (lambda: client.ban("t", reason="r"), ["ban", "t", "--reason=r"], ["AddRule"]),
        (lambda: client.remove_rule("id"), ["rules", "remove", "id"], ["RemoveRule"]),
        (lambda: client.clear_cache(), ["cache", "clear"], ["ClearCache"]),
        (lambda: client.prune_cache(family="f"), ["cache", "prune", "--family=f"], ["PruneCache"]),
        (lambda: client.import_cache(export), ["cache", "import", export], ["ImportCache"]),
        (lambda: client.bench("p"), ["bench", export], ["Bench"]),  # It has begun to answer.
    ]:
        with refused(Code.UNAVAILABLE, "scripted"):
            call()
        assert failing.take() == expected
        assert "scripted" in command(failing, "--retry-seconds=0", *words, status=1).stderr
        assert failing.take() == expected

    with refused(Code.UNAVAILABLE):
        connect(failing.address).load([unary("relu")])
    assert failing.take() == ["Load"] * 2  # Once to each.
    for failing.code in (Code.RESOURCE_EXHAUSTED, Code.INTERNAL, Code.DEADLINE_EXCEEDED):
        with refused(failing.code):
            client.run([unary("relu")], {"x": noise(1)})
        assert failing.take() == ["Run"]


@pytest.mark.parametrize("count", [3, 7])
def test_call_that_servers_fail_is_sent_five_times(connect, tmp_path, count):
    with ExitStack() as stack:
        failing = Failing(stack, count)
        failing.address += f",unix:{tmp_path}/absent"
        client = connect(failing.address)
        for call, words, expected in [
            (client.devices, ["devices"], ["ListDevices"] * 5),
            (client.models, ["models"], ["ListModels"] * max(count, 5)),  # Each is asked.
        ]:
            with refused(Code.UNAVAILABLE):
                call()
            assert failing.take() == expected
            assert "UNAVAILABLE" in command(failing, *words, status=1).stderr
            assert failing.take() == expected
        with refused(Code.UNAVAILABLE, "scripted"):
            client.run([unary("relu")], {"x": noise(1)})
        assert failing.take() == ["Run"] * 5


def test_pauses_before_a_call_is_sent_again_grow_and_differ(failing, monkeypatch):
    """On a clock that only the client's own sleep moves."""
    clock = [time.monotonic()]

    async def sleep(_, seconds):
        clock[0] += min(seconds, 0.001)

    monkeypatch.setattr("opserve._transport.BlockingTransport.sleep", sleep)
    for module in ("_connection", "_retries"):
        monkeypatch.setattr(f"opserve.{module}.monotonic", lambda: clock[0])
    failing.on_call = lambda: moments.append(clock[0])
    pauses = []
    with opserve.Client(failing.address.split(",")[0], retry_seconds=60) as client:
        for _ in range(3):
            moments = []
            with refused(Code.UNAVAILABLE, "scripted"):
                client.devices()
            pauses.append(np.diff(moments))
    longest = np.array([0.1, 0.4, 1.6, 6.4])
    assert np.all((longest / 2 <= pauses) & (pauses <= longest + 0.002))
    assert np.ptp(pauses, axis=0).max() > 0.01


def test_tries_that_reach_no_server_do_not_count(make_fleet, connect):
    fleet = make_fleet(6)
    for index in range(6):
        fleet.stop(index)
    with ThreadPoolExecutor(3) as pool:
        calls = [
            pool.submit(connect(fleet.addresses, retry_seconds=60).devices),
            pool.submit(connect(fleet.addresses[0], retry_seconds=60).devices),
            pool.submit(command, fleet, "--retry-seconds=60", "devices"),
        ]
        # Six tries fail at once, so a call that counted them would have ended by now.
        with refused(Code.UNAVAILABLE, "running at"):
            connect(fleet.addresses, retry_seconds=0.5).devices()
        fleet.start(0)
        assert all(call.result() for call in calls)


@pytest.mark.parametrize("timeout", [0, -1])
def test_nothing_is_sent_past_the_deadline(failing, connect, timeout):
    client = connect(failing.address.split(",")[0], timeout=timeout)
    for call in (client.devices, client.clear_cache) * 100:
        with refused(Code.DEADLINE_EXCEEDED, "before it was sent"):
            call()
    assert failing.take() == []


def test_command_over_replicas(make_fleet, tmp_path):
    fleet = make_fleet(2)
    np.save(x := tmp_path / "x.npy", np.float32([[3]]))
    flags = ["--max-batch-size=8", "--max-delay-seconds=0.001", "--max-queue-size=9"]
    source = save_times(tmp_path / "m.onnx", 2)
    command(fleet, "load", source, "--name=m", *flags, "--preferred-batch-size=4")
    assert fleet[1].client.model("m").batching == opserve.Batching(8, 0.001, 9, (4,))
    assert "--max-batch-size" in command(fleet, "load", source, flags[1], status=1).stderr
    assert "'-1'" in command(fleet, "load", source, "--max-batch-size=-1", status=1).stderr
    assert command_json(fleet, "health")["serving"]
    fleet.restart(0)
    for _ in range(4):
        assert command_json(fleet, "run", "m", "-i", x)["batch_size"] == 1
    fleet.stop(0)
    assert "UNAVAILABLE" in command(fleet[0], "health", status=1).stdout
    command(fleet, "unload", "m")
    assert fleet[1].client.models() == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a:1, b:2,a:1,", ["a:1", "b:2"]),
        ("[::1]:1,unix:/s", ["[::1]:1", "unix:/s"]),
        ("unix:/a,b", ["unix:/a,b"]),
        ("ipv4:127.0.0.1:1,127.0.0.2:1", ["ipv4:127.0.0.1:1,127.0.0.2:1"]),
    ],
)
def test_lists_of_addresses(text, expected):
    assert split_addresses(text) == expected
