"""How far a compressed model's answers are from float32's, in the terms that its user judges it by."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fluid_onnx.compress.text_regions import boxes_in
from fluid_onnx.running import answers
from fluid_onnx.running.matching import CLASS, SCORE, partners

ANSWERS_BOUND = 0.02
NUMBERS_BOUND = 0.05
_SURE_TEXT = 0.6  # the least score of a box of text, as in PaddleOCR
_SCORE_SLACK = 0.1  # A box that is still there, with a score this near, is the same box.


class Tally(NamedTuple):
    """Of one sample. Samples add up."""

    wrong: float
    total: float


@dataclass(frozen=True)
class Yardstick:
    wording: str  # follows the error, as in "2% of characters differ"
    tally: Callable[[np.ndarray, np.ndarray], Tally]  # given the compressed model's result, and float32's
    is_of_answers: bool = True  # or else of numbers, whose tallies are sums of squares

    @property
    def default_bound(self) -> float:
        return ANSWERS_BOUND if self.is_of_answers else NUMBERS_BOUND

    def error(self, tallies: Sequence[Tally]) -> float:
        wrong, total = (math.fsum(each) for each in zip(*tallies, strict=True))
        share = wrong / total if total else math.inf if wrong else 0
        return min(share, 1) if self.is_of_answers else math.sqrt(share)


def _numbers(got: np.ndarray, want: np.ndarray) -> Tally:
    """Infinities and NaNs agree only with their like."""
    finite = np.isfinite(want)
    if got.shape != want.shape or not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        return Tally(math.inf, 0)
    ours, theirs = got[finite].astype(np.float64), want[finite].astype(np.float64)
    if not np.isfinite(ours).all():
        return Tally(math.inf, 0)
    return Tally(float(np.square(ours - theirs).sum()), float(np.square(theirs).sum()))


def _values(got: np.ndarray, want: np.ndarray) -> Tally:
    count = max(got.size, want.size)
    return Tally(int(np.count_nonzero(got != want)) if got.shape == want.shape else count, count)


def _classes(got: np.ndarray, want: np.ndarray, axis: int) -> Tally:
    return _values(got.argmax(axis), want.argmax(axis))


def _characters(got: np.ndarray, want: np.ndarray) -> Tally:
    if got.shape != want.shape:
        return _values(got, want)
    ours, theirs = ([line[line > 0] for line in answers.ctc(scores)[0]] for scores in (got, want))
    return Tally(sum(map(edit_distance, ours, theirs)), sum(map(len, theirs)))


def edit_distance(first: np.ndarray, second: np.ndarray) -> int:
    places = np.arange(len(second) + 1)
    distances = places
    for length, item in enumerate(first, 1):
        without_insertion = np.minimum(distances[1:] + 1, distances[:-1] + (second != item))
        distances = np.minimum.accumulate(np.append(length, without_insertion) - places) + places
    return int(distances[-1])


def _boxes(got: np.ndarray, want: np.ndarray, threshold: float) -> Tally:
    """Those above the threshold that one side has and the other lacks."""
    got, want = (rows[rows[:, CLASS] >= 0] if rows.shape[1:] == (6,) else np.zeros((0, 6)) for rows in (got, want))
    got, want = (rows[~(rows[:, SCORE] < threshold - _SCORE_SLACK)] for rows in (got, want))
    pairs = partners(got, want)
    missing = np.delete(want, list(pairs), axis=0)
    extra = np.delete(got, list(pairs.values()), axis=0)
    lone = sum(np.count_nonzero(~(rows[:, SCORE] < threshold)) for rows in (missing, extra))
    return Tally(int(lone), int(np.count_nonzero(want[:, SCORE] >= threshold)))


def _boxes_of_text(got: np.ndarray, want: np.ndarray) -> Tally:
    if got.shape != want.shape:
        return _values(got, want)
    pages = [_boxes(boxes_in(ours[0]), boxes_in(theirs[0]), _SURE_TEXT) for ours, theirs in zip(got, want, strict=True)]
    return Tally(sum(page.wrong for page in pages), sum(page.total for page in pages))


def of_boxes(threshold: float) -> Yardstick:
    return Yardstick("of boxes are missing or new", partial(_boxes, threshold=threshold))


NUMBERS = Yardstick("relative error", _numbers, is_of_answers=False)
VALUES = Yardstick("of values differ", _values)
TOP_CLASSES = Yardstick("of top-1 classes differ", partial(_classes, axis=-1))
PIXEL_CLASSES = Yardstick("of pixels change their class", partial(_classes, axis=1))
CHARACTERS = Yardstick("of decoded characters differ", _characters)
BOXES_OF_TEXT = Yardstick("of text boxes are missing or new", _boxes_of_text)
