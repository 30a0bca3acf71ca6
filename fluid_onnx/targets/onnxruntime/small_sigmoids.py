"""Spells out a sigmoid whose logarithm is taken.

onnxruntime's Sigmoid is right to 1e-7, and gives 0 below that. Its logarithm is then -inf, where Paddle's is finite.
"""

from __future__ import annotations

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import is_float
from fluid_onnx.graph.simplify import RESHAPES
from fluid_onnx.graph.values import Graph, Node, Value
from fluid_onnx.passes.rewriter import Rewriter, rewrite

# These keep a small number small, or give it just an epsilon.
_KEEP_SMALL = {
    *RESHAPES,
    *("Concat", "Expand", "Gather", "GatherElements", "GatherND", "Slice", "Split", "TopK", "Transpose", "Where"),
    *("Cast", "Clip", "Max", "Min", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"),
}


def spell_out_small_sigmoids(graph: Graph, builder: ControlBuilder) -> None:
    logged = _logged_sigmoids(graph)

    def spell_out(node: Node, rewriter: Rewriter) -> Value | None:
        return builder.Reciprocal(builder.Exp(-node.input(0)) + 1) if node in logged else None

    if logged:
        rewrite(graph, builder, [(["Sigmoid"], spell_out)])


def _logged_sigmoids(graph: Graph) -> set[Node]:
    pending = [node.input(0) for node in graph.walk() if node.op_type == "Log"]
    seen: set[Node] = set()
    while pending:
        node = pending.pop().node
        if node is None or node in seen:
            continue
        seen.add(node)
        sources = [value for value in node.inputs if value is not None and is_float(value.dtype)]
        if node.op_type in _KEEP_SMALL or (node.op_type in ("Add", "Mul") and _is_scaled_or_shifted(sources)):
            pending += sources
    return {node for node in seen if node.op_type == "Sigmoid"}


def _is_scaled_or_shifted(operands: list[Value]) -> bool:
    """By one number, or by another probability."""
    is_number = any(value.is_const and value.size == 1 for value in operands)
    return is_number or all(value.made_by("Sigmoid", "Softmax", "Max") for value in operands)
