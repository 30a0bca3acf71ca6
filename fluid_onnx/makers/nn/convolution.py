"""Convolutions and transposed convolutions."""

from __future__ import annotations

from typing import Any

from fluid_onnx.makers.common import in_channels_first
from fluid_onnx.makers.nn.windows import (
    fixed_pads,
    has_no_window,
    is_same_padding,
    pad_spatial,
    require_pixels,
    spread,
    takes_auto_pad,
    window_counts,
    window_pads,
    with_overhang,
)
from fluid_onnx.ops import Offsets, Operator, Scope, Size, UnsupportedError, Value, register
from fluid_onnx.variables.needs import PIXELS, Numbers, Tensors, require_length

IGNORED = {"Scale_in", "Scale_out", "Scale_in_eltwise", "Scale_weights"}  # read by oneDNN's int8 kernels only


def _attributes(operator: Operator, x: Value, weights: Value) -> dict[str, Any]:
    Tensors(rank=weights.rank).check("Input", x)
    kernel = list(weights.dims[2:])
    dilations = spread("dilations", operator.attr("dilations"), len(kernel))
    return {
        "kernel_shape": kernel if all(isinstance(size, int) for size in kernel) else None,
        "strides": spread("strides", operator.attr("strides"), len(kernel)),
        "dilations": [1] * len(kernel) if is_same_padding(operator) else dilations,  # as Paddle does
        "group": max(operator.attr("groups"), 1),
    }


def _kernel(scope: Scope, weights: Value) -> list[Size]:
    """A tracker's kernel is cut from an image, and so may have dynamic sizes."""
    return [scope.dim(weights, axis) for axis in range(2, weights.rank)]


@register(
    "conv2d",
    "depthwise_conv2d",
    "conv3d",
    ignores=IGNORED,
    limits="the run stops if a dynamic size leaves no room for any window",
    offsets=Offsets.ONLY_IN_FLUID,
    needs={"Filter": PIXELS},
)
def conv2d_op(operator: Operator, scope: Scope) -> Value:
    x, weights = scope.inputs(operator, "Input", "Filter")
    attrs, kernel = _attributes(operator, x, weights), _kernel(scope, weights)

    def convolve(x: Value) -> Value:
        require_pixels(x)
        channels, per_group = x.dims[1], weights.dims[1]
        if isinstance(channels, int) and isinstance(per_group, int) and channels != per_group * attrs["group"]:
            raise UnsupportedError(f"its input has {channels} channels, but its weights take {per_group} a group")
        pads = window_pads(operator, scope, x, kernel, attrs["strides"])
        if not is_same_padding(operator):
            reaches = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, attrs["dilations"], strict=True)]
            pads = with_overhang(scope, x, pads, reaches, attrs["strides"])
            if has_no_window(x, pads, reaches):  # which Conv does not allow
                counts = window_counts(scope, x, pads, reaches, attrs["strides"])
                return scope.full([scope.dim(x, 0), scope.dim(weights, 0), *counts], 0, x.dtype)
        if known := fixed_pads(pads):
            return scope.Conv(x, weights, pads=known, **attrs)
        if attrs["kernel_shape"] and takes_auto_pad(operator, attrs["kernel_shape"], attrs["strides"]):
            return scope.Conv(x, weights, auto_pad="SAME_UPPER", **attrs)
        return scope.Conv(pad_spatial(scope, x, pads), weights, **attrs)

    return in_channels_first(scope, x, operator.attr("data_format"), convolve)


@register(
    "conv2d_transpose",
    "depthwise_conv2d_transpose",
    "conv3d_transpose",
    offsets={"conv2d_transpose": Offsets.NEVER},
    needs={"Filter": PIXELS},
)
def conv2d_transpose_op(operator: Operator, scope: Scope) -> Value:
    x, weights = scope.inputs(operator, "Input", "Filter")
    attrs = _attributes(operator, x, weights)
    kernel, strides, dilations = _kernel(scope, weights), attrs["strides"], attrs["dilations"]
    asked = scope.size_list(operator, "output_size")
    saved_extra = spread("output_padding", operator.attr("output_padding", []) or [0], len(kernel), Numbers())
    require_length("output_size", asked or kernel, len(kernel))

    def convolve(x: Value) -> Value:
        require_pixels(x)
        before, after = window_pads(operator, scope, x, kernel, strides)
        natural = [
            (size - 1) * strides[axis] + (dilations[axis] * (kernel[axis] - 1) + 1 - before[axis] - after[axis])
            for axis, size in enumerate(scope.dims(x)[2:])
        ]
        extra: list[Size] = [*saved_extra] if not asked else [a - b for a, b in zip(asked, natural, strict=True)]
        pads = fixed_pads((before, after))
        if pads and all(isinstance(more, int) and 0 <= more < s for more, s in zip(extra, strides, strict=True)):
            return scope.ConvTranspose(x, weights, pads=pads, output_padding=extra if any(extra) else None, **attrs)
        sizes = asked or [size + more for size, more in zip(natural, extra, strict=True)]
        whole = scope.ConvTranspose(x, weights, output_padding=[stride - 1 for stride in strides], **attrs)
        ends = [start + size - had for start, size, had in zip(before, sizes, scope.dims(whole)[2:], strict=True)]
        return scope.assume(pad_spatial(scope, whole, ([-start for start in before], ends)), [None, None, *sizes])

    return in_channels_first(scope, x, operator.attr("data_format"), convolve)
