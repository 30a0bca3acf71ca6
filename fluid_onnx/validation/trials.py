"""Get Paddle's answers: on given inputs, or on random ones of sizes that the network turns out to accept."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from fluid.run.meanings import how_to_get_paddle
from fluid.run.reference import Paddle, summarise
from fluid.run.worker import WorkerError
from fluid_onnx.errors import ValidationError
from fluid_onnx.running.ports import Ports, arrays, flatten
from fluid_onnx.running.random_inputs import Feed, RandomInputs, Sizes, Style

# Multiples of 32 first, which most networks take; then the heights of text lines and the sizes that fixed heads want.
_IMAGES = [(96, 128), (64, 160), (32, 96), (48, 192), (32, 160), (48, 96)]
_IMAGES += [(side, side) for side in (224, 256, 128, 64, 32, 28, 112, 320, 384, 416, 512, 608, 640)]
_LENGTHS = [12, 7, 24, 32, 64, 100, 128, 256, 512, 1600, 4000, 16000, 4, 3, 2, 1]
_SIGNAL_LENGTHS = [100, 64, *sorted(_LENGTHS, key=lambda length: length < 64)]
_MOST_CRASHES = 2
_MOST_ELEMENTS = 1 << 24  # in a guess at the sizes
_MISSING_OPERATOR = re.compile(r"not (been )?registered|no kernels?|kernel.*not (found|exist)", re.IGNORECASE)


@dataclass(frozen=True)
class Trial:
    feed: Feed  # Paddle's inputs
    inputs: dict[str, np.ndarray]  # the ONNX file's
    expected: dict[str, np.ndarray]  # Paddle's values for the ONNX file's outputs
    sequence_outputs: list[str]  # those that Paddle gives offsets for


class RejectedError(ValidationError):
    """These inputs do not suit the model; others might."""


def run_paddle(paddle: Paddle, binding: Ports, feed: Feed) -> Trial:
    program = binding.program
    try:
        outputs, tapped = paddle.run(program, feed, binding.taps())
    except WorkerError as error:
        raise paddle_failure(paddle, binding, feed, error) from error
    inputs = arrays(binding.inputs, feed, tapped)
    for name in binding.inputs:
        if name not in inputs:
            raise ValidationError(f"{binding.file.name} takes the offsets {name}, which Paddle's value does not have.")
        declared, shape = binding.file.input_shape(name), inputs[name].shape
        if declared is not None and (
            len(declared) != len(shape) or any(a not in (None, b) for a, b in zip(declared, shape, strict=True))
        ):
            sizes = [size or -1 for size in declared]
            raise RejectedError(f"{binding.file.name} takes {name} as {sizes}, and these inputs make it {list(shape)}.")
    sequences = [
        name for name, source in binding.outputs.items() if source.value in outputs and outputs[source.value].lod
    ]
    return Trial(feed, inputs, arrays(binding.outputs, outputs, tapped), sequences)


def paddle_failure(paddle: Paddle, binding: Ports, feed: Feed, error: WorkerError) -> ValidationError:
    """Word a failure as Paddle's, with the next step."""
    program = binding.program
    shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in flatten(feed).items()) or "no inputs"
    other_paddle = how_to_get_paddle(program)
    if error.stage == "start":
        return ValidationError(
            f"Paddle does not start under {paddle.python}: {summarise(str(error))}. Run pip install "
            "'fluid-onnx[validate]', or give --paddle_python an interpreter that has Paddle."
        )
    if error.stage == "hang":
        return ValidationError(
            f"Paddle hung on {program.path} with {shapes}: {error}. This is no fault of the export. "
            "Raise --timeout, or give smaller inputs with --batch_size, --input_shape or --data."
        )
    if error.stage == "crash":
        said = f" It said: {summarise(error.log)}" if "Error Message Summary" in error.log else ""
        return RejectedError(
            f"Paddle crashed ({error}) on {program.path} with {shapes}. This is no fault of the export.{said}\n"
            f"Try real inputs with --data, or another Paddle. {other_paddle}"
        )
    cause = summarise(str(error))
    if error.stage == "load" or _MISSING_OPERATOR.search(cause):
        return ValidationError(f"Paddle {paddle.version()} cannot run {program.path}: {cause}\n{other_paddle}")
    advice = "Give sizes that it accepts with --input_shape, or real inputs with --data."
    if doubt := binding.doubt_of_origin():
        advice = doubt
    elif (paddle.release() or program.release)[0] != program.release[0]:
        advice += f" If the inputs are right, this Paddle cannot run the model. {other_paddle}"
    return RejectedError(f"Paddle {paddle.version()} cannot run {program.path} on {shapes}: {cause}\n{advice}")


class SizeSearch:
    """Nothing in a model says which sizes it takes, so they are tried in Paddle, with a batch of one for speed."""

    def __init__(self, paddle: Paddle, binding: Ports, inputs: RandomInputs) -> None:
        self._paddle, self._binding, self._inputs = paddle, binding, inputs
        self._tried: set[str] = set()
        self._rejections: list[RejectedError] = []
        self._crashes = 0
        self._not_finite: Trial | None = None
        self.notes: list[str] = []

    def trials(self, batch_size: int) -> list[Trial]:
        """Return a trial at `batch_size`, then one that differs from it on as many axes as the network allows."""
        styles: list[Style] = ["rows", "minimal"] if self._inputs.sequences else ["minimal"]
        guesses = [*self._ladder(1), *self._ladder(batch_size)]
        found = self._first([*guesses, *(replace(guesses[0], style=style) for style in styles)])
        if not found:
            if self._not_finite:
                return [self._not_finite]
            raise ValidationError(str(self._rejections[0]))
        sizes = found[0]
        larger = self._first(self._larger_batches(sizes, batch_size)) if sizes.batch == 1 else None
        other = self._first(self._other_sizes(sizes, batch_size))
        ordered = [found, other, larger] if batch_size == 1 else [larger, None if larger and other else found, other]
        trials = [each[1] for each in ordered if each]
        self._note_untried(trials)
        if self._rejections and sizes.batch < batch_size and larger and larger[0].batch < batch_size:
            self.notes.append(f"Paddle did not run a batch of {batch_size}, so one of {larger[0].batch} was used.")
        return trials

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
            try:
                trial = run_paddle(self._paddle, self._binding, self._inputs.feed(sizes))
            except RejectedError as error:
                self._rejections.append(error)
                self._crashes += isinstance(error.__cause__, WorkerError) and error.__cause__.stage == "crash"
                continue
            if not any(np.isnan(array).any() for array in trial.expected.values()):
                return sizes, trial
            self._not_finite = self._not_finite or trial
        return None

    def _note_untried(self, trials: list[Trial]) -> None:
        single = []
        for name in self._binding.inputs:
            for axis, declared in enumerate(self._binding.file.input_shape(name) or []):
                sizes = {trial.inputs[name].shape[axis] for trial in trials}
                if not declared and len(sizes) == 1:
                    single.append(f"{sizes.pop()} on axis {axis} of {name}")
        if single and self._rejections:
            self.notes.append(f"Of the sizes tried, the network accepted only {', '.join(single)}.")
