"""Outputs that are sets or labels, where a row's place or a score's last digits say nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fluid.program import Operator
from fluid_onnx.graph.element_types import is_float, is_integer
from fluid_onnx.running.error_measures import magnitude

DETECTION_COLUMNS = 6
CLASS, SCORE, BOX = 0, 1, slice(2, None)
_LEAST_OVERLAP = 0.5  # of the union, as in the usual measures of detectors
_SAME_PLACE = 0.01  # of the largest coordinate, for boxes without an area to overlap


@dataclass(frozen=True)
class Matches:
    """How many members of Paddle's set the export has too, how many it lacks, and how many others it has."""

    matched: int
    missing: int
    extra: int

    def __str__(self) -> str:
        return f"{self.matched} matched, {self.missing} missing, {self.extra} extra"


class PairedBoxes(NamedTuple):
    got: np.ndarray  # the rows that have a partner
    want: np.ndarray  # their partners, in the same order
    missing: int
    extra: int
    unexplained: int  # of the missing and extra rows, those that are not at a threshold

    @property
    def matches(self) -> Matches:
        return Matches(len(self.want), self.missing, self.extra)


def is_detections(array: np.ndarray) -> bool:
    return is_float(array.dtype) and array.shape[1:] == (DETECTION_COLUMNS,)


def score_thresholds(operators: Iterable[Operator]) -> list[float]:
    """The scores below which these operators drop a box."""
    names = ("score_threshold", "post_threshold")
    return [operator.attrs[name] for operator in operators for name in names if name in operator.attrs]


def rows_by_image(rows: np.ndarray, outputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """Split a batch's rows by the output that counts them, or that holds their offsets."""
    for counts in outputs.values():
        if is_integer(counts.dtype) and counts.ndim == 1 and counts.size and counts.min() >= 0:
            if counts.sum() == len(rows):
                return np.split(rows, np.cumsum(counts)[:-1])
            if counts[0] == 0 and counts[-1] == len(rows):
                return np.split(rows, counts[1:-1])
    return [rows]


def pair_boxes(
    got: Sequence[np.ndarray], want: Sequence[np.ndarray], thresholds: Sequence[float], margin: float
) -> PairedBoxes:
    """Pair each image's boxes by class and overlap. A score within `margin` of a threshold may fall on either side."""
    if len(got) != len(want):
        got, want = [np.concatenate(got)], [np.concatenate(want)]
    paired_got, paired_want, missing, extra, unexplained = [], [], 0, 0, 0
    for ours, theirs in zip(got, want, strict=True):
        pairs = partners(ours, theirs)
        paired_got.append(ours[list(pairs.values())])
        paired_want.append(theirs[list(pairs)])
        only_ours = np.delete(ours, list(pairs.values()), axis=0)
        only_theirs = np.delete(theirs, list(pairs), axis=0)
        missing += len(only_theirs)
        extra += len(only_ours)
        is_cut_off = len(ours) == len(theirs) > 1  # by a limit on their number, at the lowest score that was kept
        for lone, others in ((only_ours, theirs), (only_theirs, ours)):
            cuts = [*thresholds, others[:, SCORE].min()] if is_cut_off and pairs else thresholds
            unexplained += sum(not any(abs(score - cut) <= margin for cut in cuts) for score in lone[:, SCORE])
    return PairedBoxes(np.concatenate(paired_got), np.concatenate(paired_want), missing, extra, unexplained)


def match_members(got: Iterable[Iterable[Hashable]], want: Iterable[Iterable[Hashable]]) -> Matches:
    """Compare sets one with one, such as the top-k of each row."""
    ours, theirs = (
        Counter((number, member) for number, members in enumerate(sets) for member in members) for sets in (got, want)
    )
    return Matches((ours & theirs).total(), (theirs - ours).total(), (ours - theirs).total())


def beams(ids: np.ndarray, sources: np.ndarray, sentences: np.ndarray) -> list[list[bytes]]:
    """The candidates for each source, from the two levels of offsets that a beam search gives."""
    candidates = [ids[start:end].tobytes() for start, end in pairwise(sentences)]
    return [candidates[start:end] for start, end in pairwise(sources)]


def same_labels(got: np.ndarray, want: np.ndarray) -> np.ndarray | None:
    """For scores over classes: whether both sides pick the same one, in each row."""
    if want.shape[2:] == (1, 1) and got.shape == want.shape:
        got, want = got[:, :, 0, 0], want[:, :, 0, 0]
    if not (is_float(want.dtype) and want.ndim in (2, 3) and want.size and want.shape[-1] > 1):
        return None
    if got.shape != want.shape:
        return None
    ours, theirs = got.argmax(-1).ravel(), want.argmax(-1).ravel()
    if want.ndim == 2:
        return np.asarray(ours == theirs)
    # Most steps of a line of text are CTC's blank, which is the first class or the last. They would hide the rest.
    blank = max((0, want.shape[-1] - 1), key=lambda label: np.count_nonzero(theirs == label))
    return np.asarray(ours == theirs)[(ours != blank) | (theirs != blank)]


def partners(got: np.ndarray, want: np.ndarray) -> dict[int, int]:
    """For each row of `want` that has one, the nearest free row of `got`. The surest pairs are made first."""
    size = magnitude(want[:, BOX]) or 1
    candidates = []
    for row, detection in enumerate(want):
        with np.errstate(all="ignore"):
            distances = np.nan_to_num(np.abs(got - detection), nan=0, posinf=size)
            apart = distances[:, BOX].max(axis=1) / size
            is_near = (_overlaps(got[:, BOX], detection[BOX]) >= _LEAST_OVERLAP) | (apart <= _SAME_PLACE)
        others = np.flatnonzero(is_near & (got[:, CLASS] == detection[CLASS]))
        candidates += [(apart[other] + distances[other, SCORE], row, int(other)) for other in others]
    found: dict[int, int] = {}
    taken = set()
    for _, row, other in sorted(candidates):
        if row not in found and other not in taken:
            found[row] = other
            taken.add(other)
    return found


def _overlaps(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Intersection over union, for corners given as left, top, right, bottom."""
    sides = np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])
    shared = sides.clip(0).prod(axis=1)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) + (box[2:] - box[:2]).prod()
    return np.asarray(shared / (areas - shared))
