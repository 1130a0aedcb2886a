"""Finds the files of the model that a path names."""

from pathlib import Path

import grpc

from opserve._errors import Error, invalid_argument

# The server judges the format. These only tell a program from its weights.
_PROGRAM_SUFFIXES = (".pdmodel", ".json", ".onnx")
_WEIGHTS_SUFFIX = ".pdiparams"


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
    return [program, *_matching(program.parent, program.stem, _WEIGHTS_SUFFIX)[:1]]


def _matching(folder: Path, stem: str, suffix: str) -> list[Path]:
    found = (
        file
        for file in folder.iterdir()
        if file.suffix.lower() == suffix and (not stem or file.stem.lower() == stem.lower())
    )
    return sorted(found, key=lambda file: (file.stem != stem, file.name))


def _find_program(folder: Path, stem: str) -> Path:
    for suffix in _PROGRAM_SUFFIXES:
        found = _matching(folder, stem, suffix)
        if len(found) > 1:
            names = ", ".join(file.name for file in found)
            raise invalid_argument(f"'{folder}' holds several models; name one of {names}")
        if found:
            return found[0]
    raise invalid_argument(f"'{folder}' holds no model such as {stem or 'inference'}.pdmodel")
