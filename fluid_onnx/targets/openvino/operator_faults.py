"""Operators that OpenVINO gets wrong, or cannot load, in some form."""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import FLOAT32, INT64
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.targets.lowering import again, spellings, verbatim
from fluid_onnx.targets.shortcomings import Workaround
from fluid_onnx.targets.survey import Survey

_ROOM_FOR_KEYS = 2**30
_BOXES = {"NonMaxSuppression": 0, "RoiAlign": 1}  # the input that holds them


def _has_fractional_bias(node: Node, survey: Survey) -> bool:
    return bool(node.attrs.get("bias", 1.0) % 1)


def normalise_with_bias_one(node: Node, builder: ControlBuilder) -> Value:
    """OpenVINO cuts LRN's bias to a whole number."""
    bias, alpha, beta = node.attrs["bias"], node.attrs.get("alpha", 1e-4), node.attrs.get("beta", 0.75)
    (result,) = again(node, bias=1.0, alpha=alpha / bias)
    return result * bias**-beta


def _has_open_length(node: Node, survey: Survey) -> bool:
    return isinstance(node.input(0).dims[1], str)


def _gathers_from_a_corner(node: Node, survey: Survey) -> bool:
    part = node.input(0).made_by("Slice")
    if part is None or part.input(0).shape is None or set(part.integers("steps", 4) or [1]) != {1}:
        return False
    return part.input(1).is_const and not part.input(1).load().any()


def gather_the_corner(node: Node, builder: ControlBuilder) -> list[Value]:
    """OpenVINO removes such a Slice, and then finds that the sizes differ."""
    corner = node.input(0)
    assert corner.node
    x = corner.node.input(0)
    for axis in range(x.rank):
        if x.dims[axis] != corner.dims[axis]:
            x = builder.Gather(x, builder.range(0, builder.dim(corner, axis)), axis=axis)
    return again(node, x)


def _shares_rows_among_weights(node: Node, survey: Survey) -> bool:
    x, weights = node.input(0), node.input(1)
    is_one_matrix = len(x.shape or ()) > 1 and set(x.dims[:-2]) <= {1}
    return weights.is_const and weights.rank > 2 and is_one_matrix and x.size is None


def multiply_by_one_matrix(node: Node, builder: ControlBuilder) -> Value:
    """It cannot broadcast a dynamic number of rows over a stack of weights. So the weights go side by side."""
    x, weights = node.input(0), node.input(1)
    *stacks, depth, width = builder.dims(weights)
    side_by_side = builder.reshape(builder.move_axis(weights, -2, 0), [depth, -1])
    product = builder.MatMul(builder.squeeze(x, range(x.rank - 2)), side_by_side)
    by_rows = builder.Reshape(product, builder.vector([0, *stacks, width]))
    return builder.unsqueeze(builder.move_axis(by_rows, 0, -2), range(x.rank - weights.rank))


def _suppresses_at_any_overlap(node: Node, survey: Survey) -> bool:
    return node.input(3).is_const and node.input(3).number() == 0


def spare_boxes_apart(node: Node, builder: ControlBuilder) -> list[Value]:
    """OpenVINO suppresses at an overlap that equals the threshold, so at 0 it would keep one box."""
    return again(node, *node.inputs[:3], builder.constant([np.finfo(FLOAT32).tiny], FLOAT32))


def _may_rely_on_ties(node: Node, survey: Survey) -> bool:
    """Makers sort whole axes by one key after another. In a model's own top-k, any order of ties is right."""
    x, places = node.input(0), node.outputs[1]
    return x.shape is not None and (x.rank == 1 or places.shape == x.shape) and places in survey.read


def keep_ties_in_order(node: Node, builder: ControlBuilder) -> list[Value]:
    """Sorts again, by the number of each run of equal values and then by the place."""
    x, count = node.input(0), node.input(1)
    axis = node.attrs.get("axis", -1)
    values, places = again(node)
    first = builder.slice(values, [axis], [0], [1])
    earlier = builder.slice(builder.concat([first, values], axis), [axis], [0], [-1])
    runs = builder.CumSum(builder.cast(~builder.Equal(values, earlier), INT64), axis)
    # The keys must fit in 32 bits. So among more than 32,768 elements, near places count as one.
    room = _ROOM_FOR_KEYS // builder.maximum(count, 1)
    keys = runs * room + places // (builder.dim(x, axis) // room + 1)
    order = builder.node("TopK", [keys, count], 2, axis=axis, largest=0)[1]
    return [values, builder.GatherElements(places, order, axis=axis)]


def _has_boxes_of_open_shape(node: Node, survey: Survey) -> bool:
    return node.input(_BOXES[node.op_type]).size is None


def state_box_width(node: Node, builder: ControlBuilder) -> list[Value]:
    """OpenVINO must know that a box has four numbers, and loses sight of that in computed shapes."""
    place = _BOXES[node.op_type]
    boxes = node.input(place)
    stated = verbatim("Reshape", boxes, builder.constant([0] * (boxes.rank - 1) + [4]))
    return again(node, *node.inputs[:place], stated)


WORKAROUNDS = [
    Workaround.lowering(spellings.transform_by_matrix, ["DFT"], _has_open_length),
    Workaround.lowering(spellings.gather_from_equal_sizes, ["GatherElements"], spellings.may_gather_from_a_part),
    Workaround.lowering(gather_the_corner, ["GatherElements"], _gathers_from_a_corner),
    Workaround.lowering(multiply_by_one_matrix, ["MatMul"], _shares_rows_among_weights),
    Workaround.lowering(normalise_with_bias_one, ["LRN"], _has_fractional_bias),
    Workaround.lowering(spare_boxes_apart, ["NonMaxSuppression"], _suppresses_at_any_overlap),
    Workaround.lowering(keep_ties_in_order, ["TopK"], _may_rely_on_ties),
]
LAST_WORKAROUND = Workaround.insertion(state_box_width, _BOXES, _has_boxes_of_open_shape)
