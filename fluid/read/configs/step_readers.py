"""Turns the steps that each toolkit lists into ours. The defaults are those of PaddleX's predictors."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from fluid.pictures import transforms
from fluid.pictures.canvas import METHODS
from fluid.pictures.preparation import Preparation
from fluid.pictures.transforms import Transform
from fluid.read.configs.documents import Settings

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
LONGEST_LINE = 3200

# PaddleX shrinks a page for these detectors of text, and enlarges it for any other, such as those of seals.
_SHRINKS_PAGES = re.compile(r"PP-OCRv[345]_(mobile|server)_det|PP-OCRv6_(tiny|small|medium)_det")
_METHOD_NAMES = {
    **{method: method for method in METHODS},
    **{str(code): method for code, method in enumerate(METHODS)},  # OpenCV's numbers
    **{"bilinear": "linear", "bicubic": "cubic", "box": "area", "lanczos4": "lanczos"},
}


@dataclass
class _Reading:
    model_name: str
    channels: str = "RGB"
    steps: list[Transform] = field(default_factory=list)


StepReader = Callable[[Settings, _Reading], None]


def read_steps(listed: Iterable[tuple[str, Settings]], readers: Mapping[str, StepReader], name: str) -> Preparation:
    """Raises ValueError, which names the step, for anything that is not followed exactly."""
    reading = _Reading(name)
    for step, settings in listed:
        if step not in readers:
            raise ValueError(f"the step {step[:80]} is not known")
        try:
            readers[step](settings, reading)
        except ValueError as error:
            raise ValueError(f"in the step {step}, {error}") from None
        if settings.unread:
            raise ValueError(f"in the step {step}, the setting {min(settings.unread)[:80]} is not known")
    return Preparation(reading.channels, tuple(reading.steps))


def _no_change(settings: Settings, reading: _Reading) -> None:
    """For steps that only training needs, and for the one that puts the channels first, which always happens."""
    settings.unread.clear()


def _decode(settings: Settings, reading: _Reading) -> None:
    default = "RGB" if settings.flag("to_rgb", True) else "BGR"
    reading.channels = settings.choice("img_mode", {"rgb": "RGB", "bgr": "BGR"}, default)
    if settings.flag("channel_first", False):
        raise ValueError("channel_first must be false")


def _resize_for_classes(settings: Settings, reading: _Reading) -> None:
    library = settings.choice("backend", {"cv2": "", "pil": "pillow "}, "cv2")
    method = library + settings.choice("interpolation", _METHOD_NAMES, "linear")
    if "resize_short" in settings:
        settings.ignore("size")
        reading.steps.append(transforms.ResizeShortSide(settings.size("resize_short", 0), method))
    else:
        width, height = settings.sizes("size", 2)
        reading.steps.append(transforms.ResizeTo(height, width, method))


def _crop(settings: Settings, reading: _Reading) -> None:
    width, height = settings.sizes("size", 2, (224,))
    reading.steps.append(transforms.CropCentre(height, width))


def _normalise(settings: Settings, reading: _Reading) -> None:
    if settings.text("order", "hwc") != "hwc" or settings.size("channel_num", 3) != 3:
        raise ValueError("order must be hwc, and channel_num 3")
    _add_normalise(settings, reading, settings.number("scale", 1 / 255))


def _add_normalise(settings: Settings, reading: _Reading, scale: float) -> None:
    mean, std = settings.numbers("mean", IMAGENET_MEAN), settings.numbers("std", IMAGENET_STD)
    reading.steps.append(transforms.Normalise(scale, mean, std))


def _resize_page(settings: Settings, reading: _Reading) -> None:
    reading.steps.append(transforms.PadTinyPage())
    step: Transform
    if "image_shape" in settings:
        height, width = settings.sizes("image_shape", 2)
        keeps_ratio = settings.flag("keep_ratio", False)
        step = transforms.ResizePageToHeight(height) if keeps_ratio else transforms.ResizeTo(height, width)
    else:
        side, limit = (960, "max") if _SHRINKS_PAGES.fullmatch(reading.model_name) else (736, "min")
        step = transforms.ResizePage(settings.size("resize_long", side), limit)
    reading.steps.append(step)
    settings.ignore("limit_side_len", "limit_type", "resize_long", "keep_ratio")  # as PaddleX does


def _fit_line(settings: Settings, reading: _Reading) -> None:
    height, width = _line_size(settings)
    reading.steps.append(transforms.FitLine(height, width, max(width, LONGEST_LINE)))
    settings.ignore("eval_mode", "infer_mode", "character_dict_path")


def _fit_line_for_classes(settings: Settings, reading: _Reading) -> None:
    height, width = _line_size(settings)
    reading.steps.append(transforms.FitLine(height, width, width))


def _line_size(settings: Settings) -> tuple[int, int]:
    channels, height, width = settings.sizes("image_shape", 3)
    if channels != 3:
        raise ValueError("image_shape must have 3 channels")
    return height, width


def _resize_for_boxes(settings: Settings, reading: _Reading) -> None:
    height, width = settings.sizes("target_size", 2)
    method = settings.choice("interp", _METHOD_NAMES, "cubic")
    if settings.flag("keep_ratio", False):
        reading.steps.append(transforms.ResizeWithin(min(height, width), max(height, width), 1, method))
    else:
        reading.steps.append(transforms.ResizeTo(height, width, method))


def _normalise_for_boxes(settings: Settings, reading: _Reading) -> None:
    settings.choice("norm_type", {"none": None, "mean_std": None}, "none")  # PaddleX uses mean and std for both
    _add_normalise(settings, reading, 1 / 255 if settings.flag("is_scale", True) else 1)


def _pad(settings: Settings, reading: _Reading) -> None:
    height, width = settings.sizes("size", 2)
    reading.steps.append(transforms.PadTo(height, width, settings.numbers("fill_value", (127.5,))))


def _pad_to_stride(settings: Settings, reading: _Reading) -> None:
    if (stride := settings.size("stride", 32)) > 0:
        reading.steps.append(transforms.PadToMultiple(stride))


def _warp(settings: Settings, reading: _Reading) -> None:
    height, width = settings.size("input_h", 512), settings.size("input_w", 512)
    keeps_size = settings.flag("keep_res", True)
    reading.channels = "BGR"
    reading.steps.append(transforms.WarpToMultiple(32) if keeps_size else transforms.WarpTo(height, width))


def _resize_for_masks(settings: Settings, reading: _Reading) -> None:
    # PaddleSeg's own configs name no model. It stretches pictures, as PaddleX does only to find anomalies.
    stretches = reading.model_name in ("", "STFPM")
    keeps_ratio = settings.flag("keep_ratio", not stretches)
    multiple = settings.size("size_divisor", 1 if stretches else 32)
    method = settings.choice("interp", _METHOD_NAMES, "linear")
    width, height = settings.sizes("target_size", 2, (512,) if stretches else (-1,))
    if (width, height) == (-1, -1):
        return
    within = transforms.ResizeWithin(min(height, width), max(height, width), multiple, method)
    exact = transforms.ResizeTo(height + -height % multiple, width + -width % multiple, method)
    reading.steps.append(within if keeps_ratio else exact)


def _normalise_for_masks(settings: Settings, reading: _Reading) -> None:
    mean, std = settings.numbers("mean", (0.5,)), settings.numbers("std", (0.5,))
    reading.steps.append(transforms.Normalise(1 / 255, mean, std))


# Of PaddleClas and PaddleOCR.
TRANSFORM_OPS: dict[str, StepReader] = {
    "DecodeImage": _decode,
    "ResizeImage": _resize_for_classes,
    "CropImage": _crop,
    "NormalizeImage": _normalise,
    "DetResizeForTest": _resize_page,
    "RecResizeImg": _fit_line,
    "ClsResizeImg": _fit_line_for_classes,
    **dict.fromkeys(("ToCHWImage", "KeepKeys"), _no_change),
    **dict.fromkeys(("ClsLabelEncode", "CTCLabelEncode", "DetLabelEncode", "MultiLabelEncode"), _no_change),
}
DETECTION_STEPS: dict[str, StepReader] = {
    "Resize": _resize_for_boxes,
    "NormalizeImage": _normalise_for_boxes,
    "Pad": _pad,
    "PadStride": _pad_to_stride,
    "WarpAffine": _warp,
    "Permute": _no_change,
}
SEGMENTATION_STEPS: dict[str, StepReader] = {"Resize": _resize_for_masks, "Normalize": _normalise_for_masks}
