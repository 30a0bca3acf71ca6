"""Keeps each weight in the file once."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

from fluid.program import StoredTensor
from fluid_onnx.graph.element_types import UINT8, is_bfloat16
from fluid_onnx.graph.values import SMALL, Deferred, Graph, Node, Value

GLANCE = 256  # bytes that tell nearly all weights apart
WORTH_A_NODE = 64 * 1024


def merge_equal_constants(graph: Graph) -> None:
    constants = graph.constants()
    groups: Iterable[list[Value]] = _alike(constants, lambda value: (value.dtype, value.shape))
    for key in (_glance, _digest):
        groups = [smaller for group in groups for smaller in _alike(group, key)]
    substitute(graph, {value: group[0] for group in groups for value in group[1:]})


def _alike(values: list[Value], key: Callable[[Value], Hashable]) -> list[list[Value]]:
    groups = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return [group for group in groups.values() if len(group) > 1]


def _glance(value: Value) -> Hashable:
    if isinstance(value.data, StoredTensor):
        return replace(value.data, length=min(GLANCE, value.nbytes), dtype=UINT8, shape=(-1,)).load().tobytes()
    if isinstance(value.data, Deferred) and (value.size or 0) > SMALL:
        return _glance(max(value.data.sources, key=lambda source: source.nbytes))  # equal results mostly share a source
    return value.load().reshape(-1)[: GLANCE // value.dtype.itemsize].tobytes()


def _digest(value: Value) -> bytes:
    digest = hashlib.sha256()
    for block in value.blocks():
        digest.update(block.tobytes())
    return digest.digest()


def unfold_copies(graph: Graph) -> None:
    """Make a folded weight at load time, where that saves room.

    It does if the source is in the file anyway, as with tied embeddings, or is in bfloat16.
    """
    constants = graph.constants()
    copied = {value for value in constants if isinstance(value.data, StoredTensor)}
    restored: dict[Value, Value] = {}

    def restore(value: Value) -> Value:
        folded = _folded_node(value)
        if folded and value not in restored:
            inputs = [
                restore(each) if each is not None and _comes_from_bfloat16(each) else each for each in folded.inputs
            ]
            result = restored[value] = Value(value.builder, value.dtype, value.shape)
            result.name = value.name
            result.node = Node(folded.op_type, inputs, folded.attrs, [result], folded.origins)
        return restored.get(value, value)

    for value in constants:
        large = _large_sources(value)
        if _comes_from_bfloat16(value) or (value.nbytes >= WORTH_A_NODE and large and copied.issuperset(large)):
            restore(value)
    substitute(graph, restored)
    graph.nodes[:0] = [result.node for result in restored.values() if result.node]


def _folded_node(value: Value) -> Node | None:
    return value.data.node if isinstance(value.data, Deferred) else None


def _large_sources(value: Value) -> list[Value]:
    folded = _folded_node(value)
    return [source for source in (folded.inputs if folded else ()) if source is not None and (source.size or 0) > SMALL]


def _comes_from_bfloat16(value: Value) -> bool:
    """Whether nodes that were folded make this constant from bfloat16 weights alone."""
    large = _large_sources(value)
    return bool(large) and all(is_bfloat16(source.dtype) or _comes_from_bfloat16(source) for source in large)


def substitute(graph: Graph, replacements: dict[Value, Value]) -> None:
    if not replacements:
        return
    for node in graph.nodes:
        node.inputs = [value if value is None else replacements.get(value, value) for value in node.inputs]
        for subgraph in node.subgraphs():
            substitute(subgraph, replacements)
    graph.outputs = [replacements.get(value, value) for value in graph.outputs]
