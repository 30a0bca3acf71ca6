"""Rotary position embedding."""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.element_types import FLOAT32
from fluid_onnx.makers.common import BY_FORMULA
from fluid_onnx.makers.nn.fused.fusing import with_all_digits
from fluid_onnx.ops import Operator, Scope, Size, Tensors, UnsupportedError, Value, register


def _waves(operator: Operator, scope: Scope, length: Size, width: int) -> list[Value]:
    """The sines and the cosines, as [batch or 1, length, width]."""
    base, places = operator.attr("rotary_emb_base"), scope.optional(operator, "position_ids")
    if "sin" in operator.inputs and "cos" in operator.inputs:
        tables = [scope.reshape(table, [-1, width]) for table in scope.inputs(operator, "sin", "cos")]
        return [scope.unsqueeze(table, [0]) if places is None else scope.Gather(table, places) for table in tables]
    if places is not None:
        raise UnsupportedError("it has position_ids, but no sin and cos for them to pick from")
    frequencies = scope.constant(base ** -(np.arange(width) // 2 * 2 / width), FLOAT32)
    angles = scope.unsqueeze(scope.cast(scope.range(0, length), FLOAT32), [0, 2]) * frequencies
    return [scope.Sin(angles), scope.Cos(angles)]


def _turned(scope: Scope, x: Value, width: int, *, pairs_neighbours: bool) -> Value:
    """Each pair (a, b) as (-b, a). A pair is two neighbours, or else one element of each half."""
    if not pairs_neighbours:
        first, second = scope.split(x, [width // 2] * 2, -1)
        return scope.concat([-second, first], -1)
    return scope.Gather(x, np.arange(width) ^ 1, axis=-1) * ([-1, 1] * (width // 2))


@register("fused_rotary_position_embedding", limits=BY_FORMULA, needs=dict.fromkeys("qkv", Tensors(rank=4)))
def fused_rotary_position_embedding_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    q, is_time_major = scope.input(operator, "q"), operator.attr("time_major")
    pairs_neighbours, width = operator.attr("use_neox_rotary_style"), q.dims[-1]
    if not isinstance(width, int) or width % 2:
        raise UnsupportedError("the width of its heads must be fixed and even")
    waves = _waves(operator, scope, scope.dim(q, 0 if is_time_major else 1), width)
    sin, cos = (scope.unsqueeze(scope.move_axis(wave, 1, 0) if is_time_major else wave, [2]) for wave in waves)

    def rotated(given: Value) -> Value:
        x = with_all_digits(scope, given)
        turned = _turned(scope, x, width, pairs_neighbours=pairs_neighbours)
        return scope.cast(x * scope.cast(cos, x.dtype) + turned * scope.cast(sin, x.dtype), given.dtype)

    return {f"out_{slot}": rotated(scope.input(operator, slot)) for slot in "qkv" if slot in operator.inputs}
