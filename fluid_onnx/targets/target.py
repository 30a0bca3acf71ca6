"""The record that describes a runtime."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fluid_onnx.graph.builder import Abilities
from fluid_onnx.graph.values import Model, Node
from fluid_onnx.passes.pipeline import STANDARD_PASSES, Pass, Purpose
from fluid_onnx.targets.narrow_forms import NarrowForms
from fluid_onnx.targets.shortcomings import Limit, Workaround
from fluid_onnx.targets.survey import Survey

Advice = Callable[[Model, Survey, Path], list[str]]  # sentences on the finished file


class Obstacle(NamedTuple):
    node: Node
    limit: Limit


@dataclass(frozen=True)
class Target:
    name: str
    title: str  # what messages call it
    opsets: range
    abilities: Abilities  # all that the builder and the makers are told of it
    backend: str  # what loads a file there, to validate it
    passes_after: Mapping[str, Sequence[Pass]] = field(default_factory=dict)  # by the standard pass that they follow
    workarounds: Sequence[Workaround] = ()  # in order, after those passes
    tunings: Sequence[Workaround] = ()  # likewise, after those. A file is right without them, but slow
    # After compression too. They add nodes that do nothing, which any later pass would remove.
    last_workarounds: Sequence[Workaround] = ()
    limits: Sequence[Limit] = ()  # a graph that still meets one is refused
    narrow_forms: NarrowForms = field(default_factory=NarrowForms)
    # By the flags, such as "--int4" or "--int8 --calibration": why the file that it gives would not be right there.
    refused_compression: Mapping[str, str] = field(default_factory=dict)
    advice: Advice | None = None

    def pipeline(self, purposes: Collection[Purpose] = tuple(Purpose)) -> list[Pass]:
        """The standard passes and its own, less those that serve none of these purposes."""
        passes = []
        for standard in STANDARD_PASSES:
            passes += [standard, *self.passes_after.get(standard.name, ())]
        passes += [workaround.as_pass() for workaround in (*self.workarounds, *self.tunings)]
        return [step for step in passes if step.purpose in purposes]

    def last_passes(self) -> list[Pass]:
        return [workaround.as_pass() for workaround in self.last_workarounds]

    def obstacles(self, survey: Survey) -> list[Obstacle]:
        """In the order of the graph, each node with the first limit that it meets."""
        met: dict[Node, Limit] = {}
        for limit in self.limits:
            for node in limit.nodes.within(survey):
                met.setdefault(node, limit)
        return [Obstacle(node, met[node]) for node in survey.nodes_of(None) if node in met]

    def takes_as_it_is(self, survey: Survey) -> bool:
        """Whether a graph that was written for another target is right here."""
        shortcomings: list[Workaround | Limit] = [*self.workarounds, *self.last_workarounds, *self.limits]
        return not any(next(each.nodes.within(survey), None) for each in shortcomings)
