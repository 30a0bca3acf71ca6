"""Runs a layer eagerly and its export in onnxruntime, and refuses the export if they differ."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
import paddle

from fluid.dataflow import needed_for
from fluid.program import Block
from fluid.run.reference import from_paddle, summarise
from fluid.run.worker import WorkerError
from fluid_onnx.api.conversion_options import ConversionOptions
from fluid_onnx.api.export import causes, samples
from fluid_onnx.api.export.counterparts import Runners
from fluid_onnx.api.export.fitting import windows_fit
from fluid_onnx.api.export.samples import Feed, Input, Shapes, Style
from fluid_onnx.api.export.saving import Output, Place, Saved
from fluid_onnx.api.export.state import Snapshot
from fluid_onnx.errors import UnsupportedError, UsageError
from fluid_onnx.graph.element_types import FLOAT32, is_float
from fluid_onnx.running.operator_traits import draws_random_numbers
from fluid_onnx.translate.given_shapes import checked_shapes
from fluid_onnx.validation.outputs import compare_output
from fluid_onnx.validation.tolerance import Tolerance

_SIZES_CHECKED = 2  # one alone cannot show that a dynamic size was frozen
_LOOP_SECONDS = 20  # made-up inputs may keep a loop going for ever
_TOLERANCE = Tolerance(5, rtol=1e-4)
_COARSE_TOLERANCE = Tolerance(3, rtol=1e-2)  # for 16 bits, and for a GPU, which multiplies float32 with fewer digits
_HOW_TO_CHECK = "Give check_inputs, an array for each input's name."


@dataclass
class Findings:
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class _EndlessLoopError(Exception):
    pass


def check_export(
    saved: Saved, snapshot: Snapshot, check_inputs: Mapping[str, Any], options: ConversionOptions
) -> Findings:
    if cause := causes.dropped_shift(saved):
        _refuse(saved, cause)
    inputs = _inputs(saved, options)
    given = samples.given_arrays(check_inputs, inputs)
    inputs.update((name, Input(array.dtype, array.shape)) for name, array in given.items())
    with Runners(saved.program, options) as runners:
        return _Check(saved, snapshot, runners, inputs, given).run()


def _refuse(saved: Saved, reason: str) -> NoReturn:
    raise UnsupportedError(f"{saved.title} was not exported: {reason}")


def _inputs(saved: Saved, options: ConversionOptions) -> dict[str, Input]:
    """As declared, with the sizes that `input_shape` fixes."""
    chosen = checked_shapes(options.input_shape)
    inputs = {}
    for name, spec in saved.declared_inputs().items():
        shape = list(spec.shape)
        for axis, size in enumerate(chosen.get(name, ())[: len(shape)]):
            if isinstance(size, int) and size >= 0:
                shape[axis] = size
        dtype = np.dtype(paddle.base.data_feeder.convert_dtype(spec.dtype))
        inputs[name] = Input(FLOAT32 if spec.dtype == paddle.bfloat16 else dtype, tuple(shape))
    return inputs


class _Check:
    def __init__(
        self, saved: Saved, snapshot: Snapshot, runners: Runners, inputs: dict[str, Input], given: Feed
    ) -> None:
        self._saved, self._snapshot, self._runners = saved, snapshot, runners
        self._inputs, self._given = inputs, given
        self._is_made_up = not given or given.keys() != inputs.keys()
        self._may_not_end = self._is_made_up and any("while" in op.type for op in saved.program.block.walk())
        self._random = [output for output in saved.outputs if self._is_random(output)]
        is_half = any(each.dtype == np.float16 or each.is_bfloat16 for each in saved.program.variables.values())
        self._tolerance = _COARSE_TOLERANCE if is_half or paddle.get_device() != "cpu" else _TOLERANCE
        self._generator = np.random.default_rng(0)
        self._matches = 0
        self._obstacle = ""  # why the first run that proved nothing did so
        self._findings = Findings()

    def run(self) -> Findings:
        try:
            self._try_sizes()
        except _EndlessLoopError:
            self._obstacle = f"a loop did not end within {_LOOP_SECONDS} s on made-up inputs"
        if not self._matches:
            self._findings.warnings.append(f"The export was not checked: {self._obstacle}. {_HOW_TO_CHECK}")
        elif self._runners.no_export_because:
            self._findings.notes.append(
                "The program that Paddle saved matches the layer. "
                f"The ONNX file itself was not run, because {self._runners.no_export_because}."
            )
        else:
            export = "Before compression, the export" if self._runners.options.precision else "The export"
            self._findings.notes.append(f"{export} matches the layer on each of {self._matches} inputs.")
        if self._random:
            names = ", ".join(output.name for output in self._random)
            self._findings.notes.append(f"These outputs are random, so their values were not compared: {names}.")
        if self._random and self._saved.always_drops_out:
            self._findings.warnings.append(
                "The layer calls dropout with training=True even in evaluation mode, and paddle.jit.save turns that "
                "off. Pass training=self.training, or draw the mask with paddle.rand to keep it."
            )
        return self._findings

    def _try_sizes(self) -> None:
        taken = 0
        is_choice = any(-1 in shape[1:] for _, shape in self._inputs.values())
        for shapes in samples.shape_choices(self._inputs):
            if is_choice and not windows_fit(self._saved.program, shapes, self._runners.options):
                self._give_up("the model takes none of the made-up sizes")
                continue
            if not (self._try(shapes, "positive") or self._try(shapes, "ones")):
                continue
            taken += 1
            if taken == _SIZES_CHECKED:
                return
            # Negative numbers take other branches. A second run also shows any state that the first left behind.
            self._try(shapes, "positive" if self._may_not_end else "signed")

    def _try(self, shapes: Shapes, style: Style) -> bool:
        """Compare on one set of inputs. Return False if that proves nothing."""
        feed = self._feed(shapes, style)
        answer = self._answer(feed, _LOOP_SECONDS) if self._may_not_end else None  # the layer cannot be stopped
        try:
            expected = self._saved.run_layer(feed)
        except Exception as error:
            if not self._is_made_up:
                raise UsageError(f"check_inputs: {self._saved.title} fails on them: {_gist(error)}") from error
            return self._give_up(f"the layer takes none of the made-up inputs ({_gist(error)})")
        if cause := causes.updated_state(self._saved, self._snapshot):
            _refuse(self._saved, f"its next call would differ from its first.\n{cause}")
        if style == "signed" and any(map(_has_nan, expected.values())):  # these inputs are outside its domain
            return False
        answer = answer or self._answer(feed, None)
        if isinstance(answer, WorkerError) and self._runners.no_export_because:
            return self._give_up(f"{self._runners.no_export_because}, and a second Paddle failed ({_gist(answer)})")
        if difference := self._compare(answer, expected):
            self._investigate(feed, expected, difference)
        self._matches += 1
        return True

    def _feed(self, shapes: Shapes, style: Style) -> Feed:
        examples = {
            name: array
            for name, array in self._saved.examples.items()
            if array.shape == shapes[name] and (style == "positive" or not is_float(array.dtype))
        }
        return samples.draw(self._inputs, shapes, style, self._generator) | examples | self._given

    def _answer(self, feed: Feed, timeout: float | None) -> Feed | WorkerError:
        try:
            return self._runners.run_best(feed, timeout)
        except WorkerError as error:
            if error.stage == "hang" and timeout:
                raise _EndlessLoopError from None
            return error

    def _give_up(self, obstacle: str) -> bool:
        self._obstacle = self._obstacle or obstacle
        return False

    def _compare(self, answer: Feed | WorkerError, expected: Mapping[Place, Any]) -> str | None:
        if isinstance(answer, WorkerError):
            return f"it stops where the layer answers ({_gist(answer)})"
        for output in self._saved.outputs:
            if expected.get(output.place) is None:
                return f"the layer gives no output '{output.name}'"
            if output not in self._random and (
                text := self._contrast(answer[output.saved_name], expected[output.place])
            ):
                return f"its output '{output.name}' {text}"
        return None

    def _contrast(self, got: np.ndarray, result: Any) -> str | None:
        want = from_paddle(np.array(result))
        if {got.shape, want.shape} == {(), (1,)}:  # eager and static Paddle disagree on the rank of some numbers
            got = got.reshape(want.shape)
        if got.shape != want.shape:
            return f"has the shape {list(got.shape)}, where the layer's has {list(want.shape)}"
        common = np.result_type(got, want)  # a size that is a Python int in the layer is a tensor in the export
        outcome = compare_output("", got.astype(common), want.astype(common), self._tolerance)
        if outcome.passed:
            return None
        return f"differs: {outcome.problem}" if outcome.problem else f"differs by up to {outcome.absolute_error:.3g}"

    def _investigate(self, feed: Feed, expected: Mapping[Place, Any], difference: str) -> None:
        """Refuse, with the step at fault: saving or converting. Return only if rounding explains the difference."""
        sizes = ", ".join(f"{name} {list(array.shape)}" for name, array in feed.items())
        symptom = f"on the inputs {sizes}, {difference}."
        if self._runners.no_export_because or self._is_lost_in_saving(feed, expected):
            _refuse(self._saved, f"{symptom}\n{causes.likely_cause(self._saved, self._snapshot)}")
        if fault := self._runners.conversion_fault(feed, self._tolerance):
            _refuse(
                self._saved, f"{symptom}\nPaddle saved it rightly, so a maker is at fault. Please report it.\n{fault}"
            )
        self._findings.notes.append(f"Rounding, or a tie between equal values, explains why {symptom}")

    def _is_lost_in_saving(self, feed: Feed, expected: Mapping[Place, Any]) -> bool:
        try:
            return self._compare(self._runners.run_saved(feed), expected) is not None
        except WorkerError:
            return True

    def _is_random(self, output: Output) -> bool:
        program = self._saved.program
        needed = needed_for(program.block.operators, [program.outputs[output.saved_name]])
        return any(
            draws_random_numbers(operator) or (operator.type.startswith("dropout") and self._saved.always_drops_out)
            for operator in Block(needed).walk()
        )


def _has_nan(result: Any) -> bool:
    array = from_paddle(np.array(result))
    return is_float(array.dtype) and bool(np.isnan(array).any())


def _gist(error: Exception) -> str:
    return summarise(str(error)) or type(error).__name__
