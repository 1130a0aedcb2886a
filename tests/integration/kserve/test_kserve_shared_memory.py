"""Triton's system shared memory, with clients that use it well and badly."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc as triton
from onnx import helper
from tritonclient.utils import shared_memory

from tests.support.common import Code, noise
from tests.support.kserve import (
    connect,
    factor_of,
    in_shared_memory,
    inputs_of,
    new_key,
    region,
    rejected,
    save_graph,
    save_scale,
)


@pytest.fixture
def client(start, tmp_path, points):
    root = tmp_path / "models"
    save_scale(root, "m")
    operands = dict.fromkeys("xw", ("float32", [3]))
    save_graph(root / "sub/1/model.onnx", [helper.make_node("Sub", "xw", "y")], operands, "y")
    server = start("--model-repository", str(root), "--system-shared-memory", env=points.env)
    with connect(server) as client:
        yield client
        assert factor_of(client, "m") == 2


def file_of(key):
    return Path("/dev/shm" + key)


def test_off_by_default(server):
    with connect(server) as client:
        client.unregister_system_shared_memory()
        client.unregister_cuda_shared_memory()
        with rejected(Code.FAILED_PRECONDITION, "--system-shared-memory"):
            client.register_system_shared_memory("r", new_key(), 8)


def test_tensors_lie_at_their_offsets(client):
    assert "system_shared_memory" in client.get_server_metadata().extensions
    random = np.random.default_rng(0)
    with region(client, "r", 1000, offset=101) as (handle, key):
        (status,) = client.get_system_shared_memory_status().regions.values()
        assert (status.name, status.key, status.offset, status.byte_size) == ("r", key, 101, 1000)
        for _ in range(20):
            x = noise(int(random.integers(1, 20)), 3)
            source, target = (int(random.integers(low, low + 250)) for low in (0, 500))
            shared_memory.set_shared_memory_region(handle, [x], 101 + source)
            expected = bytearray(file_of(key).read_bytes())
            expected[101 + target : 101 + target + x.nbytes] = (2 * x).tobytes()
            request = in_shared_memory(x.shape, "r", "r", 250, (source, target))
            request["outputs"].append(triton.InferRequestedOutput("z"))
            result = client.infer("m", **request)
            assert file_of(key).read_bytes() == expected
            assert result.get_output("y").shape == list(x.shape)
            assert result.get_response().raw_output_contents == [b"", (-x).tobytes()]

        shared_memory.set_shared_memory_region(handle, [np.float32([5, 6, 7])], 101)
        inputs = in_shared_memory([3], "r", "r", 12)["inputs"] + inputs_of(w=np.float32([1, 1, 2]))
        assert client.infer("sub", inputs).as_numpy("y").tolist() == [4, 5, 5]
    assert not client.get_system_shared_memory_status().regions


def test_bad_offsets_and_sizes(client):
    with region(client, "r", 24) as (_, key):
        for size, offset in ((25, 0), (1, 24), (2, (1 << 64) - 1), ((1 << 64) - 1, 2)):
            with rejected(Code.INVALID_ARGUMENT, "has 24 bytes"):
                client.register_system_shared_memory("other", key, size, offset)
        with rejected(Code.ALREADY_EXISTS, "'r'"):
            client.register_system_shared_memory("r", key, 8)
        for size, offsets, cause in (
            (12, (13, 0), "do not fit region 'r'"),
            (12, (0, 13), "do not fit region 'r'"),
            (12, ((1 << 63) - 1, 0), "do not fit region 'r'"),
            (12, (0, -4), "negative"),
            (11, (0, 12), "takes 12 bytes, but shared_memory_byte_size is 11"),
        ):
            with rejected(Code.INVALID_ARGUMENT, cause):
                client.infer("m", **in_shared_memory([1, 3], "r", "r", size, offsets))
        request = in_shared_memory([1, 3], "r", "r", 24)
        request["inputs"][0].set_shape([2, 3])
        with rejected(Code.INVALID_ARGUMENT, "takes 24 bytes, but its data has 12"):
            client.infer("m", **request)
        with rejected(Code.NOT_FOUND, "no region 's'"):
            client.infer("m", **in_shared_memory([1, 3], "r", "s", 12))


def test_keys_stay_inside_the_shared_folder(client, tmp_path):
    outside = tmp_path / "outside"
    outside.write_bytes(bytes(8))
    for key in (f"/../..{outside}", str(outside), "/..", "/", "", new_key() + "\0", "a" * 300):
        with rejected(Code.INVALID_ARGUMENT, "name of one file"):
            client.register_system_shared_memory("r", key, 0)
    key = new_key()
    with rejected(Code.NOT_FOUND, key):
        client.register_system_shared_memory("r", key, 0)
    for make in (lambda path: path.symlink_to(outside), os.mkfifo):
        make(file_of(key))
        try:
            with rejected(Code.INVALID_ARGUMENT, key):
                client.register_system_shared_memory("r", key, 0)
        finally:
            file_of(key).unlink()


def test_region_that_shrinks_or_goes_while_in_use(client, points):
    x = noise(4096, 3)
    request = in_shared_memory(x.shape, "r", "r", x.nbytes)
    with region(client, "r", x.nbytes) as (handle, key), ThreadPoolExecutor() as pool:
        with points.pause("respond") as responding:
            call = pool.submit(client.infer, "m", **request)
            responding.wait()
            os.truncate(file_of(key), 100)
        with rejected(Code.INVALID_ARGUMENT, "output 'y'", "has 100 bytes"):
            call.result()
        with rejected(Code.INVALID_ARGUMENT, "input 'x'", "has shrunk"):
            client.infer("m", **request)

        os.truncate(file_of(key), x.nbytes)
        shared_memory.set_shared_memory_region(handle, [x])
        with points.pause("dispatch") as dispatching:
            call = pool.submit(client.infer, "m", **request)
            dispatching.wait()
            client.unregister_system_shared_memory()
        call.result()
        assert file_of(key).read_bytes() == (2 * x).tobytes()
