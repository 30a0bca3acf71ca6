"""Is an operator right? Its nodes get Paddle's values for their inputs, and must give Paddle's result.

Rounding may differ in three ways, which are tried in turn: a little everywhere; in the order of equal keys or boxes;
or as much as the result moves when the nodes' inputs and weights move by rounding.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from fluid.program import Operator
from fluid.run.taps import Tap
from fluid.run.worker import WorkerError
from fluid_onnx.graph.element_types import is_float
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.backends import DEFAULT_BACKEND, Arrays
from fluid_onnx.running.error_measures import absolute_error, is_exact, magnitude, relative_error
from fluid_onnx.running.matching import BOX, SCORE, is_detections, pair_boxes, score_thresholds
from fluid_onnx.running.operator_traits import Trait
from fluid_onnx.running.pieces import Piece
from fluid_onnx.validation.checkpoints import Checkpoint
from fluid_onnx.validation.jitter import jittered_runs
from fluid_onnx.validation.rounding import Rounding, long_sum_error, rounding_of

_MOST_JITTERS = 40
_JITTER_MARGIN = 2  # Roundings can all go one way, as on a flat picture, and jitter does not.
# A value is near another within this many margins of rounding, or within this share of the largest value.
_NEARBY_MARGINS, _NEARBY_SHARE = 16, 0.01
_GENTLE = 1 / 16  # of the usual jitter
# Jittering stops once this many runs have not halved the values that are left to explain.
_PATIENCE = 4
_PATIENCE_WITH_CHOICES = 16  # A run tips a near-tie the other way only one time in two to four.


class Finding(Enum):
    RIGHT = auto()
    TIE = auto()  # right too: it chose otherwise among equals
    WRONG = auto()
    UNKNOWN = auto()  # the nodes do not run by themselves


class OwnError(NamedTuple):
    finding: Finding
    error: float | None  # relative
    is_of_a_long_sum: bool = False  # which it takes to explain it


class OperatorCheck:
    def __init__(
        self, runtime: Runtime, values: Mapping[Tap, np.ndarray], given: Arrays, inputs: Arrays, widens: bool
    ) -> None:
        """`given` holds Paddle's `values` by the file's names, and `inputs` the file's own.

        It `widens` a reduced export to float32, but for its weights. A fault shows in any precision, and rounding an
        operator's inputs would only hide it, or tip a tie.
        """
        self._widens = widens
        self._runtime, self._values, self._given = runtime, values, given
        self._feed = inputs | given

    def check(self, checkpoints: Sequence[Checkpoint]) -> dict[str, OwnError]:
        try:
            got = self._piece(checkpoints).run(self._runtime, self._feed)
        except WorkerError:
            if self._runtime.name != DEFAULT_BACKEND:
                raise
            if len(checkpoints) == 1:
                return {checkpoints[0].tensor: OwnError(Finding.UNKNOWN, None)}
            middle = len(checkpoints) // 2
            return self.check(checkpoints[:middle]) | self.check(checkpoints[middle:])
        found = {each.tensor: self._judge(each, got.pop(each.tensor)) for each in checkpoints}
        # An operator that chose otherwise did so in all its results.
        tied = {each.writer for each in checkpoints if found[each.tensor].finding is Finding.TIE}
        for each in checkpoints:
            if found[each.tensor].finding is Finding.WRONG and each.writer in tied and is_exact(self._values[each.tap]):
                found[each.tensor] = found[each.tensor]._replace(finding=Finding.TIE)
        return found

    def _piece(self, checkpoints: Sequence[Checkpoint]) -> Piece:
        file = checkpoints[0].ports.file
        piece = Piece.cut(file, [checkpoint.tensor for checkpoint in checkpoints], self._given, self._runtime)
        if file.precision and self._widens:
            piece.widen()
        return piece

    def _judge(self, checkpoint: Checkpoint, got: np.ndarray) -> OwnError:
        want = self._values[checkpoint.tap]
        got = comparable(checkpoint, got, want)
        if got.dtype != want.dtype:
            return OwnError(Finding.WRONG, math.inf)
        rounding = rounding_of(checkpoint, want)
        error = relative_error(got, want, 1 if Trait.SATURATES in checkpoint.traits else 0)
        if _is_close(checkpoint, got, want, rounding):
            return OwnError(Finding.RIGHT, error)
        if self._differs_in_order_only(checkpoint, got, rounding):
            return OwnError(Finding.TIE, error)
        of_sums = long_sum_error(checkpoint, self._values)
        is_of_a_long_sum = of_sums > rounding.arithmetic
        rounding = dataclasses.replace(rounding, arithmetic=max(rounding.arithmetic, of_sums))
        if _is_close(checkpoint, got, want, rounding):
            return OwnError(Finding.RIGHT, error, is_of_a_long_sum)
        if self._jitter_reaches_paddle(checkpoint, got, rounding):
            return OwnError(Finding.TIE if checkpoint.chooses else Finding.RIGHT, error, is_of_a_long_sum)
        return OwnError(Finding.WRONG, error)

    def _differs_in_order_only(self, checkpoint: Checkpoint, got: np.ndarray, rounding: Rounding) -> bool:
        want = self._values[checkpoint.tap]
        if Trait.SUPPRESSES in checkpoint.traits and is_detections(got) and is_detections(want):
            margin = rounding.margin(want[:, SCORE])
            pairs = pair_boxes([got], [want], score_thresholds(checkpoint.operators), margin)
            return not pairs.unexplained and _is_close(checkpoint, pairs.got, pairs.want, rounding)
        for operator, tap in checkpoint.operands(Trait.RANKS).items():
            keys = self._values.get(tap)
            if keys is not None and is_exact(want):
                margin = 0 if is_exact(keys) else rounding.margin(keys)
                return picks_equal_keys(operator, keys, got, want, margin)
        return False

    def _jitter_reaches_paddle(self, checkpoint: Checkpoint, got: np.ndarray, rounding: Rounding) -> bool:
        """Whether inputs that are a rounding away move the result as far as Paddle's is.

        For a result that moves in steps, that is not enough: each of Paddle's values must be reached.
        """
        want = self._values[checkpoint.tap]
        reach = _Reach(want, _margins(checkpoint, want, rounding), only_nearby=checkpoint.chooses)
        left = [reach.add(got)]
        is_stepped = checkpoint.chooses or Trait.QUANTISES in checkpoint.traits
        patience = _PATIENCE_WITH_CHOICES if is_stepped else _PATIENCE
        amounts = [rounding.arithmetic]
        if checkpoint.chooses and checkpoint.suspects[0].blocks:  # A long loop can carry the usual amount far away.
            amounts.append(_GENTLE * rounding.arithmetic)
        runs = jittered_runs(self._piece([checkpoint]), self._runtime, self._feed, amounts)
        try:
            for results in itertools.islice(runs, _MOST_JITTERS):
                moved = comparable(checkpoint, results[checkpoint.tensor], want)
                left.append(reach.add(moved))
                if not left[-1] or self._differs_in_order_only(checkpoint, moved, rounding):
                    return True
                if not is_stepped and _moves_as_far(got, moved, want):
                    return True
                if len(left) > patience and 2 * left[-1] > left[-1 - patience] > patience:
                    break
        except WorkerError:
            pass  # What it has reached so far is not enough.
        return False


def _moves_as_far(got: np.ndarray, moved: np.ndarray, want: np.ndarray) -> bool:
    """At its worst, and typically. The worst alone would let one value near a pole excuse a fault in all the others."""
    if is_exact(want) or not got.shape == moved.shape == want.shape:
        return False
    if not absolute_error(got, want) <= _JITTER_MARGIN * absolute_error(got, moved) < math.inf:
        return False
    finite = np.isfinite(want)
    error, movement = (np.median(np.abs(got[finite] - other[finite])) for other in (want, moved))
    return bool(error <= _JITTER_MARGIN * movement)


class _Reach:
    """Which of Paddle's values some result has been at or above, and some at or below."""

    def __init__(self, want: np.ndarray, margins: float | np.ndarray, *, only_nearby: bool = False) -> None:
        """Another choice gives quite other values, on both sides of Paddle's. So `only_nearby` ones count then."""
        self._want, self._margins = want, margins
        nearby = np.maximum(_NEARBY_MARGINS * margins, _NEARBY_SHARE * magnitude(want)) if only_nearby else None
        self._furthest = math.inf if nearby is None else nearby
        self._above = np.zeros(want.shape, bool)
        self._below = np.zeros(want.shape, bool)

    def add(self, got: np.ndarray) -> int:
        """Return the number of values that are still out of reach."""
        want = self._want
        if got.shape != want.shape:
            return max(want.size, 1) if not self._above.any() else self._left()
        if is_exact(want):  # A label between two others is not like either.
            self._above |= got == want
            self._below |= got == want
        else:
            both_nan = np.isnan(got) & np.isnan(want)
            is_same = both_nan | (got == want)
            with np.errstate(invalid="ignore", over="ignore"):
                excess = got - want
            is_nearby = np.abs(excess) <= self._furthest
            self._above |= is_same | (is_nearby & (excess >= -self._margins))
            self._below |= is_same | (is_nearby & (excess <= self._margins))
        return self._left()

    def _left(self) -> int:
        return int(np.count_nonzero(~(self._above & self._below)))


def comparable(checkpoint: Checkpoint, got: np.ndarray, want: np.ndarray) -> np.ndarray:
    """A result less the differences that mean nothing."""
    file = checkpoint.ports.file
    if got.size == want.size <= 1:  # Releases, and runtimes, disagree on the rank of a scalar and of nothing.
        got = got.reshape(want.shape)
    is_reduced = bool(file.precision) and is_float(got.dtype) and is_float(want.dtype)
    if is_reduced or file.declared_types.get(checkpoint.tensor, got.dtype) == want.dtype:
        got = got.astype(want.dtype, copy=False)
    if (limits := file.quantised_ranges.get(checkpoint.tensor)) and got.shape == want.shape:
        # A quantiser's range takes the place of the ReLU before it.
        is_clipped = (got < limits[0]) & (want <= limits[0]) | (got > limits[1]) & (want >= limits[1] * 0.99)
        got = np.where(is_clipped, want, got)
    return got


def picks_equal_keys(operator: Operator, keys: np.ndarray, got: np.ndarray, want: np.ndarray, margin: float) -> bool:
    """Whether the places that `got` names hold the same keys as those that `want` names."""
    axis = operator.attrs.get("axis", -1)
    if operator.attrs.get("flatten") or not keys.ndim:
        keys, axis = keys.ravel(), 0
    if got.shape != want.shape or not isinstance(axis, int) or not -keys.ndim <= axis < keys.ndim:
        return False
    axis %= keys.ndim
    rows = keys.size // max(keys.shape[axis], 1)
    if not rows or want.size % rows:
        return False
    shape = (*keys.shape[:axis], -1, *keys.shape[axis + 1 :])
    sides = [places.reshape(shape).astype(np.int64) for places in (got, want)]
    if any(places.min() < 0 or places.max() >= keys.shape[axis] for places in sides):
        return False
    ours_repeat, theirs_repeat = ((np.diff(np.sort(places, axis), axis=axis) == 0).any() for places in sides)
    ours, theirs = (np.take_along_axis(keys, places, axis) for places in sides)
    is_same = np.array_equal(ours, theirs) or (not is_exact(keys) and absolute_error(ours, theirs) <= margin)
    return is_same and (theirs_repeat or not ours_repeat)


def _margins(checkpoint: Checkpoint, want: np.ndarray, rounding: Rounding) -> float | np.ndarray:
    """Coordinates in pixels would hide any error in the scores beside them."""
    if is_exact(want):
        return 0
    if Trait.SUPPRESSES in checkpoint.traits and is_detections(want):
        return np.array([0, rounding.margin(want[:, SCORE]), *[rounding.margin(want[:, BOX])] * 4], want.dtype)
    return rounding.margin(want)


def _is_close(checkpoint: Checkpoint, got: np.ndarray, want: np.ndarray, rounding: Rounding) -> bool:
    if got.shape != want.shape:
        return False
    if is_exact(want):
        return np.array_equal(got, want)
    margins = _margins(checkpoint, want, rounding)
    if isinstance(margins, np.ndarray):
        return not _Reach(want, margins).add(got)
    return absolute_error(got, want) <= margins
