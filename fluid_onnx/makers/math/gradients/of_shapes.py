"""The gradients of operators that move or add up elements."""

from __future__ import annotations

import numpy as np

from fluid_onnx.errors import ModelError
from fluid_onnx.graph.opsets import normal_axis
from fluid_onnx.makers.math.reductions import axes_of, summed_to
from fluid_onnx.makers.tensor.slicing import assigned, spans_of
from fluid_onnx.ops import Operator, Scope, Value, register


@register(
    "reshape2_grad",
    "squeeze2_grad",
    "unsqueeze2_grad",
    "flatten_contiguous_range_grad",
    ignores={"axes"},
    limits="Paddle 3 only",
)
def reshape2_grad_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, d_out = scope.inputs(operator, "X", "Out@GRAD")
    return {"X@GRAD": scope.reshape(d_out, scope.dims(x))}


@register("reshape2_double_grad")
def reshape2_double_grad_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    d_out, dd_x = scope.inputs(operator, "DOut", "DDX")
    return {"DDOut": scope.reshape(dd_x, scope.dims(d_out))}


@register("transpose2_grad", ignores={"XShape"})
def transpose2_grad_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    d_out = scope.input(operator, "Out@GRAD")
    order = [normal_axis(axis, d_out.rank) for axis in operator.attr("axis")]
    return {"X@GRAD": scope.transpose(d_out, np.argsort(order).tolist())}


@register("expand_v2_grad", ignores={"shape"})
def expand_v2_grad_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, d_out = scope.inputs(operator, "X", "Out@GRAD")
    return {"X@GRAD": summed_to(scope, d_out, x)}


@register("reduce_sum_grad", "reduce_mean_grad", ignores={"keep_dim", "in_dtype", "out_dtype"})
def reduce_sum_grad_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, d_out = scope.inputs(operator, "X", "Out@GRAD")
    axes, sizes = axes_of(operator, scope, x), scope.dims(x)
    d_out = scope.reshape(scope.cast(d_out, x.dtype), [1 if axis in axes else size for axis, size in enumerate(sizes)])
    if operator.type == "reduce_mean_grad":
        d_out = d_out / scope.scalar(scope.product([sizes[axis] for axis in axes]), x.dtype)
    return {"X@GRAD": scope.expand(d_out, sizes)}


@register("concat_grad", "stack_grad")
def concat_grad_op(operator: Operator, scope: Scope) -> dict[str, list[Value]]:
    parts, d_out = scope.some_inputs(operator, "X"), scope.input(operator, "Out@GRAD")
    axis = scope.axis(scope.size(operator, "axis", "AxisTensor"), d_out.rank)
    if len(operator.output_slot("X@GRAD")) != len(parts):
        raise ModelError("it does not give a gradient for each of its inputs")
    if operator.type == "stack_grad":
        return {"X@GRAD": [scope.Gather(d_out, place, axis=axis) for place in range(len(parts))]}
    return {"X@GRAD": scope.split(d_out, [scope.dim(part, axis) for part in parts], axis)}


@register("slice_grad", ignores={"infer_flags"})
def slice_grad_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, d_out = scope.inputs(operator, "Input", "Out@GRAD")
    d_out = scope.unsqueeze(d_out, operator.attr("decrease_axis"))
    zeros = scope.full(scope.dims(x), 0, x.dtype)
    return {"Input@GRAD": assigned(scope, zeros, spans_of(operator, scope, x), d_out)}
