"""The rnn op against Paddle itself, on seeded random shapes and attributes."""

import numpy as np
import paddle
import pytest

import opserve
from tests.integration.ops.paddle_cases import SEEDS, C, Draw
from tests.support.common import Code, refused

GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}


def draw_rnn(d, mode):
    steps, batch, features, layers = (
        d.randint(1, 6),
        d.randint(1, 5),
        d.randint(1, 9),
        d.randint(1, 3),
    )
    hidden, directions = d.choice([1, 5, 8, 19]), d.randint(1, 2)
    width, cells = GATES[mode] * hidden, layers * directions
    shapes = []
    for cell in range(cells):
        shapes += [[width, features if cell < directions else directions * hidden], [width, hidden]]
    inputs = {
        "Input": [d.tensor([steps, batch, features])],
        "PreState": [d.tensor([cells, batch, hidden], -1, 1) for _ in range(1 + (mode == "LSTM"))],
        "WeightList": [d.tensor(shape, -0.4, 0.4) for shape in shapes + [[width]] * 2 * cells],
    }
    if d.coin():
        inputs["SequenceLength"] = [paddle.to_tensor(np.int32(d.ints(batch, 1, steps)))]
    attrs = {
        "dropout_prob": 0.0,
        "is_bidirec": directions == 2,
        "input_size": features,
        "hidden_size": hidden,
        "num_layers": layers,
        "mode": mode,
        "seed": 0,
        "is_test": True,
    }
    return inputs, attrs


def run(client, inputs, attrs, reference=False):
    slots = {slot: [f"{slot}{i}" for i in range(len(xs))] for slot, xs in inputs.items()}
    feeds = {f"{slot}{i}": x.numpy() for slot, xs in inputs.items() for i, x in enumerate(xs)}
    states = ["h", "c"][: len(inputs["PreState"])]
    outputs = {"Out": "out", "State": states, "DropoutState": "dropout", "Reserve": "reserve"}
    result = client.run([opserve.op("rnn", slots, outputs, attrs)], feeds, reference=reference)
    return [result[name] for name in ["out", *states]]


@pytest.mark.parametrize("mode", GATES)
def test_rnn_matches_paddle(client, mode):
    for seed in range(SEEDS):
        inputs, attrs = draw_rnn(Draw(seed), mode)
        out, _, states = C.rnn(
            inputs["Input"][0],
            inputs["PreState"],
            inputs["WeightList"],
            inputs.get("SequenceLength", [None])[0],
            paddle.zeros([1], "uint8"),
            *attrs.values(),
        )
        for reference in (False, True):
            results = run(client, inputs, attrs, reference)
            for result, expected in zip(results, [out, *states], strict=True):
                note = f"{seed=} {attrs} {reference=}"
                np.testing.assert_allclose(
                    result, expected.numpy(), 2e-5, 2e-5, err_msg=note, strict=True
                )


def test_rnn_refuses_what_does_not_fit(client):
    inputs, attrs = draw_rnn(Draw(0), "LSTM")
    too_long = paddle.full([inputs["Input"][0].shape[1]], 99, "int32")
    with refused(Code.OUT_OF_RANGE, "SequenceLength holds 99"):
        run(client, inputs | {"SequenceLength": [too_long]}, attrs)
    with refused(Code.INVALID_ARGUMENT, "WeightList[0]"):
        run(client, inputs | {"WeightList": inputs["WeightList"][::-1]}, attrs)
    with refused(Code.UNIMPLEMENTED, "dropout_prob"):
        run(client, inputs, attrs | {"is_test": False, "dropout_prob": 0.5, "num_layers": 2})
