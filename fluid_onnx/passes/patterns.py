"""Finds functions that a model spelled out, and emits the forms that runtimes fuse."""

from __future__ import annotations

import math

import numpy as np

from fluid_onnx.graph.element_types import is_float
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.passes.rewriter import Rewriter, Rules


def _number(value: Value | None) -> float | None:
    is_number = value is not None and value.is_const and value.size == 1 and is_float(value.dtype)
    return float(value.load().item()) if value is not None and is_number else None


def _is(value: Value | None, number: float) -> bool:
    found = _number(value)
    return found is not None and math.isclose(found, number, rel_tol=2e-7)


def _beside(value: Value, op_type: str, number: float, rewriter: Rewriter) -> Value | None:
    """`x`, where `value` is `x + number` or `x * number`, in any spelling."""
    factors, scale = _product(value, rewriter)
    if op_type == "Mul":
        return factors[0] if len(factors) == 1 and math.isclose(scale, number, rel_tol=2e-7) else None
    node = rewriter.sole(value, op_type)
    pairs = [(node.input(0), node.input(1)), (node.input(1), node.input(0))] if node else []
    return next((x for x, other in pairs if _is(other, number)), None)


def _product(value: Value, rewriter: Rewriter, root: Node | None = None, depth: int = 3) -> tuple[list[Value], float]:
    """A tree of multiplications as its tensors and its one number."""
    if (number := _number(value)) is not None:
        return [], number
    node = root or rewriter.sole(value, "Mul", "Div")
    divisor = _number(node.input(1)) if node and node.op_type == "Div" else None
    if node is None or depth == 0 or (node.op_type == "Div" and not divisor):
        return [value], 1.0
    left, scale = _product(node.input(0), rewriter, depth=depth - 1)
    right, other = ([], 1 / divisor) if divisor else _product(node.input(1), rewriter, depth=depth - 1)
    return left + right, scale * other


def gated_activation(node: Node, rewriter: Rewriter) -> Value | None:
    """Hard swish and GELU, which are x times a gate of x."""
    builder, result = rewriter.builder, node.outputs[0]
    factors, scale = _product(result, rewriter, node)
    if len(factors) != 2 or not is_float(result.dtype) or result.dtype.itemsize > 4:
        return None
    for x, gate in (factors, factors[::-1]):
        if x.shape != result.shape:
            continue
        if (clip := rewriter.sole(gate, "Clip")) and _is(clip.optional(1), 0) and _is(clip.optional(2), 6):
            if _beside(clip.input(0), "Add", 3, rewriter) is x and math.isclose(scale, 1 / 6, rel_tol=2e-7):
                return builder.hard_swish(x)
        elif (hard := rewriter.sole(gate, "HardSigmoid")) and hard.input(0) is x and builder.opset >= 14:
            slope, offset = hard.attrs.get("alpha", 0.2), hard.attrs.get("beta", 0.5)
            if math.isclose(slope, 1 / 6, rel_tol=5e-7) and offset == 0.5 and scale == 1:
                return builder.hard_swish(x)
        elif (raised := _beside(gate, "Add", 1, rewriter)) is not None and scale == 0.5:
            erf = rewriter.sole(raised, "Erf")
            is_gelu = erf and _beside(erf.input(0), "Mul", math.sqrt(0.5), rewriter) is x
            if erf and is_gelu and (builder.opset >= 20 or not _is_fusable_gelu(node, erf)):
                return builder.gelu(x)
    return None


def is_part_of_fusable(node: Node) -> bool:
    """Whether this is GELU's last step, without which runtimes would not know it."""
    product = node.input(0).made_by("Mul") if node.op_type == "Mul" and _is(node.input(1), 0.5) else None
    raised = product.input(1).made_by("Add") if product else None
    return raised is not None and raised.input(0).made_by("Erf", "Tanh") is not None


def _is_fusable_gelu(last: Node, erf: Node) -> bool:
    return last.op_type == "Mul" and _is(last.input(1), 0.5) and erf.input(0).made_by("Div") is not None


def _mean(value: Value) -> tuple[Value, list[int]] | None:
    """What `value` is the mean of, and along which axes."""
    node = value.made_by("ReduceMean")
    axes = node.integers("axes", 1) if node and node.attrs.get("keepdims", 1) else None
    if node is None or not axes or node.input(0).shape is None:
        return None
    return node.input(0), sorted(axis % node.input(0).rank for axis in axes)


def _squared(value: Value) -> Value | None:
    node = value.made_by("Pow", "Mul")
    is_square = node and (_is(node.input(1), 2) if node.op_type == "Pow" else node.input(0) is node.input(1))
    return node.input(0) if node and is_square else None


def layer_norm(node: Node, rewriter: Rewriter) -> Value | None:
    """(x - mean) / sqrt(variance + epsilon), or the same with a reciprocal."""
    builder, centred, spread = rewriter.builder, node.input(0), node.input(1)
    if node.op_type == "Mul":
        centred, spread = (spread, centred) if centred.made_by("Reciprocal") else (centred, spread)
        inverse = spread.made_by("Reciprocal")
        if inverse is None:
            return None
        spread = inverse.input(0)
    difference, root = centred.made_by("Sub"), spread.made_by("Sqrt")
    padded = root.input(0).made_by("Add") if root else None
    if builder.opset < 17 or difference is None or padded is None or centred.dtype.itemsize > 4:
        return None
    epsilon, variance = _number(padded.input(1)), _mean(padded.input(0))
    x, mean = difference.input(0), _mean(difference.input(1))
    if epsilon is None or variance is None or mean is None or mean[0] is not x or mean[1] != variance[1]:
        return None
    axes = mean[1]
    if _squared(variance[0]) is not centred or not all(isinstance(x.dims[axis], int) for axis in axes):
        return None
    if x.shape != node.outputs[0].shape:
        return None
    if axes == list(range(axes[0], x.rank)):
        return builder.layer_norm(x, axes[0], None, None, epsilon)
    if len(axes) > 1:
        return None
    return builder.move_axis(
        builder.layer_norm(builder.move_axis(x, axes[0], -1), -1, None, None, epsilon), -1, axes[0]
    )


def into_layer_norm(node: Node, rewriter: Rewriter) -> Value | None:
    """A scale or bias just after a LayerNormalization."""
    for normalised, other in ((node.input(0), node.input(1)), (node.input(1), node.input(0))):
        norm = rewriter.sole(normalised, "LayerNormalization")
        if norm is None or not other.is_const or normalised.shape != node.outputs[0].shape:
            continue
        scale, bias = norm.input(1), norm.optional(2)
        leading = other.dims[: max(other.rank - scale.rank, 0)]
        if not scale.is_const or not (bias is None or bias.is_const) or any(size != 1 for size in leading):
            continue
        if node.op_type == "Mul" and not np.isfinite(other.load()).all():
            continue
        builder = rewriter.builder
        other = builder.expand(builder.squeeze(other, range(len(leading))), builder.dims(scale))
        if node.op_type == "Mul":
            scale, bias = scale * other, None if bias is None else bias * other
        else:
            bias = other if bias is None else bias + other
        return builder.LayerNormalization(norm.input(0), scale, bias, **norm.attrs)
    return None


RULES: Rules = [
    (("Mul", "Div"), gated_activation),
    (("Mul", "Div"), layer_norm),
]
FOLLOWING_RULES: Rules = [(("Mul", "Add"), into_layer_norm)]
