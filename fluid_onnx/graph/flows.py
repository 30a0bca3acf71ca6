"""Follows values through a graph, into its loops and branches and out again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from fluid_onnx.graph.values import Node, Value

CONTROL = ("If", "Loop")

Flow = tuple[Value, Value]  # from, and to


def handed_on(node: Node) -> Iterator[Flow]:
    """For an If or a Loop: pairs of a value, and an input of the body or a result that it becomes."""
    if node.op_type == "If":
        for arm in node.subgraphs():
            yield from zip(arm.outputs, node.outputs, strict=True)
        return
    (body,) = node.subgraphs()
    first = [node.input(index) for index in range(2, len(node.inputs))]
    for sources in (first, body.outputs[1:]):
        yield from zip(sources, body.inputs[2:], strict=False)
        yield from zip(sources, node.outputs, strict=False)


def reached(starts: Iterable[Value], flows: Iterable[Flow], barred: Collection[Value] = ()) -> set[Value]:
    following: dict[Value, list[Value]] = defaultdict(list)
    for source, result in flows:
        following[source].append(result)
    found = set(starts)
    pending = list(found)
    while pending:
        for value in following.get(pending.pop(), ()):
            if value not in found and value not in barred:
                found.add(value)
                pending.append(value)
    return found
