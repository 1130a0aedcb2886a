"""Reads the Dockerfile and deploy/, and starts a real server as they set it up."""

import re
import subprocess

import yaml

from tests.support.common import ROOT
from tests.support.harness.server import BUILD
from tests.support.valkey import free_port

KUBERNETES = ROOT / "deploy/kubernetes"


def stage(name):
    """The instructions of one of the Dockerfile's stages, after its FROM."""
    text = re.sub(r"\\\n *|^#.*\n", "", (ROOT / "Dockerfile").read_text(), flags=re.MULTILINE)
    return re.search(rf" AS {name}\n(.*?)(?:\n\n|\n\Z)", text, re.DOTALL)[1].splitlines()


def instruction(name):
    (line,) = [line for line in stage("cpu") if line.startswith(f"{name} ")]
    return line.removeprefix(f"{name} ")


def image_variables():
    return dict(pair.split("=", 1) for pair in instruction("ENV").split())


def render(tools, folder):
    return subprocess.check_output([tools / "kustomize", "build", folder], text=True)


def objects(manifests):
    return {(x["kind"], x["metadata"]["name"]): x for x in yaml.safe_load_all(manifests)}


def variables_of(container):
    assert not {"command", "args"} & container.keys(), "only variables are checked"
    return {x["name"]: x["value"] for x in container["env"]}


def unknown_variables(variables):
    """The server would silently pass over these."""
    usage = subprocess.check_output([BUILD / "bin/opserve-server", "--help"], text=True)
    known = set(re.findall(r"OPSERVE_\w+", usage))
    return {name for name in variables if name.startswith("OPSERVE_")} - known


def localised(variables, root):
    """The image's settings and these, with paths below `root` and ports of loopback.

    Also returns the address that stands for each of the container's ports.
    """
    settings, addresses = {}, {}
    for name, value in (image_variables() | variables).items():
        if not name.startswith("OPSERVE_"):
            continue
        if name.endswith("_LISTEN"):
            port = int(value.removeprefix("0.0.0.0:"))
            settings[name] = addresses[port] = f"127.0.0.1:{free_port()}"
        else:
            settings[name] = f"{root}{value}" if value.startswith("/") else value
    return settings, addresses
