"""One list of calls goes to the real Triton and to opserve, whose answers must agree."""

import gzip
import json
import re
import zlib

import grpc
import numpy as np
import pytest
from google.protobuf import json_format
from tritonclient.grpc import service_pb2, service_pb2_grpc

from tests.integration.kserve.real_triton import triton, write_repository
from tests.support.common import ROOT
from tests.support.harness.server import Server
from tests.support.http_calls import HEADER_LENGTH, call, with_binary

X = {"name": "x", "datatype": "FP32", "shape": [2, 3], "data": [1.5, -2, 3, 0.25, 8, 1]}
N = {"name": "n", "datatype": "INT8", "shape": [2, 2], "data": [1, -2, 127, 0]}
RAW = np.float32(X["data"]).tobytes() + np.int8(N["data"]).tobytes()
INFER = "/v2/models/twice/infer"


def request(x=None, n=None, **fields):
    return {"inputs": [X | (x or {}), N | (n or {})], **fields}


def binary(sizes=(24, 4), data=RAW, **fields):
    inputs = [
        {key: x[key] for key in ("name", "datatype", "shape")}
        | {"parameters": {"binary_data_size": size}}
        for x, size in zip((X, N), sizes, strict=True)
    ]
    return with_binary({"inputs": inputs, **fields}, data)


def output(name, **parameters):
    return {"name": name, "parameters": parameters}


GOOD = json.dumps(request()).encode()
MISSING = {"name": "nowhere", "datatype": "FP32", "shape": [1], "data": [1]}
HTTP = {
    "live": ("GET", "/v2/health/live"),
    "ready": ("GET", "/v2/health/ready"),
    "model ready": ("GET", "/v2/models/twice/ready"),
    "latest version ready": ("GET", "/v2/models/twice/versions/2/ready"),
    "older version ready": ("GET", "/v2/models/twice/versions/1/ready"),
    "unknown model ready": ("GET", "/v2/models/thrice/ready"),
    "server metadata": ("GET", "/v2"),
    "metadata": ("GET", "/v2/models/twice"),
    "metadata of a version": ("GET", "/v2/models/twice/versions/2"),
    "metadata of an unknown model": ("GET", "/v2/models/thrice"),
    "configuration": ("GET", "/v2/models/twice/config"),
    "configuration of an unknown model": ("GET", "/v2/models/thrice/config"),
    "statistics": ("GET", "/v2/models/twice/stats"),
    "all statistics": ("GET", "/v2/models/stats"),
    "statistics of an unknown model": ("GET", "/v2/models/thrice/stats"),
    "index": ("POST", "/v2/repository/index", {"ready": True}),
    "load": ("POST", "/v2/repository/models/twice/load"),
    "load of an unknown model": ("POST", "/v2/repository/models/thrice/load"),
    "unload of an unknown model": ("POST", "/v2/repository/models/thrice/unload"),
    "regions": ("GET", "/v2/systemsharedmemory/status"),
    "unknown region": ("GET", "/v2/systemsharedmemory/region/none/status"),
    "unregister": ("POST", "/v2/systemsharedmemory/unregister"),
    "CUDA regions": ("GET", "/v2/cudasharedmemory/status"),
    "unknown path": ("GET", "/v1/models"),
    "wrong method": ("GET", INFER),
    "infer": ("POST", INFER, request(id="mine")),
    "infer on a version": ("POST", "/v2/models/twice/versions/2/infer", request()),
    "nested data": ("POST", INFER, request({"data": [[1, 2, 3], [4, 5, 6]]})),
    "NaN": ("POST", INFER, request({"data": [float("nan")] * 6}, outputs=[output("m")])),
    "one output": ("POST", INFER, request(outputs=[{"name": "m"}])),
    "classification": ("POST", INFER, request(outputs=[output("y", classification=2)])),
    "binary classification": (
        "POST",
        INFER,
        request(outputs=[output("y", classification=2, binary_data=True)]),
    ),
    "binary inputs": ("POST", INFER, *binary()),
    "binary outputs": ("POST", INFER, *binary(parameters={"binary_data_output": True})),
    "one binary output": (
        "POST",
        INFER,
        request(outputs=[output("y", binary_data=True), output("m")]),
    ),
    "gzip": ("POST", INFER, gzip.compress(GOOD), {"Content-Encoding": "gzip"}),
    "deflate": ("POST", INFER, zlib.compress(GOOD), {"Content-Encoding": "deflate"}),
    "gzip answer": ("POST", INFER, GOOD, {"Accept-Encoding": "gzip"}),
    "deflate answer": ("POST", INFER, GOOD, {"Accept-Encoding": "gzip;q=0.5, deflate"}),
    "damaged gzip": ("POST", INFER, GOOD, {"Content-Encoding": "gzip"}),
    "unknown encoding": ("POST", INFER, GOOD, {"Content-Encoding": "br"}),
    "infer on an unknown model": ("POST", "/v2/models/thrice/infer", request()),
    "infer on an older version": ("POST", "/v2/models/twice/versions/1/infer", request()),
    "not JSON": ("POST", INFER, GOOD[:-5]),
    "no inputs": ("POST", INFER, {}),
    "missing input": ("POST", INFER, {"inputs": [X]}),
    "unknown input": ("POST", INFER, {"inputs": [X, N, MISSING]}),
    "input twice": ("POST", INFER, {"inputs": [X, N, N]}),
    "unknown output": ("POST", INFER, request(outputs=[{"name": "z"}])),
    "wrong datatype": ("POST", INFER, request({"datatype": "FP64"})),
    "unknown datatype": ("POST", INFER, request({"datatype": "FLOAT"})),
    "wrong shape": ("POST", INFER, request({"shape": [3, 2]})),
    "negative size": ("POST", INFER, request({"shape": [-2, 3]})),
    "too many rows": (
        "POST",
        INFER,
        request({"shape": [5, 3], "data": [1] * 15}, {"shape": [5, 2], "data": [1] * 10}),
    ),
    "unequal rows": ("POST", INFER, request({"shape": [1, 3], "data": [1] * 3})),
    "too little data": ("POST", INFER, request({"data": [1] * 5})),
    "too much data": ("POST", INFER, request({"data": [1] * 7})),
    "text as data": ("POST", INFER, request({"data": ["1"] * 6})),
    "fraction as an integer": ("POST", INFER, request(n={"data": [1.5] * 4})),
    "integer out of range": ("POST", INFER, request(n={"data": [300] * 4})),
    "wrong binary size": ("POST", INFER, *binary((20, 8))),
    "short binary data": ("POST", INFER, *binary(data=RAW[:-1])),
    "long binary data": ("POST", INFER, *binary(data=RAW + b"!")),
    "header past the body": ("POST", INFER, GOOD, {HEADER_LENGTH: "9999"}),
}


def proto_request(x=None, **fields):
    inputs = [
        {k: v for k, v in (one | (x or {}) if one is X else one).items() if k != "data"}
        for one in (X, N)
    ]
    fields = {
        "model_name": "twice",
        "inputs": inputs,
        "raw_input_contents": [RAW[:24], RAW[24:]],
    } | fields
    return "ModelInfer", fields


GRPC = {
    "live": ("ServerLive", {}),
    "ready": ("ServerReady", {}),
    "model ready": ("ModelReady", {"name": "twice"}),
    "older version ready": ("ModelReady", {"name": "twice", "version": "1"}),
    "unknown model ready": ("ModelReady", {"name": "thrice"}),
    "metadata": ("ModelMetadata", {"name": "twice"}),
    "metadata of an unknown model": ("ModelMetadata", {"name": "thrice"}),
    "configuration": ("ModelConfig", {"name": "twice"}),
    "statistics of an unknown model": ("ModelStatistics", {"name": "thrice"}),
    "index": ("RepositoryIndex", {"ready": True}),
    "load of an unknown model": ("RepositoryModelLoad", {"model_name": "thrice"}),
    "unknown region": ("SystemSharedMemoryStatus", {"name": "none"}),
    "infer": proto_request(id="mine"),
    "classification": proto_request(
        outputs=[{"name": "y", "parameters": {"classification": {"int64_param": 2}}}]
    ),
    "infer on an unknown model": proto_request(model_name="thrice"),
    "infer on an older version": proto_request(model_version="1"),
    "unknown output": proto_request(outputs=[{"name": "z"}]),
    "wrong datatype": proto_request({"datatype": "INT32"}),
    "wrong shape": proto_request({"shape": [3, 2]}),
    "short binary data": proto_request(raw_input_contents=[RAW[:20], RAW[24:]]),
    "too few raw contents": proto_request(raw_input_contents=[RAW[:24]]),
}


def documented_differences():
    """The table of docs/kserve.md: for each call, Triton's status and ours."""
    section = (ROOT / "docs/kserve.md").read_text().partition("## Differences from Triton")[2]
    rows = re.findall(
        r"^\| (HTTP|gRPC) \| (.+?) \| `?(\w+)`? \| `?(\w+)`? \|", section, re.MULTILINE
    )
    return {(kind, name): statuses for kind, names, *statuses in rows for name in names.split(", ")}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oracle")
    flags = ["--model-store", write_repository(folder / "ours", False), "--http-port=0"]
    flags += ["--model-control-mode=explicit", "--load-model=*", "--system-shared-memory"]
    with triton(folder) as real, Server(folder / "cache", *flags) as ours:
        yield real, ours


def keys_of(value):
    if isinstance(value, list):
        return [keys_of(item) for item in value[:1]]
    return {k: keys_of(v) for k, v in value.items()} if isinstance(value, dict) else type(value)


def essence(name, body):
    """Leaves out what names the server or its backend, and what counts earlier calls."""
    if "error" in body:
        return {"error": str}
    if name == "server metadata":
        return keys_of(body)
    if "statistics" in name:
        (stats,) = body["model_stats"]
        times = ("success", "fail", "queue", "compute_input", "compute_infer", "compute_output")
        counts = ("last_inference", "inference_count", "execution_count")
        return (
            stats["name"],
            stats["version"],
            [keys_of(stats["inference_stats"][x]) for x in times],
            [type(stats[x]) for x in counts],
        )
    if name == "configuration":
        config = body.get("config", body)
        tensors = [
            [x[key] for key in ("name", "data_type", "dims")]
            for x in config["input"] + config["output"]
        ]
        return config["name"], config["max_batch_size"], config["version_policy"], tensors
    if isinstance(body, dict):
        body.pop("platform", None)
    return body


def by_output(body, parts):
    """Triton lists the outputs in any order."""
    outputs = body.pop("outputs")
    return body, {x["name"]: (x, part) for x, part in zip(outputs, parts(outputs), strict=True)}


def answer_over_http(server, name):
    reply = call(server.http_address, *HTTP[name])
    if encoding := reply.headers["Content-Encoding"]:
        reply.body = zlib.decompress(reply.body, wbits=47)
    # KServe's client needs a body in the answers about health, and Triton sends none.
    if not reply.body or name == "live" or name.endswith("ready"):
        return str(reply.status), None
    body = essence(name, reply.json)

    def parts(outputs):
        ends = np.cumsum(
            [0] + [x.get("parameters", {}).get("binary_data_size", 0) for x in outputs]
        )
        assert ends[-1] == len(reply.binary)
        return [reply.binary[ends[i] : ends[i + 1]] for i in range(len(outputs))]

    if isinstance(body, dict) and "model_name" in body:
        body = by_output(body, parts)
    return str(reply.status), (encoding, body)


def answer_over_grpc(server, name):
    method, fields = GRPC[name]
    with grpc.insecure_channel(server.address) as channel:
        stub = getattr(service_pb2_grpc.GRPCInferenceServiceStub(channel), method)
        try:
            response = stub(getattr(service_pb2, method + "Request")(**fields), timeout=60)
        except grpc.RpcError as error:
            return error.code().name, None
    body = essence(name, json_format.MessageToDict(response, preserving_proto_field_name=True))
    if method == "ModelInfer":
        body = by_output(body, lambda _: body.pop("raw_output_contents"))
    return "OK", body


@pytest.mark.parametrize(
    ("kind", "name"), [("HTTP", x) for x in HTTP] + [("gRPC", x) for x in GRPC]
)
def test_answers_agree(servers, kind, name):
    ask = answer_over_http if kind == "HTTP" else answer_over_grpc
    real, ours = (ask(server, name) for server in servers)
    if statuses := documented_differences().get((kind, name)):
        assert [real[0], ours[0]] == statuses
    else:
        assert ours == real


def test_every_documented_difference_is_tested():
    assert all(
        name in (HTTP if kind == "HTTP" else GRPC) for kind, name in documented_differences()
    )


def test_metrics_have_tritons_names_labels_and_counts(servers):
    def samples(server):
        text = call(server.metrics_address, "GET", "/metrics").body.decode()
        found = re.findall(
            r'^(nv_inference_\w+\{model="twice",version="2"\}) (\S+)', text, re.MULTILINE
        )
        return {name.partition("{")[0]: float(value) for name, value in found}

    gains = []
    for server in servers:
        before = samples(server)
        for _ in range(3):
            assert call(server.http_address, *HTTP["infer"]).status == 200
        gains.append({name: value - before[name] for name, value in samples(server).items()})
    real, ours = gains
    for name in ("request_success", "count", "exec_count"):
        assert ours[f"nv_inference_{name}"] == real[f"nv_inference_{name}"] > 0
    durations = [name for name in real if name.endswith("_duration_us")]
    assert len(durations) == 5
    assert ours.keys() >= set(durations)
    assert ours["nv_inference_request_duration_us"] > 0
