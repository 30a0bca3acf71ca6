"""Weights that are stored in 8 or 16 bits, and computed with in float32. Runtimes widen them as the file loads."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from fluid_onnx.compress.layer_weights import CONVOLUTIONS, LayerWeight
from fluid_onnx.compress.splicing import emit, keep, named, on_loading, respell, take_over, times, widened
from fluid_onnx.graph.builder import Builder
from fluid_onnx.graph.element_types import FLOAT16, FLOAT32, INT8
from fluid_onnx.graph.values import Graph, Node, Value
from fluid_onnx.passes.prune import prune

HIGHEST_LEVEL = 127
_EVEN_ENOUGH = 0.5  # Scales for columns that all reach this share of the range would gain less than a bit.
_TINY = np.finfo(FLOAT32).tiny


class Scales(NamedTuple):
    """A weight is its levels times both. One outlier then coarsens neither a whole row nor a whole column."""

    rows: np.ndarray
    columns: np.ndarray | None
    coarseness: float  # the mean error of rounding, as a share of the mean magnitude. NaN if a number is not finite


class _Levels(NamedTuple):
    whole: Value
    rows: Value
    columns: Value | None


def scales_of(weight: LayerWeight) -> Scales:
    """It reads the weight once, a block at a time."""
    rank = weight.stored.rank
    column_axis = 1 if weight.layers[0].op_type in CONVOLUTIONS else rank - 1
    row_axes = tuple(range(column_axis, rank))
    column_axes = tuple(axis for axis in range(rank) if axis != column_axis)
    row_blocks, columns, total = [], np.zeros((), FLOAT32), 0.0
    with np.errstate(all="ignore"):
        for block in weight.stored.blocks():
            magnitudes = np.abs(block.astype(FLOAT32, copy=False))
            total += float(magnitudes.sum(dtype=np.float64))
            row_blocks.append(np.maximum(magnitudes.max(row_axes, keepdims=True), _TINY * HIGHEST_LEVEL))
            magnitudes /= row_blocks[-1]
            columns = np.maximum(columns, magnitudes.max(column_axes, keepdims=True))
        rows = np.concatenate(row_blocks) / HIGHEST_LEVEL
        is_even = columns.min() >= _EVEN_ENOUGH
        mean_step = float(rows.mean()) * (1 if is_even else float(columns.mean()))
    coarseness = mean_step / 4 * weight.size / total if total else 0
    return Scales(rows, None if is_even else np.where(columns > _TINY, columns, 1), coarseness)


def store_in_8_bits(graph: Graph, builder: Builder, weights: Collection[LayerWeight], *, gathers_levels: bool) -> None:
    """With `gathers_levels`, an embedding stays narrow in memory too: only the rows that are looked up are widened."""
    levels = {weight.value: _rounded(weight, builder) for weight in weights}

    def look_up_levels(node: Node) -> None:
        is_lookup = node.op_type == "Gather" and not node.attrs.get("axis") and node.input(0) in levels
        if is_lookup and node.input(0).rank == 2:
            take_over(node.outputs[0], _looked_up(levels[node.input(0)], node))
        else:
            keep(node)

    if gathers_levels:
        respell(graph, builder, look_up_levels)
    with on_loading(graph, builder) as replacements:
        for weight in weights:
            builder.origins = weight.layers[0].origins
            replacements[weight.value] = _restored(levels[weight.value])
    prune(graph)


def store_in_16_bits(graph: Graph, builder: Builder, weights: Collection[LayerWeight]) -> None:
    with on_loading(graph, builder) as replacements:
        for weight in weights:
            builder.origins = weight.layers[0].origins
            if weight.stored.dtype == FLOAT32:
                replacements[weight.value] = widened(halved(weight.stored))


def halved(constant: Value) -> Value:
    return constant.builder.computed(
        lambda rows: rows.astype(FLOAT16), [constant], FLOAT16, constant.dims, by_rows=True
    )


def _rounded(weight: LayerWeight, builder: Builder) -> _Levels:
    stored, scales = weight.stored, scales_of(weight)

    def to_levels(block: np.ndarray, row_steps: np.ndarray) -> np.ndarray:
        levels = block.astype(FLOAT32, copy=False) / row_steps
        if scales.columns is not None:
            levels /= scales.columns
        return np.asarray(np.rint(levels, out=levels), INT8)

    rows = named(builder.constant(scales.rows), stored, "row_scales")
    whole = named(builder.computed(to_levels, [stored, rows], INT8, stored.dims, by_rows=True), stored, "levels")
    if scales.columns is None:
        return _Levels(whole, rows, None)
    columns = scales.columns.reshape(-1) if stored.rank == 2 else scales.columns
    return _Levels(whole, rows, named(builder.constant(columns), stored, "column_scales"))


def _restored(levels: _Levels) -> Value:
    """Not a DequantizeLinear: onnxruntime would repeat that on each run, or round the layer's input too."""
    scaled = times(widened(levels.whole), levels.rows)
    return scaled if levels.columns is None else times(scaled, levels.columns)


def _looked_up(table: _Levels, lookup: Node) -> Value:
    ids, shape = lookup.input(1), lookup.outputs[0].shape
    whole = emit("Gather", [table.whole, ids], INT8, shape)
    rows = emit("Gather", [table.rows, ids], FLOAT32, shape and (*shape[:-1], 1))
    return _restored(_Levels(whole, rows, table.columns))
