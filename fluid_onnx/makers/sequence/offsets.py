"""Arithmetic on sequence offsets. Nothing here pads, so all of it is linear in the number of rows."""

from __future__ import annotations

from collections.abc import Sequence

from fluid_onnx.graph.element_types import INT64
from fluid_onnx.graph.opsets import TO_END
from fluid_onnx.ops import Operator, Scope, Size, UnsupportedError, Value
from fluid_onnx.variables.bindings import Lod, Ragged


def sequence_input(operator: Operator, scope: Scope, slot: str = "X", *, nested: bool = False) -> tuple[Value, Lod]:
    lod = scope.lod(operator, slot)
    if len(lod) > 1 and not nested:
        raise UnsupportedError(
            f"its input '{slot}' has {len(lod)} levels of offsets (LoD), and Paddle supports only one"
        )
    if not lod:
        raise UnsupportedError(f"its input '{slot}' must be a sequence, but has no offsets (LoD)")
    return scope.input(operator, slot), lod


def flat(scope: Scope, x: Value) -> Value:
    return scope.reshape(x, [-1])


def integers(scope: Scope, x: Value) -> Value:
    """A tensor of lengths or indices, of any shape and type, as an int64 vector."""
    return scope.cast(flat(scope, x), INT64)


def column(scope: Scope, x: Value, rank: int = 2) -> Value:
    """Add axes of 1 at the end, up to that rank."""
    return scope.unsqueeze(x, range(x.rank, rank))


def counted(scope: Scope, count: Size) -> Size:
    """Take a number that cannot be negative as a size, so that all that is made from it has one symbol."""
    size = scope.sizes(count)[0] if isinstance(count, Value) else count
    if isinstance(size, Value) and size.symbol is None:
        size.sizes, size.symbol = (size,), scope.symbols.counted()
        scope.graph.made["size", size.symbol] = size
    return size


def indices(scope: Scope, count: Size) -> Value:
    return scope.assume(scope.range(0, count), [count])


def where(scope: Scope, mask: Value) -> Value:
    """The places at which a vector is true."""
    return scope.squeeze(scope.NonZero(mask), [0])


def starts_of(scope: Scope, offsets: Value) -> Value:
    return scope.slice(offsets, [0], [0], [-1])


def ends_of(scope: Scope, offsets: Value) -> Value:
    return scope.assume(scope.slice(offsets, [0], [1], [TO_END]), starts_of(scope, offsets).dims)


def lengths_of(scope: Scope, offsets: Value) -> Value:
    return ends_of(scope, offsets) - starts_of(scope, offsets)


def count_of(scope: Scope, offsets: Value) -> Size:
    return scope.dim(starts_of(scope, offsets), 0)


def offsets_of(scope: Scope, lengths: Value) -> Value:
    offsets = scope.concat([scope.constant([0]), scope.CumSum(scope.cast(lengths, INT64), 0)], 0)
    scope.assume(starts_of(scope, offsets), lengths.dims)
    return offsets


def longest_of(scope: Scope, lengths: Value) -> Size:
    """The greatest length, as a size: 0 where there are none."""
    return counted(scope, scope.reduce("ReduceMax", scope.concat([scope.constant([0]), lengths], 0), keepdims=True))


def row_offsets(scope: Scope, lod: Sequence[Value]) -> Value:
    """The outermost level, counted in rows."""
    offsets = lod[0]
    for inner in lod[1:]:
        offsets = scope.Gather(inner, offsets)
    return offsets


def owners_of(scope: Scope, offsets: Value, rows: Size | None = None) -> Value:
    """For each row, the number of its sequence."""
    filled = where(scope, lengths_of(scope, offsets) > 0)
    zeros = scope.full([counted(scope, scope.Gather(offsets, [-1])) if rows is None else rows], 0, INT64)
    marks = scope.ScatterElements(zeros, scope.Gather(offsets, filled), scope.full(scope.dims(filled), 1, INT64))
    return scope.Gather(filled, scope.CumSum(marks, 0) - 1)


def places_of(scope: Scope, offsets: Value, rows: Size | None = None) -> tuple[Value, Value]:
    """For each row, the number of its sequence and its position there."""
    owners = owners_of(scope, offsets, rows)
    return owners, indices(scope, scope.dim(owners, 0)) - scope.Gather(offsets, owners)


def spans(scope: Scope, starts: Value, lengths: Value) -> tuple[Value, Value]:
    """Ranges of indices, end to end, and their offsets."""
    offsets = offsets_of(scope, lengths)
    owners, positions = places_of(scope, offsets)
    return scope.Gather(starts, owners) + positions, offsets


def take(scope: Scope, rows: Value, lod: Sequence[Value], chosen: Value) -> Ragged:
    """Gather whole sequences of the outermost level, or rows where there is no level."""
    taken = []
    for offsets in lod:
        starts = scope.Gather(offsets, chosen)
        chosen, level = spans(scope, starts, scope.Gather(offsets, chosen + 1) - starts)
        taken.append(level)
    return Ragged(scope.Gather(rows, chosen), tuple(taken))


def keep_rows(scope: Scope, rows: Value, offsets: Value, kept: Value) -> tuple[Value, Value]:
    """The rows for which `kept` is true, and their offsets."""
    return scope.Gather(rows, where(scope, kept)), scope.Gather(offsets_of(scope, kept), offsets)


def with_spare_row(scope: Scope, rows: Value, filler: float | Value = 0) -> Value:
    """Add a row for padding, which the index -1 then picks."""
    sizes = [1, *scope.dims(rows)[1:]]
    spare = scope.expand(filler, sizes) if isinstance(filler, Value) else scope.full(sizes, filler, rows.dtype)
    return scope.concat([rows, spare], 0)


def padded_rows(scope: Scope, offsets: Value, length: Size) -> Value:
    """The row at each position of each sequence, or -1 past its end."""
    rows = column(scope, starts_of(scope, offsets)) + indices(scope, length)
    return scope.Where(rows < column(scope, ends_of(scope, offsets)), rows, -1)


def ranked(scope: Scope, keys: Value, *, largest: bool = True) -> list[Value]:
    """A vector in order, and the place that each element came from. Ties stay as they were."""
    if keys.size == 0:  # ONNX does not let TopK be asked for none
        return [keys, scope.full([0], 0, INT64)]
    results = scope.node("TopK", [keys, scope.vector(scope.dims(keys))], 2, axis=0, largest=int(largest))
    return [scope.assume(result, keys.dims) for result in results]


def inverse(scope: Scope, order: Value) -> Value:
    return scope.ScatterElements(order, order, indices(scope, scope.dim(order, 0)))
