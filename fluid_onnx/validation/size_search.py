"""Get Paddle's answers on random inputs, of sizes that the network turns out to accept."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from fluid.run.reference import Paddle
from fluid.run.worker import WorkerError
from fluid_onnx.errors import ValidationError
from fluid_onnx.running.ports import Ports
from fluid_onnx.running.random_inputs import RandomInputs, Sizes, Style
from fluid_onnx.validation.evidence import idle_outputs
from fluid_onnx.validation.trials import RejectedError, Trial, run_paddle

# Multiples of 32 first, which most networks take; then the heights of text lines and the sizes that fixed heads want.
_IMAGES = [(96, 128), (64, 160), (32, 96), (48, 192), (32, 160), (48, 96)]
_IMAGES += [(side, side) for side in (224, 256, 128, 64, 32, 28, 112, 320, 384, 416, 512, 608, 640)]
_LENGTHS = [12, 7, 24, 32, 64, 100, 128, 256, 512, 1600, 4000, 16000, 4, 3, 2, 1]
_SIGNAL_LENGTHS = [100, 64, *sorted(_LENGTHS, key=lambda length: length < 64)]
_SMALL_MAPS = list(itertools.combinations(range(1, 7), 2))  # for a model that fixes their area
_MOST_CRASHES = 2
_MOST_ELEMENTS = 1 << 24  # in a guess at the sizes
_MOST_FIXED_SIZES = 2
_LARGEST_FIXED_SIZE = 64  # A batch of more would take longer than all else.
_LEAST_PATIENCE = 3  # seconds
_PATIENCE_IN_RUNS = 10


class SizeSearch:
    """Nothing in a program says which sizes it takes, so they are tried in Paddle, with a batch of one for speed."""

    def __init__(self, paddle: Paddle, ports: Ports, inputs: RandomInputs, usual_size: tuple[int, int] | None) -> None:
        self._paddle, self._ports, self._inputs = paddle, ports, inputs
        self._usual = [Sizes(1, *usual_size, freed=True)] if usual_size else []
        self._tried: set[str] = set()
        self._rejections: list[RejectedError] = []
        self._crashes = 0
        self._slowest_run = 0.0  # in seconds
        self._not_finite: Trial | None = None
        self.notes: list[str] = []

    def trials(self, batch_size: int, may_widen: bool) -> list[Trial]:
        """Return a trial at `batch_size`, one that differs from it on as many axes as it can, and some at the edges.

        If it `may_widen` the range of values, it does so where that may wake more of the model.
        """
        styles: list[Style] = ["rows", "minimal"] if self._inputs.sequences else ["minimal", "aligned"]
        guesses = [*self._ladder(1), *self._usual, *self._ladder(batch_size)]
        guesses += [replace(guesses[0], style=style) for style in styles]
        found = self._first([*guesses, *(Sizes(1, height, width) for height, width in _SMALL_MAPS)])
        if not found:
            if self._not_finite:
                return [self._not_finite]
            raise ValidationError(str(self._rejections[0]))
        sizes = found[0]
        larger = self._first(self._larger_batches(sizes, batch_size)) if sizes.batch == 1 else None
        other = self._first(self._other_sizes(sizes, batch_size))
        ordered = [found, other, larger] if batch_size == 1 else [larger, None if larger and other else found, other]
        usual = self._first(replace(each, style=sizes.style) for each in self._usual)
        trials = [each[1] for each in (*ordered, usual) if each]
        if may_widen and self._may_be_idle(trials):
            trials += self._if_accepted(
                [replace(sizes, batch=max(sizes.batch, 2), wide=True), replace(sizes, wide=True)]
            )
        for guesses_at_edge in self._edges(sizes):
            # Sizes that leave an output empty are beyond the edge, as a picture smaller than a kernel is.
            accepted = (trial for trial in self._if_accepted(guesses_at_edge) if _has_values(trial))
            trials += [replace(trial, is_edge=True) for trial in accepted]
        self._note_untried(trials)
        if self._rejections and sizes.batch < batch_size and larger and larger[0].batch < batch_size:
            self.notes.append(f"Paddle did not run a batch of {batch_size}, so one of {larger[0].batch} was used.")
        return trials

    def small_trial(self) -> Trial | None:
        return next(iter(self._if_accepted([*self._ladder(1), *self._usual])), None)

    def _may_be_idle(self, trials: list[Trial]) -> bool:
        operators = list(self._ports.program.block.walk())
        has_loops = any("while" in operator.type for operator in operators)  # which might not end on other values
        has_branches = any(operator.blocks for operator in operators)
        return not has_loops and (has_branches or bool(idle_outputs(self._ports, [each.expected for each in trials])))

    def _edges(self, sizes: Sizes) -> Iterator[list[Sizes]]:
        """A size of 1 is squeezed and broadcast, and one that equals a fixed size can be mistaken for it.

        Yields the guesses for each edge, of which the first that Paddle accepts will do.
        """
        yield [replace(sizes, height=1, width=1), replace(sizes, width=1), replace(sizes, height=1)]
        fixed = {size for shape in self._ports.fixed_shapes().values() for size in shape if size}
        for size in sorted(size for size in fixed if 1 < size <= _LARGEST_FIXED_SIZE)[:_MOST_FIXED_SIZES]:
            yield [replace(sizes, batch=size, height=size, width=size), replace(sizes, batch=size)]

    def _if_accepted(self, guesses: Iterable[Sizes]) -> list[Trial]:
        """Paddle's trouble with an extra trial is no reason to stop, nor to wait long: it can hang on a size of 1."""
        patience = _LEAST_PATIENCE + _PATIENCE_IN_RUNS * self._slowest_run
        with contextlib.suppress(ValidationError), self._paddle.hurried(patience):
            if found := self._first(guesses):
                return [found[1]]
        return []

    def _larger_batches(self, sizes: Sizes, batch_size: int) -> Iterator[Sizes]:
        batch = max(batch_size, 2)
        # Paddle's loops do not check that their sequences are equally long.
        if len(self._inputs.sequences) > 1 and sizes.style == "plain" and "while" not in self._inputs.roles.types:
            yield replace(sizes, batch=batch, style="uneven")
        for each in (batch, 2):
            yield replace(sizes, batch=each)
            if self._inputs.sequences and sizes.style == "plain":
                yield replace(sizes, batch=each, style="rows")

    def _other_sizes(self, sizes: Sizes, batch_size: int) -> Iterator[Sizes]:
        others = [replace(each, style=sizes.style) for each in self._ladder(sizes.batch)]
        for each in (*others[:2], replace(sizes, batch=max(batch_size, 2))):
            freed = replace(each, freed=True)
            if self._inputs.shapes(freed) != self._inputs.shapes(each):
                yield freed
        yield from others

    def _ladder(self, batch: int) -> Iterator[Sizes]:
        if self._inputs.has_images:
            yield from (Sizes(batch, height, width) for height, width in _IMAGES)
        for length in _SIGNAL_LENGTHS if self._inputs.roles.convolutional else _LENGTHS:
            sizes = Sizes(batch, length, length)
            elements = max(map(np.prod, self._inputs.shapes(sizes).values()), default=0)
            if length <= 32 or (
                elements <= _MOST_ELEMENTS and not self._inputs.has_images and not self._inputs.sequences
            ):
                yield sizes

    def _first(self, guesses: Iterable[Sizes]) -> tuple[Sizes, Trial] | None:
        for sizes in guesses:
            key = self._inputs.fingerprint(sizes)
            if key in self._tried or self._crashes >= _MOST_CRASHES:
                continue
            self._tried.add(key)
            start = time.monotonic()
            try:
                trial = run_paddle(self._paddle, self._ports, self._inputs.feed(sizes))
            except RejectedError as error:
                self._rejections.append(error)
                self._crashes += isinstance(error.__cause__, WorkerError) and error.__cause__.stage == "crash"
                continue
            self._slowest_run = max(self._slowest_run, time.monotonic() - start)
            if not any(np.isnan(array).any() for array in trial.expected.values()):
                return sizes, trial
            self._not_finite = self._not_finite or trial
        return None

    def _note_untried(self, trials: list[Trial]) -> None:
        single = []
        for name in self._ports.inputs:
            for axis, declared in enumerate(self._ports.file.input_shape(name) or []):
                sizes = {trial.inputs[name].shape[axis] for trial in trials}
                if not declared and len(sizes) == 1:
                    single.append(f"{sizes.pop()} on axis {axis} of {name}")
        if single and self._rejections:
            self.notes.append(f"Of the sizes tried, the network accepted only {', '.join(single)}.")


def _has_values(trial: Trial) -> bool:
    return all(array.size for array in trial.expected.values())
