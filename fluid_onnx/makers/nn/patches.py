"""Operators that move pixels between space and channels."""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.opsets import TO_END
from fluid_onnx.makers.common import in_channels_first
from fluid_onnx.makers.nn.windows import pad_spatial, window_counts, with_overhang
from fluid_onnx.ops import Offsets, Operator, Scope, Value, register
from fluid_onnx.variables.needs import CHANNELS, IMAGES, POSITIVE, POSITIVE_PAIR, Numbers


@register("pixel_shuffle", offsets=Offsets.NEVER)
def pixel_shuffle_op(operator: Operator, scope: Scope) -> Value:
    x, factor = scope.input(operator, "X"), operator.attr("upscale_factor")
    layout = operator.attr("data_format", "NCHW")
    return in_channels_first(scope, x, layout, lambda x: scope.DepthToSpace(x, blocksize=factor, mode="CRD"))


@register("pixel_unshuffle", offsets=Offsets.NEVER, needs={"X": IMAGES, "downscale_factor": POSITIVE})
def pixel_unshuffle_op(operator: Operator, scope: Scope) -> Value:
    factor = operator.attr("downscale_factor")

    def unshuffle(x: Value) -> Value:
        batch, channels, height, width = scope.dims(x)
        blocks = scope.reshape(x, [batch, channels, height // factor, factor, width // factor, factor])
        sizes = [batch, channels * factor**2, height // factor, width // factor]
        return scope.reshape(scope.transpose(blocks, [0, 1, 3, 5, 2, 4]), sizes)

    return in_channels_first(scope, scope.input(operator, "X"), operator.attr("data_format"), unshuffle)


@register("space_to_depth", needs={"X": IMAGES, "blocksize": POSITIVE})
def space_to_depth_op(operator: Operator, scope: Scope) -> Value:
    """Darknet's "reorg": it moves depth to space, then reads the memory as if it had done the opposite."""
    x, block = scope.input(operator, "X"), operator.attr("blocksize")
    batch, channels, height, width = scope.dims(x)
    sizes = [batch, channels * block**2, height // block, width // block]
    return scope.reshape(scope.DepthToSpace(x, blocksize=block), sizes)


def _shuffle_channels(scope: Scope, x: Value, groups: int) -> Value:
    batch, channels, *rest = scope.dims(x)
    grouped = scope.reshape(x, [batch, groups, channels // groups, *rest])
    return scope.reshape(scope.move_axis(grouped, 1, 2), scope.dims(x))


@register("channel_shuffle", offsets=Offsets.NEVER, needs={"X": CHANNELS, "groups": POSITIVE})
def channel_shuffle_op(operator: Operator, scope: Scope) -> Value:
    x, groups = scope.input(operator, "X"), operator.attr("groups")
    return in_channels_first(scope, x, operator.attr("data_format"), lambda x: _shuffle_channels(scope, x, groups))


@register("shuffle_channel", offsets=Offsets.NEVER, needs={"X": CHANNELS, "group": POSITIVE})
def shuffle_channel_op(operator: Operator, scope: Scope) -> Value:
    return _shuffle_channels(scope, scope.input(operator, "X"), operator.attr("group"))


@register("temporal_shift", needs={"X": IMAGES, "seg_num": POSITIVE})
def temporal_shift_op(operator: Operator, scope: Scope) -> Value:
    frames, ratio = operator.attr("seg_num"), operator.attr("shift_ratio")

    def shift(x: Value) -> Value:
        channels = scope.dim(x, 1)
        shifted = scope.cast(channels, np.float32) * [ratio, 2 * ratio]
        delayed, advanced = scope.sizes(scope.cast(shifted, np.int64))
        clips = scope.pad(scope.reshape(x, [-1, frames, *scope.dims(x)[1:]]), [0, 1, 0, 0, 0], [0, 1, 0, 0, 0])
        parts = [
            scope.slice(clips, [1, 2], [start, first], [start + frames, last])
            for start, first, last in ((0, 0, delayed), (2, delayed, advanced), (1, advanced, TO_END))
        ]
        return scope.reshape(scope.concat(parts, 2), scope.dims(x))

    return in_channels_first(scope, scope.input(operator, "X"), operator.attr("data_format", "NCHW"), shift)


LONGEST_SIDE = 2**16  # of an image or its padding: `fold` works out the sources of each pixel in turn
_PATCH_NEEDS = {
    "kernel_sizes": POSITIVE_PAIR,
    "strides": POSITIVE_PAIR,
    "dilations": Numbers(above=0, most=LONGEST_SIDE, count=2),
    "paddings": Numbers(least=-LONGEST_SIDE, most=LONGEST_SIDE, least_count=2),
}


def _patch_attributes(operator: Operator) -> list[list[int]]:
    """The kernel, strides, dilations, and padding before and after."""
    pads = operator.attr("paddings")
    return [*(operator.attr(name) for name in ("kernel_sizes", "strides", "dilations")), pads[:2], pads[-2:]]


@register("unfold", offsets=Offsets.NEVER, needs={"X": IMAGES, **_PATCH_NEEDS})
def unfold_op(operator: Operator, scope: Scope) -> Value:
    x, (kernel, strides, dilations, before, after) = scope.input(operator, "X"), _patch_attributes(operator)
    batch, channels = scope.dims(x)[:2]
    reaches = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    pads = with_overhang(scope, x, ([*before], [*after]), reaches, strides)
    counts = window_counts(scope, x, pads, reaches, strides)
    x = pad_spatial(scope, x, pads)
    for axis in (1, 0):
        offsets = np.arange(kernel[axis]).reshape(-1, 1) * dilations[axis]
        x = scope.Gather(x, scope.range(0, counts[axis]) * strides[axis] + offsets, axis=2 + axis)
    patches = scope.transpose(x, [0, 1, 2, 4, 3, 5])
    return scope.reshape(patches, [batch, channels * kernel[0] * kernel[1], scope.product(counts)])


@register("fold", needs={"output_sizes": Numbers(above=0, most=LONGEST_SIDE, count=2), **_PATCH_NEEDS})
def fold_op(operator: Operator, scope: Scope) -> Value:
    """Each pixel gathers what the patches hold for it, and adds that up: along one axis and then the other."""
    x, (kernel, strides, dilations, before, after) = scope.input(operator, "X"), _patch_attributes(operator)
    sizes = operator.attr("output_sizes")
    batch, channels = scope.dim(x, 0), scope.dim(x, 1) // (kernel[0] * kernel[1])
    places = []  # for each axis, where in the image each pair of a tap and a patch lies
    for axis in (0, 1):
        room = sizes[axis] + before[axis] + after[axis] - dilations[axis] * (kernel[axis] - 1) - 1
        starts = np.arange(int(room / strides[axis]) + 1) * strides[axis] - before[axis]
        places.append(np.arange(kernel[axis]).reshape(-1, 1) * dilations[axis] + starts)
    patches = scope.reshape(x, [batch, channels, *kernel, places[0].shape[1], places[1].shape[1]])
    image = scope.reshape(
        scope.transpose(patches, [0, 1, 2, 4, 3, 5]), [batch, channels, places[0].size, places[1].size]
    )
    image = pad_spatial(scope, image, ([0, 0], [1, 1]))
    for axis in (0, 1):
        terms = scope.Gather(image, _sources(places[axis].reshape(-1), sizes[axis]), axis=2 + axis)
        image = scope.reduce("ReduceSum", terms, [2 + axis])
    return image


def _sources(places: np.ndarray, size: int) -> np.ndarray:
    """A column for each pixel, of the entries that lie on it. The entry after the last fills up a short one."""
    entries = [np.flatnonzero(places == pixel) for pixel in range(size)]
    table = np.full((max([1, *map(len, entries)]), size), len(places), np.int64)
    for pixel, found in enumerate(entries):
        table[: len(found), pixel] = found
    return table
