"""Suppression on a shortlist of each image's best boxes, where only the best detections are kept anyway.

A candidate's fate depends only on better ones. So if those above some score fill an image's quota, the rest cannot
matter. If they do not, a second pass takes in every box that has a candidate.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fluid_onnx.graph.control import Step
from fluid_onnx.graph.element_types import FLOAT32, INT64
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.makers.detection.batches import count_by_image
from fluid_onnx.makers.detection.suppression import Candidates
from fluid_onnx.makers.sequence import offsets as seq
from fluid_onnx.ops import Scope, Value

FIRST_PASS_QUOTAS = 8  # the first pass takes this many boxes for each detection that is wanted
FEWEST_CLASSES = 8  # with fewer, there are too few scores to gain by leaving some out


def pays(candidates: Candidates, quota: int) -> bool:
    classes = candidates.scores.dims[1]
    has_many_classes = isinstance(classes, int) and classes >= FEWEST_CLASSES
    is_possible = quota > 0 and candidates.threshold >= 0 and candidates.scores.size != 0
    return has_many_classes and is_possible and not candidates.scope.avoids(Quirk.LOOPS_KEEP_THEIR_SHAPES)


def survivors_that_matter(candidates: Candidates, suppress: Callable[[Candidates], Value], quota: int) -> Value:
    """Some of what `suppress` gives, in its order. Each image's best `quota` are among them."""
    scope, threshold = candidates.scope, candidates.threshold
    merits = _merits(candidates)
    hopefuls = scope.reduce("ReduceSum", scope.cast(merits > threshold, FLOAT32), [1])
    # One pass even if nothing can be found: after a loop of none, OpenVINO gives the results of its last run.
    full_depth = scope.maximum(scope.vector([seq.longest_of(scope, scope.cast(hopefuls, INT64))]), 1)

    def one_pass(_: Value, state: list[Value]) -> Step:
        depth = state[0]
        listed_merits, positions = scope.node("TopK", [merits, depth], 2, axis=1)
        positions = scope.node("TopK", [positions, depth], 2, axis=1, largest=0)[0]  # equal scores keep their order
        is_cut_short = hopefuls > scope.cast(depth, FLOAT32)
        floors = scope.Where(is_cut_short, scope.reduce("ReduceMin", listed_merits, [1]), threshold)

        shortlist = _shortlist(candidates, positions, floors)
        found = suppress(shortlist)
        counts = count_by_image(scope, shortlist.images(found), scope.dim(merits, 0))
        unfilled = seq.where(scope, is_cut_short & (counts < quota))

        own_positions = scope.Gather(seq.flat(scope, positions), shortlist.box_rows(found))
        places = shortlist.groups(found) * scope.dim(merits, 1) + own_positions
        return Step([full_depth, places], proceed=scope.Size(unfilled) > 0)

    first_depth = scope.minimum(full_depth, quota * FIRST_PASS_QUOTAS)
    start = [first_depth, scope.constant([], INT64)]
    return scope.loop(one_pass, start, count=2, condition=scope.Size(merits) > 0)[1]


def _merits(candidates: Candidates) -> Value:
    """Each box's best score. A NaN may hide that from ReduceMax, so in an image that has one, all boxes are hopeful."""
    scope, scores = candidates.scope, candidates.scores
    has_nan = scope.IsNaN(scope.reduce("ReduceSum", scope.Flatten(scores, axis=1), [1], keepdims=True))
    return scope.Where(has_nan, np.inf, _best_over_classes(scope, scores))


def _best_over_classes(scope: Scope, scores: Value) -> Value:
    """In two halves where it can be: onnxruntime reduces a middle axis quickly only if the first is longer than 1."""
    batch, classes, count = scope.dims(scores)
    if not isinstance(classes, int) or classes % 2:
        return scope.reduce("ReduceMax", scores, [1])
    halves = scope.reshape(scores, [scope.product([batch, 2]), classes // 2, count])
    best = scope.reshape(scope.reduce("ReduceMax", halves, [1]), [batch, 2, count])
    return scope.Max(scope.Gather(best, 0, axis=1), scope.Gather(best, 1, axis=1))


def _shortlist(candidates: Candidates, positions: Value, floors: Value) -> Candidates:
    """The boxes at these positions of each image. Scores up to the image's floor become 0, which is no candidate."""
    scope = candidates.scope
    box_size, classes = scope.dim(candidates.boxes, 2), scope.dim(candidates.scores, 1)
    for_each_number = scope.expand(scope.unsqueeze(positions, [2]), [1, 1, box_size])
    for_each_class = scope.expand(scope.unsqueeze(positions, [1]), [1, classes, 1])
    boxes = scope.GatherElements(candidates.boxes, for_each_number, axis=1)
    scores = scope.GatherElements(candidates.scores, for_each_class, axis=2)
    is_above = scores > seq.column(scope, floors, 3)
    return replace(candidates, boxes=boxes, scores=scores * scope.cast(is_above, scores.dtype))
