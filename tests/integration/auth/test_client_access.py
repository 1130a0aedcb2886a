"""Tokens, TLS and trace ids from the clients' side. The command stands for the C++ client."""

import asyncio
import json
import socket

import pytest

import opserve
from tests.support.access import (
    ADMIN,
    STRANGER,
    TOKENS,
    USER,
    make_certificates,
    replace,
    tls_flags,
)
from tests.support.common import Code, command, noise, refused, unary, wait_until
from tests.support.harness.server import Server
from tests.support.replicas import CLIENTS, Fleet, factor_of, times
from tests.support.valkey import make_certificate

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
TRACEPARENT = f"00-{TRACE_ID}-00f067aa0ba902b7-01"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = make_certificates(tmp_path_factory.mktemp("access"))
    (folder / "tokens").write_text(TOKENS)
    (folder / "token").write_bytes(f"\ufeff{ADMIN}\r\n".encode())
    return folder


@pytest.fixture(scope="module")
def guarded(folder):
    flags = [f"--token-file={folder}/tokens", f"--tls-client-ca-file={folder}/ca.crt"]
    flags += ["--log-format=json", "--log-level=debug", "--tuning=off"]
    with Server(folder / "cache", *tls_flags(folder), *flags) as server:
        yield server


@pytest.fixture
def good(folder):
    files = {"ca_file": "ca.crt", "cert_file": "client.crt", "key_file": "client.key"}
    return {option: folder / name for option, name in (files | {"token_file": "token"}).items()}


def flags_of(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value]


def test_arguments_flags_and_variables(guarded, good, monkeypatch):
    def check(**options):
        for connect in CLIENTS.values():
            with connect(guarded.address, **options) as client:
                assert factor_of(client.load(**times(2), name="m")) == 2
        command(guarded, *flags_of(options), "unload", "m")

    check(**good)
    check(**good | {"token_file": None, "token": ADMIN, "server_name": "localhost"})
    for name, value in good.items():
        monkeypatch.setenv(f"OPSERVE_CLIENT_{name.upper()}", str(value))
    check()
    monkeypatch.setenv("OPSERVE_SERVER", guarded.address)
    with opserve.Client(token=USER) as client, refused(Code.PERMISSION_DENIED):
        client.clear_cache()
    assert (
        "PERMISSION_DENIED" in command(guarded, "--token", USER, "cache", "clear", status=1).stderr
    )
    monkeypatch.setenv("OPSERVE_CLIENT_TLS", "maybe")
    with refused(Code.INVALID_ARGUMENT, "'maybe'"):
        opserve.Client()
    assert "'maybe'" in command(guarded, "devices", status=1).stderr


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"token_file": None}, Code.UNAUTHENTICATED),
        ({"token_file": None, "token": STRANGER}, Code.UNAUTHENTICATED),
        ({"token_file": None, "token": f"{STRANGER}\n{STRANGER}"}, Code.INVALID_ARGUMENT),
        ({"token": STRANGER}, Code.INVALID_ARGUMENT),
        ({"token_file": STRANGER}, Code.INVALID_ARGUMENT),
        ({"token_file": "tokens"}, Code.INVALID_ARGUMENT),
        ({"ca_file": "other-ca.crt"}, Code.UNAVAILABLE),
        ({"ca_file": "token"}, Code.INVALID_ARGUMENT),
        ({"ca_file": "absent"}, Code.INVALID_ARGUMENT),
        ({"server_name": "other.test"}, Code.UNAVAILABLE),
        ({"cert_file": "other-client.crt", "key_file": "other-client.key"}, Code.UNAVAILABLE),
        ({"cert_file": None, "key_file": None}, Code.UNAVAILABLE),
        ({"key_file": None}, Code.INVALID_ARGUMENT),
        ({"key_file": "client.crt"}, Code.INVALID_ARGUMENT),
    ],
)
def test_refusal_shows_no_token(guarded, folder, good, change, code, monkeypatch, capfd):
    monkeypatch.chdir(folder)
    run = command(guarded, *flags_of(good | change), "devices", status=1)
    assert code.name in run.stderr
    shown = run.stdout + run.stderr
    for connect in CLIENTS.values():
        with (
            pytest.raises(opserve.Error) as caught,
            connect(guarded.address, **good | change) as client,
        ):
            client.load([unary("relu")], constants={"x": noise(1 << 21)})
        assert caught.value.code == code, caught.value
        shown += repr(caught.value)
    shown += "".join(capfd.readouterr())
    assert not any(token in shown for token in (ADMIN, USER, STRANGER))


def test_health_needs_no_token(guarded, good):
    assert "SERVING" in command(guarded, *flags_of(good | {"token_file": None}), "health").stdout


@pytest.mark.parametrize("kind", CLIENTS)
def test_token_file_is_read_again_when_its_token_is_refused(guarded, good, tmp_path, kind):
    file = replace(tmp_path / "token", STRANGER)
    with CLIENTS[kind](guarded.address, **good | {"token_file": file}) as client:
        with refused(Code.UNAUTHENTICATED):
            client.devices()
        replace(file, USER)
        assert factor_of(client.load(**times(3))) == 3


def test_replicas_are_checked_against_their_name(folder, tmp_path, monkeypatch):
    make_certificate(folder, "fleet", "ca", "DNS:opserve.test")
    flags = (f"--tls-cert-file={folder}/fleet.crt", f"--tls-key-file={folder}/fleet.key")
    with Fleet(tmp_path, 2, *flags, f"--token-file={folder}/tokens") as fleet:
        found = [entry for host in fleet.hosts for entry in socket.getaddrinfo(host, None)]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
        options = {"ca_file": folder / "ca.crt", "token": USER}
        with opserve.Client(f"opserve.test:{fleet.port}", **options) as client:
            assert [x.serving for x in client.health()] == [True, True]
            assert factor_of(client.load(**times(2))) == 2
        with opserve.Client(f"other.test:{fleet.port}", **options) as client:
            assert [x.serving for x in client.health()] == [False, False]


def test_ids_reach_the_servers_log(guarded, good):
    async def call(client, request_id):
        with opserve.trace(request_id=request_id):
            await asyncio.sleep(0)
            await client.devices()

    async def call_from_tasks():
        async with opserve.AsyncClient(guarded.address, **good) as client:
            await asyncio.gather(call(client, "task-1"), call(client, "task-2"))

    with opserve.Client(guarded.address, **good) as client:
        with opserve.trace(traceparent=TRACEPARENT, request_id="blocking"):
            client.devices()
            asyncio.run(call_from_tasks())
        client.devices()
    marks = ["--traceparent", TRACEPARENT, "--request-id=command"]
    command(guarded, *flags_of(good), *marks, "devices")

    def traced():
        lines = [json.loads(line) for line in guarded.log().splitlines() if TRACE_ID in line]
        return sorted(line["request_id"] for line in lines)

    wait_until(lambda: "command" in traced())
    assert traced() == ["blocking", "command", "task-1", "task-2"]
    with refused(Code.INVALID_ARGUMENT, "x-request-id"), opserve.trace(request_id="a\nb"):
        pass
    assert "x-request-id" in command(guarded, "--request-id=a\nb", "devices", status=1).stderr
