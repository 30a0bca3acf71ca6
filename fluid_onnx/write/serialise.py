"""A graph as ONNX's messages, without its weights, and the checker's verdict on it."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import onnx

from fluid_onnx import __version__
from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.protos import fill_attribute, fill_tensor, fill_type, find_schema, type_number
from fluid_onnx.graph.values import SMALL, Graph, Model, Node, Value
from fluid_onnx.support.constants import PRODUCER
from fluid_onnx.write.naming import Names
from fluid_onnx.write.nesting import fit_nesting

IR_VERSIONS = {11: 6, 12: 7, 13: 7, 14: 7, 15: 8, 16: 8, 17: 8, 18: 8, 19: 9, 20: 9, 21: 10, 22: 10, 23: 11}
IR_VERSIONS |= {24: 12, 25: 13, 26: 13, 27: 13}


@dataclass
class Skeleton:
    proto: onnx.ModelProto  # with the small constants only
    weights: dict[str, Value]


def serialise(model: Model) -> Skeleton:
    """Raises if ONNX's full check, which includes strict shape inference, finds a fault."""
    names = Names(model)
    proto = onnx.ModelProto(ir_version=IR_VERSIONS[model.opset], producer_name=PRODUCER, producer_version=__version__)
    proto.opset_import.add(domain="", version=model.opset)
    for domain in sorted({node.domain for node in model.graph.walk()} - {""}):
        proto.opset_import.add(domain=domain, version=1)
    for key, text in model.metadata.items():
        proto.metadata_props.add(key=key, value=text)
    _fill_graph(proto.graph, model.graph, "paddle_model", names, model.opset)
    fit_nesting(proto.graph)
    weights = {}
    # A runtime infers shapes before it reads any external data.
    part_sizes = {node.optional(1) for node in model.graph.walk() if node.op_type == "Split"}
    for value in model.graph.constants():
        if (value.size or 0) > SMALL and value not in part_sizes:
            weights[names.values[value]] = value
        else:
            fill_tensor(proto.graph.initializer.add(name=names.values[value]), value.load())
    _check(proto, weights)
    return Skeleton(proto, weights)


def weight_header(name: str, value: Value) -> onnx.TensorProto:
    return onnx.TensorProto(name=name, dims=[int(dim) for dim in value.dims], data_type=type_number(value.dtype))


def _check(proto: onnx.ModelProto, weights: dict[str, Value]) -> None:
    inputs = len(proto.graph.input)
    for name, value in weights.items():  # to the checker, weights are inputs
        fill_type(proto.graph.input.add(name=name).type, value)
    try:
        with only_ranked_outputs(proto.graph):
            onnx.checker.check_model(proto, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise UnsupportedError(f"the graph fails ONNX's checker, so nothing was written: {error}") from error
    del proto.graph.input[inputs:]


@contextmanager
def only_ranked_outputs(graph: onnx.GraphProto) -> Iterator[None]:
    """The checker wants a rank for every output, even where any would be false. So it sees those as inner values."""
    outputs = [copy.copy(output) for output in graph.output]
    _set_outputs(graph, [output for output in outputs if output.type.tensor_type.HasField("shape")])
    yield
    _set_outputs(graph, outputs)


def _set_outputs(graph: onnx.GraphProto, outputs: list[onnx.ValueInfoProto]) -> None:
    del graph.output[:]
    graph.output.extend(outputs)


def _fill_graph(proto: onnx.GraphProto, graph: Graph, name: str, names: Names, opset: int) -> None:
    proto.name = name
    # Given the shape of a result that nothing reads, onnxruntime 1.16 corrupts memory from the second run on.
    described = set(graph.reads()).difference(graph.outputs)
    inner = [value for node in graph.nodes for value in node.outputs if value in described]
    for field, values in ((proto.input, graph.inputs), (proto.output, graph.outputs), (proto.value_info, inner)):
        for value in values:
            fill_type(field.add(name=names.values[value]).type, value)
    for node in graph.nodes:
        _fill_node(proto.node.add(), node, names, opset)


def _fill_node(proto: onnx.NodeProto, node: Node, names: Names, opset: int) -> None:
    proto.name, proto.op_type = names.nodes[node], node.op_type
    if node.domain:
        proto.domain = node.domain
    if len(node.origins) > 1:
        proto.doc_string = " ".join(node.origins)
    proto.input.extend("" if value is None else names.values[value] for value in node.inputs)
    proto.output.extend(names.values[value] for value in node.outputs)
    schema = None if node.domain else find_schema(node.op_type, opset)
    for name, attribute in sorted(node.attrs.items()):
        if isinstance(attribute, Graph):
            field = proto.attribute.add(name=name, type=onnx.AttributeProto.GRAPH)
            _fill_graph(field.g, attribute, f"{proto.name}/{name}", names, opset)
        else:
            fill_attribute(proto.attribute.add(), name, attribute, schema.attributes[name] if schema else None)
