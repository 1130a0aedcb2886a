"""Draws boxes round the text in a picture, by a PP-OCR detector on a running opserve-server.

pip install ./client/python -r examples/requirements.txt
python examples/text_detection.py ch_PP-OCRv3_det_infer/ receipt.jpg boxes.png
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

import opserve

# PaddleOCR's settings for its detectors.
LONGEST_SIDE = 960
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PIXEL_THRESHOLD, BOX_THRESHOLD = 0.3, 0.6
GROWTH = 1.5


def to_input(picture: Image.Image) -> NDArray[np.float32]:
    """The detector takes BGR, and sides that are multiples of 32."""
    scale = min(1, LONGEST_SIDE / max(picture.size))
    size = tuple(max(1, round(side * scale / 32)) * 32 for side in picture.size)
    pixels = np.asarray(picture.resize(size))[..., ::-1] / 255
    return np.asarray((pixels - MEAN) / DEVIATION, np.float32).transpose(2, 0, 1)[None]


def regions(mask: NDArray[np.bool_]) -> Iterator[NDArray[np.int64]]:
    """Yields the (x, y) of the pixels of each connected part of the mask."""
    unseen = {(x, y) for y, x in np.argwhere(mask).tolist()}
    while unseen:
        region = [unseen.pop()]
        for x, y in region:
            neighbours = unseen & {(x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)}
            unseen -= neighbours
            region += neighbours
        yield np.array(region)


def detect(model: opserve.Model, picture: Image.Image) -> list[list[int]]:
    """Returns upright boxes as [left, top, right, bottom], from the top down."""
    (output,) = model.run({model.inputs[0].name: to_input(picture)}).values()
    probability = output[0, 0]
    scale = np.divide(picture.size, probability.shape[::-1])
    boxes = []
    for pixels in regions(probability > PIXEL_THRESHOLD):
        low, high = pixels.min(axis=0), pixels.max(axis=0) + 1
        width, height = high - low
        score = probability[pixels[:, 1], pixels[:, 0]].mean()
        if min(width, height) >= 3 and score >= BOX_THRESHOLD:
            # The detector marks only the core of each line.
            margin = GROWTH * width * height / (2 * (width + height))
            corners = np.clip(np.array([low - margin, high + margin]) * scale, 0, picture.size)
            boxes.append(corners.round().astype(int).ravel().tolist())
    return sorted(boxes, key=lambda box: (box[1], box[0]))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path, help="the detector's folder or file, Paddle or ONNX")
    parser.add_argument("picture", type=Path)
    parser.add_argument("output", type=Path, help="the picture to write")
    parser.add_argument("--server", default="127.0.0.1:8001")
    arguments = parser.parse_args()

    picture = ImageOps.exif_transpose(Image.open(arguments.picture)).convert("RGB")
    with opserve.Client(arguments.server) as client:
        boxes = detect(client.load(arguments.model), picture)
    for box in boxes:
        ImageDraw.Draw(picture).rectangle(box, outline="red", width=2)
        print(*box)
    picture.save(arguments.output)


if __name__ == "__main__":
    try:
        main()
    except (opserve.Error, OSError) as error:
        sys.exit(f"error: {error}")
