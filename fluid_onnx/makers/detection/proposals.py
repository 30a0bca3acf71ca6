"""The proposals of two-stage detectors, and their way through the levels of a feature pyramid."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fluid import releases
from fluid_onnx.graph.element_types import INT32, INT64
from fluid_onnx.makers.detection import geometry
from fluid_onnx.makers.detection.batches import count_by_image, image_offsets, order_of, top, with_offsets
from fluid_onnx.makers.detection.suppression import Candidates, survivors
from fluid_onnx.makers.sequence import offsets as seq
from fluid_onnx.ops import Operator, Scope, UnsupportedError, Value, register
from fluid_onnx.variables.bindings import Ragged
from fluid_onnx.variables.needs import Numbers

MOST_GROWTH = math.log(1000 / 16)
_LEVEL = Numbers(least=-64, most=64)  # of a pyramid: each halves the image


@register(
    "generate_proposals",
    "generate_proposals_v2",
)
def generate_proposals_op(operator: Operator, scope: Scope) -> dict[str, Any]:
    is_first_version = operator.type == "generate_proposals"
    pixel = int(is_first_version or operator.attr("pixel_offset"))
    info = scope.unsqueeze(scope.input(operator, "ImInfo" if is_first_version else "ImShape"), [1])
    boxes, scores = _best_boxes(operator, scope, pixel)
    boxes = geometry.clipped(scope, boxes, info, pixel)
    low, high = geometry.halves(scope, boxes)
    size = (high - low) / scope.Gather(info, [2], axis=2) if is_first_version else high - low
    is_fit = size + pixel >= max(operator.attr("min_size"), 1.0)
    if pixel:
        is_fit &= low + (high - low + 1) * 0.5 <= scope.Gather(info, [1, 0], axis=2)
    is_fit = scope.Gather(is_fit, 0, axis=2) & scope.Gather(is_fit, 1, axis=2)
    scores = scope.Where(is_fit, scores, -np.inf)
    if scope.follows(releases.ZERO_PROPOSAL):
        is_bare = scope.reduce("ReduceSum", scope.cast(is_fit, INT32), [1], True) < 1
        scores = scope.Where(is_bare & scope.Equal(seq.indices(scope, scope.dim(scores, 1)), 0), 0, scores)
        boxes *= scope.unsqueeze(scope.cast(~is_bare, boxes.dtype), [2])

    candidates = Candidates(scope, boxes, scope.unsqueeze(scores, [1]))
    threshold, eta, most = operator.attr("nms_thresh"), operator.attr("eta"), operator.attr("post_nms_topN")
    if threshold > 0:
        places = survivors(candidates, threshold, pixel=pixel, eta=eta, most=most or -1)
    else:
        places = candidates.in_order()
    counts = count_by_image(scope, candidates.images(places), scope.dim(scores, 0))
    has_lod = not scope.wanted(operator, "RpnRoisNum") and (
        is_first_version or not scope.follows(releases.COUNTS_REPLACE_OFFSETS)
    )
    probabilities = seq.column(scope, candidates.scores_at(places))
    return {
        "RpnRois": with_offsets(scope, candidates.boxes_at(places), counts, is_sequence=has_lod),
        "RpnRoiProbs": with_offsets(scope, probabilities, counts, is_sequence=has_lod),
        "RpnRoisNum": counts,
        "RpnRoisLod": scope.CumSum(scope.cast(counts, INT64), 0),
    }


def _best_boxes(operator: Operator, scope: Scope, pixel: int) -> tuple[Value, Value]:
    """Decode the anchors that score best: boxes [N, K, 4] and scores [N, K]."""
    scores, deltas, anchors, variances = scope.inputs(operator, "Scores", "BboxDeltas", "Anchors", "Variances")
    scores = scope.Flatten(scope.move_axis(scores, 1, 3), axis=1)
    batch, total = scope.dims(scores)
    scores, best = top(scope, scores, operator.attr("pre_nms_topN") or -1)
    anchors, variances = (scope.Gather(scope.reshape(x, [-1, 4]), best) for x in (anchors, variances))
    rows = best + seq.column(scope, seq.indices(scope, batch) * total)
    deltas = scope.Gather(scope.reshape(scope.move_axis(deltas, 1, 3), [-1, 4]), rows)
    shift, growth = geometry.halves(scope, deltas * variances)
    return geometry.decoded(scope, anchors, shift, scope.Min(growth, MOST_GROWTH), pixel), scores


@register("distribute_fpn_proposals", needs={"min_level": _LEVEL, "max_level": _LEVEL, "refer_level": _LEVEL})
def distribute_fpn_proposals_op(operator: Operator, scope: Scope) -> dict[str, Any]:
    regions, offsets = scope.input(operator, "FpnRois"), image_offsets(operator, scope, "FpnRois")
    lowest, highest, usual = (operator.attr(name) for name in ("min_level", "max_level", "refer_level"))
    if lowest > highest:
        raise UnsupportedError(f"its min_level, {lowest}, is above its max_level, {highest}")
    areas = geometry.area(scope, geometry.edges(scope, regions), int(operator.attr("pixel_offset")))
    sizes = scope.Sqrt(areas) / operator.attr("refer_scale") + 1e-6
    # Comparing with powers of two is exact, where a logarithm might fall just short of a whole number.
    reached = ~(sizes < 2.0 ** (np.arange(lowest, highest + 1) - usual))
    chosen, results, counts = [], [], []
    for level in range(highest - lowest + 1):
        above = scope.Gather(reached, level, axis=1) if level else ~scope.IsNaN(scope.squeeze(sizes, [1]))
        is_here = above if level == highest - lowest else above & ~scope.Gather(reached, level + 1, axis=1)
        rows, level_offsets = seq.keep_rows(scope, regions, offsets, is_here)
        chosen.append(seq.where(scope, is_here))
        results.append(Ragged(rows, () if "RoisNum" in operator.inputs else (level_offsets,)))
        counts.append(scope.cast(seq.lengths_of(scope, level_offsets), INT32))
    restore = scope.assume(seq.inverse(scope, scope.concat(chosen, 0)), regions.dims[:1])
    return {
        "MultiFpnRois": results,
        "MultiLevelRoIsNum": counts,
        "RestoreIndex": seq.column(scope, scope.cast(restore, INT32)),
    }


@register("collect_fpn_proposals")
def collect_fpn_proposals_op(operator: Operator, scope: Scope) -> dict[str, Any]:
    regions, scores = (scope.some_inputs(operator, slot) for slot in ("MultiLevelRois", "MultiLevelScores"))
    given = scope.input_list(operator, "MultiLevelRoIsNum")
    if given:
        offsets = [seq.offsets_of(scope, counts) for counts in given]
    else:
        levels = scope.bindings(operator, "MultiLevelScores")
        offsets = [level.lod[-1] for level in levels if isinstance(level, Ragged)]
    if len(offsets) != len(regions):
        raise UnsupportedError(f"it has {len(regions)} levels of regions, but offsets or counts for {len(offsets)}")
    owners = [seq.owners_of(scope, each, scope.dim(rows, 0)) for each, rows in zip(offsets, regions, strict=True)]
    images, joined = scope.concat(owners, 0), seq.flat(scope, scope.concat(scores, 0))
    backwards = top(scope, scope.flip(joined, [0]), operator.attr("post_nms_topN"))[1]  # of equals, the last wins
    best = scope.dim(joined, 0) - 1 - backwards
    best = scope.Gather(best, order_of(scope, scope.Gather(images, best)))
    counts = count_by_image(scope, scope.Gather(images, best), seq.count_of(scope, offsets[0]))
    rows = scope.Gather(scope.concat(regions, 0), best)
    return {"FpnRois": with_offsets(scope, rows, counts, is_sequence=not given), "RoisNum": counts}
