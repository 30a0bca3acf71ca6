"""Singular values, eigenvalues and their vectors, by Jacobi's rotations in float64, and what is made of them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fluid import releases
from fluid_onnx.graph.element_types import FLOAT64, INT32, INT64
from fluid_onnx.graph.opsets import TO_END
from fluid_onnx.makers.common import as_scalar_of_release
from fluid_onnx.makers.iteration import repeat
from fluid_onnx.makers.math.factorisations import householder_factors
from fluid_onnx.makers.math.linalg import identity_like, transposed
from fluid_onnx.makers.math.logic import all_of
from fluid_onnx.makers.math.open_signs import refuse_open_signs
from fluid_onnx.makers.tensor.diagonals import diagonal_of, identity
from fluid_onnx.makers.tensor.sorting import top
from fluid_onnx.ops import Operator, Scope, Size, UnsupportedError, Value, register
from fluid_onnx.variables.needs import Elements, Tensors

JACOBI_SWEEPS = 16
SMALLEST_DIVISOR = 1e-150  # its square is still a float64
FLOAT_MATRICES = Tensors(least_rank=2, holds=Elements.FLOATS)
SIGNS = "refuses an output that depends on the signs of the vectors, which are arbitrary"
DRIVERS = ("gels", "gelsy", "gelsd", "gelss")


class Spectrum(NamedTuple):
    """Of matrices X [m, n], with the longest column of `scaled` first."""

    lengths: Value  # [n]: the singular values, and zeros where n exceeds m
    scaled: Value  # [m, n]: X times `right`. Its columns are orthogonal
    right: Value  # [n, n]: the right singular vectors, as columns


def _orthogonalised(scope: Scope, x: Value, counted_rows: Size) -> Value:
    """Rotate pairs of columns until they are orthogonal in their first rows. Further rows only follow."""
    width = scope.dim(x, -1)
    half = (width + 1) // 2
    padded = scope.pad(x, [0] * x.rank, [0] * (x.rank - 1) + [half * 2 - width])
    # Column i meets column -1 - i. Then all but the first move on one place, as in a round-robin tournament.
    places = scope.range(0, half * 2)
    next_round = scope.Where(places < 1, 0, places % (half * 2 - 1) + 1)

    def inner(a: Value, b: Value) -> Value:
        return scope.reduce("ReduceSum", scope.slice(a * b, [-2], [0], [counted_rows]), [-2], True)

    def rotate(_: Size, state: list[Value]) -> list[Value]:
        columns, partners = state[0], scope.flip(state[0], [-1])
        overlap, gap = inner(columns, partners) * 2, inner(columns, columns) - inner(partners, partners)
        side = scope.Where(scope.Equal(gap, 0), scope.cast(places < half, x.dtype) * 2 - 1, scope.Sign(gap))
        spread = scope.Abs(gap) + scope.Sqrt(gap * gap + overlap * overlap)
        tangent = side * overlap / scope.Max(spread, SMALLEST_DIVISOR)
        return [scope.Gather((columns + partners * tangent) / scope.Sqrt(tangent * tangent + 1), next_round, axis=-1)]

    # After whole sweeps each column is back in its place, and the spare one is last.
    (padded,) = repeat(scope, scope.maximum(half * 2 - 1, 0) * JACOBI_SWEEPS, rotate, [padded], written_out=0)
    return scope.assume(scope.slice(padded, [-1], [0], [width]), x.dims)


def _lengths(scope: Scope, columns: Value) -> Value:
    return scope.Sqrt(scope.reduce("ReduceSum", columns * columns, [-2]))


def _singular_values(scope: Scope, x: Value) -> Value:
    """Largest first."""
    *_, height, width = scope.dims(x)
    lengths = _lengths(scope, _orthogonalised(scope, x, height))
    return top(scope, lengths, -1, scope.minimum(height, width), largest=True)[0]


def _spectrum(scope: Scope, x: Value) -> Spectrum:
    *batch, height, width = scope.dims(x)
    ones = scope.expand(identity(scope, width, width, x.dtype), [*batch, 1, 1])
    both = _orthogonalised(scope, scope.concat([x, ones], -2), height)
    lengths, order = top(scope, _lengths(scope, scope.slice(both, [-2], [0], [height])), -1, largest=True)
    both = scope.GatherElements(both, scope.expand(scope.unsqueeze(order, [-2]), scope.dims(both)), axis=x.rank - 1)
    scaled = scope.assume(scope.slice(both, [-2], [0], [height]), x.dims)
    right = scope.assume(scope.slice(both, [-2], [height], [TO_END]), ones.dims)
    return Spectrum(scope.assume(lengths, [*batch, width]), scaled, right)


def _first(scope: Scope, x: Value, count: Size) -> Value:
    """Along the last axis."""
    return scope.slice(x, [-1], [0], [count])


def _left_vectors(scope: Scope, scaled: Value) -> Value:
    """All m of them. Dividing each column by its length would give none for a singular value of 0."""
    r, inverse_q = householder_factors(scope, scaled)
    diagonal = diagonal_of(scope, r)
    missing = scope.dim(scaled, -2) - scope.dim(diagonal, -1)
    diagonal = scope.pad(diagonal, [0] * diagonal.rank, [0] * (diagonal.rank - 1) + [missing])
    return transposed(scope, scope.Where(scope.unsqueeze(diagonal, [-1]) < 0, -inverse_q, inverse_q))


@register("svd", "svdvals", limits=SIGNS, needs={"X": FLOAT_MATRICES})
def svd_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, is_full = scope.input(operator, "X"), operator.attr("full_matrices", False)
    wide = scope.cast(x, FLOAT64)
    if not (scope.wanted(operator, "U") or scope.wanted(operator, "VH")):
        return {"S": scope.cast(_singular_values(scope, wide), x.dtype)}
    refuse_open_signs(operator, scope, ["U", "VH"])
    count = scope.minimum(scope.dim(x, -2), scope.dim(x, -1))
    lengths, scaled, right = _spectrum(scope, wide)
    left = _left_vectors(scope, scaled)
    if not is_full:
        left, right = _first(scope, left, count), _first(scope, right, count)
    results = {"U": left, "S": _first(scope, lengths, count), "VH": transposed(scope, right)}
    return {slot: scope.cast(result, x.dtype) for slot, result in results.items()}


def _shifted(scope: Scope, x: Value, *, upper: bool) -> tuple[Value, Value]:
    """The symmetric matrices with this triangle, shifted so that their eigenvalues are singular values; the shift."""
    beside = scope.triangle(x, 1 if upper else -1, upper=upper)
    symmetric = scope.triangle(x, 0, upper=upper) + transposed(scope, beside)
    shift = scope.Sqrt(scope.reduce("ReduceSum", symmetric * symmetric, [-2, -1], True))
    return symmetric + identity_like(scope, x) * shift, scope.squeeze(shift, [-1])


@register("eigvalsh", "eigh", limits=SIGNS, needs={"X": FLOAT_MATRICES})
def eigvalsh_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x = scope.input(operator, "X")
    shifted, shift = _shifted(scope, scope.cast(x, FLOAT64), upper=operator.attr("UPLO") == "U")
    if scope.wanted(operator, "Eigenvectors"):
        refuse_open_signs(operator, scope, ["Eigenvectors"])
        lengths, _, vectors = _spectrum(scope, shifted)
        descending = {"Eigenvalues": lengths - shift, "Eigenvectors": vectors}
    else:
        descending = {"Eigenvalues": _singular_values(scope, shifted) - shift}
    return {slot: scope.cast(scope.flip(result, [-1]), x.dtype) for slot, result in descending.items()}


def _count_of(scope: Scope, truths: Value) -> Value:
    return scope.reduce("ReduceSum", scope.cast(truths, INT64), [-1])


def _tolerances(operator: Operator, scope: Scope, x: Value) -> tuple[Value, Value]:
    """The absolute one, and the one that is relative to the largest singular value."""
    longer = scope.scalar(scope.maximum(scope.dim(x, -2), scope.dim(x, -1)), FLOAT64)
    usual, zero = longer * float(np.finfo(x.dtype).eps), scope.constant(0, FLOAT64)
    if operator.type == "matrix_rank":
        given, fixed = scope.optional(operator, "TolTensor"), operator.attr("tol", 0)
        absolute = scope.cast(fixed if given is None else given, FLOAT64)
        return (zero, usual) if operator.attr("use_default_tol") else (absolute, zero)
    absolute, relative = scope.cast(scope.input(operator, "Atol"), FLOAT64), scope.optional(operator, "Rtol")
    if relative is None:
        return absolute, scope.Where(scope.Equal(absolute, 0), usual, zero)
    return absolute, scope.cast(relative, FLOAT64)


@register("matrix_rank", "matrix_rank_atol_rtol", needs={"X": FLOAT_MATRICES})
def matrix_rank_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    wide = scope.cast(x, FLOAT64)
    if operator.attr("hermitian"):
        shifted, shift = _shifted(scope, wide, upper=False)
        sizes = scope.Abs(_singular_values(scope, shifted) - shift)
    else:
        sizes = _singular_values(scope, wide)
    absolute, relative = (scope.unsqueeze(each, [-1]) for each in _tolerances(operator, scope, x))
    least = scope.maximum(absolute, scope.reduce("ReduceMax", sizes, [-1], True) * relative)
    dtype = INT32 if scope.declared(operator, "Out").dtype == INT32 else INT64  # releases differ
    return as_scalar_of_release(operator, scope, scope.cast(_count_of(scope, sizes > least), dtype))


def _least_share(operator: Operator, scope: Scope, x: Value) -> Value:
    """The share of the largest singular value up to which another counts as 0."""
    share, driver = scope.cast(scope.number(operator, "rcond"), FLOAT64), operator.attr("driver")
    if driver == "gels":  # it takes the rank to be full
        return scope.constant(0, FLOAT64)
    # Paddle's default is negative where both sizes are dynamic.
    return scope.Where(share < 0, 0 if driver == "gelsy" else float(np.finfo(x.dtype).eps), share)


def _residuals(operator: Operator, scope: Scope, x: Value, errors: Value, rank: Value) -> Value:
    """The squared error of each column, or an empty tensor where Paddle does not report it."""
    driver, (height, width) = operator.attr("driver"), scope.dims(x)[-2:]
    is_given = scope.scalar(height) > scope.scalar(width)
    if driver != "gels" and scope.follows(releases.RESIDUALS_NEED_FULL_RANK):
        has_full_rank = all_of(scope, scope.Equal(rank, scope.scalar(width)))
        is_given = scope.constant(False) if driver == "gelsy" else is_given & has_full_rank

    def squares() -> list[Value]:
        return [scope.reduce("ReduceSum", errors * errors, [-2])]

    return scope.branch(is_given, squares, lambda: [scope.full([0], 0, errors.dtype)])[0]


@register("lstsq", needs={"X": FLOAT_MATRICES, "Y": FLOAT_MATRICES})
def lstsq_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    """The shortest of the best solutions."""
    (x, y), driver = scope.inputs(operator, "X", "Y"), operator.attr("driver")
    if driver not in DRIVERS:
        raise UnsupportedError(f"the driver '{driver}' is unknown")
    wide_x, wide_y = scope.cast(x, FLOAT64), scope.cast(y, FLOAT64)
    count = scope.minimum(scope.dim(x, -2), scope.dim(x, -1))
    lengths, scaled, right = (_first(scope, part, count) for part in _spectrum(scope, wide_x))
    is_kept = lengths > _first(scope, lengths, 1) * _least_share(operator, scope, x)
    weights = scope.unsqueeze(scope.Where(is_kept, 1 / (lengths * lengths), 0), [-1])
    solution = scope.MatMul(right, scope.MatMul(transposed(scope, scaled), wide_y) * weights)
    rank = _count_of(scope, is_kept)
    results = {"Solution": scope.cast(solution, x.dtype)}
    if scope.wanted(operator, "Residuals"):
        errors = scope.cast(scope.MatMul(wide_x, solution) - wide_y, x.dtype)
        results["Residuals"] = _residuals(operator, scope, x, errors, rank)
    if driver != "gels":
        results["Rank"] = as_scalar_of_release(operator, scope, scope.cast(rank, INT32), "Rank")
    if driver in ("gelsd", "gelss"):
        results["SingularValues"] = scope.cast(lengths, x.dtype)
    return results
