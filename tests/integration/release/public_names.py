"""The names that users' programs and scripts rely on. Run it to print them for a new release."""

import dataclasses
import inspect
import re
import subprocess
import tempfile
from pathlib import Path

import opserve
from tests.support.common import conv, conv_feeds
from tests.support.harness.server import BUILD, Server
from tests.support.valkey import Valkey


def usage_of(program, *words):
    command = [BUILD / "bin" / program, *words, "--help"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def options_in(usage):
    lines = re.findall(r"^ +(?:(-\w), +)?(--[\w-]+)", usage, re.MULTILINE)
    return {*(name for line in lines for name in line if name), *re.findall(r"Env:(\w+)", usage)}


def commands(*words, inherited=frozenset()):
    usage = usage_of("opserve", *words)
    options = options_in(usage) - inherited
    yield " ".join(["command opserve", *words]), options
    for word in re.findall(r"^  (\w[\w-]*)", usage.partition("SUBCOMMANDS:")[2], re.MULTILINE):
        yield from commands(*words, word, inherited=inherited | options)


def parameters(function):
    """With their positions, where a caller may rely on those."""
    return {
        f"{position}:{x.name}" if x.kind == x.POSITIONAL_OR_KEYWORD else x.name
        for position, x in enumerate(inspect.signature(function).parameters.values())
    }


def python_names():
    for name in opserve.__all__:
        item = getattr(opserve, name)
        if inspect.isfunction(item):
            yield f"python {name}()", parameters(item)
            continue
        members = {x for x in dir(item) if not x.startswith("_")}
        if dataclasses.is_dataclass(item):
            members |= {field.name for field in dataclasses.fields(item)}
        else:
            ours = (
                inspect.getsource(x) for x in item.__mro__ if x.__module__.startswith("opserve")
            )
            members |= set(re.findall(r"self\.([a-z]\w*)[^=\n(]* = ", "".join(ours)))
        if issubclass(item, Exception):
            members -= set(dir(Exception))
        yield f"python {name}", members
    yield "python Client()", parameters(opserve.Client)
    for owner in (opserve.Client, opserve.Model):
        for name, method in inspect.getmembers(owner, inspect.isfunction):
            if not name.startswith("_"):
                yield f"python {owner.__name__}.{name}()", parameters(method)


def metrics(server):
    server.client.run([conv()], conv_feeds())
    for sample in server.metrics():
        if sample.startswith("opserve_"):
            yield f"metric {sample.partition('{')[0]}", set(re.findall(r'(\w+)="', sample))


def ops(server):
    for name, info in server.client.ops().items():
        yield f"op {name}", {x.name for x in (*info.inputs, *info.outputs, *info.attrs)}


def public_names(folder):
    """Each thing, with the names of its options, members or labels."""
    flags = ("command opserve-server", options_in(usage_of("opserve-server")))
    with Valkey(folder) as store, Server(folder / "cache", "--shared-cache", store.url) as server:
        return dict([flags, *commands(), *python_names(), *metrics(server), *ops(server)])


def read_names(path):
    lines = (line.partition(" =") for line in path.read_text().splitlines())
    return {thing: set(names.split()) for thing, _, names in lines}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for thing, names in sorted(public_names(Path(folder)).items()):
            print(thing, "=", *sorted(names))
