"""What to compare between a compressed model and float32: its answers, and the scores behind them.

Answers alone can hide a loss. On a few easy samples, a model that is nearly ruined still picks the same classes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fluid.read.configs.model_config import ModelConfig
from fluid_onnx.compress import measures
from fluid_onnx.compress.layer_weights import find_weights, is_around_network
from fluid_onnx.compress.measures import Yardstick
from fluid_onnx.graph.builder import RANDOM
from fluid_onnx.graph.element_types import FLOAT32, is_float, is_integer
from fluid_onnx.graph.simplify import RESHAPES
from fluid_onnx.graph.values import Graph, Node, Value
from fluid_onnx.running.matching import DETECTION_COLUMNS, SCORE, is_detections

SCORES = "the last layers"
SCORES_BOUND = 0.1
_SCORES_PER_ANSWERS = SCORES_BOUND / measures.ANSWERS_BOUND  # A looser bound on the answers loosens this one alike.
# After these, the least change can give quite other numbers, or the same ones in another order.
_CHOICES = frozenset({"ArgMax", "ArgMin", "Compress", "NonMaxSuppression", "NonZero", "TopK", "Unique"})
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
        random = _following(graph, RANDOM)
        unsteady = random | _following(graph, _CHOICES)
        self.outputs = {
            name: value
            for name, value in outputs.items()
            if value not in random and not value.is_sequence
            if has_real_inputs or (is_float(value.dtype) and value not in unsteady and not _squashing_of(value))
        }
        self.scores = [value for value in _last_results(graph, unsteady) if value not in self.outputs.values()]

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
            bound = SCORES_BOUND if max_error is None else max_error
            return [Criterion(SCORES, value, measures.NUMBERS, bound) for value in self.values]
        chosen = {name: self._measure(value, config) for name, value in self.outputs.items()}
        if boxes := [name for name, value in self.outputs.items() if suppresses and _holds_boxes(value, runs)]:
            threshold = _threshold([run[self.outputs[name]] for run in runs for name in boxes], config)
            per_box = _following(self._graph, _CHOICES)  # such as their counts, which change with any box at all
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


def _threshold(results: Sequence[np.ndarray], config: ModelConfig) -> float:
    highest = max((float(rows[:, SCORE].max(initial=0)) for rows in results if is_detections(rows)), default=0)
    return min(config.threshold, _LEAST_BOX_SHARE * highest)


def _reads(node: Node) -> set[Value | None]:
    return {*node.inputs, *(value for subgraph in node.subgraphs() for value in subgraph.reads())}


def _within(node: Node) -> list[Node]:
    return [node, *(inner for subgraph in node.subgraphs() for inner in subgraph.walk())]


def _following(graph: Graph, op_types: frozenset[str]) -> set[Value]:
    """The values that depend on a node of these types which works on floats."""

    def is_one(node: Node) -> bool:
        if node.op_type not in op_types or is_around_network(node):
            return False
        return node.op_type in RANDOM or not is_integer(node.input(0).dtype)

    found: set[Value] = set()
    for node in graph.nodes:
        if not found.isdisjoint(_reads(node)) or any(map(is_one, _within(node))):
            found.update(node.outputs)
    return found


def _last_results(graph: Graph, unsteady: set[Value]) -> list[Value]:
    """Of the layers that come before any choice, those that no other of them follows."""
    layers = {layer for weight in find_weights(graph).values() for layer in weight.layers}
    read = set(graph.reads())
    before_a_layer: set[Value | None] = set()
    found = []
    for node in reversed(graph.nodes):
        results = [
            value for value in node.outputs if value in read and value.dtype == FLOAT32 and not value.is_sequence
        ]
        is_layer = bool(results) and unsteady.isdisjoint(results) and not layers.isdisjoint(_within(node))
        is_followed = not before_a_layer.isdisjoint(node.outputs)
        if is_layer and not is_followed:
            found += results
        if is_layer or is_followed:
            before_a_layer |= _reads(node)
    return found[::-1]
