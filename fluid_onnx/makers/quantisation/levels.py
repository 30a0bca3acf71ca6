"""Between real numbers and whole-numbered levels, as QuantizeLinear and DequantizeLinear wherever they can do it.

Paddle keeps levels in float tensors. Here such a tensor is a DequantizeLinear with a step of 1, so that whatever
later gives it its true step can reach the int8 behind it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fluid_onnx.graph.element_types import FLOAT32, INT8
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.graph.values import Node
from fluid_onnx.makers.common import per_channel
from fluid_onnx.ops import Scope, Value
from fluid_onnx.variables.needs import require_length

MOST = 127


@dataclass(frozen=True)
class Grid:
    """The level `highest` stands for `scale`, which is one number, or one for each place along `axis`."""

    scale: Value
    axis: int | None
    highest: int
    is_symmetric: bool  # clips at -highest and rounds halves away from zero; else clips one lower, and rounds to even


def along(scope: Scope, numbers: Value, x: Value, axis: int | None) -> Value:
    numbers = scope.cast(numbers, x.dtype)
    return scope.scalar(numbers) if axis is None else per_channel(scope, numbers, x.rank, axis)


def largest_magnitude(scope: Scope, x: Value, axis: int | None) -> Value:
    axes = tuple(other for other in range(x.rank) if axis is None or other != axis % x.rank)
    if x.is_const:
        return scope.constant(np.abs(x.load()).max(axes).reshape(-1))
    return scope.reshape(scope.reduce("ReduceMax", scope.Abs(x), axes) if axes else scope.Abs(x), [-1])


def quantised(scope: Scope, x: Value, grid: Grid) -> Value:
    """The levels of `x`."""
    scale, highest = along(scope, grid.scale, x, grid.axis), grid.highest
    gain = 1 / (scale + scope.cast(~(scale > 1e-30), x.dtype) * 1e-6) * highest
    lowest = -highest if grid.is_symmetric else -highest - 1
    if scale.is_const and highest <= MOST and x.dtype == FLOAT32:
        if x.is_const:
            whole = scope.computed(lambda array: _rounded(array, scale.load(), gain.load(), grid), [x], INT8, x.dims)
            return dequantised(scope, whole, np.ones(1), None)
        is_inexact = scope.avoids(Quirk.QUANTISES_INEXACTLY)
        if is_inexact and grid.is_symmetric:
            # Round takes halves to even. A gain that is just past the true one sends them away from zero.
            return scope.Round(_bounded(scope, x, -scale, scale) * np.nextafter(gain.load(), np.float32(np.inf)))
        if not is_inexact and (scale.load() > 1e-30).all() and (grid.axis is None or scope.opset >= 13):
            step = _step(gain.load().reshape(-1), grid)
            needs_floor = lowest >= -MOST and _least_of(x) < scale.load().min() * (lowest / highest)
            low = scale * (lowest / highest) if needs_floor else None
            x = _bounded(scope, x, low, None if highest == MOST else scale)
            whole = scope.QuantizeLinear(x, *_parameters(scope, step, grid.axis), axis=grid.axis)
            return dequantised(scope, whole, np.ones(1), None)
    if not grid.is_symmetric:
        return scope.clip(scope.Round(x * gain), lowest, highest)
    levels = _bounded(scope, x, -scale, scale) * gain
    return scope.Sign(levels) * scope.Floor(scope.Abs(levels) + np.nextafter(x.dtype.type(0.5), x.dtype.type(0)))


def _least_of(x: Value) -> float:
    if x.made_by("Relu", "Sigmoid", "HardSigmoid"):
        return 0
    return -0.375 if x.made_by("HardSwish") else -np.inf


def _step(gain: np.ndarray, grid: Grid) -> np.ndarray:
    """QuantizeLinear rounds halves to even. A step that is just short of the true one sends them away from zero."""
    true = 1 / gain.astype(np.float64)
    step = true.astype(FLOAT32)
    return np.where(grid.is_symmetric & (step >= true), np.nextafter(step, np.float32(0)), step)


def _bounded(scope: Scope, x: Value, low: Value | None, high: Value | None) -> Value:
    if low is None and high is None:
        return x
    if all(bound is None or bound.rank == 0 for bound in (low, high)):
        return scope.clip(x, low, high)
    x = x if low is None else scope.Max(x, low)
    return x if high is None else scope.Min(x, high)


def _rounded(array: np.ndarray, scale: np.ndarray, gain: np.ndarray, grid: Grid) -> np.ndarray:
    if not grid.is_symmetric:
        return np.asarray(np.clip(np.rint(array * gain), -grid.highest - 1, grid.highest), INT8)
    levels = np.clip(array, -scale, scale) * gain
    return np.asarray(np.trunc(levels + np.copysign(np.nextafter(np.float32(0.5), np.float32(0)), levels)), INT8)


def _parameters(scope: Scope, steps: np.ndarray, axis: int | None) -> list[Value]:
    if axis is None:
        require_length("scale", steps.reshape(-1), 1)
    steps = steps.reshape(() if axis is None else -1)
    return [scope.constant(steps, FLOAT32), scope.constant(np.zeros(steps.shape, INT8))]


def dequantised(scope: Scope, whole: Value, steps: np.ndarray, axis: int | None) -> Value:
    """An int8 tensor times its steps."""
    axis = None if axis is None or steps.size == 1 else axis % whole.rank
    if axis is not None and scope.opset < 13:
        levels = dequantised(scope, whole, np.ones(1), None)
        return levels * along(scope, scope.constant(steps), levels, axis)
    if source := whole.made_by("QuantizeLinear"):  # runtimes know a pair by its equal steps
        own = source.input(1).load()
        if source.attrs.get("axis") == axis and np.allclose(own, steps, rtol=1e-6, atol=0):
            steps = own
    return scope.DequantizeLinear(whole, *_parameters(scope, steps, axis), axis=axis)


def _as_int8(scope: Scope, levels: Value) -> Value | None:
    """The same numbers as int8, if they are known to fit."""
    if levels.dtype == INT8:
        return levels
    if node := levels.made_by("DequantizeLinear"):
        return node.input(0) if node.input(0).dtype == INT8 and (node.input(1).load() == 1).all() else None
    if not levels.is_const or levels.dtype != FLOAT32:
        return None
    array = levels.load()
    if not np.array_equal(np.clip(np.rint(array), -MOST - 1, MOST), array):
        return None
    return scope.computed(lambda array: array.astype(INT8), [levels], INT8, levels.dims)


def scaled(scope: Scope, levels: Value, steps: Value, axis: int | None) -> Value:
    """Levels times their steps."""
    if steps.is_const and steps.dtype == FLOAT32:
        if (whole := _as_int8(scope, levels)) is not None:
            return dequantised(scope, whole, steps.load(), axis)
        if (layer := _thawed(scope, levels, steps.load().reshape(-1), axis)) is not None:
            return layer
    layer = _thawed(scope, levels, np.ones(1), None) if levels.dtype == FLOAT32 else None
    levels = scope.cast(levels if layer is None else layer, steps.dtype)
    return levels * along(scope, steps, levels, axis)


def _again(scope: Scope, node: Node, *first_inputs: Value) -> Value:
    result = scope.node(node.op_type, [*first_inputs, *node.inputs[len(first_inputs) :]], **node.attrs)[0]
    return scope.assume(result, node.outputs[0].dims)


def _thawed(scope: Scope, result: Value, steps: np.ndarray, axis: int | None) -> Value | None:
    """A frozen model multiplies levels by levels and scales the product. Give each factor its own step instead."""
    node = result.made_by("Conv", "ConvTranspose", "MatMul", "Transpose", "Reshape")
    if node is None or result.shape is None or node.input(0).shape is None:
        return None
    x, axis = node.input(0), None if axis is None or steps.size == 1 else axis % result.rank
    if node.op_type in ("Transpose", "Reshape"):
        if axis is not None and node.op_type == "Reshape" and (axis, x.dims[-1]) != (result.rank - 1, steps.size):
            return None
        before = None if axis is None else node.attrs["perm"][axis] if "perm" in node.attrs else x.rank - 1
        inner = _thawed(scope, x, steps, before)
        return None if inner is None else _again(scope, node, inner)
    weights, is_product = node.input(1), node.op_type == "MatMul"
    weight_axis = {"Conv": 0, "ConvTranspose": 1, "MatMul": weights.rank - 1}[node.op_type]
    fits = axis is None or (axis == (result.rank - 1 if is_product else 1) and weights.dims[weight_axis] == steps.size)
    whole = _as_int8(scope, weights) if fits and len(node.inputs) == 2 else None
    if whole is None:
        return None
    x, step = _with_own_step(scope, x)
    return _again(scope, node, x, dequantised(scope, whole, steps / step, weight_axis))


def _with_own_step(scope: Scope, levels: Value) -> tuple[Value, float]:
    """Levels times the step that they were made with, and that step; 1 if it is not known."""
    if node := levels.made_by("Flatten", "Reshape", "Transpose"):
        x, step = _with_own_step(scope, node.input(0))
        return _again(scope, node, x), step
    whole = _as_int8(scope, levels)
    source = None if whole is None else whole.made_by("QuantizeLinear")
    if whole is None or source is None or source.input(1).size != 1:
        return levels, 1.0
    return dequantised(scope, whole, source.input(1).load(), None), source.input(1).load().item()
