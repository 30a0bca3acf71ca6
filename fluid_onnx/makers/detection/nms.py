"""The operators that turn scored boxes into detections."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from fluid import releases
from fluid_onnx.graph.control import Step
from fluid_onnx.graph.element_types import FLOAT32, INT32, INT64
from fluid_onnx.graph.opsets import TO_END
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.makers.detection import geometry, polygons, shortlist
from fluid_onnx.makers.detection.batches import (
    best_of_each_image,
    count_by_image,
    image_offsets,
    top,
    with_offsets,
)
from fluid_onnx.makers.detection.boxes import original_sizes
from fluid_onnx.makers.detection.suppression import Candidates, survivors
from fluid_onnx.makers.sequence import offsets as seq
from fluid_onnx.ops import Operator, Scope, Size, UnsupportedError, Value, register
from fluid_onnx.variables.bindings import Ragged
from fluid_onnx.variables.needs import MATRICES, Elements, Tensors, require_length

UPRIGHT_ONLY = "polygon (rotated) boxes are refused"
BLOCK = 96  # boxes that matrix_nms compares at a time with the better ones of their class
FIRST_PASS_QUOTAS = 12  # its first pass takes this many times `keep_top_k` candidates


@register("nms", limits="a negative threshold is refused")
def nms_op(operator: Operator, scope: Scope) -> Value:
    boxes, threshold = scope.input(operator, "Boxes"), operator.attr("iou_threshold")
    if threshold < 0:
        raise UnsupportedError("its threshold is negative")
    low, high = geometry.halves(scope, boxes)
    boxes = scope.concat([low, scope.Max(low, high)], 1)  # a box that is inside out overlaps nothing
    ranks = -scope.cast(seq.indices(scope, scope.dim(boxes, 0)), FLOAT32)
    boxes = scope.unsqueeze(scope.cast(boxes, FLOAT32), [0])
    found = scope.NonMaxSuppression(boxes, scope.unsqueeze(ranks, [0, 1]), [2**31 - 1], [min(threshold, 1.0)])
    return scope.Gather(found, 2, axis=1)


@register(
    "multiclass_nms",
    "multiclass_nms2",
    "multiclass_nms3",
    needs={"BBoxes": Tensors(rank=3), "Scores": MATRICES},
)
def multiclass_nms_op(operator: Operator, scope: Scope) -> dict[str, Any]:
    boxes, scores = scope.inputs(operator, "BBoxes", "Scores")
    if scores.rank != 3 or boxes.dims[-1] not in polygons.NUMBERS:
        geometry.require_upright(boxes)
    scope.optional(operator, "RoisNum")  # without effect where the scores have an axis for images
    detect = _among_shared_boxes if scores.rank == 3 else _among_boxes_by_class
    rows, index, counts = detect(operator, scope, boxes, scores)
    offsets = seq.offsets_of(scope, counts)
    if "Index" not in operator.outputs:  # then finding nothing gives [[-1]], as one sequence
        first = scope.cast(scope.Equal(seq.indices(scope, scope.dim(counts, 0)), 0), INT32)
        nothing = [scope.constant([[-1]], rows.dtype), scope.constant([0, 1]), first]
        found = [rows, offsets, counts]
        rows, offsets, counts = scope.branch(scope.Size(index) > 0, lambda: found, lambda: nothing)
    lod = () if operator.type == "multiclass_nms3" else (offsets,)
    return {"Out": Ragged(rows, lod), "Index": Ragged(_index(scope, index), lod), "NmsRoisNum": counts}


def _among_shared_boxes(operator: Operator, scope: Scope, boxes: Value, scores: Value) -> tuple[Value, Value, Value]:
    """Boxes [N, M, 4] and scores [N, C, M]. Each class's detections come best first."""
    scores, labels = _foreground(operator, scope, scores)
    candidates = _candidates(operator, scope, boxes, scores)
    suppress, quota = partial(_survivors, operator), operator.attr("keep_top_k")
    if shortlist.pays(candidates, quota):
        places = shortlist.survivors_that_matter(candidates, suppress, quota)
    else:
        places = suppress(candidates)
    counts = count_by_image(scope, candidates.images(places), scope.dim(scores, 0))
    places, counts = _keep_top(operator, candidates, places, counts)
    rows = _rows(candidates, places, scope.Gather(labels, candidates.classes(places)), candidates.scores_at(places))
    return rows, candidates.box_rows(places), counts


def _among_boxes_by_class(operator: Operator, scope: Scope, boxes: Value, scores: Value) -> tuple[Value, Value, Value]:
    """Boxes [R, C, 4] and scores [R, C], for the regions of all images. Detections keep the order of the regions."""
    offsets, all_classes = image_offsets(operator, scope, "BBoxes"), scope.dim(scores, 1)
    scores, labels = _foreground(operator, scope, scores)
    batch, classes = seq.count_of(scope, offsets), scope.dim(labels, 0)
    longest = seq.counted(scope, scope.maximum(seq.longest_of(scope, seq.lengths_of(scope, offsets)), 1))
    regions, groups = seq.padded_rows(scope, offsets, longest), scope.product([batch, classes])

    def by_group(x: Value, filler: float, sizes: list[Any]) -> Value:
        padded = scope.Gather(seq.with_spare_row(scope, x, filler), regions)
        return scope.reshape(scope.move_axis(padded, 2, 1), [groups, *sizes])

    boxes = by_group(scope.Gather(boxes, labels, axis=1), 0, [longest, 4])
    candidates = _candidates(operator, scope, boxes, by_group(scores, -np.inf, [1, longest]))
    places = seq.ranked(scope, _survivors(operator, candidates), largest=False)[0]
    counts = count_by_image(scope, candidates.groups(places) // classes, batch)
    places, counts = _keep_top(operator, candidates, places, counts)
    group = candidates.groups(places)
    label = scope.Gather(labels, group % classes)
    region = scope.Gather(offsets, group // classes) + candidates.positions(places)
    return _rows(candidates, places, label, candidates.scores_at(places)), region * all_classes + label, counts


def _foreground(operator: Operator, scope: Scope, scores: Value) -> tuple[Value, Value]:
    """The scores without the background's, and the label of each class that is left."""
    background, labels = operator.attr("background_label"), seq.indices(scope, scope.dim(scores, 1))
    if background < 0:
        return scores, labels
    if scores.dims[1] == 1 and background == 0:  # one class that finds nothing is easier on runtimes than none
        return scope.Min(scores, -np.inf), labels
    is_object = ~scope.Equal(labels, background)
    labels = scope.constant(np.flatnonzero(is_object.load())) if is_object.is_const else seq.where(scope, is_object)
    return scope.Gather(scores, labels, axis=1), labels


def _candidates(operator: Operator, scope: Scope, boxes: Value, scores: Value) -> Candidates:
    threshold, limit = operator.attr("score_threshold"), operator.attr("nms_top_k")
    if 0 in (limit, operator.attr("keep_top_k")):  # TopK cannot be asked for none
        threshold, limit = np.inf, -1
    return Candidates(scope, boxes, scores, threshold, limit)


def _survivors(operator: Operator, candidates: Candidates) -> Value:
    pixel, eta, most = int(not operator.attr("normalized")), operator.attr("nms_eta"), operator.attr("keep_top_k")
    return survivors(candidates, operator.attr("nms_threshold"), pixel=pixel, eta=eta, most=most)


def _keep_top(operator: Operator, candidates: Candidates, places: Value, counts: Value) -> tuple[Value, Value]:
    """The best of each image, in the order that they had."""
    scope, limit = candidates.scope, operator.attr("keep_top_k")
    if limit <= 0:
        return places, counts
    best, counts = best_of_each_image(scope, candidates.scores_at(places), counts, limit)
    return scope.Gather(places, seq.ranked(scope, best, largest=False)[0]), counts


def _rows(candidates: Candidates, places: Value, labels: Value, scores: Value) -> Value:
    scope = candidates.scope
    columns = [seq.column(scope, x) for x in (scope.cast(labels, scores.dtype), scores)]
    return scope.concat([*columns, candidates.boxes_at(places)], 1)


def _index(scope: Scope, rows: Value) -> Value:
    return seq.column(scope, scope.cast(rows, INT32))


@register("retinanet_detection_output", needs={"Scores": Tensors(rank=3)})
def retinanet_detection_output_op(operator: Operator, scope: Scope) -> Ragged:
    """Decode the best (anchor, class) pairs of each level of a pyramid, and suppress among all of them."""
    all_codes, all_scores, all_anchors = (scope.some_inputs(operator, slot) for slot in ("BBoxes", "Scores", "Anchors"))
    require_length("Scores", all_scores, len(all_codes))
    require_length("Anchors", all_anchors, len(all_codes))
    levels = list(zip(all_codes, all_scores, all_anchors, strict=True))
    info, threshold = scope.unsqueeze(scope.input(operator, "ImInfo"), [1]), operator.attr("score_threshold")
    decoded, by_class, classes = [], [], scope.dim(levels[0][1], 2)
    for number, (codes, scores, anchors) in enumerate(levels, 1):
        best, pairs = top(scope, scope.Flatten(scores, axis=1), operator.attr("nms_top_k"))
        rows, best = pairs // classes, scope.unsqueeze(best, [1])
        codes = scope.GatherElements(codes, scope.expand(scope.unsqueeze(rows, [2]), [1, 1, 4]), axis=1)
        shift, growth = geometry.halves(scope, codes)
        decoded.append(geometry.decoded(scope, scope.Gather(anchors, rows), shift, growth, 1))
        is_own = scope.Equal(scope.unsqueeze(pairs % classes, [1]), seq.column(scope, seq.indices(scope, classes)))
        by_class.append(scope.Where(is_own & (best > (threshold if number < len(levels) else 0)), best, -np.inf))
    boxes = scope.concat(decoded, 1) / scope.Gather(info, [2], axis=2)
    boxes = geometry.clipped(scope, boxes, original_sizes(scope, info), 1)
    candidates, most = Candidates(scope, boxes, scope.concat(by_class, 2)), operator.attr("keep_top_k")
    places = survivors(candidates, operator.attr("nms_threshold"), pixel=1, eta=operator.attr("nms_eta"), most=most)
    counts = count_by_image(scope, candidates.images(places), scope.dim(boxes, 0))
    best, counts = best_of_each_image(scope, candidates.scores_at(places), counts, most)
    places = scope.Gather(places, best)
    rows = _rows(candidates, places, candidates.classes(places) + 1, candidates.scores_at(places))
    return with_offsets(scope, rows, counts)


@register(
    "matrix_nms",
    limits=UPRIGHT_ONLY,
    needs={"BBoxes": Tensors(rank=3, holds=Elements.FLOATS), "Scores": Tensors(rank=3)},
)
def matrix_nms_op(operator: Operator, scope: Scope) -> dict[str, Any]:
    boxes, scores = scope.inputs(operator, "BBoxes", "Scores")
    geometry.require_upright(boxes)
    scores, labels = _foreground(operator, scope, scores)
    candidates = _candidates(operator, scope, boxes, scores)
    can_stop_early = operator.attr("keep_top_k") > 0 and candidates.threshold >= 0
    if can_stop_early and not scope.avoids(Quirk.LOOPS_KEEP_THEIR_SHAPES):
        places, decayed, counts = _best_of_those_that_matter(operator, candidates)
    else:
        places, decayed, counts = _best_after_decay(operator, candidates, candidates.places())
    rows = _rows(candidates, places, scope.Gather(labels, candidates.classes(places)), decayed)
    has_lod = "RoisNum" not in operator.outputs and not scope.follows(releases.COUNTS_REPLACE_OFFSETS)
    return {
        "Out": with_offsets(scope, rows, counts, is_sequence=has_lod),
        "Index": with_offsets(scope, _index(scope, candidates.box_rows(places)), counts, is_sequence=has_lod),
        "RoisNum": counts,
    }


def _best_after_decay(operator: Operator, candidates: Candidates, places: Value) -> list[Value]:
    """The detections among these candidates: their places, their decayed scores, and how many each image has."""
    scope = candidates.scope
    places = candidates.ordered(places)
    decayed = candidates.scores_at(places) * _decays(operator, candidates, places)
    passing = seq.where(scope, decayed > operator.attr("post_threshold"))
    places, decayed = scope.Gather(places, passing), scope.Gather(decayed, passing)
    counts = count_by_image(scope, candidates.images(places), scope.dim(candidates.scores, 0))
    best, counts = best_of_each_image(scope, decayed, counts, operator.attr("keep_top_k") or -1)
    return [scope.Gather(places, best), scope.Gather(decayed, best), counts]


def _best_of_those_that_matter(operator: Operator, candidates: Candidates) -> list[Value]:
    """The same of all candidates, most of which are never compared.

    Only better boxes decay a score, and a positive one never grows. So once the best candidates fill every image's
    quota, none that starts below the worst of those detections can be one. If some start above it, a second pass
    takes them in.
    """
    scope = candidates.scope
    places = candidates.places()
    scores = candidates.scores_at(places)
    batch = scope.dim(candidates.scores, 0)
    quota = batch * operator.attr("keep_top_k")

    def one_pass(_: Value, state: list[Value]) -> Step:
        is_taken = scores >= state[0]
        found = _best_after_decay(operator, candidates, scope.Gather(places, seq.where(scope, is_taken)))
        decayed = found[1]
        worst = scope.reduce("ReduceMin", seq.with_spare_row(scope, decayed, np.inf), keepdims=True)
        floor = scope.Where(scope.vector(scope.dims(decayed)) < scope.vector([quota]), 0, worst)
        missed = seq.where(scope, ~is_taken & (scores >= floor))
        return Step([floor, *found], proceed=scope.Size(missed) > 0)

    depth = scope.minimum(scope.dim(scores, 0), quota * FIRST_PASS_QUOTAS) + 1
    best = scope.node("TopK", [seq.with_spare_row(scope, scores), scope.vector([depth])], 2, axis=0)[0]
    start = [scope.Gather(best, [-1]), places, scores, scope.full([batch], 0, INT32)]
    return scope.loop(one_pass, start, count=2)[1:]


def _decays(operator: Operator, candidates: Candidates, places: Value) -> Value:
    """What the better boxes of its group leave of each score. Only a block of pairs is in memory at a time."""
    scope, pixel = candidates.scope, int(not operator.attr("normalized"))
    is_gaussian, sigma = operator.attr("use_gaussian"), operator.attr("gaussian_sigma")
    count, groups = scope.dim(places, 0), candidates.groups(places)
    edges = [scope.squeeze(edge, [1]) for edge in geometry.edges(scope, candidates.boxes_at(places))]
    dtype, numbers = edges[0].dtype, seq.indices(scope, count)
    areas = scope.Max(geometry.area(scope, edges, pixel), np.finfo(dtype).tiny)  # so that no overlap is 0 / 0
    ranks = scope.cast(numbers, INT32)
    is_first = groups > scope.slice(scope.concat([scope.constant([-1]), groups], 0), [0], [0], [-1])
    firsts = scope.Gather(seq.where(scope, is_first), scope.CumSum(scope.cast(is_first, INT64), 0) - 1)
    floors = scope.cast(firsts, INT32) - 1

    def one_block(start: Size, end: Size, first: Size, state: list[Value]) -> list[Value]:
        """Adds to `state` the worst overlap and the decay of each box from `start` to `end`."""

        def own(x: Value) -> Value:
            return seq.column(scope, scope.slice(x, [0], [start], [end]))

        def others(x: Value) -> Value:
            return scope.slice(x, [0], [first], [end])

        a, b = [own(edge) for edge in edges], [others(edge) for edge in edges]
        width, height = geometry.shared_sides(scope, a, b)
        is_rival = (others(ranks) < own(ranks)) & (others(ranks) > own(floors))
        shared = (width + pixel) * (height + pixel) * scope.cast(is_rival & ~geometry.apart(a, b), dtype)
        overlaps = shared / (own(areas) + others(areas) - shared)
        worst = scope.concat([state[0], scope.reduce("ReduceMax", overlaps, [1])], 0)
        theirs = scope.slice(worst, [0], [first + 1], [TO_END])
        if is_gaussian:
            decay = scope.Exp(scope.reduce("ReduceMin", (theirs * theirs - overlaps * overlaps) * sigma, [1]))
        else:
            is_copy = scope.cast(scope.Equal(theirs, 1), dtype)  # an exact copy of a better box decays nothing
            # A box that is inside out can overlap by more than 1, even infinitely, which must affect only its rivals.
            theirs = scope.Min(theirs, np.finfo(dtype).max) * scope.cast(is_rival, dtype)
            decay = scope.reduce("ReduceMin", (1 + is_copy - overlaps) / (1 + is_copy - theirs), [1])
        return [worst, scope.concat([state[1], scope.Min(decay, 1)], 0)]

    def next_block(number: Value, state: list[Value]) -> Step:
        start = scope.reshape(number, [1]) * BLOCK
        return Step(one_block(start, start + BLOCK, scope.Gather(firsts, start), state))

    spare = scope.constant([0], dtype)  # OpenVINO cannot start from an empty constant
    if scope.avoids(Quirk.LOOPS_KEEP_THEIR_SHAPES):
        decays = one_block(0, TO_END, 0, [spare, spare])[1]
    else:
        decays = scope.loop(next_block, [spare, spare], count=(count + BLOCK - 1) // BLOCK)[1]
    return scope.assume(scope.slice(decays, [0], [1], [TO_END]), [count])
