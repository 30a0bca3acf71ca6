"""Convolves a picture before it is enlarged rather than after, when it has fewer pixels."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from fluid_onnx.graph.symbols import Symbols
from fluid_onnx.graph.values import Dim, Node, Value
from fluid_onnx.passes.convolutions import Convolution
from fluid_onnx.passes.rewriter import Rewriter, Rules

# With fewer, adding up the overlapping results of a ConvTranspose costs more than its smaller product saves.
FEWEST_TRANSPOSED_CHANNELS = 72
STRIDE = 2  # of that ConvTranspose. A larger one would make its weights much larger
TO_CHANNELS_LAST = [0, 2, 3, 1]
TO_CHANNELS_FIRST = [0, 3, 1, 2]


class _Part(NamedTuple):
    """One of the tensors that were joined into a convolution's input."""

    value: Value
    channels: list[int]  # its places there


class _Enlargement(NamedTuple):
    """A resizing that treats all channels alike, and whose weights add up to 1 for each new pixel."""

    source: Value
    apply: Callable[[Value], Value]  # to another picture of the source's height and width


def mix_before_enlarging(node: Node, rewriter: Rewriter) -> Value | None:
    """conv(concat(enlarge(a), b)) as enlarge(conv(a)) + conv(b), for a 1x1 convolution."""
    layer = Convolution.of(node, rewriter)
    if layer is None or not layer.only_mixes_channels:
        return None
    width = _width_of_readers(layer.x, rewriter)
    if width is None:
        return None
    enlarged = []
    others = []
    for part in _parts(layer, rewriter):
        enlargement = _enlargement(part.value, rewriter)
        if enlargement and width <= len(part.channels):  # or there would be more to enlarge than before
            enlarged.append((part, enlargement))
        else:
            others.append(part)
    if not enlarged:
        return None
    terms: list[Value] = []
    for part, enlargement in enlarged:
        bias = None if terms or others else layer.bias
        terms.append(enlargement.apply(layer.over(enlargement.source, layer.weights_for(part.channels), bias)))
    return reduce(add, [*terms, *_convolved(layer, others)])


def _width_of_readers(x: Value, rewriter: Rewriter) -> int | None:
    """The channels of all their results. None unless all only mix channels, or `x` would be made all the same."""
    readers = rewriter.readers(x)
    layers = [Convolution(node) for node in readers if node.op_type == "Conv" and node.input(1).is_const]
    if len(layers) < max(len(readers), rewriter.uses(x)) or not all(layer.only_mixes_channels for layer in layers):
        return None
    return sum(layer.outputs for layer in layers)


def _parts(layer: Convolution, rewriter: Rewriter) -> list[_Part]:
    concat = rewriter.own(layer.x) and layer.x.made_by("Concat")
    if not concat or concat.attrs["axis"] not in (1, -3):
        return [_Part(layer.x, list(range(layer.inputs)))]
    parts = []
    start = 0
    for value in map(concat.input, range(len(concat.inputs))):
        width = None if value.shape is None else value.dims[1]
        if not isinstance(width, int) or not width:
            return []
        parts.append(_Part(value, list(range(start, start + width))))
        start += width
    return parts


def _convolved(layer: Convolution, parts: list[_Part]) -> list[Value]:
    """What these parts and the bias add to the layer's result, if there are any parts."""
    if not parts:
        return []
    joined = layer.x.builder.concat([part.value for part in parts], 1)
    return [layer.over(joined, layer.weights_for(_channels_of(parts)), layer.bias)]


def _channels_of(parts: list[_Part]) -> list[int]:
    return [channel for part in parts for channel in part.channels]


def _enlargement(value: Value, rewriter: Rewriter) -> _Enlargement | None:
    found = _by_resize(value, rewriter) or _by_gathers(value, rewriter)
    if found is None or found.source.dims[:2] != value.dims[:2]:
        return None
    sides = zip(found.source.dims[2:], value.dims[2:], strict=True)
    grows = all(_is_larger(new, old, rewriter.builder.symbols) for old, new in sides)
    return found if grows or _repeats(value) > 1 else None


def _is_larger(new: Dim, old: Dim, symbols: Symbols) -> bool:
    if isinstance(new, int) and isinstance(old, int):
        return new > old
    multiple = symbols.quotient([new], [old])
    return old == 1 or (isinstance(multiple, int) and multiple > 1) or symbols.is_strided_from(old, new)


def _by_resize(value: Value, rewriter: Rewriter) -> _Enlargement | None:
    resize = value.made_by("Resize")
    if resize is None or resize.input(0).shape is None or not _has_one_reader(value, rewriter):
        return None

    def apply(x: Value) -> Value:
        builder = rewriter.builder
        sizes = resize.optional(3)
        if sizes is None:
            return builder.Resize(x, *resize.inputs[1:], **resize.attrs)
        sizes = builder.Concat(builder.Gather(sizes, [0]), [x.dims[1]], builder.Gather(sizes, [2, 3]), axis=0)
        resized = builder.Resize(x, *resize.inputs[1:3], sizes, **resize.attrs)
        return builder.assume(resized, [*x.dims[:2], *value.dims[2:]])

    return _Enlargement(resize.input(0), apply)


def _by_gathers(value: Value, rewriter: Rewriter) -> _Enlargement | None:
    """The nearest pixels, where Resize would pick others than Paddle."""
    back = value.made_by("Transpose") if _has_one_reader(value, rewriter) else None
    columns = back and rewriter.sole(back.input(0), "Gather")
    rows = columns and rewriter.sole(columns.input(0), "Gather")
    there = rows and rewriter.sole(rows.input(0), "Transpose")
    if not (back and columns and rows and there):
        return None
    moves = [there.attrs.get("perm"), rows.attrs.get("axis"), columns.attrs.get("axis"), back.attrs.get("perm")]
    if moves != [TO_CHANNELS_LAST, 1, 2, TO_CHANNELS_FIRST] or {rows.input(1).rank, columns.input(1).rank} != {1}:
        return None

    def apply(x: Value) -> Value:
        builder = rewriter.builder
        x = builder.Gather(builder.transpose(x, TO_CHANNELS_LAST), rows.input(1), axis=1)
        x = builder.Gather(x, columns.input(1), axis=2)
        return builder.transpose(x, TO_CHANNELS_FIRST)

    return _Enlargement(there.input(0), apply)


def _has_one_reader(value: Value, rewriter: Rewriter) -> bool:
    return rewriter.own(value) is not None and rewriter.uses(value) == 1


def transposed_for_repeated(node: Node, rewriter: Rewriter) -> Value | None:
    """A convolution over repeated pixels as a ConvTranspose of the originals: 16 products in place of 36."""
    layer = Convolution.of(node, rewriter)
    if layer is None or layer.groups > 1 or layer.strides != [1, 1] or layer.is_dilated or min(layer.kernel) < 2:
        return None
    pads = [size - 1 - pad for size, pad in zip(layer.kernel * 2, layer.pads, strict=True)]
    if min(pads) < 0 or rewriter.uses(layer.x) > 1:
        return None
    repeated: list[_Part] = []
    others: list[_Part] = []
    for part in _parts(layer, rewriter):
        is_repeated = _repeats(part.value) % STRIDE == 0 and _has_one_reader(part.value, rewriter)
        (repeated if is_repeated else others).append(part)
    channels = _channels_of(repeated)
    if len(channels) < FEWEST_TRANSPOSED_CHANNELS:
        return None
    builder = rewriter.builder
    coarse = builder.concat([_half_as_large(part.value) for part in repeated], 1)
    kernel = [size + STRIDE - 1 for size in layer.kernel]
    weights = layer.new_weights(lambda array: _spread(array[:, channels]), [len(channels), layer.outputs, *kernel])
    bias = None if others else layer.bias
    spread = builder.ConvTranspose(coarse, weights, bias, kernel_shape=kernel, pads=pads, strides=[STRIDE] * 2)
    return reduce(add, [spread, *_convolved(layer, others)])


def _repeats(value: Value) -> int:
    """How often each pixel of a smaller picture stands in this one, along each side."""
    resize = value.made_by("Resize")
    scales = resize.optional(2) if resize else None
    if resize is None or scales is None or not scales.is_const or scales.size != 4:
        return 1
    rounding = [resize.attrs.get(name) for name in ("mode", "coordinate_transformation_mode", "nearest_mode")]
    times = int(scales.load()[-1])
    is_repeating = rounding == ["nearest", "asymmetric", "floor"] and scales.load().tolist() == [1, 1, times, times]
    return times if is_repeating else 1


def _half_as_large(value: Value) -> Value:
    resize = value.node
    assert resize is not None
    times = _repeats(value) // STRIDE
    if times == 1:
        return resize.input(0)
    return resize.input(0).builder.resize(resize.input(0), scales=[1, 1, times, times], **resize.attrs)


def _spread(weights: np.ndarray) -> np.ndarray:
    """What one original pixel adds to the results around it: the mirrored kernel, once for each of its copies."""
    mirrored = weights[:, :, ::-1, ::-1].swapaxes(0, 1).astype(np.float64)
    shifts = [(shift, STRIDE - 1 - shift) for shift in range(STRIDE)]
    return np.asarray(sum(np.pad(mirrored, [(0, 0), (0, 0), down, across]) for down in shifts for across in shifts))


RULES: Rules = [(("Conv",), mix_before_enlarging), (("Conv",), transposed_for_repeated)]
