"""Removes nodes, and results of branches and loops, that nothing reads."""

from __future__ import annotations

from fluid_onnx.graph.values import Graph, Node, Value


def prune(graph: Graph) -> set[Value]:
    """Return the values that the graph still reads."""
    live, kept = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if live.isdisjoint(node.outputs):
            continue
        if node.op_type == "If" and not node.domain:
            _keep_results(node, [value in live for value in node.outputs])
        elif node.op_type == "Loop" and not node.domain:
            _drop_unread_state(node, live)
        for subgraph in node.subgraphs():
            live |= prune(subgraph)
        live.update(value for value in node.inputs if value is not None)
        kept.append(node)
    graph.nodes = kept[::-1]
    return live


def _select(values: list[Value], keep: list[bool]) -> list[Value]:
    return [value for value, kept in zip(values, keep, strict=False) if kept]


def _keep_results(node: Node, keep: list[bool]) -> None:
    node.outputs = _select(node.outputs, keep)
    for arm in node.subgraphs():
        arm.outputs = _select(arm.outputs, keep)


def _drop_unread_state(loop: Node, live: set[Value]) -> None:
    (body,) = loop.subgraphs()
    state, keep = body.inputs[2:], [value in live for value in loop.outputs]
    while True:
        needed = {body.outputs[0], *_select(body.outputs[1:], keep)}
        for node in reversed(body.nodes):
            if not needed.isdisjoint(node.outputs):
                needed.update(value for value in node.inputs if value is not None)
                needed.update(value for subgraph in node.subgraphs() for value in subgraph.reads())
        more = [index for index, value in enumerate(state) if value in needed and not keep[index]]
        if not more:
            break
        for index in more:
            keep[index] = True
    loop.inputs[2:] = [value for value, kept in zip(loop.inputs[2:], keep, strict=False) if kept]
    loop.outputs = _select(loop.outputs, keep)
    body.inputs[2:] = _select(state, keep)
    body.outputs[1:] = _select(body.outputs[1:], keep)
