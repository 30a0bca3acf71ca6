"""Einstein summation."""

from __future__ import annotations

from collections import Counter
from string import ascii_lowercase

from fluid_onnx.ops import Operator, Scope, UnsupportedError, Value, register

Labels = list[str | int]  # an int is an axis that an ellipsis stands for, counted from the last


def _spelt_out(term: str, rank: int) -> Labels:
    before, _, after = term.partition("...")
    return [*before, *range(len(before) + len(after) - rank, 0), *after]


def _parse(equation: str, operands: list[Value]) -> tuple[list[Labels], Labels]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = [_spelt_out(term, operand.rank) for term, operand in zip(left.split(","), operands, strict=True)]
    counts = Counter(label for term in terms for label in term)
    if not arrow:
        right = "..." + "".join(sorted(label for label in counts if isinstance(label, str) and counts[label] == 1))
    unnamed = sum(isinstance(label, int) for label in counts) if "..." in right else 0
    return terms, _spelt_out(right, len(right.replace("...", "")) + unnamed)


@register("einsum", opset=12)
def einsum_op(operator: Operator, scope: Scope) -> Value:
    operands = scope.input_list(operator, "Operands")
    terms, output = _parse(operator.attr("equation"), operands)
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
