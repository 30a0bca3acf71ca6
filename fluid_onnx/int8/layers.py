"""The layers of an export that can be quantised, and what the quantiser needs changed around them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import onnx
from onnx import helper

from fluid_onnx.graph.protos import DTYPES
from fluid_onnx.graph.values import FLOAT32
from fluid_onnx.serialise import Skeleton
from fluid_onnx.validation.onnx_file import reads

DYNAMIC_KINDS = ("Conv", "Gather", "Gemm", "LSTM", "MatMul")
STATIC_KINDS = ("Conv", "ConvTranspose", "Gather", "Gemm", "MatMul")


@dataclass(frozen=True)
class Layers:
    kinds: tuple[str, ...]
    nodes: list[str]  # every node of those kinds
    quantisable: list[str]
    out_of_reach: list[str]  # in loops and branches, where calibration cannot look


def walk(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from walk(attribute.g)


def find_layers(skeleton: Skeleton, *, is_static: bool) -> Layers:
    graph, kinds = skeleton.proto.graph, STATIC_KINDS if is_static else DYNAMIC_KINDS
    weights = {name for name, value in skeleton.weights.items() if value.dtype == FLOAT32}
    weights.update(t.name for t in graph.initializer if len(t.dims) > 1 and DTYPES[t.data_type] == FLOAT32)
    nodes = [node for node in walk(graph) if node.op_type in kinds]
    layers = [node.name for node in nodes if node.input[0 if node.op_type == "Gather" else 1] in weights]
    reachable = {node.name for node in (graph.node if is_static else nodes)}
    return Layers(
        kinds,
        [node.name for node in nodes],
        [name for name in layers if name in reachable],
        [name for name in layers if name not in reachable],
    )


def copy_lookups_for_subgraphs(graph: onnx.GraphProto, layers: set[str]) -> None:
    """The quantiser turns an embedding's result back into floats only for a reader in the same graph. Give it one."""
    for node in graph.node:
        for attribute in node.attribute:
            copy_lookups_for_subgraphs(attribute.g, layers)
    read_inside = {name for node in graph.node if node.op_type in ("If", "Loop") for name in reads(node)}
    types = {value.name: value.type for value in (*graph.value_info, *graph.output)}
    for position, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Gather" and node.name in layers and (result := node.output[0]) in read_inside:
            node.output[0] = f"{result}/looked_up"
            graph.value_info.add(name=node.output[0], type=types[result])
            graph.node.insert(position + 1, helper.make_node("Identity", node.output, [result], f"{node.name}/copy"))
