"""Operators on the bits of integers."""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.element_types import INT64, is_signed_integer
from fluid_onnx.makers.common import register_each
from fluid_onnx.makers.math.elementwise import operands
from fluid_onnx.ops import Maker, Offsets, Operator, Scope, Value, register
from fluid_onnx.variables.needs import Elements, Tensors

BITWISE_OPSET = 18
_WHOLE = Tensors(holds=Elements.WHOLE)


def _bits(scope: Scope, x: Value) -> Value:
    """The bits of each element as booleans along a new last axis, lowest first."""
    wide, width = scope.unsqueeze(scope.cast(x, INT64), [-1]), 8 * x.dtype.itemsize
    powers = 2 ** np.arange(min(width, 62), dtype=INT64)
    bits = [wide % (2 * powers) >= powers]
    if width == 64:  # 2 ** 63 is too large to divide by
        bits += [(wide - wide % 2**62) / 2**62 % 2 > 0, wide < 0]
    return scope.concat(bits, -1)


def _bitwise(op_type: str) -> Maker:
    def maker(operator: Operator, scope: Scope) -> Value:
        x, y = operands(operator, scope)
        if x.dtype == bool or scope.opset >= BITWISE_OPSET:
            return scope.node(op_type if x.dtype == bool else f"Bitwise{op_type}", (x, y))[0]
        bits = scope.node(op_type, (_bits(scope, x), _bits(scope, y)))[0]
        weights = (np.ones(1, x.dtype) << np.arange(8 * x.dtype.itemsize, dtype=x.dtype)).astype(INT64)
        # Not ReduceSum, which some runtimes compute in floats.
        return scope.cast(scope.Gather(scope.CumSum(scope.cast(bits, INT64) * weights, -1), -1, axis=-1), x.dtype)

    return maker


register_each(
    {"bitwise_and": "And", "bitwise_or": "Or", "bitwise_xor": "Xor"},
    _bitwise,
    limits="slow on integers before opset 18",
    needs={"X": _WHOLE, "Y": _WHOLE},
    offsets=Offsets.ALWAYS,
)


@register("bitwise_not", needs={"X": _WHOLE})
def bitwise_not_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    return ~x if x.dtype == bool else ~np.zeros((), x.dtype) - x


def _power_of_two(scope: Scope, exponent: Value, powers: list[int]) -> Value:
    """Look an exponent up. One that is negative or too large gives the last of the powers."""
    last = len(powers) - 1
    return scope.Gather(scope.constant(powers, INT64), scope.Where((exponent < 0) | (exponent > last), last, exponent))


@register("bitwise_left_shift", ignores={"is_arithmetic"})
def bitwise_left_shift_op(operator: Operator, scope: Scope) -> Value:
    x, y = operands(operator, scope)
    powers = [*(np.ones(1, INT64) << np.arange(8 * x.dtype.itemsize)), 0]
    return scope.cast(scope.cast(x, INT64) * _power_of_two(scope, scope.cast(y, INT64), powers), x.dtype)


@register("bitwise_right_shift")
def bitwise_right_shift_op(operator: Operator, scope: Scope) -> Value:
    x, y = operands(operator, scope)
    wide, shift, width = scope.cast(x, INT64), scope.cast(y, INT64), 8 * x.dtype.itemsize
    divisor = _power_of_two(scope, shift, [2**place for place in range(63)])
    is_all_out = (shift < 0) | (shift > 62)
    result = scope.Where(is_all_out, -scope.cast(wide < 0, INT64), (wide - wide % divisor) / divisor)
    if not operator.attr("is_arithmetic") and is_signed_integer(x.dtype):
        # Adding 2 ** (width - shift) clears the copies of the sign bit that came in.
        powers = [0, *(np.ones(1, INT64) << np.arange(width - 1, -1, -1))]
        result = result + scope.cast(wide < 0, INT64) * _power_of_two(scope, shift, powers)
    return scope.cast(result, x.dtype)
