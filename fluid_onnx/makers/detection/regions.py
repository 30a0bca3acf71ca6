"""Pooling regions of interest to a fixed size."""

from __future__ import annotations

import numpy as np

from fluid_onnx.bindings import Ragged
from fluid_onnx.graph.values import FLOAT64, INT64
from fluid_onnx.makers.detection import geometry
from fluid_onnx.makers.detection.batches import image_offsets
from fluid_onnx.makers.sequence import offsets as seq
from fluid_onnx.ops import Operator, Scope, Value, register


def _arguments(operator: Operator, scope: Scope) -> tuple[Value, Value, Value, int, int, float]:
    """The feature map, the regions, the image of each, the pooled height and width, and the map's scale."""
    x, regions = scope.inputs(operator, "X", "ROIs")
    images = seq.owners_of(scope, image_offsets(operator, scope, "ROIs"), scope.dim(regions, 0))
    height, width, scale = (operator.attr(name) for name in ("pooled_height", "pooled_width", "spatial_scale"))
    return x, regions, images, height, width, scale


@register("roi_align", limits="an aligned region without area is finite, where Paddle's CPU kernel can give NaN")
def roi_align_op(operator: Operator, scope: Scope) -> Ragged:
    x, regions, images, height, width, scale = _arguments(operator, scope)
    samples, is_aligned = max(operator.attr("sampling_ratio"), 0), operator.attr("aligned")
    if is_aligned and scope.opset < 16:
        pooled = _bin_by_bin(scope, x, regions * scale - 0.5, images, height, width, samples)
    else:
        mode = None if scope.opset < 16 else "half_pixel" if is_aligned else "output_half_pixel"
        sizes = {"output_height": height, "output_width": width, "sampling_ratio": samples}
        pooled = scope.RoiAlign(x, regions, images, spatial_scale=scale, coordinate_transformation_mode=mode, **sizes)
    return Ragged(scope.assume(pooled, [regions.dims[0], x.dims[1], height, width]), scope.lod(operator, "ROIs"))


def _bin_by_bin(scope: Scope, x: Value, regions: Value, images: Value, height: int, width: int, samples: int) -> Value:
    """Early RoiAlign widens a region to one pixel, from its corner. So make each bin a region, widened evenly.

    With a fixed number of samples, each sample is a bin of its own, and they are averaged afterwards.
    """
    parts, count = max(samples, 1), scope.dim(regions, 0)
    rows, columns = height * parts, width * parts
    low, high = geometry.halves(scope, scope.unsqueeze(regions, [1]))
    size = (high - low) / np.array([columns, rows])
    starts = low + size * np.array([(column, row) for row, column in np.ndindex(rows, columns)])
    is_point = size < (np.inf if samples else 1)
    ends = starts + size
    ends -= scope.Relu(ends - starts - scope.Ceil(size)) * 2  # rounding must not add a sample
    around = starts + size * 0.5 - 0.5
    bins = scope.concat([scope.Where(is_point, around, starts), scope.Where(is_point, around, ends)], 2)
    images = seq.flat(scope, scope.expand(seq.column(scope, images), [count, rows * columns]))
    pooled = scope.RoiAlign(x, scope.Flatten(bins, axis=2), images)
    pooled = scope.reshape(pooled, [-1, height, parts, width, parts, scope.dim(x, 1)])
    pooled = scope.reduce("ReduceMean", pooled, [2, 4]) if parts > 1 else scope.squeeze(pooled, [2, 4])
    return scope.move_axis(pooled, 3, 1)


@register("roi_pool", limits="the output Argmax is refused")
def roi_pool_op(operator: Operator, scope: Scope) -> Ragged:
    x, regions, images, height, width, scale = _arguments(operator, scope)
    numbered = scope.concat([seq.column(scope, scope.cast(images, regions.dtype)), regions], 1)
    return Ragged(scope.MaxRoiPool(x, numbered, pooled_shape=[height, width], spatial_scale=scale), ())


@register("psroi_pool")
def psroi_pool_op(operator: Operator, scope: Scope) -> Ragged:
    """Each bin averages channels of its own. The sums come from a table of running totals."""
    x, regions, images, height, width, scale = _arguments(operator, scope)
    channels, (batch, _, rows, columns) = operator.attr("output_channels"), scope.dims(x)
    whole = scope.Sign(regions) * scope.Floor(scope.Abs(regions) + 0.5)
    low, high = geometry.halves(scope, scope.unsqueeze((whole + np.array([0, 0, 1, 1])) * scale, [1]))
    size = scope.Max(high - low, 0.1) / np.array([width, height])
    bins = np.array([(column, row) for row, column in np.ndindex(height, width)])
    limits = scope.concat([scope.Floor(size * bins + low), scope.Ceil(size * (bins + 1) + low)], 2)
    limits = scope.Relu(scope.Min(limits, scope.cast(scope.vector([columns, rows] * 2), x.dtype)))
    left, upper, right, lower = (scope.Gather(scope.cast(limits, INT64), edge, axis=2) for edge in range(4))

    totals = scope.CumSum(scope.CumSum(scope.pad(scope.cast(x, FLOAT64), [0, 0, 1, 1], [0] * 4), 2), 3)
    totals = scope.Flatten(scope.move_axis(scope.reshape(totals, [batch, channels, -1]), 1, 2), axis=2)
    planes = (seq.column(scope, images) * len(bins) + np.arange(len(bins))) * (rows + 1)

    def total(row: Value, column: Value) -> Value:
        return scope.Gather(totals, (planes + row) * (columns + 1) + column)

    sums = total(lower, right) - total(lower, left) - (total(upper, right) - total(upper, left))
    areas = scope.unsqueeze(scope.Max(scope.cast((right - left) * (lower - upper), x.dtype), 1), [2])
    pooled = scope.move_axis(scope.cast(sums, x.dtype) / areas, 2, 1)
    return Ragged(scope.reshape(pooled, [-1, channels, height, width]), ())
