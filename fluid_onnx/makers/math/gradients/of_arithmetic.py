"""The gradients of arithmetic on two tensors, and of matrix products."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fluid_onnx.makers.common import register_each
from fluid_onnx.makers.math.gradients.terms import ORDERS, sum_of, sum_of_products
from fluid_onnx.makers.math.linalg import transposed
from fluid_onnx.makers.math.reductions import summed_to
from fluid_onnx.ops import Maker, Operator, Scope, Value, register


def _sign_of_y(operator: Operator) -> int:
    return -1 if operator.type.startswith("elementwise_sub") else 1


@register("elementwise_add_grad", "elementwise_sub_grad")
def elementwise_add_grad_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, y, d_out = scope.inputs(operator, "X", "Y", "Out@GRAD")
    return {"X@GRAD": summed_to(scope, d_out, x), "Y@GRAD": summed_to(scope, d_out, y) * _sign_of_y(operator)}


@register("elementwise_add_double_grad", "elementwise_sub_double_grad", ignores={"Y"})
def elementwise_add_double_grad_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    dd_x, dd_y = scope.optional(operator, "DDX"), scope.optional(operator, "DDY")
    return {"DDOut": sum_of_products(scope, scope.input(operator, "DOut"), [dd_x], [dd_y, _sign_of_y(operator)])}


@register("elementwise_add_triple_grad")
def elementwise_add_triple_grad_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    d_ddout = scope.input(operator, "D_DDOut")
    given = [slot for slot in ("DDX", "DDY") if slot in operator.inputs]
    return {f"D_{slot}": summed_to(scope, d_ddout, scope.input(operator, slot)) for slot in given}


@register("elementwise_div_grad")
def elementwise_div_grad_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, y, out, d_out = scope.inputs(operator, "X", "Y", "Out", "Out@GRAD")
    return {"X@GRAD": summed_to(scope, d_out / y, x), "Y@GRAD": summed_to(scope, -d_out * out / y, y)}


@register("elementwise_div_double_grad", ignores={"DX"})
def elementwise_div_double_grad_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    y, out, d_out = scope.inputs(operator, "Y", "Out", "DOut")
    dd_x, dd_y = scope.optional(operator, "DDX"), scope.optional(operator, "DDY")
    dd_out = sum_of_products(scope, out, [dd_x], [dd_y, -out]) / y
    return {
        "Y@GRAD": summed_to(scope, -dd_out * d_out / y, y),
        "Out@GRAD": sum_of_products(scope, out, [dd_y, -d_out / y]),
        "DDOut": dd_out,
    }


@register("elementwise_pow_grad")
def elementwise_pow_grad_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, y, d_out = scope.inputs(operator, "X", "Y", "Out@GRAD")
    by_x = scope.Where(scope.Equal(y, 0), 0, y * scope.Pow(x, y - 1))
    by_y = scope.Where(scope.Equal(x, 0) & (y >= 0), 0, scope.Log(x) * scope.Pow(x, y))
    return {"X@GRAD": summed_to(scope, d_out * by_x, x), "Y@GRAD": summed_to(scope, d_out * by_y, y)}


Pairing = Callable[[Value, Value], Value]


class Partials(NamedTuple):
    """The gradients of sum(product(x, y) * out) by each of the three, from the other two in this order."""

    by_x: Pairing
    by_y: Pairing
    by_out: Pairing


def _of_multiplying(operator: Operator, scope: Scope, x: Value, y: Value) -> Partials:
    return Partials(
        by_x=lambda y, out: summed_to(scope, y * out, x),
        by_y=lambda x, out: summed_to(scope, x * out, y),
        by_out=scope.Mul,
    )


def _of_matmul(operator: Operator, scope: Scope, x: Value, y: Value) -> Partials:
    turns_x, turns_y = operator.attr("trans_x") and x.rank > 1, operator.attr("trans_y") and y.rank > 1
    # A vector counts as one row on the left, and as one column on the right. The result lacks that axis.
    x_axes, y_axes = [-2] if x.rank == 1 else [], [-1] if y.rank == 1 else []

    def turned(matrix: Value, is_turned: bool) -> Value:
        return transposed(scope, matrix) if is_turned else matrix

    def by_x(right: Value, out: Value) -> Value:
        right, out = scope.unsqueeze(right, y_axes), scope.unsqueeze(out, x_axes + y_axes)
        return summed_to(scope, turned(scope.MatMul(out, turned(right, not turns_y)), turns_x), x)

    def by_y(left: Value, out: Value) -> Value:
        left, out = scope.unsqueeze(left, x_axes), scope.unsqueeze(out, x_axes + y_axes)
        product = scope.MatMul(turned(left, not turns_x), out)
        return summed_to(scope, turned(scope.squeeze(product, y_axes), turns_y), y)

    return Partials(by_x, by_y, lambda left, right: scope.MatMul(turned(left, turns_x), turned(right, turns_y)))


# Each order of a product's gradient differentiates a sum of such terms, given by their slots for x, y and out.
_TERMS = (
    [("X", "Y", "Out@GRAD")],
    [("DDX", "Y", "DOut"), ("X", "DDY", "DOut")],
    [("D_DX", "DDY", "DOut"), ("DDX", "D_DY", "DOut"), ("DDX", "Y", "D_DDOut"), ("X", "DDY", "D_DDOut")],
)
# The input that each output is the gradient by, and its place in the terms.
_BY = {
    **{"X@GRAD": ("X", 0), "Y@GRAD": ("Y", 1), "DDOut": ("DOut", 2)},
    **{"D_DDX": ("DDX", 0), "D_DDY": ("DDY", 1), "D_DOut": ("DOut", 2)},
}
PartialsOf = Callable[[Operator, Scope, Value, Value], Partials]


def _of_a_product(product: tuple[PartialsOf, Sequence[Sequence[str]]]) -> Maker:
    partials_of, terms = product

    def maker(operator: Operator, scope: Scope) -> dict[str, Value]:
        given = {slot: scope.input(operator, slot) for term in terms for slot in term if slot in operator.inputs}
        shapes = scope.inputs(operator, "X", "Y", terms[0][2])
        partials = partials_of(operator, scope, *shapes[:2])

        def gradient(by: str, place: int) -> Value:
            pairs = [[slot for slot in term if slot != by] for term in terms if by in term]
            found = [partials[place](given[a], given[b]) for a, b in pairs if a in given and b in given]
            return sum_of(scope, shapes[place], found)

        return {slot: gradient(*by) for slot, by in _BY.items() if scope.wanted(operator, slot)}

    return maker


register_each(
    {
        name + order: (partials_of, terms)
        for name, partials_of in (("elementwise_mul", _of_multiplying), ("matmul_v2", _of_matmul))
        for order, terms in zip(ORDERS, _TERMS, strict=True)
    },
    _of_a_product,
)
