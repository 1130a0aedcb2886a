"""Exports models into a folder, in one child process for each runtime."""

import importlib
import os
import shutil
import subprocess
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from tests.zoo.case import Case, UnavailableError
from tests.zoo.catalog import ENTRIES, Entry, Runtime

_ROOT = Path(__file__).parents[2]
_SKIPPED = "skipped.txt"
_FAILED = "failed.txt"


class ExportError(Exception):
    pass


def export_missing(entries: Sequence[Entry], root: Path) -> None:
    """Exports those that are not in `root` yet. `exported_case` tells how each one went."""
    missing = [x for x in entries if not Case.is_in(root / x.name)]
    for entry in missing:
        shutil.rmtree(root / entry.name, ignore_errors=True)
        (root / entry.name).mkdir(parents=True)
    for runtime in dict.fromkeys(x.runtime for x in missing):
        names = [x.name for x in missing if x.runtime == runtime]
        print(f"Exporting {', '.join(names)}", file=sys.stderr, flush=True)
        with (root / f"{runtime}.log").open("w") as log:
            command = [*_python(runtime), "-m", "tests.zoo.export", str(root), *names]
            subprocess.run(command, env=_environment(runtime), stdout=log, stderr=log, check=False)


def exported_case(entry: Entry, root: Path) -> Case:
    folder = root / entry.name
    if Case.is_in(folder):
        return Case.load(folder)
    if (folder / _SKIPPED).exists():
        raise UnavailableError((folder / _SKIPPED).read_text())
    cause = (folder / _FAILED).read_text() if (folder / _FAILED).exists() else "the exporter died"
    raise ExportError(f"{cause} (see {root / entry.runtime}.log)")


def _python(runtime: Runtime) -> list[str]:
    return [str(_ROOT / "tests/zoo/torch-python") if runtime == "torch" else sys.executable]


def _environment(runtime: Runtime) -> dict[str, str]:
    paths = [f"{sys.prefix}/paddle2"] if runtime == "paddle2" else []
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    return os.environ | threads | {"PYTHONPATH": os.pathsep.join([*paths, str(_ROOT)])}


def _export_here(entry: Entry, folder: Path) -> None:
    try:
        exporter = importlib.import_module(f"tests.zoo.{entry.exporter}")
        exporter.export(entry.model, folder).save(folder)
    except UnavailableError as error:
        (folder / _SKIPPED).write_text(str(error))
    except Exception as error:
        traceback.print_exc()
        (folder / _FAILED).write_text(f"{type(error).__name__}: {str(error).strip()[:300]}")


if __name__ == "__main__":
    for chosen in ENTRIES:
        if chosen.name in sys.argv[2:]:
            _export_here(chosen, Path(sys.argv[1]) / chosen.name)
