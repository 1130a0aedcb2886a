"""perf_analyzer, tritonclient, KServe's client and curl, on a small model and on a real one."""

import csv
import json
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http
from tritonclient.utils import shared_memory

from tests.integration.kserve.real_triton import environment
from tests.support.common import ROOT
from tests.support.harness.compare import TOLERANCE, relative_error
from tests.support.harness.server import Server
from tests.support.kserve import (
    BATCHED,
    connect,
    in_shared_memory,
    inputs_of,
    region,
    save_scale,
    statistics_of,
)

CLASSIFIER = """
max_batch_size: 8
input [{ name: "x" data_type: TYPE_FP32 dims: [3, 48, 192] }]
dynamic_batching {}
"""
REQUESTS = 24


@pytest.fixture(scope="module")
def perf_analyzer():
    """The command. Its wheel needs glibc 2.38, so it runs on that of its own environment."""
    script = """
        source scripts/lib/environment.sh
        prefix=$(ensure_environment "$ROOT/tests/perf_analyzer/environment.yml")
        ensure_python_packages "$ROOT/tests/perf_analyzer/requirements.txt" --no-deps --upgrade \
          --platform manylinux_2_38_x86_64 --target "$CONDA_PREFIX/perf-analyzer" >&2
        echo "$prefix"
    """
    prefix = subprocess.check_output(["bash", "-euc", script], cwd=ROOT, text=True).strip()
    glibc = Path(prefix, "x86_64-conda-linux-gnu/sysroot/lib64")
    return [
        *(glibc / "ld-linux-x86-64.so.2", "--library-path", f"{glibc}:{sys.prefix}/lib"),
        Path(sys.prefix, "perf-analyzer/perf_analyzer/bin/perf_analyzer"),
    ]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def served(root, tmp_path_factory):
    flags = "--model-repository", str(root), "--system-shared-memory", "--tuning=off"
    with Server(tmp_path_factory.mktemp("cache"), *flags, "--http-port=0") as server:
        yield server


@pytest.fixture(scope="module")
def small(served, root):
    save_scale(root, "small", config=BATCHED + "dynamic_batching {}")
    with connect(served) as client:
        client.load_model("small")
    return "small"


@pytest.fixture(scope="module")
def classifier(served, root, real_models):
    shutil.copytree(real_models / "ppocr_v2_cls", root / "classifier/1")
    (root / "classifier/config.pbtxt").write_text(CLASSIFIER)
    with connect(served) as client:
        client.load_model("classifier")
    return "classifier"


@pytest.mark.parametrize("model", ["small", "classifier"])
@pytest.mark.parametrize(
    "flags",
    [
        "grpc",
        "grpc --shared-memory system",
        "grpc --streaming --async",
        "http",
        "http --shared-memory system",
        "http --input-tensor-format json --output-tensor-format json",
    ],
)
def test_perf_analyzer(request, served, perf_analyzer, tmp_path, model, flags):
    name = request.getfixturevalue(model)
    address = served.http_address if flags.startswith("http") else served.address
    words = [*perf_analyzer, "-i", *flags.split(), "-u", address, "-m", name, "-b", "2"]
    words += ["--concurrency-range", "4", "--request-count", str(REQUESTS), "-f", tmp_path / "csv"]
    with connect(served) as client:
        # On a busy host perf_analyzer sometimes waits for ever, though it has had all its answers.
        for _ in range(3):
            before = statistics_of(client, name).inference_stats
            run = None
            with suppress(subprocess.TimeoutExpired):
                run = subprocess.run(words, capture_output=True, text=True, timeout=30, check=False)
            after = statistics_of(client, name).inference_stats
            if run is not None:
                break
            assert after.success.count - before.success.count == REQUESTS
            client.unregister_system_shared_memory()
        assert not client.get_system_shared_memory_status().regions
    assert run.returncode == 0, run.stdout + run.stderr
    assert (after.queue.count - before.queue.count, after.fail.count) == (REQUESTS, 0)
    assert re.search(r"Successful request count: [1-9]", run.stdout), run.stdout
    (row,) = csv.DictReader((tmp_path / "csv").read_text().splitlines())
    assert float(row["Inferences/Second"]) > 0


def test_tritonclient_gets_the_real_models_answer(served, classifier, real_models):
    x, expected = (np.load(real_models / f"ppocr_v2_cls/{n}.npy") for n in ("input", "expected"))
    with connect(served) as client:
        (output,) = client.get_model_metadata(classifier).outputs
        assert (output.datatype, output.shape) == ("FP32", [-1, 2])
        actual = client.infer(classifier, inputs_of(x=x)).as_numpy(output.name)
        assert relative_error(actual, expected) <= TOLERANCE
        with region(client, "x", x.nbytes) as (source, _), region(client, "y", 64) as (target, _):
            shared_memory.set_shared_memory_region(source, [x])
            client.infer(classifier, **in_shared_memory(x.shape, "x", "y", 64, output=output.name))
            shared = shared_memory.get_contents_as_numpy(target, np.float32, expected.shape).copy()
        assert relative_error(shared, expected) <= TOLERANCE


def with_tritonclient(address, x, _):
    given = tritonclient.http.InferInput("x", x.shape, "FP32").set_data_from_numpy(x)
    with tritonclient.http.InferenceServerClient(address) as client:
        assert client.is_model_ready("classifier")
        (output,) = client.get_model_metadata("classifier")["outputs"]
        return client.infer("classifier", [given]).as_numpy(output["name"])


def with_curl(address, x, folder):
    given = {"name": "x", "datatype": "FP32", "shape": x.shape, "data": x.tolist()}
    (folder / "body.json").write_text(json.dumps({"inputs": [given]}))
    words = ["curl", "-fsS", "--noproxy", "*", "--compressed", "-d", f"@{folder}/body.json"]
    answer = subprocess.check_output([*words, f"{address}/v2/models/classifier/infer"])
    (output,) = json.loads(answer)["outputs"]
    return np.reshape(output["data"], output["shape"])


KSERVE_PROGRAM = """
import asyncio, sys, kserve, numpy

async def main(url):
    client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
    assert await client.is_server_live(url) and await client.is_server_ready(url)
    assert await client.is_model_ready(url, "classifier")
    x = numpy.load("x.npy")
    given = kserve.InferInput("x", list(x.shape), "FP32")
    given.set_data_from_numpy(x)
    answer = await client.infer(url, kserve.InferRequest("classifier", [given]), "classifier")
    numpy.save("y.npy", answer.outputs[0].as_numpy())

asyncio.run(main(sys.argv[1]))
"""


def with_kserve(address, x, folder):
    np.save(folder / "x.npy", x)
    words = [environment() / "bin/python", "-c", KSERVE_PROGRAM, f"http://{address}"]
    subprocess.run(words, cwd=folder, env={}, check=True)
    return np.load(folder / "y.npy")


@pytest.mark.usefixtures("classifier")
@pytest.mark.parametrize("ask", [with_tritonclient, with_curl, with_kserve])
def test_http_client_gets_the_real_models_answer(served, real_models, tmp_path, ask):
    x, expected = (np.load(real_models / f"ppocr_v2_cls/{n}.npy") for n in ("input", "expected"))
    assert relative_error(ask(served.http_address, x, tmp_path), expected) <= TOLERANCE
