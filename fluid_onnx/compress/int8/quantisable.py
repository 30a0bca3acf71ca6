"""The layers of an export that can be quantised, and what the quantiser needs changed around them."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter

import onnx
from onnx import helper, numpy_helper

from fluid_onnx.graph.element_types import FLOAT32
from fluid_onnx.running.onnx_file import reads
from fluid_onnx.write.serialise import Skeleton

DYNAMIC_KINDS: tuple[str, ...] = ("Conv", "Gather", "Gemm", "LSTM", "MatMul")
STATIC_KINDS: tuple[str, ...] = ("Conv", "ConvTranspose", "Gather", "Gemm", "MatMul")
ACTIVATIONS = ("Clip", "Relu")
INNER_KINDS = ("Gather", "Gemm", "MatMul")  # all that the quantiser manages in loops and branches, and not statically
PASSING_ON = ("Expand", "Flatten", "Gather", "MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")
FLOAT = onnx.TensorProto.FLOAT


@dataclass(frozen=True)
class Layers:
    kinds: tuple[str, ...]
    nodes: list[str]  # every node of those kinds
    quantisable: list[str]
    out_of_reach: list[str]  # in loops and branches
    activations: dict[str, str]  # by layer, the node after it that quantising its result can do the work of


def walk(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from walk(attribute.g)


def find_layers(skeleton: Skeleton, *, is_static: bool) -> Layers:
    graph, kinds = skeleton.proto.graph, STATIC_KINDS if is_static else DYNAMIC_KINDS
    shapes = {name: value.dims for name, value in skeleton.weights.items() if value.dtype == FLOAT32}
    shapes.update((t.name, tuple(t.dims)) for t in graph.initializer if len(t.dims) > 1 and t.data_type == FLOAT)

    def is_layer(node: onnx.NodeProto) -> bool:
        shape = shapes.get(node.input[0 if node.op_type == "Gather" else 1])
        is_grouped = any(attribute.name == "group" and attribute.i > 1 for attribute in node.attribute)
        # Dynamic quantisation has one scale for a whole weight, which ruins a depthwise convolution to save little.
        return shape is not None and (is_static or not (is_grouped and shape[1] == 1))

    nodes = [node for node in walk(graph) if node.op_type in kinds]
    layers = [node.name for node in nodes if is_layer(node)]
    inner_kinds = () if is_static else INNER_KINDS
    reachable = {node.name for node in (*graph.node, *(node for node in nodes if node.op_type in inner_kinds))}
    if is_static:
        kinds += ACTIVATIONS
    return Layers(
        kinds,
        [node.name for node in walk(graph) if node.op_type in kinds],
        [name for name in layers if name in reachable],
        [name for name in layers if name not in reachable],
        _absorbable_activations(graph, layers) if is_static else {},
    )


def _absorbable_activations(graph: onnx.GraphProto, layers: list[str]) -> dict[str, str]:
    """Left in place, one wastes the levels that it cuts off, and onnxruntime 1.16 merges its two quantisers wrongly."""
    writers = {node.output[0]: node.name for node in graph.node if node.op_type != "Gather" and node.name in layers}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    hidden = _read_inside(graph).union(value.name for value in graph.output)  # readers that would go without it

    def keeps_zero(node: onnx.NodeProto) -> bool:  # as a quantised range always does
        bounds = zip(node.input[1:], (-1, 1), strict=False)
        return all(not n or (n in constants and sign * numpy_helper.to_array(constants[n]) >= 0) for n, sign in bounds)

    return {
        writers[node.input[0]]: node.name
        for node in graph.node
        if node.op_type in ACTIVATIONS
        and node.input[0] in writers
        and hidden.isdisjoint([node.input[0], node.output[0]])
        and keeps_zero(node)
    }


def _read_inside(graph: onnx.GraphProto) -> set[str]:
    return {name for node in graph.node if node.op_type in ("If", "Loop") for name in reads(node)}


def restore_order(graph: onnx.GraphProto) -> None:
    """The quantiser sorts nodes by their inputs alone, which can put a loop before something that its body reads."""
    nodes = list(graph.node)
    producers = {name: position for position, node in enumerate(nodes) for name in node.output}
    sorter = TopologicalSorter(
        {
            position: {producers[name] for name in reads(node) if name in producers}
            for position, node in enumerate(nodes)
        }
    )
    sorter.prepare()
    del graph.node[:]
    ready: list[int] = []
    while sorter.is_active():
        for position in sorter.get_ready():
            heapq.heappush(ready, position)
        position = heapq.heappop(ready)
        graph.node.append(nodes[position])
        sorter.done(position)


def shield_subgraphs(graph: onnx.GraphProto) -> None:
    """Copy what a loop or branch reads from a node that passes quantised values on.

    The quantiser turns them back into floats only for a reader in the same graph, and onnxruntime aborts on them too.
    The copy is a Sum because onnxruntime removes an Identity.
    """
    for node in graph.node:
        for attribute in node.attribute:
            shield_subgraphs(attribute.g)
    read_inside = _read_inside(graph)
    types = {value.name: value.type for value in (*graph.value_info, *graph.output)}
    for position, node in reversed(list(enumerate(graph.node))):
        result = node.output[0]
        if node.op_type in PASSING_ON and result in read_inside and types[result].tensor_type.elem_type == FLOAT:
            node.output[0] = f"{result}/uncopied"
            graph.value_info.add(name=node.output[0], type=types[result])
            graph.node.insert(position + 1, helper.make_node("Sum", node.output[:1], [result], f"{node.name}/copy"))
