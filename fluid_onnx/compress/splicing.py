"""Puts nodes into a finished graph just as they are. The builder would fold a narrow weight back into floats."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from fluid_onnx.graph.builder import Builder
from fluid_onnx.graph.element_types import FLOAT32, DType
from fluid_onnx.graph.values import Graph, Node, Shape, Value
from fluid_onnx.passes.stored_once import substitute


def emit(op_type: str, inputs: list[Value | None], dtype: DType, shape: Shape | None, **attrs: Any) -> Value:
    assert inputs[0] is not None
    return inputs[0].builder.append(Node(op_type, inputs, attrs), [(dtype, shape, False)])[0]


def widened(x: Value) -> Value:
    return emit("Cast", [x], FLOAT32, x.shape, to=FLOAT32)


def times(x: Value, factor: Value) -> Value:
    """The factor broadcasts to the shape of `x`."""
    return emit("Mul", [x, factor], x.dtype, x.shape)


def named(constant: Value, weight: Value, part: str) -> Value:
    """Call a constant after the weight that it comes from."""
    constant.hint = f"{weight.name or weight.hint}/{part}"
    return constant


def take_over(old: Value, new: Value) -> None:
    """Have the node that was just emitted for `new` give `old`, so that no reader need change."""
    assert new.node
    new.node.outputs = [old]
    old.node = new.node


def respell(graph: Graph, builder: Builder, spell: Callable[[Node], None]) -> None:
    """Have `spell` emit what stands for each node, in loops and branches too. It calls `keep` for the node itself."""
    nodes, graph.nodes, graph.made = graph.nodes, [], {}
    for node in nodes:
        for subgraph in node.subgraphs():
            respell(subgraph, builder, spell)
        builder.graph, builder.origins = graph, node.origins
        spell(node)
    builder.graph = graph


def keep(node: Node) -> None:
    node.outputs[0].builder.graph.nodes.append(node)


@contextmanager
def on_loading(graph: Graph, builder: Builder) -> Iterator[dict[Value, Value]]:
    """What is emitted in the block goes first, outside any loop. It then replaces the keys of the dictionary."""
    replacements: dict[Value, Value] = {}
    builder.graph = start = Graph()
    yield replacements
    builder.graph = graph
    substitute(graph, replacements)
    graph.nodes[:0] = start.nodes
