"""Loops that never make zero passes, and loops written out pass by pass."""

from __future__ import annotations

from collections.abc import Sequence

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import BOOL, INT64
from fluid_onnx.graph.simplify import is_all
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.targets.survey import Survey


def first_state(loop: Node) -> list[Value]:
    return [loop.input(index) for index in range(2, len(loop.inputs))]


def may_make_no_pass(loop: Node, survey: Survey) -> bool:
    count = loop.optional(0)
    has_passes = count is None or (count.is_const and count.number() > 0)
    return not (has_passes and is_all(loop.input(1), True))


def skip_idle_loop(loop: Node, builder: ControlBuilder) -> list[Value]:
    """An If that enters the loop only when it makes a pass."""
    count, starts = loop.optional(0), loop.input(1)
    state = first_state(loop)
    (body,) = loop.subgraphs()
    with builder.subgraph() as entered:
        body.parent = entered
        inner = Node("Loop", [count, builder.constant(True), *state], loop.attrs)
        entered.outputs = builder.append(inner, [(value.dtype, value.shape, False) for value in loop.outputs])
    with builder.subgraph() as skipped:
        skipped.outputs = [*state, *(_no_rows(builder, row) for row in body.outputs[1 + len(state) :])]
    makes_a_pass = starts if count is None else starts & (count > 0)
    choice = Node("If", [makes_a_pass], {"then_branch": entered, "else_branch": skipped})
    return builder.append(choice, [(value.dtype, value.shape, False) for value in loop.outputs])


def _no_rows(builder: ControlBuilder, row: Value) -> Value:
    """An empty stack of such rows. A size that only a pass would reveal is 0."""
    known = builder.visible_sizes()
    sizes = [
        size if isinstance(size, int) else builder.dim(*known[size]) if size in known else 0 for size in row.shape or ()
    ]
    return builder.full([0, *sizes], 0, row.dtype)


def fixed_passes(loop: Node) -> int | None:
    """How many passes it makes, if no run can change that."""
    (body,) = loop.subgraphs()
    count, proceed = loop.optional(0), body.outputs[0]
    never_stops = is_all(loop.input(1), True) and (proceed is body.inputs[1] or is_all(proceed, True))
    return count.number() if count is not None and count.is_const and never_stops else None


def write_out_loop(loop: Node, builder: ControlBuilder) -> list[Value]:
    """For one of `fixed_passes`, with no loop or branch inside it."""
    (body,) = loop.subgraphs()
    state = first_state(loop)
    rows: list[Sequence[Value]] = []
    for number in range(fixed_passes(loop) or 0):
        arguments = [builder.constant(number, INT64), builder.constant(True, BOOL), *state]
        current: dict[Value | None, Value] = dict(zip(body.inputs, arguments, strict=True))
        for node in body.nodes:
            inputs = [current.get(value, value) for value in node.inputs]
            results = builder.node(node.op_type, inputs, len(node.outputs), **node.attrs)
            current.update(zip(node.outputs, results, strict=True))
        given = [current.get(value, value) for value in body.outputs[1:]]
        state, scanned = given[: len(state)], given[len(state) :]
        rows.append(scanned)
    return [*state, *(builder.stack(column, 0) for column in zip(*rows, strict=True))]
