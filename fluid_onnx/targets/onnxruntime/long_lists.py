"""Keeps a loop linear when it collects tensors of differing shapes, only for them to be concatenated.

SequenceInsert makes a new list each time, so n appends cost n squared. Such a loop is split in two: the inner one
makes a few passes and fills a short list, and the outer one collects the concatenations of those.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from fluid_onnx.graph.builder import Builder
from fluid_onnx.graph.element_types import BOOL, INT64
from fluid_onnx.graph.values import Graph, Node, Value

CHUNK = 128  # passes of the inner loop

Readers = dict[Value, list[Node | None]]  # None where a graph returns the value


def chunk_long_lists(graph: Graph, builder: Builder) -> None:
    graphs = [graph, *(inner for node in graph.walk() for inner in node.subgraphs())]
    readers: Readers = defaultdict(list)
    for each in graphs:
        for value in each.outputs:
            readers[value].append(None)
        for node in each.nodes:
            for source in node.inputs:
                if source is not None:
                    readers[source].append(node)
    for each in graphs:
        for loop in [node for node in each.nodes if node.op_type == "Loop" and not node.domain]:
            count = len(loop.inputs) - 2
            axes = {place: axis for place in range(count) if (axis := _joining_axis(loop, place, readers)) is not None}
            scans = loop.attrs["body"].outputs[1 + count :]
            if axes and loop.inputs[0] is None and all(value.size is not None for value in scans):
                place = each.nodes.index(loop)
                each.nodes[place : place + 1] = _nested(loop, axes, each, builder)


def _joining_axis(loop: Node, place: int, readers: Readers) -> int | None:
    """The axis along which a carried list is concatenated, if that and one append a pass are all that happen to it."""
    body: Graph = loop.attrs["body"]
    before, after, result = body.inputs[2 + place], body.outputs[1 + place], loop.outputs[place]
    append = after.made_by("SequenceInsert")
    if not loop.input(2 + place).made_by("SequenceEmpty") or append is None or append.optional(2) is not None:
        return None
    if readers[before] != [append] or readers[after] != [None]:
        return None
    axes, pending = set(), [(result, 0)]
    while pending:
        sequence, added = pending.pop()
        for node in readers[sequence]:
            if node and node.op_type == "ConcatFromSequence" and not node.attrs.get("new_axis"):
                axes.add(node.attrs["axis"])
            elif node and node.op_type == "SequenceInsert" and node.optional(2) is None:
                pending.append((node.outputs[0], added))
            elif node and node.op_type == "SequenceInsert" and node.integers("position", 2) == [added]:
                pending.append((node.outputs[0], added + 1))  # still in front of all that the loop gave
            else:
                return None
    return axes.pop() if len(axes) == 1 else None


def _nested(loop: Node, axes: dict[int, int], graph: Graph, builder: Builder) -> list[Node]:
    """The nodes that take the loop's place, and give the same values."""
    body: Graph = loop.attrs["body"]
    count, outer, replacement = len(loop.inputs) - 2, Graph(graph), list[Node]()

    def like(value: Value) -> Value:
        shape = value.shape and tuple(dim if isinstance(dim, int) else builder.symbols.counted() for dim in value.shape)
        return Value(builder, value.dtype, shape, is_sequence=value.is_sequence)

    def list_of(value: Value) -> Value:
        return Value(builder, value.dtype, None, is_sequence=True)

    def add(
        nodes: list[Node], op_type: str, inputs: list[Value | None], results: list[Value], **attrs: object
    ) -> Value:
        nodes.append(Node(op_type, inputs, attrs, results, loop.origins))
        for result in results:
            result.node = nodes[-1]
        return results[0]

    stacks = loop.outputs[count:]
    state = [*map(like, body.inputs[2:]), *map(list_of, stacks)]
    outer.inputs = [Value(builder, INT64, ()), Value(builder, BOOL, ()), *state]

    # The body goes on counting passes from the start of the whole loop, and hands its condition out.
    chunk, index, prelude = builder.constant(CHUNK), body.inputs[0], list[Node]()
    body.inputs[0] = like(index)
    add(prelude, "Add", [body.inputs[0], add(outer.nodes, "Mul", [outer.inputs[0], chunk], [like(index)])], [index])
    body.nodes[:0], body.parent = prelude, outer
    body.inputs.append(Value(builder, BOOL, ()))
    body.outputs.insert(1 + count, body.outputs[0])

    first = [loop.inputs[2 + place] if place in axes else state[place] for place in range(count)]
    finals, proceed, scanned = [*map(like, loop.outputs[:count])], Value(builder, BOOL, ()), [*map(like, stacks)]
    running = builder.constant(True)
    add(outer.nodes, "Loop", [chunk, running, *first, running], [*finals, proceed, *scanned], body=body)
    for place, axis in axes.items():
        joined = Value(builder, finals[place].dtype, None)
        add(outer.nodes, "ConcatFromSequence", [finals[place]], [joined], axis=axis)
        finals[place] = add(outer.nodes, "SequenceInsert", [state[place], joined], [list_of(joined)])
    for so_far, stack in zip(state[count:], scanned, strict=True):
        finals.append(add(outer.nodes, "SequenceInsert", [so_far, stack], [list_of(stack)]))
    outer.outputs = [proceed, *finals]

    # Each scanned value starts with an empty stack, as an empty list cannot be concatenated.
    empties = [builder.constant(np.zeros([0, *map(int, stack.dims[1:])], stack.dtype)) for stack in stacks]
    seeds = [add(replacement, "SequenceConstruct", [empty], [list_of(empty)]) for empty in empties]
    collected = [*map(list_of, stacks)]
    add(replacement, "Loop", [*loop.inputs, *seeds], [*loop.outputs[:count], *collected], body=outer)
    for chunks, stack in zip(collected, stacks, strict=True):
        add(replacement, "ConcatFromSequence", [chunks], [stack], axis=0)
    return replacement
