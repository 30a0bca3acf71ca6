"""Tensors made from attributes or shapes, and plain copies."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fluid import releases
from fluid_onnx.errors import ModelError
from fluid_onnx.graph.element_types import FLOAT32, FLOAT64, INT64, DType, is_complex, is_float
from fluid_onnx.makers.common import as_scalar_of_release, is_number
from fluid_onnx.makers.math.complex_numbers import Complex, part_type
from fluid_onnx.makers.math.elementwise import before_expanding
from fluid_onnx.makers.math.logic import is_whole
from fluid_onnx.ops import Offsets, Operator, Scope, Size, UnsupportedError, Value, register
from fluid_onnx.variables.bindings import Binding

VALUE_LISTS = ("values", "fp16_values", "fp32_values", "fp64_values", "int32_values", "int64_values", "bool_values")
PRINT_OPTIONS = {"first_n", "message", "summarize", "is_forward", "print_phase"} | {
    f"print_tensor_{part}" for part in ("name", "type", "shape", "layout", "lod")
}


def fill_value(operator: Operator, scope: Scope) -> Any:
    """`value` is a float32 in the file, so `str_value`, where it is given, is the better one."""
    value, text = scope.number(operator, "value", "ValueTensor"), operator.attr("str_value", "")
    if not text or "ValueTensor" in operator.inputs:
        return value
    if not is_number(text):
        raise ModelError(f"its attribute 'str_value' is {text!r:.60}, which is not a number")
    loses_digits = text.lstrip("-").isdigit() and int(text) != float(text)
    return int(text) if loses_digits and not scope.follows(releases.CONSTANTS_READ_AS_FLOATS) else float(text)


def listed_values(operator: Operator) -> list[Any]:
    """The elements that an operator holds, in whichever attribute its release and dtype put them."""
    given: list[list[Any]] = [values for name in VALUE_LISTS if (values := operator.attr(name, []))]
    return given[0] if given else []


def in_shape(values: list[Any], shape: list[int]) -> np.ndarray:
    """One size may be left open, as -1."""
    stated = [size for size in shape if size != -1]
    count, open_sizes = math.prod(stated), len(shape) - len(stated)
    fits = count == len(values) if open_sizes == 0 else open_sizes == 1 and count > 0 and len(values) % count == 0
    if not fits or min(stated, default=0) < 0:
        raise ModelError(f"it holds {len(values)} values, which do not fill the shape {shape}")
    return np.reshape(values, shape)


def _filled(scope: Scope, sizes: list[Size], value: Any, dtype: DType) -> Value | Complex:
    if not is_complex(dtype):
        return scope.full(sizes, value, dtype)
    parts = (value, 0) if isinstance(value, Value) else (value.real, value.imag)
    return Complex(*(scope.full(sizes, part, part_type(dtype)) for part in parts))


@register("fill_constant", offsets=Offsets.NEVER)
def fill_constant_op(operator: Operator, scope: Scope) -> Value | Complex:
    sizes = scope.size_list(operator, "shape", "ShapeTensor", "ShapeTensorList")
    if not sizes and scope.declared(operator, "Out").shape != () and not scope.follows(releases.RANK_0):
        sizes = [1]
    return _filled(scope, sizes, fill_value(operator, scope), scope.dtype(operator))


def batch_like_sizes(operator: Operator, scope: Scope) -> list[Size]:
    like, lod = scope.input(operator, "Input"), scope.lod(operator, "Input")
    sizes, axis = scope.size_list(operator, "shape"), operator.attr("input_dim_idx")
    count = scope.dim(lod[-1], 0) - 1 if lod and axis == 0 else scope.dim(like, axis)
    place = operator.attr("output_dim_idx")
    if not -len(sizes) <= place < len(sizes):
        raise UnsupportedError(f"its output_dim_idx is {place}, but its shape has {len(sizes)} axes")
    sizes[place] = count
    return sizes


@register("fill_constant_batch_size_like", offsets=Offsets.NEVER)
def fill_constant_batch_size_like_op(operator: Operator, scope: Scope) -> Value:
    return scope.full(batch_like_sizes(operator, scope), fill_value(operator, scope), scope.dtype(operator))


@register("fill_any_like", "fill_any")
def fill_any_like_op(operator: Operator, scope: Scope) -> Value | Complex:
    x = scope.input(operator, "X")
    return _filled(scope, scope.dims(x), scope.number(operator, "value"), scope.dtype(operator, unset=x.dtype))


@register("assign_value")
def assign_value_op(operator: Operator, scope: Scope) -> Value | Complex:
    dtype = scope.dtype(operator)
    values = in_shape(listed_values(operator), operator.attr("shape"))
    if is_complex(dtype):
        return Complex(*(scope.constant(part, part_type(dtype)) for part in (values.real, values.imag)))
    return scope.constant(values, dtype)


@register("full_int_array")
def full_int_array_op(operator: Operator, scope: Scope) -> Value:
    return scope.constant(scope.fixed_list(operator, "value"), scope.dtype(operator))


@register("fill_zeros_like", "fill_zeros_like2")
def fill_zeros_like_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    return scope.full(scope.dims(x), 0, scope.dtype(operator, unset=x.dtype))


@register("empty")
def empty_op(operator: Operator, scope: Scope) -> Value:
    return scope.full(scope.size_list(operator, "shape", "ShapeTensor", "ShapeTensorList"), 0, scope.dtype(operator))


@register("assign", "share_data", "memcpy", ignores={"dst_place_type"})
def assign_op(operator: Operator, scope: Scope) -> Binding:
    return scope.binding(operator, "X")


@register("cast", ignores={"in_dtype"})
def cast_op(operator: Operator, scope: Scope) -> Value | Complex:
    x, dtype = scope.input(operator, "X"), scope.dtype(operator, "out_dtype")
    if is_complex(dtype):
        return Complex.of_real(scope.cast(x, part_type(dtype)))
    return before_expanding(scope, lambda x: scope.cast(_from_sizes(scope, x), dtype), x)


def _from_sizes(scope: Scope, x: Value) -> Value:
    """Take a number that is worked out from shapes from the sizes themselves, which other operators share."""
    if x.sizes is None or x.size != 1:
        return x
    return scope.vector(x.sizes) if x.rank else scope.scalar(x.sizes[0])


@register("print", ignores=PRINT_OPTIONS, limits="prints nothing")
def print_op(operator: Operator, scope: Scope) -> Binding:
    return scope.binding(operator, "In")


@register("shape", offsets=Offsets.NEVER)
def shape_op(operator: Operator, scope: Scope) -> Value:
    return scope.cast(scope.Shape(scope.input(operator, "Input")), np.int32)


@register("shape64")
def shape64_op(operator: Operator, scope: Scope) -> Value:
    return scope.Shape(scope.input(operator, "Input"))


@register("range", "range_v2", ignores={"dtype"})  # in protobuf it is a default that no kernel reads
def range_op(operator: Operator, scope: Scope) -> Value:
    bounds = scope.inputs(operator, "Start", "End", "Step")
    dtype = scope.dtype(operator) if scope.program.format == "pir" else bounds[0].dtype
    includes_end = operator.type == "range_v2"
    counted_in = INT64 if not is_float(dtype) or all(map(is_whole, bounds)) else dtype
    start, end, step = (scope.scalar(_from_sizes(scope, scope.cast(bound, counted_in))) for bound in bounds)
    if counted_in == INT64:
        return scope.cast(scope.Range(start, end + scope.Sign(step) if includes_end else end, step), dtype)
    # Runtimes round the count of a Range of floats in different ways. Paddle adds up the steps, errors and all.
    steps = (end - start) / step
    count = scope.cast(scope.Floor(steps) + 1 if includes_end else scope.Ceil(steps), INT64)
    return scope.CumSum(scope.Where(scope.range(0, count) > 0, step, start), 0)


@register("size")
def size_op(operator: Operator, scope: Scope) -> Value:
    return as_scalar_of_release(operator, scope, scope.Size(scope.input(operator, "Input")))


def _evenly_spaced(operator: Operator, scope: Scope, dtype: DType) -> Value:
    """In float64. Where it decides how integers are cut off, count the second half back from the end, like Paddle."""
    start, stop = (scope.cast(scope.scalar(x, dtype), FLOAT64) for x in scope.inputs(operator, "Start", "Stop"))
    count = scope.one_size(scope.input(operator, "Num"))
    places, last = scope.cast(scope.range(0, count), FLOAT64), scope.scalar(count - 1, FLOAT64)
    if is_float(dtype):
        return start + places / scope.maximum(last, 1) * (stop - start)
    step = (stop - start) / scope.maximum(last, 1)
    in_first_half = places < scope.maximum(scope.scalar(count // 2, FLOAT64), 1)
    return scope.Where(in_first_half, start + step * places, stop - step * (last - places))


def _evenly_spaced_in_float32(operator: Operator, scope: Scope) -> Value:
    """GPUs take no float64. Each half counts from its own end, and divides last, so whole numbers come out exact."""
    start, stop = (scope.scalar(x, FLOAT32) for x in scope.inputs(operator, "Start", "Stop"))
    count = scope.one_size(scope.input(operator, "Num"))
    places = scope.cast(scope.range(0, count), FLOAT32)
    last = scope.maximum(scope.scalar(count - 1, FLOAT32), 1)
    in_first_half = places * 2 < last
    steps = scope.Where(in_first_half, places, places - last)
    return scope.Where(in_first_half, start, stop) + steps * (stop - start) / last


@register("linspace")
def linspace_op(operator: Operator, scope: Scope) -> Value:
    dtype = scope.dtype(operator, unset=scope.input(operator, "Start").dtype)
    is_folded = all(x.is_const for x in scope.inputs(operator, "Start", "Stop", "Num"))
    if dtype == FLOAT32 and not is_folded:
        return _evenly_spaced_in_float32(operator, scope)
    return scope.cast(_evenly_spaced(operator, scope, dtype), dtype)


@register("logspace")
def logspace_op(operator: Operator, scope: Scope) -> Value:
    dtype = scope.dtype(operator)
    base = scope.cast(scope.scalar(scope.input(operator, "Base"), dtype), FLOAT64)
    return scope.cast(scope.Pow(base, _evenly_spaced(operator, scope, dtype)), dtype)


@register("one_hot_v2", "one_hot", ignores={"allow_out_of_range"})
def one_hot_v2_op(operator: Operator, scope: Scope) -> Value:
    x, depth = scope.input(operator, "X"), scope.size(operator, "depth", "depth_tensor")
    labels = x if operator.type == "one_hot" else scope.unsqueeze(x, [-1])
    # Not OneHot, which counts a negative label from the end.
    return scope.cast(scope.Equal(labels, scope.cast(scope.range(0, depth), x.dtype)), scope.dtype(operator))
