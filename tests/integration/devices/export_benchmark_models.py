"""Exports ResNet-50, MobileNetV3 and two layers of BERT-base with Paddle, into folder argv[1]."""

import sys

import paddle
from paddle import nn
from paddle.static import InputSpec

WIDTH = 768


class Bert(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(500, WIDTH, padding_idx=0)
        self.positions = nn.Embedding(512, WIDTH)
        self.segments = nn.Embedding(2, WIDTH)
        self.norm = nn.LayerNorm(WIDTH, epsilon=1e-12)
        layer = nn.TransformerEncoderLayer(WIDTH, 12, 4 * WIDTH, activation="gelu")
        self.encoder = nn.TransformerEncoder(layer, 2)
        self.pooler = nn.Linear(WIDTH, WIDTH)

    def forward(self, input_ids, attention_mask, token_type_ids):
        ones = paddle.ones_like(input_ids)
        positions = paddle.cumsum(ones, axis=1) - ones
        x = self.words(input_ids) + self.positions(positions) + self.segments(token_type_ids)
        mask = (1 - attention_mask.unsqueeze([1, 2]).astype("float32")) * -1e4
        states = self.encoder(self.norm(x), mask)
        return states, paddle.tanh(self.pooler(states[:, 0]))


PICTURE = [InputSpec([-1, 3, 224, 224], "float32", "x")]
TOKENS = [
    InputSpec([-1, -1], "int64", x) for x in ("input_ids", "attention_mask", "token_type_ids")
]

for name, make, specs in (
    ("resnet50", paddle.vision.models.resnet50, PICTURE),
    ("mobilenet_v3", paddle.vision.models.mobilenet_v3_large, PICTURE),
    ("bert", Bert, TOKENS),
):
    network = make()
    network.eval()
    paddle.jit.save(network, f"{sys.argv[1]}/{name}/inference", specs)
