"""Sampling an image at the points of a grid."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from fluid import releases
from fluid_onnx.ops import Operator, Scope, Size, UnsupportedError, Value, register
from fluid_onnx.variables.needs import PIXELS


class _Tap(NamedTuple):
    """One neighbour of each point, along one axis."""

    place: Value
    weight: Value
    is_inside: Value


@register("affine_grid")
def affine_grid_op(operator: Operator, scope: Scope) -> Value:
    theta, sizes = scope.input(operator, "Theta"), scope.size_list(operator, "output_shape", "OutputShape")[2:]
    corners, count = operator.attr("align_corners", True), len(sizes)
    columns = [scope.full([*sizes, 1], 1, theta.dtype)]
    for axis, size in enumerate(sizes):
        steps = scope.cast(scope.range(0, size), theta.dtype) * 2
        if corners:
            line = steps / scope.cast(scope.maximum(size - 1, 1), theta.dtype) - 1
        else:
            line = (steps + 1) / scope.cast(size, theta.dtype) - 1
        columns.insert(0, scope.expand(scope.unsqueeze(line, range(1, count - axis + 1)), [*sizes, 1]))
    points = scope.reshape(scope.concat(columns, -1), [-1, count + 1])
    return scope.reshape(scope.MatMul(points, scope.move_axis(theta, 1, 2)), [scope.dim(theta, 0), *sizes, count])


@register("grid_sampler", needs={"X": PIXELS})
def grid_sampler_op(operator: Operator, scope: Scope) -> Value:
    x, grid = scope.inputs(operator, "X", "Grid")
    mode, padding = operator.attr("mode", "bilinear"), operator.attr("padding_mode", "zeros")
    corners = operator.attr("align_corners", True)
    if mode not in ("bilinear", "nearest") or padding not in ("zeros", "border", "reflection"):
        raise UnsupportedError(f"the mode '{mode}' with the padding '{padding}' is unknown")
    # GridSample took only images until opset 20, and rounds halves differently.
    if scope.opset >= 16 and x.rank == 4 and mode == "bilinear" and x.dtype.itemsize <= 4:
        return scope.GridSample(x, grid, padding_mode=padding, align_corners=int(corners))
    (batch, channels, *sizes), wanted = scope.dims(x), scope.dims(grid)[1:-1]
    points = scope.reshape(grid, [batch, scope.product(wanted), len(sizes)])
    taps = []
    for axis, size in enumerate(sizes):
        places = _places(scope, scope.Gather(points, len(sizes) - 1 - axis, axis=2), size, padding, corners)
        taps.append([_tap(scope, *pair, size) for pair in _neighbours(scope, places, mode)])
    pixels = scope.reshape(scope.move_axis(x, 1, -1), [scope.product([batch, *sizes]), channels])
    pixels = scope.pad(pixels, [0, 0], [1, 0])  # a last row of zeros, for all that lies outside
    terms = []
    for corner in itertools.product(*taps):
        rows, weights = scope.unsqueeze(scope.range(0, batch), [1]), scope.constant(1, x.dtype)
        is_inside = scope.constant(True)
        for size, tap in zip(sizes, corner, strict=True):
            rows = rows * size + tap.place
            weights *= tap.weight
            is_inside &= tap.is_inside
        picked = scope.Gather(pixels, scope.Where(is_inside, rows, -1))
        terms.append(picked if mode == "nearest" else picked * scope.unsqueeze(weights, [2]))
    return scope.reshape(scope.move_axis(sum(terms[1:], terms[0]), 2, 1), [batch, channels, *wanted])


def _places(scope: Scope, coordinates: Value, size: Size, padding: str, corners: bool) -> Value:
    """From [-1, 1] to pixels, brought inside the image if the padding says so."""
    length = scope.cast(size, coordinates.dtype)
    span, margin = (length - 1, 0.0) if corners else (length, 0.5)
    places = (coordinates + 1) * (span * 0.5) - margin
    if padding == "reflection":
        period, distance = scope.maximum(span * 2, 1), scope.Abs(places + margin)
        folded = distance - scope.Floor(distance / period) * period
        places = scope.minimum(folded, period - folded) - margin
    return places if padding == "zeros" else scope.clip(places, 0, length - 1)


def _neighbours(scope: Scope, places: Value, mode: str) -> list[tuple[Value, Value]]:
    if mode == "nearest":
        whole = scope.Sign(places) * scope.Floor(scope.Abs(places) + 0.5)
        nearest = scope.Round(places) if scope.follows(releases.NEAREST_SAMPLE_TO_EVEN) else whole
        return [(nearest, scope.constant(1, places.dtype))]
    below = scope.Floor(places)
    return [(below, below + 1 - places), (below + 1, places - below)]


def _tap(scope: Scope, places: Value, weights: Value, size: Size) -> _Tap:
    is_inside = (places > -1) & (places < scope.cast(size, places.dtype))
    return _Tap(scope.cast(places, np.int64), weights, is_inside)
