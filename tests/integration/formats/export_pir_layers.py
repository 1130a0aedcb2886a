"""Exports one model whose outputs are many of Paddle 3's functions, to check how each is mapped."""

import sys
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F  # noqa: N812

UNARY = """abs acos asin asinh atan atanh ceil cos cosh erf exp expm1 floor isfinite isinf isnan log
log10 log1p log2 reciprocal round rsqrt sign sin sinh sqrt square tan tanh tril triu numel argmax
argmin argsort cumsum logsumexp nonzero"""
BINARY = """add subtract multiply divide floor_divide remainder maximum minimum pow equal not_equal
less_than less_equal greater_than greater_equal"""
ACTIVATIONS = """celu elu gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu log_sigmoid
log_softmax mish relu relu6 selu sigmoid silu softmax softplus softshrink softsign
swish tanhshrink"""
REDUCTIONS = "sum mean max min amax amin prod"


def written(x, key, value):
    x = x * 1
    x[key] = value
    return x


def detection(x):
    ops = paddle.vision.ops
    corners = x.reshape([-1, 2])[:12] * 100
    boxes = paddle.concat([corners, corners + x.reshape([-1, 2])[12:24] * 300], 1)
    counts, sizes = paddle.to_tensor([5, 7], "int32"), paddle.full([2, 2], 400.0)
    scores = x.reshape([1, -1, 12])[:, :3]
    anchors = boxes.tile([3, 1]).reshape([6, 6, 1, 4])
    maps = paddle.concat([x, x.flip([2]), x * x, 1 - x], 1)
    return {
        "roi_align": ops.roi_align(x, boxes, counts, 2, 0.02),
        "nms": ops.nms(boxes, 0.2),
        "matrix_nms": ops.matrix_nms(boxes[None], scores, 0.3, 0.2, 10, 5)[0],
        "yolo_box": ops.yolo_box(maps, sizes.astype("int32"), [9, 12, 20, 30], 3, 0.5, 32)[0],
        "proposals": ops.generate_proposals(
            x[:, :1], x - 0.5, sizes, anchors, anchors * 0 + 1, return_rois_num=True
        )[0],
        "levels": ops.distribute_fpn_proposals(boxes, 2, 4, 4, 224, rois_num=counts)[1],
        "deform_conv2d": ops.deform_conv2d(x, x[:, :2], x[:, :, :1, :1], mask=x[:, 3:]),
    }


def functions(x):
    """`x` is [2, 4, 6, 6], within (0, 1)."""
    y, signed, flat, mask = x.flip([3]), x * 6 - 3, x.reshape([8, 36]), x > 0.5
    ids, channel = paddle.to_tensor([3, 0, 1]), x[0, :, 0, 0]
    picks = flat[:, :3].argsort(1)
    yield from ((name, getattr(paddle, name)(x)) for name in UNARY.split())
    yield from ((name, getattr(paddle, name)(x, y)) for name in BINARY.split())
    yield from ((name, getattr(F, name)(signed)) for name in ACTIVATIONS.split())
    for name in REDUCTIONS.split():
        yield name, getattr(paddle, name)(x, axis=[1, 3], keepdim=True)
        yield name + " of all", getattr(paddle, name)(x[0, 0, 0])
    for mode in ("nearest", "bilinear", "bicubic"):
        yield mode, F.interpolate(x, paddle.shape(x)[2:] + 3, mode=mode)
    yield from detection(x).items()
    yield from {
        "all": mask.all(axis=3),
        "any": mask.any(),
        "logical": paddle.logical_xor(~mask, paddle.logical_and(mask, y > 0.3) | (y > 0.9)),
        "where": paddle.where(mask, x, y),
        "masked_select": paddle.masked_select(x, mask),
        "clip": x.clip(0.2, 0.7),
        "clip by tensor": x.clip(x.mean()),
        "power": x**1.5,
        "p_norm": paddle.linalg.vector_norm(x, 2, axis=1),
        "add_n": paddle.add_n([x, y, x]),
        "topk": paddle.topk(x, 2, axis=2)[1],
        "arange": paddle.arange(1, paddle.shape(x)[3], 2),
        "arange of floats": paddle.arange(paddle.shape(x)[3], dtype="float32"),
        "round of halves": paddle.round(paddle.floor(signed) + 0.5),
        "shift": paddle.bitwise_right_shift(ids << ids, ids // 2),
        "linspace": paddle.linspace(0, 1, 5),
        "full_like": paddle.full_like(x, 3, "int32"),
        "one_hot": F.one_hot(ids, 5),
        "embedding": F.embedding(ids, flat, padding_idx=1),
        "gather": paddle.gather(x, ids, axis=2),
        "gather_nd": paddle.gather_nd(x, paddle.to_tensor([[1, 2], [0, 3]])),
        "index_select": paddle.index_select(x, ids, axis=1),
        "index_sample": paddle.index_sample(flat, picks),
        "take_along_axis": paddle.take_along_axis(flat, picks, 1),
        "put_along_axis": paddle.put_along_axis(flat, picks, flat[:, 3:6], 1),
        "scatter": paddle.scatter(flat, ids, flat[4:7]),
        "scatter_nd_add": paddle.scatter_nd_add(flat, ids.unsqueeze(1), flat[4:7]),
        "strided_slice": x[:, ::2, ::-1, 4:0:-2],
        "set_value": written(x, np.s_[:, 1, ::2], 2.5),
        "set_value_with_tensor": written(x, np.s_[0, 1:3], y[1, :2]),
        "expand": channel.expand([3, -1]),
        "expand_as": x[:1, :1].expand_as(x),
        "tile": channel.tile([2, 3]),
        "roll": x.roll([1, -2], [2, 3]),
        "unstack": paddle.unstack(x, 1)[2],
        "unbind": paddle.unbind(x, 1)[3],
        "split_with_num": paddle.split(x, 2, 2)[1],
        "meshgrid": paddle.meshgrid(channel, x[0, 0, 0])[1],
        "pad": F.pad(x, [0, 0, 1, 0, 0, 2, 1, 1], value=2.0),
        "pad3d": F.pad(x, [1, 2, 0, 1], mode="reflect"),
        "bmm": paddle.bmm(x[0], y[1]),
        "dot": paddle.dot(channel, channel),
        "addmm": paddle.addmm(x[0, 0], x[0, 1], x[0, 2], 0.5, 2.0),
        "einsum": paddle.einsum("abij,abjk->aik", x, y),
        "prelu": F.prelu(signed, channel),
        "group_norm": F.group_norm(x, 2, weight=channel, bias=channel),
        "instance_norm": F.instance_norm(x, weight=channel, bias=channel),
        "pixel_shuffle": F.pixel_shuffle(x, 2),
        "pixel_unshuffle": F.pixel_unshuffle(x, 2),
        "channel_shuffle": F.channel_shuffle(x.reshape([2, 12, 2, 6]), 3),
        "adaptive_max_pool2d": F.adaptive_max_pool2d(x, 4),
        "pool3d": F.avg_pool3d(x.unsqueeze(0), 2),
        "conv3d": F.conv3d(x.unsqueeze(0), y[None, :, :2, :2, :2]),
        "unfold": F.unfold(x, 3),
        "grid_sample": F.grid_sample(x, signed[..., :2] / 3),
    }.items()


class Everything(paddle.nn.Layer):
    def forward(self, x):
        return [value for _, value in paddle.jit.not_to_static(functions)(x)]


folder = Path(sys.argv[1])
paddle.seed(0)
x = paddle.uniform([2, 4, 6, 6], min=0.05, max=0.95)
np.save(folder / "input.npy", x.numpy())
np.savez(folder / "expected.npz", **{name: value.numpy() for name, value in functions(x)})
spec = [paddle.static.InputSpec(x.shape, "float32", "x")]
model = paddle.jit.to_static(Everything(), input_spec=spec, full_graph=True)
paddle.jit.save(model, str(folder / "inference"))
