"""Keeps nested graphs within what protobuf parses: 100 messages inside one another.

The outermost graph is at level 1, and each inner one is three further in: node, attribute, graph.
"""

from __future__ import annotations

import onnx

from fluid_onnx.errors import UnsupportedError

_LEVELS = 100
_LEVELS_PER_GRAPH = 3
# The levels below its graph that a value's description takes.
_TENSOR_TYPE, _TENSOR_SHAPE, _SEQUENCE_SHAPE = 3, 5, 7


def fit_nesting(graph: onnx.GraphProto, depth: int = 0) -> None:
    """Leave out the descriptions that lie too deep. Runtimes infer them for the values of an inner graph."""
    room = _room(depth)
    if room < _SEQUENCE_SHAPE:
        for value in (*graph.input, *graph.output, *graph.value_info):
            if value.type.HasField("sequence_type"):
                value.ClearField("type")
            elif room < _TENSOR_SHAPE:
                value.type.tensor_type.ClearField("shape")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _check_room(node, depth + 1)
                fit_nesting(attribute.g, depth + 1)


def _room(depth: int) -> int:
    return _LEVELS - 1 - depth * _LEVELS_PER_GRAPH


def _check_room(node: onnx.NodeProto, depth: int) -> None:
    needed = _TENSOR_TYPE if node.op_type == "If" else _TENSOR_SHAPE  # onnxruntime wants the shapes of a loop's inputs
    if _room(depth) < needed:
        raise UnsupportedError(
            f"the node '{node.name}' would be number {depth} of the loops and branches inside one another, "
            "which is deeper than runtimes can read in an ONNX file. Flatten some of them."
        )
