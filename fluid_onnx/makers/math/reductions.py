"""Sums, extremes and norms over axes."""

from __future__ import annotations

import math
from collections.abc import Callable

from fluid import releases
from fluid_onnx.graph.element_types import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, is_float, is_integer
from fluid_onnx.graph.opsets import normal_axis
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.makers.common import BY_FORMULA, as_scalar_of_release, register_each
from fluid_onnx.makers.guarantees import is_never_negative, may_be_empty
from fluid_onnx.makers.math.cumulative import accumulate
from fluid_onnx.makers.math.logic import all_of, any_of, is_whole
from fluid_onnx.ops import Maker, Offsets, Operator, Scope, Size, UnsupportedError, Value, register
from fluid_onnx.variables.needs import HAS_AXES, Tensors

Reduction = Callable[[Scope, Value, list[int], bool], Value]


def axes_of(operator: Operator, scope: Scope, x: Value, name: str = "dim") -> list[int]:
    """The axes to reduce, in order. None named means all."""
    axes = scope.size_list(operator, name, "AxisTensor", "AxisTensorList")
    if operator.attr("reduce_all", False) or not axes or x.rank == 0:
        return list(range(x.rank))
    return sorted({normal_axis(scope.axis(axis, x.rank), x.rank) for axis in axes})


def _node(op_type: str) -> Reduction:
    return lambda scope, x, axes, keep: scope.reduce(op_type, x, axes, keep)


def _is_widened(x: Value) -> bool:
    """Whether these integers come from a narrower type, so that a total of them stays far from the limits."""
    cast = x.made_by("Cast")
    return cast is not None and not is_float(cast.input(0).dtype) and cast.input(0).dtype.itemsize < x.dtype.itemsize


def _last_of_running(
    scope: Scope, x: Value, axes: list[int], keep: bool, run: Callable[[Value, int], Value], neutral: int
) -> Value:
    for axis in reversed(axes):
        if not isinstance(x.dims[axis], int) or x.dims[axis] == 0:
            x = scope.pad(x, [int(other == axis) for other in range(x.rank)], [0] * x.rank, neutral)
        x = scope.Gather(run(x, axis), [-1] if keep else -1, axis=axis)
    return x


def _count(scope: Scope, x: Value, axes: list[int]) -> Size:
    return scope.product([scope.dim(x, axis) for axis in axes])


def _unless_empty(scope: Scope, result: Value, x: Value, axes: list[int], answer: float) -> Value:
    """A reduction's result, but `answer` where there was nothing to reduce."""
    if not any(may_be_empty(scope, x, axis) for axis in axes):
        return result
    return scope.Where(scope.scalar(_count(scope, x, axes)) > 0, result, answer)


def _padded(scope: Scope, op_type: str, x: Value, axes: list[int], keep: bool, neutral: int) -> Value:
    """An axis that the data may leave empty gets a neutral element, for a runtime that needs one."""
    if not scope.avoids(Quirk.CANNOT_REDUCE_NOTHING):
        return scope.reduce(op_type, x, axes, keep)
    is_counted = [scope.may_be_empty([dim]) if isinstance(dim, str) else dim == 0 for dim in x.dims]
    spare = [int(axis in axes and is_counted[axis]) for axis in range(x.rank)]
    return scope.reduce(op_type, scope.pad(x, [0] * x.rank, spare, neutral) if any(spare) else x, axes, keep)


def total(scope: Scope, x: Value, axes: list[int], keep: bool = False) -> Value:
    """A sum in which integers wrap around."""
    if is_float(x.dtype) or x.is_const or _is_widened(x) or not scope.avoids(Quirk.ROUNDS_INTEGER_SUMS):
        return _padded(scope, "ReduceSum", x, axes, keep, 0)
    if x.dtype == INT64:
        return _last_of_running(scope, x, axes, keep, scope.CumSum, 0)
    return scope.cast(_padded(scope, "ReduceSum", scope.cast(x, INT64), axes, keep, 0), x.dtype)


def _product(scope: Scope, x: Value, axes: list[int], keep: bool) -> Value:
    if x.sizes is not None and x.rank == 1:
        count = scope.product(x.sizes)
        return scope.cast(scope.vector([count]) if keep else scope.scalar(count), x.dtype)
    if x.dtype == bool:
        return all_of(scope, x, axes, keep)
    if (not is_float(x.dtype) or x.dtype == FLOAT64) and scope.avoids(Quirk.MULTIPLIES_ONLY_FLOAT32):
        return _last_of_running(scope, x, axes, keep, lambda x, axis: accumulate(scope, x, axis, scope.Mul), 1)
    return _padded(scope, "ReduceProd", x, axes, keep, 1)


def _mean(scope: Scope, x: Value, axes: list[int], keep: bool) -> Value:
    if is_float(x.dtype) and not any(may_be_empty(scope, x, axis) for axis in axes):
        return scope.reduce("ReduceMean", x, axes, keep)
    is_exact = x.dtype == FLOAT64 or (is_integer(x.dtype) and not scope.follows(releases.INTEGER_MEANS_IN_FLOATS))
    terms = x if is_exact else scope.cast(x, FLOAT32)
    count = scope.scalar(_count(scope, x, axes), terms.dtype)  # the mean of nothing is NaN, not ReduceMean's 0
    return scope.cast(total(scope, terms, axes, keep) / count, x.dtype)


def _extreme(op_type: str) -> Reduction:
    def reduction(scope: Scope, x: Value, axes: list[int], keep: bool) -> Value:
        result = scope.reduce(op_type, x, axes, keep)
        # In earlier releases a NaN's place decides whether it is kept, so there is no answer to match.
        if not is_float(x.dtype) or is_whole(x) or scope.program.latest_release < releases.REDUCTIONS_SPREAD_NAN.since:
            return result
        # Runtimes may skip a NaN. A mean of magnitudes is NaN just where one of them is.
        witness = scope.reduce("ReduceMean", x if is_never_negative(scope, x) else scope.Abs(x), axes, keep)
        return scope.Where(witness > -1, result, witness)

    return reduction


def _reducing(reduction: Reduction) -> Maker:
    def maker(operator: Operator, scope: Scope) -> Value:
        x = scope.input(operator, "X")
        dtype = scope.dtype(operator, "out_dtype", unset=x.dtype)
        if reduction is total and not is_float(x.dtype) and scope.declared(operator, "Out").dtype == INT64:
            dtype = INT64  # later releases widen small integers
        keep = operator.attr("keep_dim") or operator.attr("keepdim", False)
        result = reduction(scope, scope.cast(x, dtype), axes_of(operator, scope, x), keep)
        return as_scalar_of_release(operator, scope, result)

    return maker


register_each(
    {
        "reduce_sum": total,
        "reduce_mean": _mean,
        "reduce_prod": _product,
        "reduce_all": all_of,
        "reduce_any": any_of,
        "reduce_max": _extreme("ReduceMax"),
        "reduce_min": _extreme("ReduceMin"),
        "reduce_amax": _extreme("ReduceMax"),
        "reduce_amin": _extreme("ReduceMin"),
        "frobenius_norm": _node("ReduceL2"),
    },
    _reducing,
    ignores={"in_dtype"},
    offsets=Offsets.ONLY_IN_FLUID,
)


def _over_everything(reduction: Reduction) -> Maker:
    def maker(operator: Operator, scope: Scope) -> Value:
        x = scope.input(operator, "X")
        return as_scalar_of_release(operator, scope, reduction(scope, x, list(range(x.rank)), False))

    return maker


register_each(
    {"mean": _mean, "l1_norm": _node("ReduceL1"), "squared_l2_norm": _node("ReduceSumSquare")}, _over_everything
)


@register("nansum")
def nansum_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    dtype = scope.dtype(operator, unset=INT64 if x.dtype in (BOOL, INT32) else x.dtype)
    known = scope.Where(scope.IsNaN(x), 0, x) if is_float(x.dtype) else x
    terms = scope.cast(known, FLOAT32 if x.dtype == FLOAT16 else dtype)
    return scope.cast(total(scope, terms, axes_of(operator, scope, x, "axis"), operator.attr("keepdim")), dtype)


@register("var", "std", ignores={"unbiased"})  # `correction` says the same
def var_op(operator: Operator, scope: Scope) -> Value:
    given = scope.input(operator, "X")
    x = scope.cast(given, FLOAT32) if given.dtype == FLOAT16 else given
    axes = axes_of(operator, scope, x, "axis")
    deviations = x - _mean(scope, x, axes, True)
    squares = total(scope, deviations * deviations, axes, operator.attr("keepdim"))
    freedom = scope.scalar(_count(scope, x, axes), x.dtype) - operator.attr("correction")
    variance = _unless_empty(scope, squares / scope.Where(freedom < 0, math.inf, freedom), x, axes, math.nan)
    return scope.cast(scope.Sqrt(variance) if operator.type == "std" else variance, given.dtype)


@register("reduce_as")
def reduce_as_op(operator: Operator, scope: Scope) -> Value:
    x, like = scope.inputs(operator, "X", "Target")
    if x.dtype in (BOOL, INT32) and x.dims != like.dims:  # as in any sum; with nothing to add, Paddle copies
        fixed = [(old, new) for old, new in zip(x.dims, like.dims, strict=False) if {type(old), type(new)} == {int}]
        if x.rank == like.rank and all(old == new for old, new in fixed):
            raise UnsupportedError("the type of its result depends on dynamic sizes. Fix them with --input_shape")
        x = scope.cast(x, INT64)
    return summed_to(scope, x, like)


def summed_to(scope: Scope, x: Value, like: Value) -> Value:
    """Add up the axes along which `like` would be broadcast to the shape of `x`."""
    Tensors(least_rank=like.rank).check("X", x)
    if x.rank > like.rank:
        x = total(scope, x, list(range(x.rank - like.rank)))
    if ones := [axis for axis, dim in enumerate(like.dims) if dim == 1 != x.dims[axis]]:
        x = total(scope, x, ones, True)
    for axis, dim in enumerate(like.dims):
        if isinstance(dim, str) and dim != x.dims[axis]:
            # The run decides whether this axis is summed. Put the sum in front, and take it or the rest.
            size = scope.dim(like, axis)
            start = scope.cast(~scope.Equal(size, 1), INT64)
            x = scope.slice(scope.concat([total(scope, x, [axis], True), x], axis), [axis], [start], [start + size])
    return scope.assume(x, like.dims)


@register("logsumexp", offsets=Offsets.NEVER)
def logsumexp_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    axes, keep = axes_of(operator, scope, x, "axis"), operator.attr("keepdim")
    # Spelt as Paddle does, since an infinite largest term gives NaN this way, and not by ReduceLogSumExp.
    largest = scope.reduce("ReduceMax", x, axes, True)
    result = scope.Log(scope.reduce("ReduceSum", scope.Exp(x - largest), axes, True)) + largest
    result = _unless_empty(scope, scope.squeeze(result, [] if keep else axes), x, axes, -math.inf)
    return as_scalar_of_release(operator, scope, result)


def _norm(scope: Scope, x: Value, order: float, axes: list[int] | None, keep: bool = False) -> Value:
    if order in (1, 2):
        return scope.reduce(f"ReduceL{order:.0f}", x, axes, keep)
    if order == 0:
        return scope.reduce("ReduceSum", scope.cast(~scope.Equal(x, 0), x.dtype), axes, keep)
    if math.isinf(order):
        result = scope.reduce("ReduceMax" if order > 0 else "ReduceMin", scope.Abs(x), axes, keep)
    else:
        result = scope.Pow(scope.reduce("ReduceSum", scope.Pow(scope.Abs(x), order), axes, keep), 1 / order)
    return _unless_empty(scope, result, x, list(range(x.rank)) if axes is None or not x.rank else axes, 0)


@register("p_norm", ignores={"epsilon"}, offsets=Offsets.NEVER)  # only the gradient uses it
def p_norm_op(operator: Operator, scope: Scope) -> Value:
    x, axis = scope.input(operator, "X"), operator.attr("axis")
    axes = None if operator.attr("asvector") else [axis]
    result = _norm(scope, x, operator.attr("porder"), axes, operator.attr("keepdim"))
    return as_scalar_of_release(operator, scope, result)


@register("dist")
def dist_op(operator: Operator, scope: Scope) -> Value:
    x, y = scope.inputs(operator, "X", "Y")
    return as_scalar_of_release(operator, scope, _norm(scope, x - y, operator.attr("p"), None))


@register("norm", offsets=Offsets.NEVER)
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
    if x.dims[axis] == 0:
        raise UnsupportedError("its axis is empty, so no place holds an extreme")
    if x.dtype == INT64:  # older runtimes have no kernel for it, and no other type holds it
        x, extreme = scope.cast(scope.Equal(x, scope.reduce(f"Reduce{extreme}", x, [axis], True)), INT32), "Max"
    return scope.node(f"Arg{extreme}", [x], axis=axis, keepdims=int(keep))[0]


def _place_of_extreme(extreme: str) -> Maker:
    def maker(operator: Operator, scope: Scope) -> Value:
        x, axis, keep = scope.input(operator, "X"), scope.size(operator, "axis"), operator.attr("keepdims")
        if operator.attr("flatten") or x.rank <= 1:
            place = _place_of(scope, extreme, scope.reshape(x, [-1]), 0, False)
            place = scope.reshape(place, [1] * len(scope.declared(operator, "Out").shape or ()))  # releases differ
        else:
            place = _place_of(scope, extreme, x, normal_axis(scope.axis(axis, x.rank), x.rank), keep)
        return scope.cast(place, scope.dtype(operator, unset=INT64))

    return maker


register_each({"arg_max": "Max", "arg_min": "Min"}, _place_of_extreme, offsets=Offsets.NEVER)


@register("max_with_index", "min_with_index", limits=BY_FORMULA, needs={"X": HAS_AXES})
def max_with_index_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, axis, keep = scope.input(operator, "X"), scope.size(operator, "dim"), operator.attr("keepdim")
    axis = normal_axis(scope.axis(axis, x.rank), x.rank)
    places = _place_of(scope, "Max" if operator.type == "max_with_index" else "Min", x, axis, True)
    results = {"Values": scope.GatherElements(x, places, axis=axis), "Indices": places}
    return {slot: scope.squeeze(result, [] if keep else [axis]) for slot, result in results.items()}
