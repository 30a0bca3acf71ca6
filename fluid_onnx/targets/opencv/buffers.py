"""Copies that keep OpenCV from overwriting, dropping or misreading a tensor.

Its loops write into their first state, and its branches keep hold of a result's memory. It also fuses chains of nodes
by their types alone, and then removes a node that only an output or an inner graph reads.
"""

from __future__ import annotations

from collections.abc import Iterable

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import INT64
from fluid_onnx.graph.values import Graph, Node, Value
from fluid_onnx.passes.stored_once import substitute
from fluid_onnx.targets.lowering import copy_outputs_that_are_read, verbatim
from fluid_onnx.targets.lowering.loop_forms import first_state
from fluid_onnx.targets.shortcomings import Nodes, Workaround
from fluid_onnx.targets.survey import Survey

# A link in each chain that it may take for a softmax, a norm or an activation, whatever else the chain reads.
_MISREAD_LINKS = {
    ("Div", "Elu"),
    ("Exp", "ReduceSum"),
    ("HardSigmoid", "Mul"),
    ("ReduceL2", "Clip"),
    ("ReduceL2", "Div"),
    ("ReduceMean", "Sub"),
    ("Sqrt", "Reciprocal"),
}


def _is_misread(source: Value | None, reader: Node) -> bool:
    if source is None or source.node is None:
        return False
    if (source.node.op_type, reader.op_type) == ("Add", "Log"):  # it takes log(exp(x) + y) for Softplus
        return any(term is not None and term.made_by("Exp") for term in source.node.inputs)
    is_hard_swish = source.node.op_type == "HardSigmoid" and source.node.input(0) in reader.inputs
    return (source.node.op_type, reader.op_type) in _MISREAD_LINKS and not is_hard_swish


def _needs_copies(node: Node, survey: Survey) -> bool:
    reads_an_output = any(value is not None and value.node and value in survey.outputs for value in node.inputs)
    return bool(node.subgraphs()) or reads_an_output or any(_is_misread(source, node) for source in node.inputs)


def add_copies(graph: Graph, builder: ControlBuilder, found: list[Node]) -> None:
    _copy_within(graph, builder)
    copy_outputs_that_are_read(graph, builder)


def _copy_within(graph: Graph, builder: ControlBuilder) -> None:
    nodes, graph.nodes = graph.nodes, []
    latest: dict[Value, Value] = {}  # Each copy is of the last, since equal nodes would be merged.
    for node in nodes:
        builder.graph, builder.origins = graph, node.origins
        node.inputs = [verbatim("Identity", x) if x is not None and _is_misread(x, node) else x for x in node.inputs]
        copies = {value: verbatim("Identity", latest.get(value, value)) for value in _captured(node)}
        latest.update(copies)
        for subgraph in node.subgraphs():
            substitute(subgraph, copies)
        if node.op_type == "Loop":
            _isolate_loop(node, builder)
        elif node.op_type == "If":
            _isolate_arms(node, builder)
        builder.graph, builder.origins = graph, node.origins
        graph.nodes.append(node)
        for copy in copies.values():  # A later reader keeps the inner graph from taking over its memory.
            builder.append(Node("Size", [copy], {}), [(INT64, (), False)])
    builder.graph = graph


def _captured(node: Node) -> Iterable[Value]:
    """What the node's inner graphs read from outside."""
    inner = [node, *(each for subgraph in node.subgraphs() for each in subgraph.walk())]
    graphs = [subgraph for each in inner for subgraph in each.subgraphs()]
    own = {value for each in inner for value in each.outputs}.union(*(subgraph.inputs for subgraph in graphs))
    read = (value for subgraph in node.subgraphs() for value in subgraph.reads())
    return dict.fromkeys(value for value in read if value not in own and not value.is_const)


def _isolate_loop(loop: Node, builder: ControlBuilder) -> None:
    """The loop is the only node of an If's arm. There, equal copies of its first state are not merged."""
    loop.inputs[2:] = [value if value.is_const else verbatim("Identity", value) for value in first_state(loop)]
    (body,) = loop.subgraphs()
    index, condition = body.inputs[:2]
    substitute(body, {condition: builder.constant(True)})
    _copy_within(body, builder)
    body.outputs = [verbatim("Identity", value) for value in body.outputs]
    # The number of the pass comes as a matrix.
    body.inputs[0] = Value(builder, INT64, ())
    index.node = Node("Reshape", [body.inputs[0], builder.constant([], INT64)], {}, [index], loop.origins)
    body.nodes.insert(0, index.node)


def _isolate_arms(choice: Node, builder: ControlBuilder) -> None:
    for arm in choice.subgraphs():
        _copy_within(arm, builder)
        arm.outputs = [_fresh(value, choice.input(0), builder) for value in arm.outputs]


def _fresh(value: Value, condition: Value, builder: ControlBuilder) -> Value:
    """A copy of a constant would be folded, and the constant then overwritten."""
    if not value.is_const or value.size == 0 or condition.is_const:
        return verbatim("Identity", value)
    first = builder.scalar(builder.cast(condition, INT64)) * 0
    return builder.Gather(builder.unsqueeze(value, [0]), first)


WORKAROUND = Workaround("add_copies", Nodes(None, _needs_copies), add_copies)
