"""Paddle's answers, which an export is held to."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from fluid.program import Program, Release
from fluid.run.meanings import how_to_get_paddle
from fluid.run.reference import Paddle, summarise
from fluid.run.taps import LogEntry, Tap
from fluid.run.worker import Tensor, WorkerError
from fluid_onnx.errors import ValidationError
from fluid_onnx.running.ports import Ports, arrays, flatten
from fluid_onnx.running.random_inputs import Feed
from fluid_onnx.validation.tolerance import Gap

_MISSING_OPERATOR = re.compile(r"not (been )?registered|no kernels?|kernel.*not (found|exist)", re.IGNORECASE)


class Inside(Protocol):
    """The inner values of one of Paddle's runs. Both methods raise `WorkerError` if they cannot be had."""

    def values(self, taps: Collection[Tap]) -> dict[Tap, Tensor]:
        """At the top level."""

    def log(self, taps: Sequence[Tap]) -> list[LogEntry]:
        """In loops and branches."""


@dataclass(frozen=True)
class _RunAgain:
    paddle: Paddle
    program: Program
    feed: Feed

    def values(self, taps: Collection[Tap]) -> dict[Tap, Tensor]:
        return self.paddle.tap(self.program, self.feed, taps)

    def log(self, taps: Sequence[Tap]) -> list[LogEntry]:
        return self.paddle.log(self.program, self.feed, taps)


@dataclass(frozen=True)
class Trial:
    feed: Feed  # Paddle's inputs
    outputs: dict[str, Tensor]  # Paddle's, by its own names
    inputs: dict[str, np.ndarray]  # the ONNX file's
    expected: dict[str, np.ndarray]  # Paddle's values for the ONNX file's outputs
    sequence_outputs: list[str]  # those that Paddle gives offsets for
    inside: Inside
    is_edge: bool = False  # of sizes so unusual that it proves little by itself

    @property
    def size(self) -> int:
        return sum(array.size for array in self.inputs.values())

    def expecting(self, outputs: dict[str, np.ndarray]) -> Trial:
        """The same inputs, with other outputs to hold a run to."""
        return replace(self, expected={name: outputs[name] for name in self.expected})

    def tapped(self, taps: Collection[Tap]) -> dict[Tap, np.ndarray]:
        return {tap: tensor.data for tap, tensor in self.inside.values(taps).items()}


@dataclass(frozen=True)
class Reference:
    version: str  # of the Paddle that answered
    release: Release | None  # the same as numbers, or None for a development build
    trials: list[Trial]
    is_random: bool  # or else the inputs are the user's
    notes: list[str]
    rounding: dict[str, list[Gap]] = field(default_factory=dict)  # by output: bounds that a right file has earned
    spare_trial: Callable[[], Trial | None] = lambda: None  # on small random inputs, where the others are the user's


class RejectedError(ValidationError):
    """These inputs do not suit the model; others might."""


def run_paddle(paddle: Paddle, ports: Ports, feed: Feed) -> Trial:
    program = ports.program
    try:
        outputs, tapped = paddle.run(program, feed, ports.taps())
    except WorkerError as error:
        raise paddle_failure(paddle, ports, feed, error) from error
    return trial_of(ports, feed, outputs, tapped, _RunAgain(paddle, program, feed))


def trial_of(
    ports: Ports,
    feed: Feed,
    outputs: dict[str, Tensor],
    tapped: dict[Tap, Tensor],
    inside: Inside,
) -> Trial:
    """Put one run of Paddle in the file's terms. `tapped` holds the values at which the export is cut."""
    inputs = arrays(ports.inputs, feed, tapped)
    for name in ports.inputs:
        if name not in inputs:
            raise ValidationError(f"{ports.file.name} takes the offsets {name}, which Paddle's value does not have.")
        declared, shape = ports.file.input_shape(name), inputs[name].shape
        if declared is not None and (
            len(declared) != len(shape) or any(a not in (None, b) for a, b in zip(declared, shape, strict=True))
        ):
            sizes = [size or -1 for size in declared]
            raise RejectedError(f"{ports.file.name} takes {name} as {sizes}, and these inputs make it {list(shape)}.")
    sequences = [
        name for name, source in ports.outputs.items() if source.value in outputs and outputs[source.value].lod
    ]
    return Trial(feed, outputs, inputs, arrays(ports.outputs, outputs, tapped), sequences, inside)


def paddle_failure(paddle: Paddle, ports: Ports, feed: Feed, error: WorkerError) -> ValidationError:
    """Word a failure as Paddle's, with the next step."""
    program = ports.program
    shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in flatten(feed).items()) or "no inputs"
    is_alive = error.stage in ("load", "run")
    other_paddle = how_to_get_paddle(program, paddle.version() if is_alive else None)
    if error.stage == "start":
        return ValidationError(
            f"Paddle does not start under {paddle.python}: {summarise(str(error))}.\n{other_paddle} Or give "
            "--paddle_python an interpreter that has Paddle, or --reference the answers that one has saved."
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
    if doubt := ports.doubt_of_origin():
        advice = doubt
    elif (paddle.release() or program.release)[0] != program.release[0]:
        advice += f" If the inputs are right, this Paddle cannot run the model. {other_paddle}"
    return RejectedError(f"Paddle {paddle.version()} cannot run {program.path} on {shapes}: {cause}\n{advice}")
