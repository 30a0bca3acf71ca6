"""Makes empty constants at run time, as OpenVINO reads one from a file as a scalar."""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import INT64
from fluid_onnx.graph.values import Graph, Node, Value
from fluid_onnx.targets.shortcomings import Nodes, Workaround
from fluid_onnx.targets.survey import Survey

_TAKE_EMPTY_LISTS = ("ConstantOfShape", "Expand", "Reshape", "Resize")  # as a shape, or for an input that is left out


def _is_empty_constant(value: Value | None) -> bool:
    return value is not None and value.is_const and value.size == 0


def _tensor_inputs(node: Node) -> int:
    """How many of its first inputs are data."""
    return int(node.op_type != "ConstantOfShape") if node.op_type in _TAKE_EMPTY_LISTS else len(node.inputs)


def _meets_one(node: Node, survey: Survey) -> bool:
    given = [value for graph in node.subgraphs() for value in graph.outputs]
    return any(map(_is_empty_constant, [*node.inputs[: _tensor_inputs(node)], *given]))


def make_empty_tensors(graph: Graph, builder: ControlBuilder, found: list[Node]) -> None:
    def made(value: Value) -> Value:
        if not _is_empty_constant(value):
            return value
        builder.graph = graph
        filling = Node("ConstantOfShape", [builder.constant(value.dims, INT64)], {"value": np.zeros(1, value.dtype)})
        return builder.append(filling, [(value.dtype, value.shape, False)])[0]

    nodes, graph.nodes = graph.nodes, []
    for node in nodes:
        for subgraph in node.subgraphs():
            make_empty_tensors(subgraph, builder, found)
        builder.origins = node.origins
        count = _tensor_inputs(node)
        node.inputs[:count] = [None if value is None else made(value) for value in node.inputs[:count]]
        graph.nodes.append(node)
    graph.outputs = [made(value) for value in graph.outputs]


WORKAROUND = Workaround("make_empty_tensors", Nodes(None, _meets_one), make_empty_tensors)
