"""What ONNX's node tests leave out of these ops, against ONNX Runtime."""

import random

import numpy as np
import pytest
from onnx.helper import make_node

from tests.support.common import Code, noise, refused
from tests.support.onnx_cases import run_both, save_model

SEEDS = 20


def check(client, folder, op_type, inputs, outputs, opset=17, **attrs):
    """Inputs that are None are absent, and all but the first are weights."""
    names = [name if x is not None else "" for name, x in inputs.items()]
    weights = {name: x for name, x in inputs.items() if x is not None}
    feeds = {names[0]: weights.pop(names[0])}
    node = make_node(op_type, names, outputs, **attrs)
    path = save_model(folder / "model.onnx", [node], feeds, outputs, weights, opset)
    for actual, expected in run_both(client, path, feeds):
        np.testing.assert_allclose(actual, expected, 2e-5, 2e-5, err_msg=str(node), strict=True)


@pytest.mark.parametrize(("op_type", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_recurrent_layer(client, tmp_path, op_type, gates):
    for seed in range(SEEDS):
        d = random.Random(seed)
        steps, batch, features = (d.randint(1, 5) for _ in range(3))
        hidden = d.choice([3, 8, 19])
        direction = d.choice(["forward", "reverse", "bidirectional"])
        count, width = 1 + (direction == "bidirectional"), gates * hidden
        inputs = {
            "x": noise(steps, batch, features),
            "w": noise(count, width, features, seed=1),
            "r": noise(count, width, hidden, seed=2) / 3,
        }
        optional = {
            "b": noise(count, 2 * width, seed=3),
            "lengths": np.int32([d.randint(0, steps) for _ in range(batch)]),
            "h": noise(count, batch, hidden, seed=4),
        }
        attrs, outputs = {"direction": direction, "hidden_size": hidden}, ["y", "last_h"]
        if op_type == "LSTM":
            optional |= {"c": noise(count, batch, hidden, seed=5), "p": noise(count, 3 * hidden)}
            outputs.append("last_c")
        elif op_type == "GRU":
            attrs["linear_before_reset"] = d.randint(0, 1)
        else:
            attrs["activations"] = [d.choice(["Tanh", "Relu"])] * count
        inputs |= {name: x if d.random() < 0.6 else None for name, x in optional.items()}
        check(client, tmp_path, op_type, inputs, outputs, **attrs)


@pytest.mark.parametrize(
    "attrs", [{"clip": 1.0}, {"input_forget": 1}, {"activations": ["Sigmoid", "Relu", "Tanh"]}]
)
def test_other_cells_are_refused(client, tmp_path, attrs):
    inputs = {"x": noise(2, 1, 3), "w": noise(1, 8, 3), "r": noise(1, 8, 2)}
    with refused(Code.UNIMPLEMENTED, *attrs):
        check(client, tmp_path, "LSTM", inputs, ["y"], hidden_size=2, **attrs)


def test_non_max_suppression(client, tmp_path):
    for seed in range(SEEDS):
        d = random.Random(seed)
        batch, classes, count = d.randint(1, 2), d.randint(1, 3), d.randint(1, 60)
        inputs = {
            "boxes": noise(batch, count, 4, seed=seed) + 1,
            "scores": noise(batch, classes, count, seed=seed + 1),
            "most": np.int64([d.choice([0, 3, 2**63 - 1])]),
            "overlap": np.float32([d.uniform(0.1, 0.6)]),
            "least": d.choice([None, np.float32([0.2])]),
        }
        check(client, tmp_path, "NonMaxSuppression", inputs, ["y"], center_point_box=seed % 2)


def test_roi_align(client, tmp_path):
    for seed in range(SEEDS):
        d = random.Random(seed)
        corner = noise(5, 2, seed=seed) * 5 + 3
        inputs = {
            "x": noise(2, 3, 7, 9),
            "rois": np.hstack([corner, corner + noise(5, 2, seed=seed + 1) * 3 + 3.2]),
            "images": np.int64([d.randint(0, 1) for _ in range(5)]),
        }
        attrs = {
            "mode": d.choice(["avg", "max"]),
            "output_height": d.randint(1, 3),
            "output_width": d.randint(1, 3),
            "sampling_ratio": d.randint(0, 2),
            "spatial_scale": d.choice([1.0, 0.5]),
        }
        check(client, tmp_path, "RoiAlign", inputs, ["y"], d.choice([10, 16]), **attrs)
