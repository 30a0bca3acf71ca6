"""Tells the values that move steadily with a model's weights from those that can jump."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product

from fluid_onnx.compress.layer_weights import find_weights, is_around_network
from fluid_onnx.graph.builder import RANDOM
from fluid_onnx.graph.element_types import FLOAT32, is_integer
from fluid_onnx.graph.flows import CONTROL, Flow, handed_on, reached
from fluid_onnx.graph.values import Graph, Node, Value

# After these, the least change can give quite other numbers, or the same ones in another order.
_CHOICES = frozenset({"ArgMax", "ArgMin", "Compress", "NonMaxSuppression", "NonZero", "TopK", "Unique"})


def following_random_numbers(graph: Graph) -> set[Value]:
    return _following(graph, lambda node: node.op_type in RANDOM)


def following_choices(graph: Graph) -> set[Value]:
    """Only choices that the weights have a say in count. Sequences are sorted and masked by their lengths alone."""
    moved = _moved_by_weights(graph)

    def may_tip(node: Node) -> bool:
        if node.op_type not in _CHOICES:
            return False
        deciding = node.inputs[1:] if node.op_type == "Compress" else node.inputs
        return any(value in moved and not is_integer(value.dtype) for value in deciding if value is not None)

    return _following(graph, may_tip)


def last_results(graph: Graph, unsteady: set[Value]) -> list[Value]:
    """Of the layers that come before any choice, those that no other of them follows."""
    layers = {layer for weight in find_weights(graph).values() for layer in weight.layers}
    read = set(graph.reads())
    before_a_layer: set[Value | None] = set()
    found = []
    for node in reversed(graph.nodes):
        results = [
            value for value in node.outputs if value in read and value.dtype == FLOAT32 and not value.is_sequence
        ]
        is_layer = bool(results) and unsteady.isdisjoint(results) and not layers.isdisjoint(_within(node))
        is_followed = not before_a_layer.isdisjoint(node.outputs)
        if is_layer and not is_followed:
            found += results
        if is_layer or is_followed:
            before_a_layer |= _reads(node)
    return found[::-1]


def _moved_by_weights(graph: Graph) -> set[Value]:
    flows: list[Flow] = []
    for node in graph.walk():
        if node.op_type in CONTROL:
            flows += handed_on(node)
        elif node.op_type not in ("Shape", "Size"):
            flows += product([value for value in node.inputs if value is not None], node.outputs)
    return reached(find_weights(graph), flows)


def _following(graph: Graph, is_start: Callable[[Node], bool]) -> set[Value]:
    """The values that depend on such a node of the network."""
    found: set[Value] = set()
    for node in graph.nodes:
        starts = (inner for inner in _within(node) if is_start(inner) and not is_around_network(inner))
        if not found.isdisjoint(_reads(node)) or any(starts):
            found.update(node.outputs)
    return found


def _reads(node: Node) -> set[Value | None]:
    return {*node.inputs, *(value for subgraph in node.subgraphs() for value in subgraph.reads())}


def _within(node: Node) -> list[Node]:
    return [node, *(inner for subgraph in node.subgraphs() for inner in subgraph.walk())]
