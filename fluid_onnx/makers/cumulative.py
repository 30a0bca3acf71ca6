"""Running sums, products and extremes."""

from __future__ import annotations

from fluid_onnx.graph.opsets import normal_axis
from fluid_onnx.ops import Operator, Scope, Value, register


def _line(operator: Operator, scope: Scope, axis_name: str = "axis") -> tuple[Value, int]:
    """The input, with an axis to run along even if it is flattened or of rank 0, and that axis."""
    x, axis = scope.input(operator, "x" if "x" in operator.inputs else "X"), scope.fixed(operator, axis_name)
    if operator.attr("flatten", False) or x.rank == 0:
        return scope.reshape(x, [-1]), 0
    return x, normal_axis(axis, x.rank)


def _shaped(operator: Operator, scope: Scope, result: Value) -> Value:
    is_scalar = scope.declared(operator, next(iter(operator.outputs))).shape == ()
    return scope.scalar(result) if is_scalar else result


@register("cumsum")
def cumsum_op(operator: Operator, scope: Scope) -> Value:
    x, axis = _line(operator, scope)
    options = {name: 1 for name in ("exclusive", "reverse") if operator.attr(name)}
    return _shaped(operator, scope, scope.CumSum(x, axis, **options))
