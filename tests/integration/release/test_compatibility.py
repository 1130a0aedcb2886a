"""What each release has left in tests/fixtures/release-*/ still works. See CONTRIBUTING.md."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.integration.release.public_names import public_names, read_names
from tests.support.cache import exported
from tests.support.common import ROOT


@pytest.fixture(params=sorted(ROOT.glob("tests/fixtures/release-*")), ids=lambda path: path.name)
def release(request):
    return request.param


def records(release, kind):
    lines = map(json.loads, (release / "export.jsonl").read_text().splitlines())
    return [record for record in lines if record["kind"] == kind]


def test_released_client_program_passes(release, start):
    subprocess.run([sys.executable, release / "client.py", start().address], check=True)


def test_released_names_remain(release, tmp_path):
    today = public_names(tmp_path)
    released = read_names(release / "names.txt")
    assert released.keys() - today.keys() == set()
    assert {x: lost for x, names in released.items() if (lost := names - today[x])} == {}


@pytest.mark.parametrize("source", ["cache", "export.jsonl"])
def test_released_cache_opens_whole(release, source, start, cache_dir, tmp_path):
    if source == "cache":
        shutil.copytree(release / source, cache_dir)
        server = start()
        assert any(entry.uses > 0 for entry in server.client.cache_entries())
    else:
        server = start("--cache-import", str(release / source))
    assert exported(server, tmp_path) == (release / "export.jsonl").read_text()
    stats = server.client.cache_stats()
    assert (stats.damaged_rows, stats.store_errors) == (0, 0)
    rules = {rule["key"] for rule in records(release, "rule") if rule.get("value")}
    assert {rule.id for rule in server.client.rules()} == rules != set()


def test_released_model_keeps_its_handle_problems_and_tactics(release, start):
    """A cache that opens is still lost if its keys are no longer asked for."""
    client = start("--tuning=off", "--cache-import", str(release / "export.jsonl")).client
    model = client.load(release / "model.onnx")
    assert {shape["key"].split("/")[0] for shape in records(release, "hot_shape")} == {model.handle}
    assert client.cache_stats().plans.misses == 1

    feeds = {x.name: np.zeros(x.shape, x.dtype) for x in model.inputs}
    result = model.run(feeds, profile=True)
    entries = {x["problem"]: x for x in records(release, "entry") if x["family"] != "plan"}
    tuned = {x.problem for x in result.steps if x.tactic in result.tactics}
    assert {x for x in tuned if not x.startswith("reorder")} - entries.keys() == set()
    for problem, entry in entries.items():
        explanation = client.explain(problem)
        assert (explanation.problem, explanation.family) == (problem, entry["family"])
        # Which tactics there are, and their values, depend on the processor.
        today = {x.tactic.split("=")[0] for x in explanation.candidates}
        assert today & {x["tactic"].split("=")[0] for x in entry["measurements"]}
