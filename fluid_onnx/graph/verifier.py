"""Checks what every pass must keep true of a graph. A fault here is ours, never the model's."""

from __future__ import annotations

from fluid_onnx.errors import InternalError, UnsupportedError
from fluid_onnx.graph.inference import infer
from fluid_onnx.graph.protos import schema_for
from fluid_onnx.graph.symbols import Symbols
from fluid_onnx.graph.values import Graph, Node, Value


def verify(graph: Graph, opset: int, visible: frozenset[Value] = frozenset()) -> None:
    """`visible` holds the values of the graphs around this one."""
    made = {*visible, *graph.inputs}
    for node in graph.nodes:
        try:
            _check_wiring(node, made)
            _check_results(node, opset)
        except (InternalError, UnsupportedError) as error:
            fault = error.fault if isinstance(error, InternalError) else error
            raise InternalError(f"{node.op_type} of {', '.join(node.origins) or 'the model'}: {fault}") from error
        for subgraph in node.subgraphs():
            verify(subgraph, opset, frozenset(made))
        made.update(node.outputs)
    for value in graph.outputs:
        if not value.is_const and value not in made:
            raise InternalError(f"a graph gives {value!r}, which nothing in it makes")


def check_alike(expected: Value, found: Value) -> None:
    """Raise unless the two can be the same tensor. Symbols are not compared: one size may have several."""
    is_alike = (expected.dtype, expected.is_sequence) == (found.dtype, found.is_sequence)
    if is_alike and expected.shape is not None and found.shape is not None:
        pairs = zip(expected.shape, found.shape, strict=False)
        sizes_agree = all(a == b for a, b in pairs if isinstance(a, int) and isinstance(b, int))
        is_alike = expected.rank == found.rank and sizes_agree
    if not is_alike:
        raise InternalError(f"{found!r} stands for {expected!r}")


def _check_wiring(node: Node, made: set[Value]) -> None:
    for value in node.inputs:
        if value is not None and not value.is_const and value not in made:
            raise InternalError(f"it reads {value!r} before anything makes it")
    for value in node.outputs:
        if value in made or value.node is not node:
            raise InternalError(f"another node makes its result {value!r}")


def _check_results(node: Node, opset: int) -> None:
    if node.domain:
        return
    if node.op_type == "If":
        for arm in node.subgraphs():
            _check_all_alike(node.outputs, arm.outputs)
    elif node.op_type == "Loop":
        (body,) = node.subgraphs()
        state = body.inputs[2:]
        _check_all_alike(state, [node.input(index) for index in range(2, len(node.inputs))])
        _check_all_alike(state, body.outputs[1 : 1 + len(state)])
        if len(node.outputs) != len(body.outputs) - 1:
            raise InternalError("it has another number of results than its body gives")
    else:
        schema = schema_for(node.op_type, opset, set(node.attrs))
        results = infer(node, schema, len(node.outputs), opset, Symbols())
        for value, (dtype, shape, is_sequence) in zip(node.outputs, results, strict=True):
            check_alike(Value(value.builder, dtype, shape, is_sequence=is_sequence), value)


def _check_all_alike(expected: list[Value], found: list[Value]) -> None:
    if len(expected) != len(found):
        raise InternalError(f"it passes on {len(found)} values, where {len(expected)} are taken")
    for pair in zip(expected, found, strict=True):
        check_alike(*pair)
