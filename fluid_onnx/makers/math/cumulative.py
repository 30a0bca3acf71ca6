"""Running sums, products and extremes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fluid_onnx.graph.element_types import is_float
from fluid_onnx.graph.opsets import TO_END, normal_axis
from fluid_onnx.makers.common import register_each
from fluid_onnx.makers.iteration import by_powers_of_two
from fluid_onnx.ops import Maker, Offsets, Operator, Scope, Size, Value, register
from fluid_onnx.variables.needs import FLOATS

Combine = Callable[[Value, Value], Value]


def _line(operator: Operator, scope: Scope, axis_name: str = "axis") -> tuple[Value, int]:
    """The input, with an axis to run along even if it is flattened or of rank 0, and that axis."""
    x, axis = scope.input(operator, "x" if "x" in operator.inputs else "X"), scope.size(operator, axis_name)
    if operator.attr("flatten", False) or x.rank == 0:
        return scope.reshape(x, [-1]), 0
    return x, normal_axis(scope.axis(axis, x.rank), x.rank)


def _shaped(operator: Operator, scope: Scope, result: Value) -> Value:
    is_scalar = scope.declared(operator, next(iter(operator.outputs), "Out")).shape == ()
    return scope.scalar(result) if is_scalar else result


def positions(scope: Scope, x: Value, axis: int) -> Value:
    """0, 1, 2... along an axis, shaped to broadcast against `x`."""
    return scope.unsqueeze(scope.range(0, scope.dim(x, axis)), range(1, x.rank - axis))


def accumulate(scope: Scope, x: Value, axis: int, combine: Combine) -> Value:
    """Combine each element with all before it. Every step doubles how far back that reaches."""

    def step(reach: Size, state: list[Value]) -> list[Value]:
        (x,) = state
        earlier, later = scope.slice(x, [axis], [0], [-reach]), scope.slice(x, [axis], [reach], [TO_END])
        return [scope.concat([scope.slice(x, [axis], [0], [reach]), combine(earlier, later)], axis)]

    return by_powers_of_two(scope, scope.dim(x, axis), step, [x])[0]


def _running(operator: Operator, scope: Scope, x: Value, axis: int, combine: Combine, neutral: float) -> Value:
    flipped = [axis] if operator.attr("reverse") else []
    x = scope.flip(x, flipped)
    if operator.attr("exclusive"):
        sizes = scope.dims(x)
        first = scope.full([*sizes[:axis], 1, *sizes[axis + 1 :]], neutral, x.dtype)
        x = scope.assume(scope.slice(scope.concat([first, x], axis), [axis], [0], [-1]), sizes)
    return _shaped(operator, scope, scope.flip(accumulate(scope, x, axis, combine), flipped))


@register("cumsum", offsets=Offsets.ALWAYS)
def cumsum_op(operator: Operator, scope: Scope) -> Value:
    x, axis = _line(operator, scope)
    options = {name: 1 for name in ("exclusive", "reverse") if operator.attr(name)}
    return _shaped(operator, scope, scope.CumSum(x, axis, **options))


@register("cumprod")
def cumprod_op(operator: Operator, scope: Scope) -> Value:
    return _running(operator, scope, *_line(operator, scope, "dim"), scope.Mul, 1)


@register("logcumsumexp", needs={"X": FLOATS})
def logcumsumexp_op(operator: Operator, scope: Scope) -> Value:
    def add_logarithms(x: Value, y: Value) -> Value:
        return scope.Max(x, y) + scope.Log(scope.Exp(-scope.Abs(x - y)) + 1)

    x, axis = _line(operator, scope)
    if scope.input(operator, "X").rank == 0 and not operator.attr("exclusive"):
        return _running(operator, scope, x, axis, add_logarithms, 0)  # Paddle copies it
    lowest = float(np.finfo(x.dtype).min)  # Paddle's logarithm of nothing
    return _running(operator, scope, scope.Max(x, lowest), axis, add_logarithms, lowest)


def _running_extreme(order: str) -> Maker:
    def maker(operator: Operator, scope: Scope) -> dict[str, Value]:
        def takes_over(earlier: Value, later: Value) -> Value:
            is_ahead = scope.ordered(order, later, earlier)
            return is_ahead | scope.IsNaN(later) if is_float(later.dtype) else is_ahead

        x, axis = _line(operator, scope)
        best = accumulate(scope, x, axis, lambda a, b: scope.Where(takes_over(a, b), b, a))
        places = accumulate(scope, scope.Where(takes_over(best, x), positions(scope, x, axis), 0), axis, scope.maximum)
        results = {"out": best, "indices": scope.cast(places, scope.dtype(operator))}
        return {slot: _shaped(operator, scope, result) for slot, result in results.items()}

    return maker


register_each({"cummax": "Greater", "cummin": "Less"}, _running_extreme)
