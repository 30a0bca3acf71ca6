"""Equal spellings that onnxruntime runs faster on a CPU. docs/performance.md has the measurements."""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.element_types import FLOAT32
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.passes.rewriter import Rewriter, Rules
from fluid_onnx.passes.steps import as_affine, chain_ending_in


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
    return rewriter.builder.Conv(step.x, scale.reshape(-1, 1, 1, 1), shift, kernel_shape=[1, 1], group=channels)


RULES: Rules = [
    (("Add",), residual_as_sum),
    (("Add",), affine_as_convolution),
]
