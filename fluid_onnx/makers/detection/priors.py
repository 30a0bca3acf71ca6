"""Prior boxes and anchors: the same few boxes around each cell of a feature map."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fluid_onnx.graph.element_types import DType
from fluid_onnx.ops import Operator, Scope, UnsupportedError, Value, register
from fluid_onnx.variables.needs import IMAGES, POSITIVE, POSITIVE_PAIR, Numbers, require_length

OUTWARDS = np.array([-0.5, -0.5, 0.5, 0.5])
SOME_SIZES = Numbers(above=0, least_count=1)
HIGHEST_DENSITY = 64  # its square is a number of boxes, which are built one by one


def cells(scope: Scope, x: Value, dtype: DType) -> Value:
    """The (column, row, column, row) of each cell of a feature map, as [H, W, 1, 4]."""
    rows, columns = (scope.cast(scope.range(0, size), dtype) for size in scope.dims(x)[2:])
    across = scope.unsqueeze(columns, [1, 2]) * np.array([1, 0, 1, 0])
    grid = scope.unsqueeze(rows, [1, 2, 3]) * np.array([0, 1, 0, 1]) + across
    return scope.assume(grid, [*x.dims[2:], 1, 4])


def _extent(scope: Scope, x: Value, dtype: DType) -> Value:
    height, width = scope.dims(x)[2:]
    return scope.cast(scope.vector([width, height] * 2), dtype)


def _reaches(sizes: list[tuple[float, float]]) -> np.ndarray:
    """From the centre to the four edges, for boxes of these widths and heights."""
    return np.tile(sizes, 2) * OUTWARDS


def _layout(operator: Operator, scope: Scope) -> tuple[Value, Value, Value]:
    """The centres of the cells, the steps between them and the size of the image, all in pixels."""
    x, image = scope.inputs(operator, "Input", "Image")
    extent, given = _extent(scope, image, x.dtype), [operator.attr("step_w"), operator.attr("step_h")]
    steps = scope.constant(given * 2, x.dtype) if all(given) else extent / _extent(scope, x, x.dtype)
    return (cells(scope, x, x.dtype) + operator.attr("offset")) * steps, steps, extent


def _variances(operator: Operator, scope: Scope, boxes: Value) -> Value:
    return scope.expand(scope.constant(operator.attr("variances"), boxes.dtype), scope.dims(boxes))


@register(
    "prior_box",
    needs={"Input": IMAGES, "Image": IMAGES, "min_sizes": SOME_SIZES, "max_sizes": POSITIVE, "aspect_ratios": POSITIVE},
)
def prior_box_op(operator: Operator, scope: Scope) -> dict[str, Any]:
    ratios, flip, largest = [1.0], operator.attr("flip"), operator.attr("max_sizes")
    for ratio in operator.attr("aspect_ratios"):
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    if 0 < len(largest) < len(operator.attr("min_sizes")):
        raise UnsupportedError("it has fewer max_sizes than min_sizes")
    sizes, place = [], 1 if operator.attr("min_max_aspect_ratios_order") else len(ratios)
    for number, size in enumerate(operator.attr("min_sizes")):
        shapes = [(size * math.sqrt(ratio), size / math.sqrt(ratio)) for ratio in ratios]
        if largest:
            side = math.sqrt(size * largest[number])
            shapes.insert(place, (side, side))
        sizes += shapes
    centres, _, extent = _layout(operator, scope)
    boxes = (centres + _reaches(sizes)) / extent
    boxes = scope.clip(boxes, 0, 1) if operator.attr("clip") else boxes
    return {"Boxes": boxes, "Variances": _variances(operator, scope, boxes)}


@register(
    "density_prior_box",
    needs={
        "Input": IMAGES,
        "Image": IMAGES,
        "fixed_sizes": SOME_SIZES,
        "fixed_ratios": SOME_SIZES,
        "densities": Numbers(above=0, most=HIGHEST_DENSITY),
    },
)
def density_prior_box_op(operator: Operator, scope: Scope) -> dict[str, Any]:
    sizes, densities, spots = [], [], []
    require_length("densities", operator.attr("densities"), len(operator.attr("fixed_sizes")))
    for size, density in zip(operator.attr("fixed_sizes"), operator.attr("densities"), strict=True):
        for ratio in operator.attr("fixed_ratios"):
            sizes += [(size * math.sqrt(ratio), size / math.sqrt(ratio))] * density**2
            densities += [[density]] * density**2
            spots += [(column + 0.5, row + 0.5) * 2 for row, column in np.ndindex(density, density)]
    centres, steps, extent = _layout(operator, scope)
    step = scope.Floor((scope.Gather(steps, 0) + scope.Gather(steps, 1)) * 0.5)
    shifts = scope.Floor(step / np.array(densities)) * np.array(spots) - step * 0.5
    boxes = (centres + (shifts + _reaches(sizes))) / extent
    if operator.attr("clip"):
        boxes = scope.clip(boxes, 0, 1)
    else:
        boxes = scope.Min(scope.Max(boxes, [0, 0, -np.inf, -np.inf]), [np.inf, np.inf, 1, 1])
    boxes = scope.Flatten(boxes, axis=3) if operator.attr("flatten_to_2d") else boxes
    return {"Boxes": boxes, "Variances": _variances(operator, scope, boxes)}


@register(
    "anchor_generator",
    needs={"Input": IMAGES, "stride": POSITIVE_PAIR, "aspect_ratios": SOME_SIZES, "anchor_sizes": SOME_SIZES},
)
def anchor_generator_op(operator: Operator, scope: Scope) -> dict[str, Any]:
    x, (across, down), sizes = scope.input(operator, "Input"), operator.attr("stride"), []
    for ratio in operator.attr("aspect_ratios"):
        width = math.floor(math.sqrt(across * down / ratio) + 0.5)
        height = math.floor(np.float32(width * ratio) + 0.5)
        sizes += [(size / across * width - 1, size / down * height - 1) for size in operator.attr("anchor_sizes")]
    strides = np.array([across, down] * 2)
    anchors = cells(scope, x, x.dtype) * strides + (operator.attr("offset") * (strides - 1) + _reaches(sizes))
    return {"Anchors": anchors, "Variances": _variances(operator, scope, anchors)}
