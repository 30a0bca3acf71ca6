"""Facts about a whole graph that a target's checks ask for. Each is worked out when it is first needed."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cached_property

from fluid_onnx.graph.builder import Builder
from fluid_onnx.graph.element_types import FLOAT16, FLOAT32, is_float, is_integer
from fluid_onnx.graph.inference import ARITHMETIC, LAYERS
from fluid_onnx.graph.values import Dim, Graph, Node, Value
from fluid_onnx.targets.magnitudes import MOVES, integers_beyond_float32, large_integers

_STEPS = ("Ceil", "Floor", "Mod", "Round")
_PASS_DIGITS_ON = {*ARITHMETIC, *MOVES, "Abs", "Cast", "Clip", "Neg", "Relu"}


class Survey:
    def __init__(self, graph: Graph, builder: Builder) -> None:
        self.graph = graph
        self.opset = builder.opset
        self._symbols = builder.symbols
        # An output that is a constant gets such a node as the file is written.
        copies = [Node("Identity", [value], {}, [value]) for value in graph.outputs if value.is_const]
        self._nodes = [*graph.walk(), *copies]
        self._by_type: dict[str, list[Node]] = defaultdict(list)
        for node in self._nodes:
            if not node.domain:
                self._by_type[node.op_type].append(node)

    def nodes_of(self, op_types: Collection[str] | None) -> list[Node]:
        if op_types is None:
            return self._nodes
        return [node for op_type in op_types for node in self._by_type.get(op_type, ())]

    def may_be_zero(self, size: Dim) -> bool:
        """Whether ordinary inputs can make it 0, as they can a count of detections."""
        return size == 0 or (isinstance(size, str) and self._symbols.is_counted(size))

    def may_be_empty(self, value: Value) -> bool:
        return any(map(self.may_be_zero, value.shape or ()))

    @cached_property
    def outputs(self) -> set[Value]:
        return set(self.graph.outputs)

    @cached_property
    def read(self) -> set[Value]:
        """All that a node reads or a graph returns."""
        return set(self.graph.reads())

    @cached_property
    def only_made_float32(self) -> set[Value]:
        """What a Cast to float32 reads, and nothing else does."""
        counts = Counter(self.graph.reads())
        counts.subtract(node.input(0) for node in self.nodes_of(["Cast"]) if node.outputs[0].dtype == FLOAT32)
        return {value for value, others in counts.items() if not others}

    @cached_property
    def steps_in_half(self) -> bool:
        """A network whose layers are in float16 does not count: there, a few more digits are mere rounding."""
        halves = [node for node in self._nodes if any(value.dtype == FLOAT16 for value in node.outputs)]
        return bool(halves) and not any(node.op_type in LAYERS for node in halves)

    @cached_property
    def large_integers(self) -> set[Value]:
        """Integer tensors that may hold any number, unlike sizes, indices and lengths."""
        return large_integers(self.graph)

    @cached_property
    def integers_beyond_float32(self) -> set[Value]:
        """Those, and others that float32 may not hold exactly."""
        return integers_beyond_float32(self.graph)

    @cached_property
    def made_whole(self) -> set[Value]:
        """Floats that become whole numbers, so that their last digit can move a result by 1."""
        casts = [node for node in self.nodes_of(["Cast"]) if is_integer(node.outputs[0].dtype)]
        pending = [node.input(0) for node in (*casts, *self.nodes_of(_STEPS))]
        found: set[Value] = set()
        while pending:
            value = pending.pop()
            if value in found or not is_float(value.dtype):
                continue
            found.add(value)
            if node := value.made_by(*_PASS_DIGITS_ON):
                pending += [source for source in node.inputs if source is not None]
        return found
