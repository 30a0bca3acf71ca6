"""Other ways to write a node, which several targets share. Each function emits what equals the node's results."""

from __future__ import annotations

from typing import Any

from fluid_onnx.graph.builder import Builder
from fluid_onnx.graph.values import Graph, Node, Value


def again(node: Node, *first_inputs: Any, **attrs: Any) -> list[Value]:
    """Emit the node with its first inputs replaced, and these attributes."""
    inputs = [*first_inputs, *node.inputs[len(first_inputs) :]]
    return node.outputs[0].builder.node(node.op_type, inputs, len(node.outputs), **node.attrs | attrs)


def verbatim(op_type: str, x: Value, *more: Value, dtype: Any = None, **attrs: Any) -> Value:
    """Emit a node that keeps the shape of `x`, even though it could be folded or left out."""
    result = (dtype or x.dtype, x.shape, False)
    return x.builder.append(Node(op_type, [x, *more], attrs), [result])[0]


def copy_outputs_that_are_read(graph: Graph, builder: Builder) -> None:
    """Then no node, at any depth, reads an output of the model."""
    read = {value for node in graph.walk() for value in node.inputs}
    read.update(value for node in graph.nodes for subgraph in node.subgraphs() for value in subgraph.reads())
    builder.graph = graph
    for index, value in enumerate(graph.outputs):
        if value.node and value in read:
            builder.origins = value.node.origins
            graph.outputs[index] = verbatim("Identity", value)
