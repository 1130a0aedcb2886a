"""TLS and mutual TLS, on our own service and on KServe's."""

import shutil
import subprocess
import time

import pytest
import tritonclient.grpc as triton

from tests.support.access import (
    ADMIN,
    TOKENS,
    bearer,
    connect,
    health_address,
    is_serving,
    make_certificates,
    replace,
    status_of,
    tls_flags,
    triton_inputs,
)
from tests.support.common import Code, unary, wait_until

OURS = "/opserve.v1.OpserveService/ListModels"
KSERVE = "/inference.GRPCInferenceService/ServerMetadata"


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("pki"))


def outcome(server, *where, metadata=(), **identity):
    """What both services answer."""
    with connect(server.address, *where, **identity) as channel:
        (code,) = {status_of(channel, path, metadata) for path in (OURS, KSERVE)}
    return code


def test_tls_serves_only_those_who_speak_it_and_trust_it(start, pki):
    server = start(*tls_flags(pki), "--health-listen=127.0.0.1:0")
    assert outcome(server, pki) == Code.OK
    assert outcome(server, pki, ca="other-ca") == Code.UNAVAILABLE
    assert outcome(server) == Code.UNAVAILABLE
    with connect(health_address(server)) as probe:
        assert is_serving(probe)
        assert {status_of(probe, path) for path in (OURS, KSERVE)} == {Code.UNIMPLEMENTED}
    days = (server.metrics()["opserve_certificate_expiry_timestamp_seconds"] - time.time()) / 86400
    assert days == pytest.approx(30, abs=0.1)


def test_mutual_tls_wants_a_certificate_from_its_authority(start, pki):
    files = {"ca_file": pki / "ca.crt", "cert_file": pki / "client.crt"}
    files["key_file"] = pki / "client.key"
    server = start(*tls_flags(pki), "--tls-client-ca-file", pki / "ca.crt", client_options=files)
    assert outcome(server, pki) == Code.UNAVAILABLE
    assert outcome(server, pki, identity="other-client") == Code.UNAVAILABLE
    assert outcome(server, pki, identity="client") == Code.OK

    server.client.load([unary("relu")], name="relu")
    assert "(certificate 'CN=client') ended OK" in server.log()
    with triton.InferenceServerClient(
        server.address,
        ssl=True,
        root_certificates=files["ca_file"],
        private_key=files["key_file"],
        certificate_chain=files["cert_file"],
    ) as client:
        assert client.infer("relu", triton_inputs()).as_numpy("y").tolist() == [0, 2]


def test_certificate_and_token_are_both_needed(start, pki, tmp_path):
    tokens = replace(tmp_path / "tokens", TOKENS)
    server = start(*tls_flags(pki), "--tls-client-ca-file", pki / "ca.crt", "--token-file", tokens)
    assert outcome(server, pki, identity="client") == Code.UNAUTHENTICATED
    assert outcome(server, pki, metadata=bearer(ADMIN)) == Code.UNAVAILABLE
    assert outcome(server, pki, identity="client", metadata=bearer(ADMIN)) == Code.OK


def test_certificates_rotate_only_as_a_whole(start, pki, tmp_path):
    live = shutil.copytree(pki, tmp_path / "live")
    server = start(*tls_flags(live), "--tls-client-ca-file", live / "ca.crt")
    with connect(server.address, pki, identity="client") as earlier:
        assert status_of(earlier, OURS) == Code.OK
        for name in ("server.crt", "ca.crt"):
            replace(live / name, (pki / f"other-{name}").read_bytes())
        wait_until(lambda: "is not the key of" in server.log())
        assert outcome(server, pki, identity="client") == Code.OK
        replace(live / "server.key", (pki / "other-server.key").read_bytes())
        wait_until(lambda: server.metrics()['opserve_credentials_in_force{kind="tls"}'])
        assert outcome(server, pki, ca="other-ca", identity="other-client") == Code.OK
        assert outcome(server, pki, ca="other-ca", identity="client") == Code.UNAVAILABLE
        assert status_of(earlier, OURS) == Code.OK


def test_pem_files_from_windows_work(start, pki, tmp_path):
    for name in ("server.crt", "server.key", "ca.crt"):
        text = (pki / name).read_text().replace("\n", "\r\n")
        replace(tmp_path / name, "\ufeff" + text)
    server = start(*tls_flags(tmp_path), "--tls-client-ca-file", tmp_path / "ca.crt")
    assert outcome(server, pki, identity="client") == Code.OK


def test_bad_files_stop_the_start(start, pki, tmp_path):
    command = ["openssl", "pkey", "-in", pki / "server.key", "-aes128", "-passout", "pass:word"]
    locked = replace(tmp_path / "locked", subprocess.check_output(command))
    chain = (pki / "server.crt").read_text()
    cut = replace(tmp_path / "cut", chain + chain[:200])
    good = {"cert": pki / "server.crt", "key": pki / "server.key"}
    for files, cause in (
        ({"cert": good["cert"]}, "--tls-cert-file requires --tls-key-file"),
        ({"key": good["key"]}, "--tls-key-file requires --tls-cert-file"),
        ({"client-ca": pki / "ca.crt"}, "--tls-client-ca-file requires --tls-cert-file"),
        (good | {"cert": tmp_path / "none"}, "--tls-cert-file .*No such file"),
        (good | {"cert": good["key"]}, "--tls-cert-file .*holds no PEM certificate"),
        (good | {"cert": cut}, "--tls-cert-file .*certificate 2 is damaged"),
        (good | {"key": locked}, "--tls-key-file .*no unencrypted PEM private key"),
        (good | {"key": pki / "client.key"}, "--tls-key-file .*is not the key of"),
        (good | {"client-ca": good["key"]}, "--tls-client-ca-file .*holds no PEM certificate"),
        (good | {"client-ca": ""}, "--tls-client-ca-file: the path is empty"),
    ):
        with pytest.raises(RuntimeError, match=cause):
            start(*(word for name, path in files.items() for word in (f"--tls-{name}-file", path)))
