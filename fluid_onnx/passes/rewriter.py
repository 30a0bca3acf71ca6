"""Applies rules to every node of a graph, in order, in time proportional to its size."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from fluid_onnx.graph.builder import RANDOM, node_key
from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.inference import BROADCASTING, COMPARISONS
from fluid_onnx.graph.simplify import RESHAPES, simplify
from fluid_onnx.graph.values import Graph, Node, Value

Rule = Callable[[Node, "Rewriter"], "Value | list[Value] | None"]

MOST_ORIGINS = 256  # or a node that takes in a long chain, step by step, would copy an ever longer list
# The last digit of an input can change these by a whole step.
_JUMPS = COMPARISONS | {"Ceil", "Floor", "Mod", "Round", "Sign"}
# These give whole numbers, or the like, exactly.
_EXACT = (
    BROADCASTING
    | {*RESHAPES, "Concat", "Expand", "Gather", "Slice", "Split", "Tile", "Transpose"}
    | {"Abs", "Cast", "Clip", "CumSum", "Neg", "ReduceMax", "ReduceMin", "ReduceSum", "Relu"}
)


class Rewriter:
    """A rule looks back from a node, and may emit nodes and return what equals the node's result, or results."""

    def __init__(self, builder: ControlBuilder, rules: Mapping[str, Sequence[Rule]]) -> None:
        self.builder = builder
        self._rules = rules
        self._uses = Counter[Value]()
        self._replaced: dict[Value, Value] = {}
        self._home: dict[Node, Graph] = {}
        self._readers: dict[Value | None, list[Node]] = {}
        self._absorbed: list[Node] = []
        self._exact: set[Value | None] = set()

    def run(self, graph: Graph) -> bool:
        """Return whether anything changed. The graph must have no dead nodes; it may have some afterwards."""
        self._uses, self._replaced = Counter(graph.reads()), {}
        self._readers = defaultdict(list)
        self._exact = set()
        for node in reversed(list(graph.walk())):
            for value in node.inputs:
                self._readers[value].append(node)
            jumps = node.op_type in _JUMPS or (node.op_type == "Cast" and node.outputs[0].dtype.kind != "f")
            if jumps or (node.op_type in _EXACT and not self._exact.isdisjoint(node.outputs)):
                self._exact.update(node.inputs)
        self._rewrite(graph)
        self.builder.graph = graph
        return bool(self._replaced)

    def uses(self, value: Value) -> int:
        return self._uses[value]

    def readers(self, value: Value) -> list[Node]:
        """The nodes that read `value` when this round began."""
        return self._readers[value]

    def read_by(self, value: Value) -> list[str]:
        return [node.op_type for node in self._readers[value]]

    def is_exact(self, value: Value) -> bool:
        """Whether `value` must keep its last digit, as in floor(x * 7 / 49)."""
        return value in self._exact

    def own(self, value: Value) -> Node | None:
        """The node that makes `value`, if it is in this graph."""
        return value.node if value.node and self._home.get(value.node) is self.builder.graph else None

    def sole(self, value: Value, *op_types: str) -> Node | None:
        """The node that makes `value`, if it is of one of these types, in this graph, and read by nothing else."""
        node = value.made_by(*op_types)
        return self.own(value) if node and self._uses[value] == 1 and len(node.outputs) == 1 else None

    def _rewrite(self, graph: Graph) -> None:
        nodes, graph.nodes, graph.made = graph.nodes, [], {}
        for node in nodes:
            node.inputs = [value if value is None else self._replaced.get(value, value) for value in node.inputs]
            for subgraph in node.subgraphs():
                subgraph.parent = graph
                self._rewrite(subgraph)
            self.builder.graph, self.builder.origins = graph, node.origins
            self._visit(node, graph)
        graph.outputs = [self._replaced.get(value, value) for value in graph.outputs]

    def _visit(self, node: Node, graph: Graph) -> None:
        start = len(graph.nodes)
        better = None if node.domain else self._improve(node, graph)
        emitted = graph.nodes[start:]
        self._home.update(dict.fromkeys(emitted, graph))
        if better is None:
            graph.nodes.append(node)
            self._home[node] = graph
            return
        self._absorbed = []
        for old, new in zip(node.outputs, better, strict=True):
            self._replaced[old] = new
            self._count(new, self._uses[old])
        for old, new in zip(node.outputs, better, strict=True):
            self._count(old, -self._uses[old])
            new.name = old.name if new.node in emitted or new.name is None else new.name
            if new.node in emitted:
                new.shape, new.sizes, new.symbol = old.shape, old.sizes, old.symbol
        origins = tuple(dict.fromkeys(origin for gone in reversed(self._absorbed) for origin in gone.origins))
        origins = origins[-MOST_ORIGINS:]
        for new_node in emitted:
            # A node is named after its first origin: let that be the one whose place it takes.
            same = [gone.origins[:1] for gone in self._absorbed if gone.op_type == new_node.op_type]
            new_node.origins = tuple(dict.fromkeys((*(same[-1] if same else ()), *origins)))

    def _improve(self, node: Node, graph: Graph) -> list[Value] | None:
        key = node_key(node.op_type, node.inputs, len(node.outputs), node.attrs)
        if node.op_type not in RANDOM and (same := graph.recall(key)):
            return list(same)
        if folded := self.builder.fold(node, [(value.dtype, value.shape, False) for value in node.outputs]):
            return folded
        if len(node.outputs) == 1 or node.subgraphs():
            better: Value | list[Value] | None = simplify(node, node.outputs[0].shape, self.builder)
            for rule in self._rules.get(node.op_type, ()):
                better = rule(node, self) if better is None else better
            if better is not None:
                return better if isinstance(better, list) else [better]
        graph.made[key] = node.outputs
        return None

    def _count(self, value: Value, change: int) -> None:
        """A node counts as a use of its inputs just while one of its results has a use."""
        pending = [(value, change)]
        while pending:
            value, change = pending.pop()
            node = value.node
            was_live = node is not None and any(self._uses[result] for result in node.outputs)
            self._uses[value] += change
            if node is not None and was_live != any(self._uses[result] for result in node.outputs):
                sources = [source for source in node.inputs if source is not None]
                pending += [(source, -1 if was_live else 1) for source in sources]
                self._absorbed += [node] if was_live else []
