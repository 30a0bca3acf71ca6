"""Pictures of the size that people use. Unlike noise, they have wide flat areas, whose sums round badly."""

import cv2
import numpy as np

from fluid.run.worker import WorkerError
from fluid_onnx.running.ports import flatten
from fluid_onnx.running.random_inputs import RandomInputs, Sizes

SIZES = [(480, 640), (48, 320), (32, 320), (640, 640)]  # a page, lines of text, and a detector's square
WORDS = ["Invoice", "2048", "total", "Paddle", "amount", "due", "17.50", "north", "street"]


def page(height, width):
    """Lines of dark text and a few coloured shapes on white, from -1 to 1, with the channels first."""
    random = np.random.default_rng(0)
    picture = np.full((height, width, 3), 255, np.uint8)
    for _ in range(height * width // 60_000):
        centre = (int(random.integers(width)), int(random.integers(height)))
        cv2.circle(picture, centre, int(random.integers(10, 60)), random.integers(0, 255, 3).tolist(), -1)
    for baseline in range(min(height - 6, 36), height, 70):
        line = " ".join(random.choice(WORDS, 5))
        cv2.putText(picture, line, (8, baseline), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (20, 20, 20), 2, cv2.LINE_AA)
    return picture.transpose(2, 0, 1) / 127.5 - 1


def picture_inputs(program, paddle):
    """Arrays for `--data`, at the first size that Paddle accepts. None for a model that takes no picture."""
    inputs = RandomInputs(program, {}, 0, 1, 0)
    for height, width in SIZES if inputs.has_images else ():
        feed = inputs.feed(Sizes(1, height, width))
        images = [data for data, _ in feed.values() if data.ndim == 4 and data.shape[1] in (1, 3)]
        if not images or images[0].dtype.kind != "f":
            return None
        images[0][:] = page(*images[0].shape[2:])[: images[0].shape[1]]
        try:
            paddle.run(program, feed)
        except WorkerError:
            continue
        return flatten(feed)
    return None
