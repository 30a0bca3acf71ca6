"""Operators that rearrange a tensor's axes, or join and part tensors."""

from __future__ import annotations

from itertools import combinations

from fluid import releases
from fluid_onnx.graph.opsets import TO_END, normal_axis
from fluid_onnx.graph.values import Shape
from fluid_onnx.makers.common import as_scalar_of_release
from fluid_onnx.ops import Offsets, Operator, Scope, Size, UnsupportedError, Value, register
from fluid_onnx.variables.needs import require_length


@register("reshape2", "reshape", ignores={"inplace"})
def reshape2_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    sizes = scope.size_list(operator, "shape", "ShapeTensor", "Shape")
    copies = [
        size == 0 and axis < x.rank and (x.size != 0 or not scope.follows(releases.ZERO_MEANS_EMPTY))
        for axis, size in enumerate(sizes)
    ]
    return scope.reshape(x, [scope.dim(x, axis) if copies[axis] else size for axis, size in enumerate(sizes)])


@register("transpose2", "transpose", ignores={"data_format"}, offsets=Offsets.NEVER)
def transpose2_op(operator: Operator, scope: Scope) -> Value:
    x, perm = scope.input(operator, "X"), operator.attr("axis")
    if len(perm) != x.rank and x.rank > 0:
        raise UnsupportedError(f"it orders {len(perm)} axes, but its input has {x.rank}")
    return scope.transpose(x, perm)


@register("flatten2", "flatten")
def flatten2_op(operator: Operator, scope: Scope) -> Value:
    return scope.Flatten(scope.input(operator, "X"), axis=operator.attr("axis"))


@register("flatten_contiguous_range")
def flatten_contiguous_range_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    first, last = (normal_axis(operator.attr(name), x.rank) for name in ("start_axis", "stop_axis"))
    dims = scope.dims(x)
    return scope.reshape(x, [*dims[:first], scope.product(dims[first : last + 1]), *dims[last + 1 :]])


@register("squeeze2", "squeeze")
def squeeze2_op(operator: Operator, scope: Scope) -> Value:
    """Paddle drops those of the named axes that turn out to be 1. Naming none means all."""
    x, axes = scope.input(operator, "X"), scope.size_list(operator, "axes")
    if x.shape is None and not axes:
        return scope.Squeeze(x)
    if x.rank == 0:
        return x
    named = sorted({normal_axis(scope.axis(axis, x.rank), x.rank) for axis in axes or range(x.rank)})
    ones = [axis for axis in named if x.dims[axis] == 1]
    dynamic = [axis for axis in named if isinstance(x.dims[axis], str)]
    if dynamic and axes and not scope.follows(releases.SQUEEZE_SKIPS):
        ones, dynamic = ones + dynamic, []
    shapes = _squeezed_shapes(scope, x, ones, dynamic)
    if allowed := scope.ranks.settled.get(operator):
        shapes = [shape for shape in shapes if len(shape) in allowed] or shapes
    kept = x.rank - len(ones)
    if len(shapes) == 1 and len(shapes[0]) in (kept, kept - len(dynamic)):
        dropped = ones if len(shapes[0]) == kept else ones + dynamic
        return as_scalar_of_release(operator, scope, scope.squeeze(x, dropped))
    result = _squeeze_at_run_time(scope, x, named, shapes) if axes or len(shapes) == 1 else scope.Squeeze(x)
    if not all(shapes) and not scope.follows(releases.RANK_0):
        result = scope.Expand(result, [1])
        shapes = [shape for shape in shapes if shape] or [(1,)]
    if len(shapes) == 1:
        return scope.assume(result, shapes[0])
    scope.ranks.offer(operator, scope.graph, result, shapes)
    return result


def _squeezed_shapes(scope: Scope, x: Value, ones: list[int], dynamic: list[int]) -> list[Shape]:
    """The shape for each number of dynamic axes that may go, from all of them down to none."""
    shapes = []
    for count in range(len(dynamic), -1, -1):
        first, *others = (
            tuple(dim for axis, dim in enumerate(x.dims) if axis not in (*ones, *dropped))
            for dropped in combinations(dynamic, count)
        )
        sizes = zip(first, *others, strict=True)
        shapes.append(tuple(each[0] if len(set(each)) == 1 else scope.symbols.counted() for each in sizes))
    return shapes


def _squeeze_at_run_time(scope: Scope, x: Value, named: list[int], shapes: list[Shape]) -> Value:
    shape = scope.Shape(x)
    is_kept = ~scope.Equal(shape, 1) | scope.constant([axis not in named for axis in range(x.rank)])
    kept = scope.Gather(shape, scope.squeeze(scope.NonZero(is_kept), [0]))
    if len(shapes) == 1:
        kept = scope.Reshape(kept, [len(shapes[0])])
    return scope.reshape_literally(x, kept)


@register("unsqueeze2", "unsqueeze")
def unsqueeze2_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    is_new = [False] * x.rank
    for axis in scope.size_list(operator, "axes", "AxesTensorList", "AxesTensor"):  # each counts those before it
        rank = len(is_new) + 1
        is_new.insert(normal_axis(scope.axis(axis, rank), rank), True)
    return scope.unsqueeze(x, [axis for axis, new in enumerate(is_new) if new])


@register("concat", offsets=Offsets.ALWAYS)
def concat_op(operator: Operator, scope: Scope) -> Value:
    parts = scope.some_inputs(operator, "X")
    return scope.concat(parts, scope.axis(scope.size(operator, "axis", "AxisTensor"), parts[0].rank))


@register("stack", offsets=Offsets.ALWAYS)
def stack_op(operator: Operator, scope: Scope) -> Value:
    return scope.stack(scope.some_inputs(operator, "X"), operator.attr("axis"))


@register("split")
def split_op(operator: Operator, scope: Scope) -> list[Value]:
    x = scope.input(operator, "X")
    axis = scope.axis(scope.size(operator, "axis", "AxisTensor"), x.rank)
    sections, count = scope.size_list(operator, "sections", "SectionsTensorList"), operator.attr("num")
    whole: Size = scope.dim(x, axis)
    if count > 0 and "SectionsTensorList" not in operator.inputs:
        sections = [whole // len(operator.output_slot("Out"))] * len(operator.output_slot("Out"))
    require_length("sections", sections, len(operator.output_slot("Out")))
    rest = whole - sum(size for size in sections if size != -1) if -1 in sections else 0
    return scope.split(x, [rest if size == -1 else size for size in sections], axis)


@register("unbind", "unstack", ignores={"num"}, offsets={"unstack": Offsets.NEVER})
def unbind_op(operator: Operator, scope: Scope) -> list[Value]:
    x = scope.input(operator, "X")
    axis, count = normal_axis(operator.attr("axis"), x.rank), len(operator.output_names())
    return [as_scalar_of_release(operator, scope, scope.Gather(x, index, axis=axis)) for index in range(count)]


def _columns(operator: Operator, scope: Scope) -> list[Value]:
    start, length = operator.attr("start_index"), operator.attr("length")
    end = TO_END if length < 0 or start < 0 <= start + length else start + length
    return [scope.slice(x, [1], [start], [end]) for x in scope.some_inputs(operator, "X")]


@register("partial_concat", offsets=Offsets.ALWAYS)
def partial_concat_op(operator: Operator, scope: Scope) -> Value:
    return scope.concat(_columns(operator, scope), 1)


@register("partial_sum", offsets=Offsets.ALWAYS)
def partial_sum_op(operator: Operator, scope: Scope) -> Value:
    first, *rest = _columns(operator, scope)
    return sum(rest, first)
