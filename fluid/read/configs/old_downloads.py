"""PaddleOCR 2's downloads, which have no config: its own scripts hold the settings, and the name tells the task."""

from __future__ import annotations

from fluid.pictures import transforms
from fluid.pictures.preparation import Preparation
from fluid.program import Program
from fluid.read.configs.model_config import ModelConfig
from fluid.read.configs.step_readers import IMAGENET_MEAN, IMAGENET_STD, LONGEST_LINE

_FIRST_WITH_TALL_LINES = "3"


def config_of_old_download(program: Program, name: str, kind: str, release: str) -> ModelConfig:
    """`kind` is det, cls or rec. `release` is PP-OCR's, as one digit, or empty for the first."""
    shapes = [program.variables[each].shape or () for each in program.inputs]
    if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][1] != 3:
        return ModelConfig()
    source = f"PaddleOCR's settings for {name}"
    if kind == "det":
        normalise = transforms.Normalise(1 / 255, IMAGENET_MEAN, IMAGENET_STD)
        preparation = Preparation("BGR", (transforms.PadTinyPage(), transforms.ResizePage(960, "max"), normalise))
        return ModelConfig(source=source, task="text detection", preparation=preparation, threshold=0.3)
    if kind == "cls":
        preparation = Preparation("BGR", (transforms.FitLine(48, 192, 192),))
        return ModelConfig(source=source, task="classification", preparation=preparation, labels=("0", "180"), top_k=1)
    usual_height = 48 if release >= _FIRST_WITH_TALL_LINES else 32
    height = shapes[0][2] if 0 < shapes[0][2] <= transforms.LONGEST_SIDE else usual_height
    preparation = Preparation("BGR", (transforms.FitLine(height, 320, LONGEST_LINE),))
    return ModelConfig(source=source, task="text recognition", preparation=preparation)
