"""Message passing, as in paddle.geometric."""

from __future__ import annotations

from fluid_onnx.graph.element_types import INT64
from fluid_onnx.makers.sequence.offsets import column, counted, integers, longest_of
from fluid_onnx.makers.tensor.scattering import add_along, reduce_into
from fluid_onnx.ops import Operator, Scope, Size, UnsupportedError, Value, register

_LIMITS = "MAX and MIN need opset 18"


def _gathered(scope: Scope, messages: Value, targets: Value, count: Size, how: str) -> Value:
    """Combine the rows that have one target. A row of the result that none is for is 0."""
    zeros = scope.full([count, *scope.dims(messages)[1:]], 0, messages.dtype)
    if how in ("MAX", "MIN"):
        scope.require_opset(18, f"the reduction '{how}'")
        places = scope.expand(column(scope, targets, messages.rank), scope.dims(messages))
        first = scope.ScatterElements(zeros, places, messages)
        return reduce_into(scope, first, places, messages, 0, how.lower())
    if how not in ("SUM", "MEAN"):
        raise UnsupportedError(f"the reduction '{how}' is unknown")
    total = add_along(scope, zeros, targets, messages)
    if how == "SUM":
        return total
    counts = add_along(scope, scope.full([count], 0, INT64), targets, scope.full(scope.dims(targets), 1, INT64))
    return total / column(scope, scope.cast(scope.maximum(counts, 1), total.dtype), total.rank)


def _rows(operator: Operator, scope: Scope, slot: str, index_slot: str) -> Value:
    return scope.Gather(scope.input(operator, slot), integers(scope, scope.input(operator, index_slot)))


def _message(operator: Operator, scope: Scope, x: Value, y: Value) -> Value:
    """The rows broadcast with each other."""
    x, y = (scope.unsqueeze(each, range(1, 1 + max(x.rank, y.rank) - each.rank)) for each in (x, y))
    how = operator.attr("message_op")
    if how not in ("ADD", "MUL"):
        raise UnsupportedError(f"the message_op '{how}' is unknown")
    return x + y if how == "ADD" else x * y


@register("segment_pool", opset=16, limits=_LIMITS)
def segment_pool_op(operator: Operator, scope: Scope) -> Value:
    x, ids = scope.input(operator, "X"), integers(scope, scope.input(operator, "SegmentIds"))
    return _gathered(scope, x, ids, longest_of(scope, ids + 1), operator.attr("pooltype"))


@register("graph_send_recv", "graph_send_ue_recv", opset=16, limits=_LIMITS)
def graph_send_recv_op(operator: Operator, scope: Scope) -> Value:
    messages, edges = _rows(operator, scope, "X", "Src_index"), scope.optional(operator, "Y")
    if edges is not None:
        messages = _message(operator, scope, messages, edges)
    asked, nodes = scope.size(operator, "out_size", "Out_size"), scope.dim(scope.input(operator, "X"), 0)
    count = counted(scope, scope.Where(scope.vector([asked]) > 0, scope.vector([asked]), scope.vector([nodes])))
    targets = integers(scope, scope.input(operator, "Dst_index"))
    return _gathered(scope, messages, targets, count, operator.attr("reduce_op"))


@register("graph_send_uv")
def graph_send_uv_op(operator: Operator, scope: Scope) -> Value:
    return _message(operator, scope, _rows(operator, scope, "x", "src_index"), _rows(operator, scope, "y", "dst_index"))
