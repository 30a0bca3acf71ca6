"""Copies a model, so that a change can be tried, measured and thrown away."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace

from fluid_onnx.graph.values import Graph, Model, Node, Size, Value


def copy_of(model: Model) -> Model:
    """Every node is new, and so is every value that the run computes. Constants are shared, so no weight is read."""
    return replace(
        model,
        graph=_Copier().graph(model.graph, None),
        input_names=list(model.input_names),
        output_names=list(model.output_names),
        metadata=dict(model.metadata),
    )


class Twin:
    """A copy of a model, and its counterpart of each value that the model computes."""

    def __init__(self, model: Model) -> None:
        self.model = copy_of(model)
        self.values = dict(zip(computed_values(model.graph), computed_values(self.model.graph), strict=True))


def computed_values(graph: Graph) -> Iterator[Value]:
    yield from graph.inputs
    for node in graph.nodes:
        yield from node.outputs
        for subgraph in node.subgraphs():
            yield from computed_values(subgraph)


class _Copier:
    def __init__(self) -> None:
        self._copies: dict[Value, Value] = {}

    def graph(self, graph: Graph, parent: Graph | None) -> Graph:
        result = Graph(parent, [self._new_value(value, None) for value in graph.inputs])
        result.nodes = [self._node(node, result) for node in graph.nodes]
        result.outputs = [self._copies.get(value, value) for value in graph.outputs]
        return result

    def _node(self, node: Node, home: Graph) -> Node:
        inputs = [value if value is None else self._copies.get(value, value) for value in node.inputs]
        attrs = {name: self.graph(item, home) if isinstance(item, Graph) else item for name, item in node.attrs.items()}
        result = replace(node, inputs=inputs, attrs=attrs)
        result.outputs = [self._new_value(value, result) for value in node.outputs]
        return result

    def _new_value(self, value: Value, node: Node | None) -> Value:
        result = self._copies[value] = copy.copy(value)
        result.node = node
        result.sizes = value.sizes and tuple(map(self._size, value.sizes))
        return result

    def _size(self, size: Size) -> Size:
        return self._copies.get(size, size) if isinstance(size, Value) else size
