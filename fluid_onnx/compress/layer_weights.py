"""Finds the weights that layers read, however they reach them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from fluid_onnx.graph.element_types import FLOAT32, is_float
from fluid_onnx.graph.values import SMALL, Graph, Node, Value
from fluid_onnx.passes.usage import Usage
from fluid_onnx.support.constants import POSTPROCESSING, PREPROCESSING

CONVOLUTIONS = ("Conv", "ConvTranspose", "DeformConv")
_WEIGHT_SLOTS = {
    **dict.fromkeys(CONVOLUTIONS, (1,)),
    **dict.fromkeys(("Einsum", "Gemm", "MatMul"), (0, 1)),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), (1, 2)),
    "Gather": (0,),
}


@dataclass(eq=False)
class LayerWeight:
    stored: Value  # the constant. Copies of a model share it
    value: Value  # the same in float32: that constant, or the Cast of one in 16 bits
    readers: list[Node]  # of `value`
    layers: list[Node] = field(default_factory=list)  # those that get it, perhaps transposed as the file loads

    @property
    def size(self) -> int:
        return self.stored.size or 0

    @property
    def label(self) -> str:
        """What the file calls its first layer."""
        layer = self.layers[0]
        return f"{layer.origins[0] if layer.origins else 'model'}/{layer.op_type}"

    @property
    def sole_layer(self) -> Node | None:
        """The layer, if it is all that reads the weight, and reads it as it is stored."""
        return self.layers[0] if len(self.readers) == 1 and self.readers == self.layers else None


def find_weights(graph: Graph) -> dict[Value, LayerWeight]:
    """By their constants, in the order of the graph."""
    usage = Usage(graph)
    made_on_loading = _made_on_loading(graph)
    weights: dict[Value, LayerWeight] = {}
    for layer in graph.walk():
        if layer.domain or is_around_network(layer) or _looks_up_exactly(layer, usage):
            continue
        for operand in (layer.optional(slot) for slot in _WEIGHT_SLOTS.get(layer.op_type, ())):
            if operand is None or not (operand.is_const or operand in made_on_loading):
                continue
            for stored, value in _sources(operand):
                if _is_learnt(stored) and (layer.op_type != "Gather" or _is_table(stored)):
                    weights.setdefault(stored, LayerWeight(stored, value, usage.readers[value])).layers.append(layer)
    return weights


def _made_on_loading(graph: Graph) -> set[Value]:
    """The values that follow from constants alone."""
    made: set[Value] = set()
    for node in graph.walk():
        if not node.subgraphs() and all(value is None or value.is_const or value in made for value in node.inputs):
            made.update(node.outputs)
    return made


def _sources(value: Value) -> Iterator[tuple[Value, Value]]:
    """Each constant behind a value that is made on loading, with its float32 form."""
    if value.dtype != FLOAT32:
        return
    if value.node is None:
        yield value, value
    elif value.made_by("Cast") and value.node.input(0).is_const:
        yield value.node.input(0), value
    else:
        for source in value.node.inputs:
            yield from _sources(source) if source is not None else ()


def _is_learnt(constant: Value) -> bool:
    """A matrix that a maker works out, such as a Fourier basis, has no name. Scales and biases run along one axis."""
    is_matrix = constant.rank > 1 and (constant.size or 0) > 1
    return is_float(constant.dtype) and is_matrix and bool(constant.name or constant.hint)


def _is_table(constant: Value) -> bool:
    return constant.rank == 2 and (constant.size or 0) > SMALL


def _looks_up_exactly(node: Node, usage: Usage) -> bool:
    """As in a table of positions or thresholds."""
    return node.op_type == "Gather" and node.outputs[0] in usage.exact


def is_around_network(node: Node) -> bool:
    return not {PREPROCESSING, POSTPROCESSING}.isdisjoint(node.origins)
