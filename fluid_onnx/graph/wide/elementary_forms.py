"""Elementary functions in float64, from Exp, Log, Sin, Sqrt and Tanh. Each keeps about 15 digits, near 0 too."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.values import Value

SERIES_REACH = 0.2  # up to here, SERIES_TERMS terms of the series for atan, atanh and erf give every digit
SERIES_TERMS = 11
HUGE = 2.0**60  # from here on, adding 1 changes nothing, and squaring does not overflow yet
ERF_IS_ONE = 6.0
ERFC_DEGREE = 18
# Pi / 2 as a sum. The first two parts are so short that their products with a count of quarter turns are exact.
QUARTER_TURN = (float.fromhex("0x1.921fb544p0"), float.fromhex("0x1.0b4611a6p-34"), 2.0222662487959506e-21)
EXACT_TURNS_REACH = 2.0**20


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant coefficient comes first."""
    result = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        result = result * x + coefficient
    return result


def _odd_series(x: Value, coefficient: Callable[[int], float]) -> Value:
    """The sum of coefficient(n) * x ** (2n + 1)."""
    return _polynomial(x * x, [coefficient(n) for n in range(SERIES_TERMS)]) * x


def _small_atanh(x: Value) -> Value:
    return _odd_series(x, lambda n: 1 / (2 * n + 1))


def expm1(builder: ControlBuilder, x: Value) -> Value:
    return builder.Tanh(x * 0.5) * (builder.Exp(x) + 1)


def log1p(builder: ControlBuilder, x: Value) -> Value:
    return builder.Where(builder.Abs(x) < SERIES_REACH, _small_atanh(x / (x + 2)) * 2, builder.Log(x + 1))


def tan(builder: ControlBuilder, x: Value) -> Value:
    """Quarter turns are taken off first: near a pole, the kernels' cosine has few right digits."""
    turns = builder.Where(builder.Abs(x) < EXACT_TURNS_REACH, builder.Round(x * (2 / math.pi)), 0)
    angle = x
    for part in QUARTER_TURN:
        angle = angle - turns * part
    sine = builder.Sin(angle)
    half_sine = builder.Sin(angle * 0.5)
    cosine = 1 - half_sine * half_sine * 2
    is_even = builder.Equal(builder.Floor(turns * 0.5), turns * 0.5)
    return builder.Where(is_even, sine / cosine, -cosine / sine)


def atan(builder: ControlBuilder, x: Value) -> Value:
    """Halving the angle three times brings any tangent within reach of the series."""
    tangent = builder.Where(builder.Abs(x) > HUGE, builder.Sign(x) * HUGE, x)
    for _ in range(3):
        tangent = tangent / (builder.Sqrt(tangent * tangent + 1) + 1)
    return _odd_series(tangent, lambda n: 8 * (-1) ** n / (2 * n + 1))


def asin(builder: ControlBuilder, x: Value) -> Value:
    return atan(builder, x / builder.Sqrt((1 - x) * (x + 1)))


def acos(builder: ControlBuilder, x: Value) -> Value:
    return atan(builder, builder.Sqrt((1 - x) / (x + 1))) * 2


def cosh(builder: ControlBuilder, x: Value) -> Value:
    root = builder.Exp(builder.Abs(x) * 0.5)  # exp(x) itself overflows a little before the result does
    half = root * (root * 0.5)
    return half + 0.25 / half


def sinh(builder: ControlBuilder, x: Value) -> Value:
    return builder.Tanh(x) * cosh(builder, x)


def asinh(builder: ControlBuilder, x: Value) -> Value:
    size, square = builder.Abs(x), x * x
    usual = log1p(builder, size + square / (builder.Sqrt(square + 1) + 1))
    return builder.Where(size > HUGE, builder.Log(size) + math.log(2), usual) * builder.Sign(x)


def acosh(builder: ControlBuilder, x: Value) -> Value:
    excess = x - 1
    usual = log1p(builder, excess + builder.Sqrt(excess) * builder.Sqrt(x + 1))
    return builder.Where(x > HUGE, builder.Log(x) + math.log(2), usual)


def atanh(builder: ControlBuilder, x: Value) -> Value:
    return builder.Where(builder.Abs(x) < SERIES_REACH, _small_atanh(x), builder.Log((x + 1) / (1 - x)) * 0.5)


@cache
def _erfc_coefficients() -> list[float]:
    """Of exp(x * x) * erfc(x), which is smooth in t = (6 - 3x) / (6 + x). That runs from 1 to -1 as x goes to 6."""

    def scaled_erfc(t: float) -> float:
        x = 6 * (1 - t) / (3 + t)
        return math.exp(x * x) * math.erfc(x)

    chebyshev = np.polynomial.chebyshev
    return list(chebyshev.cheb2poly(chebyshev.chebinterpolate(np.vectorize(scaled_erfc), ERFC_DEGREE)))


def erf(builder: ControlBuilder, x: Value) -> Value:
    small = _odd_series(x, lambda n: 2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)))
    size = builder.Where(builder.Abs(x) > ERF_IS_ONE, ERF_IS_ONE, builder.Abs(x))
    erfc = _polynomial((6 - size * 3) / (size + 6), _erfc_coefficients()) * builder.Exp(-(size * size))
    return builder.Where(size < SERIES_REACH, small, (1 - erfc) * builder.Sign(x))


FORMS: dict[str, Callable[..., Value]] = {
    "Acos": acos,
    "Acosh": acosh,
    "Asin": asin,
    "Asinh": asinh,
    "Atan": atan,
    "Atanh": atanh,
    "Cosh": cosh,
    "Erf": erf,
    "Sinh": sinh,
    "Tan": tan,
}
