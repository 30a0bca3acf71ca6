"""Holds trial compressions to float32's results."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fluid_onnx.compress.bench import Bench, Run
from fluid_onnx.compress.criteria import Criterion, Watchlist
from fluid_onnx.compress.measures import Tally
from fluid_onnx.compress.plans import Scheme
from fluid_onnx.errors import FluidOnnxError
from fluid_onnx.graph.copying import Twin
from fluid_onnx.graph.element_types import is_float
from fluid_onnx.graph.values import Value
from fluid_onnx.passes.pipeline import run_passes
from fluid_onnx.running.backends import Arrays
from fluid_onnx.running.error_measures import magnitude
from fluid_onnx.targets.onnxruntime.half_rounding import round_every_half

MOST_KEPT_BYTES = 1 << 28  # of float32's results. Samples beyond that are not judged on
_NUDGE = 2**-11  # of an input's largest value: a sixteenth of a level of 8 bits
_TIMED_ROUNDS, _TIMED_SECONDS = 15, 3  # Timing ends at either, but not before the second round.


class Question(NamedTuple):
    sample: Arrays
    expected: Mapping[Value, np.ndarray]


class Mark(NamedTuple):
    criterion: Criterion
    error: float
    is_idle: bool  # Float32 found nothing in the samples, or gave only zeros.


class Examiner:
    def __init__(self, bench: Bench, watchlist: Watchlist, judge: Examiner | None = None) -> None:
        """A `judge` gives the expected results in float32's place, for a like list of values."""
        self._bench, self._values = bench, watchlist.values
        self._judge = judge or self

    def questions(self, samples: Sequence[Arrays]) -> list[Question]:
        if not samples:
            return []
        run, kept = self._judge._load(None, self._judge._values), 0
        questions = []
        for sample in samples:
            results = run(sample)
            questions.append(Question(sample, dict(zip(self._values, results, strict=True))))
            kept += sum(result.nbytes for result in results)
            if kept > MOST_KEPT_BYTES:
                break
        return questions

    def loosened_by_noise(self, criteria: Sequence[Criterion], questions: Sequence[Question]) -> list[Criterion]:
        """Each bound, plus how far the judge itself moves when its inputs move by next to nothing.

        In a quantised model that tips some values to the next level, which later layers magnify.
        """
        random = np.random.default_rng(0)
        nudged = self.questions([_nudged(question.sample, random) for question in questions])
        loosened = []
        for criterion in criteria:
            pairs = zip(nudged, questions, strict=False)
            tallies = [criterion.measure.tally(*(each.expected[criterion.value] for each in pair)) for pair in pairs]
            noise = criterion.measure.error(tallies)
            loosened.append(criterion._replace(bound=criterion.bound + (noise if math.isfinite(noise) else 0)))
        return loosened

    def marks(self, scheme: Scheme, criteria: Sequence[Criterion], questions: Sequence[Question]) -> list[Mark]:
        """A half file runs as on a CPU and as on a GPU, and gets the worse marks. A near-tie may tip in either."""
        on_cpu = self._marks(scheme, criteria, questions, in_true_halves=False)
        if scheme.precision != "fp16":
            return on_cpu
        on_gpu = self._marks(scheme, criteria, questions, in_true_halves=True)
        return [max(both, key=lambda mark: mark.error) for both in zip(on_gpu, on_cpu, strict=True)]

    def _marks(
        self, scheme: Scheme, criteria: Sequence[Criterion], questions: Sequence[Question], *, in_true_halves: bool
    ) -> list[Mark]:
        values = list(dict.fromkeys(criterion.value for criterion in criteria))
        run = self._load(scheme, values, in_true_halves=in_true_halves)
        tallies: list[list[Tally]] = [[] for _ in criteria]
        for sample, expected in questions:
            results = _unless_it_stops(run, sample)
            if results is None:
                return [Mark(criterion, math.inf, False) for criterion in criteria]
            for criterion, own in zip(criteria, tallies, strict=True):
                own.append(criterion.measure.tally(results[values.index(criterion.value)], expected[criterion.value]))
        return [
            Mark(criterion, criterion.measure.error(own), not any(tally.total or tally.wrong for tally in own))
            for criterion, own in zip(criteria, tallies, strict=True)
        ]

    def seconds(self, scheme: Scheme, sample: Arrays) -> tuple[float, float]:
        """The best time of a run on one thread: in float32, and compressed. The two take turns."""
        runs = [
            examiner._load(each, examiner._bench.model.graph.outputs, threads=1)
            for examiner, each in ((self._judge, None), (self, scheme))
        ]
        rounds: list[list[float]] = []
        while len(rounds) < 2 or (len(rounds) < _TIMED_ROUNDS and sum(map(sum, rounds)) < _TIMED_SECONDS):
            rounds.append([_timed(run, sample) for run in runs])
        before, after = np.min(rounds, axis=0)
        return float(before), float(after)

    def _load(
        self, scheme: Scheme | None, values: Sequence[Value], *, in_true_halves: bool = False, threads: int = 0
    ) -> Run:
        twin, builder = Twin(self._bench.model), self._bench.builder
        graph = twin.model.graph
        graph.outputs += [twin.values.get(value, value) for value in values]
        if scheme:
            run_passes(twin.model, builder, scheme.for_copy(twin.values).passes())
        if in_true_halves:
            round_every_half(graph, builder)
        return self._bench.load(twin.model, graph.outputs[-len(values) :], threads=threads)


def _nudged(sample: Arrays, random: np.random.Generator) -> Arrays:
    def nudge(array: np.ndarray) -> np.ndarray:
        return (array + _NUDGE * magnitude(array) * random.uniform(-1, 1, array.shape)).astype(array.dtype)

    return {name: nudge(array) if is_float(array.dtype) else array for name, array in sample.items()}


def _unless_it_stops(run: Run, sample: Arrays) -> list[np.ndarray] | None:
    """Float32 took the sample. So rounding has kept a loop from ending, or has put an index out of range."""
    try:
        return run(sample)
    except (FluidOnnxError, MemoryError):
        raise
    except Exception:  # onnxruntime's exceptions share no base
        return None


def _timed(run: Callable[[Arrays], object], sample: Arrays) -> float:
    start = time.perf_counter()
    run(sample)
    return time.perf_counter() - start
