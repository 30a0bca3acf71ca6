"""What the readers of a tensor reveal about its rank.

Paddle squeezes a dynamic axis only if it turns out to be 1. Mostly a later operator takes just one of the ranks
that can result, so that Paddle stops on the others. The walk then starts again, with that squeeze settled.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from fluid.program import Operator
from fluid_onnx.graph.values import Graph, Shape, Value

Causes: TypeAlias = Mapping[Operator, frozenset[int]]  # for some squeezes, the ranks that they can have given


def jointly(first: Causes, second: Causes) -> Causes | None:
    """What follows where both hold, or None if they cannot."""
    both = {**first, **{squeeze: ranks & first.get(squeeze, ranks) for squeeze, ranks in second.items()}}
    return both if all(both.values()) else None


def either(alternatives: Iterable[Causes]) -> Causes:
    """What follows where one of these holds."""
    first, *others = alternatives
    shared = [squeeze for squeeze in first if all(squeeze in other for other in others)]
    return {squeeze: first[squeeze].union(*(other[squeeze] for other in others)) for squeeze in shared}


class Ranks:
    """One walk's findings. `settled` holds those of the walks before it."""

    def __init__(self, settled: Causes | None = None) -> None:
        self.settled = settled or {}
        self._homes: dict[Operator, Graph] = {}
        self._offered: dict[Operator, frozenset[int]] = {}
        self._left: dict[Operator, frozenset[int]] = {}
        self._causes: dict[tuple[Value, Shape], Causes] = {}

    def offer(self, squeeze: Operator, graph: Graph, result: Value, shapes: list[Shape]) -> None:
        """Note a squeeze whose result may have any of these shapes."""
        self._homes[squeeze] = graph
        self._offered[squeeze] = self._left[squeeze] = frozenset(map(len, shapes))
        self.record(result, {shape: {squeeze: frozenset([len(shape)])} for shape in shapes})

    def record(self, value: Value, possible: Mapping[Shape, Causes]) -> None:
        value.possible = tuple(possible)
        for shape, causes in possible.items():
            earlier = self._causes.get((value, shape), {})  # equal operators share one result
            self._causes[value, shape] = jointly(earlier, causes) or causes

    def causes_of(self, value: Value, shape: Shape) -> Causes:
        return self._causes.get((value, shape), {})

    def narrow(self, needed: Causes, graph: Graph) -> None:
        """Note what an operator needs. One inside a branch or a loop may never run, and so proves nothing outside."""
        for squeeze, ranks in needed.items():
            if self._homes[squeeze] is graph:
                self._left[squeeze] &= ranks

    def findings(self) -> Causes:
        return {squeeze: left for squeeze, left in self._left.items() if left and left != self._offered[squeeze]}
