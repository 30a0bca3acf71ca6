"""Operators that combine the rows of a sequence: all of them, or those in a sliding window."""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.element_types import FLOAT64
from fluid_onnx.makers.nn.dense_layers import lookup_table_op
from fluid_onnx.makers.sequence.groups import Group, map_sequences, map_steps
from fluid_onnx.makers.sequence.offsets import (
    column,
    count_of,
    ends_of,
    flat,
    indices,
    lengths_of,
    offsets_of,
    owners_of,
    places_of,
    sequence_input,
    starts_of,
    with_spare_row,
)
from fluid_onnx.ops import Operator, Scope, UnsupportedError, Value, register
from fluid_onnx.variables.bindings import Ragged
from fluid_onnx.variables.needs import MATRICES, POSITIVE, Numbers, Tensors


@register("sequence_pool")
def sequence_pool_op(operator: Operator, scope: Scope) -> Ragged:
    x, lod = sequence_input(operator, scope, nested=True)
    return Ragged(_pooled(scope, x, lod[-1], operator.attr("pooltype"), operator.attr("pad_value", 0.0)), lod[:-1])


@register("fused_embedding_seq_pool", ignores={"grad_inplace", "is_sparse"})
def fused_embedding_seq_pool_op(operator: Operator, scope: Scope) -> Ragged:
    rows = lookup_table_op(operator, scope)
    offsets = sequence_input(operator, scope, "Ids")[1][0]
    return Ragged(_pooled(scope, scope.Flatten(rows), offsets, "SUM", 0), ())


def _pooled(scope: Scope, x: Value, offsets: Value, kind: str, filler: float) -> Value:
    if kind in ("FIRST", "LAST"):
        rows = starts_of(scope, offsets) if kind == "FIRST" else ends_of(scope, offsets) - 1
        rows = scope.Where(lengths_of(scope, offsets) > 0, rows, -1)
        return scope.Gather(with_spare_row(scope, x, filler), rows)
    if kind not in ("MAX", "SUM", "AVERAGE", "SQRT"):
        raise UnsupportedError(f"the pooltype '{kind}' is unknown")
    source = x if kind == "MAX" else with_spare_row(scope, x)

    def pool(group: Group) -> Value:
        if kind == "MAX":
            return scope.reduce("ReduceMax", scope.Gather(source, group.rows), [0])
        total = scope.reduce("ReduceSum", scope.Gather(source, scope.Where(group.is_real, group.rows, -1)), [0])
        count = column(scope, scope.cast(group.lengths, x.dtype), x.rank)
        return total if kind == "SUM" else total / (count if kind == "AVERAGE" else scope.Sqrt(count))

    blank = scope.full([count_of(scope, offsets), *scope.dims(x)[1:]], filler, x.dtype)
    return map_sequences(scope, offsets, pool, blank)


@register("sequence_softmax", ignores={"data_format"})
def sequence_softmax_op(operator: Operator, scope: Scope) -> Ragged:
    x, lod = sequence_input(operator, scope, nested=True)
    scores = flat(scope, x)

    def softmax(group: Group) -> list[Value]:
        return [scope.softmax(scope.Where(group.is_real, scope.Gather(scores, group.rows), -np.inf), 0)]

    return Ragged(scope.reshape(map_steps(scope, lod[-1], softmax, [scores])[0], scope.dims(x)), lod)


@register("sequence_topk_avg_pooling", needs={"topks": Numbers(above=0, least_count=1), "channel_num": POSITIVE})
def sequence_topk_avg_pooling_op(operator: Operator, scope: Scope) -> Ragged:
    """Each sequence of X is [channels, rows, columns]. Average the best few of each row; a missing one counts as 0."""
    x, counts, channels = flat(scope, scope.input(operator, "X")), operator.attr("topks"), operator.attr("channel_num")
    (_, lod), (_, columns) = (sequence_input(operator, scope, slot) for slot in ("ROW", "COLUMN"))
    lines = offsets_of(scope, scope.Gather(lengths_of(scope, columns[0]), owners_of(scope, lod[0] * channels)))

    def average(group: Group) -> Value:
        padded = scope.Where(group.is_real, scope.Gather(x, group.rows), -np.inf)
        best = scope.node("TopK", [scope.pad(padded, [0, 0], [max(counts), 0], -np.inf), [max(counts)]], 2, axis=0)[0]
        sums = scope.CumSum(scope.Where(np.arange(max(counts))[:, None] < group.lengths, best, 0), 0)
        return scope.transpose(scope.Gather(sums, np.array(counts) - 1), [1, 0]) / counts

    averages = map_sequences(scope, lines, average, scope.full([count_of(scope, lines), len(counts)], 0, x.dtype))
    owners, positions = places_of(scope, lod[0])
    firsts, heights = (
        scope.Gather(lod[0], owners) * channels + positions,
        scope.Gather(lengths_of(scope, lod[0]), owners),
    )
    places = column(scope, firsts) + column(scope, heights) * np.arange(channels)
    return Ragged(scope.Flatten(scope.Gather(averages, places)), lod)


def _windows(scope: Scope, x: Value, offsets: Value, start: int, width: int, padding: Value | None = None) -> Value:
    """For each row, its window: [rows, width, ...]. `padding` has the rows before a sequence, then those after."""
    count = scope.dim(x, 0)
    owners, positions = places_of(scope, offsets, count)
    shifts = np.arange(start, start + width)
    wanted, rows = column(scope, positions) + shifts, column(scope, indices(scope, count)) + shifts
    beyond = wanted - column(scope, scope.Gather(lengths_of(scope, offsets), owners))
    if padding is None:
        return scope.Gather(with_spare_row(scope, x), scope.Where((wanted > -1) & (beyond < 0), rows, -1))
    middle = count + max(0, -start)
    rows = scope.Where(wanted < 0, wanted + middle, scope.Where(beyond < 0, rows, beyond + middle))
    return scope.Gather(scope.concat([x, padding], 0), rows)


@register("sequence_conv")
def sequence_conv_op(operator: Operator, scope: Scope) -> Ragged:
    (x, lod), weight = sequence_input(operator, scope), scope.input(operator, "Filter")
    padding = scope.optional(operator, "PaddingData")
    padding = padding if operator.attr("paddingTrainable") else None
    windows = _windows(scope, x, lod[0], operator.attr("contextStart"), operator.attr("contextLength"), padding)
    return Ragged(scope.MatMul(scope.reshape(windows, [scope.dim(x, 0), scope.dim(weight, 0)]), weight), lod)


@register("row_conv", needs={"Filter": Tensors(rank=2, is_fixed=True)})
def row_conv_op(operator: Operator, scope: Scope) -> Ragged:
    (x, weight), lod = scope.inputs(operator, "X", "Filter"), scope.lod(operator, "X")
    width, channels = map(int, weight.dims)
    if lod:
        x, lod = sequence_input(operator, scope)
        return Ragged(scope.reduce("ReduceSum", _windows(scope, x, lod[0], 0, width) * weight, [1]), lod)
    kernel = scope.unsqueeze(scope.transpose(weight, [1, 0]), [1])
    result = scope.Conv(scope.move_axis(x, 2, 1), kernel, group=channels, kernel_shape=[width], pads=[0, width - 1])
    return Ragged(scope.move_axis(result, 1, 2), ())


@register("sequence_enumerate", ignores={"@ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@"})
def sequence_enumerate_op(operator: Operator, scope: Scope) -> Ragged:
    x, lod = sequence_input(operator, scope)
    width = operator.attr("win_size")
    padding = scope.full([width], operator.attr("pad_value"), x.dtype)
    return Ragged(_windows(scope, flat(scope, x), lod[0], 0, width, padding), lod)


@register("add_position_encoding", needs={"X": MATRICES})
def add_position_encoding_op(operator: Operator, scope: Scope) -> Ragged:
    x, lod = scope.input(operator, "X"), scope.lod(operator, "X")
    if not isinstance(width := x.dims[-1], int):
        raise UnsupportedError("the size of its last axis must be fixed")
    positions = places_of(scope, lod[0], scope.dim(x, 0))[1] if lod else indices(scope, scope.dim(x, 1))
    periods = 10000.0 ** (np.linspace(0, 1, width // 2) if width > 2 else np.ones(1))
    # Whole turns are taken off in float64, as a float32 angle is too coarse far into a sequence.
    turns = column(scope, scope.cast(positions, FLOAT64)) / (2 * np.pi * periods)
    angles = scope.cast(scope.Mod(turns, 1, fmod=1) * (2 * np.pi), x.dtype)
    encoding = scope.concat([scope.Sin(angles), scope.Cos(angles)], 1)
    return Ragged(x * operator.attr("alpha") + encoding * operator.attr("beta"), lod)
