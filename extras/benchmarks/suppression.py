"""Save detectors' post-processing, with 8,400 boxes of 80 classes to suppress: suppression.py FOLDER.

The boxes cluster around objects, a few classes have most of the objects, and a score falls with the box's distance.
"""

import json
import sys
from pathlib import Path

import numpy as np
import paddle

BOXES, CLASSES = 8400, 80
# The settings are those of PP-YOLOE and PP-YOLO.
OPERATORS = {
    "multiclass_nms3": lambda ops, b, s: ops.multiclass_nms3(b, s, None, 0.01, 1000, 300, 0.7, True, 1.0, -1),
    "matrix_nms": lambda ops, b, s: ops.matrix_nms(b, s, 0.01, -1, 100, 0.01, False, 2.0, -1, False),
}
SCENES = {"3 objects": (3, -9.0), "60 objects": (60, -7.0)}  # and the background's logit


def scene(name):
    (count, floor), random = SCENES[name], np.random.default_rng(0)
    centres, reaches = random.uniform(60, 580, (count, 2)), random.uniform(20, 90, (count, 2))
    labels, points = np.minimum(random.zipf(1.5, count), CLASSES) - 1, random.uniform(0, 640, (BOXES, 2))
    distances = np.abs((points[:, None] - centres) / reaches).max(2)
    nearest, distance = distances.argmin(1), distances.min(1)
    is_inside = (distance < 1)[:, None]
    middles = np.where(is_inside, centres[nearest], points) + random.normal(0, 4, (BOXES, 2))
    halves = np.where(is_inside, reaches[nearest], 25) * random.lognormal(0, 0.15, (BOXES, 2))
    logits = random.normal(floor, 1.2, (CLASSES, BOXES))
    logits[labels[nearest], np.arange(BOXES)] += (1 - floor) * np.exp(-(distance**2))
    boxes = np.concatenate([middles - halves, middles + halves], 1)
    return {"boxes": np.float32(boxes[None]), "scores": np.float32(1 / (1 + np.exp(-logits[None])))}


def save_case(operator, name, folder):
    """As extras/cases.py describes, but without outputs."""
    feed = scene(name)
    with paddle.static.program_guard(paddle.static.Program()):
        inputs = [paddle.static.data(name, [-1, *array.shape[1:]]) for name, array in feed.items()]
        rows = OPERATORS[operator](paddle._C_ops, *inputs)[0]
        executor = paddle.static.Executor(paddle.CPUPlace())
        paddle.static.save_inference_model(str(folder / "model" / "model"), inputs, [rows], executor)
    np.savez(folder / "run0.npz", **{f"in:{name}": array for name, array in feed.items()})
    (folder / "case.json").write_text(json.dumps({"title": f"`{operator}`, {name}"}))


if __name__ == "__main__":
    paddle.enable_static()
    for operator in OPERATORS:
        for name in SCENES:
            save_case(operator, name, Path(sys.argv[1], f"{operator} {name}"))
