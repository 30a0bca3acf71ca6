"""Records what PaddleX's own predictors feed a model, and make of its scores.

In the environment that `make test-paddlex` sets up: python -m tests.downloads.record_paddlex
"""

import copy
import os

import numpy as np

from tests.downloads.configs import CONFIGS, RECORDING, SIZES, picture, sampled, scores

# PaddleX is to fetch nothing. It wants a font only to draw results.
OFFLINE = {"PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK": "True", "PADDLE_PDX_LOCAL_FONT_FILE_PATH": __file__}
LINE_SCORES, CLASS_SCORES, MASK_SCORES = scores(3, 40, 7), scores(1, 7), scores(1, 4, 20, 31)
LINE_SCORES[2, :, 0] = 2  # a line without text


class _FedError(Exception):
    """Stops a predictor once it has prepared its inputs."""


def predict(config, rgb_pictures, runner):
    from paddlex.inference.models.image_classification.predictor import ClasRunnerPredictor
    from paddlex.inference.models.object_detection.predictor import DetRunnerPredictor
    from paddlex.inference.models.semantic_segmentation.predictor import SegRunnerPredictor
    from paddlex.inference.models.text_detection.predictor import TextDetRunnerPredictor
    from paddlex.inference.models.text_recognition.predictor import TextRecRunnerPredictor

    by_decoder = {"DBPostProcess": TextDetRunnerPredictor, "CTCLabelDecode": TextRecRunnerPredictor}
    if "PreProcess" in config:
        kind = by_decoder.get(config["PostProcess"].get("name"), ClasRunnerPredictor)
    else:
        kind = DetRunnerPredictor if "Preprocess" in config else SegRunnerPredictor
    name = config["Global"]["model_name"]
    predictor = kind(runner=runner, model_config=copy.deepcopy(config), model_name=name, batch_size=len(rgb_pictures))
    return list(predictor([np.ascontiguousarray(rgb[..., ::-1]) for rgb in rgb_pictures]))


def fed(config, rgb):
    """By the inputs' names, which PaddleX sorts."""

    def runner(x):
        raise _FedError(x)

    try:
        predict(config, [rgb], runner)
    except _FedError as stop:
        (inputs,) = stop.args
    return dict(zip(["im_shape", "image", "scale_factor"] if len(inputs) == 3 else ["image"], inputs, strict=True))


def answers():
    os.environ.update(OFFLINE)
    arrays = {}
    for case, config in CONFIGS.items():
        inputs = [fed(config, picture(*size)) for size in SIZES]
        arrays[f"{case}/shapes"] = [each["image"].shape for each in inputs]
        arrays[f"{case}/image"] = [sampled(each["image"]) for each in inputs]
        arrays.update({f"{case}/{name}": [each[name] for each in inputs] for name in inputs[0].keys() - {"image"}})
    rgb = picture(*SIZES[0])
    lines = predict(CONFIGS["line"], [rgb] * len(LINE_SCORES), lambda x: [LINE_SCORES])
    (classes,) = predict(CONFIGS["oblong"], [rgb], lambda x: [CLASS_SCORES])
    (mask,) = predict(CONFIGS["mask"], [rgb], lambda x: [MASK_SCORES.argmax(1).astype(np.int32)])
    arrays["texts"] = [line["rec_text"] for line in lines]
    arrays["text scores"] = [line["rec_score"] for line in lines]
    arrays["class ids"] = np.ravel(classes["class_ids"])
    arrays["mask"] = np.squeeze(mask["pred"]).astype(np.uint8)
    return {name: np.asarray(array) for name, array in arrays.items()}


if __name__ == "__main__":
    np.savez_compressed(RECORDING, **answers())
