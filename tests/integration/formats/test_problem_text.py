"""The text that names a problem, as Bench reads it."""

import numpy as np
import pytest

import opserve
from tests.support.common import Code, binary, conv, noise, refused, unary

IMAGE = "X=float32[1,8,4,4]"
CONV = "conv2d Input=float32[1,8,4,4] Filter=float32[8,8,1,1]"


def canonical(client, problems):
    """What the server makes of the problems, without running any."""
    return [case.problem for case in client.bench(problems, tactics="no such tactic").cases]


def assert_steps_read_back(client, result):
    problems = [step.problem for step in result.steps]
    report = client.bench(problems, tactics="no such tactic")
    assert [case.problem for case in report.cases] == problems
    assert all("tactic" in case.reason and "view" not in case.reason for case in report.cases)


@pytest.mark.parametrize(
    "ops",
    [
        [
            conv(out="c", paddings=[1, 1]),
            binary("elementwise_add", "c", "x", "s"),
            unary("relu6", "s"),
        ],
        [conv(op_type="conv2d_transpose", strides=[2, 2], output_padding=[1, 0])],
        [conv(data_format="NHWC", out="c"), unary("leaky_relu", "c", alpha=0.1)],
        [unary("scale", out="s", scale=-0.5, bias=1e-20), binary("elementwise_sub", "x", "s")],
        [unary("clip", min=0.0, max=float("inf"))],
        [unary("pow", factor=2.5)],
        [unary("pad", paddings=[0, 0, 1, 0, -1, 2, 3, 4], pad_value=1.0)],
        [unary("reduce_sum", dim=[0, 2], keep_dim=True)],
        [unary("reduce_max", dim=[1])],
        [unary("cumprod", dim=-1)],
        [unary("tile", repeat_times=[1, 2, 1, 3])],
        [
            opserve.op(
                "slice", {"Input": "x"}, {"Out": "y"}, {"axes": [2], "starts": [1], "ends": [5]}
            )
        ],
        [unary("nearest_interp_v2", scale=[1.5, 2.0])],
        [opserve.op("split", {"X": "x"}, {"Out": ["a", "b"]}, {"axis": 1, "sections": [3, 5]})],
        [opserve.op("top_k_v2", {"X": "x"}, {"Out": "y", "Indices": "i"}, {"k": 2})],
    ],
    ids=lambda ops: "+".join(op.type for op in ops),
)
def test_the_problems_of_a_profile_read_back(client, ops):
    constants = {"w": noise(8, 8, 3, 3)} if "conv" in ops[0].type else {}
    result = client.run(ops, {"x": noise(2, 8, 8, 8)}, constants=constants, profile=True)
    assert_steps_read_back(client, result)


@pytest.mark.parametrize("name", ["small", "shufflenet"])
def test_the_problems_of_exported_models_read_back(untuned_server, exported, name):
    model = untuned_server.client.load(exported / name)
    result = model.run({"x": np.load(exported / name / "input.npy")}, profile=True)
    assert_steps_read_back(untuned_server.client, result)


def test_short_forms_become_canonical(client):
    assert canonical(
        client,
        [
            "shuffle_grad  X=int8[2, 6]\tgroup=2 axis=-1 deterministic",
            "relu X=float32[3] Epilogue=const:float32[1]|rsub(#1)|leaky_relu(0.1)",
            "matmul_v2 X=float32[4] Y=const:float32[4,5] tf32",
            "reorder X=uint8[1,32,2,2]:nhwc->uint8[1,32,2,2]:nChw32c",
        ],
    ) == [
        "shuffle X=int8[2,6] axis=1 group=3 deterministic -> int8[2,6]",
        "relu X=float32[3] Epilogue=const:float32[1] | relu | rsub(#1) | leaky_relu(0.1,0)"
        " -> float32[3]",
        "matmul_v2 X=float32[1,4] Y=const:float32[4,5] trans_x=false trans_y=false tf32"
        " -> float32[1,5]",
        "reorder X=uint8[1,32,2,2]:nhwc -> uint8[1,32,2,2]:nChw32c",
    ]


def test_an_op_that_decomposes_gives_each_of_its_problems(client):
    problems = canonical(client, "addmm X=float32[2,3] Y=float32[3,4] Input=float32[4]")
    assert [problem.split()[0] for problem in problems] == ["matmul_v2", "elementwise_add"]


@pytest.mark.parametrize(
    ("before", "field", "after", "code", "message"),
    [
        ("", "shufle", f" {IMAGE}", Code.NOT_FOUND, "'shuffle'"),
        ("", "shuffle", " group=2", Code.INVALID_ARGUMENT, "input X is missing"),
        ("relu ", "Y=float32[2]", "", Code.INVALID_ARGUMENT, "no input 'Y'"),
        ("relu ", "X=flaot32[2]", "", Code.INVALID_ARGUMENT, "'float32'"),
        ("relu ", "X=float32[2,-1]", "", Code.INVALID_ARGUMENT, "negative"),
        ("relu ", "X=float32[2x3]", "", Code.INVALID_ARGUMENT, "'2x3' is not a whole number"),
        ("relu ", "X=float32[2,3", " tf32", Code.INVALID_ARGUMENT, "']' is missing"),
        ("relu ", "X=float32[1,3,2,2]:nChw8c", "", Code.INVALID_ARGUMENT, "cannot have layout"),
        (f"relu {IMAGE} ", "X=float32[2]", "", Code.INVALID_ARGUMENT, "given twice"),
        (f"shuffle {IMAGE} ", "grop=2", "", Code.INVALID_ARGUMENT, "'group'"),
        (f"shuffle {IMAGE} ", "grop=2", " -> float32[1,8,4,4]", Code.INVALID_ARGUMENT, "'group'"),
        (f"shuffle {IMAGE} ", "group=0", "", Code.OUT_OF_RANGE, "greater than 0"),
        (f"shuffle {IMAGE} ", "group=2.5", "", Code.INVALID_ARGUMENT, "of type int"),
        (f"shuffle {IMAGE} ", "axis=4", "", Code.OUT_OF_RANGE, "outside [-4, 4)"),
        (f"shuffle {IMAGE} ", "fast", "", Code.INVALID_ARGUMENT, "ATTRIBUTE=VALUE"),
        (f"shuffle {IMAGE} -> ", "float32[8]", "", Code.INVALID_ARGUMENT, "is float32[1,8,4,4]"),
        (f"reshape2 {IMAGE} ", "Shape=int32[2]", "", Code.INVALID_ARGUMENT, "2 values"),
        (f"{CONV} | ", "rellu", "", Code.INVALID_ARGUMENT, "'relu'"),
        (f"{CONV} | ", "add(#7)", "", Code.INVALID_ARGUMENT, "#7 must be"),
        (f"{CONV} ", "Epilogue=float32[8]", " | add(#2)", Code.INVALID_ARGUMENT, "broadcast"),
        (
            "slice Input=float32[9] origin=1 shape=[5] ",
            "strides=[2]",
            " -> float32[5]",
            Code.OUT_OF_RANGE,
            "leaves the 9 elements",
        ),
    ],
)
def test_a_malformed_problem_is_refused_at_its_field(client, before, field, after, code, message):
    with refused(code, f"line 1, column {len(before) + 1} ('{field}')", message):
        client.bench(before + field + after)


def test_mistyped_problems_are_refused_or_run(client):
    seeds = [
        "conv2d Input=float32[1,8,4,4] Filter=const:float32[8,8,1,1] Epilogue=float32[1,8,1,1]"
        " strides=[2,1] data_format='NCHW' | add(#2) | clip(0,6) -> float32[1,8,2,4]:nhwc",
        "slice Input=int8[4,9] origin=1 shape=[2,4] strides=[9,2] -> int8[2,4]",
        "elementwise_mul X=float32[2,3] Y=float32[1,3] | mul(#1) | exp -> float32[2,3]",
        "pad X=int32[2,3] Value=const:int32[] before=[1,0] mode='constant' -> int32[4,3]",
        "reorder X=float32[1,8,2,2] -> float32[1,8,2,2]:nhwc",
    ]
    assert client.bench(seeds).failed == 0
    random = np.random.default_rng(0)
    codes = set()
    for _ in range(400):
        text = list(random.choice(seeds))
        text[random.integers(len(text))] = random.choice(["", *"0139-,[]()#|=:' "])
        try:
            assert client.bench("".join(text), budget_seconds=5).failed == 0
        except opserve.Error as error:
            codes.add(error.code)
    assert codes <= {Code.INVALID_ARGUMENT, Code.NOT_FOUND, Code.OUT_OF_RANGE}
