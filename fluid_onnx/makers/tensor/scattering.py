"""Operators that write elements by index or by mask."""

from __future__ import annotations

from fluid import releases
from fluid_onnx.graph.element_types import BOOL, FLOAT16, FLOAT32, INT64, is_signed_integer
from fluid_onnx.graph.opsets import normal_axis
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.makers.tensor.gathering import around_axis, is_placed_flat, true_places
from fluid_onnx.makers.tensor.repeating import broadcast_sizes
from fluid_onnx.ops import Offsets, Operator, Scope, UnsupportedError, Value, register
from fluid_onnx.variables.needs import HAS_AXES, Tensors

ADDING_LIMIT = "adding needs opset 16"


def reduce_into(scope: Scope, x: Value, index: Value, updates: Value, axis: int, reduction: str) -> Value:
    dtype = FLOAT32 if x.dtype == FLOAT16 and scope.avoids(Quirk.NO_FLOAT16_SCATTER_REDUCTION) else x.dtype
    result = scope.ScatterElements(
        scope.cast(x, dtype), index, scope.cast(updates, dtype), axis=axis, reduction=reduction
    )
    return scope.cast(result, x.dtype)


def add_along(scope: Scope, x: Value, index: Value, updates: Value, axis: int = 0) -> Value:
    """Add slices at the places in a vector. Not by ScatterND, in which threads may race on a repeated place."""
    places = scope.unsqueeze(index, range(1, x.rank - axis))
    return reduce_into(scope, x, scope.expand(places, scope.dims(updates)), updates, axis, "add")


def add_at(scope: Scope, x: Value, coordinates: list[Value], updates: Value) -> Value:
    """Add at coordinates of the leading axes. They all have one shape, with which that of `updates` begins."""
    sizes, depth = scope.dims(x), len(coordinates)
    flat = coordinates[0]
    for coordinate, size in zip(coordinates[1:], sizes[1:], strict=False):
        flat = flat * scope.scalar(size) + coordinate % scope.scalar(scope.maximum(size, 1))
    count = scope.numel(flat)
    rows = scope.reshape(x, [scope.product(sizes[:depth]), *sizes[depth:]])
    added = add_along(scope, rows, scope.reshape(flat, [count]), scope.reshape(updates, [count, *sizes[depth:]]))
    return scope.reshape(added, sizes)


@register("scatter", limits=ADDING_LIMIT, offsets=Offsets.AFTER_FLUID)
def scatter_op(operator: Operator, scope: Scope) -> Value:
    x, index, updates = scope.inputs(operator, "X", "Ids", "Updates")
    updates = scope.unsqueeze(updates, range(x.rank - updates.rank))
    index = scope.cast(scope.reshape(index, [scope.numel(index)]), INT64)
    updates = scope.slice(updates, [0], [0], [scope.dim(index, 0)])  # it may have rows to spare
    if operator.attr("overwrite"):
        return scope.ScatterND(x, scope.unsqueeze(index, [1]), updates)
    cleared = scope.ScatterND(x, scope.unsqueeze(index, [1]), scope.full(scope.dims(updates), 0, x.dtype))
    return add_along(scope, cleared, index, updates)


@register("scatter_nd_add", opset=16, needs={"Index": HAS_AXES})
def scatter_nd_add_op(operator: Operator, scope: Scope) -> Value:
    x, index, updates = scope.inputs(operator, "X", "Index", "Updates")
    depth = index.dims[-1]
    if not isinstance(depth, int):
        depth = x.rank + index.rank - 1 - updates.rank
    if not 0 <= depth <= x.rank:
        raise UnsupportedError(f"its indices have {depth} coordinates, but its input has rank {x.rank}")
    if depth == 0:
        return x + scope.reduce("ReduceSum", updates, range(index.rank - 1))
    index = scope.cast(index, INT64)
    return add_at(scope, x, [scope.Gather(index, axis, axis=-1) for axis in range(depth)], updates)


@register("index_add", opset=16)
def index_add_op(operator: Operator, scope: Scope) -> Value:
    x, index, updates = scope.inputs(operator, "X", "Index", "AddValue")
    return add_along(scope, x, index, updates, normal_axis(operator.attr("axis"), x.rank))


def coordinates_of(scope: Scope, indices: list[Value]) -> list[Value]:
    """Advanced indices as int64 tensors of one shape. A mask gives one for each of its axes."""
    coordinates: list[Value] = []
    for index in indices:
        if index.dtype == BOOL:
            coordinates += [scope.Gather(true_places(scope, index), axis) for axis in range(index.rank)]
        else:
            coordinates.append(scope.cast(index, INT64))
    sizes = broadcast_sizes(scope, coordinates)
    return [scope.expand(coordinate, sizes) for coordinate in coordinates]


def put_at(scope: Scope, x: Value, indices: list[Value], value: Value, *, accumulate: bool = False) -> Value:
    """`x[indices] = value`, or `+=`, with advanced indices for the leading axes."""
    value, mask = scope.cast(value, x.dtype), indices[0]
    if len(indices) == 1 and mask.dtype == BOOL and value.size == 1:
        value = scope.scalar(value)
        return scope.Where(scope.unsqueeze(mask, range(mask.rank, x.rank)), x + value if accumulate else value, x)
    coordinates = coordinates_of(scope, indices)
    sizes = scope.dims(coordinates[0]) + scope.dims(x)[len(coordinates) :]
    updates = scope.expand(scope.squeeze(value, range(value.rank - len(sizes))), sizes)
    if accumulate:
        return add_at(scope, x, coordinates, updates)
    return scope.ScatterND(x, scope.stack(coordinates, -1), updates)


@register("index_put", limits=ADDING_LIMIT)
def index_put_op(operator: Operator, scope: Scope) -> Value:
    x, value = scope.inputs(operator, "x", "value")
    return put_at(scope, x, scope.some_inputs(operator, "indices"), value, accumulate=operator.attr("accumulate"))


_REDUCTIONS = {"add": "add", "mean": "add", "mul": "mul", "multiply": "mul", "amax": "max", "amin": "min"}


@register(
    "put_along_axis", limits="add, mean and mul need opset 16; amax and amin need opset 18", needs={"Input": HAS_AXES}
)
def put_along_axis_op(operator: Operator, scope: Scope) -> Value:
    x, index, value = scope.inputs(operator, "Input", "Index", "Value")
    axis, value = normal_axis(operator.attr("Axis"), x.rank), scope.cast(value, x.dtype)
    how, includes_self = operator.attr("Reduce"), operator.attr("Include_self")
    Tensors(rank=x.rank).check("Index", index)
    if not any(is_placed_flat(scope, tensor, index, axis) for tensor in (x, value) if tensor.rank == index.rank):
        return _put_along(scope, x, index, value, axis, how, includes_self)
    flat_x, flat_index, flat_value = (around_axis(scope, tensor, axis) for tensor in (x, index, value))
    return scope.reshape(_put_along(scope, flat_x, flat_index, flat_value, 1, how, includes_self), scope.dims(x))


def _put_along(scope: Scope, x: Value, index: Value, value: Value, axis: int, how: str, includes_self: bool) -> Value:
    sizes = scope.dims(index)
    if value.dims != index.dims:  # it may be larger
        value = scope.slice(value, range(value.rank), [0] * value.rank, sizes[: value.rank])
    if how == "assign":
        return scope.ScatterElements(x, index, value, axis=axis)
    if how not in _REDUCTIONS:
        raise UnsupportedError(f"the reduction '{how}' is unknown")
    reduction = _REDUCTIONS[how]
    if reduction in ("max", "min"):
        scope.require_opset(18, f"the reduction '{how}'")
    if not includes_self:
        first = value if reduction in ("max", "min") else scope.full(sizes, int(reduction == "mul"), x.dtype)
        x = scope.ScatterElements(x, index, first, axis=axis)
    result = reduce_into(scope, x, index, value, axis, reduction)
    if how != "mean":
        return result
    start, ones = scope.full(scope.dims(x), int(includes_self), INT64), scope.full(sizes, 1, INT64)
    counts = scope.cast(scope.maximum(reduce_into(scope, start, index, ones, axis, "add"), 1), x.dtype)
    if not is_signed_integer(x.dtype) or not scope.follows(releases.INTEGER_MEAN_IS_FLOORED):
        return result / counts
    truncated = result / counts
    return truncated - scope.cast(truncated * counts > result, x.dtype)
