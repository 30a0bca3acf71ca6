"""The cross product."""

from __future__ import annotations

from fluid_onnx.ops import Operator, Scope, Value, register

UNSET_CROSS_AXIS = 9  # stands for the first axis of size 3


@register("cross")
def cross_op(operator: Operator, scope: Scope) -> Value:
    x, y = scope.inputs(operator, "X", "Y")
    axis = operator.attr("dim")
    if axis == UNSET_CROSS_AXIS:
        axis = x.dims.index(3)

    def turned(vectors: Value, turns: int) -> Value:
        return scope.Gather(vectors, [(place + turns) % 3 for place in range(3)], axis=axis)

    return turned(x, 1) * turned(y, 2) - turned(x, 2) * turned(y, 1)
