"""Takes out of loops and branches what need not be in them."""

from __future__ import annotations

from fluid_onnx.graph.element_types import is_float
from fluid_onnx.graph.inference import BROADCASTING, POINTWISE
from fluid_onnx.graph.simplify import is_all
from fluid_onnx.graph.values import Graph, Node, Value
from fluid_onnx.passes.prune import prune
from fluid_onnx.passes.rewriter import Rewriter, Rules
from fluid_onnx.passes.stored_once import substitute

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
    return node.op_type in SAFE and not node.domain and (node.op_type != "Div" or is_float(node.input(0).dtype))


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


def drop_needless_state(graph: Graph) -> None:
    """Remove each carried value that never changes, or always equals another."""
    replacements: dict[Value, Value] = {}
    for loop in graph.walk():
        if loop.op_type == "Loop" and not loop.domain:
            replacements.update(_needless_state(loop))
    for old, new in replacements.items():
        while new in replacements:
            new = replacements[new]
        replacements[old] = new
        if new.name is None and new.node:
            new.name = old.name
    substitute(graph, replacements)
    prune(graph)


def _needless_state(loop: Node) -> dict[Value, Value]:
    (body,) = loop.subgraphs()
    always_runs = loop.inputs[0] is None and is_all(loop.input(1), True)
    replacements: dict[Value, Value] = {}
    states: dict[tuple[Value, Value], Value] = {}
    results: dict[tuple[Value | None, Value], Value] = {}
    carried = enumerate(zip(body.inputs[2:], body.outputs[1:], loop.outputs, strict=False))
    read = set(body.reads())  # of two with equal results, the one that the body reads has to stay anyway
    for index, (state, after, last) in sorted(carried, key=lambda each: each[1][0] not in read):
        first = loop.input(2 + index)
        if state.is_sequence:
            continue
        if after is state or after is first:
            replacements[state] = replacements[last] = first
        else:
            replacements[state] = states.setdefault((first, after), state)
            replacements[last] = results.setdefault((None if always_runs else first, after), last)
    return {old: new for old, new in replacements.items() if old is not new}


def choice_as_where(node: Node, rewriter: Rewriter) -> list[Value] | None:
    """An If whose arms only pass on tensors of one shape."""
    then, otherwise = node.attrs["then_branch"], node.attrs["else_branch"]
    pairs = list(zip(then.outputs, otherwise.outputs, strict=True))
    if then.nodes or otherwise.nodes or any(a.is_sequence or a.shape is None or a.shape != b.shape for a, b in pairs):
        return None
    builder, condition = rewriter.builder, node.input(0)
    tests = [condition if condition.shape == (1,) and a.rank else builder.scalar(condition) for a, _ in pairs]
    return [a if a is b else builder.Where(test, a, b) for test, (a, b) in zip(tests, pairs, strict=True)]


RULES: Rules = [(("If",), choice_as_where)]
