"""Save a network of each common kind with Paddle 3, with random weights, and record its outputs.

    python extras/networks.py FOLDER

Each becomes a case, as cases.py describes. Its first run has the sizes of real use, and its second has others.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional
from paddle.static import InputSpec
from paddle.vision import models, ops

WORDS = 1000
WIDTH = 128


def convolution(inputs, outputs, stride):
    return nn.Sequential(nn.Conv2D(inputs, outputs, 3, stride, padding=1), nn.BatchNorm2D(outputs), nn.Hardswish())


def backbone():
    """Gives WIDTH channels, at an eighth of the image's size."""
    return nn.Sequential(convolution(3, 16, 2), convolution(16, 64, 2), convolution(64, WIDTH, 2))


class Segmenter(nn.Layer):
    def __init__(self):
        super().__init__()
        self.backbone = backbone()
        self.classify = nn.Conv2D(WIDTH, 8, 1)

    def forward(self, image):
        return functional.interpolate(self.classify(self.backbone(image)), paddle.shape(image)[2:], mode="bilinear")


class Detector(nn.Layer):
    ANCHORS = (16, 30, 62, 45, 59, 119)
    CLASSES = 4

    def __init__(self):
        super().__init__()
        self.backbone = backbone()
        self.head = nn.Conv2D(WIDTH, len(self.ANCHORS) // 2 * (5 + self.CLASSES), 1)

    def forward(self, image):
        sizes = paddle.shape(image).astype("int32")
        image_sizes = paddle.expand(sizes[2:], [sizes[0], 2])
        features = self.head(self.backbone(image))
        boxes, scores = ops.yolo_box(features, image_sizes, list(self.ANCHORS), self.CLASSES, 0.01, 8)
        settings = {
            "score_threshold": 0.05,
            "nms_top_k": 1000,
            "keep_top_k": 20,
            "nms_threshold": 0.45,
            "normalized": True,
            "nms_eta": 1.0,
            "background_label": -1,
        }
        rows, _, counts = paddle._C_ops.multiclass_nms3(boxes, scores.transpose([0, 2, 1]), None, *settings.values())
        return rows, counts


class Encoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        layer = nn.TransformerEncoderLayer(WIDTH, nhead=4, dim_feedforward=4 * WIDTH, activation="gelu")
        self.layers = nn.TransformerEncoder(layer, 4)

    def forward(self, words):
        return self.layers(self.embed(words))


class Recogniser(nn.Layer):
    def __init__(self):
        super().__init__()
        self.backbone = backbone()
        self.lstm = nn.LSTM(WIDTH, WIDTH, num_layers=2, direction="bidirect")
        self.classify = nn.Linear(2 * WIDTH, 100)

    def forward(self, image):
        columns = self.backbone(image).mean(axis=2).transpose([0, 2, 1])
        states, _ = self.lstm(columns)
        return functional.softmax(self.classify(states))


class Tagger(nn.Layer):
    TAGS = 8

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH, weight_attr=nn.initializer.Normal())
        self.gru = nn.GRU(WIDTH, WIDTH, direction="bidirect")
        self.score = nn.Linear(2 * WIDTH, self.TAGS)
        self.transitions = self.create_parameter([self.TAGS, self.TAGS])

    def forward(self, words):
        lengths = (words >= WORDS // 10).astype("int64").sum(axis=1)  # so that they differ within a batch
        states, _ = self.gru(self.embed(words), sequence_length=lengths)
        return paddle.text.viterbi_decode(self.score(states), self.transitions, lengths)


class Decoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH, weight_attr=nn.initializer.Normal())
        self.cell = nn.GRUCell(WIDTH, WIDTH)
        self.score = nn.Linear(WIDTH, WORDS)

    def forward(self, words):
        state = self.embed(words).mean(axis=1)
        for _ in range(paddle.shape(words)[1]):
            _, state = self.cell(self.embed(words[:, -1]), state)
            words = paddle.concat([words, self.score(state).argmax(axis=1, keepdim=True)], axis=1)
        return words, state


class Network(NamedTuple):
    title: str
    make: Callable[[], nn.Layer]
    input_name: str  # "image" or "words"
    shapes: list[tuple[int, ...]]  # one for each run

    def spec(self) -> InputSpec:
        first, second = self.shapes
        sizes = [size if size == other else None for size, other in zip(first, second, strict=True)]
        return InputSpec(sizes, "float32" if self.input_name == "image" else "int64", self.input_name)

    def sample(self, shape: tuple[int, ...]) -> paddle.Tensor:
        return paddle.rand(shape) if self.input_name == "image" else paddle.randint(0, WORDS, shape)


PHOTOS = [(1, 3, 224, 224), (2, 3, 160, 192)]
TEXT_LINES = [(1, 3, 32, 320), (2, 3, 32, 96)]
SENTENCES = [(1, 64), (3, 12)]
NETWORKS = {
    "resnet": Network("ResNet-18", models.resnet18, "image", PHOTOS),
    "mobilenet": Network("MobileNetV3", models.mobilenet_v3_small, "image", PHOTOS),
    "segmenter": Network("Segmenter with bilinear resizing", Segmenter, "image", PHOTOS),
    "detector": Network("YOLO head with NMS", Detector, "image", PHOTOS),
    "encoder": Network("Transformer encoder", Encoder, "words", SENTENCES),
    "recogniser": Network("CRNN with a bidirectional LSTM", Recogniser, "image", TEXT_LINES),
    "tagger": Network("GRU with lengths, and Viterbi decoding", Tagger, "words", SENTENCES),
    "decoder": Network("Greedy decoding loop", Decoder, "words", SENTENCES),
}


def fit_batch_norms(layer: nn.Layer, sample: paddle.Tensor) -> None:
    """Without statistics of its own activations, a deep random network gives one answer for every input."""
    for sublayer in layer.sublayers():
        if isinstance(sublayer, nn.BatchNorm2D):
            sublayer._momentum = 0.0
    layer.train()
    layer(sample)
    layer.eval()


def save_case(network: Network, folder: Path) -> None:
    paddle.seed(0)
    layer = network.make()
    fit_batch_norms(layer, network.sample(network.shapes[-1]))
    for number, shape in enumerate(network.shapes):
        sample = network.sample(shape)
        outputs = paddle.utils.flatten(layer(sample))
        arrays = {f"out:{position}": output.numpy() for position, output in enumerate(outputs)}
        arrays[f"in:{network.input_name}"] = sample.numpy()
        np.savez(folder / f"run{number}.npz", **arrays)
    static = paddle.jit.to_static(layer, input_spec=[network.spec()], full_graph=True)
    paddle.jit.save(static, str(folder / "model" / "model"))
    (folder / "case.json").write_text(json.dumps({"title": network.title}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    root = parser.parse_args().folder
    for number, (name, network) in enumerate(NETWORKS.items(), 1):
        folder = root / f"{number:02}_{name}"  # so that tables keep this order
        folder.mkdir(parents=True, exist_ok=True)
        with paddle.no_grad():
            save_case(network, folder)


if __name__ == "__main__":
    main()
