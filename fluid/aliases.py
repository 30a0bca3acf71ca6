"""Finds tensors that a PIR program changes in place while they have a second name.

A loop's argument shares its memory with the value that it starts from, and a branch's result with the value that the
branch yields. Here each is a variable of its own, so a change to one does not show in the other.
"""

from __future__ import annotations

from collections.abc import Iterator

from fluid.program import Block, Operator

_READS_NO_VALUES = frozenset({"shape", "shape64", "size", "fill_any_like"})
_CHANGES_NO_VALUES = frozenset({"share_data", "write_to_array", "array_pop"})


def changed_under_two_names(block: Block) -> Iterator[Operator]:
    """Yield each operator that overwrites a tensor which is afterwards read by another name."""
    operators = list(block.walk())
    if not any(operator.blocks for operator in operators):
        return
    last_read: dict[str, int] = {}
    writers: dict[str, Operator] = {}
    for operator in operators:
        if operator.type not in _READS_NO_VALUES:
            last_read.update(dict.fromkeys(operator.input_names(), operator.index))
        if operator.type not in _CHANGES_NO_VALUES:
            for name in set(operator.input_names()).intersection(operator.output_names()):
                writers.setdefault(name, operator)
    for operator in operators:
        if operator.type == "pd_op.while":
            firsts = operator.inputs.get("X", [])
            for argument, first in zip(operator.blocks[0].arguments, firsts, strict=True):
                if argument in writers and (last_read[first] > operator.index or firsts.count(first) > 1):
                    yield writers[argument]
        elif operator.type == "if":
            for arm in operator.blocks:
                for result, given in zip(operator.output_names(), arm.results, strict=True):
                    if result in writers and last_read.get(given, -1) > writers[result].index:
                        yield writers[result]
