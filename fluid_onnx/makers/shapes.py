"""Operators that rearrange a tensor's axes, or join and part tensors."""

from __future__ import annotations

from fluid import releases
from fluid_onnx.graph.opsets import TO_END, normal_axis
from fluid_onnx.makers.common import as_scalar_of_release
from fluid_onnx.ops import Operator, Scope, Size, UnsupportedError, Value, register

RANK_FREE = frozenset({"scale", "assign", "cast", "sigmoid", "tanh", "relu", "exp"})


@register("reshape2", "reshape", ignores={"inplace"}, limits="may stop the run where an input of the model is empty")
def reshape2_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    sizes = scope.size_list(operator, "shape", "ShapeTensor", "Shape")
    copies = [
        size == 0 and axis < x.rank and (x.size != 0 or not scope.follows(releases.ZERO_MEANS_EMPTY))
        for axis, size in enumerate(sizes)
    ]
    return scope.reshape(x, [scope.dim(x, axis) if copies[axis] else size for axis, size in enumerate(sizes)])


@register("transpose2", "transpose", ignores={"data_format"})
def transpose2_op(operator: Operator, scope: Scope) -> Value:
    return scope.transpose(scope.input(operator, "X"), operator.attr("axis"))


@register("flatten2", "flatten")
def flatten2_op(operator: Operator, scope: Scope) -> Value:
    return scope.Flatten(scope.input(operator, "X"), axis=operator.attr("axis"))


@register("flatten_contiguous_range")
def flatten_contiguous_range_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    first, last = (normal_axis(operator.attr(name), x.rank) for name in ("start_axis", "stop_axis"))
    dims = scope.dims(x)
    return scope.reshape(x, [*dims[:first], scope.product(dims[first : last + 1]), *dims[last + 1 :]])


def _only_leaves_model(operator: Operator, scope: Scope) -> bool:
    """Whether the result goes to the model's outputs through nothing that needs its rank."""
    reached = set(operator.outputs["Out"])
    for other in scope.program.block.walk():
        if other is not operator and not reached.isdisjoint(other.input_names()):
            if other.type not in RANK_FREE:
                return False
            reached.update(other.output_names())
    return not reached.isdisjoint(scope.program.outputs.values())


def _squeeze_at_run_time(scope: Scope, x: Value, named: set[int]) -> Value:
    shape = scope.Shape(x)
    is_kept = ~scope.Equal(shape, 1) | scope.constant([axis not in named for axis in range(x.rank)])
    kept = scope.Gather(shape, scope.squeeze(scope.NonZero(is_kept), [0]))
    return scope.Reshape(x, kept, allowzero=int(scope.opset >= 14) or None)


@register("squeeze2", "squeeze", limits="a dynamic axis that it names must be 1, unless the result is an output")
def squeeze2_op(operator: Operator, scope: Scope) -> Value:
    x, axes = scope.input(operator, "X"), scope.fixed_list(operator, "axes")
    if x.shape is None and not axes:
        return scope.Squeeze(x)
    if x.rank == 0:
        return x
    named = {normal_axis(axis, x.rank) for axis in axes or range(x.rank)}
    ones = [axis for axis in named if x.dims[axis] == 1]
    dynamic = [axis for axis in named if isinstance(x.dims[axis], str)]
    if dynamic and not scope.follows_declared_ranks:  # Paddle drops those of them that turn out to be 1
        if not axes:
            return scope.Squeeze(x)
        is_indexing = x.made_by("Slice") is not None  # how Paddle spells x[0, ::2]
        if scope.follows(releases.SQUEEZE_SKIPS) and not is_indexing and _only_leaves_model(operator, scope):
            return _squeeze_at_run_time(scope, x, named)
    if dynamic and not axes:
        scope.warn("A squeeze without axes keeps its dynamic axes here, where Paddle drops those that happen to be 1.")
    declared = scope.declared(operator, "Out").shape
    dropped = len(dynamic) if declared is None else x.rank - len(ones) - len(declared)
    if 0 < dropped < len(dynamic):
        raise UnsupportedError("the rank of its result depends on dynamic sizes. Fix them with --input_shape")
    return as_scalar_of_release(operator, scope, scope.squeeze(x, ones + (dynamic if dropped > 0 else [])))


@register("unsqueeze2", "unsqueeze")
def unsqueeze2_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    is_new = [False] * x.rank
    for axis in scope.fixed_list(operator, "axes", "AxesTensorList", "AxesTensor"):  # each counts those before it
        is_new.insert(normal_axis(axis, len(is_new) + 1), True)
    return scope.unsqueeze(x, [axis for axis, new in enumerate(is_new) if new])


@register("concat")
def concat_op(operator: Operator, scope: Scope) -> Value:
    return scope.concat(scope.input_list(operator, "X"), scope.fixed(operator, "axis", "AxisTensor"))


@register("stack")
def stack_op(operator: Operator, scope: Scope) -> Value:
    return scope.stack(scope.input_list(operator, "X"), operator.attr("axis"))


@register("split")
def split_op(operator: Operator, scope: Scope) -> list[Value]:
    x, axis = scope.input(operator, "X"), scope.fixed(operator, "axis", "AxisTensor")
    sections, count = scope.size_list(operator, "sections", "SectionsTensorList"), operator.attr("num")
    whole: Size = scope.dim(x, axis)
    if count > 0 and "SectionsTensorList" not in operator.inputs:
        sections = [whole // len(operator.outputs["Out"])] * len(operator.outputs["Out"])
    rest = whole - sum(size for size in sections if size != -1) if -1 in sections else 0
    return scope.split(x, [rest if size == -1 else size for size in sections], axis)


@register("unbind", "unstack", ignores={"num"})
def unbind_op(operator: Operator, scope: Scope) -> list[Value]:
    x = scope.input(operator, "X")
    axis, count = normal_axis(operator.attr("axis"), x.rank), len(operator.output_names())
    return [as_scalar_of_release(operator, scope, scope.Gather(x, index, axis=axis)) for index in range(count)]


def _columns(operator: Operator, scope: Scope) -> list[Value]:
    start, length = operator.attr("start_index"), operator.attr("length")
    end = TO_END if length < 0 or start < 0 <= start + length else start + length
    return [scope.slice(x, [1], [start], [end]) for x in scope.input_list(operator, "X")]


@register("partial_concat")
def partial_concat_op(operator: Operator, scope: Scope) -> Value:
    return scope.concat(_columns(operator, scope), 1)


@register("partial_sum")
def partial_sum_op(operator: Operator, scope: Scope) -> Value:
    first, *rest = _columns(operator, scope)
    return sum(rest, first)
