"""Layers that add their own bias, and may apply an activation."""

from __future__ import annotations

from fluid_onnx.makers.common import BY_FORMULA, is_channels_last, per_channel
from fluid_onnx.makers.math.matmul import matrix_product
from fluid_onnx.makers.nn.convolution import conv2d_op
from fluid_onnx.makers.nn.fused.fusing import QUANTISER, plus, refuse_quantised_result
from fluid_onnx.ops import Operator, Scope, UnsupportedError, Value, register
from fluid_onnx.variables.needs import HAS_AXES, PIXELS


@register("depthwise_conv2d_bias", "depthwise_conv3d_bias", limits=BY_FORMULA, needs={"Filter": PIXELS})
def depthwise_conv2d_bias_op(operator: Operator, scope: Scope) -> Value:
    y, bias = conv2d_op(operator, scope), scope.optional(operator, "Bias")
    axis = -1 if is_channels_last(operator.attr("data_format")) else 1
    return y if bias is None else y + per_channel(scope, bias, y.rank, axis)


@register(
    "fused_bias_act",
    ignores={*QUANTISER, "compute_dtype"},  # which is the type for an input of integers
    limits=f"no quantised input or result; {BY_FORMULA}",
    needs={"x": HAS_AXES},
)
def fused_bias_act_op(operator: Operator, scope: Scope) -> Value:
    refuse_quantised_result(operator)
    if "dequant_scales" in operator.inputs:
        raise UnsupportedError("it takes the integers of a product that only GPUs have (dequant_scales)")
    x, method = plus(scope, scope.input(operator, "x"), scope.optional(operator, "bias")), operator.attr("act_method")
    if method in ("gelu", "relu"):
        return scope.gelu(x) if method == "gelu" else scope.Relu(x)
    if method not in ("geglu", "swiglu"):
        raise UnsupportedError(f"the activation '{method}' is unknown")
    gate, rest = scope.split(x, [scope.dim(x, -1) // 2] * 2, -1)
    return (scope.gelu(gate) if method == "geglu" else gate * scope.Sigmoid(gate)) * rest


@register("fused_gemm_epilogue", limits=BY_FORMULA)
def fused_gemm_epilogue_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    (x, y, bias), activation = scope.inputs(operator, "X", "Y", "Bias"), operator.attr("activation", "none")
    result = matrix_product(scope, x, y, operator.attr("trans_x", False), operator.attr("trans_y", False)) + bias
    if activation not in ("none", "relu", "gelu"):
        raise UnsupportedError(f"the activation '{activation}' is unknown")
    if activation == "gelu":
        result = scope.gelu(result, approximate=True)  # as cuBLAS has it
    return {"Out": scope.Relu(result) if activation == "relu" else result}
