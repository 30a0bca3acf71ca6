"""The sequence offsets of a result whose maker gave it none, by the rule that the maker was registered with."""

from __future__ import annotations

from fluid import releases
from fluid.program import Operator
from fluid_onnx.graph.opsets import TO_END
from fluid_onnx.graph.values import Value
from fluid_onnx.ops import Scope, table
from fluid_onnx.variables.bindings import Lod, Ragged
from fluid_onnx.variables.offset_rules import Copied

# The first of these that an operator has is its main input.
_MAIN_SLOTS = ("X", "Ids", "Input", "Logits", "Predicted", "In", "X1", "x")
_STATISTICS = frozenset({"Mean", "Variance", "MidOut", "XNorm", "YNorm"})  # output slots


def inherited_lod(operator: Operator, slot: str, result: Value, scope: Scope) -> Lod:
    rule = table()[operator.type].offsets
    names = next((operator.inputs[name] for name in (rule.source, *_MAIN_SLOTS) if name in operator.inputs), [""])
    source = scope.variables.get(names[0])
    if not isinstance(source, Ragged) or () in (result.shape, source.rows.shape) or slot in _STATISTICS:
        return ()
    is_fluid = not scope.follows(releases.SEQUENCES_REWORKED)
    copied = rule.in_fluid if is_fluid else rule.later
    if operator.type == "concat" and scope.fixed_axis(operator, "axis", "AxisTensor") % result.rank == 0:
        return _end_to_end(scope, [scope.lookup(name) for name in names], source.lod)
    if operator.type in ("reshape", "reshape2") and "ShapeTensor" in operator.inputs and is_fluid:
        return ()
    if copied is Copied.ALWAYS or (copied is Copied.IF_ROWS_STAY and _keeps_rows(source.rows, result)):
        return source.lod
    return ()


def _keeps_rows(source: Value, result: Value) -> bool:
    if result.shape is None or source.shape is None:  # what needs no rank works element by element
        return result.shape == source.shape
    return result.shape[0] == source.shape[0]


def _end_to_end(scope: Scope, parts: list[object], first: Lod) -> Lod:
    """The sequences of all the parts. Unless every part is a sequence, Paddle keeps the offsets of the first."""
    lods = [part.lod for part in parts[1:] if isinstance(part, Ragged) and len(part.lod) == len(first)]
    for lod in lods if len(lods) == len(parts) - 1 else ():
        first = tuple(
            scope.concat([before, scope.slice(after, [0], [1], [TO_END]) + scope.Gather(before, [-1])], 0)
            for before, after in zip(first, lod, strict=True)
        )
    return first
