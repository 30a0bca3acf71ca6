"""A line of progress for long jobs: on a terminal only, and only once they prove long."""

from __future__ import annotations

import sys
import time

QUIET_SECONDS = 1.0
REDRAW_SECONDS = 0.1
CLEAR_LINE = "\r\x1b[K"


class Progress:
    def __init__(self, label: str, total: int) -> None:
        self._label = label
        self._total = max(total, 1)
        self._done = 0
        self._shown = False
        self._due = time.monotonic() + QUIET_SECONDS if sys.stderr and sys.stderr.isatty() else float("inf")

    def advance(self, count: int = 1) -> None:
        self._done += count
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + REDRAW_SECONDS
            self._shown = True
            percent = min(100 * self._done // self._total, 100)
            print(f"{CLEAR_LINE}{self._label}: {percent}%", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._shown:
            print(CLEAR_LINE, end="", file=sys.stderr, flush=True)
