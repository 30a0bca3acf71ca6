"""What reads each value of a graph, and how closely."""

from __future__ import annotations

from collections import Counter, defaultdict

from fluid_onnx.graph.element_types import is_float
from fluid_onnx.graph.inference import BROADCASTING, COMPARISONS
from fluid_onnx.graph.simplify import RESHAPES
from fluid_onnx.graph.values import Graph, Node, Value

# The last digit of an input can change these by a whole step.
_JUMPS = COMPARISONS | {"Ceil", "Floor", "Mod", "Round", "Sign"}
# These give whole numbers, or the like, exactly.
_EXACT = (
    BROADCASTING
    | {*RESHAPES, "Concat", "Expand", "Gather", "Slice", "Split", "Tile", "Transpose"}
    | {"Abs", "Cast", "Clip", "CumSum", "Neg", "ReduceMax", "ReduceMin", "ReduceSum", "Relu"}
)


class Usage:
    def __init__(self, graph: Graph) -> None:
        self.counts = Counter(graph.reads())  # kept true through `replace`
        self.readers: dict[Value | None, list[Node]] = defaultdict(list)
        self.exact: set[Value | None] = set()  # those whose last digit can show as a jump
        for node in reversed(list(graph.walk())):
            for value in node.inputs:
                self.readers[value].append(node)
            if _jumps(node) or (node.op_type in _EXACT and not self.exact.isdisjoint(node.outputs)):
                self.exact.update(node.inputs)

    def replace(self, pairs: list[tuple[Value, Value]]) -> list[Node]:
        """Move the uses of each old value to its new one. Return the nodes that this leaves dead, the last first."""
        dead = []
        for old, new in pairs:  # all of these first, so that no node dies which the new values need
            dead += self._count(new, self.counts[old])
        for old, _ in pairs:
            dead += self._count(old, -self.counts[old])
        return dead

    def _count(self, value: Value, change: int) -> list[Node]:
        """A node counts as a use of its inputs just while one of its results has a use."""
        dead = []
        pending = [(value, change)]
        while pending:
            value, change = pending.pop()
            was_live = self._is_live(value.node)
            self.counts[value] += change
            if value.node is None or self._is_live(value.node) == was_live:
                continue
            if was_live:
                dead.append(value.node)
            pending += [(source, -1 if was_live else 1) for source in value.node.inputs if source is not None]
        return dead

    def _is_live(self, node: Node | None) -> bool:
        return node is not None and any(self.counts[result] for result in node.outputs)


def _jumps(node: Node) -> bool:
    return node.op_type in _JUMPS or (node.op_type == "Cast" and not is_float(node.outputs[0].dtype))
