"""One way to load and run a model through each front end, and a check that a server is at rest.

Every front end reports a failure as `opserve.Error`, so `common.refused` works on all of them.
"""

import itertools
import os
import queue
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from google.protobuf import text_format
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import opserve
from opserve._proto import message
from opserve._wire import model_request, outputs_and_report, with_feeds
from tests.support.common import Code, binary, noise, raw_call, unary, wait_until
from tests.support.harness.server import BUILD, Server

_serial = itertools.count()


class FrontEnd:
    """Unloads, on leaving a `with` block, what it has loaded. `folder` is for scratch files."""

    def __init__(self, server, folder):
        self.server, self.folder, self.loaded = server, folder, set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in list(self.loaded):
            self.unload(name)

    def load(self, source, name=None, **options):
        """Takes a path, or ops with `constants` and `fetch`. Returns the model's name."""
        name = name or f"model{next(_serial)}"
        self._load(source, name, **options)
        self.loaded.add(name)
        return name

    def unload(self, name):
        self.loaded.discard(name)
        raw_call(self.server.client, "Unload", message("UnloadRequest", model=name))

    def infer(self, name, feeds, timeout=None):
        """Runs a loaded model, and returns its outputs by name."""
        raise NotImplementedError

    def run(self, source, feeds=None, timeout=None, **options):
        name = self.load(source, **options)
        try:
            return self.infer(name, feeds or {}, timeout)
        finally:
            self.unload(name)

    def _load(self, source, name, **options):
        self.server.client.load(source, name=name, **options)


class Python(FrontEnd):
    def infer(self, name, feeds, timeout=None):
        # Client.model would refuse an unknown name itself.
        request = with_feeds(model_request(name), feeds)
        return outputs_and_report(raw_call(self.server.client, "Run", request, timeout))[0]


class OneShot(Python):
    """Sends ops along with their feeds."""

    def run(self, source, feeds=None, timeout=None, **options):
        if isinstance(source, Path):
            return super().run(source, feeds, timeout, **options)
        return dict(self.server.client.run(source, feeds, timeout=timeout, **options))


class Command(FrontEnd):
    def infer(self, name, feeds, timeout=None):
        output = self._path(".npz")
        self.call(
            f"--timeout={timeout or 0}", "run", "-o", output, *self._npz("-i", feeds), "--", name
        )
        with np.load(output) as saved:
            return dict(saved)

    def call(self, *arguments):
        words = [BUILD / "bin/opserve", "--server", self.server.address, *map(str, arguments)]
        run = subprocess.run(words, capture_output=True, text=True, timeout=120, check=False)
        if run.returncode != 0:
            assert run.returncode == 1, run
            _, code, text = run.stderr.split(": ", 2)
            raise opserve.Error(Code[code], text)

    def _load(self, source, name, constants=None, fetch=()):
        if not isinstance(source, Path):
            graph, source = message("Graph", ops=source), self._path(".txtpb")
            source.write_text(text_format.MessageToString(graph))
        fetches = (f"--fetch={output}" for output in fetch)
        self.call("load", source, f"--name={name}", *self._npz("-c", constants), *fetches)

    def _path(self, suffix):
        return self.folder / f"file{next(_serial)}{suffix}"

    def _npz(self, flag, arrays):
        if not arrays:
            return ()
        np.savez(path := self._path(".npz"), **arrays)
        return flag, path


class _AnyCode:
    """KServe's stream reports a failed request as text alone."""

    name = "(no code)"

    def __eq__(self, _):
        return True


def _translate(error):
    code = Code[error.status().removeprefix("StatusCode.")] if error.status() else _AnyCode()
    return opserve.Error(code, error.message())


def _outputs(result):
    return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}


class KServe(FrontEnd):
    """tritonclient, with raw contents."""

    def infer(self, name, feeds, timeout=None):
        inputs = []
        for feed, array in feeds.items():
            inputs.append(triton.InferInput(feed, array.shape, np_to_triton_dtype(array.dtype)))
            inputs[-1].set_data_from_numpy(array)
        with self.connect() as client:
            return _outputs(self._send(client, name, inputs, timeout))

    @contextmanager
    def connect(self):
        try:
            with triton.InferenceServerClient(self.server.address) as client:
                yield client
        except InferenceServerException as error:
            raise _translate(error) from None

    def send(self, request, timeout=None):
        """Sends a ModelInferRequest that tritonclient's own classes would not build."""
        unlimited = [("grpc.max_receive_message_length", -1)]
        with grpc.insecure_channel(self.server.address, unlimited) as channel:
            try:
                stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
                return _outputs(triton.InferResult(self._call(stub, request, timeout)))
            except grpc.RpcError as error:
                raise opserve.Error(error.code(), error.details()) from None

    def _send(self, client, name, inputs, timeout):
        return client.infer(name, inputs, client_timeout=timeout)

    def _call(self, stub, request, timeout):
        return stub.ModelInfer(request, timeout=timeout)


class KServeTyped(KServe):
    def infer(self, name, feeds, timeout=None):
        request = service_pb2.ModelInferRequest(model_name=name)
        for feed, array in feeds.items():
            datatype = np_to_triton_dtype(array.dtype)
            narrow = array.dtype.kind in "iu" and array.itemsize < 8
            field = datatype.rstrip("0123456789") if narrow else datatype
            contents = {f"{field.lower()}_contents": array.ravel().tolist()}
            request.inputs.add(name=feed, datatype=datatype, shape=array.shape, contents=contents)
        return self.send(request, timeout)


class KServeStream(KServe):
    def _send(self, client, name, inputs, timeout):
        answers = queue.Queue()
        client.start_stream(lambda result, error: answers.put(error or result), timeout)
        client.async_stream_infer(name, inputs)
        if isinstance(answer := answers.get(timeout=120), Exception):
            raise answer
        return answer

    def _call(self, stub, request, timeout):
        (response,) = stub.ModelStreamInfer(iter([request]), timeout=timeout)
        if response.error_message:
            raise opserve.Error(_AnyCode(), response.error_message)
        return response.infer_response


def send_bytes(server, path, content):
    """Sends one message to a method of any kind, as a client that adds nothing to an error."""
    with grpc.insecure_channel(server.address) as channel:
        try:
            return list(channel.stream_stream(path)(iter([content]), timeout=60))
        except grpc.RpcError as error:
            raise opserve.Error(error.code(), error.details()) from None


def wire_field(number, payload):
    """A protobuf field that holds these bytes."""
    head, size = [number << 3 | 2], len(payload)
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + payload


def paddle_program(serialized_ops):
    """A .pdmodel of one block, whose inputs and outputs follow from its ops."""
    return wire_field(1, b"\x08\x00\x10\x00" + b"".join(wire_field(4, x) for x in serialized_ops))


class Repository(KServe):
    """Puts each model in the server's --model-repository, and has KServe load and run it."""

    @property
    def root(self):
        arguments = self.server.process.args
        return Path(arguments[arguments.index("--model-repository") + 1])

    def unload(self, name):
        self.loaded.discard(name)
        with self.connect() as client:
            client.unload_model(name)

    def _load(self, source, name):
        version = self.root / name / "1"
        if isinstance(source, Path):
            folder = source if source.is_dir() else source.parent
            shutil.copytree(folder, version, copy_function=os.link)
        else:
            version.mkdir(parents=True)
            program = paddle_program(op.SerializeToString() for op in source)
            (version / "model.pdmodel").write_bytes(program)
        with self.connect() as client:
            client.load_model(name)


# RUNNERS differ in how a run reaches the server, and LOADERS in how a model does.
RUNNERS = [Python, OneShot, Command, KServe, KServeTyped, KServeStream]
LOADERS = [Python, Command, Repository]


def through(*kinds):
    """Runs a test once for each of these front ends, whose class is its argument `kind`."""
    ordered = sorted(kinds, key=lambda kind: kind.__name__)
    return pytest.mark.parametrize("kind", ordered)


def serve_repository(folder, *flags):
    """The body of a fixture: a server with an empty model repository, which must stop cleanly."""
    (folder / "models").mkdir()
    with Server(folder / "cache", "--model-repository", folder / "models", *flags) as server:
        yield server
        assert server.stop() == 0


@contextmanager
def at_rest(server, arena_bytes=4 << 20):
    """After the block, a good request is answered, and no call or byte is left in flight.

    A worker keeps its arena, so that is first grown to `arena_bytes`, which must be at most an
    eighth of --max-memory. The block must unload what it loads.
    """
    ops = [binary("elementwise_add", out="all"), unary("reduce_max", "all", reduce_all=True)]
    server.client.run(ops, {"x": noise(arena_bytes >> 12, 1), "w": noise(1, 1024)})

    def in_flight():
        metrics = server.metrics()
        calls = metrics["opserve_requests_queued"] + metrics["opserve_requests_running"]
        return calls, metrics["opserve_memory_used_bytes"]

    _, before = in_flight()
    yield
    wait_until(lambda: in_flight()[0] == 0)
    assert server.client.run([unary("relu")], {"x": np.float32([-1, 2])})["y"].tolist() == [0, 2]
    wait_until(lambda: (now := in_flight())[0] == 0 and now[1] <= before)
