"""What a caller can reach of a model: its name, its weights, its outputs and its handle."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import numpy as np
import onnx
import pytest
from onnx import helper

import opserve
from opserve._proto import message
from opserve._wire import model_request, outputs_and_report, with_feeds
from tests.support.access import ADMIN, TOKENS, USER, bearer, replace
from tests.support.common import (
    Code,
    command,
    command_json,
    noise,
    raw_call,
    refused,
    unary,
    wait_until,
)
from tests.support.front_ends import RUNNERS, Command, Python, through
from tests.support.harness.server import Server
from tests.support.kserve import connect, factor_of, index_of, rejected, save_graph, save_scale
from tests.support.replicas import CLIENTS, times

W1, W2 = noise(4, 4, seed=1), noise(4, 4, seed=2)
X = {"x": np.eye(4, dtype=np.float32)}
OTHER_WEIGHTS = X | {"w1": 50 * X["x"]}
CONFIG = """
max_batch_size: 4
input { name: "x" data_type: TYPE_FP32 dims: 4 }
output { name: "y" data_type: TYPE_FP32 dims: 4 }
"""


def save_network(path, factor=1):
    """y = tanh(x w1) w2. As old exporters do, it lists its weights among its inputs."""
    nodes = [
        helper.make_node("MatMul", ["x", "w1"], ["hidden"]),
        helper.make_node("Tanh", ["hidden"], ["a"]),
        helper.make_node("MatMul", ["a", "w2"], ["y"]),
    ]
    inputs = {"x": ("float32", [None, None]), "w1": ("float32", [4, 4]), "w2": ("float32", [4, 4])}
    save_graph(path, nodes, inputs, ["hidden", "y"], {"w1": W1, "w2": factor * W2})
    return path


def fill_repository(root):
    save_network(root / "net/1/model.onnx")
    (root / "net/config.pbtxt").write_text(CONFIG)
    return "--model-repository", root


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, root):
    folder = tmp_path_factory.mktemp("guarded")
    flags = "--token-file", replace(folder / "tokens", TOKENS), *fill_repository(root)
    with Server(folder / "cache", *flags, client_options={"token": ADMIN}) as server:
        yield server


@pytest.fixture(scope="module")
def unguarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unguarded")
    with Server(folder / "cache", "--tuning=off", *fill_repository(folder / "models")) as server:
        server.client.load(save_network(folder / "model.onnx", 2), name="loaded")
        yield server


@pytest.fixture(params=CLIENTS)
def new_user(request, guarded):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(CLIENTS[request.param](guarded.address, token=USER))


def run_by(reference, client, feeds, **options):
    request = with_feeds(model_request(reference, **options), feeds)
    return outputs_and_report(raw_call(client, "Run", request))[0]


@through(*RUNNERS)
@pytest.mark.parametrize("name", ["net", "loaded"])
def test_weights_of_a_named_model_cannot_be_fed(unguarded, kind, name, tmp_path):
    with refused(Code.INVALID_ARGUMENT, "'w1' is not an input"):
        kind(unguarded, tmp_path).infer(name, OTHER_WEIGHTS)


@through(*RUNNERS)
def test_configuration_binds_every_front_end(unguarded, kind, tmp_path):
    front = kind(unguarded, tmp_path)
    outputs = front.infer("net", X)
    assert list(outputs) == ["y"]
    np.testing.assert_allclose(outputs["y"], np.tanh(W1) @ W2, atol=1e-5)
    with refused(Code.INVALID_ARGUMENT, "'x'", "from 1 to 4 (max_batch_size)"):
        front.infer("net", {"x": noise(5, 4)})
    with refused(Code.INVALID_ARGUMENT, "'x'", "[2,5]", "configuration says [-1,4]"):
        front.infer("net", {"x": noise(2, 5)})


def test_native_calls_have_the_shapes_behind_a_reshape(start, tmp_path):
    config = 'input { name: "x" dims: 6 reshape { shape: [2, 3] } }'
    save_scale(tmp_path / "models", "m", config=config, shape=(None, None))
    model = start("--model-repository", tmp_path / "models").client.model("m")
    assert model.inputs == [opserve.InputInfo("x", "float32", (2, 3))]
    assert model.run({"x": noise(2, 3)})["y"].shape == (2, 3)
    with refused(Code.INVALID_ARGUMENT, "[3,2]", "configuration says [2,3]"):
        model.run({"x": noise(3, 2)})


@pytest.mark.parametrize("reference", ["net", "net/1", "handle"])
def test_no_call_and_no_reference_goes_round_the_declaration(guarded, reference):
    with opserve.Client(guarded.address, token=USER) as user:
        model = user.model("net")
        assert model.outputs == ["y"]
        model.name = "" if reference == "handle" else reference
        for options in ({}, {"profile": True}, {"reference": True}):
            assert list(model.run(X, **options)) == ["y"]
            with refused(Code.INVALID_ARGUMENT, "'w1' is not an input"):
                model.run(OTHER_WEIGHTS, **options)
        with refused(Code.INVALID_ARGUMENT, "'w1' is not an input"):
            model.tune(OTHER_WEIGHTS)
        with refused(Code.INVALID_ARGUMENT, "'w1' is not an input"):
            user.bench(model=model, feeds=OTHER_WEIGHTS, tactics="none")


def test_load_of_the_same_file_is_open_to_its_loader_alone(guarded, new_user, root):
    loader = new_user()
    twin = loader.load(root / "net/1", backend="ONEDNN")
    assert twin.handle == guarded.client.model("net").handle
    np.testing.assert_allclose(twin.run(OTHER_WEIGHTS)["y"], W2, atol=1e-5)
    assert list(twin.run({"x": noise(5, 4)})) == ["hidden", "y"]
    twin.tune(OTHER_WEIGHTS)
    assert loader.bench(model=twin, feeds=OTHER_WEIGHTS, tactics="none").failed == 0
    with opserve.Client(guarded.address, token=USER) as other:
        assert list(run_by(twin.handle, other, X)) == ["y"]
        with refused(Code.INVALID_ARGUMENT, "'w1' is not an input"):
            run_by(twin.handle, other, OTHER_WEIGHTS)
        with refused(Code.NOT_FOUND):
            run_by(twin.handle, other, OTHER_WEIGHTS, holder="a guess")
        with refused(Code.PERMISSION_DENIED):
            raw_call(other, "Unload", message("UnloadRequest", model=twin.handle))
    twin.unload()
    assert [x.name for x in guarded.client.models()] == ["net"]


def test_command_runs_a_file_that_the_repository_has_too(guarded, root, tmp_path):
    np.savez(feeds := tmp_path / "feeds.npz", **OTHER_WEIGHTS)
    result = command_json(guarded, "--token", USER, "run", root / "net/1", "-i", feeds)
    assert [x["name"] for x in result["outputs"]] == ["hidden", "y"]


def test_graph_in_a_request_opens_no_named_model(unguarded):
    client, arguments = unguarded.client, times(3)
    named = client.load(**arguments, name="thrice")
    feeds = {"x": np.float32([[1]]), "w": np.float32([[5]])}
    assert client.run(arguments["source"], feeds, constants=arguments["constants"])["y"] == 5
    with refused(Code.INVALID_ARGUMENT, "'w' is not an input"):
        run_by(named.handle, client, feeds)
    named.unload()


def test_user_cannot_find_anothers_unnamed_model(guarded, new_user, tmp_path):
    owner, other = new_user(), new_user()
    model = owner.load([unary("sin")])
    model.run(X)

    def all_that_is_shown(client, token):
        client.export_cache(tmp_path / "export")
        with pytest.raises(opserve.Error) as caught:
            client.model(model.handle[:-1])
        texts = [(tmp_path / "export").read_text(), command(guarded, "--token", token, "models")]
        return str(
            [*texts, caught.value, client.models(), client.cache_entries(), client.cache_stats()]
        )

    assert [x.name for x in other.models()] == ["net"]
    assert model.handle not in all_that_is_shown(other, USER)
    assert model.handle not in json.dumps(guarded.metrics())
    assert all_that_is_shown(guarded.client, ADMIN).count(model.handle) == 4
    assert owner.model(model.handle).run(X)["y"].shape == (4, 4)
    model.unload()


def test_users_command_profiles_a_file(guarded, tmp_path):
    path, trace = save_network(tmp_path / "model.onnx", 3), tmp_path / "trace.json"
    words = "--token", USER, "profile", path, "--shape=x=2,4", "--repeats=1", "--trace", trace
    assert "matmul" in command(guarded, *words).stdout


@through(Python, Command)
def test_name_of_the_repository_cannot_be_taken(start, tmp_path, kind):
    root = tmp_path / "models"
    for name in ("serving", "unloaded", "deleted"):
        save_scale(root, name, 2)
    server = start("--model-repository", root)
    for name in ("failed", "new"):
        save_scale(root, name, 2)
    (root / "failed/1/model.onnx").write_text("junk")
    shutil.rmtree(root / "deleted")
    save_scale(tmp_path, "other", 7)
    with connect(server) as triton, kind(server, tmp_path) as front:
        triton.unload_model("unloaded")
        with rejected(Code.INVALID_ARGUMENT):
            triton.load_model("failed")
        for name in ("serving", "unloaded", "deleted", "failed", "new"):
            with refused(Code.FAILED_PRECONDITION, f"'{name}'", "--model-repository"):
                front.load(tmp_path / "other/1", name)
        assert factor_of(triton, "serving") == 2
        triton.unload_model("deleted")
        front.load(tmp_path / "other/1", "deleted")
        assert factor_of(triton, "deleted") == 7


@pytest.mark.parametrize("loads", [True, False])
def test_folder_that_appears_takes_its_name_from_a_client(start, tmp_path, loads):
    (root := tmp_path / "models").mkdir()
    server = start("--model-repository", root)
    save_scale(tmp_path, "other", 7)
    server.client.load(tmp_path / "other/1", name="m")
    save_scale(root, "m", 2, config="version_policy { all {} }")
    with connect(server) as triton:
        assert [x.state for x in index_of(triton).values()] == ["UNAVAILABLE"]
        if loads:
            triton.load_model("m")
            assert factor_of(triton, "m") == 2
            return
        save_scale(root, "m", 3, version=2)
        onnx.save(onnx.ModelProto(), root / "m/2/model.onnx")
        with rejected(Code.INVALID_ARGUMENT):
            triton.load_model("m")
        assert factor_of(triton, "m", "1") == 2
        with rejected(Code.NOT_FOUND, "did not load"):
            factor_of(triton, "m")


@pytest.fixture
def hasty(start, tmp_path, points):
    flags = "--token-file", replace(tmp_path / "tokens", TOKENS), "--idle-model-seconds=1"
    return start(*flags, "--tuning=off", env=points.env, client_options={"token": ADMIN})


def wait_for_unloading(server):
    wait_until(lambda: all(x.name for x in server.client.models()))


@pytest.mark.parametrize("kind", CLIENTS)
def test_idle_model_is_unloaded_and_its_client_loads_it_again(hasty, kind):
    feeds = {"x": np.float32([[1]])}
    hasty.client.load(**times(3), name="named")
    with CLIENTS[kind](hasty.address, token=USER) as user:
        model, twin, once = (user.load(**times(x), reload=x < 4) for x in (2, 3, 4))
        wait_for_unloading(hasty)
        with refused(Code.NOT_FOUND, "--idle-model-seconds"):
            run_by(model.handle, hasty.client, feeds)
        with refused(Code.NOT_FOUND, "reload=False"):
            once.run(feeds)
        assert model.run(feeds)["y"] == 2
        assert twin.run(feeds | {"w": np.float32([[5]])})["y"] == 5
        wait_for_unloading(hasty)
        assert model.run(feeds)["y"] == 2
        hasty.client.model(model.handle).unload()
        with refused(Code.NOT_FOUND):
            model.run(feeds)
        twin.unload()
    assert [x.name for x in hasty.client.models()] == ["named"]


def test_model_is_not_idle_during_a_call(hasty, points):
    with opserve.Client(hasty.address, token=USER) as user, ThreadPoolExecutor() as pool:
        busy = user.load(**times(2))
        with points.pause("dispatch") as held:
            running = pool.submit(busy.run, {"x": np.float32([[1]])})
            held.wait()
            user.load(**times(3))
            wait_until(lambda: len(hasty.client.models()) < 2)
            assert [x.handle for x in hasty.client.models()] == [busy.handle]
        assert running.result()["y"] == 2


def test_expiry_looks_like_a_restart_only_to_a_client_that_names_no_holder(hasty):
    def instance():
        with grpc.insecure_channel(hasty.address) as channel:
            method = channel.unary_unary("/opserve.v1.OpserveService/ListModels")
            _, call = method.with_call(b"", metadata=bearer(USER))
        return dict(call.trailing_metadata())["opserve-instance"]

    first = instance()
    hasty.client.load(**times(2))
    wait_for_unloading(hasty)
    assert instance() == first
    request = message("LoadRequest", header={"graph": {"ops": [unary("relu")]}})
    raw_call(hasty.client, "Load", lambda: iter([request]))
    wait_for_unloading(hasty)
    assert instance() != first
