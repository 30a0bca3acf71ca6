"""Diagonals and triangles of matrices."""

from __future__ import annotations

from fluid_onnx.graph.opsets import normal_axis
from fluid_onnx.makers.common import as_scalar_of_release
from fluid_onnx.makers.math.reductions import total
from fluid_onnx.ops import Offsets, Operator, Scope, Size, UnsupportedError, Value, register
from fluid_onnx.variables.needs import MATRICES


def diagonal_numbers(scope: Scope, rows: Size, columns: Size) -> Value:
    """The diagonal that each element of a matrix is on: 0 for the main one, and positive above it."""
    return scope.range(0, columns) - scope.unsqueeze(scope.range(0, rows), [1])


def identity(scope: Scope, rows: Size, columns: Size, dtype: object) -> Value:
    return scope.cast(scope.Equal(diagonal_numbers(scope, rows, columns), 0), dtype)


def _to_last(scope: Scope, x: Value, first: int, second: int) -> Value:
    pair = [normal_axis(first, x.rank), normal_axis(second, x.rank)]
    return scope.transpose(x, [axis for axis in range(x.rank) if axis not in pair] + pair)


def diagonal_of(scope: Scope, x: Value, offset: int = 0) -> Value:
    """A diagonal of the last two axes."""
    *batch, rows, columns = scope.dims(x)
    length = scope.maximum(scope.minimum(rows - max(-offset, 0), columns - max(offset, 0)), 0)
    places = scope.range(0, length) * (columns + 1) + (offset if offset >= 0 else columns * -offset)
    return scope.Gather(scope.reshape(x, [*batch, rows * columns]), places, axis=len(batch))


def _embed(scope: Scope, x: Value, offset: int, filler: float = 0) -> Value:
    """Square matrices with the last axis of `x` on a diagonal."""
    size, outer = scope.dim(x, -1) + abs(offset), [0] * (x.rank - 1)
    row = scope.unsqueeze(scope.pad(x, [*outer, max(offset, 0)], [*outer, max(-offset, 0)]), [-2])
    return scope.Where(scope.Equal(diagonal_numbers(scope, size, size), offset), row, filler)


@register("eye")
def eye_op(operator: Operator, scope: Scope) -> Value:
    rows, columns = scope.size(operator, "num_rows"), scope.size(operator, "num_columns")
    return identity(scope, rows, rows if columns == -1 else columns, scope.dtype(operator))


@register("tril_triu")
def tril_triu_op(operator: Operator, scope: Scope) -> Value:
    return scope.triangle(scope.input(operator, "X"), operator.attr("diagonal"), upper=not operator.attr("lower"))


@register("tril_indices")
def tril_indices_op(operator: Operator, scope: Scope) -> Value:
    numbers = diagonal_numbers(scope, operator.attr("rows"), operator.attr("cols"))
    return scope.cast(scope.NonZero(numbers <= operator.attr("offset")), scope.dtype(operator))


@register("triu_indices")
def triu_indices_op(operator: Operator, scope: Scope) -> Value:
    numbers = diagonal_numbers(scope, operator.attr("row"), operator.attr("col"))
    return scope.cast(scope.NonZero(numbers >= operator.attr("offset")), scope.dtype(operator))


@register("diag")
def diag_op(operator: Operator, scope: Scope) -> Value:
    return _embed(scope, scope.input(operator, "Diagonal"), 0)


@register("diag_v2")
def diag_v2_op(operator: Operator, scope: Scope) -> Value:
    x, offset, filler = scope.input(operator, "X"), operator.attr("offset"), operator.attr("padding_value")
    return diagonal_of(scope, x, offset) if x.rank == 2 else _embed(scope, scope.reshape(x, [-1]), offset, filler)


def _from_last(scope: Scope, x: Value, first: int, second: int) -> Value:
    if normal_axis(first, x.rank) == normal_axis(second, x.rank):
        raise UnsupportedError("the two axes of its matrices are the same")
    places = {normal_axis(first, x.rank): x.rank - 2, normal_axis(second, x.rank): x.rank - 1}
    others = iter(range(x.rank))
    return scope.transpose(x, [places[axis] if axis in places else next(others) for axis in range(x.rank)])


@register("diag_embed", offsets=Offsets.NEVER)
def diag_embed_op(operator: Operator, scope: Scope) -> Value:
    matrices = _embed(scope, scope.input(operator, "Input"), operator.attr("offset"))
    return _from_last(scope, matrices, operator.attr("dim1"), operator.attr("dim2"))


@register("diagonal", needs={"Input": MATRICES})
def diagonal_op(operator: Operator, scope: Scope) -> Value:
    names = ("dim1", "dim2") if "dim1" in operator.attrs else ("axis1", "axis2")  # as 1.8's trace has them
    matrices = _to_last(scope, scope.input(operator, "Input"), *map(operator.attr, names))
    return diagonal_of(scope, matrices, operator.attr("offset"))


@register("trace", offsets=Offsets.NEVER, needs={"Input": MATRICES})
def trace_op(operator: Operator, scope: Scope) -> Value:
    diagonals = diagonal_op(operator, scope)
    return as_scalar_of_release(operator, scope, total(scope, diagonals, [diagonals.rank - 1]))


@register("fill_diagonal_tensor", needs={"X": MATRICES})
def fill_diagonal_tensor_op(operator: Operator, scope: Scope) -> Value:
    x, y = scope.inputs(operator, "X", "Y")
    axes, offset = (operator.attr("dim1"), operator.attr("dim2")), operator.attr("offset")
    matrices = _to_last(scope, x, *axes)
    rows, columns = scope.dims(matrices)[-2:]
    diagonals = scope.squeeze(y, range(y.rank - (x.rank - 1)))  # the diagonal of one matrix is saved as a row
    outer = [0] * (diagonals.rank - 1)
    before = scope.minimum(max(offset, 0), columns)
    after = columns - before - scope.dim(diagonals, -1)
    row = scope.assume(scope.pad(diagonals, [*outer, before], [*outer, after]), [*diagonals.dims[:-1], columns])
    row = scope.unsqueeze(row, [-2])
    filled = scope.Where(scope.Equal(diagonal_numbers(scope, rows, columns), offset), row, matrices)
    return _from_last(scope, filled, *axes)
