"""Loading, unloading and polling while the server serves."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.common import Code, noise, wait_until
from tests.support.kserve import (
    connect,
    factor_of,
    index_of,
    inputs_of,
    ready_versions,
    rejected,
    save_scale,
)

LATEST = "version_policy { latest { num_versions: 1 } }"
POLL = "--repository-poll-seconds=0.02"


@pytest.fixture
def root(tmp_path):
    save_scale(tmp_path / "models", "m", 1, config=LATEST, shape=(None, None))
    return tmp_path / "models"


@pytest.fixture
def serve(start, root):
    return lambda *flags, **options: start("--model-repository", str(root), *flags, **options)


def states(client):
    return {key: (entry.state, entry.reason) for key, entry in index_of(client).items()}


def test_index_load_and_unload(serve, root):
    server = serve()
    with connect(server) as client:
        save_scale(root, "later", 5)
        assert states(client) == {
            ("later", ""): ("UNAVAILABLE", "not loaded"),
            ("m", "1"): ("READY", ""),
        }
        client.load_model("later")
        client.unload_model("m")
        client.unload_model("m")
        assert states(client) == {
            ("later", "1"): ("READY", ""),
            ("m", "1"): ("UNAVAILABLE", "unloaded"),
        }
        assert (factor_of(client, "later"), client.is_model_ready("m")) == (5, False)
        server.client.model("later").unload()
        for name, factor in (("m", 1), ("later", 5)):
            client.load_model(name)
            assert factor_of(client, name) == factor
        loads = server.log().count("loaded model 'm/1'")
        client.load_model("m")
        assert server.log().count("loaded model 'm/1'") == loads


def test_names_stay_inside_the_repository(serve, root):
    save_scale(root.parent, "outside")
    save_scale(root, ".hidden")
    with connect(serve()) as client:
        for change in (client.load_model, client.unload_model):
            for name in ("../outside", str(root.parent / "outside"), "..", "m/1", "m\0"):
                with rejected(Code.INVALID_ARGUMENT, "model name"):
                    change(name)
            for name in ("", ".hidden", "n"):
                with rejected(Code.NOT_FOUND, "has no model"):
                    change(name)
        with rejected(Code.UNIMPLEMENTED, "file:1/model.onnx"):
            client.load_model("m", config="{}", files={"file:1/model.onnx": b""})
        with rejected(Code.INVALID_ARGUMENT, "parameter 'config'"):
            client.load_model("m", config="{")
        assert factor_of(client, "m") == 1


def test_bad_config_reads_the_same_each_time(serve):
    with connect(serve()) as client:
        for _ in range(20):  # Protobuf spaces its message at random.
            with rejected(Code.INVALID_ARGUMENT, "1:11 (offset 10): unexpected character: '?'"):
                client.load_model("m", config='{"input": é}')


def test_server_without_a_repository(server):
    with connect(server) as client, rejected(Code.NOT_FOUND, "no --model-repository"):
        client.load_model("m")


@pytest.mark.parametrize("tuning", ["background", "blocking"])
@pytest.mark.parametrize("point", ["plan", "repository-warm"])
def test_old_version_serves_until_the_new_one_is_warm(serve, root, points, tuning, point):
    server = serve("--tuning", tuning, env=points.env)
    with connect(server) as client, ThreadPoolExecutor() as pool:
        assert factor_of(client, "m") == 1
        save_scale(root, "m", 2, version=2, shape=(None, None))
        with points.pause(point) as held:
            loading = pool.submit(client.load_model, "m")
            held.wait()
            assert states(client) == {("m", "1"): ("READY", ""), ("m", "2"): ("LOADING", "")}
            assert (factor_of(client, "m"), client.is_model_ready("m", "2")) == (1, False)
        loading.result()
        built = server.client.cache_stats().plans.misses
        assert (factor_of(client, "m"), ready_versions(client, "m")) == (2, [2])
        assert server.client.cache_stats().plans.misses == built


def test_what_does_not_load_replaces_nothing(serve, root):
    with connect(serve()) as client:
        for broken in ("2/model.onnx", "1/model.onnx", "config.pbtxt"):
            shutil.rmtree(root / "m/2", ignore_errors=True)
            (root / "m" / broken).parent.mkdir(exist_ok=True)
            (root / "m" / broken).write_bytes(b"\x08\x08\x3a\xff")
            with rejected(Code.INVALID_ARGUMENT, broken.split("/")[-1]):
                client.load_model("m")
            assert (factor_of(client, "m"), ready_versions(client, "m")) == (1, [1])
            assert any(broken.split("/")[-1] in reason for _, reason in states(client).values())


def test_polling_follows_the_folder_and_loses_no_request(serve, root):
    server = serve(POLL)
    seen, done = [], threading.Event()
    with connect(server) as client, ThreadPoolExecutor() as pool:

        def keep_asking():
            while not done.wait(0.002):
                seen.append(factor_of(client, "m"))

        asking = pool.submit(keep_asking)
        try:
            save_scale(root, "m", 2, version=2)
            wait_until(lambda: 2 in seen and ready_versions(client, "m") == [2])
            save_scale(root, "m", 3, version=2)
            wait_until(lambda: 3 in seen)
            shutil.rmtree(root / "m/2")
            wait_until(lambda: seen[-1] == 1)
        finally:
            done.set()
        asking.result()

        client.unload_model("m")
        save_scale(root, "new", 4, config="max_batch_size: 2")
        wait_until(lambda: client.is_model_ready("new"))
        assert not client.is_model_ready("m")
        (root / "new/config.pbtxt").write_text("max_batch_size: 4")
        wait_until(lambda: client.get_model_config("new").config.max_batch_size == 4)
        client.infer("new", inputs_of(x=noise(4, 3)))
        shutil.rmtree(root / "new")
        wait_until(lambda: list(index_of(client)) == [("m", "1")])
    assert server.stop() == 0


def test_repository_that_cannot_be_read_unloads_nothing(serve, root):
    server = serve(POLL)
    root.rename(root.with_name("away"))
    wait_until(lambda: "the models stay as they are" in server.log())
    with connect(server) as client:
        assert factor_of(client, "m") == 1
