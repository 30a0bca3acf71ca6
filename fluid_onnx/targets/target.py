"""The record that describes a runtime."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from fluid_onnx.graph.builder import Abilities
from fluid_onnx.passes.pipeline import STANDARD_PASSES, Pass, Purpose


@dataclass(frozen=True)
class Target:
    name: str
    opsets: range
    abilities: Abilities  # all that the builder and the makers are told of it
    backend: str  # what loads a file there, to validate it
    passes_after: Mapping[str, Sequence[Pass]] = field(default_factory=dict)  # by the standard pass that they follow
    # By "--fp16", "--int8" or "--int8 --calibration": why the file that it gives would not be right there.
    refused_compression: Mapping[str, str] = field(default_factory=dict)

    def pipeline(self, purposes: Collection[Purpose] = tuple(Purpose)) -> list[Pass]:
        """The standard passes and its own, less those that serve none of these purposes."""
        passes = []
        for standard in STANDARD_PASSES:
            passes += [standard, *self.passes_after.get(standard.name, ())]
        return [step for step in passes if step.purpose in purposes]
