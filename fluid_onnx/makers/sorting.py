"""Sorting, and what is found by sorting."""

from __future__ import annotations

from fluid_onnx.graph.opsets import normal_axis
from fluid_onnx.graph.values import INT64
from fluid_onnx.ops import Operator, Scope, Size, Value, register

ORDER_LIMIT = "equal elements keep their order, which Paddle leaves open; where a NaN goes is up to the runtime"


def top(scope: Scope, x: Value, axis: int, count: Size | None = None, *, largest: bool = False) -> list[Value]:
    """The first `count` elements in sorted order, or all of them, and their places."""
    if x.rank == 0:
        return [x, scope.constant(0, INT64)]
    axis = normal_axis(axis, x.rank)
    count = scope.dim(x, axis) if count is None else count
    return scope.node("TopK", [x, scope.vector([count])], 2, axis=axis, largest=int(largest))


def _with_indices(results: list[Value]) -> dict[str, Value]:
    return dict(zip(("Out", "Indices"), results, strict=True))


@register("top_k_v2", "top_k", ignores={"sorted"}, limits=ORDER_LIMIT)
def top_k_v2_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, (count,) = scope.input(operator, "X"), scope.size_list(operator, "k", "K")
    return _with_indices(top(scope, x, operator.attr("axis", -1), count, largest=operator.attr("largest", True)))


@register("argsort", ignores={"stable"}, limits=ORDER_LIMIT)
def argsort_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x = scope.input(operator, "X")
    return _with_indices(top(scope, x, operator.attr("axis"), largest=operator.attr("descending")))


@register("kthvalue", limits=ORDER_LIMIT)
def kthvalue_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, axis, k, keep = scope.input(operator, "X"), operator.attr("axis"), operator.attr("k"), operator.attr("keepdim")
    found = top(scope, x, axis, k)
    return _with_indices(
        [scope.Gather(part, [k - 1] if keep else k - 1, axis=axis) for part in found] if x.rank else found
    )
