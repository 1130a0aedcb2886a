"""The part of scripts/zoo that is quick and needs no PyTorch."""

import subprocess
import sys

import numpy as np
import pytest

from tests.zoo.case import Case, UnavailableError, record
from tests.zoo.catalog import ENTRIES
from tests.zoo.check import errors_of
from tests.zoo.export import export_missing, exported_case

QUICK = [
    x for x in ENTRIES if x.group == "real" or x.model in ("squeezenet1_1", "ssd", "ernie", "crnn")
]


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zoo")
    export_missing(QUICK, folder)
    return folder


@pytest.mark.parametrize("entry", QUICK, ids=lambda x: x.name)
def test_model_matches_its_oracle_at_two_shapes(untuned_server, exports, entry):
    try:
        case = exported_case(entry, exports)
    except UnavailableError as error:
        pytest.skip(str(error))
    first, second = ([x.shape for x in sample.feeds.values()] for sample in case.samples)
    assert first != second
    assert max(errors_of(case, untuned_server.client)) <= case.limit


@pytest.mark.parametrize(("factor", "code"), [(1, 0), (1.001, 1), (np.nan, 1)])
def test_command_fails_on_a_miss(exports, tmp_path, factor, code):
    name = "pdmodel/squeezenet1_1"
    case = Case.load(exports / name)
    case.samples[1].expected[0] *= factor
    (tmp_path / name).mkdir(parents=True)
    case.save(tmp_path / name)
    command = [sys.executable, "-m", "tests.zoo", "--folder", tmp_path, name]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == code
    assert result.stdout.endswith("1 FAILED\n" if code else "1 ok\n")


def test_model_that_ignores_its_input_is_no_case(tmp_path):
    inputs = [{"x": np.ones((1, 4), np.float32)}]
    with pytest.raises(ValueError, match="another input moves output 0"):
        record(tmp_path, lambda feeds: [1 + 1e-4 * feeds["x"]], inputs)
