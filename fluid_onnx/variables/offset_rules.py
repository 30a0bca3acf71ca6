"""How sequence offsets pass through an operator that knows nothing of them. Each of Paddle's decides for itself."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto


class Copied(Enum):
    NEVER = auto()
    IF_ROWS_STAY = auto()  # if the result has as many rows as the input
    ALWAYS = auto()


@dataclass(frozen=True)
class OffsetRule:
    in_fluid: Copied
    later: Copied
    source: str = ""  # the slot that they are copied from, if it is not the main input

    def of(self, slot: str) -> OffsetRule:
        return replace(self, source=slot)


class Offsets:
    """The rules that `register` takes."""

    WITH_THE_ROWS = OffsetRule(Copied.IF_ROWS_STAY, Copied.IF_ROWS_STAY)
    ALWAYS = OffsetRule(Copied.ALWAYS, Copied.ALWAYS)
    NEVER = OffsetRule(Copied.NEVER, Copied.NEVER)
    ONLY_IN_FLUID = OffsetRule(Copied.IF_ROWS_STAY, Copied.NEVER)
    AFTER_FLUID = OffsetRule(Copied.NEVER, Copied.IF_ROWS_STAY)
    ALWAYS_AFTER_FLUID = OffsetRule(Copied.NEVER, Copied.ALWAYS)
