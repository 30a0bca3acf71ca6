"""A line of progress for long jobs: on a terminal only, and only once they prove long."""

from __future__ import annotations

import sys
import threading
import time

QUIET_SECONDS = 1.0
REDRAW_SECONDS = 0.2
CLEAR_LINE = "\r\x1b[K"

_running: list[Progress] = []  # Only the last is drawn.


class Progress:
    """Draws from a thread, since one step, such as a run of Paddle, can be most of the job."""

    def __init__(self, label: str, total: int = 0) -> None:
        """Without a `total`, it shows only the seconds that have passed."""
        self._label, self._total, self._done = label, total, 0
        self._ended = threading.Event()
        self._painter = threading.Thread(target=self._paint, daemon=True)

    def advance(self, count: int = 1) -> None:
        self._done += count

    def __enter__(self) -> Progress:
        _running.append(self)
        if sys.stderr and sys.stderr.isatty():
            self._painter.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        if self._painter.is_alive():
            self._painter.join()
        _running.remove(self)

    def _paint(self) -> None:
        start = time.monotonic()
        if self._ended.wait(QUIET_SECONDS):
            return
        while not self._ended.is_set():
            if _running[-1] is self:
                share = f"{min(100 * self._done // self._total, 100)}%, " if self._total else ""
                _draw(f"{self._label}: {share}{time.monotonic() - start:.0f} s")
            self._ended.wait(REDRAW_SECONDS)
        _draw("")


def _draw(text: str) -> None:
    print(CLEAR_LINE + text, end="", file=sys.stderr, flush=True)
