"""Fuzzes each target in turn, and reports how far it got.

All is kept in build/asan/fuzzing/TARGET: the log, the inputs that a later run goes on from, and
each finding. To see one again:

    scripts/shell --sanitizers build/asan/bin/opserve-fuzz --target=TARGET FILE

Once it is fixed, add it to tests/fuzz/corpus/TARGET, under a name that starts with "finding".
"""

import argparse
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fuzz.corpus import TARGETS, write_seeds

BUILD = Path(__file__).resolve().parents[2] / "build/asan"
# The targets' own limits are far lower, so passing one of these is a finding.
LIMITS = ["-timeout=60", "-rss_limit_mb=2048", "-malloc_limit_mb=256", "-max_len=16384"]
# Plans are freed by other threads, which makes libFuzzer look for leaks after every input.
# LeakSanitizer still looks once, at the end.
SETTINGS = ["-detect_leaks=0", "-report_slow_units=60", "-print_funcs=0", "-len_control=0"]
# For speed. Seeing a finding again gives the whole report. With no frames, no leak is reported.
ASAN_OPTIONS = ":malloc_context_size=2:quarantine_size_mb=16"
PAST_FINDINGS = ["-fork=1", "-ignore_crashes=1", "-ignore_timeouts=1", "-ignore_ooms=1"]


def fuzz(target: str, seconds: int, keep_going: bool) -> bool:
    """Returns whether it found nothing."""
    folder = BUILD / "fuzzing" / target
    findings, inputs = folder / "findings", folder / "inputs"
    write_seeds(target, folder / "seeds", borrowed=True)
    for path in (findings, inputs):
        path.mkdir(exist_ok=True)
    earlier = set(findings.iterdir())
    command = [str(BUILD / "bin/opserve-fuzz"), f"--target={target}", *LIMITS, *SETTINGS]
    command += [f"-max_total_time={seconds}", f"-artifact_prefix={findings}/"]
    command += [*(PAST_FINDINGS if keep_going else []), str(inputs), str(folder / "seeds")]
    env = os.environ | {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ASAN_OPTIONS}
    started = time.monotonic()
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=env)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    progress = re.findall(r"^#(\d+).* cov: (\d+)", (folder / "log").read_text("latin-1"), re.M)
    runs, edges = progress[-1] if progress else (0, 0)
    found = sorted(set(findings.iterdir()) - earlier)
    print(
        f"{target}: {time.monotonic() - started:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of",
        f"CPU, {runs} inputs, {edges} edges, {len(found)} findings",
        flush=True,
    )
    if found or process.returncode != 0:
        print(f"{target} failed; see {folder / 'log'}", *found, sep="\n  ", file=sys.stderr)
    return not found and process.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(
        "scripts/fuzz", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("targets", nargs="*", help=f"all of them by default: {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=600, help="for each target (default: 600)")
    parser.add_argument("--jobs", type=int, default=1, help="targets at once (default: 1)")
    parser.add_argument("--keep-going", action="store_true", help="do not stop at a finding")
    options = parser.parse_args()
    for target in set(options.targets) - set(TARGETS):
        parser.error(f"unknown target {target!r}; known: {', '.join(TARGETS)}")
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = [
            pool.submit(fuzz, target, options.seconds, options.keep_going)
            for target in options.targets or TARGETS
        ]
    return 0 if all(run.result() for run in runs) else 1


if __name__ == "__main__":
    sys.exit(main())
