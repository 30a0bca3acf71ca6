"""Encoding, decoding, clipping and comparing boxes."""

from __future__ import annotations

from typing import Any

import numpy as np

from fluid import releases
from fluid_onnx.graph.opsets import TO_END
from fluid_onnx.makers.detection import geometry
from fluid_onnx.makers.sequence import offsets as seq
from fluid_onnx.ops import Operator, Scope, UnsupportedError, Value, register
from fluid_onnx.variables.bindings import Ragged
from fluid_onnx.variables.needs import HAS_AXES, IMAGES, MATRIX, NOT_NEGATIVE, POSITIVE


@register("box_coder")
def box_coder_op(operator: Operator, scope: Scope) -> Ragged:
    priors, targets = scope.inputs(operator, "PriorBox", "TargetBox")
    kind, axis, pixel = operator.attr("code_type"), operator.attr("axis"), int(not operator.attr("box_normalized"))
    variances, listed = scope.optional(operator, "PriorBoxVar"), operator.attr("variance")
    if variances is None:
        variances = scope.constant(listed or 1, priors.dtype)
    if kind == "encode_center_size":
        centre, size = geometry.centre_and_size(scope, priors, pixel)
        low, high = geometry.halves(scope, scope.unsqueeze(targets, [1]))
        codes = [((low + high) * 0.5 - centre) / size, scope.Log(scope.Abs((high - low + pixel) / size))]
        return Ragged(scope.concat(codes, 2) / variances, scope.lod(operator, "TargetBox"))
    if kind != "decode_center_size":
        raise UnsupportedError(f"the code type '{kind}' is unknown")
    if axis == 1:
        priors, variances = (scope.unsqueeze(x, [1]) if x.rank == 2 else x for x in (priors, variances))
    shift, growth = geometry.halves(scope, targets * variances)
    lod = scope.lod(operator, "PriorBox" if axis == 1 else "TargetBox")
    return Ragged(geometry.decoded(scope, priors, shift, growth, pixel), lod)


@register("box_decoder_and_assign", needs={"BoxScore": MATRIX})
def box_decoder_and_assign_op(operator: Operator, scope: Scope) -> dict[str, Any]:
    """Decode a box for each class, and pick that of the best class other than the background."""
    priors, variances, codes, scores = scope.inputs(operator, "PriorBox", "PriorBoxVar", "TargetBox", "BoxScore")
    (count, classes), priors = scope.dims(scores), scope.unsqueeze(priors, [1])
    variances = scope.slice(seq.flat(scope, variances), [0], [0], [4])
    shift, growth = geometry.halves(scope, scope.reshape(codes, [count, classes, 4]) * variances)
    boxes = geometry.decoded(scope, priors, shift, scope.Min(growth, operator.attr("box_clip")), 1)
    # The prior stands in for the background, and wins only if no score is above -1.
    rivals = scope.pad(scope.slice(scores, [1], [1], [TO_END]), [0, 1], [0, 0], -1)
    choices = scope.concat([priors, scope.slice(boxes, [1], [1], [TO_END])], 1)
    best = seq.indices(scope, count) * classes + scope.ArgMax(rivals, axis=1, keepdims=0)
    return {
        "DecodeBox": scope.Flatten(boxes, axis=1),
        "OutputAssignBox": Ragged(scope.Gather(scope.Flatten(choices, axis=2), best), scope.lod(operator, "PriorBox")),
    }


def original_sizes(scope: Scope, info: Value) -> Value:
    """The height and width before resizing, from rows of (height, width, scale)."""
    sizes, scales = scope.split(info, [2, 1], -1)
    return scope.Floor(sizes / scales + 0.5)


@register("box_clip", needs={"Input": HAS_AXES})
def box_clip_op(operator: Operator, scope: Scope) -> Ragged:
    boxes, lod = seq.sequence_input(operator, scope, "Input")
    sizes = original_sizes(scope, scope.input(operator, "ImInfo"))
    sizes = scope.Gather(sizes, seq.owners_of(scope, lod[-1], scope.dim(boxes, 0)))
    rows, *rest = scope.dims(boxes)
    each = scope.reshape(boxes, [rows, scope.product(rest) // 4, 4])
    return Ragged(scope.reshape(geometry.clipped(scope, each, scope.unsqueeze(sizes, [1]), 1), [rows, *rest]), lod)


@register("iou_similarity")
def iou_similarity_op(operator: Operator, scope: Scope) -> Value:
    x, y = scope.inputs(operator, "X", "Y")
    pixel = int(not operator.attr("box_normalized"))
    a, b = geometry.edges(scope, x), scope.split(scope.transpose(y, [1, 0]), [1] * 4, 0)
    width, height = (scope.Relu(side + pixel) for side in geometry.shared_sides(scope, a, b))
    first, second = ((box[2] - box[0] + pixel) * (box[3] - box[1] + pixel) for box in (a, b))
    return width * height / (first + second - width * height + 1e-10)


def _columns_and_rows(scope: Scope, x: Value) -> Value:
    """The column and the row of each cell of a feature map, as [2, H, W]."""
    rows, columns = (scope.cast(seq.indices(scope, size), x.dtype) for size in scope.dims(x)[2:])
    across, down = np.eye(2).reshape(2, 2, 1, 1)
    return columns * across + scope.unsqueeze(rows, [1]) * down


@register("polygon_box_transform", needs={"Input": IMAGES})
def polygon_box_transform_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "Input")
    pairs = scope.reshape(x, [-1, 2, *scope.dims(x)[2:]])
    return scope.reshape(_columns_and_rows(scope, x) * 4 - pairs, scope.dims(x))


@register("yolo_box", needs={"X": IMAGES, "class_num": NOT_NEGATIVE, "downsample_ratio": POSITIVE})
def yolo_box_op(operator: Operator, scope: Scope) -> dict[str, Any]:
    x, image_sizes = scope.inputs(operator, "X", "ImgSize")
    if len(operator.attr("anchors")) % 2:
        raise UnsupportedError("its anchors are not pairs of a width and a height")
    anchors, classes = np.reshape(operator.attr("anchors"), (-1, 1, 2)), operator.attr("class_num")
    (batch, _, height, width), count = scope.dims(x), len(anchors)
    area, stretch, share = scope.product([height, width]), operator.attr("scale_x_y"), operator.attr("iou_aware_factor")
    cells = scope.transpose(scope.reshape(_columns_and_rows(scope, x), [2, area]), [1, 0])
    fits = None
    if operator.attr("iou_aware"):
        fits, x = scope.split(x, [count, count * (5 + classes)], 1)
    entries = scope.move_axis(scope.reshape(x, [batch, count, 5 + classes, area]), 2, 3)
    shift, growth, confidence, scores = scope.split(entries, [2, 2, 1, classes], 3)
    confidence = scope.Sigmoid(confidence)
    if fits is not None:
        fits = scope.Sigmoid(scope.reshape(fits, [batch, count, area, 1]))
        confidence = scope.Pow(confidence, 1 - share) * scope.Pow(fits, share)
    grid = scope.cast(scope.vector([width if scope.follows(releases.OBLONG_YOLO_MAPS) else height, height]), x.dtype)
    extent = scope.unsqueeze(scope.cast(scope.Gather(image_sizes, [1, 0], axis=1), x.dtype), [1, 2])
    centre = (scope.Sigmoid(shift) * stretch + (cells - 0.5 * (stretch - 1))) * (extent / grid)
    reach = scope.Exp(growth) * (extent / grid * (anchors / (2 * operator.attr("downsample_ratio"))))
    low, high = centre - reach, centre + reach
    if operator.attr("clip_bbox"):
        # Paddle takes the image's edge for NaN too.
        low, high = scope.Where(low > 0, low, 0), scope.Where(high < extent - 1, high, extent - 1)
    is_faint, total = confidence < operator.attr("conf_thresh"), scope.product([count, area])
    return {
        "Boxes": scope.reshape(scope.Where(is_faint, 0, scope.concat([low, high], 3)), [batch, total, 4]),
        "Scores": scope.reshape(scope.Where(is_faint, 0, scope.Sigmoid(scores) * confidence), [batch, total, classes]),
    }
