"""Arithmetic on two tensors, with Fluid's broadcasting along `axis`."""

from __future__ import annotations

from fluid_onnx.ops import Operator, Scope, Value, register

IGNORED = {"x_data_format", "y_data_format", "Scale_x", "Scale_y", "Scale_out"}  # read by oneDNN's kernels only


def operands(operator: Operator, scope: Scope) -> tuple[Value, Value]:
    """X and Y, shaped so that NumPy's broadcasting lines the one of lower rank up with the other at `axis`."""
    x, y = scope.inputs(operator, "X", "Y")
    axis = operator.attr("axis", -1)
    if axis == -1 or x.rank == y.rank:
        return x, y
    low, high = (y, x) if y.rank < x.rank else (x, y)
    spare = high.rank - low.rank - axis
    if spare >= 0:
        aligned = scope.unsqueeze(low, range(low.rank, low.rank + spare))
    else:  # trailing axes of size 1 may overhang
        aligned = scope.squeeze(low, range(low.rank + spare, low.rank))
    return (x, aligned) if low is y else (aligned, y)


@register("elementwise_add", ignores=IGNORED)
def elementwise_add_op(operator: Operator, scope: Scope) -> Value:
    x, y = operands(operator, scope)
    return x | y if x.dtype == bool else x + y


@register("elementwise_sub", ignores=IGNORED)
def elementwise_sub_op(operator: Operator, scope: Scope) -> Value:
    x, y = operands(operator, scope)
    return x - y


@register("elementwise_mul", ignores=IGNORED)
def elementwise_mul_op(operator: Operator, scope: Scope) -> Value:
    x, y = operands(operator, scope)
    return x & y if x.dtype == bool else x * y


@register("elementwise_div", ignores=IGNORED)
def elementwise_div_op(operator: Operator, scope: Scope) -> Value:
    x, y = operands(operator, scope)
    return x / y


@register("scale")
def scale_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    factor = scope.cast(scope.number(operator, "scale", "ScaleTensor"), x.dtype)
    bias = scope.cast(scope.number(operator, "bias"), x.dtype)
    return x * factor + bias if operator.attr("bias_after_scale") else (x + bias) * factor
