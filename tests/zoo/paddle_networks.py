"""Small networks in the manner of PaddleDetection, PaddleNLP and PaddleOCR, for Paddle 2 and 3."""

from typing import Any

import paddle
from paddle import nn
from paddle.base.layer_helper import LayerHelper
from paddle.vision.ops import box_coder, prior_box

from tests.zoo.inputs import VOCABULARY

Tensor = Any


def _conv_block(inputs: int, outputs: int, stride: int) -> Any:
    conv = nn.Conv2D(inputs, outputs, 3, stride, padding=1, bias_attr=False)
    return nn.Sequential(conv, nn.BatchNorm2D(outputs), nn.ReLU())


def _multiclass_nms(boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Paddle has no public function for the op that PaddleDetection's models end in."""
    attrs = {
        "score_threshold": 0.3,
        "nms_top_k": 60,
        "keep_top_k": 100,
        "nms_threshold": 0.45,
        "normalized": True,
        "nms_eta": 1.0,
        "background_label": 0,
    }
    if paddle.framework.in_dynamic_or_pir_mode():
        found, _, counts = paddle._C_ops.multiclass_nms3(boxes, scores, None, *attrs.values())
        return found, counts
    helper = LayerHelper("multiclass_nms3")
    dtypes = {"Out": "float32", "Index": "int32", "NmsRoisNum": "int32"}
    outputs = {slot: helper.create_variable_for_type_inference(x) for slot, x in dtypes.items()}
    inputs = {"BBoxes": boxes, "Scores": scores}
    helper.append_op(type="multiclass_nms3", inputs=inputs, outputs=outputs, attrs=attrs)
    return outputs["Out"], outputs["NmsRoisNum"]


class Ssd(nn.Layer):
    """Returns rows of (class, score, box), and how many of them belong to each picture."""

    CLASSES = 4
    PRIORS = 4

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_conv_block(3, 16, 2), _conv_block(16, 32, 2))
        self.stages = nn.LayerList(_conv_block(32, 32, 2) for _ in range(2))
        self.offsets = nn.LayerList(self._head(4) for _ in range(2))
        self.scores = nn.LayerList(self._head(self.CLASSES) for _ in range(2))

    def _head(self, values: int) -> Any:
        return nn.Conv2D(32, self.PRIORS * values, 3, padding=1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        x = self.stem(image)
        offsets, scores, priors, variances = [], [], [], []
        for level, side in enumerate((16.0, 36.0)):
            x = self.stages[level](x)
            prior, variance = prior_box(x, image, [side], [2 * side], [2.0], flip=True, clip=True)
            priors.append(prior.reshape([-1, 4]))
            variances.append(variance.reshape([-1, 4]))
            offsets.append(self.offsets[level](x).transpose([0, 2, 3, 1]).reshape([0, -1, 4]))
            score = self.scores[level](x).transpose([0, 2, 3, 1])
            scores.append(score.reshape([0, -1, self.CLASSES]))
        boxes = box_coder(
            paddle.concat(priors),
            paddle.concat(variances),
            paddle.concat(offsets, axis=1),
            code_type="decode_center_size",
        )
        probabilities = nn.functional.softmax(paddle.concat(scores, axis=1))
        return _multiclass_nms(boxes, probabilities.transpose([0, 2, 1]))


class Ernie(nn.Layer):
    """Derives positions and the mask from the tokens. Returns all states, and a summary."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, width, padding_idx=0)
        self.positions = nn.Embedding(64, width)
        self.segments = nn.Embedding(2, width)
        self.norm = nn.LayerNorm(width, epsilon=1e-12)
        self.dropout = nn.Dropout(0.1)
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, activation="gelu")
        self.encoder = nn.TransformerEncoder(layer, 2)
        self.pooler = nn.Linear(width, width)

    def forward(self, input_ids: Tensor, token_type_ids: Tensor) -> tuple[Tensor, Tensor]:
        ones = paddle.ones_like(input_ids)
        positions = paddle.cumsum(ones, axis=1) - ones
        x = self.words(input_ids) + self.positions(positions) + self.segments(token_type_ids)
        mask = paddle.unsqueeze((input_ids == 0).astype("float32") * -1e4, axis=[1, 2])
        states = self.encoder(self.dropout(self.norm(x)), mask)
        return states, paddle.tanh(self.pooler(states[:, 0]))


class Crnn(nn.Layer):
    """Reads a line of text 32 pixels high. Returns each column's probabilities of letters."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = nn.Sequential(
            _conv_block(3, 16, 2),
            _conv_block(16, 32, 2),
            nn.MaxPool2D((2, 1)),
            nn.Conv2D(32, 48, (4, 1)),
        )
        self.lstm = nn.LSTM(48, 32, num_layers=2, direction="bidirectional")
        self.letters = nn.Linear(64, 37)

    def forward(self, x: Tensor) -> Tensor:
        states, _ = self.lstm(self.backbone(x).squeeze(2).transpose([0, 2, 1]))
        return nn.functional.softmax(self.letters(states))
