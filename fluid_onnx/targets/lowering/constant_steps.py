"""Keeps a runtime from merging the constants of two steps in a row, where the rounding between them shows."""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import FLOAT32
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.targets.lowering import again
from fluid_onnx.targets.shortcomings import Workaround
from fluid_onnx.targets.survey import Survey

_STEPS = ("Add", "Mul", "Sub")
_WITH_BIAS = ("Conv", "Gemm")
_SWAMPING_SHIFT = 2**10  # a constant this large rounds away digits that a result near 1 would show


def _constant_and_other(node: Node) -> tuple[Value, Value] | None:
    x, y = node.input(0), node.input(1)
    return (y, x) if y.is_const else (x, y) if x.is_const else None


def _earlier_constant(step: Node) -> Value | None:
    if step.op_type in _WITH_BIAS:
        bias = step.optional(2)
        return bias if bias is not None and bias.is_const else None
    operands = _constant_and_other(step)
    return operands[0] if operands else None


def _would_merge_constants(node: Node, survey: Survey) -> bool:
    operands = _constant_and_other(node) if node.outputs[0].dtype == FLOAT32 else None
    before = operands[1].made_by(*_STEPS, *_WITH_BIAS) if operands else None
    constant = _earlier_constant(before) if before else None
    if before is None or constant is None:
        return False
    is_swamped = before.op_type != "Mul" and np.abs(constant.load()).max(initial=0) >= _SWAMPING_SHIFT
    return is_swamped or (before.op_type in _STEPS and node.outputs[0] in survey.made_whole)


def keep_steps_apart(node: Node, builder: ControlBuilder) -> list[Value]:
    """The larger of a number and itself is that number, but no runtime sees through it."""
    return again(node, *(x if x is None or x.is_const else builder.Max(x, x) for x in node.inputs))


WORKAROUND = Workaround.lowering(keep_steps_apart, _STEPS, _would_merge_constants)
