"""Half precision for the heavy work, float32 where half would overflow or lose a position.

The layers (convolutions, products, embeddings) go to half. The light nodes between them follow their inputs, except
that float32 spreads forwards from whatever may be large or exact, as far as the next layer or bounded function, and
backwards from whatever needs an exact position. Inputs, outputs and the borders of branches and loops stay float32.
"""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.builder import Builder
from fluid_onnx.graph.protos import find_schema
from fluid_onnx.graph.values import FLOAT16, FLOAT32, SMALL, DType, Graph, Model, Node, Value

LARGEST = float(np.finfo(FLOAT16).max)
SMALLEST_NORMAL = float(np.finfo(FLOAT16).tiny)

LAYERS = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum", "GRU", "LSTM", "RNN"})
# Whatever goes in, these give numbers near 1.
BOUNDED = frozenset(
    {"Cos", "Erf", "HardSigmoid", "InstanceNormalization", "LayerNormalization", "Sigmoid", "Sin", "Softmax", "Tanh"}
)
MAY_OVERFLOW = frozenset(
    {
        "Cosh",
        "CumSum",
        "Det",
        "DFT",
        "Exp",
        "Log",
        "LRN",
        "Pow",
        "Reciprocal",
        "ReduceL1",
        "ReduceL2",
        "ReduceLogSumExp",
    }
    | {"ReduceProd", "ReduceSum", "ReduceSumSquare", "Sinh", "STFT", "Tan", "Range"}
)
# The inputs that are positions, or that are rounded to one.
POSITIONS = {"Floor": 0, "Ceil": 0, "Round": 0, "Mod": 0, "GridSample": 1, "RoiAlign": 1, "NonMaxSuppression": 0}
ALWAYS_FLOAT32 = frozenset({"DequantizeLinear", "QuantizeLinear", "RandomNormal", "RandomUniform", *POSITIONS})


def to_half_precision(model: Model, builder: Builder) -> None:
    _Halver(model, builder).convert(model.graph, {})


def _is_layer(node: Node) -> bool:
    has_weights = any(value is not None and value.is_const and (value.size or 0) > SMALL for value in node.inputs)
    if node.op_type in ("MatMul", "Einsum"):  # without weights, or with a few, it may be arithmetic on positions
        return has_weights
    return node.op_type in LAYERS or (node.op_type == "Gather" and has_weights and node.input(0).is_const)


class _Halver:
    def __init__(self, model: Model, builder: Builder) -> None:
        self._builder = builder
        self._halved: set[Value] = set()
        self._wide: set[Value] = set()  # may be beyond half's range or precision
        self._weights: dict[Value, Value] = {}
        self._fits: dict[Value, bool] = {}
        self._positions: set[Value] = set()
        for node in reversed(list(model.graph.walk())):
            if node.op_type in POSITIONS:
                self._positions.add(node.input(POSITIONS[node.op_type]))
            elif node.op_type == "Cast" and node.outputs[0].dtype.kind in "iu":
                self._positions.add(node.input(0))
            if not self._positions.isdisjoint(node.outputs) and not _is_layer(node) and node.op_type not in BOUNDED:
                self._positions.update(value for value in node.inputs if value is not None and value.dtype == FLOAT32)

    def convert(self, graph: Graph, outer_casts: dict[Value, Value]) -> None:
        nodes, graph.nodes, casts = graph.nodes, [], dict(outer_casts)
        self._wide.update(graph.inputs)

        def as_type(value: Value, dtype: DType, origins: tuple[str, ...]) -> Value:
            if value.dtype == dtype:
                return value
            if value.is_const:
                return self._halved_weight(value)
            if value not in casts:
                cast = casts[value] = Value(self._builder, dtype, value.shape)
                cast.node = Node("Cast", [value], {"to": dtype}, [cast], origins)
                graph.nodes.append(cast.node)
            return casts[value]

        for node in nodes:
            floats = [
                i for i, v in enumerate(node.inputs) if v is not None and (v.dtype == FLOAT32 or v in self._halved)
            ]
            chosen = self._half_inputs(node, floats)
            is_wide = not chosen and self._gives_wide(node, floats)
            for index in floats:
                if node.op_type != "Cast" and not node.input(index).is_sequence:
                    wanted = FLOAT16 if index in chosen else FLOAT32
                    node.inputs[index] = as_type(node.input(index), wanted, node.origins)
            for subgraph in node.subgraphs():
                self.convert(subgraph, casts)
            for value in node.outputs:
                if chosen and value.dtype == FLOAT32:
                    value.dtype = FLOAT16
                    self._halved.add(value)
                elif is_wide:
                    self._wide.add(value)
            graph.nodes.append(node)
        graph.outputs = [
            as_type(value, FLOAT32, value.node.origins if value.node else ()) if value in self._halved else value
            for value in graph.outputs
        ]

    def _half_inputs(self, node: Node, floats: list[int]) -> list[int]:
        """The inputs to give in half, if the node is to compute in half."""
        schema = None if node.domain else find_schema(node.op_type, self._builder.opset)
        values = [node.input(index) for index in floats]
        if schema is None or not floats or node.subgraphs() or "Sequence" in node.op_type or node.op_type == "Cast":
            return []
        if node.op_type in ALWAYS_FLOAT32 or self._may_overflow(node) or not all(map(self._fits_half, values)):
            return []
        if any(value.made_by("DequantizeLinear") for value in values):  # runtimes turn these into integer kernels
            return []
        if not _is_layer(node):
            is_position = node.op_type not in BOUNDED and not self._positions.isdisjoint(node.outputs)
            if is_position or not self._wide.isdisjoint(values) or self._halved.isdisjoint(values):
                return []
        chosen = [index for index in floats if FLOAT16 in schema.allowed[schema.input_parameter(index)]]
        return [] if floats[0] not in chosen else chosen[:1] if node.op_type == "Resize" else chosen

    def _may_overflow(self, node: Node) -> bool:
        if node.op_type == "Div":
            return not node.input(1).is_const
        return node.op_type in MAY_OVERFLOW or (node.op_type == "Mul" and node.input(0) is node.input(1))

    def _gives_wide(self, node: Node, floats: list[int]) -> bool:
        if node.op_type in BOUNDED:
            return False
        if node.op_type == "Cast":
            return node.input(0).dtype != bool and node.input(0) not in self._halved
        if node.op_type == "ConstantOfShape":
            return node.outputs[0].dtype == FLOAT32 and not _in_range(node.attrs.get("value", np.zeros(1)))
        values = [node.input(index) for index in floats]
        is_opaque = bool(node.subgraphs() or node.domain) or node.op_type in POSITIONS
        spreads = not self._wide.isdisjoint(values) or not all(map(self._fits_half, values))
        return is_opaque or spreads or self._may_overflow(node)

    def _fits_half(self, value: Value) -> bool:
        if value.is_const and value not in self._fits:
            self._fits[value] = _in_range(value.load())
        return self._fits.get(value, True)

    def _halved_weight(self, value: Value) -> Value:
        if value not in self._weights:
            half = self._builder.computed(lambda array: array.astype(FLOAT16), [value], FLOAT16, value.dims)
            self._weights[value] = half
        return self._weights[value]


def _in_range(array: np.ndarray) -> bool:
    """Infinities are fine. A constant that is tiny throughout, such as an epsilon, would be lost."""
    finite = np.isfinite(array)
    largest = max(array.max(initial=0, where=finite), -array.min(initial=0, where=finite))
    return bool(largest == 0 or SMALLEST_NORMAL <= largest <= LARGEST)
