"""What to compare between a compressed model and float32: its answers, and the scores behind them.

Answers alone can hide a loss. On a few easy samples, a model that is nearly ruined still picks the same classes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fluid.read.configs.model_config import ModelConfig
from fluid_onnx.compress import measures, steadiness
from fluid_onnx.compress.measures import Yardstick
from fluid_onnx.graph.element_types import is_float
from fluid_onnx.graph.simplify import RESHAPES
from fluid_onnx.graph.values import Graph, Value
from fluid_onnx.running.matching import DETECTION_COLUMNS, SCORE, is_detections

SCORES = "the last layers"
SCORES_BOUND = 0.1
MADE_UP_BOUND = SCORES_BOUND / 2  # Real inputs may lose more than the few that the layers were chosen on.
_SCORES_PER_ANSWERS = SCORES_BOUND / measures.ANSWERS_BOUND  # A looser bound on the answers loosens this one alike.
_LEAST_BOX_SHARE = 0.5  # of the highest score. The threshold drops to this where the model is sure of nothing


class Criterion(NamedTuple):
    name: str
    value: Value
    measure: Yardstick
    bound: float


class Watchlist:
    """The tensors of one graph that tell what compression has cost."""

    def __init__(self, graph: Graph, outputs: Mapping[str, Value], *, has_real_inputs: bool) -> None:
        """Answers to made-up inputs are near-ties at best, so those are judged by numbers alone."""
        self._graph, self._has_real_inputs = graph, has_real_inputs
        self._after_a_choice = steadiness.following_choices(graph)
        random = steadiness.following_random_numbers(graph)
        unsteady = random | self._after_a_choice
        self.outputs = {
            name: value
            for name, value in outputs.items()
            if value not in random and not value.is_sequence
            if has_real_inputs or (is_float(value.dtype) and value not in unsteady and not _squashing_of(value))
        }
        last_results = steadiness.last_results(graph, unsteady)
        self.scores = [value for value in last_results if value not in self.outputs.values()]

    def keep_to_shared_scores(self) -> None:
        """Those that two exports of a model share, whatever was folded: the inputs of a last softmax or sigmoid."""
        self.scores = [last.scores for last in map(_squashing_of, self.outputs.values()) if last]

    @property
    def values(self) -> list[Value]:
        return list(dict.fromkeys([*self.outputs.values(), *self.scores]))

    def criteria(
        self, runs: Sequence[Mapping[Value, np.ndarray]], config: ModelConfig, suppresses: bool, max_error: float | None
    ) -> list[Criterion]:
        """`runs` holds float32's results."""
        if not self._has_real_inputs:
            bound = MADE_UP_BOUND if max_error is None else max_error
            return [Criterion(SCORES, value, measures.NUMBERS, bound) for value in self.values]
        chosen = {name: self._measure(value, config) for name, value in self.outputs.items()}
        if boxes := [name for name, value in self.outputs.items() if suppresses and _holds_boxes(value, runs)]:
            threshold = box_threshold([run[self.outputs[name]] for run in runs for name in boxes], config)
            per_box = self._after_a_choice  # such as their counts, which change with any box at all
            chosen = {name: measure for name, measure in chosen.items() if self.outputs[name] not in per_box}
            chosen |= dict.fromkeys(boxes, measures.of_boxes(threshold))
        of_outputs = [
            Criterion(name, self.outputs[name], measure, measure.default_bound if max_error is None else max_error)
            for name, measure in chosen.items()
        ]
        bound = max(SCORES_BOUND, _SCORES_PER_ANSWERS * (max_error or 0))
        return [*of_outputs, *(Criterion(SCORES, value, measures.NUMBERS, bound) for value in self.scores)]

    def _measure(self, value: Value, config: ModelConfig) -> Yardstick:
        if not is_float(value.dtype):
            return measures.VALUES
        last, rank = _squashing_of(value), len(value.shape or ())
        is_softmax = last is not None and last.is_softmax
        reads_pictures = any(len(each.shape or ()) == 4 for each in self._graph.inputs)
        if rank == 3 and (config.task == "text recognition" or (is_softmax and reads_pictures)):
            return measures.CHARACTERS
        if rank == 4 and value.dims[1] == 1:
            return (
                measures.BOXES_OF_TEXT if last and not is_softmax and not _is_other_task(config) else measures.NUMBERS
            )
        if rank == 4 and (is_softmax or config.task == "segmentation"):
            return measures.PIXEL_CLASSES
        if rank in (2, 3) and value.dims[-1] != 1 and (is_softmax or config.task == "classification"):
            return measures.TOP_CLASSES
        return measures.NUMBERS


def _is_other_task(config: ModelConfig) -> bool:
    return config.task not in (None, "text detection")


class _Squashing(NamedTuple):
    scores: Value
    is_softmax: bool  # or else a sigmoid


def _squashing_of(value: Value) -> _Squashing | None:
    """What makes shares of 1 from scores, if this value holds such shares."""
    while node := value.made_by(*RESHAPES, "Identity", "Max", "Transpose"):
        value = node.input(0)
    if node := value.made_by("Sigmoid", "Softmax"):
        return _Squashing(node.input(0), node.op_type == "Softmax")
    quotient = value.made_by("Div")
    powers = quotient and quotient.input(0).made_by("Exp")
    if quotient and powers and quotient.input(1).made_by("ReduceSum"):  # a softmax that is spelt out
        shift = powers.input(0).made_by("Sub")
        return _Squashing((shift or powers).input(0), True)
    return None


def _holds_boxes(value: Value, runs: Sequence[Mapping[Value, np.ndarray]]) -> bool:
    return (value.shape or ())[1:] == (DETECTION_COLUMNS,) or any(is_detections(run[value]) for run in runs)


def box_threshold(results: Sequence[np.ndarray], config: ModelConfig) -> float:
    highest = max((float(rows[:, SCORE].max(initial=0)) for rows in results if is_detections(rows)), default=0)
    return min(config.threshold, _LEAST_BOX_SHARE * highest)
