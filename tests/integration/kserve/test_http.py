"""What the HTTP transport shares with gRPC, and what it refuses."""

import gzip
import json
import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import np_to_triton_dtype

from tests.support.access import ADMIN, STRANGER, TOKENS, USER, make_certificates, tls_flags
from tests.support.common import unary, wait_until
from tests.support.harness.server import Server
from tests.support.http_calls import call
from tests.support.kserve import save_scale
from tests.support.onnx_cases import ENDLESS_LOOP, save_text

HTTP = "--http-listen=127.0.0.1:0"
INFER = "/v2/models/scale/infer"
X = {"name": "x", "datatype": "FP32", "shape": [1, 3], "data": [1, 3, 2]}
REQUEST = {"inputs": [X], "outputs": [{"name": "y"}]}
ENDLESS = {
    "inputs": [X | {"shape": [3]}, {"name": "go", "datatype": "BOOL", "shape": [1], "data": [True]}]
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    save_scale(root, "scale")
    return f"--model-store={root}"


@pytest.fixture(scope="module")
def served(models, tmp_path_factory):
    limits = "--max-message-size=1MiB", "--stall-seconds=1"
    with Server(tmp_path_factory.mktemp("cache"), HTTP, models, *limits) as server:
        yield server
        assert infer(server).json["outputs"][0]["data"] == [2, 6, 4]
        assert server.stop() == 0


def infer(server, body=REQUEST, headers=None, **options):
    return call(server.http_address, "POST", INFER, body, headers, **options)


def send_raw(server, data):
    """Returns all that the server sends until it closes the connection."""
    host, port = server.http_address.split(":")
    with socket.create_connection((host, int(port)), timeout=30) as connection:
        connection.sendall(data)
        return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def head(*lines):
    return "\r\n".join([f"POST {INFER} HTTP/1.1", "Host: localhost", *lines, "", ""]).encode()


def test_http_is_off_unless_asked_for(untuned_server):
    assert untuned_server.http_address == ""


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int64", "uint64", "float32", "float64"]
)
def test_tensors_come_back_to_the_bit(served, dtype, binary, compression):
    served.client.load([unary("assign")], name="echo")
    x = np.random.default_rng(0).integers(0, 256, 960, np.uint8).view(dtype.replace("bool", "u1"))
    x = x > 127 if dtype == "bool" else np.nan_to_num(x)
    given = triton.InferInput("x", x.shape, np_to_triton_dtype(x.dtype))
    with triton.InferenceServerClient(served.http_address) as client:
        result = client.infer(
            "echo",
            [given.set_data_from_numpy(x, binary)],
            outputs=[triton.InferRequestedOutput("y", binary)],
            request_compression_algorithm=compression,
            response_compression_algorithm=compression,
        )
    assert result.as_numpy("y").tobytes() == x.tobytes()


def test_model_without_a_configuration_is_classified_by_row(served):
    rows = X | {"shape": [3000, 3], "data": [1, 3, 2, 5, 0, 0] * 1500}
    outputs = [{"name": "y", "parameters": {"classification": 1}}]
    (output,) = infer(served, {"inputs": [rows], "outputs": outputs}).json["outputs"]
    assert output["shape"] == [3000, 1]
    assert [text.split(":")[1] for text in output["data"][:2]] == ["1", "0"]


def test_cache_statistics_are_json(served):
    infer(served)
    reply = call(served.http_address, "GET", "/v2/autotune/stats")
    assert "scale" in [model["name"] for model in reply.json["models"]]


def test_health_is_on_the_metrics_port_too(served):
    for path in ("live", "ready"):
        assert call(served.metrics_address, "GET", f"/v2/health/{path}").json == {path: True}


@pytest.mark.parametrize(
    ("body", "headers", "status", "words"),
    [
        (b"[" * 200_000, {}, 400, "deep"),
        (b'{"inputs": [{"name": "\xff"}]}', {}, 400, "JSON"),
        ({"inputs": [X | {"shape": [1 << 40, 1 << 40]}]}, {}, 400, "x"),
        (b" " * (2 << 20), {}, 413, "--max-message-size"),
        (gzip.compress(b" " * (64 << 20)), {"Content-Encoding": "gzip"}, 413, "--max-message-size"),
        (REQUEST, {"grpc-timeout": "soon"}, 400, "grpc-timeout"),
        (REQUEST, {"Origin": "https://site.example"}, 403, "web pages"),
        (REQUEST, {"Origin": "null"}, 403, "web pages"),
        (REQUEST, {"Sec-Fetch-Site": "cross-site"}, 403, "web pages"),
        (REQUEST, {"Host": "rebound.example"}, 403, "rebound.example"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_request_is_refused_with_its_cause(served, body, headers, status, words):
    reply = infer(served, body, headers)
    assert (reply.status, words in reply.json["error"]) == (status, True), reply.body


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"\x16\x03\x01 not HTTP\r\n\r\n", b"400"),
        (head("Content-Length: 1", "Content-Length: 2"), b"400"),
        (head("X-Padding: " + "a" * 100_000), b"431"),
        (head(f"Content-Length: {1 << 40}"), b"413"),
        (head("Content-Length: 100") + b"{", b"408"),
        (head()[:30], b"408"),
    ],
    ids=["garbage", "two lengths", "long header", "announced size", "stalled body", "stalled head"],
)
def test_bad_framing_ends_the_connection(served, data, status):
    assert send_raw(served, data).split()[1] == status


def test_chunked_and_pipelined_requests_are_answered_in_order(served):
    def chunked(name):
        body = json.dumps(REQUEST | {"id": name}).encode()
        return b"".join(b"%x\r\n%s\r\n" % (len(x), x) for x in (body[:9], body[9:], b""))

    first = head("Transfer-Encoding: chunked") + chunked("first")
    second = head("Transfer-Encoding: chunked", "Connection: close") + chunked("second")
    answers = send_raw(served, first + second)
    assert answers.count(b"HTTP/1.1 200") == 2
    assert answers.index(b"first") < answers.index(b"second")


def test_deadline_stops_the_work(served, tmp_path):
    served.client.load(save_text(tmp_path / "loop", ENDLESS_LOOP), name="loop")
    path = "/v2/models/loop/infer"
    assert call(served.http_address, "POST", path, ENDLESS, {"grpc-timeout": "50m"}).status == 504


def test_tokens_and_roles_are_those_of_grpc(start, models, tmp_path):
    (tmp_path / "tokens").write_text(TOKENS)
    server = start(HTTP, models, "--token-file", tmp_path / "tokens")

    def status(token, path, body=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return call(server.http_address, "POST", path, body, headers).status

    assert [status(x, INFER, REQUEST) for x in ("", STRANGER, USER)] == [401, 401, 200]
    assert [status(x, "/v2/repository/models/scale/unload") for x in (USER, ADMIN)] == [403, 200]
    assert call(server.http_address, "GET", "/v2/health/live").status == 200
    assert not any(token in server.log() for token in (STRANGER, USER, ADMIN))


def test_mutual_tls_is_that_of_grpc(start, models, tmp_path):
    pki = make_certificates(tmp_path)
    server = start(HTTP, models, *tls_flags(pki), "--tls-client-ca-file", pki / "ca.crt")

    def context(identity):
        made = ssl.create_default_context(cafile=pki / "ca.crt")
        made.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if identity:
            made.load_cert_chain(pki / f"{identity}.crt", pki / f"{identity}.key")
        return made

    assert infer(server, tls=context("client")).status == 200
    for tls in (None, context(""), context("other-client")):
        with pytest.raises(OSError):
            infer(server, tls=tls)


def test_request_in_progress_is_answered_before_the_server_stops(start, models):
    server = start(HTTP, models)
    body = json.dumps(REQUEST).encode()
    host, port = server.http_address.split(":")
    with socket.create_connection((host, int(port)), timeout=30) as connection:
        connection.sendall(head(f"Content-Length: {len(body)}", "Expect: 100-continue"))
        assert b"100 Continue" in connection.recv(1000)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: "stopping" in server.log())
        connection.sendall(body)
        assert b"[2" in b"".join(iter(lambda: connection.recv(1 << 16), b""))
    assert server.process.wait(60) == 0


def test_many_clients_each_get_their_own_answer(served):
    def ask(number):
        reply = infer(served, {"inputs": [X | {"data": [number] * 3}], "outputs": [{"name": "y"}]})
        return reply.json["outputs"][0]["data"][0]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(ask, range(200))) == list(range(0, 400, 2))


def test_explicit_mode_loads_only_the_named_models(start, tmp_path):
    for name in "ab":
        save_scale(tmp_path / "models", name)
    flags = ["--model-store", tmp_path / "models", "--model-control-mode=explicit"]
    server = start(*flags, "--load-model=b", "--http-port=0", "--grpc-port=0", "--metrics-port=0")
    assert [model.name for model in server.client.models()] == ["b"]
    assert server.http_address.startswith("127.0.0.1:")
