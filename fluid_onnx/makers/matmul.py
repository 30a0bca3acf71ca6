"""Matrix products."""

from __future__ import annotations

from fluid_onnx.makers.common import as_scalar_of_release
from fluid_onnx.ops import Operator, Scope, Value, register


@register("mul", ignores={"scale_x", "scale_y", "scale_out"})
def mul_op(operator: Operator, scope: Scope) -> Value:
    x, y = scope.inputs(operator, "X", "Y")
    i, j = operator.attr("x_num_col_dims"), operator.attr("y_num_col_dims")
    if (i, j, y.rank) == (x.rank - 1, 1, 2):
        return scope.MatMul(x, y)
    product = scope.MatMul(scope.Flatten(x, axis=i), scope.Flatten(y, axis=j))
    return scope.reshape(product, scope.dims(x)[:i] + scope.dims(y)[j:])


def _product(operator: Operator, scope: Scope, transpose_x: bool, transpose_y: bool) -> Value:
    x, y = scope.inputs(operator, "X", "Y")
    x = scope.move_axis(x, -1, -2) if transpose_x and x.rank > 1 else x
    y = scope.move_axis(y, -1, -2) if transpose_y and y.rank > 1 else y
    return as_scalar_of_release(operator, scope, scope.MatMul(x, y))


@register("matmul", ignores={"Scale_x", "Scale_y", "Scale_out"})
def matmul_op(operator: Operator, scope: Scope) -> Value:
    return _product(operator, scope, operator.attr("transpose_X"), operator.attr("transpose_Y")) * operator.attr(
        "alpha"
    )


@register("matmul_v2")
def matmul_v2_op(operator: Operator, scope: Scope) -> Value:
    return _product(operator, scope, operator.attr("trans_x"), operator.attr("trans_y"))
