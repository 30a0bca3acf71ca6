"""PaddleOCR 2's downloads, which have no config: its own scripts hold the settings, and the name tells the task."""

from __future__ import annotations

import re

from fluid.pictures import transforms
from fluid.pictures.preparation import Preparation
from fluid.program import Program
from fluid.read.configs.model_config import ModelConfig
from fluid.read.configs.step_readers import IMAGENET_MEAN, IMAGENET_STD, LONGEST_LINE

# Such as ch_ppocr_mobile_v2.0_cls_infer and en_PP-OCRv3_det_slim_infer.tar.
_NAME = re.compile(r"(ppocr_|PP-OCRv|_mobile_v2\.0_)(?P<release>\d?).*?(?<=_)(?P<kind>det|cls|rec)_\w*?infer")
_FIRST_WITH_TALL_LINES = "3"


def config_by_name(program: Program) -> ModelConfig:
    name = program.path.absolute().parent.name
    match = _NAME.search(name)
    shapes = [program.variables[each].shape or () for each in program.inputs]
    if not match or len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][1] != 3:
        return ModelConfig()
    source = f"PaddleOCR's settings for {name}"
    if match["kind"] == "det":
        normalise = transforms.Normalise(1 / 255, IMAGENET_MEAN, IMAGENET_STD)
        preparation = Preparation("BGR", (transforms.PadTinyPage(), transforms.ResizePage(960, "max"), normalise))
        return ModelConfig(source=source, task="text detection", preparation=preparation, threshold=0.3)
    if match["kind"] == "cls":
        preparation = Preparation("BGR", (transforms.FitLine(48, 192, 192),))
        return ModelConfig(source=source, task="classification", preparation=preparation, labels=("0", "180"), top_k=1)
    height = 48 if match["release"] >= _FIRST_WITH_TALL_LINES else 32
    preparation = Preparation("BGR", (transforms.FitLine(height, 320, LONGEST_LINE),))
    return ModelConfig(source=source, task="text recognition", preparation=preparation)
