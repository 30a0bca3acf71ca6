"""Sorting, and what is found by sorting."""

from __future__ import annotations

import math

import numpy as np

from fluid import releases
from fluid_onnx.graph.element_types import INT32, INT64, is_float
from fluid_onnx.graph.opsets import normal_axis
from fluid_onnx.makers.guarantees import may_be_empty
from fluid_onnx.makers.math.cumulative import accumulate, positions
from fluid_onnx.makers.math.logic import is_nan
from fluid_onnx.makers.math.reductions import axes_of
from fluid_onnx.ops import Offsets, Operator, Scope, Size, Value, register
from fluid_onnx.variables.needs import NUMERIC


def top(scope: Scope, x: Value, axis: int, count: Size | None = None, *, largest: bool = False) -> list[Value]:
    """The first `count` elements in sorted order, or all of them, and their places."""
    if x.rank == 0:
        return [x, scope.constant(0, INT64)]
    axis = normal_axis(axis, x.rank)
    count = scope.dim(x, axis) if count is None else count
    if count == 0:
        nothing = scope.slice(x, [axis], [0], [0])
        return [nothing, scope.cast(nothing, INT64)]
    return scope.node("TopK", [x, scope.vector([count])], 2, axis=axis, largest=int(largest))


def _filled_if_empty(scope: Scope, x: Value, axis: int, count: Size, filler: float) -> Value:
    """`x`, with `count` fillers along an axis in a run where that is empty."""
    if x.rank == 0 or not may_be_empty(scope, x, axis) or scope.program.latest_release < releases.EMPTY_SORTS.since:
        return x
    extra = (1 - scope.minimum(scope.dim(x, axis), 1)) * count
    after = [extra if other == normal_axis(axis, x.rank) else 0 for other in range(x.rank)]
    return scope.pad(x, [0] * x.rank, after, filler)


def _nan_as(x: Value) -> float:
    """What Paddle's conversion of NaN to the type gives."""
    return math.nan if is_float(x.dtype) else np.iinfo(x.dtype).min


def _with_indices(results: list[Value]) -> dict[str, Value]:
    return dict(zip(("Out", "Indices"), results, strict=True))


@register("top_k_v2", "top_k", ignores={"sorted"}, offsets=Offsets.ALWAYS, needs={"X": NUMERIC})
def top_k_v2_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, count = scope.input(operator, "X"), scope.size(operator, "k", "K")
    axis = operator.attr("axis", -1)
    filled = _filled_if_empty(scope, x, axis, count, _nan_as(x))
    values, places = top(scope, filled, axis, count, largest=operator.attr("largest", True))
    if filled is not x:
        places = places * scope.scalar(scope.minimum(scope.dim(x, axis), 1))  # every filler has the place 0
    return _with_indices([values, places])


@register("argsort", ignores={"stable"})
def argsort_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x = scope.input(operator, "X")
    return _with_indices(top(scope, x, operator.attr("axis"), largest=operator.attr("descending")))


@register("kthvalue")
def kthvalue_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, axis, k, keep = scope.input(operator, "X"), operator.attr("axis"), operator.attr("k"), operator.attr("keepdim")
    found = top(scope, x, axis, k)
    return _with_indices(
        [scope.Gather(part, [k - 1] if keep else k - 1, axis=axis) for part in found] if x.rank else found
    )


@register("mode")
def mode_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, keep = scope.input(operator, "X"), operator.attr("keepdim")
    axis = normal_axis(operator.attr("axis"), x.rank)
    x = _filled_if_empty(scope, x, axis, 1, 0)
    ordered, origins = top(scope, x, axis)
    if x.rank == 0:
        return _with_indices([ordered, origins])
    places = positions(scope, x, axis)
    previous = scope.Gather(ordered, scope.maximum(scope.reshape(places, [-1]) - 1, 0), axis=axis)
    run_starts = accumulate(scope, scope.Where(scope.Equal(ordered, previous), 0, places), axis, scope.maximum)
    end_of_longest = scope.ArgMax(scope.cast(places - run_starts, INT32), axis=axis)
    found = [scope.GatherElements(part, end_of_longest, axis=axis) for part in (ordered, origins)]
    return _with_indices([scope.squeeze(part, [] if keep else [axis]) for part in found])


@register(
    "median", "nanmedian", limits="the places of the median are given only in the mode 'min'", needs={"X": NUMERIC}
)
def median_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x = scope.input(operator, "X")
    axes, sizes = axes_of(operator, scope, x, "axis"), scope.dims(x)
    kept = [axis for axis in range(x.rank) if axis not in axes]
    length = scope.product([sizes[axis] for axis in axes])
    rows = scope.reshape(scope.transpose(x, kept + axes), [*(sizes[axis] for axis in kept), length])
    rows = _filled_if_empty(scope, rows, -1, 1, _nan_as(x))
    missing = is_nan(scope, rows)
    ordered, origins = top(scope, scope.Where(missing, math.inf, rows) if is_float(x.dtype) else rows, -1)
    count = scope.reduce("ReduceSum", scope.cast(~missing, INT64), [-1], True)

    def pick(source: Value, place: Value) -> Value:
        return scope.GatherElements(source, place, axis=-1)

    lower = scope.maximum(count - 1, 0) / 2
    median, results = pick(ordered, lower), {}
    if operator.attr("mode") == "avg":
        dtype = x.dtype if is_float(x.dtype) else scope.declared(operator, "Out").dtype
        median = (scope.cast(median, dtype) + scope.cast(pick(ordered, count / 2), dtype)) / 2
    else:
        no_place = -scope.minimum(length, 1)  # -1 among NaN alone, and 0 in an empty row
        first_nan = scope.ArgMax(scope.cast(missing, INT32), axis=-1) if operator.type == "median" else no_place
        results["Medians"] = results["MedianIndex"] = pick(origins, lower)
    if is_float(x.dtype):
        is_undefined = count < (scope.dim(rows, -1) if operator.type == "median" else 1)
        median = scope.Where(is_undefined, math.nan, median)
        results = {slot: scope.Where(is_undefined, first_nan, places) for slot, places in results.items()}
    else:
        median = scope.Where(scope.scalar(length) > 0, median, _nan_as(median))
    keep = operator.attr("keepdim")
    shape = [1 if axis in axes else size for axis, size in enumerate(sizes) if keep or axis in kept]
    return {slot: scope.reshape(result, shape) for slot, result in {"Out": median, **results}.items()}
