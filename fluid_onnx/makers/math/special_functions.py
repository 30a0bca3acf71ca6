"""Special functions that ONNX lacks, computed in float64."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from fluid import releases
from fluid_onnx.graph.control import Step
from fluid_onnx.graph.element_types import FLOAT64
from fluid_onnx.makers.common import register_each
from fluid_onnx.makers.math.logic import any_of
from fluid_onnx.makers.math.unary import Formula, in_floats, polynomial
from fluid_onnx.ops import Maker, Operator, Scope, Value, register
from fluid_onnx.variables.needs import POSITIVE

SHIFT = 10  # from here up, the asymptotic series of the gamma functions are exact enough
BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66}
BESSEL_LARGE = 50
LARGEST_FACTORIAL = 170  # that float64 holds
GAMMA_PRECISION = 1e-14
GAMMA_STEPS = 10**7  # about 10 sqrt(a) are needed
ERFINV_REACH = 6.1  # of sqrt(-log(1 - x * x)), over the float64 numbers below 1


def _in_float64(formula: Formula) -> Maker:
    return in_floats(lambda scope, x: scope.cast(formula(scope, scope.cast(x, FLOAT64)), x.dtype))


def _sum_of_next(scope: Scope, x: Value, term: Callable[[Value], Value]) -> Value:
    """term(x) + term(x + 1) + ..., to get from x + SHIFT back to x."""
    return scope.reduce("ReduceSum", term(scope.unsqueeze(x, [-1]) + np.arange(SHIFT)), [-1])


def _is_pole(scope: Scope, x: Value) -> Value:
    return (x <= 0) & scope.Equal(x, scope.Floor(x))


def _log_gamma(scope: Scope, x: Value) -> Value:
    positive = scope.Where(x < 0, 1 - x, x)
    z = positive + SHIFT
    series = polynomial(1 / (z * z), [number / (n * (n - 1)) for n, number in BERNOULLI.items()]) / z
    stirling = (z - 0.5) * (scope.Log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + series
    result = stirling - _sum_of_next(scope, positive, scope.Log)
    reflected = math.log(math.pi) - scope.Log(scope.Abs(scope.Sin((x - scope.Round(x)) * math.pi))) - result
    result = scope.Where(x < 0, reflected, result)
    result = scope.Where(scope.Equal(x, 1) | scope.Equal(x, 2), 0, result)  # the series is a rounding error off
    return scope.Where(scope.IsInf(x) | _is_pole(scope, x), math.inf, result)


def _digamma(scope: Scope, x: Value) -> Value:
    positive = scope.Where(x < 0, 1 - x, x)
    z = positive + SHIFT
    series = polynomial(1 / (z * z), [0, *(number / n for n, number in BERNOULLI.items())])
    result = scope.Log(z) - 0.5 / z - series - _sum_of_next(scope, positive, scope.Reciprocal)
    angle = (x - scope.Round(x)) * math.pi
    reflected = result - math.pi * scope.Sin(angle + math.pi / 2) / scope.Sin(angle)
    result = scope.Where(x > 0, result, scope.Where(_is_pole(scope, x), math.nan, reflected))
    return scope.Where(scope.Equal(x, 0), -1 / x, result) if scope.follows(releases.DIGAMMA_OF_ZERO) else result


@cache
def _erfinv_coefficients() -> list[float]:
    """Of erfinv(x) / x, as a polynomial in sqrt(-log(1 - x * x)) mapped onto [-1, 1]."""
    # Imported here, as every conversion would wait for them.
    from statistics import NormalDist

    from numpy.polynomial import chebyshev

    def ratio(point: float) -> float:
        exponent = -(((point + 1) * ERFINV_REACH / 2) ** 2)
        x = math.sqrt(-math.expm1(exponent))
        return -NormalDist().inv_cdf(math.exp(exponent) / (1 + x) / 2) / math.sqrt(2) / x

    return list(chebyshev.cheb2poly(chebyshev.chebinterpolate(np.vectorize(ratio), 32)))


def _erfinv(scope: Scope, x: Value) -> Value:
    point = scope.Sqrt(scope.Abs(scope.Log((1 - x) * (1 + x)))) * (2 / ERFINV_REACH) - 1
    return x * scope.Where(scope.Abs(x) >= 1, math.inf, polynomial(point, _erfinv_coefficients()))


def _scaled_bessel(scope: Scope, x: Value, order: int) -> Value:
    """I(x) exp(-|x|), of order 0 or 1: Bessel's integral by the midpoint rule, or for large x its asymptotic series."""
    size, angles = scope.Abs(x), (np.arange(32) + 0.5) * math.pi / 32
    waves = scope.Exp(scope.unsqueeze(size, [-1]) * (np.cos(angles) - 1))
    integral = scope.reduce("ReduceMean", waves * np.sin(angles) ** (2 * order), [-1])
    factors = [1, *(((2 * k - 1) ** 2 - 4 * order**2) / (8 * k) for k in range(1, 8))]
    series = polynomial(1 / size, list(np.cumprod(factors))) / scope.Sqrt(size) / math.sqrt(2 * math.pi)
    if order:
        integral, series = integral * x, series * scope.Sign(x)
    return scope.Where(size < BESSEL_LARGE, integral, series)


register_each(
    {
        "lgamma": _log_gamma,
        "gammaln": _log_gamma,
        "digamma": _digamma,
        "erfinv": _erfinv,
        "i0e": lambda scope, x: _scaled_bessel(scope, x, 0),
        "i1e": lambda scope, x: _scaled_bessel(scope, x, 1),
        "i0": lambda scope, x: _scaled_bessel(scope, x, 0) * scope.Exp(scope.Abs(x)),
        "i1": lambda scope, x: _scaled_bessel(scope, x, 1) * scope.Exp(scope.Abs(x)),
    },
    _in_float64,
)


def _zeta(scope: Scope, x: Value, power: int) -> Value:
    """Hurwitz's: the sum of (x + k) ** -power over k from 0 on, for x >= 0. Euler and Maclaurin give the tail."""
    z = x + SHIFT
    factors = [number * math.comb(n + power - 2, n - 1) / n for n, number in BERNOULLI.items()]
    tail = polynomial(1 / (z * z), [1 / (power - 1), *factors]) * z + 0.5
    return _sum_of_next(scope, x, lambda term: scope.Pow(term, -power)) + tail * scope.Pow(z, -power)


@register("polygamma", needs={"n": POSITIVE})
def polygamma_op(operator: Operator, scope: Scope) -> Value:
    order = operator.attr("n")
    power, sign = order + 1, (-1) ** (order + 1)
    factorial = float(math.factorial(order)) if order <= LARGEST_FACTORIAL else math.inf

    def formula(scope: Scope, x: Value) -> Value:
        # From a negative x, the terms above 0 make one such sum, and those below it the difference of two.
        below, is_negative = scope.Floor(x), x < 0
        above = _zeta(scope, scope.Where(is_negative, x - below, x), power)
        mirrored = _zeta(scope, below + 1 - x, power) * sign
        past_x = _zeta(scope, 1 - x, power) * sign
        zeta = scope.Where(is_negative, above + mirrored - past_x, above)
        return scope.Where(_is_pole(scope, x), math.inf, zeta) * (sign * factorial)

    result: Value = _in_float64(formula)(operator, scope)
    return result


def _upper_gamma(scope: Scope, a: Value, x: Value) -> Value:
    """For positive arguments: below a + 1 by the power series of its complement, else by Legendre's fraction."""
    by_series = x < a + 1

    def refine(number: Value, state: list[Value]) -> Step:
        total, term, upper, lower = state
        k = scope.cast(number, FLOAT64) + 1
        # Lentz's method gives each approximation of a continued fraction as a multiple of the one before.
        numerator, denominator = k * (a - k), x + 1 - a + 2 * k
        upper, lower = denominator + numerator / upper, 1 / (denominator + numerator * lower)
        term = term * x / (a + k)
        change = scope.Where(by_series, term / total, upper * lower - 1)
        goes_on = any_of(scope, scope.Abs(change) > GAMMA_PRECISION)
        return Step([total + total * change, term, upper, lower], proceed=goes_on)

    first = scope.Where(by_series, 1 / a, 1 / (x + 1 - a))
    total, *_ = scope.loop(
        refine, [first, first, scope.full(scope.dims(first), math.inf, FLOAT64), first], count=GAMMA_STEPS
    )
    share = total * scope.Exp(a * scope.Log(x) - x - _log_gamma(scope, a))
    return scope.Where(by_series, 1 - share, share)


@register("gammaincc")
def gammaincc_op(operator: Operator, scope: Scope) -> Value:
    given = scope.inputs(operator, "X", "Y")
    a, x = (scope.cast(value, FLOAT64) for value in given)
    is_whole_range = (a <= 0) | (x <= 0)
    a, x = (scope.Where(is_whole_range, 1, value) for value in (a, x))
    return scope.cast(scope.Where(is_whole_range, 1, _upper_gamma(scope, a, x)), given[0].dtype)
