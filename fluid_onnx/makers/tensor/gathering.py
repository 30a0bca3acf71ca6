"""Operators that pick elements by index or by mask."""

from __future__ import annotations

from fluid import releases
from fluid_onnx.graph.element_types import BOOL, INT32, INT64
from fluid_onnx.graph.opsets import normal_axis
from fluid_onnx.makers.common import as_scalar_of_release
from fluid_onnx.makers.tensor.repeating import broadcast_sizes
from fluid_onnx.ops import Offsets, Operator, Scope, Value, register
from fluid_onnx.variables.needs import HAS_AXES, POSITIVE, Tensors


def as_index(scope: Scope, index: Value) -> Value:
    return index if index.dtype in (INT32, INT64) else scope.cast(index, INT64)


def true_places(scope: Scope, x: Value) -> Value:
    """The coordinates of the elements that are not zero, a row for each axis."""
    return scope.NonZero(scope.cast(x, BOOL))


@register("gather", ignores={"overwrite"}, offsets=Offsets.ALWAYS_AFTER_FLUID)  # only the gradient uses it
def gather_op(operator: Operator, scope: Scope) -> Value:
    x, index = scope.inputs(operator, "X", "Index")
    index = scope.squeeze(index, [1]) if index.rank == 2 else index
    axis = scope.axis(scope.size(operator, "axis", "Axis"), x.rank)
    return scope.Gather(x, as_index(scope, index), axis=normal_axis(axis, x.rank))


@register("index_select", offsets=Offsets.ALWAYS)
def index_select_op(operator: Operator, scope: Scope) -> Value:
    x, index = scope.inputs(operator, "X", "Index")
    return scope.Gather(x, as_index(scope, scope.reshape(index, [-1])), axis=normal_axis(operator.attr("dim"), x.rank))


@register("gather_nd", offsets=Offsets.ALWAYS, needs={"Index": HAS_AXES})
def gather_nd_op(operator: Operator, scope: Scope) -> Value:
    x, index = scope.inputs(operator, "X", "Index")
    if index.dims[-1] == 0:
        return scope.expand(x, scope.dims(index)[:-1] + scope.dims(x))
    if index.dims[-1] == 1:
        picked = scope.Gather(x, scope.squeeze(index, [-1]))
    else:
        picked = scope.GatherND(x, scope.cast(index, INT64))
    if picked.shape is None:  # the run decides how many axes each index takes
        picked.possible = tuple(index.dims[:-1] + x.dims[taken:] for taken in range(1, x.rank + 1))
    return as_scalar_of_release(operator, scope, picked)


@register("take_along_axis", offsets=Offsets.NEVER)
def take_along_axis_op(operator: Operator, scope: Scope) -> Value:
    x, index = scope.inputs(operator, "Input", "Index")
    if x.rank == 0:
        return x
    axis = normal_axis(operator.attr("Axis"), x.rank)
    if not is_placed_flat(scope, x, index, axis):
        return scope.GatherElements(x, index, axis=axis)
    picked = scope.GatherElements(around_axis(scope, x, axis), around_axis(scope, index, axis), axis=1)
    return scope.reshape(picked, scope.dims(index))


def is_placed_flat(scope: Scope, x: Value, index: Value, axis: int) -> bool:
    """Whether it shows that earlier releases see all the axes before `axis` as one, and all those after it too."""
    Tensors(rank=x.rank).check("Index", index)
    merged = [*range(1, axis), *range(axis + 2, x.rank)]
    if all(x.dims[other] == index.dims[other] for other in merged):
        return False
    return not scope.follows(releases.ALONG_AXIS_BY_COORDINATES)


def around_axis(scope: Scope, x: Value, axis: int) -> Value:
    """With three axes: all those before `axis`, that one, and all those after it."""
    sizes = scope.dims(x)
    return scope.reshape(x, [scope.product(sizes[:axis]), sizes[axis], scope.product(sizes[axis + 1 :])])


@register("index_sample", offsets=Offsets.ALWAYS.of("Index"))
def index_sample_op(operator: Operator, scope: Scope) -> Value:
    return scope.GatherElements(*scope.inputs(operator, "X", "Index"), axis=1)


@register("multiplex", offsets=Offsets.NEVER)
def multiplex_op(operator: Operator, scope: Scope) -> Value:
    choices, index = scope.some_inputs(operator, "X"), scope.reshape(scope.input(operator, "Ids"), [-1])
    pairs = scope.stack([scope.cast(index, INT64), scope.range(0, scope.dim(index, 0))], 1)
    return scope.GatherND(scope.stack(choices, 0), pairs)


@register("where_index")
def where_index_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "Condition")
    if x.rank == 0:
        return scope.full([scope.cast(scope.cast(x, BOOL), INT64), 0], 0, INT64)
    return scope.transpose(true_places(scope, x), [1, 0])


@register("masked_select")
def masked_select_op(operator: Operator, scope: Scope) -> Value:
    both = scope.inputs(operator, "X", "Mask")
    x, mask = (scope.reshape(scope.expand(value, broadcast_sizes(scope, both)), [-1]) for value in both)
    return scope.Gather(x, scope.squeeze(true_places(scope, mask), [0]))


@register("shard_index", needs={"nshards": POSITIVE})
def shard_index_op(operator: Operator, scope: Scope) -> Value:
    x, size = scope.input(operator, "X"), -(-operator.attr("index_num") // operator.attr("nshards"))
    return scope.Where(scope.Equal(x / size, operator.attr("shard_id")), x % size, operator.attr("ignore_value"))
