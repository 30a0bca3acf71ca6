"""Steps layers back to wider forms, the worst first, until the model is within its bounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from fluid_onnx.compress.criteria import Criterion
from fluid_onnx.compress.examiner import Examiner, Mark, Question
from fluid_onnx.compress.plans import Ladders, Scheme, WeightForm, bytes_in
from fluid_onnx.graph.values import Value
from fluid_onnx.support.progress import Progress

SAMPLES_FOR_RANKING = 4
_ANSWERS_WEIGHT = 0.1  # in a layer's harm. On a few samples they change by chance, where numbers change steadily
_LEAST_COST = 0.01  # of a step, as a share of the model's size or work


class _Step(NamedTuple):
    weight: Value
    to: WeightForm


@dataclass
class Guard:
    examiner: Examiner
    criteria: Sequence[Criterion]
    held_out: Sequence[Question]
    calibrating: Sequence[Question]
    blank: Scheme  # with every weight as it is
    ladders: Ladders
    shares_of_work: Mapping[Value, float]  # of the weights that can compute in integers
    settle: Callable[[Ladders], dict[Value, WeightForm]]  # the first form of each ladder that is worth having

    def spare_the_worst(self, count: int) -> list[Value]:
        """Those that do the most harm when they alone are compressed stay as they are."""
        forms = {weight: form for weight, form in self.settle(self.ladders).items() if form is not WeightForm.FLOATS}
        harms = self._harms([*forms.items()])
        worst = [weight for weight, _ in sorted(harms, key=lambda pair: -harms[pair])[:count]]
        self.ladders |= {weight: [WeightForm.FLOATS] for weight in worst}
        return worst

    def search(self) -> tuple[Scheme, list[Mark], list[Mark]]:
        """The scheme that passes after the fewest steps back, its marks, and the marks before any step."""
        scheme, at_first = self._try([])
        if passes(at_first):
            return scheme, at_first, at_first
        steps = self._ranked_steps()
        failing, passing, best = 0, len(steps), None
        with Progress("Stepping layers back", len(steps).bit_length()) as progress:
            while passing - failing > 1:
                middle = (failing + passing) // 2
                trial = self._try(steps[:middle])
                if passes(trial[1]):
                    passing, best = middle, trial
                else:
                    failing = middle
                progress.advance()
        return *(best or self._try(steps)), at_first

    def marks_of(self, scheme: Scheme) -> list[Mark]:
        """On the samples that were held out. But a scheme that fails on the others gets those marks."""
        marks = self.examiner.marks(scheme, self.criteria, self.held_out)
        if not passes(marks) or not self.calibrating:
            return marks
        other_marks = self.examiner.marks(scheme, self.criteria, self.calibrating)
        return marks if passes(other_marks) else other_marks

    def _try(self, steps: Sequence[_Step]) -> tuple[Scheme, list[Mark]]:
        ladders = dict(self.ladders)
        for weight, form in steps:
            ladders[weight] = ladders[weight][ladders[weight].index(form) :]
        scheme = replace(self.blank, forms=self.settle(ladders))
        return scheme, self.marks_of(scheme)

    def _ranked_steps(self) -> list[_Step]:
        """By the harm that each undoes, for what it costs."""
        first = self.settle(self.ladders)
        self.ladders = {weight: ladder[ladder.index(first[weight]) :] for weight, ladder in self.ladders.items()}
        is_rounded_to_half = self.blank.precision == "fp16"
        harms = self._harms(
            [
                (weight, form)
                for weight, ladder in self.ladders.items()
                for form in ladder[:-1]
                if form is not WeightForm.HALVES or is_rounded_to_half  # Beside 8 bits, the harm of 16 does not count.
            ]
        )
        total = sum(bytes_in(form, weight) for weight, form in first.items())
        worths = {}
        for weight, ladder in self.ladders.items():
            later = 0.0  # A step is worth as much as any that it opens the way to.
            for form, wider in reversed(list(pairwise(ladder))):
                growth = (bytes_in(wider, weight) - bytes_in(form, weight)) / total
                slowing = self.shares_of_work[weight] if form is WeightForm.INTEGERS else 0
                undone = harms.get((weight, form), 0) - harms.get((weight, wider), 0)
                later = worths[_Step(weight, wider)] = max(later, undone / (growth + slowing + _LEAST_COST))
        in_order = [_Step(weight, form) for weight, ladder in self.ladders.items() for form in ladder[1:]]
        return sorted(in_order, key=lambda step: -worths[step])

    def _harms(self, choices: Sequence[tuple[Value, WeightForm]]) -> dict[tuple[Value, WeightForm], float]:
        harms, questions = {}, self.calibrating or self.held_out
        few = questions[:: max(len(questions) // SAMPLES_FOR_RANKING, 1)][:SAMPLES_FOR_RANKING]
        with Progress("Ranking layers", len(choices)) as progress:
            for weight, form in choices:
                scheme = replace(self.blank, forms={weight: form})
                harms[weight, form] = math.fsum(map(_harm, self.examiner.marks(scheme, self.criteria, few)))
                progress.advance()
        return harms


def passes(marks: Sequence[Mark]) -> bool:
    return all(mark.error <= mark.criterion.bound for mark in marks)


def _harm(mark: Mark) -> float:
    """The harms of several layers add up, roughly."""
    error = min(mark.error, 1)
    return error**2 * (_ANSWERS_WEIGHT if mark.criterion.measure.is_of_answers else 1)
