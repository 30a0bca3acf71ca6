"""Compare every checkpoint on one trial: as the file runs, and with each operator by itself.

It goes a window of tensors at a time, and keeps only figures, so it needs little more memory than a run.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import helper

from fluid.run.taps import Tap
from fluid.run.worker import WorkerError
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.backends import Arrays
from fluid_onnx.running.error_measures import is_exact, relative_error
from fluid_onnx.running.operator_traits import Trait
from fluid_onnx.running.pieces import Piece
from fluid_onnx.support.progress import Progress
from fluid_onnx.validation.checkpoints import Checkpoint
from fluid_onnx.validation.evidence import idleness
from fluid_onnx.validation.own_errors import Finding, OperatorCheck, OwnError, comparable
from fluid_onnx.validation.rounding import OF_TYPE
from fluid_onnx.validation.trials import Trial

# Each window costs a run of Paddle. It holds this many elements, or a few of the largest tensor if that is more.
_WINDOW_ELEMENTS = 1 << 24
_LARGEST_IN_A_WINDOW = 2
_MAGNIFIED = 10
_BEYOND_A_LOOP_S_DRIFT = 0.01  # A loop magnifies rounding without choosing otherwise.
_OPERAND_TRAITS = (Trait.RANKS, Trait.REDUCES, Trait.NORMALISES)


@dataclass(frozen=True)
class Measure:
    """What a trace keeps of one tensor."""

    shape: tuple[int, ...]  # Paddle's
    dtype: np.dtype
    error: float | None  # relative, with all that earlier operators added
    own: OwnError
    is_idle: bool


class Trace:
    """Raises `WorkerError` if a side cannot show its tensors."""

    def __init__(self, runtime: Runtime, checkpoints: dict[str, Checkpoint], trial: Trial) -> None:
        self.runtime, self.checkpoints, self.trial = runtime, checkpoints, trial
        self.measures: dict[str, Measure] = {}
        self.outputs: Arrays = {}  # of this run, in which the runtime fuses nothing
        self._forms: Arrays = {}  # for each tensor, an array of the type and rank that the file gives it
        self._live: Arrays | None = {}  # the file's own values that are still to be read; None once it has stopped
        with Progress("Comparing inner tensors", len(checkpoints)) as progress:
            for window in self._windows():
                self._measure(window)
                progress.advance(len(window))

    def having(self, finding: Finding) -> list[Checkpoint]:
        return [self.checkpoints[name] for name, measure in self.measures.items() if measure.own.finding is finding]

    def error_before(self, checkpoint: Checkpoint) -> float:
        return max((self.measures[name].error or 0 for name in checkpoint.starts & self.measures.keys()), default=0)

    def tipped(self) -> list[Checkpoint]:
        """The checkpoints that chose otherwise than Paddle as the file ran."""
        return [
            checkpoint
            for name, checkpoint in self.checkpoints.items()
            if checkpoint.chooses
            and is_tipped(
                checkpoint, self.measures[name].dtype, self.measures[name].error or 0, self.error_before(checkpoint)
            )
        ]

    def finds_right(self, checkpoints: Sequence[Checkpoint], trial: Trial, values: dict[Tap, np.ndarray]) -> bool:
        """Check a few on another trial. `values` holds Paddle's for them, and for what they read."""
        findings = {own.finding for own in self._own_errors(checkpoints, trial, values).values()}
        return findings <= {Finding.RIGHT, Finding.TIE}

    def paddles_values(self, tensors: Collection[str]) -> Arrays:
        """For those of them that are checkpoints, as the file would hold them. It costs a run of Paddle."""
        taps = {name: checkpoint.tap for name, checkpoint in self.checkpoints.items() if name in tensors}
        values = self.trial.tapped(list(taps.values()))
        return {name: self.as_in_file(name, values[tap]) for name, tap in taps.items()}

    def as_in_file(self, tensor: str, want: np.ndarray) -> np.ndarray:
        """Paddle's value, with the type and rank that the file gives the tensor."""
        form = self._forms.get(tensor, want)
        with np.errstate(over="ignore", invalid="ignore"):
            return self._with_rank_in_file(tensor, want).astype(form.dtype, copy=False)

    def _with_rank_in_file(self, tensor: str, want: np.ndarray) -> np.ndarray:
        form = self._forms.get(tensor, want)
        return want.reshape(form.shape) if want.size == form.size == 1 else want

    def _measure(self, window: Sequence[Checkpoint]) -> None:
        values = self.trial.tapped([*taps_to_judge(window), *(start.tap for start in self._starts(window))])
        errors = self._run_freely(window, values)
        own = self._own_errors(window, self.trial, values)
        for checkpoint in window:
            name, want = checkpoint.tensor, values[checkpoint.tap]
            is_idle = bool(idleness([want], OF_TYPE[np.dtype(np.float32)] * (Trait.SATURATES in checkpoint.traits)))
            self.measures[name] = Measure(want.shape, want.dtype, errors.get(name), own[name], is_idle)
        if self._live:
            waiting = (checkpoint for name, checkpoint in self.checkpoints.items() if name not in self.measures)
            wanted = {name for checkpoint in waiting for name in checkpoint.starts}
            self._live = {name: array for name, array in self._live.items() if name in wanted}

    def _starts(self, checkpoints: Sequence[Checkpoint]) -> list[Checkpoint]:
        read = {name for checkpoint in checkpoints for name in checkpoint.starts}
        return [checkpoint for name, checkpoint in self.checkpoints.items() if name in read]

    def _own_errors(
        self, checkpoints: Sequence[Checkpoint], trial: Trial, values: dict[Tap, np.ndarray]
    ) -> dict[str, OwnError]:
        is_widened = not any(array.dtype == np.float16 for array in (*values.values(), *trial.inputs.values()))
        adapt = self._with_rank_in_file if is_widened else self.as_in_file
        given = {start.tensor: adapt(start.tensor, values[start.tap]) for start in self._starts(checkpoints)}
        return OperatorCheck(self.runtime, values, given, trial.inputs, is_widened).check(checkpoints)

    def _run_freely(self, window: Sequence[Checkpoint], values: dict[Tap, np.ndarray]) -> dict[str, float]:
        if self._live is None:
            return {}
        file = window[0].ports.file
        names = [checkpoint.tensor for checkpoint in window]
        try:
            got = Piece.cut(file, names, self._live, self.runtime).run(self.runtime, self.trial.inputs | self._live)
        except WorkerError:  # A tensor of the wrong shape can stop the nodes after it, but not once it is replaced.
            self._live = None
            return {}
        self._live.update(got)
        self.outputs.update({name: got[name] for name in file.outputs if name in got})
        errors = {}
        for checkpoint in window:
            array, want = got[checkpoint.tensor], values[checkpoint.tap]
            self._forms[checkpoint.tensor] = np.empty(array.shape if array.size == 1 else 0, array.dtype)
            errors[checkpoint.tensor] = error_in(checkpoint, array, want)
        return errors

    def _windows(self) -> Iterator[list[Checkpoint]]:
        sizes = tensor_sizes(self.runtime, self.checkpoints, self.trial)
        limit = max(_WINDOW_ELEMENTS, _LARGEST_IN_A_WINDOW * max(sizes.values(), default=0))
        window: list[Checkpoint] = []
        filled = 0
        for name, checkpoint in self.checkpoints.items():
            # The results of one operator are judged together.
            if window and filled + sizes[name] > limit and checkpoint.writer is not window[-1].writer:
                yield window
                window, filled = [], 0
            window.append(checkpoint)
            filled += sizes[name]
        if window:
            yield window


def tensor_sizes(runtime: Runtime, checkpoints: dict[str, Checkpoint], trial: Trial) -> dict[str, int]:
    """The elements in each tensor. If the runtime cannot say, each is taken to be like the inputs."""
    names = list(checkpoints)
    if names:
        piece = Piece.cut(checkpoints[names[0]].ports.file, names, {}, runtime)
        graph = piece.model.graph
        for output in graph.output:
            graph.node.append(helper.make_node("Shape", [output.name], [f"{output.name}.its_shape"]))
            output.name = graph.node[-1].output[0]
        with contextlib.suppress(WorkerError):
            shapes = piece.run(runtime, trial.inputs)
            return {name: math.prod(shape.ravel().tolist()) for name, shape in shapes.items()}
    return dict.fromkeys(names, trial.size)


def taps_to_judge(checkpoints: Sequence[Checkpoint]) -> list[Tap]:
    """Their own values, and the keys and terms that say how much rounding they may have."""
    operands = [tap for checkpoint in checkpoints for tap in checkpoint.operands(*_OPERAND_TRAITS).values()]
    return [*(checkpoint.tap for checkpoint in checkpoints), *operands]


def error_in(checkpoint: Checkpoint, got: np.ndarray, want: np.ndarray) -> float:
    least_scale = 1 if Trait.SATURATES in checkpoint.traits else 0
    return relative_error(comparable(checkpoint, got, want), want, least_scale)


def is_tipped(checkpoint: Checkpoint, dtype: np.dtype, error: float, error_before: float) -> bool:
    """Whether an operator that chooses has more error than it would if it had chosen as Paddle did."""
    if is_exact(np.empty(0, dtype)):
        return error > 0
    least = _BEYOND_A_LOOP_S_DRIFT if checkpoint.suspects[0].blocks else OF_TYPE.get(dtype, 0)
    return error > max(_MAGNIFIED * error_before, least)
