"""What the rewriters of both program formats take and give."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

START = -1


class Tap(NamedTuple):
    """The value of a variable just after the top-level operator with this index, or at the `START`."""

    variable: str
    after: int


@dataclass(frozen=True)
class Excerpt:
    """A few operators as a program of their own."""

    program: bytes
    inputs: dict[str, Tap]  # where each input's value is found in the whole program
    parameters: list[str]
