"""Runs whole models through a server, and compares each with the runtime that it comes from.

Each is exported once, with inputs of two shapes. The real/ group needs $OPSERVE_TEST_MODELS.
"""

import argparse
import fnmatch
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import opserve
from tests.support.harness.server import Server
from tests.zoo.case import UnavailableError
from tests.zoo.catalog import ENTRIES, Entry
from tests.zoo.check import errors_of
from tests.zoo.export import ExportError, export_missing, exported_case


def judge(entry: Entry, folder: Path, client: opserve.Client) -> tuple[str, str]:
    """Returns the verdict, and the rest of the table's row."""
    try:
        case = exported_case(entry, folder)
        errors = errors_of(case, client)
    except UnavailableError as error:
        return "skipped", str(error)
    except (ExportError, opserve.Error, ValueError) as error:
        return "FAILED", str(error)
    verdict = "ok" if max(errors) <= case.limit else "FAILED"
    return verdict, "  ".join(f"{x:.1e}" for x in (*errors, case.limit))


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/zoo", description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", metavar="PATTERN", help="part of a name, as in pir/ or 'onnx/*net'"
    )
    parser.add_argument("--tuning", choices=["off", "blocking"], default="off")
    parser.add_argument("--folder", type=Path, required=True, help="where exports are kept")
    parser.add_argument("--export-again", action="store_true", help="discard earlier exports")
    arguments = parser.parse_args()
    chosen: list[Entry] = []
    for pattern in arguments.patterns or [""]:
        found = [x for x in ENTRIES if fnmatch.fnmatch(x.name, f"*{pattern}*")]
        if not found:
            parser.error(f"{pattern!r} matches none of {' '.join(x.name for x in ENTRIES)}")
        chosen += [x for x in found if x not in chosen]

    folder = arguments.folder.resolve()
    if arguments.export_again:
        for entry in chosen:
            shutil.rmtree(folder / entry.name, ignore_errors=True)
    export_missing(chosen, folder)

    verdicts: Counter[str] = Counter()
    print(f"{'relative L2 error of':37}{'':9}shape 1  shape 2  limit")
    with (
        tempfile.TemporaryDirectory() as cache,
        Server(Path(cache), "--tuning", arguments.tuning) as server,
    ):
        for entry in chosen:
            verdict, details = judge(entry, folder, server.client)
            verdicts[verdict] += 1
            print(f"{entry.name:37}{verdict:9}{details}", flush=True)
            if server.process.poll() is not None:
                print(f"The server died:\n{server.log()}", file=sys.stderr)
                return 1
    print("\n" + ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))
    return 1 if verdicts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
