"""The 8-bit levels for a tensor, from what it was seen to hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fluid_onnx.compress.observing import Observation
from fluid_onnx.graph.element_types import FLOAT32, INT8, UINT8

_SHARES = np.geomspace(1, 0.25, 13)  # of the whole range, to try
_MOST_NUMBERS = 1 << 16  # to judge a range by
_MOST_BOOST = 64  # A channel that calibration left nearly silent may be loud later.
_HEADROOM = 2  # The range of one channel is less sure than that of them all.


class ActivationGrid(NamedTuple):
    step: np.ndarray
    zero: np.ndarray  # its type is that of the levels
    factors: np.ndarray | None = None  # Each channel is divided by its own before it is rounded.


def evening_factors(seen: Observation, reader_weights: Sequence[np.ndarray]) -> np.ndarray:
    """Factors up to 1 that even out the channels' ranges, so that the quiet ones get their share of the levels.

    A layer makes up for them in its weights, which are rounded too. `reader_weights` holds the size of those for each
    channel, and the unevenness is then split between the two.
    """
    shares = _shares(np.abs(seen.extremes).max(0))
    factors = shares * _HEADROOM
    if reader_weights:
        factors = np.sqrt(shares / np.max([_shares(sizes) for sizes in reader_weights], axis=0))
        factors = factors * np.sqrt(_HEADROOM) / factors.max()
    return np.asarray(np.minimum(factors, 1), FLOAT32)


def _shares(sizes: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(sizes / (sizes.max() or 1), 1 / _MOST_BOOST))


def best_grid(seen: Observation, factors: np.ndarray | None, *, is_symmetric: bool) -> ActivationGrid:
    """The range with the least squared error. The extremes count too, so a rare peak is not cut off lightly."""
    stride = seen.rows.size // _MOST_NUMBERS + 1
    numbers = np.concatenate([seen.rows[::stride], seen.extremes.min(0)[None], seen.extremes.max(0)[None]])
    numbers = numbers if factors is None else numbers / factors
    low, high = min(float(numbers.min()), 0), max(float(numbers.max()), 0)

    def spanning(lowest: float, highest: float) -> ActivationGrid:
        if is_symmetric:
            return ActivationGrid(_step(max(-lowest, highest) / 127), np.zeros((), INT8), factors)
        step = _step((highest - lowest) / 255)
        return ActivationGrid(step, np.array(round(-lowest / float(step)), UINT8), factors)

    def error(grid: ActivationGrid) -> float:
        limits, zero = np.iinfo(grid.zero.dtype), int(grid.zero)
        levels = numbers / grid.step
        misses = np.clip(np.rint(levels), limits.min - zero, limits.max - zero) - levels
        return float(np.square(misses).sum()) * float(grid.step) ** 2

    high = min((high * share for share in _SHARES), key=lambda highest: error(spanning(low, highest)))
    return min((spanning(low * share, high) for share in _SHARES), key=error)


def _step(size: float) -> np.ndarray:
    """A tensor of zeros can have any."""
    return np.array(size if size > np.finfo(FLOAT32).tiny else 1, FLOAT32)
