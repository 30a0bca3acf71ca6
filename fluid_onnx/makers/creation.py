"""Tensors made from attributes or shapes, and plain copies."""

from __future__ import annotations

from typing import Any

import numpy as np

from fluid_onnx.bindings import Binding
from fluid_onnx.makers.common import ZERO_DIM_RELEASE
from fluid_onnx.ops import Operator, Scope, Value, register

VALUE_LISTS = ("values", "fp32_values", "fp64_values", "int32_values", "int64_values", "bool_values")


def fill_value(operator: Operator, scope: Scope) -> Any:
    """`value` is a float32 in the file, so `str_value`, where it is given, is the exact one."""
    value, text = scope.number(operator, "value", "ValueTensor"), operator.attr("str_value", "")
    if not text or "ValueTensor" in operator.inputs:
        return value
    return int(text) if text.lstrip("-").isdigit() else float(text)


@register("fill_constant", ignores={"place_type"})
def fill_constant_op(operator: Operator, scope: Scope) -> Value:
    sizes = scope.size_list(operator, "shape", "ShapeTensor", "ShapeTensorList")
    if not sizes and scope.release < ZERO_DIM_RELEASE and scope.declared(operator, "Out").shape != ():
        sizes = [1]
    return scope.full(sizes, fill_value(operator, scope), scope.dtype(operator))


@register("fill_constant_batch_size_like")
def fill_constant_batch_size_like_op(operator: Operator, scope: Scope) -> Value:
    like, lod = scope.input(operator, "Input"), scope.lod(operator, "Input")
    sizes, axis = scope.size_list(operator, "shape"), operator.attr("input_dim_idx")
    count = scope.dim(lod[-1], 0) - 1 if lod and axis == 0 else scope.dim(like, axis)
    sizes[operator.attr("output_dim_idx")] = count
    return scope.full(sizes, fill_value(operator, scope), scope.dtype(operator))


@register("fill_any_like")
def fill_any_like_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    return scope.full(scope.dims(x), scope.number(operator, "value"), scope.dtype(operator, unset=x.dtype))


@register("assign_value")
def assign_value_op(operator: Operator, scope: Scope) -> Value:
    given = [values for name in VALUE_LISTS if (values := operator.attr(name, []))]
    return scope.constant(np.reshape(given[0] if given else [], operator.attr("shape")), scope.dtype(operator))


@register("assign")
def assign_op(operator: Operator, scope: Scope) -> Binding:
    return scope.bindings(operator, "X")[0]


@register("cast", ignores={"in_dtype"})
def cast_op(operator: Operator, scope: Scope) -> Value:
    return scope.cast(scope.input(operator, "X"), scope.dtype(operator, "out_dtype"))


@register("shape")
def shape_op(operator: Operator, scope: Scope) -> Value:
    return scope.cast(scope.Shape(scope.input(operator, "Input")), np.int32)


@register("shape64")
def shape64_op(operator: Operator, scope: Scope) -> Value:
    return scope.Shape(scope.input(operator, "Input"))


@register("range")
def range_op(operator: Operator, scope: Scope) -> Value:
    bounds = scope.inputs(operator, "Start", "End", "Step")
    dtype = scope.dtype(operator, unset=bounds[0].dtype)
    return scope.Range(*(scope.scalar(bound, dtype) for bound in bounds))
