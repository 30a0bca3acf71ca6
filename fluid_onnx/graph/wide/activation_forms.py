"""Activation functions in float64. The defaults are ONNX's."""

from __future__ import annotations

import math
from collections.abc import Callable

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.values import Value
from fluid_onnx.graph.wide.elementary_forms import expm1, log1p


def elu(builder: ControlBuilder, x: Value, alpha: float = 1.0) -> Value:
    return builder.Where(x < 0, expm1(builder, x) * alpha, x)


def selu(
    builder: ControlBuilder, x: Value, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323
) -> Value:
    return elu(builder, x, alpha) * gamma


def gelu(builder: ControlBuilder, x: Value, approximate: str = "none") -> Value:
    if approximate == "tanh":
        return x * 0.5 * (builder.Tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1)
    return x * 0.5 * (builder.Erf(x * math.sqrt(0.5)) + 1)


def hard_sigmoid(builder: ControlBuilder, x: Value, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return builder.clip(x * alpha + beta, 0, 1)


FORMS: dict[str, Callable[..., Value]] = {
    "Celu": lambda builder, x, alpha=1.0: builder.Where(x < 0, expm1(builder, x / alpha) * alpha, x),
    "Elu": elu,
    "Gelu": gelu,
    "HardSigmoid": hard_sigmoid,
    "HardSwish": lambda builder, x: x * hard_sigmoid(builder, x, 1 / 6),
    "LeakyRelu": lambda builder, x, alpha=0.01: builder.Where(x < 0, x * alpha, x),
    "Mish": lambda builder, x: x * builder.Tanh(builder.Softplus(x)),
    "PRelu": lambda builder, x, slope: builder.Where(x < 0, x * slope, x),
    "Selu": selu,
    "Sigmoid": lambda builder, x: builder.Reciprocal(builder.Exp(-x) + 1),
    "Softplus": lambda builder, x: builder.Relu(x) + log1p(builder, builder.Exp(-builder.Abs(x))),
    "Softsign": lambda builder, x: x / (builder.Abs(x) + 1),
    "ThresholdedRelu": lambda builder, x, alpha=1.0: builder.Where(x > alpha, x, 0),
}
