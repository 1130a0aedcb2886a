"""The box and suppression ops against Paddle itself, on seeded random shapes and attributes."""

import numpy as np
import paddle
import pytest

import opserve
from tests.integration.ops.paddle_cases import SEEDS, C, Draw, as_list
from tests.support.common import Code, noise, refused


def int32(values):
    return paddle.to_tensor(np.int32(values))


def boxes(d, *shape, extent=20.0):
    corner = d.tensor([*shape, 2], 0, extent / 2)
    return paddle.concat([corner, corner + d.tensor([*shape, 2], extent / 10, extent / 2)], -1)


def prior_box(d):
    x, image = d.tensor([1, 2, *d.ints(2, 1, 5)]), d.tensor([1, 3, *d.ints(2, 20, 40)])
    least = [d.uniform(2, 9) for _ in range(d.randint(1, 2))]
    attrs = {
        "min_sizes": least,
        "max_sizes": [size * 2 for size in least] if d.coin() else [],
        "aspect_ratios": d.sample([1.0, 2.0, 3.0, 0.5], d.randint(1, 3)),
        "variances": [0.1, 0.15, 0.2, 0.25],
        "flip": d.coin(),
        "clip": d.coin(),
        "step_w": d.choice([0.0, 6.0, 6.0]),
        "step_h": d.choice([0.0, 7.0, 7.0]),
        "offset": d.choice([0.5, 0.25]),
        "min_max_aspect_ratios_order": d.coin(),
    }
    expected = C.prior_box(x, image, *attrs.values())
    return {"Input": x, "Image": image}, attrs, ["Boxes", "Variances"], expected


def box_coder(d):
    count, others, decode, axis = d.randint(1, 6), d.randint(1, 4), d.coin(), d.randint(0, 1)
    offsets = d.tensor([count, others, 4] if axis else [others, count, 4], -1, 1)
    inputs = {
        "PriorBox": boxes(d, count),
        "PriorBoxVar": d.tensor([count, 4], 0.1, 1) if d.coin() else None,
        "TargetBox": offsets if decode else boxes(d, others),
    }
    attrs = {
        "code_type": "decode_center_size" if decode else "encode_center_size",
        "box_normalized": d.coin(),
        "axis": axis,
        "variance": [0.1, 0.2, 0.3, 0.4] if inputs["PriorBoxVar"] is None and d.coin() else [],
    }
    return inputs, attrs, ["OutputBox"], [C.box_coder(*inputs.values(), *attrs.values())]


def yolo_box(d):
    batch, anchors, classes, iou_aware = *d.ints(3, 1, 3), d.coin()
    inputs = {
        "X": d.tensor([batch, anchors * (5 + classes + iou_aware), *d.ints(2, 1, 5)], -2, 2),
        "ImgSize": int32([d.ints(2, 20, 50) for _ in range(batch)]),
    }
    attrs = {
        "anchors": d.ints(2 * anchors, 2, 12),
        "class_num": classes,
        "conf_thresh": d.choice([0.01, 0.4]),
        "downsample_ratio": d.choice([8, 32]),
        "clip_bbox": d.coin(),
        "scale_x_y": d.choice([1.0, 1.05]),
        "iou_aware": iou_aware,
        "iou_aware_factor": 0.4,
    }
    return inputs, attrs, ["Boxes", "Scores"], C.yolo_box(*inputs.values(), *attrs.values())


def roi_align(d):
    counts = d.ints(d.randint(1, 3), 1, 3)
    inputs = {
        "X": d.tensor([len(counts), d.choice([1, 17]), *d.ints(2, 4, 12)]),
        "ROIs": boxes(d, sum(counts)) - 3,
        "RoisNum": int32(counts),
    }
    attrs = {
        "pooled_height": d.randint(1, 4),
        "pooled_width": d.randint(1, 4),
        "spatial_scale": d.choice([1.0, 0.5, 0.125]),
        "sampling_ratio": d.choice([-1, 0, 1, 2]),
        "aligned": d.coin(),
    }
    return inputs, attrs, ["Out"], [C.roi_align(*inputs.values(), *attrs.values())]


def scored_boxes(d):
    batch, classes, count = d.randint(1, 3), d.randint(1, 4), d.randint(1, 30)
    return {"BBoxes": boxes(d, batch, count), "Scores": d.tensor([batch, classes, count], 0, 1)}


def limits(d):
    return {
        "score_threshold": d.choice([0.0, 0.3, 0.3, 2.0]),
        "nms_top_k": d.choice([-1, 10]),
        "keep_top_k": d.choice([-1, 7]),
    }


def multiclass_nms3(d):
    inputs = scored_boxes(d) | {"RoisNum": None}
    if d.coin():
        counts = [*d.ints(2, 0, 12), 3]
        scores = d.tensor([sum(counts), 3], 0, 1)
        inputs = {"BBoxes": boxes(d, sum(counts), 3), "Scores": scores, "RoisNum": int32(counts)}
    attrs = limits(d) | {
        "nms_threshold": d.choice([0.2, 0.7]),
        "normalized": d.coin(),
        "nms_eta": d.choice([1.0, 0.8]),
        "background_label": d.randint(-1, 1),
    }
    expected = C.multiclass_nms3(*inputs.values(), *attrs.values())
    return inputs, attrs, ["Out", "Index", "NmsRoisNum"], expected


def matrix_nms(d):
    inputs = scored_boxes(d)
    attrs = limits(d) | {
        "post_threshold": d.choice([0.0, 0.3]),
        "use_gaussian": d.coin(),
        "gaussian_sigma": d.choice([2.0, 0.5]),
        "background_label": d.randint(-1, 1),
        "normalized": d.coin(),
    }
    expected = C.matrix_nms(*inputs.values(), *attrs.values())
    return inputs, attrs, ["Out", "Index", "RoisNum"], expected


def nms(d):
    x, threshold = boxes(d, d.randint(1, 90)), d.uniform(0.1, 0.6)
    return {"Boxes": x}, {"iou_threshold": threshold}, ["KeepBoxesIdxs"], [C.nms(x, threshold)]


def generate_proposals_v2(d):
    batch, anchors, height, width = d.ints(4, 1, 4)
    inputs = {
        "Scores": d.tensor([batch, anchors, height, width], 0, 1),
        "BboxDeltas": d.tensor([batch, 4 * anchors, height, width], -1, 1),
        "ImShape": d.tensor([batch, 2], 12, 20),
        "Anchors": boxes(d, height, width, anchors),
        "Variances": d.tensor([height, width, anchors, 4], 0.1, 1),
    }
    attrs = {
        "pre_nms_topN": d.choice([0, 12]),
        "post_nms_topN": d.choice([0, 5]),
        "nms_thresh": d.choice([0.3, 0.7]),
        "min_size": d.choice([0.0, 4.0, 4.0, 50.0]),
        "eta": d.choice([1.0, 0.8]),
        "pixel_offset": d.coin(),
    }
    expected = C.generate_proposals(*inputs.values(), *attrs.values())
    return inputs, attrs, ["RpnRois", "RpnRoiProbs", "RpnRoisNum"], expected


def distribute_fpn_proposals(d):
    counts = d.ints(d.randint(1, 3), 1, 9)
    inputs = {"FpnRois": boxes(d, sum(counts), extent=100), "RoisNum": int32(counts)}
    attrs = {
        "min_level": 2,
        "max_level": d.randint(3, 5),
        "refer_level": 4,
        "refer_scale": d.choice([24, 56]),
        "pixel_offset": d.coin(),
    }
    expected = C.distribute_fpn_proposals(*inputs.values(), *attrs.values())
    return inputs, attrs, ["MultiFpnRois", "MultiLevelRoIsNum", "RestoreIndex"], expected


DRAWS = [box_coder, distribute_fpn_proposals, generate_proposals_v2, matrix_nms, multiclass_nms3]
DRAWS += [nms, prior_box, roi_align, yolo_box]


@pytest.mark.parametrize("draw", DRAWS, ids=lambda draw: draw.__name__)
def test_op_matches_paddle(client, draw):
    for seed in range(SEEDS):
        inputs, attrs, slots, results = draw(Draw(seed))
        feeds = {slot: x.numpy() for slot, x in inputs.items() if x is not None}
        outputs, expected = {}, {}
        for slot, tensors in zip(slots, results, strict=True):
            named = {f"{slot}_{i}": x.numpy() for i, x in enumerate(as_list(tensors))}
            outputs[slot] = list(named)
            expected |= named
        op = opserve.op(draw.__name__, {slot: slot for slot in feeds}, outputs, attrs)
        result = client.run([op], feeds)
        for name, values in expected.items():
            note = f"{seed=} {name} {attrs}"
            np.testing.assert_allclose(result[name], values, 2e-5, 2e-5, err_msg=note, strict=True)


def spoil(d, feeds, attrs):
    """Gives one attribute, some elements or one dimension a wild value."""
    wild = {int: [0, -1, 2**31, 2**63 - 1, -(2**63)], float: [0.0, -1.0, 1e300, np.nan, np.inf]}
    name = d.choice([*feeds, *(name for name, x in attrs.items() if type(x) in wild)])
    if name in attrs:
        attrs[name] = d.choice(wild[type(attrs[name])])
    elif d.coin():
        feeds[name] = feeds[name].take(range(d.randint(0, 1)), d.randrange(feeds[name].ndim))
    else:
        values = [np.nan, np.inf, -3e38] if feeds[name].dtype.kind == "f" else [-1, 2**31 - 1]
        feeds[name].flat[:: d.randint(1, 5)] = d.choice(values)


@pytest.mark.parametrize("draw", DRAWS, ids=lambda draw: draw.__name__)
def test_a_nearly_valid_op_runs_or_is_refused(client, draw):
    codes = set()
    for seed in range(4 * SEEDS):
        d = Draw(seed)
        inputs, attrs, slots, results = draw(d)
        feeds = {slot: x.numpy() for slot, x in inputs.items() if x is not None}
        spoil(d, feeds, attrs)
        outputs = {slots[0]: [f"out{i}" for i in range(len(as_list(results[0])))]}
        try:
            client.run([opserve.op(draw.__name__, {x: x for x in feeds}, outputs, attrs)], feeds)
            codes.add(Code.OK)
        except opserve.Error as error:
            codes.add(error.code)
    assert codes - {Code.OUT_OF_RANGE} == {Code.OK, Code.INVALID_ARGUMENT}


def run(client, op_type, feeds, **attrs):
    op = opserve.op(op_type, {slot: slot for slot in feeds}, {"Out": "out"}, attrs)
    return client.run([op], feeds)["out"]


def test_the_oldest_nms_marks_an_empty_result(client):
    feeds = {"BBoxes": noise(1, 3, 4), "Scores": noise(1, 2, 3)}
    attrs = {"score_threshold": 2.0, "nms_top_k": -1, "keep_top_k": -1}
    assert run(client, "multiclass_nms", feeds, **attrs).tolist() == [[-1]]
    assert run(client, "multiclass_nms2", feeds, **attrs).shape == (0, 6)


def test_roi_align_refuses_regions_that_it_cannot_place(client):
    feeds = {"X": noise(2, 1, 4, 4), "ROIs": np.float32([[0, 0, 2, 2]])}
    with refused(Code.INVALID_ARGUMENT, "RoisNum", "add up to 1"):
        run(client, "roi_align", feeds | {"RoisNum": np.int32([1, 1])})
    with refused(Code.OUT_OF_RANGE, "BatchIndices holds 2"):
        run(client, "roi_align", feeds | {"BatchIndices": np.int64([2])})
    for far in (1e30, np.nan):
        rois = np.float32([[0, 0, far, 2]])
        with refused(Code.OUT_OF_RANGE, "region 0"):
            run(client, "roi_align", feeds | {"ROIs": rois, "RoisNum": np.int32([1, 0])})
