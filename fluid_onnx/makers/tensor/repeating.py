"""Operators that repeat a tensor's elements, or put them in another order."""

from __future__ import annotations

from fluid_onnx.graph.element_types import INT64
from fluid_onnx.graph.opsets import TO_END, normal_axis
from fluid_onnx.ops import Offsets, Operator, Scope, Size, UnsupportedError, Value, register
from fluid_onnx.variables.needs import HAS_AXES, Tensors


@register("expand_v2")
def expand_v2_op(operator: Operator, scope: Scope) -> Value:
    x, sizes = scope.input(operator, "X"), scope.size_list(operator, "shape", "Shape", "expand_shapes_tensor")
    # -1 keeps a size, as 1 does in ONNX.
    return scope.expand(x, [size if scope.is_natural(size) else _absolute(scope, size) for size in sizes])


def _absolute(scope: Scope, size: Size) -> Size:
    return scope.Abs(size) if isinstance(size, Value) else abs(size)


@register("expand_as_v2", offsets=Offsets.NEVER)
def expand_as_v2_op(operator: Operator, scope: Scope) -> Value:
    x, like, sizes = scope.input(operator, "X"), scope.optional(operator, "Y"), operator.attr("target_shape")
    like = scope.optional(operator, "target_tensor") if like is None else like
    return scope.expand(x, [abs(size) for size in sizes] if like is None else scope.dims(like))


def _tile(scope: Scope, x: Value, repeats: list[Size]) -> Value:
    x = scope.unsqueeze(x, range(len(repeats) - x.rank))
    repeats = [1] * (x.rank - len(repeats)) + repeats
    if all(1 in (dim, count) for dim, count in zip(x.dims, repeats, strict=True)):
        return scope.expand(x, repeats)
    return scope.Tile(x, scope.vector(repeats))


@register("tile")
def tile_op(operator: Operator, scope: Scope) -> Value:
    repeats = scope.size_list(operator, "repeat_times", "RepeatTimes", "repeat_times_tensor")
    return _tile(scope, scope.input(operator, "X"), repeats)


@register("expand")
def expand_op(operator: Operator, scope: Scope) -> Value:
    repeats = scope.size_list(operator, "expand_times", "ExpandTimes", "expand_times_tensor")
    return _tile(scope, scope.input(operator, "X"), repeats)


@register("expand_as", offsets=Offsets.NEVER)
def expand_as_op(operator: Operator, scope: Scope) -> Value:
    x, like = scope.inputs(operator, "X", "target_tensor")
    Tensors(rank=x.rank).check("target_tensor", like)
    if 0 in x.dims:
        raise UnsupportedError("its input is empty, so no number of copies gives the target's shape")
    return _tile(scope, x, [new // old for new, old in zip(scope.dims(like), scope.dims(x), strict=True)])


def broadcast_sizes(scope: Scope, values: list[Value], skipped: int = 0) -> list[Size]:
    """The sizes that the values broadcast to, without the last `skipped` axes."""
    sizes: list[Size] = []
    for axis in range(-max(value.rank for value in values), -skipped):
        found = dict.fromkeys(scope.dim(value, axis) for value in values if value.rank >= -axis)
        fixed: list[Size] = [size for size in found if isinstance(size, int) and size != 1]
        size, *others = fixed[:1] or [size for size in found if isinstance(size, Value)] or [1]
        for other in others:
            size = scope.Where(scope.Equal(size, 1), other, size)
        sizes.append(size)
    return sizes


@register("broadcast_tensors")
def broadcast_tensors_op(operator: Operator, scope: Scope) -> list[Value]:
    values = scope.some_inputs(operator, "X")
    return [scope.expand(value, broadcast_sizes(scope, values)) for value in values]


@register("meshgrid", offsets=Offsets.NEVER)
def meshgrid_op(operator: Operator, scope: Scope) -> list[Value]:
    lines = [scope.reshape(x, [-1]) for x in scope.some_inputs(operator, "X")]
    sizes, axes = [scope.dim(line, 0) for line in lines], set(range(len(lines)))
    return [scope.expand(scope.unsqueeze(line, list(axes - {axis})), sizes) for axis, line in enumerate(lines)]


@register("flip", "reverse", offsets={"reverse": Offsets.NEVER})
def flip_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    axes = scope.size_list(operator, "dims" if "dims" in operator.attrs else "axis")
    return scope.flip(x, sorted({normal_axis(scope.axis(axis, x.rank), x.rank) for axis in axes})) if x.rank else x


@register("roll")
def roll_op(operator: Operator, scope: Scope) -> Value:
    x, shifts = scope.input(operator, "X"), scope.size_list(operator, "shifts", "ShiftsTensor")
    axes = operator.attr("axis") or operator.attr("dims")
    rolled = x if axes else scope.reshape(x, [-1])
    for axis, shift in zip(axes or [0], shifts, strict=False):
        sizes = scope.dims(rolled)
        cut = -shift % scope.maximum(scope.dim(rolled, axis), 1)
        parts = [scope.slice(rolled, [axis], [cut], [TO_END]), scope.slice(rolled, [axis], [0], [cut])]
        rolled = scope.concat(parts, axis)
        scope.assume(rolled, sizes)
    return scope.reshape(rolled, scope.dims(x))


@register("repeat_interleave", ignores={"output_size"}, needs={"X": HAS_AXES})
def repeat_interleave_op(operator: Operator, scope: Scope) -> Value:
    x, counts = scope.input(operator, "X"), scope.optional(operator, "RepeatsTensor")
    axis, count = normal_axis(operator.attr("dim"), x.rank), scope.size(operator, "Repeats")
    sizes = scope.dims(x)
    if counts is None or counts.size == 1:
        count = count if counts is None else scope.sizes(counts)[0]
        copies = scope.expand(scope.unsqueeze(x, [axis + 1]), [count] + [1] * (x.rank - axis - 1))
        return scope.reshape(copies, [*sizes[:axis], sizes[axis] * count, *sizes[axis + 1 :]])
    counts = scope.expand(scope.cast(counts, INT64), [sizes[axis]])
    most = scope.reduce("ReduceMax", scope.concat([counts, scope.constant([0])], 0))
    is_copy = scope.range(0, most) < scope.unsqueeze(counts, [1])
    return scope.Gather(x, scope.Gather(scope.NonZero(is_copy), 0), axis=axis)
