"""Half precision for the heavy work, float32 where half would overflow or lose a position.

The layers (convolutions, products, embeddings) go to half. The light nodes between them follow their inputs, except
that float32 spreads forwards from whatever may be large or exact, as far as the next layer or bounded function, and
backwards from whatever needs an exact value. A layer that reads a power or an exponential computes in float32, from
weights stored in half. Inputs, outputs, the stem and the borders of branches and loops stay float32.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from fluid_onnx.graph.builder import RANDOM, Builder
from fluid_onnx.graph.element_types import FLOAT16, FLOAT32, DType, is_integer
from fluid_onnx.graph.inference import LAYERS
from fluid_onnx.graph.protos import find_schema
from fluid_onnx.graph.values import SMALL, Graph, Node, Value

LARGEST = float(np.finfo(FLOAT16).max)
SMALLEST_NORMAL = float(np.finfo(FLOAT16).tiny)
LARGEST_FACTOR = LARGEST**0.5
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


def to_half_precision(graph: Graph, builder: Builder) -> None:
    exact: set[Value] = set()
    _find_exact(graph, exact)
    _Halver(builder, exact, _stem(graph)).convert(graph, {})


def _is_weight(value: Value | None) -> bool:
    return value is not None and value.is_const and (value.size or 0) > SMALL


def _is_layer(node: Node) -> bool:
    if node.op_type in ("MatMul", "Einsum"):  # without weights, or with a few, it may be arithmetic on positions
        return any(map(_is_weight, node.inputs))
    return node.op_type in LAYERS or (node.op_type == "Gather" and _is_weight(node.input(0)))


def _stem(graph: Graph) -> set[Node]:
    """The first convolutions of a large network: they have next to no weights, and cause much of the error."""
    total = sum(value.nbytes for value in graph.constants() if value.dtype == FLOAT32)
    spare, stem = min(STEM_SHARE * total, STEM_BYTES), set()
    for node in filter(_is_layer, graph.nodes):
        spare -= sum(value.nbytes for value in node.inputs if value is not None and value.is_const)
        if spare < 0 or node.op_type != "Conv":
            break
        stem.add(node)
    return stem


def _find_exact(graph: Graph, exact: set[Value]) -> None:
    """Collect the values that need all of float32, back to the layer or bounded function that makes them."""
    for node in reversed(graph.nodes):
        is_needed = not exact.isdisjoint(node.outputs)
        for subgraph in node.subgraphs():
            exact.update(value for value in subgraph.outputs if is_needed and value.dtype == FLOAT32)
            _find_exact(subgraph, exact)
            is_needed = is_needed or not exact.isdisjoint(subgraph.inputs)
        sources: list[Value | None] = []
        if is_needed and not _is_layer(node) and node.op_type not in BOUNDED:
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


def _halved(rows: np.ndarray) -> np.ndarray:
    return rows.astype(FLOAT16)


def _moves_batch(node: Node) -> bool:
    """Whether this transposes the first axis to one of the last two places, and keeps the order of the others."""
    perm = list(node.attrs["perm"]) if node.op_type == "Transpose" else []
    return len(perm) > 2 and 0 in perm[-2:] and [axis for axis in perm if axis] == list(range(1, len(perm)))


class _Halver:
    def __init__(self, builder: Builder, exact: set[Value], stem: set[Node]) -> None:
        self._builder = builder
        self._exact = exact
        self._stem = stem
        self._halved: set[Value] = set()
        self._wide: set[Value] = set()  # may be beyond half's range or precision
        self._huge: set[Value] = set()  # likely to be beyond its range
        self._weights: dict[Value, Value] = {}
        self._fits: dict[Value, bool] = {}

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
            chosen = [] if is_unsafe or node in self._stem else self._half_inputs(node, floats)
            if not chosen:
                self._note_range(node, list(floats.values()))
            for index, value in floats.items():
                if _is_layer(node) and node not in self._stem and _is_weight(value) and self._fits_half(value):
                    value = self._halved_weight(value)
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
        if _is_layer(node):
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
            self._fits[value] = _in_range(value.blocks())
        return self._fits.get(value, True)

    def _halved_weight(self, value: Value) -> Value:
        if value not in self._weights:
            self._weights[value] = self._builder.computed(_halved, [value], FLOAT16, value.dims, by_rows=True)
        return self._weights[value]
