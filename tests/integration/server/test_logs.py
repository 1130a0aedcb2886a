"""JSON logs, request ids and trace ids."""

import json
import os
import random
import re
from datetime import UTC, datetime

import grpc
import pytest

from tests.support.access import connect, make_certificates, status_of, tls_flags
from tests.support.common import Code, refused, unary, wait_until
from tests.support.harness.server import Server

LIST = "/opserve.v1.OpserveService/ListModels"
TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def lines_of(server, **fields):
    lines = map(json.loads, server.log().splitlines())
    return [line for line in lines if fields.items() <= line.items()]


@pytest.fixture(scope="module")
def logging(tmp_path_factory):
    cache = tmp_path_factory.mktemp("logs") / os.fsdecode(b'not "UTF-8" \xff\n')
    with Server(cache, "--log-format=json", "--log-level=debug") as server:
        yield server
        assert server.stop() == 0
        assert lines_of(server)[-1]["message"] == "stopped"


def call(server, path=LIST, **metadata):
    """Returns the request id that came back."""
    pairs = [(key.replace("_", "-"), value) for key, value in metadata.items()]
    with connect(server.address) as channel:
        try:
            _, outcome = channel.unary_unary(path).with_call(b"", metadata=pairs)
        except grpc.RpcError as error:
            outcome = error
    return dict(outcome.trailing_metadata())["x-request-id"]


@pytest.mark.parametrize(
    ("path", "code"),
    [
        (LIST, "OK"),
        ("/opserve.v1.OpserveService/Run", "INVALID_ARGUMENT"),
        ("/inference.GRPCInferenceService/ServerMetadata", "OK"),
    ],
)
def test_call_is_logged_with_the_callers_ids(logging, path, code):
    mine = f'my "id" \\ {path}'
    assert call(logging, path, x_request_id=mine, traceparent=f"00-{TRACE}-{PARENT}-00") == mine
    (line,) = lines_of(logging, request_id=mine)
    assert (line["trace_id"], line["parent_id"]) == (TRACE, PARENT)
    assert (line["method"], line["code"], line["level"]) == (path.split("/")[2], code, "debug")
    assert "127.0.0.1" in line["peer"] and 0 < line["seconds"] < 60
    assert abs((datetime.now(UTC) - datetime.fromisoformat(line["time"])).total_seconds()) < 600


def test_missing_or_unfit_request_id_is_replaced(logging):
    ids = [call(logging), call(logging), call(logging, x_request_id="x" * 129)]
    assert len(set(ids)) == 3
    for each in ids:
        assert re.fullmatch("[0-9a-f]{16}", each)
        assert len(lines_of(logging, request_id=each)) == 1


@pytest.mark.parametrize(
    ("header", "valid"),
    [
        (f"01-{TRACE}-{PARENT}-00-more", True),
        (f"00-{TRACE}-{PARENT}-00-more", False),
        (f"01-{TRACE}-{PARENT}-000", False),
        (f"ff-{TRACE}-{PARENT}-00", False),
        (f"00-{TRACE.upper()}-{PARENT}-00", False),
        (f"00-{'0' * 32}-{PARENT}-00", False),
        (f"00-{TRACE}-{'0' * 16}-00", False),
        (f"00-{TRACE}-{PARENT}", False),
        ("nonsense", False),
    ],
)
def test_only_a_valid_traceparent_counts(logging, header, valid):
    (line,) = lines_of(logging, request_id=call(logging, traceparent=header), code="OK")
    assert line.get("trace_id") == (TRACE if valid else None)


def test_sampled_call_is_logged_by_default_also_as_text(start):
    server = start()
    quiet, sampled = (call(server, traceparent=f"00-{TRACE}-{PARENT}-0{flag}") for flag in "23")
    assert quiet not in server.log()
    assert f"ListModels {sampled} of trace {TRACE} from " in server.log()


def test_any_name_stays_text_and_a_calls_lines_share_its_id(logging):
    draw = random.Random(0)
    for _ in range(30):
        name = "".join(draw.choices('"\\\n\r\t\0{}%模😀\u2028\x7fa', k=8))
        with refused(Code.NOT_FOUND):
            logging.client.run([unary(name)], {})
    assert len(lines_of(logging, method="Run", code="NOT_FOUND")) == 30
    logging.client.load([unary("relu")], name='"模型" {}')
    loaded, ended = lines_of(logging, method="Load")
    assert "模型" in loaded["message"] and loaded["request_id"] == ended["request_id"]


def test_grpcs_own_messages_and_a_failed_start_are_json_too(start, tmp_path):
    flags = "--log-format=json", *tls_flags(make_certificates(tmp_path))
    server = start(*flags, env={"GRPC_VERBOSITY": "info"})
    with connect(server.address) as plain:
        assert status_of(plain, LIST) == Code.UNAVAILABLE
    wait_until(lambda: any("andshake failed" in line["message"] for line in lines_of(server)))
    with pytest.raises(RuntimeError) as caught:
        start(*flags, "--listen", server.address)
    *_, last = map(json.loads, str(caught.value).splitlines()[1:])
    assert last["level"] == "critical" and "cannot listen" in last["message"]
