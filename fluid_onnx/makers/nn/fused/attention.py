"""Attention. Queries, keys and values are [batch, length, heads, width], and scores [batch, heads, queries, keys]."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from fluid_onnx.makers.common import BY_FORMULA
from fluid_onnx.makers.nn.activations import refuse_dropping
from fluid_onnx.makers.nn.fused.fusing import slot_of, with_all_digits
from fluid_onnx.makers.sequence import offsets as seq
from fluid_onnx.ops import Operator, Scope, Size, Tensors, UnsupportedError, Value, register
from fluid_onnx.variables.needs import MATRICES

LIMITS = f"in evaluation mode; {BY_FORMULA}"
# They steer dropout, or how the kernel divides its work.
IGNORED = {
    *("fixed_seed_offset", "FixedSeedOffset", "rng_name", "return_softmax", "max_seqlen_q", "max_seqlen_k"),
    *("num_splits", "manual_set_pack_gqa", "pack_gqa_", "sm_margin"),
}


class Mask(NamedTuple):
    """What keeps a query from a key. Each tensor broadcasts to the scores."""

    bias: Value | None = None
    hidden: Sequence[Value] = ()
    may_hide_all: bool = False  # whether `hidden` can leave a query without any key


def _for_each_head(scope: Scope, x: Value, heads: Size) -> Value:
    """Neighbouring heads of queries share one of keys and values. The heads are axis 1."""
    batch, own, *rest = scope.dims(x)
    if own in (1, heads):
        return x
    shared = scope.expand(scope.unsqueeze(x, [2]), [1, 1, heads // own, 1, 1])
    return scope.reshape(shared, [batch, heads, *rest])


def _attend(scope: Scope, parts: Sequence[Value], mask: Mask, scale: float | None = None) -> Value:
    """A query without any key gives zeros."""
    for name, part in zip("qkv", parts, strict=True):
        Tensors(rank=4).check(name, part)
    q, k, v = (scope.transpose(with_all_digits(scope, part), [0, 2, 1, 3]) for part in parts)
    k, v = (_for_each_head(scope, part, scope.dim(q, 1)) for part in (k, v))
    factor = 1 / scope.Sqrt(scope.scalar(scope.dim(q, -1), q.dtype)) if scale is None else scale
    scores = scope.MatMul(q * factor, scope.move_axis(k, -1, -2))
    bias = None if mask.bias is None else scope.cast(mask.bias, q.dtype)
    if mask.hidden:
        otherwise = scope.constant(0, q.dtype) if bias is None else bias
        bias = scope.Where(reduce(scope.Or, mask.hidden), -math.inf, otherwise)
    result = scope.MatMul(scope.softmax(scores if bias is None else scores + bias, -1), v)
    if bias is not None and (mask.bias is not None or mask.may_hide_all):
        result = scope.Where(scope.Equal(scope.reduce("ReduceMax", bias, [-1], True), -math.inf), 0, result)
    return scope.cast(scope.transpose(result, [0, 2, 1, 3]), parts[0].dtype)


def _places(scope: Scope, q: Value, k: Value) -> tuple[Value, Value]:
    """Those of the queries, as a column, and those of the keys."""
    return seq.column(scope, seq.indices(scope, scope.dim(q, 1))), seq.indices(scope, scope.dim(k, 1))


def _later_keys(scope: Scope, q: Value, k: Value, is_causal: bool) -> list[Value]:
    """The first query sees only the first key, even if there are more keys than queries."""
    rows, columns = _places(scope, q, k)
    return [columns > rows] if is_causal else []


def _other_sequences(operator: Operator, scope: Scope, q: Value, k: Value) -> list[Value]:
    """For sequences that lie end to end in a batch of one."""
    (query_owners, rows), (key_owners, columns) = (
        seq.places_of(scope, seq.integers(scope, scope.input(operator, slot)), scope.dim(x, 1))
        for slot, x in (("cu_seqlens_q", q), ("cu_seqlens_k", k))
    )
    hidden = [~scope.Equal(seq.column(scope, query_owners), key_owners)]
    return [*hidden, columns > seq.column(scope, rows)] if operator.attr("causal") else hidden


def _unpacked(scope: Scope, qkv: Value) -> list[Value]:
    """From [batch, length, groups of queries + 2, heads of keys, width]."""
    Tensors(rank=5).check("Qkv", qkv)
    batch, length, groups, heads, width = scope.dims(qkv)
    q = scope.reshape(scope.slice(qkv, [2], [0], [-2]), [batch, length, (groups - 2) * heads, width])
    return [q, scope.Gather(qkv, -2, axis=2), scope.Gather(qkv, -1, axis=2)]


@register("flash_attn", "flash_attn_qkvpacked", ignores=IGNORED, limits=LIMITS)
def flash_attn_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    refuse_dropping(operator, operator.attr("dropout"))
    is_packed = operator.type == "flash_attn_qkvpacked"
    q, k, v = _unpacked(scope, scope.input(operator, "Qkv")) if is_packed else scope.inputs(operator, "q", "k", "v")
    bias = scope.optional(operator, slot_of(operator, "attn_mask"))
    mask = Mask(bias, _later_keys(scope, q, k, operator.attr("causal")))
    return {slot_of(operator, "out"): _attend(scope, [q, k, v], mask)}


@register("flash_attn_unpadded", ignores=IGNORED, limits=f"it scores all pairs of tokens; {LIMITS}")
def flash_attn_unpadded_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    refuse_dropping(operator, operator.attr("dropout"))
    q, k, v = (scope.unsqueeze(part, [0]) for part in scope.inputs(operator, "q", "k", "v"))
    mask = Mask(hidden=_other_sequences(operator, scope, q, k), may_hide_all=True)
    return {"out": scope.squeeze(_attend(scope, [q, k, v], mask, operator.attr("scale")), [0])}


@register("flash_attn_v3", ignores=IGNORED, limits=f"no window, cap or float8; {BY_FORMULA}")
def flash_attn_v3_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    if max(operator.attr("window_size_left"), operator.attr("window_size_right")) >= 0 or operator.attr("softcap"):
        raise UnsupportedError("it has a window or a cap on its scores")
    q, k, v = scope.inputs(operator, "Q", "K", "V")
    rows, columns = _places(scope, q, k)
    # Unlike in the earlier kernel, the last query sees all the keys.
    hidden = [columns > rows + (scope.dim(k, 1) - scope.dim(q, 1))] if operator.attr("is_causal") else []
    return {"Out": _attend(scope, [q, k, v], Mask(None, hidden, may_hide_all=True), operator.attr("softmax_scale"))}


@register("flashmask_attention", ignores=IGNORED, limits=LIMITS, needs={"StartendRowIndices": Tensors(rank=4)})
def flashmask_attention_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    """Each key has the bounds of up to two ranges of queries that do not see it."""
    refuse_dropping(operator, operator.attr("dropout"))
    q, k, v, bounds = scope.inputs(operator, "Q", "K", "V", "StartendRowIndices")
    is_causal, count = operator.attr("causal"), bounds.dims[-1]
    if count not in ((1, 2) if is_causal else (2, 4)):
        raise UnsupportedError(f"it has {count} bounds for each key")
    bounds = scope.move_axis(_for_each_head(scope, bounds, scope.dim(q, 2)), -1, -2)
    rows = scope.cast(_places(scope, q, k)[0], bounds.dtype)
    is_past = [rows >= bound for bound in scope.split(bounds, [1] * int(count), 2)]
    if count == 1:
        hidden = is_past
    elif count == 2 and not is_causal:
        hidden = [is_past[0], ~is_past[1]]
    else:
        hidden = [start & ~end for start, end in zip(is_past[::2], is_past[1::2], strict=True)]
    mask = Mask(None, [*hidden, *_later_keys(scope, q, k, is_causal)], may_hide_all=True)
    return {"Out": _attend(scope, [q, k, v], mask)}


@register("memory_efficient_attention", ignores=IGNORED, limits=f"no padded keys; {LIMITS}")
def memory_efficient_attention_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    refuse_dropping(operator, operator.attr("dropout_p"))
    (q, k, v), scale = scope.inputs(operator, "query", "key", "value"), operator.attr("scale")
    if "cu_seqlens_q" in operator.inputs:
        mask = Mask(hidden=_other_sequences(operator, scope, q, k), may_hide_all=True)
    else:
        mask = Mask(scope.optional(operator, "bias"), _later_keys(scope, q, k, operator.attr("causal")))
    return {"output": _attend(scope, [q, k, v], mask, None if scale < 0 else scale)}


@register("fused_softmax_mask", limits=BY_FORMULA)
def fused_softmax_mask_op(operator: Operator, scope: Scope) -> Value:
    x, mask = scope.inputs(operator, "X", "Mask")
    return scope.softmax(x + scope.cast(mask, x.dtype), -1)


@register("fused_softmax_mask_upper_triangle", limits=BY_FORMULA, needs={"X": MATRICES})
def fused_softmax_mask_upper_triangle_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    rows, columns = (seq.indices(scope, size) for size in scope.dims(x)[-2:])
    return scope.softmax(scope.Where(columns > seq.column(scope, rows), -math.inf, x), -1)
