"""How the conversion of an operator starts again, and what a loop remembers from one attempt to the next."""

from __future__ import annotations

from dataclasses import dataclass

from fluid_onnx.graph.values import Value


class StartAgainError(Exception):
    """Not a fault. It passes out through the makers as it is, to the one that can make another attempt."""


@dataclass
class LoopMemory:
    """The maker of loops adds what it learns. It outlasts the attempts at any loop around this one."""

    is_draft: bool = False  # whether the attempt under way holds a draft of an inner loop


class OpenAxisError(StartAgainError):
    """A maker needs an axis that only the run decides, so it must be called for each that there is."""

    def __init__(self, axis: Value, rank: int) -> None:
        self.axis = axis
        self.rank = rank
