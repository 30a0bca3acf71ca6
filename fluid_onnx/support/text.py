"""Wording shared by messages and summaries."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any


def printable(text: str) -> str:
    """Escape control characters, so that text from a model cannot drive a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


def byte_size(count: int) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def nearest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the known names most like `name`, or nothing."""
    import difflib

    matches = difflib.get_close_matches(name, sorted(known), n=3, cutoff=0.5)
    return f" Nearest names: {', '.join(matches)}." if matches else ""


def plain(value: Any) -> Any:
    """Data for strict JSON. What it has no form for, such as a path or an infinity, becomes text."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)
