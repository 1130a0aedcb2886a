"""Runs the image that scripts/image has built, twice on one volume, and checks what it promises."""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import opserve
from tests.packaging.container import Container, free_addresses
from tests.packaging.verdict import require
from tests.support.harness.compare import TOLERANCE, relative_error
from tests.support.harness.demo import make_feeds
from tests.support.harness.resnet import resnet18

MAX_CPU_MEGABYTES = 250
CACHE = "/var/cache/opserve"
USER = 10001


def check_contents(container: Container, target: str) -> None:
    usage = subprocess.check_output(["du", "-s", "--block-size=1MB", container.root], text=True)
    size = int(usage.split()[0])
    if target == "cpu":
        require(size <= MAX_CPU_MEGABYTES, f"{size} MB unpacked, of at most {MAX_CPU_MEGABYTES}")
    else:
        module = container.root / "opt/opserve/lib/libopserve_cuda.so"
        require(module.is_file(), f"{size} MB unpacked, with the GPU backend")
    require(list(container.config["Volumes"]) == [CACHE], f"{CACHE} is a volume")
    owner = (container.root / CACHE.lstrip("/")).stat().st_uid
    require(owner == USER, "a new volume belongs to the server's user", owner)


def check_confinement(container: Container, pid: int) -> None:
    status = Path(f"/proc/{pid}/status").read_text()
    is_confined = all(
        re.search(line, status, re.MULTILINE)
        for line in (r"^Name:\sopserve-server$", rf"^Uid:(\s{USER}){{4}}$", r"^CapEff:\s0+$")
    )
    require(is_confined, f"the server runs as user {USER}, without capabilities", status)
    kernel = ["(", "-path", "/proc", "-o", "-path", "/sys", "-o", "-path", "/dev", ")", "-prune"]
    found = container.run(
        "find", "/", *kernel, "-o", "!", "-type", "l", "-writable", "-print", "-prune"
    )
    require(found.stdout.split() == [CACHE], "it can write nowhere but on the volume", found)


def run_model(client: opserve.Client, folder: Path | None) -> None:
    if folder:
        model = client.model(folder.name)
        result = model.run({model.inputs[0].name: np.load(folder / "input.npy")})
        expected = np.load(folder / "expected.npy")
    else:
        model = client.load(resnet18())
        feeds = make_feeds(model, [])
        result = model.run(feeds)
        (expected,) = model.run(feeds, reference=True).values()
    (output,) = result.values()
    error = relative_error(output, expected)
    name = folder.name if folder else "ResNet-18"
    require(error <= TOLERANCE, f"it serves {name}, to within {error:.1e}")


def problems_in_cache(client: opserve.Client) -> set[str]:
    return {entry.problem for entry in client.cache_entries()}


def make_volumes(scratch: Path, model: Path | None) -> list[str]:
    cache, models = scratch / "cache", scratch / "models"
    cache.mkdir()
    os.chown(cache, USER, USER)
    models.mkdir()
    if model:
        exports = shutil.ignore_patterns("*.onnx") if any(model.glob("*.pdiparams")) else None
        shutil.copytree(model, models / model.name / "1", ignore=exports)
    subprocess.run(["chmod", "-R", "a+rX", scratch], check=True)
    return [f"{cache}:{CACHE}", f"{models}:/models:ro"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=["cpu", "gpu"])
    parser.add_argument("--model", type=Path, help="a folder with input.npy and expected.npy too")
    arguments = parser.parse_args()
    model = arguments.model.resolve() if arguments.model else None
    # Under chroot isolation the container shares this machine's network.
    address, metrics, health = free_addresses(3)
    variables = {
        "OPSERVE_LISTEN": address,
        "OPSERVE_METRICS_LISTEN": metrics,
        "OPSERVE_HEALTH_LISTEN": health,
        "OPSERVE_MODEL_REPOSITORY": "/models",
        "OPSERVE_TUNING": "blocking",
    }
    image = f"opserve:{arguments.target}"
    with tempfile.TemporaryDirectory() as scratch:
        volumes = make_volumes(Path(scratch), model)
        with Container(image, volumes, variables) as first:
            check_contents(first, arguments.target)
            with first.serving() as pid, opserve.Client(address) as client:
                check_confinement(first, pid)
                run_model(client, model)
                cold, written = client.cache_stats(), problems_in_cache(client)
            require(not first.is_healthy(), "the health check passes only while it serves")
        require(
            cold.measurements > 0, f"it measured {cold.measurements} tactics, and exited with 0"
        )
        with Container(image, volumes, variables) as second:  # noqa: SIM117 - reads as the first
            with second.serving(), opserve.Client(address) as client:
                run_model(client, model)
                warm, kept = client.cache_stats(), problems_in_cache(client)
        require(
            warm.measurements == warm.misses == 0 and kept == written and warm.hits > 0,
            f"a new container on the volume has all {len(written)} entries, and measures nothing",
            warm,
        )


if __name__ == "__main__":
    main()
