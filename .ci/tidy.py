"""Runs clang-tidy on each source file, except those that have passed as they now are.

Usage: tidy.py CLANG_TIDY BUILD_FOLDER STAMP_FOLDER [FILE...], after a build.
"""

import hashlib
import itertools
import json
import os
import shlex
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def own_dependencies(build: Path) -> dict[Path, list[Path]]:
    """Maps each source file to itself and the project's headers that it includes."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)

    def is_own(file: Path) -> bool:
        return file.is_relative_to(ROOT) and not file.name.startswith("cmake_pch")

    dependencies = {}
    for block in listing.strip().split("\n\n"):
        files = [Path(os.path.normpath(build / line.strip())) for line in block.splitlines()[1:]]
        if files:
            dependencies[files[0]] = [file for file in files if is_own(file)]
    return dependencies


class Flags:
    """Turns a command of GCC's into flags for clang, which needs its own precompiled headers."""

    def __init__(self, clang: Path, build: Path) -> None:
        self._clang = clang
        self._build = build
        self._lock = threading.Lock()

    def of(self, command: str) -> list[str]:
        compiler, *words = shlex.split(command)
        prefix = Path(compiler).parents[1]
        target = Path(compiler).name.removesuffix("-c++")
        shared = [
            "--no-default-config",
            f"--target={target}",
            f"--gcc-toolchain={prefix}",
            "-std=c++20",
            "-fopenmp-simd",
        ]
        shared += [f"--sysroot={prefix / target / 'sysroot'}", f"-isystem{prefix / 'include'}"]
        shared += ["-DNDEBUG"]
        own = [word for word in words if word.startswith(("-D", "-I"))]
        for option, value in itertools.pairwise(words):
            if option == "-isystem":
                own += [option, value]
            elif option == "-include":
                own += ["-include-pch", str(self._precompiled(Path(value), shared))]
        return shared + own

    def _precompiled(self, header: Path, flags: list[str]) -> Path:
        digest = hashlib.sha256(f"{self._clang}{flags}".encode() + header.read_bytes())
        path = self._build / f"tidy-{digest.hexdigest()[:12]}.pch"
        with self._lock:
            if not path.exists():
                options = ["-fpch-instantiate-templates", "-w", "-x", "c++-header"]
                subprocess.run([self._clang, *flags, *options, header, "-o", path], check=True)
        return path


def main() -> int:
    clang_tidy, build, stamps, *only = (Path(argument).absolute() for argument in sys.argv[1:])
    stamps.mkdir(parents=True, exist_ok=True)
    dependencies = own_dependencies(build)
    flags = Flags(clang_tidy.with_name("clang"), build)

    def check(entry: dict[str, str]) -> bool:
        source = Path(entry["file"])
        # The commands name both environments by their content.
        digest = hashlib.sha256(f"{clang_tidy}{entry['command']}".replace(str(ROOT), "").encode())
        for file in [ROOT / ".clang-tidy", source, *dependencies[source]]:
            digest.update(file.read_bytes())
        stamp = stamps / digest.hexdigest()
        if stamp.exists():
            return True
        command = [str(clang_tidy), "--quiet", str(source), "--", *flags.of(entry["command"])]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        if run.returncode == 0:
            stamp.touch()
        else:
            print(run.stdout or run.stderr, flush=True)
        return run.returncode == 0

    entries = json.loads((build / "compile_commands.json").read_text())
    written = [entry for entry in entries if not Path(entry["file"]).is_relative_to(build)]
    written = [entry for entry in written if entry["file"].endswith(".cc")]
    written = [entry for entry in written if not only or Path(entry["file"]) in only]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(check, written))
    print(f"clang-tidy: {sum(verdicts)} of {len(verdicts)} files are clean")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
