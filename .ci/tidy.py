"""Runs clang-tidy on each source file, except those that have passed as they now are.

Usage: tidy.py CLANG_TIDY BUILD_FOLDER STAMP_FOLDER [FILE...], after a build.
"""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def own_dependencies(build: Path) -> dict[Path, list[Path]]:
    """Maps each source file to itself and the project's headers that it includes."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    dependencies = {}
    for block in listing.strip().split("\n\n"):
        files = [Path(os.path.normpath(build / line.strip())) for line in block.splitlines()[1:]]
        if files:
            dependencies[files[0]] = [file for file in files if file.is_relative_to(ROOT)]
    return dependencies


def main() -> int:
    clang_tidy, build, stamps, *only = (Path(argument).absolute() for argument in sys.argv[1:])
    stamps.mkdir(parents=True, exist_ok=True)
    dependencies = own_dependencies(build)
    openmp_headers = clang_tidy.parents[1] / "include"
    command = [
        str(clang_tidy),
        "--quiet",
        "-p",
        str(build),
        f"--extra-arg=-idirafter{openmp_headers}",
    ]

    def check(entry: dict[str, str]) -> bool:
        source = Path(entry["file"])
        # The commands name both environments by their content.
        digest = hashlib.sha256(f"{command}{entry['command']}".replace(str(ROOT), "").encode())
        for file in [ROOT / ".clang-tidy", *dependencies[source]]:
            digest.update(file.read_bytes())
        stamp = stamps / digest.hexdigest()
        if stamp.exists():
            return True
        run = subprocess.run([*command, source], capture_output=True, text=True, check=False)
        if run.returncode == 0:
            stamp.touch()
        else:
            print(run.stdout or run.stderr, flush=True)
        return run.returncode == 0

    entries = json.loads((build / "compile_commands.json").read_text())
    written = [entry for entry in entries if not Path(entry["file"]).is_relative_to(build)]
    written = [entry for entry in written if not only or Path(entry["file"]) in only]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(check, written))
    print(f"clang-tidy: {sum(verdicts)} of {len(verdicts)} files are clean")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
