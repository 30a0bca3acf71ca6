"""Sequence offsets: their names in the ONNX file, and how they pass through operators that know nothing of them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fluid.program import Operator
from fluid_onnx.bindings import Lod, Ragged
from fluid_onnx.graph.values import Value

if TYPE_CHECKING:
    from fluid_onnx.scope import Scope


def lod_names(name: str, levels: int) -> list[str]:
    return [f"{name}.lod"] if levels == 1 else [f"{name}.lod{level}" for level in range(levels)]


def inherited_lod(operator: Operator, slot: str, result: Value, scope: Scope) -> Lod:
    """The offsets of a result whose maker gave it none: those of the first input with the same rows."""
    for name in operator.input_names():
        source = scope.variables.get(name)
        if (
            isinstance(source, Ragged)
            and result.shape
            and source.rows.shape
            and result.shape[0] == source.rows.shape[0]
        ):
            return source.lod
    return ()
