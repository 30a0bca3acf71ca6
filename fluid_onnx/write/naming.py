"""Gives every node and tensor a unique name that leads back to Paddle's."""

from __future__ import annotations

from collections import Counter

from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.values import Graph, Model, Node, Value


class Names:
    """A tensor bears a Paddle tensor's name only if it holds exactly that tensor: validation relies on it."""

    def __init__(self, model: Model) -> None:
        self.values: dict[Value, str] = dict(zip(model.graph.inputs, model.input_names, strict=True))
        self.nodes: dict[Node, str] = {}
        self._repeats = Counter[str]()
        passed_through = {
            value
            for value, name in zip(model.graph.outputs, model.output_names, strict=True)
            if self.values.get(value) == name
        }
        _own_outputs(model.graph, passed_through)
        self.values.update(zip(model.graph.outputs, model.output_names, strict=True))
        self._taken = set(self.values.values())
        if len(self._taken) < len(self.values):
            clash = Counter(self.values.values()).most_common(1)[0][0]
            raise UnsupportedError(f"an input and an output are both named '{clash}'. Change one with --rename.")
        nodes = list(model.graph.walk())
        constants = model.graph.constants()
        for value in (*constants, *(value for node in nodes for value in node.outputs)):
            if value.name and value not in self.values and value.name not in self._taken:
                self.values[value] = value.name
                self._taken.add(value.name)
        for node in nodes:
            self._name_node(node)

    def _name_node(self, node: Node) -> None:
        name = self.nodes[node] = self._unique(f"{node.origins[0] if node.origins else 'model'}/{node.op_type}")
        for index, value in enumerate(node.outputs):
            self._name(value, f"{name}:{index}")
        for index, source in enumerate(node.inputs):
            if source is not None and source.is_const:
                self._name(source, f"{source.hint}/folded" if source.hint else f"{name}/input{index}")
        for subgraph in node.subgraphs():
            for index, value in enumerate(subgraph.inputs):
                self._name(value, f"{name}/{value.hint or f'argument{index}'}")

    def _name(self, value: Value, wanted: str) -> None:
        if value not in self.values:
            self.values[value] = self._unique(wanted)

    def _unique(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._repeats[wanted] += 1
            name = f"{wanted}_{self._repeats[wanted]}"
        self._taken.add(name)
        return name


def _own_outputs(graph: Graph, passed_through: set[Value]) -> None:
    """Copy each output that the graph does not make itself, or gives twice: an output needs a name of its own."""
    own = passed_through | {value for node in graph.nodes for value in node.outputs}
    for index, value in enumerate(graph.outputs):
        if value in own:
            own.remove(value)
            continue
        copy = Value(value.builder, value.dtype, value.shape, is_sequence=value.is_sequence)
        origins = value.node.origins if value.node else ()
        if value.is_sequence:  # Identity would copy every element
            graph.nodes += _sequence_copy(value, copy)
        else:
            copy.node = Node("Identity", [value], {}, [copy], origins)
            graph.nodes.append(copy.node)
        graph.outputs[index] = copy
    for node in graph.nodes:
        for subgraph in node.subgraphs():
            _own_outputs(subgraph, set())


def _sequence_copy(sequence: Value, copy: Value) -> list[Node]:
    builder = sequence.builder
    filler = builder.constant(0, sequence.dtype)
    longer = Value(builder, sequence.dtype, None, is_sequence=True)
    return [Node("SequenceInsert", [sequence, filler], {}, [longer]), Node("SequenceErase", [longer], {}, [copy])]
