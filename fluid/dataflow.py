"""What operators read and write, counting their blocks. No format lists it reliably."""

from __future__ import annotations

from collections.abc import Iterable

from fluid.program import Operator

# These change part of their output variable, so they depend on what it held.
_UPDATES = frozenset({"write_to_array"})


def reads(operator: Operator) -> list[str]:
    """Every variable whose earlier value the operator may need."""
    names = operator.input_names()
    if operator.type in _UPDATES or operator.blocks:  # a block may not run, and leave its variables as they were
        names += operator.output_names()
    for block in operator.blocks:
        names += block.results
        for inner in block.operators:
            names += reads(inner) + inner.output_names()
    return list(dict.fromkeys(names))


def writes(operator: Operator) -> list[str]:
    """Every variable that the operator may change."""
    return list(dict.fromkeys(operator.output_names() + writes_within(operator)))


def writes_within(operator: Operator) -> list[str]:
    """Every variable that the operators of its blocks may change."""
    names = (name for block in operator.blocks for inner in block.walk() for name in inner.output_names())
    return list(dict.fromkeys(names))


def needed_for(operators: list[Operator], variables: Iterable[str]) -> list[Operator]:
    """The operators, in order, on which the last values of these variables depend."""
    live, needed = set(variables), []
    for operator in reversed(operators):
        written = writes(operator)
        if not live.isdisjoint(written):
            live.difference_update(written)
            live.update(reads(operator))
            needed.append(operator)
    return needed[::-1]
