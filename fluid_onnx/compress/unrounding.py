"""Turns a model that Paddle quantised into the float network that it stands for, to be compressed anew.

Paddle's models round the input of each layer and keep all else in floats, which no integer kernel computes exactly.
Their weights keep the values that Paddle gave them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fluid_onnx.errors import CompressionError
from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import FLOAT32, INT8
from fluid_onnx.graph.values import Graph, Model, Node, Value
from fluid_onnx.passes.pipeline import Pass
from fluid_onnx.passes.prune import prune
from fluid_onnx.passes.rewriter import Rewriter
from fluid_onnx.targets.lowering.float_quantisers import steps_of


class Original(NamedTuple):
    """The usual export of a model that Paddle quantised. It takes float32's place as the judge."""

    model: Model
    builder: ControlBuilder


class UnlikeOriginalError(CompressionError):
    """Without Paddle's rounding, the model is out of its bounds before anything is compressed."""


def is_quantised(graph: Graph) -> bool:
    return any(node.op_type in ("QuantizeLinear", "DequantizeLinear") for node in graph.walk())


def has_quantised_convolutions(graph: Graph) -> bool:
    return any(node.op_type == "Conv" and node.input(0).made_by("DequantizeLinear") for node in graph.walk())


def unrounding_passes(*, keeps_clipping: bool) -> list[Pass]:
    """A quantiser also cuts off what lies beyond its levels. Some models have learnt to rely on that.

    In place of a Relu, that costs nothing. Elsewhere it takes a kernel of its own, and so only with `keeps_clipping`.
    """

    def without_rounding(node: Node, rewriter: Rewriter) -> Value | None:
        levels = node.input(0)
        if levels.is_const and node.input(1).is_const:
            steps = steps_of(node)
            return rewriter.builder.computed(lambda array: array * steps, [levels], FLOAT32, levels.dims)
        rounding = levels.made_by("QuantizeLinear")
        if rounding is None or not node.input(1).is_const:
            return None
        is_free = rewriter.sole(rounding.input(0), "Relu") is not None and not steps_of(rounding).ndim
        x = _clipped(rounding, rewriter.builder) if keeps_clipping or is_free else _unclipped(rounding)
        gain = steps_of(node) / steps_of(rounding)
        return x if (gain == 1).all() else x * gain

    return [Pass.of(prune), Pass.of_rules("undo_quantisation", [(("DequantizeLinear",), without_rounding)])]


def _unclipped(rounding: Node) -> Value:
    x = rounding.input(0)
    while (bound := x.made_by("Clip", "Max", "Min")) and bound.origins == rounding.origins:  # the quantiser's own
        x = bound.input(0)
    return x


def _clipped(rounding: Node, builder: ControlBuilder) -> Value:
    """In one Clip where it can be, since runtimes merge only one into a layer."""
    x, steps, limits = rounding.input(0), steps_of(rounding), np.iinfo(INT8)
    if steps.ndim:
        return builder.Min(builder.Max(x, limits.min * steps), limits.max * steps)
    low, high = limits.min * float(steps), limits.max * float(steps)
    if relu := x.made_by("Relu"):
        return builder.clip(relu.input(0), 0, high)
    clip = x.made_by("Clip")
    if clip and clip.optional(2) is None and (floor := clip.optional(1)) is not None and floor.is_const:
        return builder.clip(clip.input(0), min(max(low, floor.number()), high), high)
    return builder.clip(x, low, high)
