"""Sums, extremes and norms over axes."""

from __future__ import annotations

import math
from collections.abc import Callable

from fluid_onnx.graph.opsets import normal_axis
from fluid_onnx.graph.values import FLOAT64, INT32, INT64
from fluid_onnx.makers.common import as_scalar_of_release, register_each
from fluid_onnx.makers.cumulative import accumulate
from fluid_onnx.makers.logic import all_of, any_of
from fluid_onnx.ops import Maker, Operator, Scope, UnsupportedError, Value, register

Reduction = Callable[[Scope, Value, list[int], bool], Value]

NAN_LIMIT = "what a NaN gives is up to the runtime"


def axes_of(operator: Operator, scope: Scope, x: Value, name: str = "dim") -> list[int]:
    """The axes to reduce, in order. None named means all."""
    axes = scope.fixed_list(operator, name, "AxisTensor", "AxisTensorList")
    if operator.attr("reduce_all", False) or not axes or x.rank == 0:
        return list(range(x.rank))
    return sorted({normal_axis(axis, x.rank) for axis in axes})


def _node(op_type: str) -> Reduction:
    return lambda scope, x, axes, keep: scope.reduce(op_type, x, axes, keep)


def _may_be_huge(x: Value) -> bool:
    """Whether a total could pass 2 ** 53, beyond which onnxruntime's reductions round."""
    cast = x.made_by("Cast")
    return x.dtype == INT64 and not x.is_const and not (cast and cast.input(0).dtype.itemsize < INT64.itemsize)


def _last_of_running(
    scope: Scope, x: Value, axes: list[int], keep: bool, run: Callable[[Value, int], Value], neutral: int
) -> Value:
    for axis in reversed(axes):
        if not isinstance(x.dims[axis], int) or x.dims[axis] == 0:
            x = scope.pad(x, [int(other == axis) for other in range(x.rank)], [0] * x.rank, neutral)
        x = scope.Gather(run(x, axis), [-1] if keep else -1, axis=axis)
    return x


def _may_be_empty(scope: Scope, x: Value, axis: int) -> bool:
    dim = x.dims[axis]
    return scope.may_be_empty([dim]) if isinstance(dim, str) else dim == 0


def _total(scope: Scope, op_type: str, x: Value, axes: list[int], keep: bool, neutral: int) -> Value:
    """onnxruntime 1.16 cannot reduce an empty axis, so one that the data may leave empty gets a neutral element."""
    spare = [int(axis in axes and _may_be_empty(scope, x, axis)) for axis in range(x.rank)]
    return scope.reduce(op_type, scope.pad(x, [0] * x.rank, spare, neutral) if any(spare) else x, axes, keep)


def _sum(scope: Scope, x: Value, axes: list[int], keep: bool) -> Value:
    if _may_be_huge(x):
        return _last_of_running(scope, x, axes, keep, scope.CumSum, 0)
    return _total(scope, "ReduceSum", x, axes, keep, 0)


def _product(scope: Scope, x: Value, axes: list[int], keep: bool) -> Value:
    if x.sizes is not None and x.rank == 1:
        count = scope.product(x.sizes)
        return scope.cast(scope.vector([count]) if keep else scope.scalar(count), x.dtype)
    if _may_be_huge(x) or x.dtype == FLOAT64:  # onnxruntime 1.16 has no ReduceProd for the latter
        return _last_of_running(scope, x, axes, keep, lambda x, axis: accumulate(scope, x, axis, scope.Mul), 1)
    return _total(scope, "ReduceProd", x, axes, keep, 1)


def _mean(scope: Scope, x: Value, axes: list[int], keep: bool) -> Value:
    if x.dtype == bool:
        return any_of(scope, x, axes, keep)
    if x.dtype.kind == "f" and any(_may_be_empty(scope, x, axis) for axis in axes):
        count = scope.product([scope.dim(x, axis) for axis in axes])  # the mean of nothing is NaN, not ReduceMean's 0
        return _sum(scope, x, axes, keep) / scope.scalar(count, x.dtype)
    return scope.reduce("ReduceMean", x, axes, keep)


def _reducing(reduction: Reduction) -> Maker:
    def maker(operator: Operator, scope: Scope) -> Value:
        x = scope.input(operator, "X")
        dtype = scope.dtype(operator, "out_dtype", unset=x.dtype)
        if reduction is _sum and x.dtype.kind != "f" and scope.declared(operator, "Out").dtype == INT64:
            dtype = INT64  # later releases widen small integers
        keep = operator.attr("keep_dim") or operator.attr("keepdim", False)
        result = reduction(scope, scope.cast(x, dtype), axes_of(operator, scope, x), keep)
        return as_scalar_of_release(operator, scope, result)

    return maker


register_each(
    {
        "reduce_sum": _sum,
        "reduce_mean": _mean,
        "reduce_prod": _product,
        "reduce_all": all_of,
        "reduce_any": any_of,
        "frobenius_norm": _node("ReduceL2"),
    },
    _reducing,
    ignores={"in_dtype"},
)
register_each(
    {f"reduce_{a}{extreme}": _node(f"Reduce{extreme.title()}") for a in ("", "a") for extreme in ("max", "min")},
    _reducing,
    ignores={"in_dtype"},
    limits=NAN_LIMIT,
)


def _over_everything(op_type: str) -> Maker:
    return lambda operator, scope: as_scalar_of_release(
        operator, scope, scope.reduce(op_type, scope.input(operator, "X"))
    )


register_each({"mean": "ReduceMean", "l1_norm": "ReduceL1", "squared_l2_norm": "ReduceSumSquare"}, _over_everything)


@register("reduce_as", limits="the axes that it sums must have the fixed size 1 in its target")
def reduce_as_op(operator: Operator, scope: Scope) -> Value:
    x, like = scope.inputs(operator, "X", "Target")
    x = _sum(scope, x, list(range(x.rank - like.rank)), False)
    if any(isinstance(new, str) and new != old for old, new in zip(x.dims, like.dims, strict=True)):
        raise UnsupportedError("which axes it sums depends on dynamic sizes. Fix them with --input_shape")
    return _sum(scope, x, [axis for axis, dim in enumerate(like.dims) if dim == 1], True)


@register("logsumexp", limits="gives an infinity where the largest term is one, and Paddle NaN")
def logsumexp_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    result = scope.reduce("ReduceLogSumExp", x, axes_of(operator, scope, x, "axis"), operator.attr("keepdim"))
    return as_scalar_of_release(operator, scope, result)


def _norm(scope: Scope, x: Value, order: float, axes: list[int] | None, keep: bool = False) -> Value:
    if order in (1, 2):
        return scope.reduce(f"ReduceL{order:.0f}", x, axes, keep)
    if order == 0:
        return scope.reduce("ReduceSum", scope.cast(~scope.Equal(x, 0), x.dtype), axes, keep)
    if math.isinf(order):
        return scope.reduce("ReduceMax" if order > 0 else "ReduceMin", scope.Abs(x), axes, keep)
    return scope.Pow(scope.reduce("ReduceSum", scope.Pow(scope.Abs(x), order), axes, keep), 1 / order)


@register("p_norm", ignores={"epsilon"})  # only the gradient uses it
def p_norm_op(operator: Operator, scope: Scope) -> Value:
    x, axis = scope.input(operator, "X"), operator.attr("axis")
    axes = None if operator.attr("asvector") else [axis]
    result = _norm(scope, x, operator.attr("porder"), axes, operator.attr("keepdim"))
    return as_scalar_of_release(operator, scope, result)


@register("dist")
def dist_op(operator: Operator, scope: Scope) -> Value:
    x, y = scope.inputs(operator, "X", "Y")
    return as_scalar_of_release(operator, scope, _norm(scope, x - y, operator.attr("p"), None))


@register("norm")
def norm_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x = scope.input(operator, "X")
    length = scope.Sqrt(scope.reduce("ReduceSum", x * x, [operator.attr("axis")], True) + operator.attr("epsilon"))
    return {"Out": x / length, "Norm": length}


@register("clip_by_norm")
def clip_by_norm_op(operator: Operator, scope: Scope) -> Value:
    x, limit = scope.input(operator, "X"), operator.attr("max_norm")
    return x * (limit / scope.maximum(_norm(scope, x, 2, None), limit))


@register("renorm")
def renorm_op(operator: Operator, scope: Scope) -> Value:
    x, limit = scope.input(operator, "X"), operator.attr("max_norm")
    others = [axis for axis in range(x.rank) if axis != normal_axis(operator.attr("axis"), x.rank)]
    length = _norm(scope, x, operator.attr("p"), others, True)
    return x * scope.Where(length > limit, limit / length, 1)


def _place_of(scope: Scope, extreme: str, x: Value, axis: int, keep: bool) -> Value:
    if x.dtype == INT64:  # older runtimes have no kernel for it, and no other type holds it
        x, extreme = scope.cast(scope.Equal(x, scope.reduce(f"Reduce{extreme}", x, [axis], True)), INT32), "Max"
    return scope.node(f"Arg{extreme}", [x], axis=axis, keepdims=int(keep))[0]


def _place_of_extreme(extreme: str) -> Maker:
    def maker(operator: Operator, scope: Scope) -> Value:
        x, axis, keep = scope.input(operator, "X"), scope.fixed(operator, "axis"), operator.attr("keepdims")
        if operator.attr("flatten") or x.rank <= 1:
            place = _place_of(scope, extreme, scope.reshape(x, [-1]), 0, False)
            place = scope.reshape(place, [1] * len(scope.declared(operator, "Out").shape or ()))  # releases differ
        else:
            place = _place_of(scope, extreme, x, normal_axis(axis, x.rank), keep)
        return scope.cast(place, scope.dtype(operator, unset=INT64))

    return maker


register_each({"arg_max": "Max", "arg_min": "Min"}, _place_of_extreme, limits=NAN_LIMIT)
