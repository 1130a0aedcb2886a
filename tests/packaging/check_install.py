"""Installs the packages outside the checkout, with no build environment in sight, and runs them."""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.packaging.verdict import require
from tests.support.harness.compare import TOLERANCE, relative_error
from tests.support.harness.server import Server

ROOT = Path(__file__).resolve().parents[2]
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
# What pip needs to reach its index.
NETWORK_SETTINGS = re.compile(r"HOME|PIP_.*|SSL_CERT_.*|.*_CA_BUNDLE|.*_proxy", re.IGNORECASE)


def run(folder: Path, *words: object, **variables: str) -> str:
    kept = {name: value for name, value in os.environ.items() if NETWORK_SETTINGS.fullmatch(name)}
    environment = kept | {"PATH": SYSTEM_PATH} | variables
    done = subprocess.run(
        list(map(str, words)), cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode != 0:
        raise SystemExit(f"FAILED  {' '.join(map(str, words))}\n{done.stdout}{done.stderr}")
    return done.stdout


def outside_python() -> str:
    """A Python that is not the build environment's."""
    folders = os.environ["PATH"].split(os.pathsep)
    outside = [x for x in folders if not x.startswith(os.environ["CONDA_PREFIX"])]
    found = shutil.which("python3", path=os.pathsep.join(outside))
    if found is None:
        raise SystemExit("error: this check needs a python3 of the system's")
    # It may be a version manager's shim, which needs more than the bare environment.
    where = [found, "-I", "-c", "import sys; print(sys.executable)"]
    return subprocess.check_output(where, text=True).strip()


def unpack(archive: Path, folder: Path) -> Path:
    run(folder, "tar", "xf", archive)
    tree = (folder / archive.name.removesuffix(".tar.gz")).rename(folder / "moved elsewhere")
    listing = run(folder, "ldd", tree / "bin/opserve-server", tree / "bin/opserve")
    places = re.findall(r"=> (.*?)(?: \(0x\w+\))?$", listing, re.MULTILINE)
    foreign = [x for x in places if not x.startswith((str(tree), "/lib", "/usr/lib"))]
    require(bool(places) and not foreign, "the archive needs only the system's libraries", foreign)
    return tree


def check_python_package(label: str, requirement: str, tree: Path, model: Path | None) -> None:
    folder = Path(tempfile.mkdtemp(dir=tree.parent))
    python = folder / "bin/python"
    run(folder, outside_python(), "-m", "venv", folder)
    run(folder, python, "-m", "pip", "install", "--no-compile", requirement)
    place = run(folder, python, "-c", "import opserve; print(opserve.__file__)")
    require(place.startswith(str(folder)), f"{label} installs in a new virtual environment", place)

    arguments = [model, "--input", model / "input.npy"] if model else []
    table = run(folder, tree / "bin/opserve-demo", *arguments, PYTHON=str(python))
    print(table, end="")
    is_warm = re.search(r"restarted .* 100% +100% +0 ", table) is not None
    require(is_warm, f"{label} runs the demo, which measures nothing after its restart")


def check_wheels_alone(wheel: Path, server_wheel: Path, folder: Path, model: Path | None) -> None:
    python = folder / "bin/python"
    run(folder.parent, outside_python(), "-m", "venv", folder)
    began = time.monotonic()
    run(folder, python, "-m", "pip", "install", f"{wheel}[server]", server_wheel)
    version = run(folder, folder / "bin/opserve", "--version")
    require(version.startswith("opserve "), "the server's wheel has the command", version)
    if model is None:
        return
    program = Path(__file__).with_name("first_program.py")
    files = (model, model / "input.npy", "output.npy")
    run(folder, python, program, *files, OPSERVE_CACHE_DIR=str(folder / "cache"))
    seconds = time.monotonic() - began
    error = relative_error(np.load(folder / "output.npy"), np.load(model / "expected.npy"))
    claim = f"the two wheels install and run {model.name} in {seconds:.0f} s, to within {error:.1e}"
    require(error <= TOLERANCE, claim)


def check_command(tree: Path, model: Path) -> None:
    folder = tree.parent
    with Server(folder / "cache", wrapper=_instead_of_the_built_server(tree)) as server:
        words = ["--server", server.address, "run", model, "-i", model / "input.npy"]
        run(folder, tree / "bin/opserve", *words, "-o", "output.npz")
    (output,) = np.load(folder / "output.npz").values()
    error = relative_error(output, np.load(model / "expected.npy"))
    require(error <= TOLERANCE, f"the archive's command runs {model.name}, to within {error:.1e}")


def _instead_of_the_built_server(tree: Path) -> list[str]:
    return ["sh", "-c", 'shift; exec "$0" "$@"', str(tree / "bin/opserve-server")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("server_wheel", type=Path)
    parser.add_argument("--model", type=Path, help="a folder with input.npy and expected.npy too")
    arguments = parser.parse_args()
    model = arguments.model.resolve() if arguments.model else None
    commit = run(ROOT, "git", "rev-parse", "HEAD").strip()
    git_url = f"git+{ROOT.as_uri()}@{commit}#subdirectory=client/python"
    with tempfile.TemporaryDirectory() as folder:
        tree = unpack(arguments.archive.resolve(), Path(folder).resolve())
        wheels = arguments.wheel.resolve(), arguments.server_wheel.resolve()
        check_wheels_alone(*wheels, tree.parent / "wheels", model)
        check_python_package("the wheel", str(arguments.wheel.resolve()), tree, None)
        check_python_package("the git URL", git_url, tree, model)
        if model:
            check_command(tree, model)


if __name__ == "__main__":
    main()
