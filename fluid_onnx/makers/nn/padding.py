"""Padding."""

from __future__ import annotations

from fluid_onnx.graph.opsets import TO_END
from fluid_onnx.makers.common import is_channels_last
from fluid_onnx.ops import Operator, Scope, Size, UnsupportedError, Value, register
from fluid_onnx.variables.needs import Tensors, require_length

MODES = {"constant": "constant", "reflect": "reflect", "edge": "edge", "replicate": "edge", "circular": "wrap"}


def _pad(scope: Scope, x: Value, before: list[Size], after: list[Size], mode: str, value: object) -> Value:
    if mode not in MODES:
        raise UnsupportedError(f"the mode '{mode}' is unknown")
    Tensors(rank=len(before)).check("X", x)
    # paddle.nn.functional.pad adds axes to reach pad3d's five, and drops them again: pad without them.
    if (added := x.made_by("Unsqueeze")) and (axes := added.integers("axes", 1)):
        kept = [axis for axis in range(x.rank) if axis not in axes]
        if all(before[axis] == 0 and after[axis] == 0 for axis in axes):
            before, after = [before[axis] for axis in kept], [after[axis] for axis in kept]
            return scope.unsqueeze(_pad(scope, added.input(0), before, after, mode, value), axes)
    if MODES[mode] in ("edge", "reflect") and any(isinstance(pad, int) and pad < 0 for pad in (*before, *after)):
        # Paddle pads from pixels that it also crops, and Pad may crop first.
        grown = _pad(
            scope, x, [scope.maximum(pad, 0) for pad in before], [scope.maximum(pad, 0) for pad in after], mode, value
        )
        return scope.pad(grown, [scope.minimum(pad, 0) for pad in before], [scope.minimum(pad, 0) for pad in after])
    if MODES[mode] != "wrap":
        return scope.pad(x, before, after, value if mode == "constant" else None, MODES[mode])
    for axis, (start, end) in enumerate(zip(before, after, strict=True)):
        if start != 0 or end != 0:
            x = _wrap(scope, x, axis, start, end)
    return x


def _wrap(scope: Scope, x: Value, axis: int, before: Size, after: Size) -> Value:
    size = scope.dim(x, axis)
    if isinstance(size, int) and all(isinstance(pad, int) and 0 <= pad <= size for pad in (before, after)):
        tail, head = scope.slice(x, [axis], [size - before], [TO_END]), scope.slice(x, [axis], [0], [after])
        return scope.concat([tail, x, head], axis)
    return scope.Gather(x, scope.range(-before, size + after) % size, axis=axis)


def _pad_spatial(operator: Operator, scope: Scope, pairs: list[Size], value: object) -> Value:
    """`pairs` is before and after for each spatial axis in order."""
    lead, trail = ([0], [0]) if is_channels_last(operator.attr("data_format")) else ([0, 0], [])
    before, after = [*lead, *pairs[::2], *trail], [*lead, *pairs[1::2], *trail]
    return _pad(scope, scope.input(operator, "X"), before, after, operator.attr("mode"), value)


@register("pad")
def pad_op(operator: Operator, scope: Scope) -> Value:
    pairs = scope.size_list(operator, "paddings")
    return scope.pad(scope.input(operator, "X"), pairs[::2], pairs[1::2], scope.number(operator, "pad_value"))


@register("pad2d")
def pad2d_op(operator: Operator, scope: Scope) -> Value:
    pairs = scope.size_list(operator, "paddings", "Paddings")
    require_length("paddings", pairs, 4)
    return _pad_spatial(operator, scope, pairs, operator.attr("pad_value"))


@register("pad3d")
def pad3d_op(operator: Operator, scope: Scope) -> Value:
    pairs = scope.size_list(operator, "paddings", "Paddings")
    require_length("paddings", pairs, 6)
    left, right, top, bottom, front, back = pairs
    return _pad_spatial(operator, scope, [front, back, top, bottom, left, right], operator.attr("value"))


@register("pad_constant_like")
def pad_constant_like_op(operator: Operator, scope: Scope) -> Value:
    like, y = scope.inputs(operator, "X", "Y")
    Tensors(rank=like.rank).check("Y", y)
    after = [whole - part for whole, part in zip(scope.dims(like), scope.dims(y), strict=True)]
    return scope.assume(scope.pad(y, [0] * y.rank, after, operator.attr("pad_value")), like.dims)
