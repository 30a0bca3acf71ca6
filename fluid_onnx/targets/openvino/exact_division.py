"""Division that keeps its last digit in OpenVINO, where that digit matters.

OpenVINO divides floats by multiplying with a reciprocal, and divides integers as float32.
"""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import FLOAT32, INT32, INT64
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.targets.lowering import again
from fluid_onnx.targets.shortcomings import Workaround
from fluid_onnx.targets.survey import Survey

_SPLITTER = 2**12 + 1  # cuts the 24 bits of a float32 in two, so that products of the halves are exact


def _is_inexact_quotient(node: Node, survey: Survey) -> bool:
    divisor, quotient = node.input(1), node.outputs[0]
    if quotient.dtype != FLOAT32 or quotient not in survey.made_whole:
        return False
    has_exact_reciprocal = divisor.is_const and (np.abs(np.frexp(divisor.load())[0]) == 0.5).all()
    return not has_exact_reciprocal


def divide_exactly(node: Node, builder: ControlBuilder) -> Value:
    """Corrects the quotient by its remainder."""
    dividend, divisor = node.input(0), node.input(1)
    rough = dividend / divisor
    correction = _left_over(dividend, divisor, rough) / divisor
    is_finite = builder.Abs(correction) < np.inf
    return builder.Where(is_finite, rough + correction, rough)


def _is_float_remainder(node: Node, survey: Survey) -> bool:
    return node.input(0).dtype == FLOAT32


def take_remainder_exactly(node: Node, builder: ControlBuilder) -> Value:
    """For quotients up to 2**23. OpenVINO's own is 0 for 1 and 0.1, whose quotient rounds up to 10."""
    top, bottom = builder.Abs(node.input(0)), builder.Abs(node.input(1))
    near = _left_over(top, bottom, builder.Floor(top / bottom))
    size = builder.Where(near < 0, near + bottom, builder.Where(near < bottom, near, near - bottom))
    is_exact = (size >= 0) & (size < bottom)
    return builder.Where(is_exact, size * builder.Sign(node.input(0)), again(node)[0])


def _left_over(dividend: Value, divisor: Value, quotient: Value) -> Value:
    """Dekker's product gives it without rounding."""
    for half in _halves(quotient):
        for other in _halves(divisor):
            dividend = dividend - half * other
    return dividend


def _halves(x: Value) -> tuple[Value, Value]:
    scaled = x * _SPLITTER
    high = scaled - (scaled - x)
    return high, x - high


def _divides_large_integers(node: Node, survey: Survey) -> bool:
    """Sizes are left alone, as OpenVINO has to follow them to know the shapes."""
    dividend = node.input(0)
    is_size = dividend.sizes is not None or (dividend.size == 1 and dividend not in survey.large_integers)
    return dividend.dtype in (INT32, INT64) and not is_size


def divide_integers_exactly(node: Node, builder: ControlBuilder) -> Value:
    dividend, divisor = node.input(0), node.input(1)
    top, bottom = builder.Abs(dividend), builder.Abs(divisor)
    rough = top // bottom  # right to 24 bits
    near = rough + (top - rough * bottom) // bottom  # right to within 1
    left = top - near * bottom
    magnitude = near + builder.cast(left >= bottom, top.dtype) - builder.cast(left < 0, top.dtype)
    quotient = magnitude * builder.Sign(dividend) * builder.Sign(divisor)
    if node.op_type == "Div":
        return quotient
    remainder = dividend - quotient * divisor
    if node.attrs.get("fmod"):
        return remainder
    has_wrong_sign = builder.Sign(remainder) * builder.Sign(divisor) < 0
    return builder.Where(has_wrong_sign, remainder + divisor, remainder)


WORKAROUNDS = [
    Workaround.lowering(divide_exactly, ["Div"], _is_inexact_quotient),
    Workaround.lowering(take_remainder_exactly, ["Mod"], _is_float_remainder),
    Workaround.lowering(divide_integers_exactly, ["Div", "Mod"], _divides_large_integers),
]
