"""Sequence offsets: their names in the ONNX file, and how they pass through operators that know nothing of them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fluid.program import Operator
from fluid_onnx.bindings import Lod, Ragged
from fluid_onnx.graph.values import Value

if TYPE_CHECKING:
    from fluid_onnx.scope import Scope

# The first of these that an operator has is the one whose offsets it passes on. Its other inputs never count.
_SOURCES = ("X", "Ids", "Input", "Logits", "Condition", "In", "x")
# These give a plain tensor, even where it has the same rows.
_FORGET = frozenset({"arg_max", "arg_min", "stack", "transpose", "transpose2", "shape", "shape64", "fill_constant"})
# These pass the offsets on only if the number of rows stays the same.
_IF_SAME_ROWS = frozenset(
    {"reshape", "reshape2", "squeeze", "squeeze2", "unsqueeze", "unsqueeze2", "flatten", "flatten2", "expand"}
)


def lod_names(name: str, levels: int) -> list[str]:
    return [f"{name}.lod"] if levels == 1 else [f"{name}.lod{level}" for level in range(levels)]


def inherited_lod(operator: Operator, slot: str, result: Value, scope: Scope) -> Lod:
    """The offsets of a result whose maker gave it none."""
    names = next((operator.inputs[name] for name in _SOURCES if name in operator.inputs), [""])
    source = scope.variables.get(names[0])
    if not isinstance(source, Ragged) or operator.type in _FORGET or not result.shape or not source.rows.shape:
        return ()
    if operator.type.startswith("elementwise_") or operator.type in ("sum", "concat"):
        return source.lod
    return source.lod if result.shape[0] == source.rows.shape[0] else ()
