"""A network's scores as its answer, in NumPy. wrapping/decoders.py does the same with nodes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np


def top_k(scores: np.ndarray, count: int) -> list[np.ndarray]:
    """The classes, and their scores. Of equal scores the first class comes first."""
    ids = np.argsort(-scores, axis=1, kind="stable")[:, :count].astype(np.int64)
    return [ids, np.take_along_axis(scores, ids, 1)]


def mask(scores: np.ndarray, size: Sequence[int] | None = None) -> np.ndarray:
    """Each pixel's class, at the network's size or at this height and width."""
    classes = scores.argmax(1) if scores.ndim == 4 else scores
    if size:
        import cv2

        planes = classes.astype(np.int32)
        classes = np.stack([cv2.resize(each, (size[1], size[0]), interpolation=cv2.INTER_NEAREST) for each in planes])
    return classes.astype(np.int64)


def ctc(scores: np.ndarray) -> list[np.ndarray]:
    """Each line's classes, padded with the blank; their number; and their mean score."""
    best = scores.argmax(2)
    ids, means = np.zeros(best.shape, np.int64), np.zeros(len(best), scores.dtype)
    is_kept = (best != 0) & (np.diff(best, axis=1, prepend=0) != 0)
    for line, kept in enumerate(is_kept):
        ids[line, : kept.sum()] = best[line, kept]
        means[line] = scores[line, kept].max(1).mean() if kept.any() else 0
    return [ids, is_kept.sum(1, dtype=np.int64), means]


def text_of(ids: Sequence[int], characters: Sequence[str]) -> str:
    """The class after the dictionary's last is a space."""
    return "".join(characters[each - 1] if each <= len(characters) else " " for each in ids if each)
