"""How much polygons overlap, such as the corners of rotated boxes. Each is a row of x1, y1, x2, y2 and so on.

A polygon is what lies under its upper edges, less what lies under its lower ones. So the area that two share is a sum
over pairs of their edges, which needs no clipping and has no special cases where edges touch or coincide.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fluid_onnx.graph.element_types import FLOAT64, INT64
from fluid_onnx.makers.sequence import offsets as seq
from fluid_onnx.makers.tensor.sorting import top
from fluid_onnx.ops import Scope, Value

NUMBERS = (8, 16, 24, 32)  # in a row; Paddle takes polygons of any other size never to overlap
ROUNDING = 1e-11  # of their areas: what the sum may leave over for two polygons that are apart


class _Lines(NamedTuple):
    """Straight pieces of outlines, each of which spans the x from `left` to `right`."""

    left: Value
    right: Value
    height: Value  # at the left end
    slope: Value

    def at(self, x: Value) -> Value:
        return self.height + (x - self.left) * self.slope

    def along(self, scope: Scope, axis: int) -> _Lines:
        """With a new axis, across which other lines can be paired with them."""
        return _Lines(*(scope.unsqueeze(part, [axis]) for part in self))


def outlines(scope: Scope, polygons: Value) -> Value:
    """[polygons, 6, pieces], in float64: the four numbers of each piece, its side, and the polygon's area."""
    corners = int(polygons.dims[1]) // 2
    wide = scope.cast(polygons, FLOAT64)
    x, y = (scope.Gather(wide, np.arange(corners) * 2 + axis, axis=1) for axis in (0, 1))
    next_x, next_y = (scope.Gather(each, np.roll(np.arange(corners), -1), axis=1) for each in (x, y))
    area = scope.Abs(scope.reduce("ReduceSum", x * next_y - y * next_x, [1], True)) / 2
    slope = scope.Where(scope.Equal(x, next_x), 0, (next_y - y) / (next_x - x))
    edges = _Lines(scope.Min(x, next_x), scope.Max(x, next_x), scope.Where(x < next_x, y, next_y), slope)
    pieces, owners = _between_crossings(scope, edges, corners)
    sides = _sides(scope, pieces, owners, edges, corners)
    return scope.stack([*pieces, sides, scope.expand(area, scope.dims(sides))], 1)


def _between_crossings(scope: Scope, edges: _Lines, corners: int) -> tuple[_Lines, Value]:
    """The edges, cut where a polygon crosses itself, since its inside changes sides there. And each piece's edge."""
    own, other = edges.along(scope, 2), edges.along(scope, 1)
    meeting = own.left + (other.at(own.left) - own.height) / (own.slope - other.slope)
    steps = (np.arange(corners)[:, None] - np.arange(corners)) % corners
    are_apart = (steps > 1) & (steps < corners - 1)  # neighbours only meet at their corner
    crosses = (meeting > scope.Max(own.left, other.left)) & (meeting < scope.Min(own.right, other.right)) & are_apart
    ends = top(scope, scope.Where(crosses, meeting, own.right), 2)[0]
    starts = scope.concat([own.left, scope.slice(ends, [2], [0], [-1])], 2)
    starts, ends = scope.Flatten(starts), scope.Flatten(ends)
    # Most pieces have no width. Keep only as many as the most tangled polygon needs.
    count = seq.longest_of(scope, scope.reduce("ReduceSum", scope.cast(ends > starts, INT64), [1]))
    widest = top(scope, ends - starts, 1, scope.maximum(count, 1), largest=True)[1]
    owners = widest // corners
    left, right = (scope.GatherElements(each, widest, axis=1) for each in (starts, ends))
    whole = _Lines(*(scope.GatherElements(part, owners, axis=1) for part in edges))
    return _Lines(left, right, whole.at(left), whole.slope), owners


def _sides(scope: Scope, pieces: _Lines, owners: Value, edges: _Lines, corners: int) -> Value:
    """1 for a piece with the inside below it, as the number of edges above it is even. Else -1."""
    own, other = pieces.along(scope, 2), edges.along(scope, 1)
    middle, owners, numbers = (own.left + own.right) / 2, scope.unsqueeze(owners, [2]), np.arange(corners)
    gap = other.at(middle) - own.at(middle)
    is_above = ((gap > 0) & ~scope.Equal(owners, numbers)) | (scope.Equal(gap, 0) & (owners < numbers))
    count = scope.reduce(
        "ReduceSum", scope.cast(is_above & (other.left <= middle) & (middle < other.right), INT64), [2]
    )
    return scope.cast(1 - count % 2 * 2, FLOAT64)


def overlap(scope: Scope, first: Value, second: Value) -> Value:
    """Intersection over union, of `outlines` row by row. A polygon without area overlaps nothing."""
    (*a, a_side, a_area), (*b, b_side, b_area) = (
        [scope.Gather(rows, place, axis=1) for place in range(6)] for rows in (first, second)
    )
    own, other = _Lines(*a).along(scope, 2), _Lines(*b).along(scope, 1)
    left, right = scope.Max(own.left, other.left), scope.Min(own.right, other.right)
    start, end = (own.at(x) - other.at(x) for x in (left, right))
    span = scope.Abs(start) + scope.Abs(end)
    mean_gap = span / 2 + scope.Where(start * end < 0, start * end / span, 0)  # less, if the two cross
    # The lower of two heights is their mean less half their gap, and around a closed outline the means cancel.
    signs = scope.unsqueeze(a_side, [2]) * scope.unsqueeze(b_side, [1])
    shared = scope.reduce("ReduceSum", scope.Where(right > left, (right - left) * mean_gap * signs, 0), [1, 2]) / -2
    a_area, b_area = (scope.Gather(area, 0, axis=1) for area in (a_area, b_area))
    is_real = (scope.Min(a_area, b_area) > 0) & (shared > (a_area + b_area) * ROUNDING)
    return scope.Where(is_real, shared / (a_area + b_area - shared), 0)
