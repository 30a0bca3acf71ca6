"""Keeps onnxruntime from rounding float64 constants to float32 as it loads a file."""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.element_types import FLOAT64
from fluid_onnx.graph.values import Graph, Node, Value

_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


def keep_digits(graph: Graph) -> None:
    """Respell what onnxruntime would fuse into a node with a float32 attribute, or drop as doing nothing."""
    nodes, graph.nodes = graph.nodes, []
    for node in nodes:
        for subgraph in node.subgraphs():
            keep_digits(subgraph)
        if not node.domain and node.outputs and node.outputs[0].dtype == FLOAT64:
            if _seems_to_do_nothing(node):
                _hide_constant(node, graph)
            for index, value in enumerate(node.inputs):
                if value is not None and value.node is not None and _would_fuse(value.node, node):
                    node.inputs[index] = _emit("Sum", value, node, graph)  # of one term: it only stands between
        graph.nodes.append(node)


def _number(node: Node) -> Value | None:
    """The operand of an arithmetic node that is one constant number."""
    operands = node.inputs if node.op_type in _NEUTRAL else []
    return next((value for value in operands if value is not None and value.is_const and value.size == 1), None)


def _seems_to_do_nothing(node: Node) -> bool:
    number = _number(node)
    if number is None:
        return False
    with np.errstate(all="ignore"):
        return bool(number.load().astype(np.float32) == _NEUTRAL[node.op_type] != number.load())


def _hide_constant(node: Node, graph: Graph) -> None:
    """Add becomes Sum, which is never dropped. A product or quotient is the same with both signs changed."""
    builder = node.outputs[0].builder

    def negated(x: Value) -> Value:
        return builder.constant(-x.load()) if x is _number(node) else _emit("Neg", x, node, graph)

    x, y = node.input(0), node.input(1)
    if node.op_type in ("Mul", "Div"):
        node.inputs = [negated(x), negated(y)]
    else:
        node.inputs = [x, negated(y) if node.op_type == "Sub" else y]
        node.op_type = "Sum"


def _would_fuse(first: Node, second: Node) -> bool:
    if first.op_type == "ReduceMean":  # a layer norm, with its epsilon
        return second.op_type == "Add" and _number(second) is not None
    products = [node for node in (first, second) if node.op_type == "MatMul"]
    scalings = [node for node in (first, second) if node.op_type in ("Mul", "Div") and _number(node) is not None]
    return bool(products and scalings)


def _emit(op_type: str, x: Value, reader: Node, graph: Graph) -> Value:
    result = Value(x.builder, x.dtype, x.shape)
    result.node = Node(op_type, [x], {}, [result], reader.origins)
    graph.nodes.append(result.node)
    return result
