"""ONNX's Resize over all its attributes, and at the sizes where rounding decides."""

import itertools
import random

import numpy as np
import pytest

from tests.integration.ops.onnx_layers import Node, assert_matches_onnxruntime, ints
from tests.support.common import noise, unary

SEEDS = 60
CROP = "tf_crop_and_resize"
MAPPINGS = ["half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "tf_half_pixel_for_nn"]
MAPPINGS += ["asymmetric", "align_corners", CROP]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
SCALES = [0.3, 1 / 3, 0.5, 0.6, 2 / 3, 0.7, 0.75, 0.9, 1, 1.05, 1.1, 1.2, 1.5, 1.7, 2, 2.5, 10 / 3]


def draw_shape(d, forms):
    """A shape, and the axes to resize."""
    sides, channels = ints(d, 3, 4, 14), d.choice([1, 3, 8])
    return {
        "image": ([1, channels, *sides[:2]], [2, 3]),
        "channels last": ([1, *sides[:2], channels], [1, 2]),
        "matrix": (sides[:2], [0, 1]),
        "volume": ([1, 2, *sides], [2, 3, 4]),
    }[d.choice(forms)]


def draw_resize(d, mode, antialias):
    # ONNX had dropped tf_half_pixel_for_nn by the time it gained antialiasing.
    mapping = d.choice([x for x in MAPPINGS if not (antialias and x.endswith("nn"))])
    forms = ["image", "image", "matrix"]
    if mode != "cubic" and not (antialias and mapping == CROP):
        forms += ["channels last", "volume"]
    shape, axes = draw_shape(d, forms)
    opset = d.choice([18, 19] if antialias else [11, 13, 18, 19])
    attrs = {"mode": mode, "coordinate_transformation_mode": mapping}
    attrs |= {"nearest_mode": d.choice(ROUNDINGS), "cubic_coeff_a": d.choice([-0.75, -0.5])}
    if antialias:
        attrs["antialias"] = 1
    if antialias or mode == "cubic":
        attrs["exclude_outside"] = d.randint(0, 1)
    if opset >= 18 and d.randint(0, 1):
        attrs["axes"] = axes = d.sample(axes, len(axes))

    def each_axis(choices, others):
        chosen = {axis: d.choice(choices(shape[axis])) for axis in axes}
        return [chosen.get(i, others[i]) for i in attrs.get("axes", range(len(shape)))]

    absent, ones = np.float32([]) if opset == 11 else None, [1] * len(shape)
    roi = absent
    if mapping == CROP:
        starts = each_axis(lambda _: [-0.2, 0, 0.1, 0.25, 0.9], [0] * len(shape))
        roi = np.float32(starts + each_axis(lambda _: [0.2, 0.6, 0.75, 1, 1.3], ones))
        attrs["extrapolation_value"] = 7.0
    # ONNX Runtime ignores the region along an axis that keeps its size.
    if d.randint(0, 1):
        scales = each_axis(
            lambda n: [x for x in SCALES if mapping != CROP or int(n * x) != n], ones
        )
        return Node("Resize", [noise(*shape), roi, np.float32(scales)], attrs, opset)
    sizes = each_axis(lambda n: [x for x in range(1, 21) if mapping != CROP or x != n], shape)
    if "axes" in attrs and mapping != CROP:
        attrs["keep_aspect_ratio_policy"] = d.choice(["stretch", "not_smaller", "not_larger"])
    return Node("Resize", [noise(*shape), roi, absent, np.int64(sizes)], attrs, opset)


@pytest.mark.parametrize(
    ("mode", "antialias"),
    [("nearest", False), *itertools.product(["linear", "cubic"], [False, True])],
)
def test_resize_matches_onnxruntime(untuned_server, tmp_path, mode, antialias):
    for seed in range(SEEDS):
        node = draw_resize(random.Random(f"{mode} {antialias} {seed}"), mode, antialias)
        assert_matches_onnxruntime(untuned_server.client, tmp_path, node, f"{seed=}")


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("mapping", [x for x in MAPPINGS if x != CROP])
def test_ties_fall_as_in_onnxruntime(untuned_server, tmp_path, mapping, rounding):
    """Each axis has a ratio that puts positions on halves or on whole numbers, but for rounding."""
    attrs = {"coordinate_transformation_mode": mapping, "nearest_mode": rounding}
    x = np.arange(20 * 14 * 26, dtype=np.float32).reshape(20, 14, 26)
    for inputs in ([None, np.int64([6, 9, 22])], [np.float32([0.3, 1.2, 0.6])]):
        node = Node("Resize", [x, None, *inputs], attrs)
        assert_matches_onnxruntime(untuned_server.client, tmp_path, node)


@pytest.mark.parametrize("fed", [1, 3])
@pytest.mark.parametrize("opset", [13, 18, 19])
def test_aligned_corners_keep_both_ends(untuned_server, tmp_path, opset, fed):
    attrs = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    inputs = [np.float32([1, 2, 3, 4, 5]), None, np.float32([0.5])]
    node = Node("Resize", inputs, attrs, opset, fed=fed)
    for (y,) in node.on_server(untuned_server.client, tmp_path):
        assert y.tolist() == [1, 5]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32])
def test_integers_are_interpolated(untuned_server, tmp_path, dtype):
    """By factors whose weights are exact, so that no rounding error decides what is cut off."""
    x = (127 * (noise(1, 2, 6, 8) + (dtype == np.uint8))).astype(dtype)
    for mode, scales in itertools.product(["nearest", "linear"], [[2, 4], [0.5, 2]]):
        node = Node("Resize", [x, None, np.float32([1, 1, *scales])], {"mode": mode})
        assert_matches_onnxruntime(untuned_server.client, tmp_path, node)


def test_integers_neither_fade_nor_wrap_round(untuned_server, tmp_path):
    x = np.uint8([[255] * 6 + [0] * 6] * 3)
    for mode, antialias in itertools.product(["linear", "cubic"], [0, 1]):
        attrs = {"mode": mode, "antialias": antialias}
        node = Node("Resize", [x, None, None, np.int64([7, 31])], attrs)
        for (y,) in node.on_server(untuned_server.client, tmp_path):
            assert (y[:, :13] == 255).all()
            assert (y[:, 18:] == 0).all()


def test_large_integers_keep_their_last_digits(untuned_server, tmp_path):
    x = np.int32([2**31 - 3, 2**31 - 1])
    attrs = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    node = Node("Resize", [x, None, None, np.int64([3])], attrs)
    for (y,) in node.on_server(untuned_server.client, tmp_path):
        assert y.tolist() == [2**31 - 3, 2**31 - 2, 2**31 - 1]


def test_infinity_stays_one_and_reaches_only_its_neighbours(untuned_server, tmp_path):
    x = np.float32([[[[1, np.inf, 3]]]])
    attrs = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    node = Node("Resize", [x, None, None, np.int64([1, 1, 1, 5])], attrs)
    for (y,) in node.on_server(untuned_server.client, tmp_path):
        assert y.ravel().tolist() == [1, np.inf, np.inf, np.inf, 3]
    attrs = {"out_h": 1, "out_w": 5, "align_corners": True}
    y = untuned_server.client.run([unary("bilinear_interp_v2", **attrs)], {"x": x})["y"]
    assert y.ravel().tolist() == [1, np.inf, np.inf, np.inf, 3]
