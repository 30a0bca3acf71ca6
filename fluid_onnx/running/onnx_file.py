"""The ONNX file under test: what it declares, how its nodes connect, and shortened copies of it."""

from __future__ import annotations

import copy
import json
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from fluid_onnx.errors import ValidationError
from fluid_onnx.graph.element_types import BOOL, INT32, INT64
from fluid_onnx.support.constants import OPTIONS_KEY, PRECISION_KEY, PRECISIONS, RENAMED_KEY
from fluid_onnx.write.files import real_path

FEWEST_WEIGHTS = 5  # A smaller constant is a setting, such as a threshold, a zero point or the scales of a resize.
_ORIGIN = re.compile(r"[\w.]+\.\d+")


class OnnxFile:
    def __init__(self, path: Path, scratch: Path) -> None:
        self.path = path
        self.name = "the export" if scratch in path.parents else str(path)  # for messages
        self._folder = real_path(path).parent  # of the external data
        self._scratch = scratch
        self._weights_copied = False
        try:
            self.model = onnx.load(path, format="protobuf", load_external_data=False)
        except OSError as error:
            raise ValidationError(
                f"{path}: cannot read it: {error.strerror}. Convert the model first, or leave --onnx_model out."
            ) from None
        except DecodeError:
            self.model = onnx.ModelProto()
        graph = self.model.graph
        if not graph.output:
            raise ValidationError(f"{path}: this is not an ONNX model, or it is damaged. Convert the model again.")
        self.weights = {tensor.name for tensor in graph.initializer}
        self.inputs = {value.name: value for value in graph.input if value.name not in self.weights}
        self.outputs = [value.name for value in graph.output]
        self.metadata = {entry.key: entry.value for entry in self.model.metadata_props}
        stated = self.metadata.get(PRECISION_KEY)
        self.precision = stated if stated in PRECISIONS else None
        entries = (entry for tensor in graph.initializer for entry in tensor.external_data)
        self.data_files = {self._folder / entry.value for entry in entries if entry.key == "location"}

    @cached_property
    def producers(self) -> dict[str, int]:
        """The position of the top-level node that makes each tensor."""
        return {name: position for position, node in enumerate(self.model.graph.node) for name in node.output if name}

    @cached_property
    def declared_types(self) -> dict[str, np.dtype]:
        """The element type of each tensor that states one."""
        numbers = {}
        for graph in graphs_within(self.model.graph):
            values = (*graph.input, *graph.value_info, *graph.output)
            numbers.update({value.name: value.type.tensor_type.elem_type for value in values})
            numbers.update({weight.name: weight.data_type for weight in graph.initializer})
        known = helper.get_all_tensor_dtypes()
        return {name: helper.tensor_dtype_to_np_dtype(number) for name, number in numbers.items() if number in known}

    @cached_property
    def weight_sizes(self) -> dict[str, int]:
        """The number of elements in each constant, at any depth."""
        graphs = graphs_within(self.model.graph)
        return {weight.name: math.prod(weight.dims) for graph in graphs for weight in graph.initializer}

    def is_learnt(self, tensor: str) -> bool:
        """Whether it is a weight, and not a setting such as a threshold, a shape or a list of indices."""
        is_large = self.weight_sizes.get(tensor, 0) >= FEWEST_WEIGHTS
        return is_large and self.declared_types.get(tensor) not in (INT32, INT64, BOOL)

    @cached_property
    def quantised_ranges(self) -> dict[str, tuple[float, float]]:
        """For each tensor that an int8 export rounds to levels: the lowest level, and the highest."""
        if self.precision != "int8":
            return {}
        scalars = {weight.name: weight for weight in self.portable_weights() if not weight.dims}
        ranges = {}
        for node in self.model.graph.node:
            if node.op_type == "QuantizeLinear" and len(node.input) == 3 and scalars.keys() >= set(node.input[1:]):
                step, zero = (self.load(scalars[name]) for name in node.input[1:])
                levels = np.iinfo(zero.dtype)
                ranges[node.input[0]] = (float(step) * (levels.min - int(zero)), float(step) * (levels.max - int(zero)))
        return ranges

    @cached_property
    def renamed(self) -> dict[str, str]:
        """Paddle's name for each input and output that the export renamed."""
        try:
            return {str(new): str(old) for new, old in json.loads(self.metadata[RENAMED_KEY]).items()}
        except (KeyError, ValueError, AttributeError):
            return {}

    @property
    def target(self) -> str | None:
        """What `--target` was, if the export was given one."""
        try:
            return str(json.loads(self.metadata[OPTIONS_KEY])["target"])
        except (KeyError, ValueError, TypeError):
            return None

    def input_shape(self, name: str) -> list[int | None] | None:
        """The declared sizes, None for each that is dynamic."""
        tensor = self.inputs[name].type.tensor_type
        sizes = [dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim]
        return sizes if tensor.HasField("shape") else None

    def input_dtype(self, name: str) -> np.dtype:
        return np.dtype(helper.tensor_dtype_to_np_dtype(self.inputs[name].type.tensor_type.elem_type or 1))

    def nodes_behind(self, tensors: Iterable[str], boundary: Collection[str]) -> tuple[list[onnx.NodeProto], set[str]]:
        """Return, in order, the nodes that make `tensors` from those in `boundary`, and the tensors they start from."""
        nodes = self.model.graph.node
        positions = {self.producers[name] for name in tensors if name in self.producers}
        pending, starts = list(positions), set()
        while pending:
            for name in reads(nodes[pending.pop()]):
                if name in boundary or name in self.inputs:
                    starts.add(name)
                elif name in self.producers and self.producers[name] not in positions:
                    positions.add(self.producers[name])
                    pending.append(self.producers[name])
        return [nodes[position] for position in sorted(positions)], starts

    def portable_weights(self) -> Sequence[onnx.TensorProto]:
        """The weights, in a form that a copy in the scratch folder can use."""
        if self.data_files and not self._weights_copied:
            # Runtimes read external weights only from the model's own folder, which may be read-only.
            try:
                onnx.load_external_data_for_model(self.model, str(self._folder))
            except (OSError, ValueError, onnx.checker.ValidationError) as error:
                raise ValidationError(
                    f"{self.path}: cannot read its external weights ({error}). "
                    "Keep the data file of the same export beside it, or convert the model again."
                ) from None
            onnx.save(self.model, self._scratch / "copy.onnx", save_as_external_data=True, location="copy.weights")
            self._weights_copied = True
        return self.model.graph.initializer

    def load(self, weight: onnx.TensorProto) -> np.ndarray:
        """The elements of one of `portable_weights`."""
        return numpy_helper.to_array(weight, str(self._scratch))

    def model_of(self, graph: onnx.GraphProto) -> onnx.ModelProto:
        """A graph of the file's nodes, with all else that they need."""
        model = helper.make_model(graph, opset_imports=self.model.opset_import, ir_version=self.model.ir_version)
        model.functions.extend(self.model.functions)
        return model

    def save_copy(self, model: onnx.ModelProto) -> Path:
        """It replaces the copy before it."""
        path = self._scratch / "copy.onnx"
        path.write_bytes(model.SerializeToString())
        return path

    def first_nodes(self, count: int, sizes: Mapping[str, np.ndarray] | None = None) -> Path:
        """Write a copy that stops after `count` nodes, with its inputs fixed to the shapes of `sizes` if given."""
        self.portable_weights()
        model = copy.deepcopy(self.model)
        graph = model.graph
        del graph.node[count:]
        read = {name for node in graph.node for name in reads(node)}
        later = {name for node in self.model.graph.node[count:] for name in reads(node)}.union(self.outputs)
        declared = {value.name: value for value in (*self.model.graph.value_info, *self.model.graph.output)}
        ends = [name for node in graph.node for name in node.output if name in later - read or name in self.outputs]
        del graph.output[:]
        graph.output.extend(declared.get(name, onnx.ValueInfoProto(name=name)) for name in ends)
        for value in graph.input:
            if sizes and value.name in sizes:
                value.CopyFrom(declare(value.name, sizes[value.name]))
        return self.save_copy(model)

    def part(
        self, inputs: Mapping[str, np.ndarray], outputs: Mapping[str, np.ndarray], known: Mapping[str, np.ndarray]
    ) -> onnx.ModelProto:
        """Return the nodes that make `outputs` as a model. Any `known` tensor that they read becomes a constant."""
        nodes, starts = self.nodes_behind(outputs, {*inputs, *known})
        constants = [numpy_helper.from_array(known[name], name) for name in sorted(starts.difference(inputs))]
        read = {name for node in nodes for name in reads(node)}.union(outputs).difference(inputs)
        graph = helper.make_graph(
            nodes,
            "reproducer",
            [declare(name, array) for name, array in inputs.items() if name in starts],
            [declare(name, array, sized=False) for name, array in outputs.items()],
            [weight for weight in self.model.graph.initializer if weight.name in read - starts] + constants,
        )
        model = self.model_of(graph)
        onnx.load_external_data_for_model(model, str(self._scratch if self._weights_copied else self._folder))
        return model


def graphs_within(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph itself, then the bodies of its loops and branches."""
    yield graph
    for node in graph.node:
        yield from bodies(node)


def bodies(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    """A node's subgraphs, at any depth."""
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield from graphs_within(attribute.g)


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """The tensors that a node reads, in its subgraphs too."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            for inner in graph.node:
                yield from reads(inner)
            yield from (value.name for value in graph.output)


def origins(node: onnx.NodeProto) -> list[str]:
    """The Paddle operators that a node was made from, as `type.index`: first the one it is named after."""
    words = [node.name.partition("/")[0], *node.doc_string.split()]
    return [word for word in dict.fromkeys(words) if _ORIGIN.fullmatch(word)]


def describe_node(node: onnx.NodeProto) -> str:
    return node.name if node.op_type in node.name else f"{node.name or 'unnamed'} ({node.op_type})"


def declare(name: str, array: np.ndarray, sized: bool = True) -> onnx.ValueInfoProto:
    shape = list(array.shape) if sized else [None] * array.ndim
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)
