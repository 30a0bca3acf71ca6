"""Einstein summation."""

from __future__ import annotations

from collections import Counter
from string import ascii_lowercase

from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.makers.common import as_scalar_of_release
from fluid_onnx.makers.guarantees import may_be_empty
from fluid_onnx.makers.math.reductions import total
from fluid_onnx.ops import Operator, Scope, Size, UnsupportedError, Value, register

EINSUM_OPSET = 12

Labels = list[str | int]  # an int is an axis that an ellipsis stands for, counted from the last


def _spelt_out(term: str, rank: int) -> Labels:
    before, _, after = term.partition("...")
    return [*before, *range(len(before) + len(after) - rank, 0), *after]


def _parse(equation: str, operands: list[Value]) -> tuple[list[Labels], Labels]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    if len(left.split(",")) != len(operands):
        raise UnsupportedError(f"its equation '{equation}' does not have {len(operands)} operands")
    terms = [_spelt_out(term, operand.rank) for term, operand in zip(left.split(","), operands, strict=True)]
    counts = Counter(label for term in terms for label in term)
    if not arrow:
        right = "..." + "".join(sorted(label for label in counts if isinstance(label, str) and counts[label] == 1))
    unnamed = sum(isinstance(label, int) for label in counts) if "..." in right else 0
    output = _spelt_out(right, len(right.replace("...", "")) + unnamed)
    if any(len(term) != operand.rank for term, operand in zip(terms, operands, strict=True)):
        raise UnsupportedError(f"its equation '{equation}' does not fit the ranks of its operands")
    if len(set(output)) < len(output) or not set(output) <= set(counts):
        raise UnsupportedError(f"the result of its equation '{equation}' has a label that is repeated or new")
    return terms, output


def _arranged(scope: Scope, x: Value, term: Labels, order: Labels) -> Value:
    """`x` summed over the labels that are not in `order`, and with an axis for each that is."""
    if summed := [axis for axis, label in enumerate(term) if label not in order]:
        x, term = total(scope, x, summed), [label for label in term if label in order]
    x = scope.transpose(x, [term.index(label) for label in order if label in term])
    return scope.unsqueeze(x, [axis for axis, label in enumerate(order) if label not in term])


def _reshaped(scope: Scope, x: Value, sizes: list[Size]) -> Value:
    """A reshape that also works where `x` turns out to be empty."""
    keeps_shape = tuple(size.symbol if isinstance(size, Value) else size for size in sizes) == x.dims
    if keeps_shape or not any(may_be_empty(scope, x, axis) for axis in range(x.rank)):
        return scope.reshape(x, sizes)
    return scope.assume(scope.reshape_literally(x, scope.vector(sizes)), sizes)


def _contracted(scope: Scope, x: Value, left: Labels, y: Value, right: Labels, needed: Labels) -> tuple[Value, Labels]:
    """The product of two operands, summed over the labels that are no longer needed."""
    shared = [label for label in left if label in right]
    batch, inner = [label for label in shared if label in needed], [label for label in shared if label not in needed]
    rows, columns = ([label for label in term if label in needed and label not in shared] for term in (left, right))
    order, count = batch + rows + columns, len(batch)
    if not inner:
        return _arranged(scope, x, left, order) * _arranged(scope, y, right, order), order
    x, y = _arranged(scope, x, left, batch + rows + inner), _arranged(scope, y, right, batch + inner + columns)

    def as_matrices(x: Value, row_axes: int) -> Value:
        sizes, cut = scope.dims(x), count + row_axes
        return _reshaped(scope, x, [*sizes[:count], scope.product(sizes[count:cut]), scope.product(sizes[cut:])])

    product = scope.MatMul(as_matrices(x, len(rows)), as_matrices(y, len(inner)))
    sizes = scope.dims(product)[:count] + scope.dims(x)[count : count + len(rows)] + scope.dims(y)[count + len(inner) :]
    return _reshaped(scope, product, sizes), order


def _by_products(scope: Scope, operands: list[Value], terms: list[Labels], output: Labels) -> Value:
    result, term = operands[0], terms[0]
    for place in range(1, len(operands)):
        needed = [label for later in (*terms[place + 1 :], output) for label in later]
        result, term = _contracted(scope, result, term, operands[place], terms[place], needed)
    return _arranged(scope, result, term, output)


def _by_einsum(scope: Scope, operands: list[Value], terms: list[Labels], output: Labels) -> Value:
    # Runtimes differ on ellipses and capitals, so the equation gets neither.
    labels = list(dict.fromkeys(label for term in terms for label in term))
    if len(labels) > len(ascii_lowercase):
        raise UnsupportedError(f"its equation has more than {len(ascii_lowercase)} labels")
    *left, right = ("".join(ascii_lowercase[labels.index(label)] for label in term) for term in (*terms, output))
    result = scope.Einsum(*operands, equation=f"{','.join(left)}->{right}")
    sizes = [dict(zip(term, operand.dims, strict=True)) for term, operand in zip(terms, operands, strict=True)]
    result.shape = tuple(
        scope.symbols.broadcast([(size[label],) for size in sizes if label in size])[0] for label in output
    )
    return result


def _of_nothing(scope: Scope, operands: list[Value], terms: list[Labels], output: Labels) -> Value:
    """Zeros. No product of tensors that are declared empty is written, since a runtime may crash on it."""
    sizes: dict[str | int, Size] = {}
    for term, operand in zip(terms, operands, strict=True):
        for label, size in zip(term, scope.dims(operand), strict=True):
            earlier = sizes.get(label, 1)
            sizes[label] = size if earlier == 1 or (isinstance(size, int) and size != 1) else earlier
    return scope.full([sizes[label] for label in output], 0, operands[0].dtype)


@register("einsum", limits="a label repeated within an operand needs opset 12")
def einsum_op(operator: Operator, scope: Scope) -> Value:
    operands = scope.some_inputs(operator, "Operands")
    terms, output = _parse(operator.attr("equation"), operands)
    if any(operand.size == 0 for operand in operands):
        return as_scalar_of_release(operator, scope, _of_nothing(scope, operands, terms, output))
    has_diagonal = any(len(set(term)) < len(term) for term in terms)
    uses = Counter(label for term in (*terms, output) for label in term)
    lacks_a_pair = 1 in uses.values() and scope.avoids(Quirk.EINSUM_NEEDS_PAIRS)
    is_portable = scope.opset >= EINSUM_OPSET and not lacks_a_pair
    may_have_no_elements = any(may_be_empty(scope, x, axis) for x in operands for axis in range(x.rank))
    may_crash = len(operands) > 2 and may_have_no_elements and scope.avoids(Quirk.EINSUM_CRASHES_IF_EMPTY)
    method = _by_einsum if (is_portable and not may_crash) or has_diagonal else _by_products
    return as_scalar_of_release(operator, scope, method(scope, operands, terms, output))
