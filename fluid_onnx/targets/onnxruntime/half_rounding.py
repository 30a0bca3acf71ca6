"""Keeps the rounding of a model that takes a few steps in float16.

onnxruntime's CPU computes float16 nodes in float32, and skips the rounding between two of them, or after a Cast. Two
nodes in a row that only move elements do run in float16, so that the tensor before them has to be rounded.
"""

from __future__ import annotations

from collections.abc import Callable

from fluid_onnx.graph.builder import Builder
from fluid_onnx.graph.element_types import FLOAT16
from fluid_onnx.graph.values import Graph, Node, Value
from fluid_onnx.targets.survey import Survey


def keep_half_rounding(graph: Graph, builder: Builder) -> None:
    if Survey(graph, builder).steps_in_half:
        _round_results(graph, builder, _is_rounded_in_paddle)


def round_every_half(graph: Graph, builder: Builder) -> None:
    """Then a CPU overflows and rounds as a device with true half arithmetic does."""
    _round_results(graph, builder, lambda value, node: True)


def _round_results(graph: Graph, builder: Builder, is_chosen: Callable[[Value, Node], bool]) -> None:
    nodes, graph.nodes = graph.nodes, []
    for node in nodes:
        graph.nodes.append(node)
        for subgraph in node.subgraphs():
            _round_results(subgraph, builder, is_chosen)
        for place, value in enumerate(node.outputs):
            if value.dtype == FLOAT16 and not value.is_sequence and is_chosen(value, node):
                node.outputs[place] = unrounded = Value(builder, FLOAT16, value.shape)
                unrounded.node = node
                graph.nodes += _moves(unrounded, value, builder, node.origins)


def _is_rounded_in_paddle(value: Value, node: Node) -> bool:
    """Paddle's tensors are. Inside an operator it keeps more digits, except between the two steps of `scale`."""
    return value.name is not None or any(origin.startswith("scale.") for origin in node.origins)


def _moves(source: Value, result: Value, builder: Builder, origins: tuple[str, ...]) -> list[Node]:
    """Nodes that add an axis and take it away again."""
    stack = Value(builder, FLOAT16, None if source.shape is None else (1, *source.shape))
    if builder.opset >= 13:
        stack.node = Node("Unsqueeze", [source, builder.constant([0])], {}, [stack], origins)
    else:
        stack.node = Node("Unsqueeze", [source], {"axes": [0]}, [stack], origins)
    result.node = Node("Gather", [stack, builder.constant(0)], {}, [result], origins)
    return [stack.node, result.node]
