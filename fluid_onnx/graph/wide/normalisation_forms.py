"""Normalisation layers in float64."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.values import Value


def per_channel(builder: ControlBuilder, numbers: Value, x: Value) -> Value:
    return builder.unsqueeze(numbers, range(1, x.rank - 1))


def _standardised(builder: ControlBuilder, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    centred = x - builder.reduce("ReduceMean", x, axes, True)
    return centred / builder.Sqrt(builder.reduce("ReduceMean", centred * centred, axes, True) + epsilon)


def batch_norm(
    builder: ControlBuilder, x: Value, *statistics: Value, epsilon: float = 1e-5, momentum: float = 0.9
) -> Value:
    scale, bias, mean, variance = (per_channel(builder, builder.cast(each, x.dtype), x) for each in statistics)
    return (x - mean) * (scale / builder.Sqrt(variance + epsilon)) + bias


def instance_norm(builder: ControlBuilder, x: Value, scale: Value, bias: Value, epsilon: float = 1e-5) -> Value:
    standard = _standardised(builder, x, range(2, x.rank), epsilon)
    return standard * per_channel(builder, scale, x) + per_channel(builder, bias, x)


def layer_norm(
    builder: ControlBuilder, x: Value, scale: Value, bias: Value | None = None, axis: int = -1, epsilon: float = 1e-5
) -> Value:
    scaled = _standardised(builder, x, range(axis % x.rank, x.rank), epsilon) * scale
    return scaled if bias is None else scaled + bias


FORMS: dict[str, Callable[..., Value]] = {
    "BatchNormalization": batch_norm,
    "InstanceNormalization": instance_norm,
    "LayerNormalization": layer_norm,
}
