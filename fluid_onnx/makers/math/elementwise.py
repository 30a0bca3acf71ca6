"""Arithmetic on two tensors, with Fluid's broadcasting along `axis`."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from operator import mul
from typing import Any, TypeVar

import numpy as np

from fluid import releases
from fluid_onnx.graph.element_types import BOOL, FLOAT64, is_float, is_unsigned_integer
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.graph.wide import integer_forms as wide_integers
from fluid_onnx.makers.common import register_each
from fluid_onnx.makers.guarantees import is_never_negative
from fluid_onnx.ops import Maker, Offsets, Operator, Scope, Value, register
from fluid_onnx.variables.bfloat16 import rounded_step
from fluid_onnx.variables.needs import FLOATS, NUMERIC

T = TypeVar("T")


def promoted(scope: Scope, *values: Value) -> list[Value]:
    """The values in one type: the widest of the floats among them, or else of them all."""
    dtypes = [value.dtype for value in values]
    dtype = np.result_type(*([dtype for dtype in dtypes if is_float(dtype)] or dtypes))
    return [scope.cast(value, dtype) for value in values]


def operands(operator: Operator, scope: Scope) -> tuple[Value, Value]:
    """X and Y, shaped so that NumPy's broadcasting lines the one of lower rank up with the other at `axis`."""
    x, y = promoted(scope, *scope.inputs(operator, "X", "Y"))
    axis = operator.attr("axis", -1)
    if axis == -1 or x.rank == y.rank:
        return x, y
    low, high = (y, x) if y.rank < x.rank else (x, y)
    spare = high.rank - low.rank - axis if axis >= 0 else -1 - axis
    if spare >= 0:
        aligned = scope.unsqueeze(low, range(low.rank, low.rank + spare))
    else:  # trailing axes of size 1 may overhang
        aligned = scope.squeeze(low, range(low.rank + spare, low.rank))
    return (x, aligned) if low is y else (aligned, y)


def before_expanding(scope: Scope, formula: Callable[..., Value], *values: Value) -> Value:
    """Apply a formula that broadcasts to the values as they were before being expanded.

    Paddle spells out broadcasts with `expand` and `zeros_like`, and most of them then turn out not to be needed.
    """
    compact, shapes = [], []
    for value in values:
        while node := value.made_by("Expand", "ConstantOfShape"):
            is_fill = node.op_type == "ConstantOfShape"
            shapes.append(node.input(0 if is_fill else 1))
            value = (
                scope.constant(np.reshape(node.attrs.get("value", 0), ()), value.dtype) if is_fill else node.input(0)
            )
        compact.append(value)
    result = formula(*compact)
    for shape in shapes:
        is_number = result.is_const and result.shape == ()
        result = (
            scope.ConstantOfShape(shape, value=result.load().reshape(1)) if is_number else scope.Expand(result, shape)
        )
    return result


def binary(formula: Callable[[Scope, Value, Value], Value]) -> Maker:
    return lambda operator, scope: before_expanding(scope, partial(formula, scope), *operands(operator, scope))


def is_negative(scope: Scope, x: Value) -> Value:
    """The sign bit of a float, which -0.0 has too."""
    return x + scope.Reciprocal(x) < 0


def integer_power(x: T, exponent: int, times: Callable[[T, T], T] = mul) -> T:
    """By squaring, for an exponent of 1 or more. Runtimes compute Pow in floats, which rounds large integers."""
    if exponent == 1:
        return x
    half = integer_power(times(x, x), exponent // 2, times)
    return times(half, x) if exponent % 2 else half


def _divide(scope: Scope, x: Value, y: Value) -> Value:
    is_by_zero = y.is_const and y.size == 1 and y.load().item() == 0
    if is_by_zero and x.made_by("MatMul") and scope.avoids(Quirk.FUSES_DIVISION_BY_ZERO):
        return -(-x / y)  # the negation stands between the two
    return x / y


def _are_never_negative(scope: Scope, x: Value, y: Value) -> bool:
    return is_never_negative(scope, x) and is_never_negative(scope, y)


def _floor_divide(scope: Scope, x: Value, y: Value) -> Value:
    if not is_float(x.dtype):
        quotient = x / y
        if _are_never_negative(scope, x, y) or not scope.follows(releases.QUOTIENT_IS_FLOORED):
            return quotient
        # Not (x - x % y) / y, which overflows near the type's limits.
        return quotient - scope.cast((x - quotient * y) * scope.Sign(y) < 0, x.dtype)
    # Floor(x / y) is one too many where the quotient rounds up to a whole number, as 1 / 0.1 does.
    rest = scope.Mod(x, y, fmod=1)
    quotient = scope.Round((x - rest) / y) - scope.cast(rest * scope.Sign(y) < 0, x.dtype)
    return scope.Where(scope.Equal(y, 0), x / y, quotient)


def _remainder(scope: Scope, x: Value, y: Value) -> Value:
    if not is_float(x.dtype):
        has_sign_of_y = _are_never_negative(scope, x, y) or scope.follows(releases.REMAINDER_HAS_SIGN_OF_Y)
        return x % y if has_sign_of_y else x - x / y * y
    rest = scope.Mod(x, y, fmod=1)
    return scope.Where(rest * scope.Sign(y) < 0, rest + y, rest)


def _truncate_divide(scope: Scope, x: Value, y: Value) -> Value:
    return truncate(scope, x / y)


def truncate(scope: Scope, x: Value) -> Value:
    return scope.Where(x < 0, scope.Ceil(x), scope.Floor(x)) if is_float(x.dtype) else x


def _fixed_exponent(x: Value, y: Value) -> Any:
    """The one number that `y` holds, if it is known and adds no axes."""
    return y.load().item() if y.is_const and y.size == 1 and y.rank <= x.rank else None


def _float_power(scope: Scope, x: Value, y: Value) -> Value:
    square: Value | None = scope.graph.recall(("square", x))  # of the size of a complex tensor, which has it at hand
    return square if square is not None and _fixed_exponent(x, y) == 2 else scope.Pow(x, y)


def _wrapping_power(scope: Scope, x: Value, y: Value) -> Value:
    """The operator `pow` multiplies integers, so they wrap around."""
    exponent = _fixed_exponent(x, y)
    if exponent == 0:
        return scope.full(scope.dims(x), 1, x.dtype)
    return integer_power(x, exponent) if (exponent or 0) > 0 else wide_integers.FORMS["Pow"](scope, x, y)


def _power_in_range(scope: Scope, x: Value, exponent: int) -> Value:
    """In integers alone, as GPUs take no float64. It is the same for types that float64 holds exactly."""
    limits = np.iinfo(x.dtype)
    # The largest base whose power is in range. From the 32nd power on, that is 1.
    root = bisect_left(range(limits.max), True, key=lambda base: base ** min(exponent, 32) > limits.max) - 1
    return scope.Where((x >= -root) & (x <= root), integer_power(x, exponent), limits.min)


def _power(scope: Scope, x: Value, y: Value) -> Value:
    """`elementwise_pow` takes integers through float64. A result out of range becomes the lowest integer."""
    if is_float(x.dtype):
        return _float_power(scope, x, y)
    if (fixed := _fixed_exponent(x, y) or 0) > 0:
        if x.sizes is not None and not x.is_const:
            return integer_power(x, fixed)
        if x.dtype.itemsize < 8:
            return _power_in_range(scope, x, fixed)
    lowest = np.iinfo(x.dtype).min
    base = scope.cast(x, FLOAT64)
    exponent = scope.cast(y, FLOAT64)
    power = scope.Pow(base, exponent + base * 0 if scope.avoids(Quirk.MULTIPLIES_OUT_POWERS) else exponent)
    result = scope.Where(scope.Abs(power) < -float(lowest), scope.cast(power, x.dtype), lowest)
    if is_never_negative(scope, y) or not scope.follows(releases.NEGATIVE_POWERS_OF_ZERO):
        return result
    return scope.Where(scope.Equal(x, 0) & (y < 0), 0, result)


def _extreme(scope: Scope, x: Value, y: Value, *, largest: bool) -> Value:
    if is_float(x.dtype) and not scope.follows(releases.EXTREMES_SPREAD_NAN):
        return scope.Where(x > y if largest else x < y, x, y)  # which models use to replace a NaN in x
    result: Value = scope.maximum(x, y) if largest else scope.minimum(x, y)
    return result


def _skipping_nan(scope: Scope, x: Value, y: Value, is_beaten: Value) -> Value:
    return scope.Where(is_beaten | scope.IsNaN(x) if is_float(x.dtype) else is_beaten, y, x)


def _heaviside(scope: Scope, x: Value, y: Value) -> Value:
    return scope.Where(scope.Equal(x, 0), y, scope.cast(x > 0, x.dtype))


def _copy_sign(scope: Scope, x: Value, y: Value) -> Value:
    if x.dtype == BOOL or is_unsigned_integer(x.dtype):
        return x
    negative = is_negative(scope, y) if is_float(y.dtype) else y < 0
    return scope.Abs(x) * scope.Where(negative, scope.constant(-1, x.dtype), 1)


def angle_of(scope: Scope, y: Value, x: Value) -> Value:
    """The angle of the point (x, y), with C's answers for zeros and infinities."""
    rise, run = scope.Abs(y), scope.Abs(x)
    acute = scope.Atan(scope.Where(scope.Equal(rise, run), scope.Sign(rise), rise / run))
    upper = scope.Where(is_negative(scope, x), math.pi - acute, acute)
    return scope.Where(is_negative(scope, y), -upper, upper)


register_each(
    {
        "elementwise_add": lambda scope, x, y: x | y if x.dtype == bool else x + y,
        "elementwise_sub": lambda scope, x, y: x - y,
        "elementwise_mul": lambda scope, x, y: x & y if x.dtype == bool else x * y,
        "elementwise_div": _divide,
        "elementwise_floordiv": _floor_divide,
        "elementwise_mod": _remainder,
        "elementwise_pow": _power,
        "elementwise_max": partial(_extreme, largest=True),
        "elementwise_min": partial(_extreme, largest=False),
        "elementwise_fmax": lambda scope, x, y: _skipping_nan(scope, x, y, x < y),
        "elementwise_fmin": lambda scope, x, y: _skipping_nan(scope, x, y, x > y),
        "elementwise_heaviside": _heaviside,
        "minus": lambda scope, x, y: x - y,
    },
    binary,
    offsets=Offsets.ALWAYS,
)
register_each({"trunc_divide": _truncate_divide, "copysign": _copy_sign}, binary)


@register("atan2")
def atan2_op(operator: Operator, scope: Scope) -> Value:
    y, x = promoted(scope, *scope.inputs(operator, "X1", "X2"))
    dtype = x.dtype if is_float(x.dtype) else np.float64
    return angle_of(scope, scope.cast(y, dtype), scope.cast(x, dtype))


@register("scale")
def scale_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    step = partial(rounded_step, operator, scope)
    factor = step(scope.cast(scope.number(operator, "scale", "ScaleTensor"), x.dtype))
    bias = step(scope.cast(scope.number(operator, "bias"), x.dtype))
    if operator.attr("bias_after_scale"):
        return before_expanding(scope, lambda x: step(x * factor) + bias, x)
    return before_expanding(scope, lambda x: step(x + bias) * factor, x)


@register("pow", needs={"X": NUMERIC})
def pow_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    exponent = scope.cast(scope.number(operator, "factor", "FactorTensor"), x.dtype)
    return _float_power(scope, x, exponent) if is_float(x.dtype) else _wrapping_power(scope, x, exponent)


@register("clip", needs={"X": NUMERIC})
def clip_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")

    def bound(name: str, slot: str) -> Any:
        found = scope.number(operator, name, slot)
        if isinstance(found, Value) or is_float(x.dtype):
            return found
        limits = np.iinfo(x.dtype)
        return int(found) if limits.min < found < limits.max else None

    return scope.clip(x, bound("min", "Min"), bound("max", "Max"))


@register("lerp", offsets=Offsets.ALWAYS)
def lerp_op(operator: Operator, scope: Scope) -> Value:
    x, y, weight = promoted(scope, *scope.inputs(operator, "X", "Y", "Weight"))
    return x + weight * (y - x)


@register("sum", offsets=Offsets.ALWAYS)
def sum_op(operator: Operator, scope: Scope) -> Value:
    terms = scope.some_inputs(operator, "X")
    first, *rest = [term for term in terms if term.size != 0] or terms[:1]
    return sum(rest, first)


@register("nextafter", needs={"x": FLOATS})
def nextafter_op(operator: Operator, scope: Scope) -> Value:
    x, y = promoted(scope, *scope.inputs(operator, "x", "y"))
    limits = np.finfo(x.dtype)
    # A little over half the gap to either neighbour, so that the sum rounds to the neighbour and no further.
    share = float(limits.epsneg) * (1 + float(limits.eps))
    direction = scope.cast(y > x, x.dtype) - scope.cast(y < x, x.dtype)
    # Near 0 the product would lose digits, so there it is taken in larger units. Below that, the gap is fixed.
    size = scope.Abs(x)
    unit = scope.Where(size < 1, scope.constant(2.0 ** (2 * limits.nmant), x.dtype), 1)
    scaled = (x * unit + size * unit * share * direction) / unit
    moved = scope.Where(size < 2 * limits.tiny, x + direction * limits.smallest_subnormal, scaled)
    moved = scope.Where(scope.IsInf(x), -direction * limits.max, moved)
    return scope.Where(scope.Equal(direction, 0), scope.Where(scope.IsNaN(x), x, y), moved)
