"""Control flow that differs from row to row: DynamicRNN, which takes the longest sequences first, and IfElse."""

from __future__ import annotations

from dataclasses import dataclass

from fluid_onnx.graph.element_types import BOOL, INT64
from fluid_onnx.makers.control.arrays import TensorArray
from fluid_onnx.makers.control.lists import array_input, item_input
from fluid_onnx.makers.control.storage import Computed, columns_of, item_of
from fluid_onnx.makers.sequence.offsets import (
    counted,
    flat,
    inverse,
    lengths_of,
    longest_of,
    offsets_of,
    owners_of,
    places_of,
    ranked,
    sequence_input,
    take,
    where,
)
from fluid_onnx.ops import Operator, Scope, Size, UnsupportedError, Value, register
from fluid_onnx.variables.bindings import Composite, Lod, Ragged
from fluid_onnx.variables.needs import NOT_NEGATIVE


@dataclass(frozen=True, eq=False)
class RankTable(Composite):
    lod: Lod  # down to the level that is ranked
    order: Value  # the sequences, longest first
    steps: Size
    active: Value  # how many sequences reach each step, and then 0

    description = "a rank table"

    def active_at(self, scope: Scope, step: Value) -> Size:
        return counted(scope, scope.Gather(self.active, scope.reshape(scope.scalar(step, INT64), [1])))


def _table(operator: Operator, scope: Scope) -> RankTable:
    table = scope.binding(operator, "RankTable")
    if not isinstance(table, RankTable):
        raise UnsupportedError("its input 'RankTable' is not a rank table")
    return table


def _first(scope: Scope, x: Value, count: Size) -> Value:
    return scope.assume(scope.slice(x, [0], [0], [count]), [count, *[None] * (x.rank - 1)])


@register("lod_rank_table", needs={"level": NOT_NEGATIVE})
def lod_rank_table_op(operator: Operator, scope: Scope) -> RankTable:
    lod = sequence_input(operator, scope, nested=True)[1][: operator.attr("level") + 1]
    lengths, order = ranked(scope, lengths_of(scope, lod[-1]))
    steps, zero = longest_of(scope, lengths), scope.constant([0])
    # Taken as offsets, the lengths from the shortest up say how many sequences have ended by each step.
    ended = owners_of(scope, scope.concat([zero, scope.flip(lengths, [0])], 0), steps)
    return RankTable(lod, order, steps, scope.concat([scope.dim(order, 0) - ended, zero], 0))


@register("max_sequence_len")
def max_sequence_len_op(operator: Operator, scope: Scope) -> Value:
    return scope.vector([_table(operator, scope).steps])


@register("lod_tensor_to_array")
def lod_tensor_to_array_op(operator: Operator, scope: Scope) -> TensorArray:
    (x, lod), table = sequence_input(operator, scope, nested=True), _table(operator, scope)
    depth = len(table.lod)
    if depth > len(lod):
        raise UnsupportedError("its input has fewer levels of offsets (LoD) than its rank table")
    starts = scope.Gather(lod[depth - 1], table.order)

    def step(index: Value) -> Ragged:
        return take(scope, x, lod[depth:], _first(scope, starts, table.active_at(scope, index)) + index)

    return TensorArray((Computed(scope.scalar(table.steps), step),))


@register("array_to_lod_tensor", opset=13)
def array_to_lod_tensor_op(operator: Operator, scope: Scope) -> Ragged:
    array, table = array_input(operator, scope), _table(operator, scope)
    counts = scope.Gather(array.sizes(scope), -1, axis=1)
    owners, positions = places_of(scope, table.lod[-1])
    places = scope.Gather(offsets_of(scope, counts), positions) + scope.Gather(inverse(scope, table.order), owners)
    steps = array.flattened(scope)
    result = take(scope, steps.rows, steps.lod, places)
    return Ragged(result.rows, table.lod + result.lod)


@register("reorder_lod_tensor_by_rank")
def reorder_lod_tensor_by_rank_op(operator: Operator, scope: Scope) -> Ragged:
    x = item_input(operator, scope)
    return take(scope, x.rows, x.lod, _table(operator, scope).order)


@register("shrink_rnn_memory")
def shrink_rnn_memory_op(operator: Operator, scope: Scope) -> Ragged:
    x, count = item_input(operator, scope), _table(operator, scope).active_at(scope, scope.input(operator, "I"))
    lod = []
    for offsets in x.lod:
        lod.append(scope.slice(offsets, [0], [0], [count + 1]))
        count = counted(scope, scope.Gather(offsets, scope.vector([count])))
    return Ragged(_first(scope, x.rows, count), tuple(lod))


def _mask(operator: Operator, scope: Scope) -> Value:
    if operator.attr("level"):
        raise UnsupportedError("it works only on the outermost level of a sequence")
    return scope.cast(flat(scope, scope.input(operator, "Mask")), BOOL)


@register("split_lod_tensor", limits="level 0 only")
def split_lod_tensor_op(operator: Operator, scope: Scope) -> dict[str, Ragged]:
    x, mask = item_input(operator, scope), _mask(operator, scope)
    return {
        "OutTrue": take(scope, x.rows, x.lod, where(scope, mask)),
        "OutFalse": take(scope, x.rows, x.lod, where(scope, ~mask)),
    }


@register("merge_lod_tensor", "merge_lod_tensor_infer", ignores={"X"}, limits="level 0 only")
def merge_lod_tensor_op(operator: Operator, scope: Scope) -> Ragged:
    mask = _mask(operator, scope)
    sides = [columns_of(scope, item_input(operator, scope, slot)) for slot in ("InTrue", "InFalse")]
    both = item_of(scope, [scope.concat(pair, 0) for pair in zip(*sides, strict=False)])
    order = scope.assume(scope.concat([where(scope, mask), where(scope, ~mask)], 0), mask.dims)
    return take(scope, both.rows, both.lod, inverse(scope, order))
