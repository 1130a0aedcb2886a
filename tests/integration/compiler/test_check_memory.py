"""--check-memory catches the faults of tests/support/planted/module.cc, and names their step."""

import numpy as np
import pytest

from tests.support.common import SANITIZED, Code, noise, refused, unary
from tests.support.harness.server import BUILD, Server

X = noise(3, 5)
# The softmax before and after puts relu's operands in the arena, and not in buffers of their own.
ALONE = [unary("relu")]
BETWEEN = [
    unary("softmax", out="a"),
    unary("relu", "a", "b"),
    unary("softmax", "b"),
    unary("softmax", "a", "z", axis=0),
]
IN_PLACE = BETWEEN[:3]
UNWRITTEN = "output 0 depends on memory that was never written"


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    module = f"--backend-module={BUILD}/lib/libopserve_planted_faults.so"
    with Server(tmp_path_factory.mktemp("cache"), "--check-memory", module) as server:
        yield server.client
        assert server.stop() == 0


def run(client, fault, ops):
    rule = client.pin(f"planted/{fault}", reason="a test")
    try:
        return client.run(ops, {"x": X})
    finally:
        client.remove_rule(rule)


@pytest.mark.skipif(SANITIZED, reason="ASan ends the server at some of these first")
@pytest.mark.parametrize(
    ("fault", "ops", "message"),
    [
        ("overrun", ALONE, "a write to byte 60 of the 60 bytes for an output"),
        ("overrun", BETWEEN, "a write to byte 60 of the 60 bytes for an output"),
        ("overrun", IN_PLACE, "a write to byte 60 of the 60 bytes for an output"),
        ("underrun", ALONE, "a write to byte -4 of the 60 bytes for an output"),
        ("underrun", BETWEEN, "a write to byte -4 of the 60 bytes for an output"),
        ("copied_guard", ALONE, "of the 60 bytes for an output"),
        ("copied_guard", BETWEEN, "of the 60 bytes for an output"),
        ("scratch_overrun", ALONE, "a write to byte 4 of the 4 bytes for scratch memory"),
        ("changed_input", ALONE, "a write to an input"),
        ("changed_input", BETWEEN, "a write to an input"),
        ("unwritten_output", ALONE, UNWRITTEN),
        ("unwritten_output", BETWEEN, UNWRITTEN),
        ("unwritten_scratch", IN_PLACE, UNWRITTEN),
        ("read_past_input", BETWEEN, UNWRITTEN),
    ],
)
def test_planted_fault_is_caught(planted, fault, ops, message):
    with refused(Code.INTERNAL, "(relu): --check-memory: ", message, f"by planted/{fault} on relu"):
        run(planted, fault, ops)
    expected = planted.run(ops, {"x": X}, reference=True)
    for name, actual in run(planted, "none", ops).items():
        np.testing.assert_allclose(actual, expected[name], rtol=1e-5)
