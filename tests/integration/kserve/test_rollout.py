"""A repository with a model that does not load stops the start, or keeps the server unready."""

import shutil

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import opserve
from tests.support import access
from tests.support.common import Code, command, command_json, refused, wait_until
from tests.support.kserve import connect, factor_of, ready_versions, rejected, save_scale

GO_ON = "--exit-on-error=false", "--health-listen=127.0.0.1:0"


def spoil(root, name, version=1):
    (root / name / str(version)).mkdir(parents=True, exist_ok=True)
    (root / name / str(version) / "model.onnx").write_text("junk")


@pytest.fixture
def root(tmp_path):
    save_scale(tmp_path / "models", "good")
    return tmp_path / "models"


@pytest.fixture
def serve(start, root):
    return lambda *flags, **options: start("--model-repository", root, *flags, **options)


def readiness(server):
    """The distinct answers of KServe, and of gRPC's health on both ports."""
    with connect(server) as triton:
        assert triton.is_server_live()
        answers = {triton.is_server_ready()}
    for address in (server.address, access.health_address(server)):
        with access.connect(address) as channel:
            for service in ("", "inference.GRPCInferenceService"):
                request = health_pb2.HealthCheckRequest(service=service)
                status = health_pb2_grpc.HealthStub(channel).Check(request, timeout=30).status
                answers.add(status == health_pb2.HealthCheckResponse.SERVING)
    return answers


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("1/model.onnx", "junk", "is not an ONNX model"),
        ("config.pbtxt", "\ndynamic_batchng {}", "line 2: .*did you mean 'dynamic_batching'"),
        ("config.pbtxt", 'max_batch_size: 2\ninput { name: "x" dims: [5] }', r"line 2: .*\[-1,4\]"),
    ],
)
def test_model_that_does_not_load_stops_the_start(serve, root, file, text, cause):
    for version in (1, 2):
        save_scale(root, "m", 2, version, "version_policy { all {} }", shape=(None, 4))
    (root / "m" / file).write_text(text)
    with pytest.raises(RuntimeError, match=rf"(?s){cause}.*do not load: 'm.*--exit-on-error"):
        serve()


@pytest.mark.parametrize("flag", ["--exit-on-error", "--strict-readiness"])
def test_flags_take_true_or_false(serve, flag):
    assert serve(flag, "True").client.health()[0].serving
    with pytest.raises(RuntimeError, match=f"{flag}.*maybe"):
        serve(f"{flag}=maybe")


@pytest.mark.parametrize("cure", ["poll", "load", "delete", "unload", "command"])
def test_server_is_unready_until_the_model_is_mended(serve, root, cure):
    spoil(root, "m")
    server = serve(*GO_ON, f"--repository-poll-seconds={0.02 * (cure in ('poll', 'delete'))}")
    assert readiness(server) == {False}
    with connect(server) as triton:
        assert factor_of(triton, "good") == 2
        if cure in ("poll", "load"):
            save_scale(root, "m")
        {
            "poll": lambda: wait_until(lambda: readiness(server) == {True}),
            "load": lambda: triton.load_model("m"),
            "delete": lambda: (shutil.rmtree(root / "m"), wait_until(triton.is_server_ready)),
            "unload": lambda: triton.unload_model("m"),
            "command": lambda: command(server, "unload", "m"),
        }[cure]()
    wait_until(lambda: readiness(server) == {True} and not server.client.model_failures())


def test_clients_show_failures_of_an_unready_server(serve, root):
    spoil(root, "m", 3)
    save_scale(root, "typo", config="max_batch: 1")
    server = serve(*GO_ON)
    with opserve.Client(server.address, retry_seconds=5) as client:
        assert [x.name for x in client.models()] == ["good"]
        failures = client.model_failures()
        with refused(Code.NOT_FOUND, "did not load", "max_batch_size"):
            client.model("typo")
    assert [(x.name, x.version) for x in failures] == [("m", 3), ("typo", None)]
    assert command_json(server, "models")["failures"] == [vars(x) for x in failures]
    table = command(server, "--retry-seconds=5", "models").stdout
    assert all(x.reason in table for x in failures)


def test_without_strict_readiness_the_server_is_ready(serve, root):
    spoil(root, "m")
    assert readiness(serve(*GO_ON, env={"OPSERVE_STRICT_READINESS": "false"})) == {True}


def test_only_a_model_that_should_serve_and_does_not_counts(serve, root):
    (root / "good/config.pbtxt").write_text("version_policy { all {} }")
    server = serve("--health-listen=127.0.0.1:0")
    with connect(server) as triton:
        for version in (2, 1):
            spoil(root, "good", version)
            with rejected(Code.INVALID_ARGUMENT):
                triton.load_model("good")
            assert (factor_of(triton, "good"), readiness(server)) == (2, {True})
        assert [x.version for x in server.client.model_failures()] == [1, 2]
        triton.unload_model("good")
        assert readiness(server) == {True}
        spoil(root, "new")
        with rejected(Code.INVALID_ARGUMENT):
            triton.load_model("new")
        assert readiness(server) == {False}


def test_mending_does_not_make_a_stopping_server_ready(serve, root):
    spoil(root, "m")
    server = serve(*GO_ON, "--unready-seconds=60")
    server.process.terminate()
    wait_until(lambda: "stopping on signal" in server.log())
    command(server, "unload", "m")
    assert readiness(server) == {False}


def test_version_folder_with_a_leading_zero_is_ignored(serve, root):
    for factor, version in enumerate(("0", "1", "01", "02")):
        save_scale(root, "m", factor, version, "version_policy { all {} }")
    with connect(serve()) as triton:
        assert (factor_of(triton, "m"), ready_versions(triton, "m")) == (1, [0, 1])
