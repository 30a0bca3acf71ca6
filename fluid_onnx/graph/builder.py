"""Emits nodes: gives literals a type, folds constants, skips needless work and works around missing kernels."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fluid.program import StoredTensor
from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph import folding
from fluid_onnx.graph.element_types import FLOAT32, FLOAT64, INT32, INT64, DType, is_float
from fluid_onnx.graph.fold_checks import check_operands
from fluid_onnx.graph.inference import Result, infer
from fluid_onnx.graph.kernels import Kernels, rounds_an_attribute, type_to_compute_in
from fluid_onnx.graph.protos import DTYPES, Schema, as_int64, schema_for, type_number
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.graph.simplify import RESHAPES, simplify
from fluid_onnx.graph.symbols import Symbols
from fluid_onnx.graph.values import SMALL, Deferred, Dim, Graph, Node, Value

FOLDED_BYTES = 256 * 1024  # a folded constant may be this large, or as large as its inputs together
FOLDED_IN_MEMORY = 32 * 1024 * 1024  # a larger weight is only ever copied, so that memory stays flat
DEFERRED_DEPTH = 16
_PYTHON_TYPES = {"f": FLOAT32, "i": INT64}  # NumPy's own integer is int32 on Windows, before NumPy 2
RANDOM = frozenset(
    {"Bernoulli", "Dropout", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
)


@dataclass(frozen=True)
class Abilities:
    """What the runtime that is to run the graph can do, and what it gets wrong."""

    kernels: Kernels
    quirks: frozenset[Quirk] = frozenset()


STANDARD = Abilities(Kernels("standard ONNX"))


class Builder:
    """`builder.Relu(x)`, like any capitalised method, emits that ONNX node and returns its result."""

    def __init__(self, opset: int, abilities: Abilities = STANDARD) -> None:
        self.opset = opset
        self.abilities = abilities
        self.graph = Graph()  # where nodes go now
        self.symbols = Symbols()
        self.origins: tuple[str, ...] = ()
        self.warnings: dict[str, None] = {}
        self.quirks_met: set[Quirk] = set()  # those that this model would run into, in a runtime that has them
        self._constants: dict[Hashable, Value] = {}

    def __getattr__(self, op_type: str) -> Callable[..., Value]:
        if not op_type[:1].isupper():
            raise AttributeError(f"a scope has no helper '{op_type}'")
        return lambda *inputs, **attrs: self.node(op_type, inputs, **attrs)[0]

    def avoids(self, quirk: Quirk) -> bool:
        self.quirks_met.add(quirk)
        return quirk in self.abilities.quirks

    def warn(self, message: str) -> None:
        self.warnings[message] = None

    def constant(self, data: Any, dtype: Any = None) -> Value:
        """Without a `dtype`, Python's integers become int64 and its floats float32."""
        with np.errstate(all="ignore"):
            array = np.asarray(data)
            if array.dtype == object and not (dtype is not None and is_float(np.dtype(dtype))):
                array = np.vectorize(as_int64)(array)  # NumPy holds an integer past 64 bits as an object
            if dtype is None and not isinstance(data, np.ndarray | np.generic):
                dtype = _PYTHON_TYPES.get(array.dtype.kind)
            array = array if dtype is None else array.astype(dtype, copy=False)
        type_number(array.dtype)
        key = (array.dtype, array.shape, array.tobytes()) if array.size <= SMALL else None
        value = self._constants.get(key)
        if value is None:
            value = Value(self, array.dtype, array.shape)
            value.data = array
            if key:
                self._constants[key] = value
        return value

    def stored(self, tensor: StoredTensor) -> Value:
        type_number(tensor.dtype)
        value = Value(self, tensor.dtype, tensor.shape)
        value.data = tensor
        return value

    def computed(
        self,
        compute: Callable[..., np.ndarray],
        sources: Sequence[Value],
        dtype: DType,
        shape: Sequence[Dim],
        *,
        by_rows: bool = False,
    ) -> Value:
        """A constant that is `compute` of the arrays of other constants. A large one waits until it is written.

        With `by_rows`, `compute` may be given the same few rows of each source, and gives those rows of the result.
        """
        depth = 1 + max((s.data.depth for s in sources if isinstance(s.data, Deferred)), default=0)
        value = Value(self, dtype, tuple(shape))
        value.data = Deferred(compute, tuple(sources), depth, by_rows)
        if (value.size or 0) <= SMALL or depth > DEFERRED_DEPTH:
            value = self.constant(value.load())
        if value.hint is None and sources:
            largest = max(sources, key=lambda source: source.nbytes)
            value.hint = largest.name or largest.hint
        return value

    def node(self, op_type: str, inputs: Sequence[Any], outputs: int = 1, **attrs: Any) -> list[Value]:
        """Emit an ONNX node with that many results. An input or attribute that is None is left out."""
        attrs = {name: attr for name, attr in attrs.items() if attr is not None}
        if op_type == "Cast":
            attrs["to"] = DTYPES[attrs["to"]] if isinstance(attrs["to"], int) else np.dtype(attrs["to"])
            if isinstance(inputs[0], Value) and inputs[0].dtype == attrs["to"]:  # the commonest node of all
                return [inputs[0]]
        schema = schema_for(op_type, self.opset, set(attrs))
        values = self._typed(op_type, schema, inputs)
        while values and values[-1] is None:
            values.pop()
        key = node_key(op_type, values, outputs, attrs)
        results: list[Value] | None = None if op_type in RANDOM else self.graph.recall(key)
        if results is None:
            results = self.graph.made[key] = self._make(Node(op_type, values, attrs), schema, outputs)
        return list(results)

    def append(self, node: Node, results: Sequence[Result]) -> list[Value]:
        """Add a node just as it is."""
        node.origins = self.origins
        node.outputs = [Value(self, dtype, shape, is_sequence=is_sequence) for dtype, shape, is_sequence in results]
        for value in node.outputs:
            value.node = node
        self.graph.nodes.append(node)
        return node.outputs

    def ordered(self, order: str, x: Any, y: Any) -> Value:
        """`x <= y` for the order "Less", `x >= y` for "Greater"."""
        if self.opset >= 12:
            return self.node(f"{order}OrEqual", (x, y))[0]
        if all(not is_float(operand.dtype) for operand in (x, y) if isinstance(operand, Value)):
            return ~self.node(order, (y, x))[0]
        return self.node(order, (x, y))[0] | self.Equal(x, y)  # false for NaN, as it must be

    def _typed(self, op_type: str, schema: Schema, inputs: Sequence[Any]) -> list[Value | None]:
        bound: dict[str, DType] = {}
        for index, value in enumerate(inputs):
            if isinstance(value, Value):
                dtype = bound.setdefault(schema.input_parameter(index), value.dtype)
                if dtype != value.dtype and not schema.mixed_types:
                    raise UnsupportedError(f"{op_type} cannot mix {dtype} and {value.dtype}")
        values: list[Value | None] = []
        for index, value in enumerate(inputs):
            if value is not None and not isinstance(value, Value):
                parameter = schema.input_parameter(index)
                allowed = schema.allowed[parameter]
                if op_type == "Pow" and bound:  # an exponent of the base's type is what every runtime takes
                    bound.setdefault(parameter, next(iter(bound.values())))
                if allowed == (INT32, INT64):  # an index
                    bound.setdefault(parameter, INT64)
                value = self.constant(value, allowed[0] if len(allowed) == 1 else bound.get(parameter))
            values.append(value)
        return values

    def _make(self, node: Node, schema: Schema, count: int) -> list[Value]:
        present = [(schema.input_parameter(i), value) for i, value in enumerate(node.inputs) if value is not None]
        # Inference refuses a type that the schema lacks, so those nodes go straight to the casts.
        if all(value.is_sequence or value.dtype in schema.allowed[parameter] for parameter, value in present):
            results = infer(node, schema, count, self.opset, self.symbols)
            if count == 1 and (cheaper := simplify(node, results[0][1], self)) is not None:
                return [cheaper]
            if folded := self.fold(node, results):
                return folded
        stand_ins = {}
        for parameter, value in present:
            if value.is_sequence:
                continue
            dtype = type_to_compute_in(self.abilities.kernels, node.op_type, parameter, value.dtype, self.opset)
            if dtype is None:
                return self._spelled_out(node, count, value.dtype)
            if dtype != value.dtype:
                stand_ins[parameter] = (value.dtype, dtype)
        if rounds_an_attribute(node):
            return self._spelled_out(node, count, FLOAT64)
        return self._cast_around(node, schema, count, stand_ins) if stand_ins else self._emit(node, results)

    def _spelled_out(self, node: Node, count: int, dtype: DType) -> list[Value]:
        """Emit other nodes in place of one that no kernel computes to all the digits of its type."""
        from fluid_onnx.graph import wide  # it builds on the layers above this one, and few models need it

        form = wide.form_for(node.op_type, dtype)
        if form is None:
            runtime = self.abilities.kernels.runtime
            raise UnsupportedError(f"{runtime} cannot compute {node.op_type} in {dtype}, and no exact form is known")
        return wide.apply(form, node, count)

    def _emit(self, node: Node, results: list[Result]) -> list[Value]:
        return self.append(node, results)

    def _cast_around(
        self, node: Node, schema: Schema, count: int, stand_ins: dict[str, tuple[DType, DType]]
    ) -> list[Value]:
        inputs = [
            self.Cast(value, to=stand_ins[parameter][1])
            if value is not None and (parameter := schema.input_parameter(index)) in stand_ins
            else value
            for index, value in enumerate(node.inputs)
        ]
        return [
            self.Cast(value, to=stand_ins[parameter][0])
            if (parameter := schema.output_parameter(index)) in stand_ins
            else value
            for index, value in enumerate(self.node(node.op_type, inputs, count, **node.attrs))
        ]

    def fold(self, node: Node, results: list[Result]) -> list[Value] | None:
        """The node's results as constants, if its inputs are constant and the file would not swell."""
        sources = [value for value in node.inputs if value is not None]
        if not sources or not all(source.is_const for source in sources):
            return None
        fold = folding.fold_for(node.op_type, node.attrs, len(results))
        if fold is None:
            return None
        attrs = dict(node.attrs, num_outputs=len(results)) if node.op_type == "Split" else node.attrs

        def compute(*arrays: np.ndarray) -> list[np.ndarray]:
            loaded = iter(arrays)
            with np.errstate(all="ignore"):
                found = fold(*(None if value is None else next(loaded) for value in node.inputs), **attrs)
            return found if isinstance(found, list) else [found]

        sizes = [Value(self, dtype, shape).size for dtype, shape, _ in results]
        limit = max(FOLDED_BYTES, sum(source.nbytes for source in sources))
        if None in sizes:  # the data decides the shape
            check_operands(node)
            arrays = [source.load() for source in sources]
            if limit > FOLDED_BYTES or (node.op_type == "Range" and folding.range_length(*arrays) > limit // 8):
                return None
            return [self.constant(array, result[0]) for array, result in zip(compute(*arrays), results, strict=True)]
        if node.op_type in RESHAPES and isinstance(stored := sources[0].data, StoredTensor) and sizes[0]:
            value = self.stored(replace(stored, shape=tuple(int(dim) for dim in results[0][1] or ())))
            value.hint = sources[0].name or sources[0].hint
            return [value]
        total = sum(math.prod((size or 0, result[0].itemsize)) for size, result in zip(sizes, results, strict=True))
        if total > limit or limit > FOLDED_IN_MEMORY:
            return None
        check_operands(node)
        values = []
        for index, (dtype, shape, _) in enumerate(results):
            value = self.computed(_one_of(compute, index), sources, dtype, shape or ())
            if isinstance(value.data, Deferred) and len(results) == 1:
                node.origins = self.origins
                value.data = replace(value.data, node=node)
            values.append(value)
        return values


def node_key(op_type: str, inputs: Sequence[Value | None], outputs: int, attrs: dict[str, Any]) -> Hashable:
    """Equal for nodes that compute the same."""
    return (op_type, outputs, *inputs, *((name, _hashable(attr)) for name, attr in attrs.items()))


def _one_of(compute: Callable[..., list[np.ndarray]], index: int) -> Callable[..., np.ndarray]:
    return lambda *arrays: compute(*arrays)[index]


def _hashable(attr: Any) -> Hashable:
    if isinstance(attr, np.ndarray):
        return attr.dtype, attr.shape, attr.tobytes()
    return tuple(attr) if isinstance(attr, list) else attr
