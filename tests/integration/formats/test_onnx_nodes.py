"""ONNX's own node tests, through the server. Each passes, or is refused as UNIMPLEMENTED.

To try a converter, run this file with regular expressions for the names of its cases:

    python tests/integration/formats/test_onnx_nodes.py '^test_conv' maxpool

That prints why each case is refused or wrong. "op 'X'" means that X has no converter; "op 'X':
attribute 'a'", "input 2" or "output 1" that its converter did not read or set that.

The cases in tests/fixtures/onnx-node-tests.txt must pass. To rewrite that list, run the tests with
UPDATE_ONNX_NODE_TESTS=1.
"""

import os
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import grpc
import numpy as np
import onnx
from onnx import numpy_helper

import opserve
from tests.support.common import ROOT
from tests.support.harness.server import Server

CASES = Path(onnx.__file__).parent / "backend/test/data/node"
PASS_LIST = ROOT / "tests/fixtures/onnx-node-tests.txt"
# Those of ONNX's own runner.
RTOL, ATOL, BFLOAT16_RTOL = 1e-3, 1e-7, 2**-6
# These expect single-precision rounding noise of 2e-7 where the answer is 0, which that tolerance
# does not excuse. They are held to the same tolerance against the exact transform.
INVERSE_DFTS = ("test_dft_inverse", "test_dft_inverse_opset19")


def read_tensors(folder, kind):
    count = len(list(folder.glob(f"{kind}_*.pb")))
    paths = (folder / f"{kind}_{index}.pb" for index in range(count))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def expected_outputs(case, data):
    if case.name not in INVERSE_DFTS:
        return read_tensors(data, "output")
    pairs = read_tensors(data, "input")[0].astype(np.float64)
    exact = np.fft.ifft(pairs[..., 0] + 1j * pairs[..., 1], axis=1)
    return [np.stack([exact.real, exact.imag], -1).astype(np.float32)]


def compare(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        f"{actual.dtype}{actual.shape} instead of {expected.dtype}{expected.shape}"
    )
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
    elif expected.dtype.name == "bfloat16":
        np.testing.assert_allclose(
            actual.astype(np.float32), expected.astype(np.float32), BFLOAT16_RTOL, ATOL
        )
    else:
        np.testing.assert_allclose(actual, expected, RTOL, ATOL)


def check(client, case):
    model = client.load(case / "model.onnx")
    try:
        graph = onnx.load(case / "model.onnx").graph
        for data in sorted(case.glob("test_data_set_*")):
            names = (value.name for value in graph.input)
            result = model.run(dict(zip(names, read_tensors(data, "input"), strict=True)))
            for value, expected in zip(graph.output, expected_outputs(case, data), strict=True):
                actual = result[value.name]
                # These hold NumPy's own draws. test_onnx_random_ops.py checks the distribution.
                drawn = case.name.startswith("test_bernoulli")
                compare(actual, (actual != 0).astype(expected.dtype) if drawn else expected)
    finally:
        model.unload()


def judge(client, case):
    """Returns "passed", "refused" or "WRONG", and the reason."""
    try:
        check(client, case)
    except opserve.Error as error:
        if error.code == grpc.StatusCode.UNIMPLEMENTED:
            return "refused", error.message.removeprefix("the model uses what is not supported: ")
        return "WRONG", str(error)
    except AssertionError as error:
        return "WRONG", " ".join(str(error).split())
    return "passed", ""


def test_each_node_test_passes_or_is_refused(untuned_server):
    verdicts = {case.name: judge(untuned_server.client, case) for case in sorted(CASES.iterdir())}
    passed = [name for name, (verdict, _) in verdicts.items() if verdict == "passed"]
    if os.environ.get("UPDATE_ONNX_NODE_TESTS"):
        PASS_LIST.write_text("".join(f"{name}\n" for name in passed))
    wrong = {name: why for name, (verdict, why) in verdicts.items() if verdict == "WRONG"}
    assert not wrong
    lost = set(PASS_LIST.read_text().split()) - set(passed)
    assert not {name: verdicts.get(name, "ONNX has no such case") for name in lost}


def main(patterns):
    cases = [case for case in sorted(CASES.iterdir()) if re.search("|".join(patterns), case.name)]
    counts = Counter()
    with tempfile.TemporaryDirectory() as cache:
        while cases:
            with Server(Path(cache), "--tuning", "off") as server:
                while cases:
                    case = cases.pop(0)
                    verdict, why = judge(server.client, case)
                    counts[verdict] += 1
                    if verdict != "passed":
                        print(f"{verdict} {case.name}: {why[:300]}")
                    if why.startswith("UNAVAILABLE"):
                        break  # The server has crashed, so the rest need another.
    print(dict(counts))
    return 1 if counts["WRONG"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
