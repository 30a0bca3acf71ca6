"""Feed sequences to an exported model, and split its results. This needs only NumPy. See docs/sequences.md."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

__all__ = ["pack", "unpack"]


def lod_names(name: str, levels: int) -> list[str]:
    return [f"{name}.lod"] if levels == 1 else [f"{name}.lod{level}" for level in range(levels)]


def pack(
    name: str,
    sequences: Sequence[Any],
    *,
    levels: int = 1,
    dtype: DTypeLike | None = None,
    row_shape: Sequence[int] | None = None,
) -> dict[str, np.ndarray]:
    """Return the feeds for the sequence input `name`: its rows end to end, and their offsets.

    `sequences` is a list of sequences, or with `levels=2` a list of such lists. Unless `row_shape` says otherwise, a
    row that is one number gets the shape [1], as Fluid's word ids have. Unless `dtype` says otherwise, arrays keep
    their type, and Python's numbers become int64 or float32.
    """
    if levels < 1:
        raise ValueError(f"levels must be at least 1, not {levels}")
    feeds, parts = {}, list(sequences)
    for level, lod_name in enumerate(lod_names(name, levels), 1):
        try:
            feeds[lod_name] = np.cumsum([0, *map(len, parts)], dtype=np.int64)
        except TypeError:
            raise ValueError(f"'{name}' must be a list of {'lists of ' * (levels - 1)}sequences, not numbers") from None
        if level < levels:
            parts = [inner for part in parts for inner in part]
    try:
        rows = _joined(parts, dtype)
        rows = rows.reshape(len(rows), *(rows.shape[1:] or [1] if row_shape is None else row_shape))
    except ValueError as error:
        raise ValueError(f"the rows of '{name}' must all have one shape. Is `levels` right? ({error})") from None
    return {name: rows, **feeds}


def _joined(sequences: list[Any], dtype: DTypeLike | None) -> np.ndarray:
    # An empty list has no type or row shape of its own, so it has no say.
    telling = [each for each in sequences if len(each)] or [each for each in sequences if np.ndim(each) > 1]
    rows = np.concatenate([np.asarray(each, dtype) for each in telling]) if telling else np.zeros(0, dtype or np.int64)
    if dtype is None and not any(isinstance(each, np.ndarray) for each in telling):
        return rows.astype({"f": np.float32, "i": np.int64}.get(rows.dtype.kind, rows.dtype))
    return rows


def unpack(name: str, results: Mapping[str, np.ndarray]) -> list[Any]:
    """Split the output `name` into a list of arrays, or nested lists of them. `results` maps names to outputs."""
    levels = 1 if f"{name}.lod" in results else sum(key in results for key in lod_names(name, len(results) + 2))
    if name not in results or not levels:
        problem = "is not a sequence" if name in results else "is not among the results"
        raise ValueError(f"'{name}' {problem}. They are: {', '.join(results)}")
    parts: Any = results[name]
    for lod_name in reversed(lod_names(name, levels)):
        parts = [parts[start:end] for start, end in pairwise(results[lod_name])]
    return list(parts)
