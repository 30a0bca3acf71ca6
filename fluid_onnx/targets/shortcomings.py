"""The two things that a target says of a node: how to write it otherwise, or why it cannot be written."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.values import Graph, Node, Value
from fluid_onnx.passes.pipeline import Pass
from fluid_onnx.passes.rewriter import Rewriter, rewrite
from fluid_onnx.passes.stored_once import substitute
from fluid_onnx.targets.survey import Survey

Check = Callable[[Node, Survey], bool]
Lowering = Callable[[Node, ControlBuilder], "Value | list[Value]"]  # emits what equals the node's results


def always(node: Node, survey: Survey) -> bool:
    return True


@dataclass(frozen=True)
class Nodes:
    """Those of some types, or of any, that pass a check."""

    op_types: Collection[str] | None
    check: Check = always

    def within(self, survey: Survey) -> Iterator[Node]:
        return (node for node in survey.nodes_of(self.op_types) if self.check(node, survey))


@dataclass(frozen=True)
class Workaround:
    """What a runtime lacks or gets wrong, and the change of the graph that gets round it."""

    name: str
    nodes: Nodes
    mend: Callable[[Graph, ControlBuilder, list[Node]], object]  # given the nodes that were found

    @classmethod
    def lowering(cls, lower: Lowering, op_types: Collection[str], check: Check = always) -> Workaround:
        """Replaces each node by itself. It is named after the function."""

        def mend(graph: Graph, builder: ControlBuilder, found: list[Node]) -> None:
            chosen = set(found)

            def rule(node: Node, rewriter: Rewriter) -> Value | list[Value] | None:
                return lower(node, builder) if node in chosen else None

            rule.__name__ = lower.__name__
            rewrite(graph, builder, [(list(op_types), rule)])

        return cls(lower.__name__, Nodes(op_types, check), mend)

    @classmethod
    def insertion(cls, lower: Lowering, op_types: Collection[str], check: Check = always) -> Workaround:
        """As `lowering`, but nothing else in the graph is folded or simplified: for a target's last workarounds."""

        def mend(graph: Graph, builder: ControlBuilder, found: list[Node]) -> None:
            substitute(graph, _replace_within(graph, builder, set(found), lower))

        return cls(lower.__name__, Nodes(op_types, check), mend)

    def as_pass(self) -> Pass:
        return Pass(self.name, self._run)

    def _run(self, graph: Graph, builder: ControlBuilder) -> None:
        if found := list(self.nodes.within(Survey(graph, builder))):
            self.mend(graph, builder, found)


def _replace_within(graph: Graph, builder: ControlBuilder, chosen: set[Node], lower: Lowering) -> dict[Value, Value]:
    replaced: dict[Value, Value] = {}
    nodes, graph.nodes, graph.made = graph.nodes, [], {}
    for node in nodes:
        for subgraph in node.subgraphs():
            replaced |= _replace_within(subgraph, builder, chosen, lower)
        if node not in chosen:
            graph.nodes.append(node)
            continue
        builder.graph, builder.origins = graph, node.origins
        results = lower(node, builder)
        for old, new in zip(node.outputs, results if isinstance(results, list) else [results], strict=True):
            new.name, new.shape = old.name, old.shape
            replaced[old] = new
    builder.graph = graph
    return replaced


@dataclass(frozen=True)
class Limit:
    """What a runtime lacks or gets wrong, with no way round."""

    nodes: Nodes
    reason: str  # follows the runtime's name. {op} stands for the node's type
    yields_to_fixed_shapes: bool = False
