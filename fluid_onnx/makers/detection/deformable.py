"""Deformable convolution: sample the image at the shifted taps, then weigh the samples by a 1 x 1 convolution."""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.element_types import INT64
from fluid_onnx.makers.sequence import offsets as seq
from fluid_onnx.ops import Operator, Scope, Size, UnsupportedError, Value, register
from fluid_onnx.variables.needs import IMAGES, POSITIVE, POSITIVE_PAIR, Numbers

POWERS_OF_TWO = 2 ** np.arange(31)


@register(
    "deformable_conv",
    "deformable_conv_v1",
    ignores={"im2col_step"},
    needs={
        "Input": IMAGES,
        "Offset": IMAGES,
        "Filter": IMAGES,
        "strides": POSITIVE_PAIR,
        "dilations": POSITIVE_PAIR,
        "paddings": Numbers(least_count=2),
        "deformable_groups": POSITIVE,
    },
)
def deformable_conv_op(operator: Operator, scope: Scope) -> Value:
    x, shifts, weights = scope.inputs(operator, "Input", "Offset", "Filter")
    mask, parts = scope.optional(operator, "Mask"), operator.attr("deformable_groups")
    if weights.size == 0:
        raise UnsupportedError("its kernel is empty")
    if weights.size is None:
        raise UnsupportedError("the size of its kernel is not fixed. Fix it with --input_shape")
    filters, per_group, *kernel = (int(size) for size in weights.dims)
    groups, taps = operator.attr("groups"), np.array(list(np.ndindex(*kernel)))
    channels, (batch, _, *sizes), (height, width) = per_group * groups, scope.dims(x), scope.dims(shifts)[2:]
    images, area = scope.product([batch, parts]), scope.product([height, width])

    shifts = scope.reshape(shifts, [images, len(taps), 2, height, width])
    places = []
    for axis, size in enumerate((height, width)):
        stride, padding, dilation = (operator.attr(name)[axis] for name in ("strides", "paddings", "dilations"))
        steps = scope.unsqueeze(scope.cast(seq.indices(scope, size), x.dtype) * stride, [1 - axis])
        regular = steps + (taps[:, axis] * dilation - padding).reshape(-1, 1, 1)
        places.append(scope.reshape(scope.Gather(shifts, axis, axis=2) + regular, [images, len(taps), area]))
    samples = _sampled(scope, scope.reshape(x, [images, channels // parts, *sizes]), *places)
    if mask is not None:
        samples *= scope.reshape(mask, [images, 1, len(taps), area])
    samples = scope.reshape(samples, [batch, channels * len(taps), height, width])
    weights = scope.reshape(weights, [filters, per_group * len(taps), 1, 1])
    return scope.Conv(samples, weights, kernel_shape=[1, 1], group=groups)


def _sampled(scope: Scope, x: Value, rows: Value, columns: Value) -> Value:
    """Bilinear samples [N, C, A, B] of an image with zeros around it, at places [N, A, B] in pixels."""
    batch, channels, height, width = scope.dims(x)
    rows, columns = _or_far_outside(scope, rows, height), _or_far_outside(scope, columns, width)
    if scope.opset >= 16 and x.dtype.itemsize <= 4:
        return _by_grid(scope, x, rows, columns)
    pixels = scope.Flatten(scope.move_axis(scope.pad(x, [0, 0, 1, 1], [0, 0, 2, 2]), 1, 3), axis=3)
    above, left = scope.Floor(rows), scope.Floor(columns)
    first_rows = seq.column(scope, seq.indices(scope, batch), 3) * (height + 3) + 1
    corner = (first_rows + scope.cast(above, INT64)) * (width + 3) + scope.cast(left, INT64) + 1

    def between(first: Value, second: Value, share: Value) -> Value:
        share = scope.unsqueeze(share, [3])
        return first * (1 - share) + second * share

    upper, lower = (
        between(scope.Gather(pixels, start), scope.Gather(pixels, start + 1), columns - left)
        for start in (corner, corner + (width + 3))
    )
    return scope.assume(scope.move_axis(between(upper, lower, rows - above), 3, 1), [batch, channels, None, None])


def _or_far_outside(scope: Scope, places: Value, size: Size) -> Value:
    """Move each place that Paddle does not sample to where both of its neighbours are zeros."""
    limit = scope.cast(size, places.dtype)
    return scope.Where((places > -1) & (places < limit), places, limit)


def _by_grid(scope: Scope, x: Value, rows: Value, columns: Value) -> Value:
    """Sizes are padded to powers of two. Others round a whole place down, and so let in the pixel before it."""
    grid, margins = [], []
    for places, size in zip((rows, columns), scope.dims(x)[2:], strict=True):
        powers = scope.constant(POWERS_OF_TWO)
        padded = scope.Gather(powers, scope.reduce("ReduceSum", scope.cast(powers < size, INT64), [0], True))
        length = scope.cast(padded, x.dtype)
        grid.append((places * 2 + 1) / length - 1)
        margins.append(scope.sizes(padded)[0] - size)
    return scope.GridSample(scope.pad(x, [0] * 4, [0, 0, *margins]), scope.stack(grid[::-1], 3))
