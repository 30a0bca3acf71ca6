"""Which tensors lie in 8 bits when some layers compute in integers, and for which layers that pays."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from fluid_onnx.compress.layer_weights import LayerWeight
from fluid_onnx.compress.nibbles import is_linear
from fluid_onnx.compress.observing import Observation
from fluid_onnx.graph.values import Graph, Node, Value
from fluid_onnx.passes.usage import Usage

# onnxruntime runs these on levels, where all that goes in and out is in 8 bits.
BRIDGES = ("Add", "Concat", "MaxPool")

# Costs, counted in the multiplications that an integer kernel has to speed up to make up for them.
_CROSSING = 60  # to round one number to 8 bits, or to widen it, and to change its layout
_RESCALING = 20  # to bring one sum of an integer kernel back to 8 bits
_DEPTHWISE = -2  # for each multiplication of a depthwise convolution, which is slower in integers
_LEAST_GAIN = 0.15  # of all the multiplications: a smaller one is not worth any loss of accuracy


def can_take_integers(weight: LayerWeight) -> bool:
    layer = weight.sole_layer
    if layer is None or layer.optional(1) is not weight.value or layer.input(0).is_const:
        return False
    is_known = layer.op_type == "Conv" or (is_linear(layer) and weight.stored.rank == 2)
    shape, bias = layer.input(0).shape, layer.optional(2)
    if not is_known or not shape or not isinstance(shape[channel_axis(layer)], int):
        return False
    return bias is None or (stored_form(bias).is_const and bias.shape == (layer.outputs[0].dims[1],))


def stored_form(value: Value) -> Value:
    cast = value.made_by("Cast")
    return cast.input(0) if cast else value


def channel_axis(layer: Node) -> int:
    return 1 if layer.op_type == "Conv" else -1


def is_depthwise(layer: Node) -> bool:
    return layer.op_type == "Conv" and layer.attrs.get("group", 1) > 1 and layer.input(1).dims[1] == 1


class Region(NamedTuple):
    layers: Collection[Node]
    bridges: set[Node]
    born: set[Value]  # in 8 bits from the start. Whatever reads one gets it rounded
    entering: set[Value]  # float tensors that are rounded for the layers alone


class Wiring:
    """How the layers of one graph connect."""

    def __init__(self, graph: Graph) -> None:
        self.usage = Usage(graph)
        self._bridges = [node for node in graph.walk() if node.op_type in BRIDGES and len(node.outputs) == 1]
        self._homes = {node: home for home in _graphs_within(graph) for node in home.nodes}

    def result_of(self, node: Node) -> Value:
        """After its ReLU or clip, whose work the rounding does."""
        result = node.outputs[0]
        if self.usage.counts[result] != 1 or not self.usage.readers[result]:
            return result
        (reader,) = self.usage.readers[result]
        return reader.outputs[0] if _only_clips(reader) and self._homes[reader] is self._homes[node] else result

    def region(self, layers: Collection[Node], *, rounds_results: bool = True) -> Region:
        """A product gives floats. A convolution has no integer kernel that does, so its result is rounded."""
        inputs = {layer.input(0) for layer in layers}
        born = {self.result_of(layer) for layer in layers if layer.op_type == "Conv" and rounds_results}
        bridges = set()
        for node in self._bridges:
            if born.issuperset(node.inputs) and (result := self.result_of(node)) in inputs:
                bridges.add(node)
                born.add(result)
        return Region(layers, bridges, born, inputs - born)

    def float_readers(self, value: Value, region: Region) -> int:
        """How often it is read by something that does not compute in integers."""
        readers = self.usage.readers[value]
        return self.usage.counts[value] - sum(node in region.layers or node in region.bridges for node in readers)

    def channel_axes(self, layers: Collection[Node]) -> dict[Value, int | None]:
        """Of the tensors to observe."""
        axes: dict[Value, int | None] = {layer.input(0): channel_axis(layer) for layer in layers}
        return axes | {self.result_of(layer): 1 for layer in layers if layer.op_type == "Conv"}


def _only_clips(node: Node) -> bool:
    """To a range with 0 in it, as that of the levels always has."""
    if node.op_type != "Clip":
        return node.op_type == "Relu"
    low, high = node.optional(1), node.optional(2)
    if any(bound is not None and not bound.is_const for bound in (low, high)):
        return False
    return (low is None or low.number() <= 0) and (high is None or high.number() > 0)


def _graphs_within(graph: Graph) -> list[Graph]:
    return [graph, *(subgraph for node in graph.walk() for subgraph in node.subgraphs())]


class Profit:
    """A model of the time that integers save on a CPU. Timing it would give another file on each run."""

    def __init__(self, wiring: Wiring, layers: Collection[Node], seen: Mapping[Value, Observation]) -> None:
        self._wiring, self._seen = wiring, seen
        self.multiplications = {layer: self._multiplications(layer) for layer in layers}

    def best_of(self, layers: Collection[Node]) -> set[Node]:
        """Those of the layers that are faster in integers, taken together."""
        alone = {layer for layer in layers if self._of({layer}) > 0}
        best = max((self._improved(start, layers) for start in (set(layers), alone)), key=self._of)
        return best if self._of(best) >= _LEAST_GAIN * sum(self.multiplications.values()) else set()

    def _improved(self, chosen: set[Node], layers: Collection[Node]) -> set[Node]:
        """Add or drop one layer at a time, for as long as that helps."""
        gain, has_changed = self._of(chosen), True
        while has_changed:
            has_changed = False
            for layer in layers:
                if (other_gain := self._of(chosen ^ {layer})) > gain + 1:
                    chosen, gain, has_changed = chosen ^ {layer}, other_gain, True
        return chosen

    def _of(self, layers: set[Node]) -> float:
        region = self._wiring.region(layers)
        leaving = {value for value in region.born if self._wiring.float_readers(value, region)}
        crossings = math.fsum(self._seen[value].elements for value in region.entering | leaving)
        rescalings = math.fsum(self._seen[value].elements for value in region.born)
        work = math.fsum(self.multiplications[layer] * (_DEPTHWISE if is_depthwise(layer) else 1) for layer in layers)
        return work - _CROSSING * crossings - _RESCALING * rescalings

    def _multiplications(self, layer: Node) -> float:
        place = self._wiring.result_of(layer) if layer.op_type == "Conv" else layer.input(0)
        return self._seen[place].count * (layer.input(1).size or 0)
