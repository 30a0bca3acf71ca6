"""Runs a computation on padded sequences, in groups of like length.

One batch padded to its longest sequence could be thousands of times larger than the job. Beyond some free rows,
a group is at most an eighth larger than its own. The longest length falls by a ninth or more from group to group.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fluid_onnx.graph.control import Step
from fluid_onnx.graph.element_types import INT64
from fluid_onnx.makers.sequence.offsets import column, counted, flat, indices, lengths_of, ranked, where
from fluid_onnx.ops import Scope, Value

ROWS_A_PADDED_ONE = 8
FREE_ROWS = 32  # this much more padding costs less than another group


@dataclass(frozen=True)
class Group:
    """Sequences that are not empty, with time as the first axis."""

    members: Value  # [sequences]: their numbers
    lengths: Value  # [sequences]
    rows: Value  # [steps, sequences]: the row at each step; past a sequence's end, its final one again
    is_real: Value  # [steps, sequences]: false past the end


def map_sequences(scope: Scope, offsets: Value, compute: Callable[[Group], Value], blank: Value) -> Value:
    """`compute` gives a row for each sequence of a group. An empty sequence keeps its row of `blank`."""

    def fill(group: Group, results: list[Value]) -> list[Value]:
        return [scope.ScatterND(results[0], column(scope, group.members), compute(group))]

    return _over_groups(scope, offsets, fill, [blank], reverse=False, free_rows=FREE_ROWS)[0]


def map_steps(
    scope: Scope,
    offsets: Value,
    compute: Callable[[Group], Sequence[Value]],
    blanks: Sequence[Value],
    *,
    reverse: bool = False,
    free_rows: int = FREE_ROWS,
) -> list[Value]:
    """`compute` gives tensors of [steps, sequences, ...]. Return them as flat rows, in the shapes of `blanks`."""

    def fill(group: Group, results: list[Value]) -> list[Value]:
        real = where(scope, flat(scope, group.is_real))
        targets = column(scope, scope.Gather(flat(scope, group.rows), real))
        return [
            scope.ScatterND(result, targets, scope.Gather(scope.reshape(padded, [-1, *scope.dims(result)[1:]]), real))
            for result, padded in zip(results, compute(group), strict=True)
        ]

    def in_groups() -> list[Value]:
        return _over_groups(scope, offsets, fill, blanks, reverse=reverse, free_rows=free_rows)

    lengths = lengths_of(scope, offsets)
    count = scope.dim(blanks[0], 0)
    steps = indices(scope, count)
    rows = scope.flip(steps, [0]) if reverse else steps

    def alone() -> list[Value]:
        """One sentence at a time is the usual job, on which the grouping would cost as much as the layer."""
        group = Group(scope.constant([0]), scope.vector([count]), column(scope, rows), column(scope, steps > -1))
        results = zip(compute(group), blanks, strict=True)
        in_turn = [scope.reshape(result, scope.dims(blank)) for result, blank in results]
        return [scope.Gather(result, rows) if reverse else result for result in in_turn]

    is_alone = scope.Equal(scope.Size(lengths), 1) & (scope.scalar(count) > 0)
    return scope.branch(is_alone, alone, in_groups)


def _over_groups(
    scope: Scope,
    offsets: Value,
    fill: Callable[[Group, list[Value]], list[Value]],
    blanks: Sequence[Value],
    *,
    reverse: bool,
    free_rows: int,
) -> list[Value]:
    all_lengths, order = ranked(scope, lengths_of(scope, offsets))
    filled = scope.reduce("ReduceSum", scope.cast(all_lengths > 0, INT64), keepdims=True)

    def next_group(_: Value, carried: list[Value]) -> Step:
        done, *results = carried
        waiting = scope.slice(all_lengths, [0], [done], [filled])
        longest = counted(scope, scope.Gather(waiting, [0]))
        excess = ROWS_A_PADDED_ONE * (longest - waiting) - waiting
        fits = scope.CumSum(excess, 0) < ROWS_A_PADDED_ONE * free_rows
        count = counted(scope, scope.reduce("ReduceSum", scope.cast(fits, INT64), keepdims=True))
        lengths = scope.assume(scope.slice(waiting, [0], [0], [count]), [count])
        members = scope.assume(scope.slice(order, [0], [done], [done + count]), [count])
        steps, last = column(scope, indices(scope, longest)), lengths - 1
        is_real = steps < lengths
        positions = scope.Where(is_real, steps, last)
        rows = scope.Gather(offsets, members) + (last - positions if reverse else positions)
        group = Group(members, lengths, rows, is_real)
        return Step([done + count, *fill(group, results)], proceed=done + count < filled)

    return scope.loop(next_group, [scope.constant([0]), *blanks], condition=filled > 0)[1:]
