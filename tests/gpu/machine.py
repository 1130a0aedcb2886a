"""Finds NVIDIA's libraries, and asks a server whether it has a GPU."""

import importlib.util
import os
from pathlib import Path

import numpy as np

import opserve


def gpu_environment() -> dict[str, str]:
    """What a server needs to see the GPUs and the libraries that PyTorch would use."""
    folders = [x for x in os.environ.get("LD_LIBRARY_PATH", "").split(":") if x]
    wheels = importlib.util.find_spec("nvidia")
    for root in (wheels.submodule_search_locations or []) if wheels else []:
        folders += map(str, sorted(Path(root).glob("*/lib")))
    folders.append(f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/lib64")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
    return {"LD_LIBRARY_PATH": ":".join(folders), "CUDA_VISIBLE_DEVICES": visible}


def pytorch_sees_a_gpu() -> bool:
    if importlib.util.find_spec("torch") is None:
        return False
    return bool(importlib.import_module("torch").cuda.is_available())


def why_no_gpu(client: opserve.Client) -> str:
    """The server's reason, or nothing if it has a GPU."""
    if any(device.name.startswith("gpu") for device in client.devices()):
        return ""
    relu = opserve.op("relu", {"X": "x"}, {"Out": "y"})
    try:
        client.run([relu], {"x": np.zeros(1, np.float32)}, device="gpu")
    except opserve.Error as error:
        return error.message
    raise RuntimeError("the server ran an op on a GPU that it does not list")
