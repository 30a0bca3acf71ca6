"""quantize_linear, dequantize_linear and the fake_* families before them. A scale is the largest magnitude."""

from __future__ import annotations

from typing import Any

from fluid import releases
from fluid_onnx.graph.element_types import INT64
from fluid_onnx.makers.quantisation.levels import Grid, largest_magnitude, quantised, scaled
from fluid_onnx.ops import Operator, Scope, UnsupportedError, Value, register
from fluid_onnx.variables.needs import Numbers

TRAINING = {"InAccum", "InState", "Iter", "moving_rate", "window_size"}
LINEAR = {*TRAINING, "ZeroPoint", "qmin"}  # Paddle's kernels read neither of these two
FLOAT8_LIMITS = (448, 57344)
NOT_TRAINING = "one that still learns its scale (is_test=False) is refused"


def _highest(bits: int) -> int:
    Numbers(least=1, most=32).check("bit_length", bits)
    return (1 << (bits - 1)) - 1


def _grid(operator: Operator, scale: Value, axis: int | None) -> Grid:
    return Grid(scale, axis, _highest(operator.attr("bit_length")), operator.attr("round_type", 1) != 0)


def _fake(operator: Operator, scope: Scope, x: Value, grid: Grid) -> dict[str, Any]:
    result = quantised(scope, x, grid)
    if "dequantize" in operator.type:
        result = scaled(scope, result, grid.scale / grid.highest, grid.axis)
    return {"Out": result, "OutScale": grid.scale}


def _require_inference(operator: Operator) -> None:
    if not operator.attr("is_test"):
        raise UnsupportedError("it still learns its scale (is_test=False). Save the model in evaluation mode")


@register("fake_quantize_abs_max", "fake_quantize_dequantize_abs_max")
def fake_quantize_abs_max_op(operator: Operator, scope: Scope) -> dict[str, Any]:
    x = scope.input(operator, "X")
    return _fake(operator, scope, x, _grid(operator, largest_magnitude(scope, x, None), None))


@register("fake_channel_wise_quantize_abs_max", "fake_channel_wise_quantize_dequantize_abs_max")
def fake_channel_wise_quantize_abs_max_op(operator: Operator, scope: Scope) -> dict[str, Any]:
    x, axis = scope.input(operator, "X"), operator.attr("quant_axis")
    saved = scope.declared(operator, "OutScale")
    keeps_scale = "dequantize" not in operator.type and operator.attr("is_test")
    keeps_scale = keeps_scale and scope.follows(releases.CHANNEL_SCALES_ARE_KEPT)
    scale = scope.tensor(saved.name) if keeps_scale and saved.stored else largest_magnitude(scope, x, axis)
    return _fake(operator, scope, x, _grid(operator, scale, axis))


@register(
    "fake_quantize_range_abs_max",
    "fake_quantize_moving_average_abs_max",
    "fake_quantize_dequantize_moving_average_abs_max",
    ignores=TRAINING,
    limits=NOT_TRAINING,
)
def fake_quantize_moving_average_abs_max_op(operator: Operator, scope: Scope) -> dict[str, Any]:
    _require_inference(operator)
    x, scale = scope.inputs(operator, "X", "InScale")
    return {"Out": _fake(operator, scope, x, _grid(operator, scale, None))["Out"]}


@register("moving_average_abs_max_scale", ignores=TRAINING)
def moving_average_abs_max_scale_op(operator: Operator, scope: Scope) -> dict[str, Any]:
    return {"Out": scope.input(operator, "X")}


@register("fake_dequantize_max_abs", "dequantize_abs_max")
def fake_dequantize_max_abs_op(operator: Operator, scope: Scope) -> Value:
    x, scale = scope.inputs(operator, "X", "Scale")
    return scaled(scope, x, scale / operator.attr("max_range"), None)


@register("fake_channel_wise_dequantize_max_abs")
def fake_channel_wise_dequantize_max_abs_op(operator: Operator, scope: Scope) -> Value:
    """One scale restores weights. Two restore a layer's result: those of its weights, and that of its input."""
    x, scales = scope.input(operator, "X"), scope.some_inputs(operator, "Scales")
    steps = [scale / _highest(bits) for scale, bits in zip(scales, operator.attr("quant_bits"), strict=False)]
    if not steps:
        raise UnsupportedError("its attribute 'quant_bits' is empty")
    weight_axis, leading = operator.attr("quant_axis"), operator.attr("x_num_col_dims")
    if len(steps) == 1:
        return scaled(scope, x, steps[0], weight_axis)
    if steps[1].is_const:
        return scaled(scope, x, steps[0] * steps[1], leading)
    return scaled(scope, x, steps[0], leading) * scope.scalar(steps[1])


@register("dequantize_log")
def dequantize_log_op(operator: Operator, scope: Scope) -> Value:
    codes, table = scope.inputs(operator, "X", "Dict")
    table = scope.slice(table, [0], [0], [128])
    return scope.Gather(scope.concat([table, -table], 0), scope.cast(codes, INT64))


def _linear_grid(operator: Operator, scope: Scope) -> Grid:
    axis, highest = operator.attr("quant_axis"), _highest(operator.attr("bit_length"))
    if "qmax" in operator.attrs:  # Paddle 3 reads this in place of the number of bits
        highest = operator.attr("qmax")
    if highest in FLOAT8_LIMITS:
        raise UnsupportedError("it quantises to float8")
    return Grid(scope.input(operator, "Scale"), None if axis < 0 else axis, highest, operator.attr("round_type") != 0)


@register("quantize_linear", ignores=LINEAR, limits=f"{NOT_TRAINING}, as is float8")
def quantize_linear_op(operator: Operator, scope: Scope) -> dict[str, Any]:
    x, grid = scope.input(operator, "X"), _linear_grid(operator, scope)
    if operator.attr("only_observer"):
        return {"Y": x}
    _require_inference(operator)
    return {"Y": quantised(scope, x, grid)}


@register(
    "dequantize_linear",
    ignores=LINEAR,
    limits="float8 is refused",
)
def dequantize_linear_op(operator: Operator, scope: Scope) -> dict[str, Any]:
    x, grid = scope.input(operator, "X"), _linear_grid(operator, scope)
    return {"Y": x if operator.attr("only_observer") else scaled(scope, x, grid.scale / grid.highest, grid.axis)}
