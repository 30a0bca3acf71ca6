"""The preparation that a user's flags describe, for a model whose config does not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fluid.errors import UsageError
from fluid.pictures import transforms
from fluid.pictures.canvas import PictureError
from fluid.pictures.preparation import Preparation, picture_input
from fluid.program import Program
from fluid.read.configs.model_config import ModelConfig

if TYPE_CHECKING:
    from fluid.read.configs.choosing import ConfigOptions


def with_picture_flags(config: ModelConfig, program: Program, options: ConfigOptions) -> ModelConfig:
    flags = ", ".join(options.picture_flags)
    if config.preparation:
        warning = f"{flags} had no effect: the steps come from {config.source}. Add --no_config to use your own."
        return replace(config, warnings=(*config.warnings, warning))
    try:
        preparation = _preparation_from(options, program.variables[picture_input(program)].shape or ())
    except (ValueError, TypeError, PictureError) as error:
        raise UsageError(f"{program.path}: pictures cannot be prepared with {flags}: {error}.") from None
    return replace(config, preparation=preparation, obstacle=None)


def _preparation_from(options: ConfigOptions, declared: tuple[int, ...]) -> Preparation:
    channels_last = declared[3] in (1, 3) and declared[1] not in (1, 3)
    depth, *declared_size = (declared[3], *declared[1:3]) if channels_last else declared[1:]
    own_size = declared_size if min(declared_size) > 0 else []
    size = own_size if options.picture_size is None else np.ravel(options.picture_size).tolist()
    mean, std = _per_channel(options.mean, 0), _per_channel(options.std, 1)
    if size and len(size) != 2:
        raise ValueError("--picture_size takes a height and a width")
    if depth == 1 and len(mean) + len(std) > 2:
        raise ValueError("the model takes grey pictures, so --mean and --std take one number")
    resize = [transforms.ResizeTo(size[0], size[1])] if size else []
    normalise = transforms.Normalise(1 / 255 if options.scale is None else float(options.scale), mean, std)
    return Preparation("grey" if depth == 1 else options.channel_order or "RGB", (*resize, normalise), channels_last)


def _per_channel(given: float | Sequence[float] | None, default: float) -> tuple[float, ...]:
    return tuple(map(float, np.ravel(default if given is None else given)))
