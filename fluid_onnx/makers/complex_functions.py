"""Elementary functions of a complex tensor. Each takes its two parts, and gives those of the result."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from fluid_onnx.makers.elementwise import angle_of, is_negative
from fluid_onnx.makers.unary import cosine
from fluid_onnx.ops import Scope, Value

Parts = tuple[Value, Value]
Function = Callable[[Scope, Value, Value], Parts]


def unit_of(scope: Scope, real: Value, imag: Value) -> Value:
    """A positive, finite number near each element's size. In these units, squares neither overflow nor vanish."""
    limits = np.finfo(real.dtype)
    return scope.clip(scope.Abs(real) + scope.Abs(imag), limits.tiny, limits.max)


def size_of(scope: Scope, real: Value, imag: Value) -> Value:
    unit = unit_of(scope, real, imag)
    run, rise = real / unit, imag / unit
    size = scope.Sqrt(run * run + rise * rise) * unit
    largest = np.finfo(real.dtype).max
    return scope.Where((scope.Abs(real) > largest) | (scope.Abs(imag) > largest), math.inf, size)  # even beside a NaN


def _times(scope: Scope, wave: Value, growth: Value) -> Value:
    """A product that stays 0 where the growth has overflowed."""
    return scope.Where(scope.Equal(wave, 0), 0, wave * growth)


def _exp(scope: Scope, real: Value, imag: Value) -> Parts:
    growth = scope.Exp(real)
    return cosine(scope, imag) * growth, _times(scope, scope.Sin(imag), growth)


def _expm1(scope: Scope, real: Value, imag: Value) -> Parts:
    real, imag = _exp(scope, real, imag)
    return real - 1, imag


def _logarithm(base: float) -> Function:
    def function(scope: Scope, real: Value, imag: Value) -> Parts:
        return scope.Log(size_of(scope, real, imag)) / math.log(base), angle_of(scope, imag, real) / math.log(base)

    return function


def _sqrt(scope: Scope, real: Value, imag: Value) -> Parts:
    larger = scope.Sqrt(size_of(scope, real, imag) / 2 + scope.Abs(real) / 2)
    smaller = scope.Where(scope.Equal(larger, 0), 0, scope.Abs(imag) / larger / 2)
    sign = 1 - 2 * scope.cast(is_negative(scope, imag), imag.dtype)
    return scope.Where(real < 0, smaller, larger), scope.Where(real < 0, larger, smaller) * sign


def _sinh(scope: Scope, real: Value, imag: Value) -> Parts:
    return cosine(scope, imag) * scope.Sinh(real), _times(scope, scope.Sin(imag), scope.Cosh(real))


def _cosh(scope: Scope, real: Value, imag: Value) -> Parts:
    return cosine(scope, imag) * scope.Cosh(real), _times(scope, scope.Sin(imag), scope.Sinh(real))


def _tanh(scope: Scope, real: Value, imag: Value) -> Parts:
    level, slope, growth = scope.Tanh(real), scope.Tan(imag), scope.Cosh(real)
    divisor = 1 + level * slope * level * slope
    return level * (1 + slope * slope) / divisor, slope / growth / growth / divisor


def _turned(function: Function) -> Function:
    """-i function(i z), which makes sin of sinh, and tan of tanh."""

    def turned(scope: Scope, real: Value, imag: Value) -> Parts:
        real, imag = function(scope, -imag, real)
        return imag, -real

    return turned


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
    "sin": _turned(_sinh),
    "cos": lambda scope, real, imag: _cosh(scope, -imag, real),
    "tan": _turned(_tanh),
    "sign": _sign,
}
