"""Convolutions and pooling in float64: one Gather lays the windows out, and a product or a sum does the rest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.values import Size, Value
from fluid_onnx.graph.wide.normalisation_forms import per_channel

Numbers = Sequence[int] | None


class Axis(NamedTuple):
    """How a window moves along one spatial axis."""

    size: Size
    kernel: Size
    stride: int
    dilation: int
    before: Size  # the padding
    after: Size

    @property
    def extent(self) -> Size:
        return (self.kernel - 1) * self.dilation + 1


def _axes(
    builder: ControlBuilder,
    x: Value,
    kernel: Sequence[Size],
    strides: Numbers,
    dilations: Numbers,
    pads: Numbers,
    auto_pad: str = "NOTSET",
) -> list[Axis]:
    count = x.rank - 2
    ones, pads = [1] * count, pads or [0] * 2 * count
    columns = (builder.dims(x)[2:], kernel, strides or ones, dilations or ones, pads[:count], pads[count:])
    axes = [Axis(*row) for row in zip(*columns, strict=True)]
    return [_padded_to_same(builder, axis, auto_pad) for axis in axes] if auto_pad.startswith("SAME") else axes


def _padded_to_same(builder: ControlBuilder, axis: Axis, auto_pad: str) -> Axis:
    last_start = (axis.size - 1) // axis.stride * axis.stride
    total = builder.maximum(last_start + axis.extent - axis.size, 0)
    before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return axis._replace(before=before, after=total - before)


def _taps(builder: ControlBuilder, axis: Axis) -> Value:
    """A column: how far each place of the kernel is from its first."""
    return builder.unsqueeze(builder.range(0, axis.kernel) * axis.dilation, [1])


def _gathered(builder: ControlBuilder, x: Value, sources: Sequence[Value]) -> Value:
    """[batch, channels, kernel, results], from a table [kernel, results] of the places read on each spatial axis."""
    batch, channels, *sizes = builder.dims(x)
    places = sources[0]
    for size, table in zip(sizes[1:], sources[1:], strict=True):
        both = builder.unsqueeze(places * size, [1, 3]) + builder.unsqueeze(table, [0, 2])
        places = builder.Flatten(both, axis=2)
    return builder.Gather(builder.reshape(x, [batch, channels, builder.product(sizes)]), places, axis=2)


def _windows(builder: ControlBuilder, x: Value, axes: Sequence[Axis], filler: float = 0) -> tuple[Value, list[Size]]:
    """What each place of the kernel meets as the window slides, and the spatial sizes of the result."""
    padded = builder.pad(x, [0, 0, *(axis.before for axis in axes)], [0, 0, *(axis.after for axis in axes)], filler)
    counts = [(axis.size + (axis.before + axis.after + axis.stride - axis.extent)) // axis.stride for axis in axes]
    sources = [
        _taps(builder, axis) + builder.range(0, count) * axis.stride for axis, count in zip(axes, counts, strict=True)
    ]
    return _gathered(builder, padded, sources), counts


def _mixed(builder: ControlBuilder, windows: Value, matrices: Value, bias: Value | None, counts: list[Size]) -> Value:
    """Multiply the windows of each group of channels by its matrix."""
    batch = builder.dim(windows, 0)
    groups, height, width = builder.dims(matrices)
    columns = builder.reshape(windows, [batch, groups, width, builder.product(counts)])
    result = builder.reshape(builder.MatMul(matrices, columns), [batch, groups * height, *counts])
    return result if bias is None else result + per_channel(builder, bias, result)


def conv(
    builder: ControlBuilder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    group: int = 1,
    kernel_shape: Numbers = None,
    strides: Numbers = None,
    dilations: Numbers = None,
    pads: Numbers = None,
    auto_pad: str = "NOTSET",
) -> Value:
    outputs, inputs, *kernel = builder.dims(weights)
    windows, counts = _windows(builder, x, _axes(builder, x, kernel, strides, dilations, pads, auto_pad))
    matrices = builder.reshape(weights, [group, outputs // group, builder.product([inputs, *kernel])])
    return _mixed(builder, windows, matrices, bias, counts)


def conv_transpose(
    builder: ControlBuilder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    group: int = 1,
    kernel_shape: Numbers = None,
    strides: Numbers = None,
    dilations: Numbers = None,
    pads: Numbers = None,
    output_padding: Numbers = None,
) -> Value:
    inputs, outputs, *kernel = builder.dims(weights)
    axes = _axes(builder, x, kernel, strides, dilations, pads)
    counts = [
        axis.size * axis.stride + (axis.extent + extra - axis.stride - axis.before - axis.after)
        for axis, extra in zip(axes, output_padding or [0] * len(axes), strict=True)
    ]
    sources = [_reaching(builder, axis, count) for axis, count in zip(axes, counts, strict=True)]
    with_zeros = builder.pad(x, [0] * x.rank, [0, 0, *[1] * len(axes)])
    grouped = builder.reshape(weights, [group, inputs // group, outputs, builder.product(kernel)])
    width = builder.product([inputs // group, *kernel])
    matrices = builder.reshape(builder.transpose(grouped, [0, 2, 1, 3]), [group, outputs, width])
    return _mixed(builder, _gathered(builder, with_zeros, sources), matrices, bias, counts)


def _reaching(builder: ControlBuilder, axis: Axis, count: Size) -> Value:
    """The input that each place of the kernel carries to each result. Where there is none, a zero beyond the end."""
    distances = builder.range(0, count) + axis.before - _taps(builder, axis)
    places = distances // axis.stride
    exists = builder.Equal(places * axis.stride, distances) & (places > -1) & (places < axis.size)
    return builder.Where(exists, places, axis.size)


def average_pool(
    builder: ControlBuilder,
    x: Value,
    *,
    kernel_shape: Sequence[int],
    strides: Numbers = None,
    dilations: Numbers = None,
    pads: Numbers = None,
    auto_pad: str = "NOTSET",
    count_include_pad: int = 0,
) -> Value:
    axes = _axes(builder, x, kernel_shape, strides, dilations, pads, auto_pad)
    batch, channels, *sizes = builder.dims(x)
    windows, counts = _windows(builder, x, axes)
    counted, _ = _windows(builder, builder.full([1, 1, *sizes], 1, x.dtype), axes, count_include_pad)
    means = builder.reduce("ReduceSum", windows, [2]) / builder.reduce("ReduceSum", counted, [2])
    return builder.reshape(means, [batch, channels, *counts])


FORMS: dict[str, Callable[..., Value]] = {
    "AveragePool": average_pool,
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "GlobalAveragePool": lambda builder, x: builder.reduce("ReduceMean", x, range(2, x.rank), True),
    "GlobalMaxPool": lambda builder, x: builder.reduce("ReduceMax", x, range(2, x.rank), True),
}
