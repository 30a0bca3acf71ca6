"""Inverses, determinants and solutions. They take a step or more for each row, so they suit small matrices."""

from __future__ import annotations

import math

from fluid_onnx.graph.opsets import TO_END
from fluid_onnx.graph.values import Dim, Shape
from fluid_onnx.makers.common import as_scalar_of_release
from fluid_onnx.makers.iteration import repeat
from fluid_onnx.makers.math.elementwise import integer_power
from fluid_onnx.makers.math.logic import all_of
from fluid_onnx.makers.tensor.diagonals import identity
from fluid_onnx.makers.tensor.repeating import broadcast_sizes
from fluid_onnx.ops import Offsets, Operator, Scope, Size, Value, register
from fluid_onnx.variables.needs import HAS_AXES, MATRICES

WRITTEN_OUT = 4  # rows; a larger matrix gets a Loop


def line_of(scope: Scope, x: Value, place: Size, axis: int) -> Value:
    return scope.Gather(x, scope.vector([place]), axis=x.rank + axis)


def row_numbers(scope: Scope, x: Value) -> Value:
    return scope.unsqueeze(scope.range(0, scope.dim(x, -2)), [1])


def pivot_row(scope: Scope, x: Value, k: Size) -> tuple[Value, Value]:
    """Of the rows from `k` on, the number of that with the largest element in column `k`, and the row."""
    sizes = scope.Abs(line_of(scope, x, k, -1))
    sizes = scope.Where(sizes > -1, sizes, math.inf)  # ArgMax would pass over a NaN
    best = scope.ArgMax(scope.Where(row_numbers(scope, x) < k, -1, sizes), axis=x.rank - 2)
    return best, scope.GatherElements(x, scope.expand(best, [scope.dim(x, -1)]), axis=x.rank - 2)


def _eliminate(scope: Scope, x: Value, *, skips_zeros: bool = False) -> list[Value]:
    """Gauss-Jordan with partial pivoting. Gives the reduced rows, and a column whose product is the determinant."""
    *batch, height, _ = scope.dims(x)
    rows = row_numbers(scope, x)

    def step(k: Size, state: list[Value]) -> list[Value]:
        x, pivots = state
        best, best_row = pivot_row(scope, x, k)
        pivot, is_current = line_of(scope, best_row, k, -1), scope.Equal(rows, k)
        unit_row = best_row / (scope.Where(scope.Equal(pivot, 0), 1, pivot) if skips_zeros else pivot)
        x = scope.Where(scope.Equal(rows, best), line_of(scope, x, k, -2), x)
        x = scope.Where(is_current, unit_row, x - line_of(scope, x, k, -1) * unit_row)
        return [x, scope.Where(is_current, scope.Where(scope.Equal(best, k), pivot, -pivot), pivots)]

    return repeat(scope, height, step, [x, scope.full([*batch, height, 1], 1, x.dtype)], written_out=WRITTEN_OUT)


def _solve(scope: Scope, a: Value, b: Value) -> Value:
    batch = broadcast_sizes(scope, [a, b], skipped=2)
    a, b = (scope.expand(side, [*batch, 1, 1]) for side in (a, b))
    reduced, _ = _eliminate(scope, scope.concat([a, b], -1))
    return scope.assume(scope.slice(reduced, [-1], [scope.dim(a, -1)], [TO_END]), b.dims)


def substitute(scope: Scope, a: Value, b: Value, *, upper: bool, has_unit_diagonal: bool = False) -> Value:
    """Solve with one triangle of `a`, a row at a time, so that a 0 on its diagonal spoils only the rows after it."""
    rows, height = row_numbers(scope, a), scope.dim(a, -2)

    def step(number: Size, state: list[Value]) -> list[Value]:
        (b,) = state
        k = height - 1 - number if upper else number
        column, solved = line_of(scope, a, k, -1), line_of(scope, b, k, -2)
        if not has_unit_diagonal:
            solved = solved / line_of(scope, column, k, -2)
        rest = scope.Where(rows < k if upper else rows > k, b - column * solved, b)
        return [scope.Where(scope.Equal(rows, k), solved, rest)]

    start = scope.expand(b, [*broadcast_sizes(scope, [a, b], skipped=2), 1, 1])
    return repeat(scope, height, step, [start], written_out=WRITTEN_OUT)[0]


def _could_be_equal(first: Dim, second: Dim) -> bool:
    return first == second or isinstance(first, str) or isinstance(second, str)


def identity_like(scope: Scope, x: Value) -> Value:
    return identity(scope, scope.dim(x, -2), scope.dim(x, -1), x.dtype)


def transposed(scope: Scope, x: Value) -> Value:
    return scope.move_axis(x, -1, -2)


@register("inverse")
def inverse_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "Input")
    return _solve(scope, x, identity_like(scope, x))


@register("solve", needs={"X": MATRICES, "Y": HAS_AXES})
def solve_op(operator: Operator, scope: Scope) -> Value:
    """Paddle takes Y for vectors if it has one axis, or the shape of X without its last axis. Else for matrices."""
    a, b = scope.inputs(operator, "X", "Y")

    def for_vectors() -> list[Value]:
        return [scope.squeeze(_solve(scope, a, scope.unsqueeze(b, [-1])), [-1])]

    def for_matrices() -> list[Value]:
        return [_solve(scope, a, b)]

    if b.rank == 1 or b.dims == a.dims[:-1]:
        return for_vectors()[0]
    if b.rank != a.rank - 1 or not all(map(_could_be_equal, a.dims, b.dims)):
        return for_matrices()[0]
    allowed = scope.ranks.settled.get(operator, {a.rank, b.rank})
    if a.rank not in allowed or not all(_could_be_equal(b.dims[-2], size) for size in a.dims[-2:]):
        return for_vectors()[0]
    if b.rank not in allowed:
        return for_matrices()[0]
    are_vectors = all_of(scope, scope.Equal(scope.vector(scope.dims(a)[:-1]), scope.Shape(b)))
    (result,) = scope.branch(are_vectors, for_vectors, for_matrices)
    shapes: list[Shape] = [b.dims, (*(scope.symbols.counted() for _ in a.dims[:-2]), *b.dims[-2:])]
    scope.ranks.offer(operator, scope.graph, result, shapes)
    return result


@register("triangular_solve", offsets=Offsets.WITH_THE_ROWS.of("Y"))
def triangular_solve_op(operator: Operator, scope: Scope) -> Value:
    (a, b), upper = scope.inputs(operator, "X", "Y"), operator.attr("upper")
    if operator.attr("transpose"):
        a, upper = transposed(scope, a), not upper
    return substitute(scope, a, b, upper=upper, has_unit_diagonal=operator.attr("unitriangular"))


@register("cholesky_solve")
def cholesky_solve_op(operator: Operator, scope: Scope) -> Value:
    b, factor = scope.inputs(operator, "X", "Y")
    lower = transposed(scope, factor) if operator.attr("upper") else factor
    return substitute(scope, transposed(scope, lower), substitute(scope, lower, b, upper=False), upper=True)


@register("cholesky")
def cholesky_op(operator: Operator, scope: Scope) -> Value:
    x, upper = scope.input(operator, "X"), operator.attr("upper")
    rows = row_numbers(scope, x)

    def step(k: Size, state: list[Value]) -> list[Value]:
        (x,) = state  # the factor's first k columns, then what is left to factor
        column = line_of(scope, x, k, -1)
        column = scope.Where(rows < k, 0, column / scope.Sqrt(line_of(scope, column, k, -2)))
        is_current = scope.Equal(transposed(scope, rows), k)
        return [scope.Where(is_current, column, x - column * transposed(scope, column))]

    start = transposed(scope, x) if upper else x
    (lower,) = repeat(scope, scope.dim(x, -1), step, [start], written_out=WRITTEN_OUT)
    return transposed(scope, lower) if upper else lower


def _pivots(operator: Operator, scope: Scope, slot: str) -> Value:
    return _eliminate(scope, scope.input(operator, slot), skips_zeros=True)[1]


@register("determinant", needs={"Input": MATRICES})
def determinant_op(operator: Operator, scope: Scope) -> Value:
    return as_scalar_of_release(
        operator, scope, scope.reduce("ReduceProd", _pivots(operator, scope, "Input"), [-2, -1])
    )


@register("slogdeterminant", "slogdet_v2", needs={"X": MATRICES, "Input": MATRICES})
def slogdeterminant_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    pivots = _pivots(operator, scope, "X" if operator.type == "slogdet_v2" else "Input")
    signs = scope.cast(pivots > 0, pivots.dtype) - scope.cast(pivots < 0, pivots.dtype)  # 0 for NaN
    sign = scope.reduce("ReduceProd", signs, [-2, -1])
    logarithm = scope.reduce("ReduceSum", scope.Log(scope.Abs(pivots)), [-2, -1])
    both = scope.stack([as_scalar_of_release(operator, scope, part) for part in (sign, logarithm)], 0)
    return {"Out": both, "Sign": sign, "Logdet": logarithm}


@register("matrix_power")
def matrix_power_op(operator: Operator, scope: Scope) -> Value:
    x, exponent = scope.input(operator, "X"), operator.attr("n")
    if exponent == 0:
        return scope.expand(identity_like(scope, x), scope.dims(x))
    base = x if exponent > 0 else _solve(scope, x, identity_like(scope, x))
    return integer_power(base, abs(exponent), scope.MatMul)
