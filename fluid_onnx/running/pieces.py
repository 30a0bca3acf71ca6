"""Parts of an ONNX file as models of their own, which show inner tensors or take other values in their place."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.backends import Arrays
from fluid_onnx.running.onnx_file import OnnxFile, declare, graphs_within, reads

_OWN_SUFFIX = ".as_exported"
_HALF, _FLOAT = onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT


@dataclass
class Piece:
    file: OnnxFile
    model: onnx.ModelProto
    results: list[str]  # the file's names for the model's outputs

    @classmethod
    def cut(cls, file: OnnxFile, results: Collection[str], given: Mapping[str, np.ndarray], runtime: Runtime) -> Piece:
        """The nodes that make `results` from the file's inputs and from `given`.

        A tensor may be both. It is then computed as a result, but whatever reads it gets the given value.
        """
        nodes, starts = file.nodes_behind(results, given)
        needed = {name for node in nodes for name in reads(node) if name not in given}.union(results)
        weights = [weight for weight in file.portable_weights() if weight.name in needed]

        def own(name: str) -> str:
            return name + _OWN_SUFFIX if name in given and name not in file.inputs else name

        is_sized = not runtime.backend.takes_open_sizes
        inputs = [file.inputs.get(name) or declare(name, given[name], is_sized) for name in sorted(starts)]
        outputs = [onnx.ValueInfoProto(name=own(name)) for name in results]
        model = file.model_of(helper.make_graph(nodes, "piece", inputs, outputs, weights))
        for node in model.graph.node:
            node.output[:] = map(own, node.output)
        for weight in model.graph.initializer:
            weight.name = own(weight.name)
        return cls(file, model, list(results))

    @property
    def inputs(self) -> list[str]:
        return [value.name for value in self.model.graph.input]

    def run(self, runtime: Runtime, values: Mapping[str, np.ndarray], *, optimise: bool = False) -> Arrays:
        """`values` holds the inputs, and may hold more. Raises `WorkerError`."""
        feed = {name: values[name] for name in self.inputs}
        outputs = runtime.run(self.file.save_copy(self.model), feed, optimise=optimise)
        names = (output.name for output in self.model.graph.output)
        return {result: np.asarray(outputs[name]) for result, name in zip(self.results, names, strict=True)}

    def widen(self) -> None:
        """Compute in float32 all that was float16, and leave out the rounding of activations to int8."""
        for graph in graphs_within(self.model.graph):
            del graph.value_info[:]
            for value in (*graph.input, *graph.output):
                if value.type.tensor_type.elem_type == _HALF:
                    value.type.tensor_type.elem_type = _FLOAT
            attributes = [attribute for node in graph.node for attribute in node.attribute]
            for tensor in (*graph.initializer, *(attribute.t for attribute in attributes)):
                if tensor.data_type == _HALF:
                    tensor.CopyFrom(numpy_helper.from_array(self.file.load(tensor).astype(np.float32), tensor.name))
            for attribute in attributes:
                if attribute.name == "to" and attribute.i == _HALF:
                    attribute.i = _FLOAT
                elif attribute.name == "accuracy_level":  # of a product with 4-bit weights
                    attribute.i = 0
        if self.file.precision == "int8":
            _bypass_quantisers(self.model.graph)


def _bypass_quantisers(graph: onnx.GraphProto) -> None:
    nodes = [node for inner in graphs_within(graph) for node in inner.node]
    unrounded = {node.output[0]: node.input[0] for node in nodes if node.op_type == "QuantizeLinear"}
    for node in nodes:
        if node.op_type == "DequantizeLinear" and node.input[0] in unrounded:
            node.CopyFrom(helper.make_node("Identity", [unrounded[node.input[0]]], node.output))
