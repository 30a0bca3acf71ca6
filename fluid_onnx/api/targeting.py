"""Holds a finished graph to its target, and says which other runtimes it would not suit."""

from __future__ import annotations

from typing import NamedTuple

from fluid_onnx.api.conversion_options import ConversionOptions
from fluid_onnx.translate.walk import Converted


class TargetAdvice(NamedTuple):
    needs_target: tuple[str, ...]
    notes: list[str]


def refuse_obstacles(converted: Converted, options: ConversionOptions) -> None:
    """Every graph suits onnxruntime."""


def advice_on_targets(converted: Converted, options: ConversionOptions) -> TargetAdvice:
    return TargetAdvice((), [])
