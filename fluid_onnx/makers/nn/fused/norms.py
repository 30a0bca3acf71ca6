"""RMS and layer normalisation, perhaps of a sum with a residual."""

from __future__ import annotations

from fluid_onnx.graph.opsets import normal_axis
from fluid_onnx.makers.common import BY_FORMULA
from fluid_onnx.makers.nn.activations import refuse_dropping
from fluid_onnx.makers.nn.fused.fusing import (
    QUANTISER,
    plus,
    refuse_quantised_result,
    slot_of,
    with_all_digits,
)
from fluid_onnx.ops import Operator, Scope, Value, register
from fluid_onnx.variables.needs import HAS_AXES


def _spread(scope: Scope, values: Value | None, x: Value, axis: int) -> Value | None:
    """A weight or a bias, in the type of `x` and the shape of its normalised axes."""
    if values is None:
        return None
    return scope.cast(scope.reshape(values, scope.dims(x)[axis:] if axis < x.rank - 1 else [-1]), x.dtype)


def _rms_norm(scope: Scope, x: Value, axis: int, scale: Value | None, epsilon: float) -> tuple[Value, Value]:
    """The result, in the order of steps that runtimes fuse, and the root that it was divided by."""
    root = scope.Sqrt(scope.reduce("ReduceMean", scope.Pow(x, 2.0), range(axis, x.rank), True) + epsilon)
    scale = _spread(scope, scale, x, axis)
    return x / root if scale is None else x / root * scale, root


def _inverse(operator: Operator, scope: Scope, slot: str, root: Value, axis: int) -> Value:
    """One number for each normalised row. Some operators give them flat."""
    is_flat = len(scope.declared(operator, slot).shape or ()) == 1
    return scope.reshape(1 / root, [-1] if is_flat else scope.dims(root)[:axis])


@register("pd_op.rms_norm", "fused_rms_norm_ext", "fast_rms_norm", limits=BY_FORMULA, needs={"X": HAS_AXES})
def pir_rms_norm_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, scale = scope.input(operator, "X"), scope.optional(operator, "Scale")
    axis = normal_axis(-max(len(operator.attr("normalized_shape", [])), 1), x.rank)
    y, root = _rms_norm(scope, with_all_digits(scope, x), axis, scale, operator.attr("epsilon"))
    # The two others give the type of their scale.
    dtype = x.dtype if operator.type == "pd_op.rms_norm" or scale is None else scale.dtype
    return {"Y": scope.cast(y, dtype), "Invvar": _inverse(operator, scope, "Invvar", root, axis)}


@register("fast_ln", limits=BY_FORMULA, needs={"X": HAS_AXES})
def fast_ln_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, scale, bias = scope.inputs(operator, "X", "Scale", "Bias")
    return {"Y": scope.cast(_layer_norm(scope, x, x.rank - 1, scale, bias, operator.attr("epsilon")), scale.dtype)}


def _layer_norm(scope: Scope, x: Value, axis: int, scale: Value | None, bias: Value | None, epsilon: float) -> Value:
    return scope.layer_norm(x, axis, _spread(scope, scale, x, axis), _spread(scope, bias, x, axis), epsilon)


@register(
    "rms_norm",
    "fused_rms_norm_quant",
    "fused_bias_residual_layernorm",
    ignores=QUANTISER,
    limits=f"no quantised result; {BY_FORMULA}",
)
def rms_norm_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    refuse_quantised_result(operator)
    given = scope.input(operator, slot_of(operator, "x"))
    bias, residual, scale, shift = (
        scope.optional(operator, slot_of(operator, name)) for name in ("bias", "residual", "norm_weight", "norm_bias")
    )
    x, epsilon = with_all_digits(scope, given), operator.attr("epsilon")
    axis, alpha = normal_axis(operator.attr("begin_norm_axis"), x.rank), operator.attr("residual_alpha", 1)
    only_adds = operator.type == "fused_bias_residual_layernorm" and scale is None and shift is None
    results = {}
    if residual is not None:
        x = x + scope.cast(residual, x.dtype) * alpha
    if residual is not None or only_adds:  # else the kernels pass over the bias
        x = plus(scope, x, _spread(scope, bias, x, axis))
    if residual is not None and not only_adds:
        results["residual_out"] = x
    if only_adds:
        results["out"] = x
    elif operator.type == "fused_bias_residual_layernorm":
        results["out"] = _layer_norm(scope, x, axis, scale, shift, epsilon)
    else:
        results["out"] = plus(scope, _rms_norm(scope, x, axis, scale, epsilon)[0], _spread(scope, shift, x, axis))
    return {slot_of(operator, name): scope.cast(result, given.dtype) for name, result in results.items()}


@register(
    "fused_bias_dropout_residual_layer_norm",
    ignores={"dropout_fix_seed", "dropout_seed"},
    limits=f"in evaluation mode; {BY_FORMULA}",
    needs={"X": HAS_AXES},
)
def fused_bias_dropout_residual_layer_norm_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, rate = plus(scope, scope.input(operator, "X"), scope.optional(operator, "Bias")), operator.attr("dropout_rate")
    refuse_dropping(operator, rate)
    if operator.attr("dropout_implementation") != "upscale_in_train":
        x = x * (1 - rate)
    x = x + scope.input(operator, "Residual")
    scale, bias = scope.optional(operator, "LnScale"), scope.optional(operator, "LnBias")
    return {"Y": _layer_norm(scope, x, x.rank - 1, scale, bias, operator.attr("ln_epsilon"))}
