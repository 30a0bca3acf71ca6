"""Pooling regions of interest to a fixed size."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fluid_onnx.graph.control import Step
from fluid_onnx.graph.element_types import FLOAT64, INT64
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.makers.detection import geometry
from fluid_onnx.makers.detection.batches import image_offsets
from fluid_onnx.makers.sequence import offsets as seq
from fluid_onnx.ops import Operator, Scope, Value, register
from fluid_onnx.variables.bindings import Ragged
from fluid_onnx.variables.needs import IMAGES, MATRIX, Need, Numbers

_BINS = Numbers(above=0, most=2**10)  # along one axis: the conversion lists them
_NEEDS: dict[str, Need] = {"X": IMAGES, "ROIs": MATRIX, "pooled_height": _BINS, "pooled_width": _BINS}


class _Span(NamedTuple):
    """One axis of one region, in the map's pixels."""

    start: Value
    size: Value
    first: Value  # where the window that was cut out for it begins
    limit: Value  # the map's size


def _arguments(operator: Operator, scope: Scope) -> tuple[Value, Value, Value, int, int, float]:
    """The feature map, the regions, the image of each, the pooled height and width, and the map's scale."""
    x, regions = scope.inputs(operator, "X", "ROIs")
    images = seq.owners_of(scope, image_offsets(operator, scope, "ROIs"), scope.dim(regions, 0))
    height, width, scale = (operator.attr(name) for name in ("pooled_height", "pooled_width", "spatial_scale"))
    return x, regions, images, height, width, scale


@register("roi_align", needs=_NEEDS)
def roi_align_op(operator: Operator, scope: Scope) -> Ragged:
    x, regions, images, height, width, scale = _arguments(operator, scope)
    samples, is_aligned = max(operator.attr("sampling_ratio"), 0), operator.attr("aligned")
    if not _has_kernel(scope, x) or (is_aligned and scope.opset < 16):
        low, high = geometry.halves(scope, regions * scale - (0.5 if is_aligned else 0))
        size = high - low if is_aligned else scope.Max(high - low, 1)
        pooled = _region_by_region(scope, x, images, low, size, (height, width), partial(_averaged, samples=samples))
    else:
        mode = None if scope.opset < 16 else "half_pixel" if is_aligned else "output_half_pixel"
        sizes = {"output_height": height, "output_width": width, "sampling_ratio": samples}
        pooled = scope.RoiAlign(x, regions, images, spatial_scale=scale, coordinate_transformation_mode=mode, **sizes)
    return Ragged(scope.assume(pooled, [regions.dims[0], x.dims[1], height, width]), ())


@register("roi_pool", limits="the output Argmax is refused", needs=_NEEDS)
def roi_pool_op(operator: Operator, scope: Scope) -> Ragged:
    x, regions, images, height, width, scale = _arguments(operator, scope)
    if _has_kernel(scope, x) and not scope.avoids(Quirk.NO_MAX_ROI_POOL):
        numbered = scope.concat([seq.column(scope, scope.cast(images, regions.dtype)), regions], 1)
        return Ragged(scope.MaxRoiPool(x, numbered, pooled_shape=[height, width], spatial_scale=scale), ())
    low, high = geometry.halves(scope, _rounded(scope, regions * scale))
    return Ragged(_region_by_region(scope, x, images, low, scope.Max(high - low + 1, 1), (height, width), _largest), ())


def _has_kernel(scope: Scope, x: Value) -> bool:
    is_missing = scope.opset >= 22 and scope.avoids(Quirk.NO_REGION_POOLING_FROM_OPSET_22)
    return x.dtype != FLOAT64 and not is_missing


def _rounded(scope: Scope, x: Value) -> Value:
    return scope.Sign(x) * scope.Floor(scope.Abs(x) + 0.5)


def _region_by_region(
    scope: Scope, x: Value, images: Value, low: Value, size: Value, bins: tuple[int, int], pool: Callable[..., Value]
) -> Value:
    """Cut out the pixels near each region, and `pool` them along one axis and then the other."""
    limit = scope.cast(scope.vector(scope.dims(x)[:1:-1]), x.dtype)
    first = scope.Relu(scope.Min(scope.Floor(scope.Min(low, low + size)), limit - 1))
    last = scope.Relu(scope.Min(scope.Floor(scope.Relu(scope.Max(low, low + size))) + 1, limit - 1))
    starts = scope.concat([seq.column(scope, images), scope.cast(first, INT64)], 1)
    ends = scope.concat([seq.column(scope, images), scope.cast(last, INT64)], 1) + 1
    facts = scope.stack([low, size, first, scope.expand(limit, scope.dims(low))], 2)

    pixels = scope.move_axis(x, 1, 3)  # gathering whole pixels is many times faster than gathering numbers

    def one_region(number: Value, _: list[Value]) -> Step:
        window = scope.Slice(pixels, scope.Gather(starts, number), scope.Gather(ends, number), [0, 2, 1])
        window = scope.squeeze(scope.assume(window, [1, None, None, x.dims[1]]), [0])
        for column, count in ((1, bins[0]), (0, bins[1])):
            span = _Span(*scope.split(scope.Gather(scope.Gather(facts, number), column), [1] * 4, 0))
            window = scope.transpose(pool(scope, window, span, count), [1, 0, 2])
        return Step([], [scope.assume(scope.move_axis(window, 2, 0), [x.dims[1], *bins])])

    return scope.loop(one_region, [], count=scope.dim(low, 0))[0]


def _averaged(scope: Scope, window: Value, span: _Span, bins: int, samples: int) -> Value:
    """The mean of evenly spread, linearly interpolated samples in each bin of the first axis."""
    dtype, step = window.dtype, span.size / bins
    count = scope.constant([samples], dtype) if samples else scope.Max(scope.Ceil(step), 1)
    within = (scope.cast(scope.range(0, scope.cast(count, INT64)), dtype) + 0.5) / count
    places = span.start + step * (within + np.arange(bins).reshape(-1, 1))
    is_taken = ~((places < -1) | (places > span.limit))
    is_taken = is_taken if samples else is_taken & (step > 0)  # a bin without extent takes no sample
    places = scope.Relu(scope.Min(places, span.limit - 1))
    below = scope.Floor(places)
    neighbours = scope.concat([below, scope.Min(below + 1, span.limit - 1)], 1) - span.first
    weights = scope.concat([below + 1 - places, places - below], 1) / count
    # What is not taken reads a last row of zeros, since a weight of 0 would let an infinity or NaN through.
    neighbours = scope.Where(scope.concat([is_taken, is_taken], 1), scope.cast(neighbours, INT64), -1)
    rows = scope.Gather(scope.pad(scope.Flatten(window, axis=1), [0, 0], [1, 0]), neighbours)
    return scope.reshape(scope.MatMul(scope.unsqueeze(weights, [1]), rows), [bins, *scope.dims(window)[1:]])


def _largest(scope: Scope, window: Value, span: _Span, bins: int) -> Value:
    """The maximum of each bin of the first axis, or 0 for a bin outside the map."""
    step, numbers = span.size / bins, np.arange(bins).reshape(-1, 1)
    bounds = (scope.Floor(step * numbers), scope.Ceil(step * (numbers + 1)))
    starts, ends = (scope.Relu(scope.Min(bound + span.start, span.limit)) - span.first for bound in bounds)
    longest = scope.Max(scope.reduce("ReduceMax", ends - starts), 1)
    places = starts + scope.cast(scope.range(0, scope.cast(longest, INT64)), window.dtype)
    pixels = scope.Gather(window, scope.cast(scope.Relu(scope.Min(places, ends - 1)), INT64))
    return scope.Where(scope.unsqueeze(ends > starts, [2]), scope.reduce("ReduceMax", pixels, [1]), 0)


@register("psroi_pool", needs=_NEEDS)
def psroi_pool_op(operator: Operator, scope: Scope) -> Ragged:
    """Each bin averages channels of its own. The sums come from a table of running totals."""
    x, regions, images, height, width, scale = _arguments(operator, scope)
    channels, (batch, _, rows, columns) = operator.attr("output_channels"), scope.dims(x)
    whole = _rounded(scope, regions)
    low, high = geometry.halves(scope, scope.unsqueeze((whole + np.array([0, 0, 1, 1])) * scale, [1]))
    size = scope.Max(high - low, 0.1) / np.array([width, height])
    bins = np.array([(column, row) for row, column in np.ndindex(height, width)])
    limits = scope.concat([scope.Floor(size * bins + low), scope.Ceil(size * (bins + 1) + low)], 2)
    limits = scope.Relu(scope.Min(limits, scope.cast(scope.vector([columns, rows] * 2), x.dtype)))
    left, upper, right, lower = (scope.Gather(scope.cast(limits, INT64), edge, axis=2) for edge in range(4))

    planes = (seq.column(scope, images) * len(bins) + np.arange(len(bins))) * (rows + 1)

    def sums_of(terms: Value) -> Value:
        totals = scope.CumSum(scope.CumSum(scope.pad(scope.cast(terms, FLOAT64), [0, 0, 1, 1], [0] * 4), 2), 3)
        totals = scope.Flatten(scope.move_axis(scope.reshape(totals, [batch, channels, -1]), 1, 2), axis=2)

        def total(row: Value, column: Value) -> Value:
            return scope.Gather(totals, (planes + row) * (columns + 1) + column)

        return total(lower, right) - total(lower, left) - (total(upper, right) - total(upper, left))

    # An infinity would spoil every later total, so those are counted apart. NaN counts as one of each sign.
    is_below_infinity, is_above_infinity = x < np.inf, x > -np.inf
    sums = sums_of(scope.Where(is_below_infinity & is_above_infinity, x, 0))
    sums = scope.Where(sums_of(~is_below_infinity) > 0, np.inf, sums)
    sums = scope.Where(sums_of(~is_above_infinity) > 0, sums - np.inf, sums)
    areas = scope.unsqueeze(scope.Max(scope.cast((right - left) * (lower - upper), x.dtype), 1), [2])
    pooled = scope.move_axis(scope.cast(sums, x.dtype) / areas, 2, 1)
    return Ragged(scope.reshape(pooled, [-1, channels, height, width]), ())
