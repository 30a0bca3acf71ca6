"""The LU and QR factorisations, by the steps that LAPACK takes, so that pivots and signs are Paddle's."""

from __future__ import annotations

from fluid_onnx.graph.element_types import INT32, INT64
from fluid_onnx.makers.common import as_scalar_of_release
from fluid_onnx.makers.iteration import repeat
from fluid_onnx.makers.math.elementwise import is_negative
from fluid_onnx.makers.math.linalg import WRITTEN_OUT, line_of, pivot_row, row_numbers, substitute, transposed
from fluid_onnx.makers.tensor.diagonals import identity
from fluid_onnx.ops import Operator, Scope, Size, UnsupportedError, Value, register
from fluid_onnx.variables.needs import MATRICES


@register("lu", ignores={"pivots"}, needs={"X": MATRICES})  # the CPU always pivots
def lu_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x = scope.input(operator, "X")
    *batch, height, width = scope.dims(x)
    count = scope.minimum(height, width)
    rows, columns = row_numbers(scope, x), scope.range(0, width)

    def step(k: Size, state: list[Value]) -> list[Value]:
        x, swaps, first_zero = state
        best, best_row = pivot_row(scope, x, k)
        x = scope.Where(scope.Equal(rows, best), line_of(scope, x, k, -2), x)
        x = scope.Where(scope.Equal(rows, k), best_row, x)
        pivot = line_of(scope, best_row, k, -1)
        is_zero = scope.Equal(pivot, 0)
        factors = line_of(scope, x, k, -1) / scope.Where(is_zero, 1, pivot)
        below = scope.Where(scope.Equal(columns, k), factors, scope.Where(columns > k, x - factors * best_row, x))
        return [
            scope.Where(rows > k, below, x),
            scope.Where(scope.Equal(scope.range(0, count), k), best + 1, swaps),  # LAPACK counts from 1
            scope.Where(is_zero & (first_zero < 1), scope.scalar(k + 1), first_zero),
        ]

    start = [x, scope.full([*batch, 1, count], 0, INT64), scope.full([*batch, 1, 1], 0, INT64)]
    x, swaps, first_zero = repeat(scope, count, step, start, written_out=WRITTEN_OUT)
    infos = as_scalar_of_release(operator, scope, scope.squeeze(first_zero, [-2, -1]), "Infos")
    return {"Out": x, "Pivots": scope.cast(scope.squeeze(swaps, [-2]), INT32), "Infos": scope.cast(infos, INT32)}


def _permutation(scope: Scope, x: Value, swaps: Value) -> Value:
    """The matrix P of x = P L U, from the row that each step swapped with its own."""
    rows = row_numbers(scope, x)
    swaps = scope.unsqueeze(scope.cast(swaps, INT64) - 1, [-1])

    def step(k: Size, state: list[Value]) -> list[Value]:
        (places,) = state  # where each of the original rows is now
        other = line_of(scope, swaps, k, -2)
        moved_up = scope.Where(scope.Equal(places, other), scope.scalar(k), places)
        return [scope.Where(scope.Equal(places, k), other, moved_up)]

    start = scope.expand(rows, [*scope.dims(swaps)[:-2], 1, 1])
    (places,) = repeat(scope, scope.dim(swaps, -2), step, [start], written_out=WRITTEN_OUT)
    return scope.cast(scope.Equal(places, transposed(scope, rows)), x.dtype)


@register("lu_unpack", needs={"X": MATRICES})
def lu_unpack_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, swaps = scope.inputs(operator, "X", "Pivots")
    *_, height, width = scope.dims(x)
    count = scope.minimum(height, width)
    results = {"Pmat": _permutation(scope, x, swaps)} if operator.attr("unpack_pivots") else {}
    if operator.attr("unpack_ludata"):
        below = scope.triangle(scope.slice(x, [-1], [0], [count]), -1, upper=False)
        results["L"] = below + identity(scope, height, count, x.dtype)
        results["U"] = scope.triangle(scope.slice(x, [-2], [0], [count]), 0, upper=True)
    return results


@register("lu_solve")
def lu_solve_op(operator: Operator, scope: Scope) -> Value:
    b, factors, swaps = scope.inputs(operator, "B", "Lu", "Pivots")
    permutation = _permutation(scope, factors, swaps)
    if operator.attr("trans") == "N":
        b = scope.MatMul(transposed(scope, permutation), b)
        return substitute(
            scope, factors, substitute(scope, factors, b, upper=False, has_unit_diagonal=True), upper=True
        )
    factors = transposed(scope, factors)
    b = substitute(scope, factors, b, upper=False)
    return scope.MatMul(permutation, substitute(scope, factors, b, upper=True, has_unit_diagonal=True))


def householder_factors(scope: Scope, x: Value) -> list[Value]:
    """R, with rounding errors below its diagonal, and the transpose of the square Q."""
    *batch, height, width = scope.dims(x)
    count, rows = scope.minimum(height, width), row_numbers(scope, x)

    def reflect(k: Size, state: list[Value]) -> list[Value]:
        """Householder's reflection that clears column `k` below the diagonal, unless it is clear already."""
        column = line_of(scope, state[0], k, -1)
        head, tail = line_of(scope, column, k, -2), scope.Where(rows > k, column, 0)
        spread = scope.reduce("ReduceSum", tail * tail, [-2], True)
        length = scope.Sqrt(head * head + spread)
        target = scope.Where(is_negative(scope, head), length, -length)
        is_clear = scope.Equal(spread, 0)
        normal = scope.Where(scope.Equal(rows, k), 1, tail / scope.Where(is_clear, 1, head - target))
        weighted = normal * scope.Where(is_clear, 0, (target - head) / target)
        return [each - weighted * scope.reduce("ReduceSum", normal * each, [-2], True) for each in state]

    start = [x, scope.expand(identity(scope, height, height, x.dtype), [*batch, 1, 1])]
    return repeat(scope, count, reflect, start, written_out=WRITTEN_OUT)


@register("qr", needs={"X": MATRICES})
def qr_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, mode = scope.input(operator, "X"), operator.attr("mode")
    if mode not in ("reduced", "complete", "r"):
        raise UnsupportedError(f"the mode '{mode}' is unknown")
    count, factors = scope.minimum(scope.dim(x, -2), scope.dim(x, -1)), householder_factors(scope, x)
    r, inverse_q = factors if mode == "complete" else (scope.slice(each, [-2], [0], [count]) for each in factors)
    results = {"R": scope.triangle(r, 0, upper=True)}
    return results if mode == "r" else {**results, "Q": transposed(scope, inverse_q)}
