"""Bearer tokens and their roles, on every method of every service."""

import json
import queue
import socket

import pytest
import tritonclient.grpc as triton
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc
from tritonclient.utils import InferenceServerException

import opserve
from tests.support.access import (
    ADMIN,
    FEEDS,
    STRANGER,
    TOKENS,
    USER,
    bearer,
    connect,
    is_serving,
    replace,
    status_of,
    triton_inputs,
)
from tests.support.common import Code, refused, unary, wait_until
from tests.support.harness.server import Server

LIST = "/opserve.v1.OpserveService/ListModels"
CLEAR = "/opserve.v1.TuningService/ClearCache"
OPEN = {"ServerLive", "ServerReady"}
ADMINS_ONLY = {"AddRule", "RemoveRule", "PruneCache", "ClearCache", "ImportCache"}
ADMINS_ONLY |= {"RepositoryModelLoad", "RepositoryModelUnload"}
ADMINS_ONLY |= {"SystemSharedMemoryRegister", "SystemSharedMemoryUnregister"}


def assert_no_token(text):
    for token in (USER, ADMIN, STRANGER):
        assert token[:-4] not in text


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokens")
    flags = "--token-file", replace(folder / "tokens", TOKENS), "--log-level=debug"
    with Server(folder / "cache", *flags, client_options={"token": ADMIN}) as server:
        yield server
        assert_no_token(server.log() + json.dumps(server.metrics()))


@pytest.fixture
def user(guarded):
    with opserve.Client(guarded.address, token=USER) as client:
        yield client


def served_methods(channel):
    """From reflection, so that a new method cannot be overlooked."""

    def ask(**request):
        requests = iter([reflection_pb2.ServerReflectionRequest(**request)])
        return next(
            reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(requests)
        )

    for service in ask(list_services="").list_services_response.service:
        if not service.name.startswith("grpc."):
            files = ask(file_containing_symbol=service.name).file_descriptor_response
            (found,) = FileDescriptorProto.FromString(files.file_descriptor_proto[0]).service
            yield from ((f"/{service.name}/{x.name}", x.name) for x in found.method)


def test_every_method_checks_token_and_role(guarded):
    refusals = {Code.UNAUTHENTICATED, Code.PERMISSION_DENIED}
    with connect(guarded.address) as channel:
        assert is_serving(channel)
        methods = list(served_methods(channel))
        assert OPEN | ADMINS_ONLY | {"Run", "Bench", "ModelInfer"} <= {name for _, name in methods}
        for path, name in methods:
            codes = [status_of(channel, path, bearer(x)) for x in (None, STRANGER, USER, ADMIN)]
            expected = [None if name in OPEN else Code.UNAUTHENTICATED] * 2
            expected += [Code.PERMISSION_DENIED if name in ADMINS_ONLY else None, None]
            assert [code if code in refusals else None for code in codes] == expected, path


@pytest.mark.parametrize(
    ("header", "code"),
    [
        (f"bearer {USER}", Code.OK),
        (f"BEARER   {USER}", Code.OK),
        (USER, Code.UNAUTHENTICATED),
        (f"Basic {USER}", Code.UNAUTHENTICATED),
        (f"Bearer {USER[:-1]}", Code.UNAUTHENTICATED),
        (f"Bearer {USER}0", Code.UNAUTHENTICATED),
        (f"Bearer {USER.upper()}", Code.UNAUTHENTICATED),
        (f"Bearer user {USER}", Code.UNAUTHENTICATED),
        ("Bearer ", Code.UNAUTHENTICATED),
    ],
)
def test_only_the_whole_token_passes(guarded, header, code):
    with connect(guarded.address) as channel:
        assert status_of(channel, LIST, [("authorization", header)]) == code


def test_user_runs_tunes_and_undoes_a_nameless_load(user):
    assert user.run([unary("relu")], FEEDS)["y"].tolist() == [0, 2]
    model = user.load([unary("abs")])
    model.tune(FEEDS)
    assert model.run(FEEDS)["y"].tolist() == [1, 2]
    assert user.cache_stats().size == 0
    model.unload()
    assert model.handle not in [each.handle for each in user.models()]


def test_user_cannot_change_a_named_model(guarded, user):
    ops = [unary("square")]
    named = guarded.client.load(ops, name="kept")
    for name in ("kept", "new"):
        with refused(Code.PERMISSION_DENIED, "admin"):
            user.load([unary("relu")], name=name)
    for reference in ("kept", named.handle):
        with refused(Code.PERMISSION_DENIED, "admin"):
            user.model(reference).unload()
    twin = user.load(ops)
    assert twin.handle == named.handle
    twin.unload()
    with refused(Code.PERMISSION_DENIED, "admin"):
        twin.unload()
    assert user.model("kept").run(FEEDS)["y"].tolist() == [1, 4]
    named.unload()
    assert "(user token of line 2) ended PERMISSION_DENIED" in guarded.log()
    assert "(admin token of line 3) ended OK" in guarded.log()


def test_users_load_leaves_a_named_models_defaults(guarded, user):
    ops = [unary("tanh")]
    named = guarded.client.load(ops, name="steady")
    twin = user.load(ops, backend="ONEDNN")
    assert twin.run(FEEDS).fallbacks
    assert not user.model("steady").run(FEEDS).fallbacks
    twin.unload()
    named.unload()


def test_tritonclient_with_tokens(guarded):
    model = guarded.client.load([unary("relu")], name="relu")
    with triton.InferenceServerClient(guarded.address) as client:
        assert client.is_server_live() and client.is_server_ready()
        with pytest.raises(InferenceServerException, match="UNAUTHENTICATED"):
            client.infer("relu", triton_inputs(), headers=dict(bearer(STRANGER)))
        with pytest.raises(InferenceServerException, match="PERMISSION_DENIED"):
            client.unload_model("relu", headers=dict(bearer(USER)))
        result = client.infer("relu", triton_inputs(), headers=dict(bearer(USER)))
    assert result.as_numpy("y").tolist() == [0, 2]
    model.unload()


def test_tokens_rotate_and_a_broken_file_changes_nothing(start, tmp_path):
    path = replace(tmp_path / "tokens", TOKENS)
    server = start("--token-file", path, "--log-level=debug")
    in_force = 'opserve_credentials_in_force{kind="tokens"}'
    with connect(server.address) as channel:
        replace(path, f"admin {USER}\n{STRANGER}\n")
        wait_until(lambda: "line 2: expected two words" in server.log())
        assert server.metrics()[in_force] == 0
        assert status_of(channel, CLEAR, bearer(ADMIN)) == Code.OK
        assert status_of(channel, CLEAR, bearer(USER)) == Code.PERMISSION_DENIED
        replace(path, f"admin {USER}\n")
        wait_until(lambda: server.metrics()[in_force])
        assert status_of(channel, CLEAR, bearer(USER)) == Code.OK
        assert status_of(channel, LIST, bearer(ADMIN)) == Code.UNAUTHENTICATED
    assert_no_token(server.log())


def test_removed_token_stops_working_within_a_stream(start, tmp_path):
    path = replace(tmp_path / "tokens", TOKENS)
    server = start("--token-file", path, client_options={"token": ADMIN})
    server.client.load([unary("relu")], name="relu")
    answers = queue.Queue()
    with triton.InferenceServerClient(server.address) as client:
        client.start_stream(lambda result, error: answers.put(error), headers=dict(bearer(USER)))
        client.async_stream_infer("relu", triton_inputs())
        assert answers.get(timeout=60) is None
        replace(path, f"admin {ADMIN}")
        wait_until(lambda: "tokens in force: 0 user" in server.log())
        client.async_stream_infer("relu", triton_inputs())
        assert "not in this server's --token-file" in str(answers.get(timeout=60))


def test_token_file_as_people_type_it(start, tmp_path):
    text = f"\ufeff\r\n  User\t{USER}  # the app\r\n#admin {STRANGER}\rADMIN   {ADMIN}"
    server = start("--token-file", replace(tmp_path / "tokens", text))
    with connect(server.address) as channel:
        codes = [status_of(channel, CLEAR, bearer(token)) for token in (USER, STRANGER, ADMIN)]
    assert codes == [Code.PERMISSION_DENIED, Code.UNAUTHENTICATED, Code.OK]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# nobody yet\n", "holds no token"),
        (f"\n{USER} user\n", "line 2: the first word must be the role"),
        (f"user {USER} {ADMIN}", "line 1: expected two words, ROLE TOKEN, and found 3"),
        (f'user "{USER}"', "line 1: character 1 of the token"),
        (f"user {USER}#note", "line 1: character 24 of the token"),
        ("admin secret", "line 1: the token has fewer than 16"),
        (f"user {USER}\r\nadmin {USER}", "line 2: the token is on line 1 already"),
        (TOKENS.encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_token_file_stops_the_start(start, tmp_path, content, cause):
    with pytest.raises(RuntimeError, match=f"--token-file .*{cause}") as caught:
        start("--token-file", replace(tmp_path / "tokens", content))
    assert_no_token(str(caught.value))


def test_missing_token_file_does_not_open_the_server(start, tmp_path):
    for path, cause in (("", "is empty"), (tmp_path / "none", "No such"), (tmp_path, "directory")):
        with pytest.raises(RuntimeError, match=f"--token-file.*{cause}"):
            start("--token-file", path)


def test_grpcs_own_tracing_shows_no_token(start, tmp_path):
    flags = "--token-file", replace(tmp_path / "tokens", TOKENS), "--log-level=debug"
    env = {"GRPC_TRACE": "http,chttp2_hpack_parser,api", "GRPC_VERBOSITY": "debug"}
    server = start(*flags, env=env, client_options={"token": ADMIN})
    assert server.client.models() == []
    assert "withheld" in server.log()
    assert_no_token(server.log())


@pytest.mark.parametrize(
    ("host", "with_tokens", "warns"),
    [
        ("0.0.0.0", False, True),
        ("[::]", False, True),
        ("0.0.0.0", True, False),
        ("127.0.0.1", False, False),
    ],
)
def test_listening_beyond_loopback_unguarded_warns(start, tmp_path, host, with_tokens, warns):
    flags = ["--token-file", replace(tmp_path / "tokens", TOKENS)] if with_tokens else []
    # The warning comes first. The port is taken, so the test never opens one to the network.
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(RuntimeError, match="cannot listen") as caught,
    ):
        start("--listen", f"{host}:{taken.getsockname()[1]}", *flags)
    assert ("[warning] --listen" in str(caught.value)) == warns
