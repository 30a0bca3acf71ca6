"""What the rules that change a convolution's or a matrix product's weights share."""

from __future__ import annotations

from typing import Any

import numpy as np

from fluid_onnx.graph.builder import FOLDED_IN_MEMORY
from fluid_onnx.graph.values import SMALL, Deferred, Node, Value
from fluid_onnx.passes.rewriter import Rewriter


def can_rescale(weights: Value, rewriter: Rewriter) -> bool:
    """A large weight that something else reads too would be stored twice."""
    if not weights.is_const or weights.nbytes > FOLDED_IN_MEMORY:
        return False
    if (weights.size or 0) <= SMALL:
        return True
    sources = weights.data.sources if isinstance(weights.data, Deferred) else ()
    is_tied = any(rewriter.uses(source) for source in sources if (source.size or 0) > SMALL)
    return rewriter.uses(weights) == 1 and not is_tied


def is_plain_product(layer: Node) -> bool:
    """Whether it multiplies by one matrix, neither transposed nor scaled."""
    return layer.input(0).shape is not None and len(layer.input(1).shape or ()) == 2 and not layer.attrs


def bias_of(layer: Node) -> np.ndarray | None:
    """Zero where there is none, and None unless it is a constant vector."""
    bias = layer.optional(2)
    if bias is None:
        return np.zeros(1)
    return bias.load().astype(np.float64) if bias.is_const and bias.rank == 1 else None


def emit_layer(layer: Node, x: Value, weights: Value, bias: np.ndarray, channels: int, **attrs: Any) -> Value:
    """A node like `layer`, with these operands."""
    builder = x.builder
    biases = None
    if bias.any():
        biases = builder.constant(np.broadcast_to(bias, channels), weights.dtype)
        biases.hint = biases.hint or f"{weights.name or weights.hint or 'layer'}/bias"
    if layer.op_type != "MatMul":
        return builder.node(layer.op_type, [x, weights, biases], **{**layer.attrs, **attrs})[0]
    if biases is None:
        return builder.MatMul(x, weights)
    return builder.Gemm(x, weights, biases) if x.rank == 2 else builder.MatMul(x, weights) + biases
