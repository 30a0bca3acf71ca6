"""Operators that make, move, repeat or drop the rows of sequences."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from fluid_onnx.graph.element_types import INT64, is_float
from fluid_onnx.makers.nn.windows import pad_spatial, window_counts, with_overhang
from fluid_onnx.makers.sequence.offsets import (
    column,
    ends_of,
    flat,
    indices,
    integers,
    keep_rows,
    lengths_of,
    longest_of,
    offsets_of,
    owners_of,
    padded_rows,
    places_of,
    sequence_input,
    spans,
    starts_of,
    take,
    with_spare_row,
)
from fluid_onnx.ops import Operator, Scope, UnsupportedError, register
from fluid_onnx.variables.bindings import Ragged
from fluid_onnx.variables.needs import IMAGES, POSITIVE_PAIR, Numbers


@register("lod_reset")
def lod_reset_op(operator: Operator, scope: Scope) -> Ragged:
    x, y = scope.input(operator, "X"), scope.optional(operator, "Y")
    stated, appends = operator.attr("target_lod"), operator.attr("append", False)
    if lod := scope.lod(operator, "Y"):
        return Ragged(x, lod)
    offsets = scope.constant(stated, INT64) if y is None else integers(scope, y)
    return Ragged(x, (*(scope.lod(operator, "X") if appends else ()), offsets))


@register("sequence_expand")
def sequence_expand_op(operator: Operator, scope: Scope) -> Ragged:
    x, lod = scope.input(operator, "X"), scope.lod(operator, "X")
    (y, repeats), level = sequence_input(operator, scope, "Y", nested=True), operator.attr("ref_level")
    if not -len(repeats) <= level < len(repeats):
        raise UnsupportedError(f"its ref_level is {level}, but Y has {len(repeats)} levels of offsets (LoD)")
    is_innermost = level in (-1, len(repeats) - 1)
    return take(scope, x, lod, owners_of(scope, repeats[level], scope.dim(y, 0) if is_innermost else None))


@register("sequence_expand_as")
def sequence_expand_as_op(operator: Operator, scope: Scope) -> Ragged:
    y, lod = sequence_input(operator, scope, "Y")
    return Ragged(scope.Gather(scope.input(operator, "X"), owners_of(scope, lod[0], scope.dim(y, 0))), lod)


@register("sequence_concat")
def sequence_concat_op(operator: Operator, scope: Scope) -> Ragged:

    parts = [part for part in scope.bindings(operator, "X") if isinstance(part, Ragged) and len(part.lod) == 1]
    if not parts or len(parts) < len(operator.inputs["X"]):
        raise UnsupportedError("all its inputs must be sequences with one level of offsets (LoD)")
    starts, before = [], scope.constant([0])
    for part in parts:
        starts.append(starts_of(scope, part.lod[0]) + before)
        before = before + scope.dim(part.rows, 0)
    lengths = [lengths_of(scope, part.lod[0]) for part in parts]
    rows, _ = spans(scope, flat(scope, scope.stack(starts, 1)), flat(scope, scope.stack(lengths, 1)))
    joined = scope.concat([part.rows for part in parts], 0)
    return Ragged(scope.Gather(joined, rows), (reduce(scope.Add, [part.lod[0] for part in parts]),))


@register("sequence_reshape")
def sequence_reshape_op(operator: Operator, scope: Scope) -> Ragged:
    (x, lod), width = sequence_input(operator, scope), operator.attr("new_dim")
    return Ragged(scope.reshape(x, [-1, width]), (lod[0] * scope.dim(x, 1) // width,))


@register("sequence_reverse")
def sequence_reverse_op(operator: Operator, scope: Scope) -> Ragged:
    x, lod = sequence_input(operator, scope)
    owners, positions = places_of(scope, lod[0], scope.dim(x, 0))
    return Ragged(scope.Gather(x, scope.Gather(ends_of(scope, lod[0]) - 1, owners) - positions), lod)


@register("sequence_slice")
def sequence_slice_op(operator: Operator, scope: Scope) -> Ragged:
    x, lod = sequence_input(operator, scope)
    shifts, lengths = (integers(scope, each) for each in scope.inputs(operator, "Offset", "Length"))
    rows, offsets = spans(scope, starts_of(scope, lod[0]) + shifts, lengths)
    return Ragged(scope.Gather(x, rows), (offsets,))


@register("sequence_erase")
def sequence_erase_op(operator: Operator, scope: Scope) -> Ragged:
    (x, lod), tokens = sequence_input(operator, scope, nested=True), operator.attr("tokens")
    if not tokens:
        return Ragged(x, lod)
    matches = scope.cast(scope.Equal(column(scope, flat(scope, x)), tokens), INT64)
    rows, offsets = keep_rows(scope, x, lod[-1], scope.reduce("ReduceSum", matches, [1]) < 1)
    return Ragged(rows, (*lod[:-1], offsets))


@register("sequence_pad")
def sequence_pad_op(operator: Operator, scope: Scope) -> dict[str, Ragged]:
    (x, lod), filler = sequence_input(operator, scope), scope.input(operator, "PadValue")
    lengths, length = lengths_of(scope, lod[0]), operator.attr("padded_length")
    rows = padded_rows(scope, lod[0], longest_of(scope, lengths) if length == -1 else length)
    filler = scope.scalar(filler) if filler.size == 1 else scope.reshape(filler, scope.dims(x)[1:])
    declared = scope.declared(operator, "Length").shape  # a column until Fluid 1.6
    return {
        "Out": Ragged(scope.Gather(with_spare_row(scope, x, filler), rows), ()),
        "Length": Ragged(column(scope, lengths, len(declared or ())), ()),
    }


@register("sequence_unpad")
def sequence_unpad_op(operator: Operator, scope: Scope) -> Ragged:
    x = scope.input(operator, "X")
    offsets = offsets_of(scope, integers(scope, scope.input(operator, "Length")))
    return Ragged(column(scope, scope.GatherND(x, scope.stack(places_of(scope, offsets), 1))), (offsets,))


@register("sequence_scatter", opset=16)
def sequence_scatter_op(operator: Operator, scope: Scope) -> Ragged:
    (x, updates), (ids, lod) = scope.inputs(operator, "X", "Updates"), sequence_input(operator, scope, "Ids")
    places = owners_of(scope, lod[0], scope.dim(ids, 0)) * scope.product(scope.dims(x)[1:]) + integers(scope, ids)
    result = scope.ScatterElements(flat(scope, x), places, flat(scope, updates), reduction="add")
    return Ragged(scope.reshape(result, scope.dims(x)), ())


@register("sequence_mask")
def sequence_mask_op(operator: Operator, scope: Scope) -> Ragged:
    given = scope.input(operator, "X")
    lengths = scope.cast(given, INT64)
    length = scope.size(operator, "maxlen", "MaxLenTensor")
    if isinstance(length, int) and length < 0:
        length = longest_of(scope, flat(scope, lengths))
    if is_float(given.dtype):  # a length of 1.5 covers the places 0 and 1
        lengths = scope.cast(scope.Ceil(given), INT64)
    mask = indices(scope, length) < scope.unsqueeze(lengths, [-1])
    return Ragged(scope.cast(mask, scope.dtype(operator, "out_dtype")), ())


@register(
    "im2sequence", needs={"X": IMAGES, "kernels": POSITIVE_PAIR, "strides": POSITIVE_PAIR, "paddings": Numbers(count=4)}
)
def im2sequence_op(operator: Operator, scope: Scope) -> Ragged:
    x, real_sizes = scope.input(operator, "X"), scope.optional(operator, "Y")
    kernels, strides, pads, shrink = map(operator.attr, ("kernels", "strides", "paddings", "out_stride"))
    images, channels, *sizes = scope.dims(x)

    def window_count(size: Any, axis: int) -> Any:
        return (size + (pads[axis] + pads[axis + 2] - kernels[axis])) // strides[axis] + 1

    grown = with_overhang(scope, x, (pads[:2], pads[2:]), kernels, strides)
    counts = window_counts(scope, x, grown, kernels, strides)
    patches = pad_spatial(scope, x, grown)
    for axis in (1, 0):
        places = column(scope, indices(scope, counts[axis]) * strides[axis]) + np.arange(kernels[axis])
        patches = scope.Gather(patches, places, axis=2 + axis)
    patches = scope.transpose(patches, [0, 2, 4, 1, 3, 5])
    width = scope.product([channels, *kernels])
    if real_sizes is None:
        offsets = indices(scope, images + 1) * scope.product(counts)
        return Ragged(scope.reshape(patches, [-1, width]), (offsets,))
    real = (scope.cast(real_sizes, INT64) + (np.array(shrink) - 1)) // np.array(shrink)
    real = scope.Where(scope.vector([images]) > 1, real, scope.vector(sizes))  # Paddle ignores them for one image
    heights, widths = (window_count(scope.Gather(real, axis, axis=1), axis) for axis in (0, 1))
    offsets = offsets_of(scope, heights * widths)
    owners, positions = places_of(scope, offsets)
    across = scope.Gather(widths, owners)
    chosen = scope.GatherND(patches, scope.stack([owners, positions // across, positions % across], 1))
    return Ragged(scope.reshape(chosen, [-1, width]), (offsets,))
