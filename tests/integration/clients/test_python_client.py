import shutil
import subprocess
import sys

import numpy as np
import pytest
from paddle.base.proto import framework_pb2

import opserve
from tests.support.common import ROOT, Code, noise, refused, unary


def test_opdesc_bytes_are_paddles(client):
    theirs = framework_pb2.OpDesc(type="scale")
    theirs.inputs.add(parameter="X", arguments=["x"])
    theirs.outputs.add(parameter="Out", arguments=["y"])
    theirs.attrs.add(name="scale", type=framework_pb2.FLOAT, f=2.5)
    theirs.attrs.add(name="op_role", type=framework_pb2.INT, i=0)
    for op in (theirs, theirs.SerializeToString()):
        assert client.run([op], {"x": np.float32([2])})["y"] == 5
    ours = unary("any", a=1, b=[1.5, 2], c="text", d=True, e=2**40, f=np.int32([1, 2]))
    parsed = framework_pb2.OpDesc.FromString(ours.SerializeToString())
    assert parsed.IsInitialized()
    values = [attr.ListFields()[2][1] for attr in parsed.attrs]
    assert values == [1, [1.5, 2], "text", True, 2**40, [1, 2]]


@pytest.mark.parametrize(
    "disguise", [np.asfortranarray, lambda x: x.astype(">f4"), lambda x: np.repeat(x, 2, 1)[:, ::2]]
)
def test_any_memory_order_gives_the_same_result(client, disguise):
    x = noise(3, 4)
    fed = client.run([unary("abs")], {"x": disguise(x)})["y"]
    resident = client.load([unary("abs")], constants={"x": disguise(x)}).run()["y"]
    np.testing.assert_array_equal([fed, resident], [abs(x), abs(x)])
    assert fed.flags.writeable


def test_result_says_how_it_was_computed(client):
    result = client.run([unary("relu")], {"x": noise(5)})
    assert 0 < result.plan_seconds < result.compute_seconds
    assert (result.device, result.tactics, result.cache.hits, result.cache.misses) == (
        "cpu",
        [],
        0,
        0,
    )


def test_errors_on_the_clients_side(client, tmp_path):
    with refused(Code.INVALID_ARGUMENT, "'relu'", "'alpha'", "None"):
        unary("relu", alpha=None)
    with refused(Code.INVALID_ARGUMENT, "objects"):
        client.run([unary("relu")], {"x": [None]})
    with opserve.Client(f"unix:{tmp_path}/none") as absent, refused(Code.UNAVAILABLE, "running at"):
        absent.devices()


def test_descriptors_are_up_to_date(tmp_path):
    fresh = tmp_path / "descriptors.binpb"
    words = ["protoc", "-I", "proto", "--include_imports", f"--descriptor_set_out={fresh}"]
    files = sorted(path.relative_to(ROOT) for path in ROOT.glob("proto/opserve/v1/*.proto"))
    subprocess.run([*words, *files], cwd=ROOT, check=True)
    committed = ROOT / "client/python/src/opserve/descriptors.binpb"
    assert fresh.read_bytes() == committed.read_bytes(), "run scripts/generate"


def test_installed_package_works_beside_paddle_and_tritonclient(server, tmp_path):
    source = shutil.copytree(ROOT / "client/python", tmp_path / "source")
    install = ["-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([sys.executable, *install, "--target", tmp_path / "site", source], check=True)
    program = f"import paddle, tritonclient.grpc, opserve; opserve.Client('{server.address}').ops()"
    subprocess.run(
        [sys.executable, "-c", program], env={"PYTHONPATH": tmp_path / "site"}, check=True
    )
    assert (tmp_path / "site/opserve/py.typed").exists()
