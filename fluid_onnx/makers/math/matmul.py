"""Matrix products."""

from __future__ import annotations

from functools import cache, reduce

from fluid_onnx.makers.common import as_scalar_of_release
from fluid_onnx.makers.math.reductions import total
from fluid_onnx.ops import Offsets, Operator, Scope, Value, register
from fluid_onnx.variables.needs import HAS_AXES


@register("mul", ignores={"scale_x", "scale_y", "scale_out"}, offsets=Offsets.ALWAYS)
def mul_op(operator: Operator, scope: Scope) -> Value:
    x, y = scope.inputs(operator, "X", "Y")
    i, j = operator.attr("x_num_col_dims"), operator.attr("y_num_col_dims")
    if (i, j, y.rank) == (x.rank - 1, 1, 2):
        return scope.MatMul(x, y)
    product = scope.MatMul(scope.Flatten(x, axis=i), scope.Flatten(y, axis=j))
    return scope.reshape(product, scope.dims(x)[:i] + scope.dims(y)[j:])


def matrix_product(scope: Scope, x: Value, y: Value, transpose_x: bool, transpose_y: bool) -> Value:
    x = scope.move_axis(x, -1, -2) if transpose_x and x.rank > 1 else x
    y = scope.move_axis(y, -1, -2) if transpose_y and y.rank > 1 else y
    return scope.MatMul(x, y)


@register("matmul", offsets=Offsets.ALWAYS)
def matmul_op(operator: Operator, scope: Scope) -> Value:
    x, y = scope.inputs(operator, "X", "Y")
    transpose_x, transpose_y = operator.attr("transpose_X"), operator.attr("transpose_Y")
    # Unlike in matmul_v2, a vector can be transposed: from a row to a column, or the other way.
    x = scope.unsqueeze(x, [0]) if transpose_x and x.rank == 1 else x
    y = scope.unsqueeze(y, [1]) if transpose_y and y.rank == 1 else y
    return as_scalar_of_release(
        operator, scope, matrix_product(scope, x, y, transpose_x, transpose_y) * operator.attr("alpha")
    )


@register("matmul_v2", offsets=Offsets.NEVER)
def matmul_v2_op(operator: Operator, scope: Scope) -> Value:
    x, y = scope.inputs(operator, "X", "Y")
    return as_scalar_of_release(
        operator, scope, matrix_product(scope, x, y, operator.attr("trans_x"), operator.attr("trans_y"))
    )


@register("bmm", offsets=Offsets.ALWAYS)
def bmm_op(operator: Operator, scope: Scope) -> Value:
    return scope.MatMul(*scope.inputs(operator, "X", "Y"))


@register("mv")
def mv_op(operator: Operator, scope: Scope) -> Value:
    return scope.MatMul(*scope.inputs(operator, "X", "Vec"))


@register("dot", offsets=Offsets.NEVER, needs={"X": HAS_AXES})
def dot_op(operator: Operator, scope: Scope) -> Value:
    x, y = scope.inputs(operator, "X", "Y")
    declared = scope.declared(operator, "Out").shape
    return total(scope, x * y, [x.rank - 1], keep=declared is not None and len(declared) == x.rank)


@register("addmm", "baddbmm")
def addmm_op(operator: Operator, scope: Scope) -> Value:
    term, x, y = scope.inputs(operator, "Input", "X", "Y")
    alpha, beta = (operator.attr(name if name in operator.attrs else name.title()) for name in ("alpha", "beta"))
    if not alpha:  # BLAS then reads neither factor, so their NaNs do not show
        zeros = scope.full([*scope.dims(x)[:-1], scope.dim(y, -1)], 0, x.dtype)
        return zeros + term * beta if beta else zeros
    product = scope.MatMul(x, y) * alpha
    return product + term * beta if beta else product


@register("multi_dot", needs={"X": HAS_AXES})
def multi_dot_op(operator: Operator, scope: Scope) -> Value:
    return as_scalar_of_release(operator, scope, _chain(scope, scope.some_inputs(operator, "X")))


def _chain(scope: Scope, factors: list[Value]) -> Value:
    """Multiply in the cheapest order, as Paddle does. The order decides whether an infinity ends as NaN."""
    outer = [factors[0].dims[0] if factors[0].rank > 1 else 1, factors[-1].dims[1] if factors[-1].rank > 1 else 1]
    dims = [outer[0], *(factor.dims[0] for factor in factors[1:]), outer[1]]
    sizes = [dim for dim in dims if isinstance(dim, int)]
    if len(sizes) < len(dims):
        return reduce(scope.MatMul, factors)

    @cache
    def cheapest(start: int, end: int) -> tuple[int, int]:
        """The cost of these factors' product, and where to part them."""
        options = [
            (cheapest(start, cut)[0] + cheapest(cut, end)[0] + sizes[start] * sizes[cut] * sizes[end], cut)
            for cut in range(start + 1, end)
        ]
        return min(options, default=(0, start))

    def product(start: int, end: int) -> Value:
        cut = cheapest(start, end)[1]
        return factors[start] if cut == start else scope.MatMul(product(start, cut), product(cut, end))

    return product(0, len(factors))


@register("kron")
def kron_op(operator: Operator, scope: Scope) -> Value:
    x, y = scope.inputs(operator, "X", "Y")
    rank = max(x.rank, y.rank)
    x, y = (scope.unsqueeze(factor, range(rank - factor.rank)) for factor in (x, y))
    blocks = scope.unsqueeze(x, range(1, 2 * rank, 2)) * scope.unsqueeze(y, range(0, 2 * rank, 2))
    return scope.reshape(blocks, [a * b for a, b in zip(scope.dims(x), scope.dims(y), strict=True)])
