"""Branches and loops, from Python functions that emit their bodies."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.opsets import OpsetBuilder
from fluid_onnx.graph.values import BOOL, INT64, Graph, Node, Shape, Size, Value


class Step(NamedTuple):
    """What one pass through a loop's body gives."""

    carried: Sequence[Value]
    scanned: Sequence[Value] = ()  # each is stacked, over all passes, along a new first axis
    proceed: Value | None = None


class ControlBuilder(OpsetBuilder):
    @contextmanager
    def subgraph(self) -> Iterator[Graph]:
        outer, origins = self.graph, self.origins
        self.graph = Graph(outer)
        try:
            yield self.graph
        finally:
            self.graph, self.origins = outer, origins

    def branch(
        self, condition: Value, then: Callable[[], Sequence[Value]], otherwise: Callable[[], Sequence[Value]]
    ) -> list[Value]:
        """Emit an If. Each function emits one arm and returns its results."""
        if condition.is_const:
            return list(then() if condition.load().item() else otherwise())
        arms = []
        for emit in (then, otherwise):
            with self.subgraph() as arm:
                arm.outputs = list(emit())
            arms.append(arm)
        pairs = list(zip(arms[0].outputs, arms[1].outputs, strict=True))
        differing = [(a, b) for a, b in pairs if a is not b]
        if not differing:
            return arms[0].outputs
        for a, b in differing:
            if (a.dtype, a.is_sequence) != (b.dtype, b.is_sequence):
                raise UnsupportedError(f"one branch gives {a.dtype} where the other gives {b.dtype}")
        arms[0].outputs, arms[1].outputs = (list(side) for side in zip(*differing, strict=True))
        node = Node("If", [condition], {"then_branch": arms[0], "else_branch": arms[1]})
        merged = iter(
            self.append(node, [(a.dtype, self._common(a.shape, b.shape), a.is_sequence) for a, b in differing])
        )
        return [a if a is b else next(merged) for a, b in pairs]

    def loop(
        self,
        body: Callable[[Value, list[Value]], Step],
        carried: Sequence[Value],
        *,
        count: Size | None = None,
        condition: Value | None = None,
    ) -> list[Value]:
        """Emit a Loop; return the last carried values, then the scanned ones.

        `body(index, carried)` may be called several times: sizes are taken to stay as they were at the start,
        and the body is emitted again without each size that it turns out to change.
        """
        shapes = [value.shape for value in carried]
        loose: set[str] = set()
        while True:
            with self.subgraph() as graph:
                state = [
                    Value(self, v.dtype, s, is_sequence=v.is_sequence) for v, s in zip(carried, shapes, strict=True)
                ]
                graph.inputs = [Value(self, INT64, ()), Value(self, BOOL, ()), *state]
                step = body(graph.inputs[0], list(state))
                proceed = graph.inputs[1] if step.proceed is None else self.scalar(step.proceed, BOOL)
                graph.outputs = [proceed, *step.carried, *step.scanned]
            for before, after in zip(state, step.carried, strict=True):
                if before.dtype != after.dtype:
                    raise UnsupportedError(f"a loop variable changes from {before.dtype} to {after.dtype}")
            widened = [self._common(s, after.shape, loose) for s, after in zip(shapes, step.carried, strict=True)]
            if widened == shapes:
                break
            shapes = widened
        limit = None if count is None else self.scalar(count, INT64)
        start = self.scalar(True if condition is None else condition, BOOL)
        runs_to_count = limit is not None and limit.sizes and condition is None and step.proceed is None
        passes = self._passes(limit) if runs_to_count and limit is not None else self.symbols.counted()
        outer = {dim for node in self._visible_nodes() for value in node.outputs for dim in value.shape or ()}
        outer.update(dim for value in self._visible_inputs() for dim in value.shape or ())
        finals = [self._renamed(shape, loose) for shape in shapes]
        inner = {dim for value in step.scanned for dim in value.shape or () if isinstance(dim, str)} - outer
        stacks = [None if v.shape is None else self._renamed((passes, *v.shape), inner) for v in step.scanned]
        values = [*step.carried, *step.scanned]
        results = [(v.dtype, shape, v.is_sequence) for v, shape in zip(values, finals + stacks, strict=True)]
        return self.append(Node("Loop", [limit, start, *carried], {"body": graph}), results)

    def _passes(self, limit: Value) -> int | str:
        size = (limit.sizes or ())[0]
        return (size.symbol or self.symbols.counted()) if isinstance(size, Value) else max(size, 0)

    def _visible_nodes(self) -> Iterator[Node]:
        graph: Graph | None = self.graph
        while graph:
            yield from graph.nodes
            graph = graph.parent

    def _visible_inputs(self) -> Iterator[Value]:
        graph: Graph | None = self.graph
        while graph:
            yield from graph.inputs
            graph = graph.parent

    def _renamed(self, shape: Shape | None, local: set[str]) -> Shape | None:
        """A symbol that stands for a size within one pass means nothing outside the loop."""
        return None if shape is None else tuple(self.symbols.counted() if dim in local else dim for dim in shape)

    def _common(self, first: Shape | None, second: Shape | None, loose: set[str] | None = None) -> Shape | None:
        """The shape that covers both. Symbols in `loose` cover anything already, and new ones join them."""
        if first is None or second is None or len(first) != len(second):
            return None
        loose = set() if loose is None else loose
        dims = []
        for a, b in zip(first, second, strict=True):
            if a != b and a not in loose:
                a = self.symbols.counted()
                loose.add(a)
            dims.append(a)
        return tuple(dims)
