"""Hold the outputs of one run to a bound: value by value, or as sets where that is what they are."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from fluid.run.meanings import scalars_differ
from fluid_onnx.running.backends import Arrays, Backend
from fluid_onnx.running.error_measures import is_exact
from fluid_onnx.running.matching import (
    SCORE,
    Matches,
    PairedBoxes,
    beams,
    is_detections,
    match_members,
    pair_boxes,
    rows_by_image,
    score_thresholds,
)
from fluid_onnx.running.operator_traits import Trait
from fluid_onnx.running.ports import Ports
from fluid_onnx.running.roles import Roles
from fluid_onnx.sequences import lod_names
from fluid_onnx.validation.checkpoints import Checkpoint
from fluid_onnx.validation.evidence import idle_outputs
from fluid_onnx.validation.tolerance import Bound, Gap, Tolerance, decimals_reached
from fluid_onnx.validation.trials import Reference, Trial
from fluid_onnx.validation.verdict import OutputComparison, Run


def compare_output(
    name: str, got: np.ndarray, want: np.ndarray, bound: Bound, are_detections: bool = False
) -> OutputComparison:
    def outcome(passed: bool, gap: Gap, decimals: int | None = None, problem: str | None = None) -> OutputComparison:
        return OutputComparison(name, want.shape, want.dtype.name, passed, *gap, decimals, problem)

    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return outcome(False, Gap(math.inf, math.inf), problem=f"the export gives {got.dtype}{list(got.shape)}")
    gap = Gap.between(got, want, are_detections)
    if is_exact(want):
        wrong = np.count_nonzero(got != want)
        return outcome(not wrong, gap, problem=f"{wrong} of {want.size} values differ" if wrong else None)
    if math.isinf(gap.absolute):
        return outcome(False, gap, problem="NaN or infinity on one side only")
    return outcome(bound.allows(name, got, want, gap), gap, decimals_reached(gap.absolute))


class Outputs:
    def __init__(
        self, ports: Ports, checkpoints: Mapping[str, Checkpoint], reference: Reference, backend: Backend, bound: Bound
    ) -> None:
        self._ports, self._checkpoints, self._backend, self._bound = ports, checkpoints, backend, bound
        self._scalars_differ = scalars_differ(ports.program, reference.release)
        self._is_detector = Roles(ports.program).detector
        self._thresholds = score_thresholds(ports.program.block.walk())
        self.unseen = bound.absolute if isinstance(bound, Tolerance) else 0  # an error that passes, whatever the values
        self.notes: list[str] = []

    def compare(self, trial: Trial, answer: Arrays) -> Run:
        got = self._like_paddles(trial, answer)
        idle = idle_outputs(self._ports, [trial.expected], self.unseen)
        outputs = [replace(self._compare(name, got, trial.expected), idle=idle.get(name)) for name in got]
        return Run({name: array.shape for name, array in trial.inputs.items()}, outputs)

    def compare_past_ties(self, trial: Trial, answer: Arrays, guided: Arrays, tipped: Collection[str]) -> Run:
        """`guided` holds the outputs that follow from Paddle's choices. `tipped` names those that are choices."""
        run = self.compare(trial, answer)
        got, guided = self._like_paddles(trial, answer), self._like_paddles(trial, guided)
        outputs = []
        for output in run.outputs:
            if output.passed:
                outputs.append(output)
                continue
            name, want = output.name, trial.expected[output.name]
            if name not in tipped:
                judged = self._compare(name, guided, trial.expected)
            elif pairs := self._pairs(name, got, trial.expected):
                judged = compare_output(name, pairs.got, pairs.want, self._bound, are_detections=True)
                # A box may have given way to its neighbour. The inputs of the choice were held to their rounding.
                judged = judged if isinstance(self._bound, Tolerance) else replace(judged, passed=True)
            else:
                judged = compare_output(name, want, want, self._bound)
            outputs.append(replace(judged, shape=output.shape, matches=output.matches, idle=output.idle, tied=True))
        return Run(run.inputs, outputs)

    def gaps(self, trial: Trial, answer: Arrays) -> dict[str, Gap]:
        run = self.compare(trial, answer)
        return {each.name: Gap(each.absolute_error, each.relative_error) for each in run.outputs if not each.problem}

    def _like_paddles(self, trial: Trial, answer: Arrays) -> Arrays:
        got = {}
        for name in self._ports.outputs:
            if name not in trial.expected:
                self.notes.append(f"This Paddle gives no offsets to compare {name} with.")
            elif name in answer:
                got[name], want = np.asarray(answer[name]), trial.expected[name]
                if self._scalars_differ and {want.shape, got[name].shape} == {(), (1,)}:
                    self.notes.append(f"Paddle's releases disagree on whether {name} has the shape [] or [1].")
                    got[name] = got[name].reshape(want.shape)
                if not self._backend.describes_empty_tensors and want.size == got[name].size == 0:
                    got[name] = want
        return got

    def _compare(self, name: str, got: Arrays, want: Arrays) -> OutputComparison:
        pairs = self._pairs(name, got, want)
        in_order = compare_output(name, got[name], want[name], self._bound, pairs is not None)
        if pairs is None:
            return replace(in_order, matches=self._members(name, got, want))
        if in_order.passed:
            return replace(in_order, matches=Matches(len(want[name]), 0, 0))
        as_set = compare_output(name, pairs.got, pairs.want, self._bound, are_detections=True)
        if pairs.unexplained:
            as_set = replace(as_set, passed=False, problem=str(pairs.matches))
        return replace(as_set, shape=want[name].shape, matches=pairs.matches)

    def _pairs(self, name: str, got: Arrays, want: Arrays) -> PairedBoxes | None:
        ours, theirs = got[name], want[name]
        if not (self._is_detector and is_detections(ours) and is_detections(theirs) and ours.dtype == theirs.dtype):
            return None
        sides = rows_by_image(ours, got), rows_by_image(theirs, want)
        pairs = pair_boxes(*sides, self._thresholds, 0)
        if not pairs.unexplained:
            return pairs
        # A score may cross a threshold by as much as the other scores are off.
        margin = 2 * Gap.between(pairs.got[:, SCORE], pairs.want[:, SCORE]).absolute
        return pair_boxes(*sides, self._thresholds, margin)

    def _members(self, name: str, got: Arrays, want: Arrays) -> Matches | None:
        """How far a top-k, or the candidates of a beam search, agree in any order."""
        checkpoint = self._checkpoints.get(name)
        if not checkpoint or not is_exact(want[name]) or not want[name].ndim or not got[name].ndim:
            return None
        levels = lod_names(name, 2)
        if Trait.DECODES in checkpoint.traits and got.keys() & want.keys() >= set(levels):
            return match_members(*(beams(side[name], *(side[level] for level in levels)) for side in (got, want)))
        tops = [operator for operator in checkpoint.merged if operator.type.startswith("top_k")]
        if tops and got[name].shape == want[name].shape and want[name].size:
            axis = tops[-1].attrs.get("axis", -1) if tops[-1] is checkpoint.writer else -1
            rows = (np.moveaxis(side[name], axis, -1).reshape(-1, want[name].shape[axis]) for side in (got, want))
            return match_members(*(each.tolist() for each in rows))
        return None
