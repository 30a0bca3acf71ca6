"""What the rewriters of both program formats take and give."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

START = -1
BLOCK_START = ""  # in place of a variable, in a log: the moment at which the operator starts one of its blocks
# Where a log ends. Each pass copies it, and float32 can count no further.
LONGEST_LOG = 1 << 24


class Tap(NamedTuple):
    """The value of a variable just after the operator with this index, or at the `START`."""

    variable: str
    after: int


class LogEntry(NamedTuple):
    """One of the values that a tap inside a loop or a branch has taken."""

    tap: Tap
    values: np.ndarray  # flat and float32


def read_log(log: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """A log is one filler, then entries: a number, a count, and that many values. The last may be cut short."""
    start = 1
    while start + 2 <= len(log):
        number, count = map(int, log[start : start + 2])
        start += 2 + count
        if start <= len(log):
            yield number, log[start - count : start]


@dataclass(frozen=True)
class Excerpt:
    """A few operators as a program of their own."""

    program: bytes
    inputs: dict[str, Tap]  # where each input's value is found in the whole program
    parameters: list[str]
