"""Finds the files of the model that a path names."""

import mmap
import os
import re
from pathlib import Path

import grpc

from opserve._errors import Error, invalid_argument

# The server judges the format. These only tell a program from its weights.
_PROGRAM_SUFFIXES = (".pdmodel", ".json", ".onnx")
_WEIGHTS_SUFFIX = ".pdiparams"
_CHECKPOINT_SUFFIXES = (".pdparams", ".pt", ".pth", ".ckpt", ".safetensors")


def find_model_files(path: Path) -> list[Path]:
    """Returns the program, then its weights if there are any."""
    if not path.exists():
        raise Error(grpc.StatusCode.NOT_FOUND, f"there is no file or folder '{path}'")
    if path.is_dir():
        program = _find_program(path, "")
    elif path.suffix.lower() == _WEIGHTS_SUFFIX:
        program = _find_program(path.parent, path.stem)
    else:
        program = path
    return [program, *_weights_of(program)]


def _weights_of(program: Path) -> list[Path]:
    if program.suffix.lower() == ".onnx":
        return _named_files(program, b"\\x0a\\x08location\\x12")
    combined = _matching(program.parent, program.stem, _WEIGHTS_SUFFIX)
    combined += filter(Path.is_file, (program.with_name(x) for x in ("__params__", "params")))
    return combined[:1] or _named_files(program, b"\\x0a")


def _named_files(program: Path, tag: bytes) -> list[Path]:
    """The files in the program's folder that a protobuf string after `tag` names.

    Searching the bytes needs no schema, and what it finds by chance names no file.
    """
    names = set()
    if program.stat().st_size > 0:
        with (
            program.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            for match in re.finditer(tag + rb"(?=([\x01-\x7f]|[\x80-\xff][\x01-\x07]))", data):
                length = (match[1][0] & 0x7F) + sum(match[1][1:]) * 0x80
                name = data[match.end(1) : match.end(1) + length]
                names.add(os.path.normpath(name.decode(errors="replace")))
    inside = (
        name for name in sorted(names) if Path(name).parts[:1] not in (("..",), ("/",), ("//",))
    )
    return [program.parent / name for name in inside if os.path.isfile(program.parent / name)]


def _is_pir_program(path: Path) -> bool:
    # A damaged one is known by its weights, and the server then says what is wrong with it.
    if _matching(path.parent, path.stem, _WEIGHTS_SUFFIX):
        return True
    with path.open("rb") as file:
        return b'"base_code"' in file.read(4096)


def _matching(folder: Path, stem: str, suffix: str) -> list[Path]:
    found = (
        file
        for file in folder.iterdir()
        if file.suffix.lower() == suffix and (not stem or file.stem.lower() == stem.lower())
    )
    return sorted(found, key=lambda file: (file.stem != stem, file.name))


def _find_program(folder: Path, stem: str) -> Path:
    if not stem and (folder / "__model__").exists():
        return folder / "__model__"
    for suffix in _PROGRAM_SUFFIXES:
        # Other JSON files often lie beside a model.
        found = [
            x for x in _matching(folder, stem, suffix) if suffix != ".json" or _is_pir_program(x)
        ]
        if len(found) > 1:
            names = ", ".join(file.name for file in found)
            raise invalid_argument(f"'{folder}' holds several models; name one of {names}")
        if found:
            return found[0]
    for suffix in _CHECKPOINT_SUFFIXES:
        if found := _matching(folder, stem, suffix):
            raise invalid_argument(
                f"'{found[0]}' is a training checkpoint, not a model; "
                "export it with paddle.jit.save or torch.onnx.export"
            )
    raise invalid_argument(f"'{folder}' holds no model such as {stem or 'inference'}.pdmodel")
