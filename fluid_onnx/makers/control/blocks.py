"""What the operators with inner blocks share."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence

from fluid.dataflow import writes_within
from fluid.program import Block
from fluid_onnx.makers.control.arrays import TensorArray
from fluid_onnx.ops import Operator, Scope, Value
from fluid_onnx.variables.bindings import Binding, Missing, Ragged

EMPTY = TensorArray()
UNSET = Missing("it reads a variable that only a branch which never runs would set")
# Lists of what a block reads, and settings of Paddle's executor.
BOOKKEEPING = frozenset({"X", "Input", "parameters", "skip_eager_deletion_vars", "is_train", "has_states"})


def held(scope: Scope, name: str) -> Binding | None:
    """What a variable holds, or None if it is unset. Before Paddle 3, no operator makes an empty array."""
    found, declared = scope.variables.get(name), scope.program.variables.get(name)
    if found is None and declared:
        return scope.lookup(name) if declared.stored else EMPTY if declared.kind == "array" else None
    return None if found is UNSET else found


def changed_outside(operator: Operator, scope: Scope) -> list[str]:
    """The variables that the operator's blocks may write, less their own."""
    listed = set(operator.outputs.get("Out", ()))
    return [name for name in writes_within(operator) if name in listed or name in scope.variables]


def rebind(operator: Operator, scope: Scope, names: list[str], bindings: Sequence[Binding | None]) -> None:
    """Set the variables that the operator's blocks changed. The results of a Loop or an If take their names."""
    for name, binding in zip(names, bindings, strict=False):
        if binding is not None:
            scope.variables[name] = binding
        value = binding.rows if isinstance(binding, Ragged) else binding
        if isinstance(value, Value) and value.name is None and value.made_by("If", "Loop"):
            value.name = scope.program.tensor_name(operator, name) if name in operator.output_names() else None


def run_block(scope: Scope, block: Block, given: Mapping[str, Binding], wanted: list[str]) -> list[Binding | None]:
    """Convert a block with some variables set, and return what others hold at its end. It leaves none changed."""
    outer = scope.variables
    scope.variables = ChainMap(dict(given), *(outer.maps if isinstance(outer, ChainMap) else [outer]))
    try:
        for operator in block.operators:
            unwritten = [name for name in operator.input_names() if name not in scope.variables]
            scope.variables.update((name, EMPTY) for name in unwritten if held(scope, name) is EMPTY)
            scope.run([operator])
        return [held(scope, name) for name in wanted]
    finally:
        scope.variables = outer
