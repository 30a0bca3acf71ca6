"""Applies rules to every node of a graph, in order, in time proportional to its size."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from fluid_onnx.errors import InternalError
from fluid_onnx.graph.builder import RANDOM, node_key
from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.simplify import simplify
from fluid_onnx.graph.values import Graph, Node, Value
from fluid_onnx.graph.verifier import check_alike
from fluid_onnx.passes.prune import prune
from fluid_onnx.passes.usage import Usage

# A rule looks back from a node. It may emit nodes, and return what equals the node's result, or each of its results.
Rule = Callable[[Node, "Rewriter"], "Value | list[Value] | None"]
Rules = Sequence[tuple[Sequence[str], Rule]]  # each with the types of node that it is tried on

MOST_ORIGINS = 256  # or a node that takes in a long chain, step by step, would copy an ever longer list


def rewrite(graph: Graph, builder: ControlBuilder, rules: Rules, rounds: int = 1) -> None:
    """Sweep the graph until nothing changes, at most `rounds` times. It must have no dead nodes, and is left so."""
    for _ in range(rounds):
        has_changed = Rewriter(graph, builder, rules).sweep()
        prune(graph)
        if not has_changed:
            return


class Rewriter:
    """One sweep. Besides applying the rules, it folds constants and shares nodes that have become equal."""

    def __init__(self, graph: Graph, builder: ControlBuilder, rules: Rules) -> None:
        self.builder = builder
        self._graph = graph
        self._usage = Usage(graph)
        self._replaced: dict[Value, Value] = {}
        self._homes: dict[Node, Graph] = {}  # of the nodes that the sweep has passed
        self._rules: dict[str, list[Rule]] = defaultdict(list)
        for op_types, rule in rules:
            for op_type in op_types:
                self._rules[op_type].append(rule)

    def sweep(self) -> bool:
        """Return whether anything changed."""
        self._sweep(self._graph)
        self.builder.graph = self._graph
        return bool(self._replaced)

    def uses(self, value: Value) -> int:
        return self._usage.counts[value]

    def readers(self, value: Value) -> list[Node]:
        """The nodes that read `value` when this sweep began."""
        return self._usage.readers[value]

    def read_by(self, value: Value) -> list[str]:
        return [node.op_type for node in self.readers(value)]

    def is_exact(self, value: Value) -> bool:
        """Whether `value` must keep its last digit, as in floor(x * 7 / 49)."""
        return value in self._usage.exact

    def own(self, value: Value) -> Node | None:
        """The node that makes `value`, if it is in this graph."""
        is_here = value.node is not None and self._homes.get(value.node) is self.builder.graph
        return value.node if is_here else None

    def sole(self, value: Value, *op_types: str) -> Node | None:
        """The node that makes `value`, if it is of one of these types, in this graph, and read by nothing else."""
        node = value.made_by(*op_types)
        if node is None or len(node.outputs) > 1 or self.uses(value) != 1:
            return None
        return self.own(value)

    def _sweep(self, graph: Graph) -> None:
        nodes = graph.nodes
        graph.nodes = []
        graph.made = {}
        for node in nodes:
            node.inputs = [value if value is None else self._replaced.get(value, value) for value in node.inputs]
            for subgraph in node.subgraphs():
                subgraph.parent = graph
                self._sweep(subgraph)
            self._visit(node, graph)
        graph.outputs = [self._replaced.get(value, value) for value in graph.outputs]

    def _visit(self, node: Node, graph: Graph) -> None:
        self.builder.graph = graph
        self.builder.origins = node.origins
        start = len(graph.nodes)
        better = None if node.domain else self._improved(node, graph)
        emitted = graph.nodes[start:]
        self._homes.update(dict.fromkeys(emitted, graph))
        if better is None:
            graph.nodes.append(node)
            self._homes[node] = graph
            return
        pairs = list(zip(node.outputs, better, strict=True))
        for old, new in pairs:
            self._replaced[old] = new
            _hand_over(old, new, is_new=new.node in emitted)
        _inherit_origins(emitted, self._usage.replace(pairs))

    def _improved(self, node: Node, graph: Graph) -> list[Value] | None:
        """Values that can stand for the node's results, if there are better ones."""
        key = node_key(node.op_type, node.inputs, len(node.outputs), node.attrs)
        if node.op_type not in RANDOM and (equal := graph.recall(key)):
            return list(equal)
        if folded := self.builder.fold(node, [(value.dtype, value.shape, False) for value in node.outputs]):
            return folded
        if len(node.outputs) == 1 and (simpler := simplify(node, node.outputs[0].shape, self.builder)) is not None:
            return [simpler]
        for rule in self._rules.get(node.op_type, ()):
            if (better := rule(node, self)) is not None:
                return _checked(rule, node, better if isinstance(better, list) else [better])
        graph.made[key] = node.outputs
        return None


def _checked(rule: Rule, node: Node, better: list[Value]) -> list[Value]:
    try:
        if len(better) != len(node.outputs):
            raise InternalError(f"{len(better)} values stand for {len(node.outputs)}")
        for old, new in zip(node.outputs, better, strict=True):
            check_alike(old, new)
    except InternalError as error:
        raise InternalError(f"after the rule {rule.__name__}, {error.fault}") from error
    return better


def _hand_over(old: Value, new: Value, *, is_new: bool) -> None:
    """A value that was just emitted takes on all that was known of the one that it replaces."""
    if is_new or new.name is None:
        new.name = old.name
    if is_new:
        new.shape = old.shape
        new.sizes = old.sizes
        new.symbol = old.symbol


def _inherit_origins(emitted: list[Node], absorbed: list[Node]) -> None:
    """New nodes do the work of the Paddle operators whose nodes they made needless."""
    earliest_first = (origin for node in reversed(absorbed) for origin in node.origins)
    origins = list(dict.fromkeys(earliest_first))[-MOST_ORIGINS:]
    for node in emitted:
        # A node is named after its first origin: let that be the one whose place it takes.
        alike = [gone for gone in absorbed if gone.op_type == node.op_type]
        first = alike[-1].origins[:1] if alike else ()
        node.origins = tuple(dict.fromkeys((*first, *origins)))
