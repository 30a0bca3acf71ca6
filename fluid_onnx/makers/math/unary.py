"""Elementary functions of one tensor."""

from __future__ import annotations

import math
from collections.abc import Callable

from fluid import releases
from fluid_onnx.graph.element_types import FLOAT32, is_float
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.makers.common import register_each
from fluid_onnx.makers.math.elementwise import truncate
from fluid_onnx.ops import Maker, Offsets, Operator, Scope, Value, register
from fluid_onnx.variables.needs import Numbers

Formula = Callable[[Scope, Value], Value]
MOST_DECIMALS = 308  # float64 holds no higher power of ten


def in_floats(formula: Formula) -> Maker:
    """The maker for a function that gives float32 for integers."""

    def maker(operator: Operator, scope: Scope) -> Value:
        x = scope.input(operator, "x" if "x" in operator.inputs else "X")
        return formula(scope, x if is_float(x.dtype) else scope.cast(x, FLOAT32))

    return maker


def _in_own_type(formula: Formula) -> Maker:
    return lambda operator, scope: formula(scope, scope.input(operator, "X"))


def _node(op_type: str) -> Formula:
    return lambda scope, x: scope.node(op_type, [x])[0]


def _whole(op_type: str) -> Formula:
    return lambda scope, x: scope.node(op_type, [x])[0] if is_float(x.dtype) else x


def log1p(scope: Scope, x: Value) -> Value:
    """Near 0, 1 + x loses most of x. It is 2 atanh(x / (2 + x)), whose series is short there."""
    ratio = x / (x + 2)
    series = polynomial(ratio * ratio, [2 / (2 * n + 1) for n in range(_terms(x))]) * ratio
    return scope.Where(scope.Abs(x) < 0.1, series, scope.Log(x + 1))


def expm1(scope: Scope, x: Value) -> Value:
    """Near 0, Exp(x) - 1 is mostly rounding error, so there take the series."""
    series = polynomial(x, [1 / math.factorial(n + 1) for n in range(2 * _terms(x) - 1)]) * x
    return scope.Where(scope.Abs(x) < 0.1, series, scope.Exp(x) - 1)


def cosine(scope: Scope, x: Value) -> Value:
    if x.dtype.itemsize <= 4 or not scope.avoids(Quirk.NO_FLOAT64_COSINE_OR_NORM):
        return scope.Cos(x)
    sine = scope.Sin(x * 0.5)
    return 1 - sine * sine * 2


def _terms(x: Value) -> int:
    return 6 if x.dtype.itemsize == 8 else 3


def polynomial(x: Value, coefficients: list[float]) -> Value:
    """Two coefficients or more, the constant one first."""
    result = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        result = result * x + coefficient
    return result


_SAME_IN_ONNX = "exp log sqrt reciprocal sin tan asin acos atan sinh cosh asinh acosh atanh erf"

register_each(
    {
        **{name: _node(name.title()) for name in _SAME_IN_ONNX.split()},
        "cos": cosine,
        "rsqrt": lambda scope, x: scope.Reciprocal(scope.Sqrt(x)),
        "log2": lambda scope, x: scope.Log(x) / math.log(2),
        "log10": lambda scope, x: scope.Log(x) / math.log(10),
        "log1p": log1p,
        "expm1": expm1,
    },
    in_floats,
)
register_each(
    {
        "abs": _node("Abs"),
        "sign": _node("Sign"),
        "square": lambda scope, x: x * x,
        "floor": _whole("Floor"),
        "ceil": _whole("Ceil"),
        "rint": _whole("Round"),
        "trunc": truncate,
    },
    _in_own_type,
    offsets={"abs": Offsets.ONLY_IN_FLUID},
)


@register("round", needs={"decimals": Numbers(least=-MOST_DECIMALS, most=MOST_DECIMALS)})
def round_op(operator: Operator, scope: Scope) -> Value:
    x, decimals = scope.input(operator, "X"), operator.attr("decimals")
    if not is_float(x.dtype):
        return x

    def nearest(x: Value) -> Value:
        if scope.follows(releases.HALVES_TO_EVEN):
            return scope.Round(x)
        goes_away = scope.Equal(scope.Abs(x - scope.Round(x)), 0.5)
        if not scope.follows(releases.HALVES_AWAY_FROM_ZERO):
            # Fluid rounds whole AVX registers to even, and only the rest away from zero
            count, width = scope.numel(x), 32 // x.dtype.itemsize
            goes_away &= scope.reshape(scope.range(0, count), scope.dims(x)) >= scope.scalar(count - count % width)
        return scope.Where(goes_away, x + scope.Sign(x) * 0.5, scope.Round(x))

    unit = 10.0 ** abs(decimals)
    return nearest(x * unit) / unit if decimals >= 0 else nearest(x / unit) * unit


@register("logit")
def logit_op(operator: Operator, scope: Scope) -> Value:
    x, margin = scope.input(operator, "X"), operator.attr("eps")
    if margin:
        x = scope.clip(x, margin, max(margin, 1 - margin))
    return scope.Log(x / (1 - x))
