"""Elementary functions of a complex tensor. Each takes its two parts, and gives those of the result.

Where a part is infinite or NaN, the answers are C's, which Paddle takes for all but `exp`.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from fluid_onnx.makers.math.elementwise import angle_of, is_negative
from fluid_onnx.makers.math.logic import is_finite
from fluid_onnx.makers.math.unary import cosine
from fluid_onnx.ops import Scope, Value

Parts = tuple[Value, Value]
Function = Callable[[Scope, Value, Value], Parts]


def is_infinite(scope: Scope, x: Value) -> Value:
    """Not by IsInf, which some runtimes lack."""
    return scope.Abs(x) > np.finfo(x.dtype).max


def unit_of(scope: Scope, real: Value, imag: Value) -> Value:
    """A positive, finite number near each element's size. In these units, squares neither overflow nor vanish."""
    limits = np.finfo(real.dtype)
    return scope.clip(scope.Abs(real) + scope.Abs(imag), limits.tiny, limits.max)


def size_of(scope: Scope, real: Value, imag: Value) -> Value:
    unit = unit_of(scope, real, imag)
    run, rise = real / unit, imag / unit
    size = scope.Sqrt(run * run + rise * rise) * unit
    return scope.Where(is_infinite(scope, real) | is_infinite(scope, imag), math.inf, size)  # even beside a NaN


def _times(scope: Scope, wave: Value, growth: Value) -> Value:
    """A product that is 0 where a factor is, even if the other is infinite or NaN."""
    return scope.Where(scope.Equal(wave, 0) | scope.Equal(growth, 0), 0, wave * growth)


def _along_real_axis(scope: Scope, growth: Value, real: Value, imag: Value) -> Value:
    """The growth times the cosine of `imag`. An infinite one keeps its size where that angle is lost."""
    is_lost = is_infinite(scope, real) & ~is_finite(scope, imag)
    return scope.Where(is_lost, scope.Abs(growth), _times(scope, cosine(scope, imag), growth))


def _exp(scope: Scope, real: Value, imag: Value) -> Parts:
    growth = scope.Exp(real)
    return cosine(scope, imag) * growth, scope.Sin(imag) * growth


def _expm1(scope: Scope, real: Value, imag: Value) -> Parts:
    growth = scope.Exp(real)
    turned = _along_real_axis(scope, growth, real, imag), _times(scope, scope.Sin(imag), growth)
    is_unknown = is_finite(scope, real) & ~is_finite(scope, imag)  # even where the growth rounds to 0
    real, imag = (scope.Where(is_unknown, math.nan, part) for part in turned)
    return real - 1, imag


def _logarithm(base: float) -> Function:
    def function(scope: Scope, real: Value, imag: Value) -> Parts:
        return scope.Log(size_of(scope, real, imag)) / math.log(base), angle_of(scope, imag, real) / math.log(base)

    return function


def _sqrt(scope: Scope, real: Value, imag: Value) -> Parts:
    larger = scope.Sqrt(size_of(scope, real, imag) / 2 + scope.Abs(real) / 2)
    smaller = scope.Where(scope.Equal(larger, 0), 0, scope.Abs(imag) / larger / 2)
    smaller = scope.Where(is_infinite(scope, imag), math.inf, smaller)
    larger = scope.Where(is_infinite(scope, imag), math.inf, larger)
    sign = 1 - 2 * scope.cast(is_negative(scope, imag), imag.dtype)
    return scope.Where(real < 0, smaller, larger), scope.Where(real < 0, larger, smaller) * sign


def _sinh(scope: Scope, real: Value, imag: Value) -> Parts:
    return _along_real_axis(scope, scope.Sinh(real), real, imag), _times(scope, scope.Sin(imag), scope.Cosh(real))


def _cosh(scope: Scope, real: Value, imag: Value) -> Parts:
    return _along_real_axis(scope, scope.Cosh(real), real, imag), _times(scope, scope.Sin(imag), scope.Sinh(real))


def _tanh(scope: Scope, real: Value, imag: Value) -> Parts:
    level, slope, growth = scope.Tanh(real), scope.Tan(imag), scope.Cosh(real)
    divisor = 1 + level * slope * level * slope
    is_level = is_infinite(scope, real) | scope.Equal(real, 0)
    is_real = is_infinite(scope, real) | scope.Equal(imag, 0)
    return (
        scope.Where(is_level, level, level * (1 + slope * slope) / divisor),
        scope.Where(is_real, 0, slope / growth / growth / divisor),
    )


def _swapped(function: Function) -> Function:
    """With the parts swapped before and after, sinh is sin, and tanh is tan."""

    def swapped(scope: Scope, real: Value, imag: Value) -> Parts:
        imag, real = function(scope, imag, real)
        return real, imag

    return swapped


def _sign(scope: Scope, real: Value, imag: Value) -> Parts:
    size = size_of(scope, real, imag)
    divisor = scope.Where(scope.Equal(size, 0), 1, size)
    return real / divisor, imag / divisor


FUNCTIONS: dict[str, Function] = {
    "exp": _exp,
    "expm1": _expm1,
    "log": _logarithm(math.e),
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "log1p": lambda scope, real, imag: _logarithm(math.e)(scope, real + 1, imag),
    "sqrt": _sqrt,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": _swapped(_sinh),
    "cos": lambda scope, real, imag: _cosh(scope, -imag, real),
    "tan": _swapped(_tanh),
    "sign": _sign,
}
