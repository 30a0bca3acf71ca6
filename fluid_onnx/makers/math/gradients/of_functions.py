"""The gradients of functions that act on each element."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from fluid_onnx.makers.common import register_each
from fluid_onnx.makers.math.gradients.terms import ORDERS, sum_of_products
from fluid_onnx.makers.math.unary import cosine
from fluid_onnx.ops import Maker, Operator, Scope, Value

Derivatives = Callable[[Operator, Scope, Value], list[Value | float]]


class Slope(NamedTuple):
    """The slope of a function, in terms of the tensor that Paddle keeps for it, and then that slope's derivatives."""

    kept: str  # X or Out
    derivatives: Derivatives
    orders: int = 1  # of gradients that Paddle can save


def _leaky_relu(operator: Operator, scope: Scope, x: Value) -> list[Value | float]:
    return [scope.Where(x > 0, scope.constant(1, x.dtype), operator.attr("alpha")), 0]


def _elu(operator: Operator, scope: Scope, x: Value) -> list[Value | float]:
    curve = scope.Exp(x) * operator.attr("alpha")
    return [scope.Where(x > 0, 1, curve), scope.Where(x > 0, 0, curve)]


def _selu(operator: Operator, scope: Scope, y: Value) -> list[Value | float]:
    scale = operator.attr("scale")
    return [scope.Where(y > 0, scale, y + scale * operator.attr("alpha"))]


def _softplus(operator: Operator, scope: Scope, x: Value) -> list[Value | float]:
    beta = operator.attr("beta")
    share, is_straight = scope.Sigmoid(x * beta), x * beta > operator.attr("threshold")
    return [scope.Where(is_straight, 1, share), scope.Where(is_straight, 0, share * (1 - share) * beta)]


def _silu(operator: Operator, scope: Scope, x: Value) -> list[Value | float]:
    share = scope.Sigmoid(x)
    return [share * (1 + x * (1 - share))]


def _gelu(operator: Operator, scope: Scope, x: Value) -> list[Value | float]:
    root = math.sqrt(2 / math.pi)
    if not operator.attr("approximate"):
        return [(scope.Erf(x / math.sqrt(2)) + 1 + x * scope.Exp(x * x * -0.5) * root) * 0.5]
    cubic = x * x * 0.044715
    level = scope.Tanh(x * (1 + cubic) * root)
    return [(1 + level + x * (1 - level * level) * (1 + cubic * 3) * root) * 0.5]


def _pow(operator: Operator, scope: Scope, x: Value) -> list[Value | float]:
    exponent, factor = scope.fixed(operator, "factor", "FactorTensor"), 1
    derivatives: list[Value | float] = []
    for order in range(len(ORDERS)):
        factor *= exponent - order
        derivatives.append(scope.Pow(x, exponent - order - 1) * factor if factor else 0)
    return derivatives


SLOPES = {
    "tanh": Slope("Out", lambda _, scope, y: [1 - y * y, y * -2, -2], 3),
    "sigmoid": Slope("Out", lambda _, scope, y: [y * (1 - y), 1 - y * 2, -2], 3),
    "sin": Slope("X", lambda _, scope, x: [cosine(scope, x), -scope.Sin(x), -cosine(scope, x)], 3),
    "cos": Slope("X", lambda _, scope, x: [-scope.Sin(x), -cosine(scope, x), scope.Sin(x)], 3),
    "pow": Slope("X", _pow, 3),
    "square": Slope("X", lambda _, scope, x: [x * 2, 2], 2),
    "sqrt": Slope("Out", lambda _, scope, y: [0.5 / y, -0.5 / (y * y)], 2),
    "rsqrt": Slope("Out", lambda _, scope, y: [y * y * y * -0.5, y * y * -1.5], 2),
    "log": Slope("X", lambda _, scope, x: [1 / x, -1 / (x * x)], 2),
    "abs": Slope("X", lambda _, scope, x: [scope.Sign(x), 0], 2),
    "relu": Slope("Out", lambda _, scope, y: [scope.cast(y > 0, y.dtype), 0], 2),
    "leaky_relu": Slope("X", _leaky_relu, 2),
    "elu": Slope("X", _elu, 2),
    "softplus": Slope("X", _softplus, 2),
    "selu": Slope("Out", _selu),
    "silu": Slope("X", _silu),
    "swish": Slope("X", _silu),
    "gelu": Slope("X", _gelu),
    "exp": Slope("Out", lambda _, scope, y: [y]),
    "reciprocal": Slope("Out", lambda _, scope, y: [-(y * y)]),
    "sinh": Slope("X", lambda _, scope, x: [scope.Cosh(x)]),
    "cosh": Slope("X", lambda _, scope, x: [scope.Sinh(x)]),
}


def _first(slope: Slope) -> Maker:
    def maker(operator: Operator, scope: Scope) -> dict[str, Value]:
        first, *_ = slope.derivatives(operator, scope, scope.input(operator, slope.kept))
        return {"X@GRAD": scope.input(operator, "Out@GRAD") * first}

    return maker


def _second(slope: Slope) -> Maker:
    def maker(operator: Operator, scope: Scope) -> dict[str, Value]:
        kept = scope.input(operator, slope.kept)
        first, second, *_ = slope.derivatives(operator, scope, kept)
        d_out, d_x, dd_x = (scope.optional(operator, slot) for slot in ("DOut", "DX", "DDX"))
        d_out = d_out if d_x is None else d_x / first  # a root keeps that instead
        return {
            f"{slope.kept}@GRAD": sum_of_products(scope, kept, [dd_x, d_out, second]),
            "DDOut": sum_of_products(scope, kept, [dd_x, first]),
        }

    return maker


def _third(slope: Slope) -> Maker:
    def maker(operator: Operator, scope: Scope) -> dict[str, Value]:
        kept = scope.input(operator, slope.kept)
        first, second, third = slope.derivatives(operator, scope, kept)
        d_out, dd_x, d_dx, d_ddout = (scope.optional(operator, slot) for slot in ("DOut", "DDX", "D_DX", "D_DDOut"))
        return {
            f"{slope.kept}@GRAD": sum_of_products(scope, kept, [d_dx, dd_x, d_out, third], [d_ddout, dd_x, second]),
            "D_DOut": sum_of_products(scope, kept, [d_dx, dd_x, second]),
            "D_DDX": sum_of_products(scope, kept, [d_dx, d_out, second], [d_ddout, first]),
        }

    return maker


for _order, _adapt in enumerate((_first, _second, _third)):
    register_each(
        {name + ORDERS[_order]: slope for name, slope in SLOPES.items() if _order < slope.orders},
        _adapt,
        ignores={"X", "Out"},  # some have both
    )
