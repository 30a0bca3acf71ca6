"""Half precision for the heavy work, float32 where half would overflow or lose a position.

The layers (convolutions, products, embeddings) go to half. The light nodes between them follow their inputs, except
that float32 spreads forwards from whatever may be large or exact, as far as the next layer or bounded function, and
backwards from whatever needs an exact value. A layer that reads a power or an exponential computes in float32, from
weights stored in half. Inputs, outputs, the stem and the borders of branches and loops stay float32.
With data, so does any node that was seen to read or give numbers that half cannot hold.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from fluid_onnx.compress.layer_weights import LayerWeight, find_weights, is_around_network
from fluid_onnx.compress.narrow_storage import halved
from fluid_onnx.graph.builder import RANDOM, Builder
from fluid_onnx.graph.element_types import FLOAT16, FLOAT32, DType, is_integer
from fluid_onnx.graph.inference import LAYERS
from fluid_onnx.graph.protos import find_schema
from fluid_onnx.graph.values import SMALL, Graph, Node, Value
from fluid_onnx.passes.prune import prune
from fluid_onnx.passes.stored_once import substitute

LARGEST = float(np.finfo(FLOAT16).max)
SMALLEST_NORMAL = float(np.finfo(FLOAT16).tiny)
LARGEST_FACTOR = LARGEST**0.5
HEADROOM = 4  # Other inputs may give larger numbers than the samples did.
STEM_SHARE, STEM_BYTES = 0.03, 128 * 1024  # the most of the weights that the stem may hold

# Whatever goes in, these give numbers near 1.
BOUNDED = frozenset(
    {"Cos", "Erf", "HardSigmoid", "InstanceNormalization", "LayerNormalization", "Sigmoid", "Sin", "Softmax", "Tanh"}
)
# These take ordinary numbers far beyond half's range, and those bring them back.
EXPLODING = frozenset({"Cosh", "Det", "Exp", "ReduceProd", "ReduceSumSquare", "Sinh"})
TAMING = BOUNDED | {"Div", "Log", "Reciprocal", "Sqrt"}
SUMS = frozenset({"CumSum", "DFT", "LRN", "ReduceL1", "ReduceL2", "ReduceLogSumExp", "ReduceSum", "STFT"})
MAY_OVERFLOW = SUMS | {"Log", "Pow", "Range", "Reciprocal", "Tan"}
# The input that is a position, is rounded to one, or is the argument of a function that magnifies its error.
NEEDS_EXACT = {
    **dict.fromkeys(("Ceil", "Exp", "Floor", "Log", "Mod", "NonMaxSuppression", "Round"), 0),
    **dict.fromkeys(("GridSample", "RoiAlign"), 1),
}
ALWAYS_FLOAT32 = RANDOM | {"Cast", "DequantizeLinear", "QuantizeLinear", *NEEDS_EXACT}


def to_half_precision(
    graph: Graph, builder: Builder, weights: Collection[LayerWeight], extremes: Mapping[Value, np.ndarray]
) -> None:
    """The layers of other `weights` stay float32. `extremes` holds what each tensor was seen to reach."""
    chosen = {weight.stored for weight in weights}
    every_weight = find_weights(graph).values()
    layers = {node for node in graph.walk() if _is_layer(node)}
    layers.update(layer for weight in every_weight if _is_weight(weight.stored) for layer in weight.layers)
    out_of_range = {value for value, seen in extremes.items() if not _were_in_range(seen)}
    spared = {layer for weight in every_weight if weight.stored not in chosen for layer in weight.layers}
    spared.update(
        node
        for node in graph.walk()
        if is_around_network(node) or not out_of_range.isdisjoint([*node.inputs, *node.outputs])
    )
    exact: set[Value] = set()
    _find_exact(graph, layers, exact)
    halver = _Halver(builder, layers, exact, spared)
    halver.halve_weights(graph, weights)
    halver.convert(graph, {})
    prune(graph)


def _is_weight(value: Value | None) -> bool:
    return value is not None and value.is_const and (value.size or 0) > SMALL


def _is_layer(node: Node) -> bool:
    if node.op_type in ("MatMul", "Einsum"):  # without weights, or with a few, it may be arithmetic on positions
        return any(map(_is_weight, node.inputs))
    return node.op_type in LAYERS or (node.op_type == "Gather" and _is_weight(node.input(0)))


def stem_of(weights: Collection[LayerWeight]) -> set[LayerWeight]:
    """The first convolutions of a large network: they have next to no weights, and cause much of the error."""
    spare, stem = min(STEM_SHARE * sum(weight.stored.nbytes for weight in weights), STEM_BYTES), set()
    for weight in weights:
        spare -= weight.stored.nbytes
        if spare < 0 or weight.layers[0].op_type != "Conv":
            break
        stem.add(weight)
    return stem


def _find_exact(graph: Graph, layers: set[Node], exact: set[Value]) -> None:
    """Collect the values that need all of float32, back to the layer or bounded function that makes them."""
    for node in reversed(graph.nodes):
        is_needed = not exact.isdisjoint(node.outputs)
        for subgraph in node.subgraphs():
            exact.update(value for value in subgraph.outputs if is_needed and value.dtype == FLOAT32)
            _find_exact(subgraph, layers, exact)
            is_needed = is_needed or not exact.isdisjoint(subgraph.inputs)
        sources: list[Value | None] = []
        if is_needed and node not in layers and node.op_type not in BOUNDED:
            sources = node.inputs
        elif node.op_type in NEEDS_EXACT:
            sources = [node.optional(NEEDS_EXACT[node.op_type])]
        elif node.op_type == "Cast" and is_integer(node.outputs[0].dtype):
            sources = node.inputs
        exact.update(value for value in sources if value is not None and value.dtype == FLOAT32)


def _explodes(node: Node) -> bool:
    if node.op_type == "Pow":
        return not node.input(1).is_const or _magnitudes(node.input(1)).max(initial=0) > 1
    return node.op_type in EXPLODING or (node.op_type == "Mul" and node.input(0) is node.input(1))


def _may_overflow(node: Node) -> bool:
    if node.op_type == "Div":
        return not node.input(1).is_const or _magnitudes(node.input(1)).min(initial=1) < 1 / LARGEST_FACTOR
    if limit := {"Mul": LARGEST_FACTOR, "Add": LARGEST / 2, "Sub": LARGEST / 2}.get(node.op_type):
        constants = [value for value in node.inputs if value is not None and value.is_const]
        if any(_magnitudes(value).max(initial=0) > limit for value in constants):
            return True
    return node.op_type in MAY_OVERFLOW or _explodes(node)


def _magnitudes(constant: Value) -> np.ndarray:
    array = constant.load()
    return np.abs(array[np.isfinite(array)])


def _in_range(blocks: Iterable[np.ndarray]) -> bool:
    """Infinities are fine. A constant that is tiny throughout, such as an epsilon, would be lost."""
    largest = max((np.abs(block).max(initial=0, where=np.isfinite(block)) for block in blocks), default=0)
    return bool(largest == 0 or SMALLEST_NORMAL <= largest <= LARGEST)


def fits_half(constant: Value) -> bool:
    return _in_range(block.astype(FLOAT32, copy=False) for block in constant.blocks())


def _were_in_range(extremes: np.ndarray) -> bool:
    largest = np.abs(extremes).max()
    return bool(largest == 0 or SMALLEST_NORMAL * HEADROOM <= largest <= LARGEST / HEADROOM)


def _moves_batch(node: Node) -> bool:
    """Whether this transposes the first axis to one of the last two places, and keeps the order of the others."""
    perm = list(node.attrs["perm"]) if node.op_type == "Transpose" else []
    return len(perm) > 2 and 0 in perm[-2:] and [axis for axis in perm if axis] == list(range(1, len(perm)))


class _Halver:
    def __init__(self, builder: Builder, layers: set[Node], exact: set[Value], spared: set[Node]) -> None:
        self._builder = builder
        self._exact = exact
        self._layers = layers
        self._spared = spared
        self._halved: set[Value] = set()
        self._wide: set[Value] = set()  # may be beyond half's range or precision
        self._huge: set[Value] = set()  # likely to be beyond its range
        self._weights: dict[Value, Value] = {}
        self._fits: dict[Value, bool] = {}

    def halve_weights(self, graph: Graph, weights: Collection[LayerWeight]) -> None:
        """For all that reads them, so that one which is shared is stored once."""
        halves = {weight.value: self._halved_weight(weight.stored) for weight in weights if _is_weight(weight.stored)}
        substitute(graph, halves)
        self._halved.update(halves.values())

    def convert(self, graph: Graph, outer_casts: dict[Value, Value]) -> None:
        nodes, graph.nodes, casts = graph.nodes, [], dict(outer_casts)
        factors = {value for node in nodes if node.op_type == "MatMul" for value in node.inputs}
        self._wide.update(graph.inputs)

        def as_type(value: Value, dtype: DType, origins: tuple[str, ...]) -> Value:
            if value.dtype == dtype:
                return value
            if value.is_const and dtype == FLOAT16:
                return self._halved_weight(value)
            if value not in casts:
                cast = casts[value] = Value(self._builder, dtype, value.shape)
                cast.node = Node("Cast", [value], {"to": dtype}, [cast], origins)
                graph.nodes.append(cast.node)
            return casts[value]

        for node in nodes:
            floats = {
                index: value
                for index, value in enumerate(node.inputs)
                if value is not None and (value.dtype == FLOAT32 or value in self._halved)
            }
            # onnxruntime crashes as it loads such a Transpose in half before a MatMul.
            is_unsafe = _moves_batch(node) and node.outputs[0] in factors
            chosen = [] if is_unsafe or node in self._spared else self._half_inputs(node, floats)
            if not chosen:
                self._note_range(node, list(floats.values()))
            for index, value in floats.items():
                if node.op_type != "Cast" and not value.is_sequence:
                    node.inputs[index] = as_type(value, FLOAT16 if index in chosen else FLOAT32, node.origins)
            for subgraph in node.subgraphs():
                self.convert(subgraph, casts)
            for value in node.outputs:
                if chosen and value.dtype == FLOAT32:
                    value.dtype = FLOAT16
                    self._halved.add(value)
            graph.nodes.append(node)
        graph.outputs = [
            as_type(value, FLOAT32, value.node.origins if value.node else ()) if value in self._halved else value
            for value in graph.outputs
        ]

    def _half_inputs(self, node: Node, floats: dict[int, Value]) -> list[int]:
        """The inputs to give in half, if the node is to compute in half."""
        schema = None if node.domain else find_schema(node.op_type, self._builder.opset)
        values = floats.values()
        if schema is None or not floats or node.subgraphs() or "Sequence" in node.op_type:
            return []
        if node.op_type in ALWAYS_FLOAT32 or _may_overflow(node) or not all(map(self._fits_half, values)):
            return []
        if any(value.made_by("DequantizeLinear") for value in values):  # runtimes turn these into integer kernels
            return []
        if node in self._layers:
            if not self._huge.isdisjoint(values):
                return []
        elif self._halved.isdisjoint(values) or not (
            self._exact.isdisjoint(node.outputs) and self._wide.isdisjoint(values)
        ):
            return []
        chosen = [index for index in floats if FLOAT16 in schema.allowed[schema.input_parameter(index)]]
        return [] if min(floats) not in chosen else chosen[:1] if node.op_type == "Resize" else chosen

    def _note_range(self, node: Node, floats: list[Value]) -> None:
        """Record how large the results of a float32 node may be."""
        results = [value for value in node.outputs if value.dtype == FLOAT32]
        is_taming = node.op_type in TAMING or node.op_type == "Pow"  # a power that does not explode is a root
        if _explodes(node) or (not is_taming and not self._huge.isdisjoint(floats)):
            self._huge.update(results)
        if self._gives_wide(node, floats):
            self._wide.update(results)

    def _gives_wide(self, node: Node, floats: list[Value]) -> bool:
        if node.op_type in BOUNDED:
            return False
        if node.op_type == "Cast":
            return node.input(0).dtype != bool and node.input(0) not in self._halved
        if node.op_type == "ConstantOfShape":
            return node.outputs[0].dtype == FLOAT32 and not _in_range([node.attrs.get("value", np.zeros(1))])
        is_opaque = bool(node.subgraphs() or node.domain) or node.op_type in NEEDS_EXACT
        spreads = not self._wide.isdisjoint(floats) or not all(map(self._fits_half, floats))
        return is_opaque or spreads or _may_overflow(node)

    def _fits_half(self, value: Value) -> bool:
        if value.is_const and value not in self._fits:
            self._fits[value] = fits_half(value)
        return self._fits.get(value, True)

    def _halved_weight(self, value: Value) -> Value:
        if value not in self._weights:
            self._weights[value] = halved(value)
        return self._weights[value]
