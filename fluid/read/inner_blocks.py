"""Checks that a branch or a loop has the blocks that it needs, with matching numbers of values."""

from __future__ import annotations

from fluid.program import Operator
from fluid.read.limits import DamageError

_WITH_ONE_BLOCK = ("conditional_block", "conditional_block_infer", "recurrent", "while")


def check_blocks(operator: Operator) -> None:
    if not _blocks_fit(operator):
        raise DamageError(f"the blocks of operation {operator.index} ({operator.saved_type}) do not fit its values")


def _blocks_fit(operator: Operator) -> bool:
    if operator.type in _WITH_ONE_BLOCK:
        return len(operator.blocks) == 1
    if operator.type == "pylayer":  # a second block computes the gradient
        return bool(operator.blocks)
    if operator.type not in ("if", "pd_op.while"):
        return True
    if len(operator.inputs.get("Cond", [])) != 1:
        return False
    count = len(operator.output_names())
    taken_and_yielded = [(len(block.arguments), len(block.results)) for block in operator.blocks]
    if operator.type == "if":
        return taken_and_yielded == [(0, count)] * 2 and len(operator.input_names()) == 1
    return taken_and_yielded == [(count, count + 1)] and len(operator.inputs.get("X", [])) == count
