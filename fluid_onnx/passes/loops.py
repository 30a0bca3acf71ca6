"""Moves work that is the same in every pass out of a loop."""

from __future__ import annotations

from fluid_onnx.graph.inference import BROADCASTING, POINTWISE
from fluid_onnx.graph.values import Graph, Node

# A loop may not run at all, so nothing moves that could fail on the values that it would then have been spared.
SAFE = (POINTWISE | BROADCASTING | {"Cast", "Concat", "Conv", "Gemm", "MatMul", "Shape", "Transpose", "Unsqueeze"}) - {
    "Mod"
}


def hoist_invariants(graph: Graph) -> None:
    nodes: list[Node] = []
    for node in graph.nodes:
        for subgraph in node.subgraphs():
            hoist_invariants(subgraph)
            if node.op_type == "Loop":
                nodes += _take_invariants(subgraph)
        nodes.append(node)
    graph.nodes = nodes


def _is_safe(node: Node) -> bool:
    if node.op_type == "Gather":
        return node.input(0).made_by("Shape") is not None and node.input(1).is_const
    return node.op_type in SAFE and not node.domain and (node.op_type != "Div" or node.input(0).dtype.kind == "f")


def _take_invariants(body: Graph) -> list[Node]:
    varying, moved, kept = set(body.inputs), [], []
    for node in body.nodes:
        if _is_safe(node) and varying.isdisjoint(node.inputs):
            moved.append(node)
        else:
            kept.append(node)
            varying.update(node.outputs)
    body.nodes = kept
    return moved
