"""Compares indices before the run, so that `array[len(array)] = x` is seen to be an append."""

from __future__ import annotations

from collections import Counter

from fluid_onnx.graph.element_types import is_signed_integer
from fluid_onnx.graph.simplify import RESHAPES
from fluid_onnx.graph.values import Value


def difference(first: Value, second: Value) -> int | None:
    """`first - second`, for tensors of one whole number, if it is the same on every run."""
    terms = Counter[Value | None]()  # the factor of each unknown, and of None, which stands for 1
    pending = [(first, 1), (second, -1)]
    while pending:
        value, sign = pending.pop()
        node = value.made_by("Add", "Sub", "Cast", *RESHAPES)
        if value.is_const:
            terms[None] += sign * int(value.load().item())
        elif node is None or not is_signed_integer(node.input(0).dtype):
            terms[value] += sign
        else:
            pending.append((node.input(0), sign))
            if node.op_type in ("Add", "Sub"):
                pending.append((node.input(1), sign if node.op_type == "Add" else -sign))
    constant = terms.pop(None, 0)
    return None if any(terms.values()) else constant
