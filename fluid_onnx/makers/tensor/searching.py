"""Searching sorted values, and finding and counting distinct ones."""

from __future__ import annotations

import math

import numpy as np

from fluid_onnx.graph.element_types import FLOAT32, FLOAT64, INT32, INT64, is_float
from fluid_onnx.graph.opsets import TO_END, normal_axis
from fluid_onnx.makers.iteration import by_powers_of_two
from fluid_onnx.makers.math.logic import any_of, is_finite, is_whole
from fluid_onnx.makers.tensor.gathering import true_places
from fluid_onnx.makers.tensor.scattering import add_along
from fluid_onnx.ops import Offsets, Operator, Scope, Size, Value, register

FEW_BOUNDS = 64  # so few that comparing with each beats a binary search


@register("searchsorted")
def searchsorted_op(operator: Operator, scope: Scope) -> Value:
    bounds, values = scope.inputs(operator, "SortedSequence", "Values")
    if bounds.dtype != values.dtype:
        bounds, values = scope.cast(bounds, FLOAT64), scope.cast(values, FLOAT64)
    count, right = scope.dim(bounds, -1), operator.attr("right")

    def is_before(bound: Value, value: Value) -> Value:
        return ~(value < bound) if right else bound < value

    def halve(_: Size, state: list[Value]) -> list[Value]:
        """One step of C++'s binary search, whose path decides what a NaN among the bounds does."""
        first, remaining = state
        half = remaining / 2
        middle = scope.minimum(first + half, scope.scalar(count - 1))
        bound = scope.Gather(bounds, middle) if bounds.rank == 1 else scope.GatherElements(bounds, middle, axis=-1)
        goes_up = is_before(bound, values) & (remaining > 0)
        return [scope.Where(goes_up, middle + 1, first), scope.Where(goes_up, remaining - half - 1, half)]

    may_hold_nan = is_float(bounds.dtype) and (not bounds.is_const or np.isnan(bounds.load()).any())
    if isinstance(count, int) and count <= FEW_BOUNDS and not (right and may_hold_nan):
        rows = bounds if bounds.rank == 1 else scope.unsqueeze(bounds, [-2])
        places = scope.reduce("ReduceSum", scope.cast(is_before(rows, scope.unsqueeze(values, [-1])), INT64), [-1])
    else:
        start = [scope.full(scope.dims(values), number, INT64) for number in (0, count)]
        places, _ = by_powers_of_two(scope, count + 1, halve, start)
    if is_float(values.dtype):
        places = scope.Where(is_finite(scope, values), places, scope.scalar(count))
    return scope.cast(places, INT32 if operator.attr("out_int32") else INT64)


def _sliced(operator: Operator, scope: Scope) -> tuple[Value, int]:
    """The input, flat unless an axis is named, and the axis along which its slices are compared."""
    x, axes = scope.input(operator, "X"), operator.attr("axis", [])
    return (x, normal_axis(axes[0], x.rank)) if axes and x.rank else (scope.reshape(x, [-1]), 0)


def _with_distinct_nans(scope: Scope, x: Value) -> Value:
    """A pair for each element, by which every NaN differs from the others and sorts last. Unique cannot take NaN."""
    missing = scope.IsNaN(x)
    serial_numbers = scope.cast(scope.range(1, scope.dim(x, 0) + 1), FLOAT64)
    return scope.stack([scope.Where(missing, serial_numbers, 0), scope.cast(scope.Where(missing, 0, x), FLOAT64)], 1)


@register(
    "unique", "unique_with_counts", ignores={"return_index", "return_inverse", "return_counts"}, offsets=Offsets.NEVER
)
def unique_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    (x, axis), dtype = _sliced(operator, scope), scope.dtype(operator)
    is_sorted = operator.attr("is_sorted", False)
    keys = x if x.rank > 1 or is_whole(x) else _with_distinct_nans(scope, x)
    distinct, *numbers = scope.node("Unique", [keys], 4, axis=axis if keys.rank > 1 else None, sorted=int(is_sorted))
    if keys is not x:
        distinct = scope.Gather(x, numbers[0])
    firsts, inverse, counts = (scope.cast(part, dtype) for part in numbers)
    return {"Out": distinct, "Indices": firsts, "Index": inverse, "Counts": counts, "Count": counts}


@register("unique_consecutive", ignores={"return_inverse", "return_counts"})
def unique_consecutive_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    (x, axis), dtype = _sliced(operator, scope), scope.dtype(operator)
    length = scope.dim(x, axis)
    places = scope.range(0, length)
    differs = ~scope.Equal(x, scope.Gather(x, places - 1, axis=axis))
    if x.rank > 1:
        differs = any_of(scope, differs, [other for other in range(x.rank) if other != axis])
    is_first = differs | (places < 1)
    firsts = scope.squeeze(true_places(scope, is_first), [0])
    ends = scope.slice(scope.concat([firsts, scope.vector([length])], 0), [0], [1], [TO_END])
    return {
        "Out": scope.Gather(x, firsts, axis=axis),
        "Index": scope.cast(scope.CumSum(scope.cast(is_first, INT64), 0) - 1, dtype),
        "Counts": scope.cast(ends - firsts, dtype),
    }


@register("bincount", opset=16)
def bincount_op(operator: Operator, scope: Scope) -> Value:
    x, weights = scope.cast(scope.input(operator, "X"), INT64), scope.optional(operator, "Weights")
    least = scope.vector(scope.size_list(operator, "minlength"))
    length = scope.reduce("ReduceMax", scope.concat([x + 1, least], 0), keepdims=True)
    if weights is None:
        weights = scope.full(scope.dims(x), 1, INT64)
    elif weights.dtype != FLOAT32:
        weights = scope.cast(weights, FLOAT64)
    return add_along(scope, scope.full([length], 0, weights.dtype), x, weights)


def _without_nan(scope: Scope, x: Value, stand_in: float) -> Value:
    return x if is_whole(x) else scope.Where(scope.IsNaN(x), stand_in, x)


@register("histogram", opset=16)
def histogram_op(operator: Operator, scope: Scope) -> Value:
    x, weights = scope.reshape(scope.input(operator, "X"), [-1]), scope.optional(operator, "Weight")
    bins, density = operator.attr("bins"), operator.attr("density")
    low, high = (scope.constant(operator.attr(name), x.dtype) for name in ("min", "max"))
    if low is high:
        low = scope.reduce("ReduceMin", _without_nan(scope, x, math.inf))
        high = scope.reduce("ReduceMax", _without_nan(scope, x, -math.inf))
        widening = scope.cast(scope.Equal(low, high), x.dtype)
        low, high = low - widening, high + widening
    is_inside = (x >= low) & (x <= high)
    places = scope.clip(scope.cast(scope.Where(is_inside, (x - low) * bins / (high - low), 0), INT64), None, bins - 1)
    dtype = FLOAT32 if density or weights is not None else INT64
    shares = scope.cast(is_inside, dtype)
    if weights is not None:
        shares = shares * scope.cast(scope.reshape(weights, [-1]), dtype)
    counts = add_along(scope, scope.full([bins], 0, dtype), places, shares)
    if not density:
        return counts
    area = scope.reduce("ReduceSum", counts) * scope.cast(high - low, dtype) / bins
    return scope.Where(scope.scalar(scope.dim(x, 0)) > 0, counts / area, 0)
