"""Whether rounding to int8 or int4 has only tipped some close calls among a model's probabilities.

A recogniser may then read a character one step later, and a detector move the edge of a word by a pixel. Single
probabilities are off by 1 there, although the text and the boxes are the same.
"""

from __future__ import annotations

import numpy as np

from fluid_onnx.running.error_measures import overall_error

PRECISIONS = ("int8", "int4")
_MOST_MOVED = 0.1  # of all the probability
# Twice what compression allows, since the scores are taken from their mean here, which makes them smaller.
_MOST_ERROR_IN_SCORES = 0.2
_LEAST_SHARE = 1e-20  # Smaller ones tell nothing of their scores: Paddle's softmax has a floor.


def are_all_that_differs(got: np.ndarray, want: np.ndarray) -> bool:
    moved = np.abs(got - want).sum(dtype=np.float64) / (want.sum(dtype=np.float64) or 1)
    axis = _axis_of_classes(want)
    if axis is None:
        return bool(moved <= _MOST_MOVED)
    # What one class loses another gains, and was counted twice.
    # Where most steps of a text are blank, little moves even if all characters change. The scores show that.
    error_in_scores = overall_error(_scores_behind(got, axis), _scores_behind(want, axis))
    return bool(moved / 2 <= _MOST_MOVED and error_in_scores <= _MOST_ERROR_IN_SCORES)


def _axis_of_classes(shares: np.ndarray) -> int | None:
    """The axis along which they add up to 1, as those of a softmax do."""
    for axis in reversed(range(shares.ndim)):
        if shares.shape[axis] > 1 and np.allclose(shares.sum(axis), 1, atol=1e-3):
            return axis
    return None


def _scores_behind(shares: np.ndarray, axis: int) -> np.ndarray:
    logarithms = np.log(np.maximum(shares, _LEAST_SHARE, dtype=np.float32))
    return np.asarray(logarithms - logarithms.mean(axis, keepdims=True))
