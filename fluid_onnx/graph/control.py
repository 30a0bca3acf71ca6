"""Branches and loops, from Python functions that emit their bodies."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.element_types import BOOL, INT64
from fluid_onnx.graph.opsets import OpsetBuilder
from fluid_onnx.graph.values import Dim, Graph, Node, Shape, Size, Value


class Step(NamedTuple):
    """What one pass through a loop's body gives."""

    carried: Sequence[Value]
    scanned: Sequence[Value] = ()  # each is stacked, over all passes, along a new first axis
    proceed: Value | None = None


class ControlBuilder(OpsetBuilder):
    @contextmanager
    def subgraph(self, resumed: Graph | None = None) -> Iterator[Graph]:
        """Emit into a new graph inside the current one, or into one that was begun earlier."""
        outer, origins = self.graph, self.origins
        self.graph = resumed or Graph(outer)
        try:
            yield self.graph
        finally:
            self.graph, self.origins = outer, origins

    def branch(
        self, condition: Value, then: Callable[[], Sequence[Value]], otherwise: Callable[[], Sequence[Value]]
    ) -> list[Value]:
        """Emit an If. Each function emits one arm and returns its results."""
        if condition.is_const:
            return list(then() if condition.number() else otherwise())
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
            self.append(node, [(a.dtype, self.common_shape(a.shape, b.shape), a.is_sequence) for a, b in differing])
        )
        return [a if a is b else next(merged) for a, b in pairs]

    def loop(
        self,
        body: Callable[[Value, list[Value]], Step],
        carried: Sequence[Value],
        *,
        count: Size | None = None,
        condition: Value | None = None,
        shapes: Sequence[Shape | None] | None = None,
    ) -> list[Value]:
        """Emit a Loop; return the last carried values, then the scanned ones.

        `body(index, carried)` may be called several times: sizes are taken to stay as they were at the start,
        and the body is emitted again without each size that it turns out to change. A caller who knows which
        change gives `shapes`, with a new symbol for each of those.
        """
        shapes = [value.shape for value in carried] if shapes is None else list(shapes)
        loose = {dim for shape in shapes for dim in shape or () if isinstance(dim, str)}
        loose -= {dim for value in carried for dim in value.shape or ()}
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
            widened = [self.common_shape(s, after.shape, loose) for s, after in zip(shapes, step.carried, strict=True)]
            if widened == shapes:
                break
            shapes = widened
        limit = None if count is None else self.scalar(count, INT64)
        start = self.scalar(True if condition is None else condition, BOOL)
        runs_to_count = limit is not None and limit.sizes and condition is None and step.proceed is None
        passes = self._passes(limit) if runs_to_count and limit is not None else self.symbols.counted()
        finals = [
            (value.dtype, self._renamed(shape, loose), value.is_sequence)
            for value, shape in zip(carried, shapes, strict=True)
        ]
        stacks = [(value.dtype, self._stacked_shape(passes, value.shape), False) for value in step.scanned]
        results = self.append(Node("Loop", [limit, start, *carried], {"body": graph}), finals + stacks)
        scanned = zip(results[len(finals) :], step.scanned, strict=True)
        return results[: len(finals)] + [self._with_true_sizes(stack, value.shape) for stack, value in scanned]

    def visible_sizes(self) -> dict[Dim, tuple[Value, int]]:
        """For each size of a tensor that the current graph can read, one such tensor and its axis."""
        found: dict[Dim, tuple[Value, int]] = {}
        graph: Graph | None = self.graph
        while graph:
            for value in (*(value for node in reversed(graph.nodes) for value in node.outputs), *graph.inputs):
                if not value.is_sequence:
                    found.update((dim, (value, axis)) for axis, dim in enumerate(value.shape or ()))
            graph = graph.parent
        return found

    def _stacked_shape(self, passes: Dim, shape: Shape | None) -> Shape | None:
        return (
            shape if shape is None else (passes, *(d if isinstance(d, int) else self.symbols.counted() for d in shape))
        )

    def _with_true_sizes(self, stack: Value, shape: Shape | None) -> Value:
        """After no pass at all, a runtime gives 0 for each dynamic size of a scanned value."""
        if shape is None or stack.dims[1:] == shape:
            return stack
        visible = self.visible_sizes()
        sources = [visible.get(dim, (stack, axis)) for axis, dim in enumerate(shape, 1)]
        return self.reshape(stack, [self.dim(*source) for source in [(stack, 0), *sources]])

    def _passes(self, limit: Value) -> int | str:
        size = (limit.sizes or ())[0]
        return (size.symbol or self.symbols.counted()) if isinstance(size, Value) else max(size, 0)

    def _renamed(self, shape: Shape | None, local: set[str]) -> Shape | None:
        """A symbol that stands for a size within one pass means nothing outside the loop."""
        return None if shape is None else tuple(self.symbols.counted() if dim in local else dim for dim in shape)

    def common_shape(self, first: Shape | None, second: Shape | None, loose: set[str] | None = None) -> Shape | None:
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
