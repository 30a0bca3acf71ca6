"""Spellings that cost nothing, and are right in more runtimes."""

from __future__ import annotations

from fluid_onnx.graph.element_types import is_float
from fluid_onnx.graph.values import Graph

_MIRRORED = {"Greater": "Less", "GreaterOrEqual": "LessOrEqual"}


def compare_by_less(graph: Graph) -> None:
    """To OpenVINO, NaN is greater than everything. It is rightly less than nothing."""
    for node in graph.walk():
        if node.op_type in _MIRRORED and not node.domain and is_float(node.input(0).dtype):
            node.op_type = _MIRRORED[node.op_type]
            node.inputs.reverse()
