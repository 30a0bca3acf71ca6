"""Equal spellings that onnxruntime runs faster on a CPU."""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.element_types import FLOAT32
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.passes.convolutions import scale_channels
from fluid_onnx.passes.rewriter import Rewriter, Rules
from fluid_onnx.passes.steps import as_affine, chain_ending_in

MOST_CLASSES_ACROSS_PLANES = 32


def residual_as_sum(residual: Node, rewriter: Rewriter) -> Value | None:
    """An Add here would be fused into SkipLayerNormalization, which is several times slower than the two apart."""
    is_pair = all(value is not None and not value.is_const and len(value.shape or ()) == 3 for value in residual.inputs)
    feeds_norm = "LayerNormalization" in rewriter.read_by(residual.outputs[0])
    return rewriter.builder.Sum(*residual.inputs) if is_pair and feeds_norm else None


def affine_as_convolution(node: Node, rewriter: Rewriter) -> Value | None:
    """Between convolutions, an Add costs two changes of layout; a depthwise 1x1 convolution costs none."""
    step = as_affine(node)
    if step is None or step.x.dtype != FLOAT32 or step.x.rank != 4:
        return None
    step = chain_ending_in(step, rewriter)
    activation, channels = step.x.made_by("HardSwish", "Relu"), step.x.dims[1]
    if (
        activation is None
        or not activation.input(0).made_by("Conv")
        or not step.runs_along(1)
        or isinstance(channels, str)
    ):
        return None
    scale, shift = (np.broadcast_to(numbers, channels) for numbers in (step.scale, step.shift))
    return scale_channels(step.x, scale, shift)


def prelu_within_blocks(node: Node, rewriter: Rewriter) -> Value | None:
    """PRelu is slow, and costs two changes of layout. The other rectifiers are fused into a convolution."""
    builder = rewriter.builder
    x = node.input(0)
    slopes = node.input(1)
    if x.dtype != FLOAT32 or not x.made_by("Conv") or not slopes.is_const or not np.isfinite(slopes.load()).all():
        return None
    if slopes.size == 1:
        return builder.LeakyRelu(x, alpha=slopes.number())
    if x.rank != 4 or slopes.dims[-3:] != (slopes.size, 1, 1) or slopes.size != x.dims[1]:
        return None
    depth = builder.Relu(scale_channels(x, np.full(slopes.size, -1)))
    return builder.Relu(x) + scale_channels(depth, -slopes.load())


def softmax_across_planes(node: Node, rewriter: Rewriter) -> Value | None:
    """Softmax transposes its input and works row by row, which is slow over the few classes of each pixel."""
    builder = rewriter.builder
    x = node.input(0)
    if x.dtype != FLOAT32 or builder.opset < 13 or len(x.shape or ()) != 4 or node.attrs.get("axis") != 1:
        return None
    classes = x.dims[1]
    if not isinstance(classes, int) or not 0 < classes <= MOST_CLASSES_ACROSS_PLANES:
        return None
    powers = builder.Exp(x - builder.reduce("ReduceMax", x, [1], keepdims=True))
    return powers / builder.reduce("ReduceSum", powers, [1], keepdims=True)


RULES: Rules = [
    (("Add",), residual_as_sum),
    (("Add",), affine_as_convolution),
    (("PRelu",), prelu_within_blocks),
    (("Softmax",), softmax_across_planes),
]
