"""Greedy non-maximum suppression with Paddle's results, over boxes [N, M, 4] and scores [N, C, M].

A candidate is named by its place in the flattened scores. A group is one class of one image.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fluid_onnx.graph.control import Step
from fluid_onnx.graph.element_types import BOOL, FLOAT32, INT64
from fluid_onnx.graph.opsets import TO_END
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.makers.detection import geometry, polygons
from fluid_onnx.makers.detection.batches import order_of, top
from fluid_onnx.makers.iteration import repeat
from fluid_onnx.makers.sequence import offsets as seq
from fluid_onnx.ops import Scope, Size, Value

MOST_PASSES_WRITTEN_OUT = 300  # each takes about 35 nodes. More become a Loop of fixed shapes


@dataclass(frozen=True)
class Candidates:
    """The scores above `threshold`; of each group, only the best `limit` unless that is negative."""

    scope: Scope
    boxes: Value
    scores: Value
    threshold: float = -np.inf
    limit: int = -1

    @property
    def are_polygons(self) -> bool:
        return self.boxes.dims[-1] in polygons.NUMBERS

    def _divisor(self, axis: int) -> Size:
        """A size of the scores. If it is 0 there are no places to divide, but a runtime may stop all the same."""
        size: Size = self.scope.maximum(self.scope.dim(self.scores, axis), 1)
        return size

    def groups(self, places: Value) -> Value:
        return places // self._divisor(2)

    def images(self, places: Value) -> Value:
        return self.groups(places) // self._divisor(1)

    def classes(self, places: Value) -> Value:
        return self.groups(places) % self._divisor(1)

    def positions(self, places: Value) -> Value:
        return places % self._divisor(2)

    def box_rows(self, places: Value) -> Value:
        return self.images(places) * self.scope.dim(self.scores, 2) + self.positions(places)

    def boxes_at(self, places: Value) -> Value:
        return self.scope.Gather(self.scope.Flatten(self.boxes, axis=2), self.box_rows(places))

    def scores_at(self, places: Value) -> Value:
        return self.scope.Gather(seq.flat(self.scope, self.scores), places)

    def in_order(self) -> Value:
        """All of them, group by group and best first."""
        return self.ordered(self.places())

    def places(self) -> Value:
        """All of them, as they lie in the scores."""
        scope = self.scope
        # NonZero is slow, so it sees only the stretches of scores that hold a candidate.
        batch, length, count = scope.dims(self.scores)
        stretches = scope.reshape(self.scores, [scope.product([batch, count]), length])
        has_nan = scope.IsNaN(scope.reduce("ReduceSum", stretches, [1]))  # which may hide the best from ReduceMax
        held = seq.where(scope, has_nan | (scope.reduce("ReduceMax", stretches, [1]) > self.threshold))
        places = seq.where(scope, seq.flat(scope, scope.Gather(stretches, held) > self.threshold))
        return self.within_limit(scope.Gather(held, places // self._divisor(1)) * length + places % self._divisor(1))

    def ordered(self, places: Value) -> Value:
        """Some of them, group by group and best first."""
        scope = self.scope
        places = scope.Gather(places, seq.ranked(scope, self.scores_at(places))[1])
        return scope.Gather(places, order_of(scope, self.groups(places)))

    def within_limit(self, places: Value) -> Value:
        """Drop what ranks too low in its group. Only groups with more than `limit` candidates are sorted."""
        scope, size = self.scope, self.scores.dims[2]
        if self.limit < 0 or self.scores.size == 0 or (isinstance(size, int) and size <= self.limit):
            return places
        rows = scope.Flatten(self.scores, axis=2)
        is_crowded = scope.reduce("ReduceSum", scope.cast(rows > self.threshold, FLOAT32), [1]) > self.limit
        crowded = seq.with_spare_row(scope, seq.where(scope, is_crowded))  # TopK must not be given no rows
        if not isinstance(count := scope.dim(rows, 0), int):  # without an image, there is no row to spare
            crowded = scope.slice(crowded, [0], [0], [count * 2])
        depth = scope.Where(scope.Size(crowded) > 1, self.limit, scope.vector([scope.minimum(scope.dim(rows, 1), 1)]))
        best = scope.node("TopK", [scope.Gather(rows, crowded), depth], 2, axis=1)
        groups = self.groups(places)
        row = scope.Gather(scope.CumSum(scope.cast(is_crowded, INT64), 0) - 1, groups)
        last, position = (scope.Gather(seq.flat(scope, scope.slice(x, [1], [-1], [TO_END])), row) for x in best)
        scores = self.scores_at(places)
        is_below = (scores < last) | (scope.Equal(scores, last) & (self.positions(places) > position))
        return scope.Gather(places, seq.where(scope, ~(is_below & scope.Gather(is_crowded, groups))))


def survivors(candidates: Candidates, threshold: float, *, pixel: int, eta: float, most: int) -> Value:
    """What no better box of its group overlaps by more than `threshold`, group by group and best first.

    `most` caps each group, unless it is negative. Below 1, `eta` lowers the threshold after each box kept.
    """
    scope = candidates.scope
    if not candidates.are_polygons and scope.avoids(Quirk.LOOPS_KEEP_THEIR_SHAPES):
        return _by_masks(candidates, threshold, pixel, eta, most)

    def stepwise() -> list[Value]:
        return [_step_by_step(candidates, threshold, pixel, eta, most)]

    if candidates.are_polygons:
        return stepwise()[0]
    if (eta < 1 and threshold > 0.5) or not 0 < threshold <= 1 or candidates.boxes.dtype != FLOAT32:
        return stepwise()[0]
    # Odd boxes are shrunk to nothing, so any that could matter is among those found.
    edges = scope.split(scope.transpose(candidates.boxes, [0, 2, 1]), [2, 2], 1)
    is_plain = _is_plain(scope, *edges, threshold=threshold, pixel=pixel)
    boxes = scope.transpose(scope.concat([edges[0], edges[1] + pixel], 1) * scope.cast(is_plain, FLOAT32), [0, 2, 1])
    cap = min((limit for limit in (most, candidates.limit) if limit >= 0), default=2**31 - 1)
    found = scope.NonMaxSuppression(boxes, candidates.scores, [cap], [threshold], [candidates.threshold])
    image, label, position = (scope.Gather(found, column, axis=1) for column in range(3))
    _, classes, count = scope.dims(candidates.scores)
    # A box's fate depends only on better ones, so the limit on candidates can as well be applied afterwards.
    places = candidates.within_limit((image * classes + label) * count + position)
    odd = seq.where(scope, ~scope.Gather(seq.flat(scope, is_plain), candidates.box_rows(places)))
    return scope.branch(scope.Size(odd) > 0, stepwise, lambda: [places])[0]


def _is_plain(scope: Scope, low: Value, high: Value, *, threshold: float, pixel: int) -> Value:
    """Whether ONNX's operator is sure to judge a box as Paddle does. The corners are [N, 2, M].

    They differ on boxes that have no area or are inside out. In pixels, Paddle also takes boxes less than a pixel
    apart not to overlap; only for thin boxes off the pixel grid can that bring an overlap across the threshold.
    """
    size = high - low
    if pixel:
        is_whole = scope.Equal(scope.Floor(low), low) & scope.Equal(scope.Floor(high), high)
        is_plain = (is_whole & (size > -1)) | (size > 1 / threshold - 1)
    else:
        is_plain = size > 0
    across, down = scope.split(is_plain, [1, 1], 1)
    return across & down


def _step_by_step(candidates: Candidates, threshold: float, pixel: int, eta: float, most: int) -> Value:
    """Each pass keeps the best box left in every group, and drops those that now overlap too much."""
    scope, places = candidates.scope, candidates.in_order()
    all_boxes, all_groups = candidates.boxes_at(places), candidates.groups(places)
    dtype = all_boxes.dtype
    if candidates.are_polygons:
        all_boxes = polygons.outlines(scope, seq.with_spare_row(scope, all_boxes))  # TopK must not be given no rows

    def overlap(boxes: Value, rivals: Value) -> Value:
        if candidates.are_polygons:
            return scope.cast(polygons.overlap(scope, boxes, rivals), dtype)
        overlaps = geometry.overlap(scope, geometry.edges(scope, boxes), geometry.edges(scope, rivals), pixel)
        return scope.squeeze(overlaps, [1])

    def one_pass(_: Value, state: list[Value]) -> Step:
        left, worst, allowed, kept = state
        boxes, groups = scope.Gather(all_boxes, left), scope.Gather(all_groups, left)
        before = scope.concat([scope.constant([-1]), scope.slice(groups, [0], [0], [-1])], 0)
        is_best = groups > scope.assume(before, groups.dims)
        best = seq.where(scope, is_best)
        rivals = scope.Gather(scope.Gather(boxes, best), scope.CumSum(scope.cast(is_best, INT64), 0) - 1)
        overlaps = overlap(boxes, rivals)
        if eta < 1:
            allowed = scope.Where(allowed > 0.5, allowed * eta, allowed)
            worst = scope.Max(worst, overlaps)
        staying = seq.where(scope, ~is_best & (overlaps <= allowed) & ~(worst > allowed))
        kept = scope.concat([kept, scope.Gather(left, best)], 0)
        carried = [scope.Gather(left, staying), scope.Gather(worst, staying), allowed, kept]
        return Step(carried, proceed=scope.Size(staying) > 0)

    count = scope.dim(places, 0)
    start = [
        seq.indices(scope, count),
        scope.full([count], -np.inf, dtype),
        scope.constant(np.float32(threshold), dtype),
        scope.constant([-1]),  # OpenVINO cannot start from an empty constant
    ]
    kept = scope.loop(one_pass, start, count=None if most < 0 else most, condition=scope.Size(places) > 0)[3]
    return scope.Gather(places, seq.ends_of(scope, seq.ranked(scope, kept, largest=False)[0]))


def _by_masks(candidates: Candidates, threshold: float, pixel: int, eta: float, most: int) -> Value:
    """As `_step_by_step`, but no shape depends on the data until the end: a mask says which boxes are left."""
    scope = candidates.scope
    batch, classes, count = scope.dims(candidates.scores)
    if 0 in (batch, classes, count):
        return scope.constant([], INT64)
    scores, positions = top(scope, candidates.scores, candidates.limit)
    depth = scope.dim(scores, 2)
    groups = scope.reshape(seq.indices(scope, scope.product([batch, classes])), [batch, classes, 1])
    places = groups * count + positions
    edges = [scope.Gather(candidates.boxes_at(places), edge, axis=3) for edge in range(4)]
    ranks = seq.indices(scope, depth)

    def one_pass(_: Size, state: list[Value]) -> list[Value]:
        is_left, is_kept, worst, allowed = state
        best = scope.ArgMax(scope.cast(is_left, FLOAT32), axis=2)
        is_best = scope.Equal(ranks, best) & is_left
        rivals = [scope.GatherElements(edge, best, axis=2) for edge in edges]
        overlaps = geometry.overlap(scope, edges, rivals, pixel)
        is_left = is_left & ~is_best
        if eta < 1:
            allowed = scope.Where(allowed > 0.5, allowed * eta, allowed)
            worst = scope.Max(worst, overlaps)
            is_left = is_left & ~(worst > allowed)
        return [is_left & (overlaps <= allowed), is_kept | is_best, worst, allowed]

    sizes, dtype = [batch, classes, depth], candidates.boxes.dtype
    start = [
        scores > candidates.threshold,
        scope.full(sizes, False, BOOL),
        scope.full(sizes, -np.inf, dtype),
        scope.constant(np.float32(threshold), dtype),
    ]
    passes = depth if most < 0 else scope.minimum(depth, most) if isinstance(depth, int) else most
    is_kept = repeat(scope, passes, one_pass, start, written_out=MOST_PASSES_WRITTEN_OUT)[1]
    return scope.Gather(seq.flat(scope, places), seq.where(scope, seq.flat(scope, is_kept)))
