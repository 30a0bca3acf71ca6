"""Operators that OpenCV has, but not in every form, written in a form that it has."""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import FLOAT16, FLOAT32, INT64, is_integer
from fluid_onnx.graph.opsets import normal_axis
from fluid_onnx.graph.values import Node, Size, Value
from fluid_onnx.targets.lowering import again, spellings
from fluid_onnx.targets.opencv.empty_tensors import followed_by_zeros
from fluid_onnx.targets.shortcomings import Workaround
from fluid_onnx.targets.survey import Survey

_FIRST_HIDDEN = 5  # its place among a recurrent layer's inputs


def _takes_a_scalar(node: Node, survey: Survey) -> bool:
    return node.input(0).shape == ()


def take_scalar_as_vector(node: Node, builder: ControlBuilder) -> Value:
    (result,) = again(node, builder.unsqueeze(node.input(0), [0]))
    return builder.squeeze(result, [0])


def _multiplies_a_vector(node: Node, survey: Survey) -> bool:
    ranks = [len(value.shape or ()) for value in node.inputs if value is not None]
    return min(ranks) == 1


def multiply_matrices(node: Node, builder: ControlBuilder) -> Value:
    x, y = node.input(0), node.input(1)
    dropped = [-2] * (x.rank == 1) + [-1] * (y.rank == 1)
    x = builder.unsqueeze(x, [0]) if x.rank == 1 else x
    y = builder.unsqueeze(y, [1]) if y.rank == 1 else y
    return builder.squeeze(builder.MatMul(x, y), dropped)


def _shares_stacked_weights(node: Node, survey: Survey) -> bool:
    weights, stacks = node.input(1), (node.outputs[0].shape or ())[:-2]
    return weights.is_const and weights.rank > 2 and any(isinstance(size, str) for size in stacks)


def expand_stacked_weights(node: Node, builder: ControlBuilder) -> Value:
    """It packs constant ones for the first batch, and gives zeros for the rest of a larger one."""
    x = node.input(0)
    return builder.MatMul(x, builder.Expand(node.input(1), builder.vector([*builder.dims(x)[:-2], 1, 1])))


def _has_crossed_bounds(node: Node, survey: Survey) -> bool:
    low, high = node.optional(1), node.optional(2)
    return low is not None and high is not None and low.is_const and high.is_const and low.number() > high.number()


def _may_overflow(node: Node, survey: Survey) -> bool:
    x, to = node.input(0), node.outputs[0].dtype
    if not is_integer(x.dtype) or not is_integer(to) or np.can_cast(x.dtype, to):
        return False
    return to.itemsize < 4 or x in survey.large_integers


def wrap_before_narrowing(node: Node, builder: ControlBuilder) -> list[Value]:
    """OpenCV's cast saturates, where Paddle's wraps around."""
    limits = np.iinfo(node.outputs[0].dtype)
    wide = builder.cast(node.input(0), INT64)
    return again(node, (wide - limits.min) % 2**limits.bits + limits.min)


def _from_the_front(builder: ControlBuilder, index: Value, sizes: list[Size]) -> Value:
    index = builder.cast(index, INT64)
    return builder.Where(index < 0, index + builder.vector(sizes), index)


def _has_fixed_depth(node: Node, survey: Survey) -> bool:
    x, index = node.input(0), node.input(1)
    return x.shape is not None and bool(index.shape) and isinstance(index.dims[-1], int)


def gather_by_natural_indices(node: Node, builder: ControlBuilder) -> Value:
    """Its GatherND takes no negative index, and gives no scalar."""
    x, index = node.input(0), node.input(1)
    skipped = node.attrs.get("batch_dims", 0)
    sizes = [builder.dim(x, skipped + axis) for axis in range(int(index.dims[-1]))]
    index = builder.unsqueeze(_from_the_front(builder, index, sizes), [skipped])
    (result,) = again(node, x, index)
    return builder.squeeze(result, [skipped])


def _may_scatter_more_than_it_holds(node: Node, survey: Survey) -> bool:
    x, index = node.input(0), node.input(1)
    if x.shape is None or index.shape is None:
        return False
    axis = node.attrs.get("axis", 0)
    held, given = x.dims[axis], index.dims[axis]
    return given != held and not (isinstance(held, int) and isinstance(given, int) and given < held)


def scatter_into_enough_room(node: Node, builder: ControlBuilder) -> Value:
    x, index = node.input(0), node.input(1)
    own = normal_axis(node.attrs.get("axis", 0), x.rank)
    length = builder.dim(x, own)
    roomy = followed_by_zeros(builder, x, own, builder.dim(index, own))
    (result,) = again(node, roomy, _from_the_front(builder, index, [length]))
    return builder.slice(result, [own], [0], [length])


def _may_keep_scores_below_zero(node: Node, survey: Survey) -> bool:
    threshold = node.optional(4)
    return threshold is None or not threshold.is_const or threshold.number() < 0


def suppress_by_ranks(node: Node, builder: ControlBuilder) -> list[Value]:
    """It takes only positive scores. Each becomes its rank from the bottom, or 0 if it misses the threshold."""
    scores, threshold = node.input(1), node.optional(4)
    count = builder.vector([builder.dim(scores, 2)])
    order = builder.node("TopK", [scores, count], 2, axis=2)[1]
    descending = builder.expand(builder.cast(count - builder.range(0, count), FLOAT32), builder.dims(scores))
    ranks = builder.ScatterElements(scores, order, descending, axis=2)
    if threshold is not None:
        ranks = builder.Where(threshold < scores, ranks, 0)
    boxes = _with_area(builder, node.input(0))
    return again(node, boxes, ranks, *node.inputs[2:4], builder.constant([0], FLOAT32))


def _with_area(builder: ControlBuilder, boxes: Value) -> Value:
    """To OpenCV, any two boxes without area coincide. Each becomes a square of its own, beyond all the others."""
    low, high = builder.split(boxes, [2, 2], 2)
    width, height = builder.split(high - low, [1, 1], 2)
    beyond = builder.reduce("ReduceMax", followed_by_zeros(builder, builder.reshape(boxes, [-1]), 0, 1)) + 1
    numbers = builder.cast(builder.range(0, builder.dim(boxes, 1)), FLOAT32)
    squares = builder.unsqueeze(numbers * 2 + beyond, [1]) + np.array([0, 0, 1, 1])
    return builder.Where(builder.Equal(width * height, 0), squares, boxes)


def _resizes_no_image(node: Node, survey: Survey) -> bool:
    return len(node.input(0).shape or ()) in (3, 5)


def resize_as_images(node: Node, builder: ControlBuilder) -> Value:
    """Each spatial axis in turn is the height of an image, whose width is all the axes after it."""
    x, sizes = node.input(0), node.optional(3)
    for axis in range(2, x.rank):
        old = builder.dims(x)
        width = builder.product(old[axis + 1 :])
        channels = builder.product(old[1:axis])
        image = builder.reshape(x, [old[0], channels, old[axis], width])
        if sizes is None:
            image = builder.resize(image, scales=[1, 1, node.input(2).load()[axis], 1], **node.attrs)
        else:
            image = builder.resize(image, sizes=[old[0], channels, builder.Gather(sizes, [axis]), width], **node.attrs)
        x = builder.reshape(image, [*old[:axis], builder.dim(image, 2), *old[axis + 1 :]])
    return x


def _lacks_first_state(node: Node, survey: Survey) -> bool:
    return node.optional(_FIRST_HIDDEN) is None and isinstance(node.input(0).dims[1], str)


def give_first_state(node: Node, builder: ControlBuilder) -> list[Value]:
    """Its GRU keeps the zeros of the first run, and then stops on a batch of another size."""
    x, recurrence = node.input(0), node.input(2)
    zeros = builder.full([builder.dim(recurrence, 0), builder.dim(x, 1), builder.dim(recurrence, 2)], 0, x.dtype)
    return again(node, *map(node.optional, range(_FIRST_HIDDEN)), zeros)


def _has_half_weights(node: Node, survey: Survey) -> bool:
    return node.input(1).dtype == FLOAT16


def compute_in_float32(node: Node, builder: ControlBuilder) -> list[Value]:
    """OpenCV widens half tensors, but reads these layers' weights as float32 whatever they are."""
    results = again(node, *(None if value is None else builder.cast(value, FLOAT32) for value in node.inputs))
    return [builder.cast(new, old.dtype) for new, old in zip(results, node.outputs, strict=True)]


WORKAROUNDS = [
    Workaround.lowering(give_first_state, ["GRU"], _lacks_first_state),
    Workaround.lowering(suppress_by_ranks, ["NonMaxSuppression"], _may_keep_scores_below_zero),
    Workaround.lowering(resize_as_images, ["Resize"], _resizes_no_image),
    Workaround.lowering(take_scalar_as_vector, ["IsInf", "IsNaN"], _takes_a_scalar),
    Workaround.lowering(spellings.clip_by_extremes, ["Clip"], _has_crossed_bounds),
    Workaround.lowering(wrap_before_narrowing, ["Cast"], _may_overflow),
    Workaround.lowering(gather_by_natural_indices, ["GatherND"], _has_fixed_depth),
    Workaround.lowering(scatter_into_enough_room, ["ScatterElements"], _may_scatter_more_than_it_holds),
    Workaround.lowering(spellings.gather_from_equal_sizes, ["GatherElements"], spellings.may_gather_from_a_part),
    Workaround.lowering(multiply_matrices, ["MatMul"], _multiplies_a_vector),
    Workaround.lowering(expand_stacked_weights, ["MatMul"], _shares_stacked_weights),
    Workaround.lowering(spellings.spell_out_softplus, ["Softplus"]),
    Workaround.lowering(spellings.spell_out_triangle, ["Trilu"]),
]
_WITH_SCALES = ("BatchNormalization", "GroupNormalization", "InstanceNormalization", "LayerNormalization", "PRelu")
LAST_WORKAROUND = Workaround.insertion(compute_in_float32, _WITH_SCALES, _has_half_weights)
