"""A stand-in for ONNX Runtime's InferenceSession."""

import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from opserve._client import Client, Model
from opserve._errors import Error
from opserve._local_server import local_server
from opserve._results import InputInfo, ModelMetadata
from opserve._tensors import Array

_ONNX_TYPES = {"float32": "float", "float64": "double"}
_clients: dict[tuple[int, str], Client] = {}
_clients_lock = threading.Lock()


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. A size is a number, a name, or None if the file gives neither."""

    name: str
    type: str
    shape: list[int | str | None]


def _node_arg(info: InputInfo) -> NodeArg:
    names = info.size_names or [""] * len(info.shape)
    shape = [n if n >= 0 else name or None for n, name in zip(info.shape, names, strict=True)]
    return NodeArg(info.name, f"tensor({_ONNX_TYPES.get(info.dtype, info.dtype)})", shape)


def _shared_client(address: str) -> Client:
    """The sessions of a process share a local server, so that they share its cores too."""
    key = os.getpid(), address
    with _clients_lock:
        if key not in _clients:
            _clients[key] = Client(address) if address else local_server()
        return _clients[key]


def _release(model: Model, owner: int) -> None:
    def unload() -> None:
        with suppress(Error):
            model.unload()

    # The garbage collector may call this while its own thread holds one of the client's locks.
    if os.getpid() == owner:
        threading.Thread(target=unload, daemon=True).start()


class InferenceSession:
    """Runs a model with the calls of `onnxruntime.InferenceSession`.

    It uses `server`, which is an address or a client, or else OPSERVE_SERVER, or else a local
    server. ONNX Runtime's options and providers are accepted and ignored.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: object = None,
        providers: object = None,
        provider_options: object = None,
        *,
        server: str | Client | None = None,
        max_error: float | None = None,
        **ignored: object,
    ) -> None:
        if not isinstance(server, Client):
            server = _shared_client(server or os.environ.get("OPSERVE_SERVER", ""))
        self.model = server.load(path_or_bytes, max_error=max_error)
        """The loaded model, which has `tune` and `sequence`."""
        self._options = sess_options
        self._dtypes = {info.name: info.dtype for info in self.model.inputs}
        weakref.finalize(self, _release, self.model, os.getpid()).atexit = False

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
    ) -> list[Array]:
        """Returns the named outputs in that order, or all of them."""
        feeds = {
            name: np.asarray(value, self._dtypes.get(name) or None)
            if isinstance(value, list | tuple)
            else value
            for name, value in input_feed.items()
        }
        names = list(output_names or self.model.outputs)
        fetch = () if set(names) == set(self.model.outputs) else list(dict.fromkeys(names))
        result = self.model.run(feeds, fetch)
        return [result[name] for name in names]

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(info) for info in self.model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(info) for info in self.model.output_types]

    def get_modelmeta(self) -> ModelMetadata:
        return self.model.metadata

    def get_providers(self) -> list[str]:
        """Programs look for this name to learn that they should pass arrays in host memory."""
        return ["CPUExecutionProvider"]

    def get_session_options(self) -> object:
        return self._options
