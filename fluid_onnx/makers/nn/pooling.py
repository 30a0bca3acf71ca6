"""Pooling over sliding windows, and unpooling."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fluid import releases
from fluid_onnx.graph.element_types import FLOAT64
from fluid_onnx.makers.common import in_channels_first
from fluid_onnx.makers.nn import adaptive_pooling
from fluid_onnx.makers.nn.windows import (
    Pads,
    fixed_pads,
    is_same_padding,
    pad_spatial,
    require_pixels,
    spread,
    takes_auto_pad,
    window_pads,
    with_overhang,
)
from fluid_onnx.ops import Offsets, Operator, Scope, Size, UnsupportedError, Value, register
from fluid_onnx.variables.needs import PIXELS, require_length


@dataclass
class Windows:
    """Sliding windows, with `ceil_mode` turned into padding: runtimes and opsets disagree on ONNX's own."""

    kernel: list[int]
    strides: list[int]
    pads: Pads
    is_auto: bool
    is_same: bool

    @classmethod
    def of(cls, operator: Operator, scope: Scope, x: Value) -> Windows:
        require_pixels(x)
        kernel_name = "kernel_size" if "kernel_size" in operator.attrs else "ksize"
        kernel = spread(kernel_name, scope.fixed_list(operator, kernel_name), x.rank - 2)
        strides = spread("strides", operator.attr("strides"), len(kernel))
        ceil = operator.attr("ceil_mode", False)
        before, after = window_pads(operator, scope, x, kernel, strides)
        for axis, size in enumerate(x.dims[2:]):
            start, end = before[axis], after[axis] + (strides[axis] - 1) * ceil
            if isinstance(size, int) and isinstance(start, int) and isinstance(end, int):
                # Paddle's division truncates, so a window a little longer than the input still counts.
                steps = math.trunc((size + start + end - kernel[axis]) / strides[axis])
                needed = steps * strides[axis] + kernel[axis] - size - start
                end = max(needed, min(start, after[axis]))
            after[axis] = end
        is_auto = takes_auto_pad(operator, kernel, strides) and not ceil
        windows = cls(kernel, strides, (before, after), is_auto, is_same_padding(operator))
        # onnxruntime's kernels truncate as Paddle's do. Float64 has none, and is spelled out by ONNX's rule.
        return windows.held_whole(scope, x) if x.dtype == FLOAT64 else windows

    def held_whole(self, scope: Scope, x: Value) -> Windows:
        """With enough padding at the end for a window that is longer than the input."""
        if self.is_same:
            return self
        return replace(self, pads=with_overhang(scope, x, self.pads, self.kernel, self.strides))

    @property
    def attrs(self) -> dict[str, Any]:
        return {"kernel_shape": self.kernel, "strides": self.strides}

    def native_padding(self) -> dict[str, Any] | None:
        """ONNX's attributes for the padding, unless a window could lie wholly in it."""
        pads = fixed_pads(self.pads)
        if pads is None:
            return {"auto_pad": "SAME_UPPER"} if self.is_auto else None
        return {"pads": pads} if all(pad < k for pad, k in zip(pads, self.kernel * 2, strict=True)) else None

    def stay_in_padding(self, x: Value) -> bool:
        """Whether no window can reach further past the end than the first begins before the start."""
        for size, length, stride, before, after in zip(x.dims[2:], self.kernel, self.strides, *self.pads, strict=True):
            if isinstance(before, Value) or isinstance(after, Value) or after > before:
                return False
            if isinstance(size, str) and stride > 1 and length > before + after + 1:  # it may overhang
                return False
        return True

    def starts(self, scope: Scope, axis: int, count: Size) -> Value:
        return scope.range(0, count) * self.strides[axis] - self.pads[0][axis]


def _maximum(scope: Scope, x: Value, windows: Windows) -> Value:
    if padding := windows.native_padding():
        return scope.MaxPool(x, **windows.attrs, **padding)
    return scope.MaxPool(pad_spatial(scope, x, windows.pads, adaptive_pooling.lowest(x)), **windows.attrs)


def _mean_of_whole_windows(scope: Scope, x: Value, windows: Windows) -> Value:
    """Zeros past the input count too. Kernels disagree on those that the padding does not cover."""
    windows = windows.held_whole(scope, x)
    if padding := windows.native_padding():
        return scope.AveragePool(x, count_include_pad=1, **windows.attrs, **padding)
    return scope.AveragePool(pad_spatial(scope, x, windows.pads), count_include_pad=1, **windows.attrs)


def _average(scope: Scope, x: Value, windows: Windows, exclusive: bool) -> Value:
    """Without `exclusive`, Paddle 2 counts padding, but no more of it at the end than at the start."""
    before, after = windows.pads
    padding = windows.native_padding()
    if not exclusive and (windows.stay_in_padding(x) or not scope.follows(releases.AVERAGE_SKIPS_OVERHANG)):
        return _mean_of_whole_windows(scope, x, windows)
    if padding and (exclusive or all(start == 0 for start in before)):
        return scope.AveragePool(x, **windows.attrs, **padding)
    result = _mean_of_whole_windows(scope, x, windows)
    weights = scope.constant(math.prod(windows.kernel), x.dtype)
    for axis, size in enumerate(scope.dims(x)[2:]):
        starts = windows.starts(scope, axis, scope.dim(result, 2 + axis))
        ends = scope.minimum(starts + windows.kernel[axis], size if exclusive else size + before[axis])
        counts = scope.cast(ends - (scope.maximum(starts, 0) if exclusive else starts), x.dtype)
        weights = weights / scope.unsqueeze(counts, range(1, len(after) - axis))
    return result * weights


@register("pool2d", "pool3d", limits="a kernel given as a tensor only if adaptive", needs={"X": PIXELS})
def pool2d_op(operator: Operator, scope: Scope) -> Value:
    kind, exclusive = operator.attr("pooling_type"), operator.attr("exclusive")
    if kind not in ("max", "avg"):
        raise UnsupportedError(f"the pooling type '{kind}' is unknown")

    def pool(x: Value) -> Value:
        if (sizes := _adaptive_sizes(operator, scope, x)) is not None:
            return adaptive_pooling.pool(scope, x, sizes, kind)
        windows = Windows.of(operator, scope, x)
        if tuple(windows.kernel) == x.dims[2:] and fixed_pads(windows.pads) == [0, 0] * len(windows.kernel):
            return adaptive_pooling.pool(scope, x, [1] * len(windows.kernel), kind)
        return _maximum(scope, x, windows) if kind == "max" else _average(scope, x, windows, exclusive)

    return in_channels_first(scope, scope.input(operator, "X"), operator.attr("data_format"), pool)


def _adaptive_sizes(operator: Operator, scope: Scope, x: Value) -> list[Size] | None:
    """The sizes of the result, if they are what is given; the attributes of sliding windows then mean nothing."""
    is_global, is_adaptive = operator.attr("global_pooling"), operator.attr("adaptive")
    if not (is_global or is_adaptive):
        return None
    operator.attrs_read.update(("strides", "paddings", "ceil_mode", "padding_algorithm"))
    sizes = scope.size_list(operator, "ksize")
    if is_global:
        return scope.dims(x)[2:] if is_adaptive else [1] * (x.rank - 2)
    return sizes


@register("lp_pool2d", ignores={"exclusive", "pooling_type"}, needs={"X": PIXELS})
def lp_pool2d_op(operator: Operator, scope: Scope) -> Value:
    power = operator.attr("norm_type")
    if power == 0:
        raise UnsupportedError("its norm_type is 0")

    def pool(x: Value) -> Value:
        windows = Windows.of(operator, scope, x)
        if power == math.inf:
            return _maximum(scope, x, windows)
        sums = _mean_of_whole_windows(scope, scope.Pow(x, power), windows) * math.prod(windows.kernel)
        return scope.Pow(sums, 1 / power)

    return in_channels_first(scope, scope.input(operator, "X"), operator.attr("data_format"), pool)


@register(
    "max_pool2d_with_index",
    "max_pool3d_with_index",
    offsets={"max_pool2d_with_index": Offsets.NEVER},
    needs={"X": PIXELS},
)
def max_pool2d_with_index_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x = scope.input(operator, "X")
    if (sizes := _adaptive_sizes(operator, scope, x)) is not None:
        require_length("ksize", sizes, x.rank - 2)
        spans = [adaptive_pooling.even_spans(scope, *pair) for pair in zip(scope.dims(x)[2:], sizes, strict=True)]
        result = adaptive_pooling.pool(scope, x, sizes, "max")
        return {"Out": result, "Mask": adaptive_pooling.maxima(scope, x, spans)[1]}
    windows = Windows.of(operator, scope, x)
    if (padding := windows.native_padding()) and scope.wanted(operator, "Mask"):
        result, places = scope.node("MaxPool", [x], 2, **windows.attrs, **padding)
        return {"Out": result, "Mask": scope.cast(places % scope.product(scope.dims(x)[2:]), np.int32)}
    result, spans = _maximum(scope, x, windows), []
    for axis, size in enumerate(scope.dims(x)[2:]):
        starts, length = windows.starts(scope, axis, scope.dim(result, 2 + axis)), windows.kernel[axis]
        spans.append(
            adaptive_pooling.Spans(scope.clip(starts, 0, size - 1), scope.clip(starts + length, 1, size), length)
        )
    places = adaptive_pooling.maxima(scope, x, spans)[1]
    return {"Out": result, "Mask": scope.Where(result > adaptive_pooling.lowest(x), places, -1)}


@register("unpool", "unpool3d", ignores={"data_format", "unpooling_type"}, needs={"X": PIXELS})
def unpool_op(operator: Operator, scope: Scope) -> Value:
    x, places = scope.inputs(operator, "X", "Indices")
    kernel, strides, pads = (operator.attr(name) for name in ("ksize", "strides", "paddings"))
    leading, sizes = scope.dims(x)[:2], scope.size_list(operator, "output_size")[2 - x.rank :]
    if 0 in sizes and scope.program.format == "pir":  # in protobuf, 0 is the default and means "work it out"
        return scope.full(leading + sizes, 0, x.dtype)
    if not sizes or any(isinstance(size, int) and size <= 0 for size in sizes):
        for name, numbers in (("ksize", kernel), ("strides", strides), ("paddings", pads)):
            require_length(name, numbers, x.rank - 2)
        sizes = [(n - 1) * s - 2 * p + k for n, k, s, p in zip(scope.dims(x)[2:], kernel, strides, pads, strict=True)]
    flat = [*leading, scope.product(scope.dims(x)[2:])]
    canvas = scope.full([*leading, scope.product(sizes)], 0, x.dtype)
    filled = scope.ScatterElements(canvas, scope.reshape(places, flat), scope.reshape(x, flat), axis=2)
    return scope.reshape(filled, leading + sizes)
