"""One validation from start to end: run both sides, compare, and on a mismatch find the cause."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping

import numpy as np

from fluid.run.meanings import how_to_get_paddle, scalars_differ
from fluid.run.reference import Paddle, summarise
from fluid.run.worker import WorkerError
from fluid_onnx.errors import ValidationError
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.error_measures import is_exact
from fluid_onnx.running.onnx_file import origins
from fluid_onnx.running.ports import Ports
from fluid_onnx.running.random_inputs import RandomInputs
from fluid_onnx.running.user_data import read_feeds
from fluid_onnx.support.constants import PRECISION_KEY
from fluid_onnx.support.progress import Progress
from fluid_onnx.validation import notes
from fluid_onnx.validation.diagnosis import Trace
from fluid_onnx.validation.obstacles import explain_failure
from fluid_onnx.validation.reproducer import write_reproducer
from fluid_onnx.validation.settings import Options
from fluid_onnx.validation.summary import describe_diagnosis, figure
from fluid_onnx.validation.tolerance import compare_output
from fluid_onnx.validation.trials import SizeSearch, Trial, paddle_failure, run_paddle
from fluid_onnx.validation.verdict import Diagnosis, Run, ValidationResult

_MOST_TRACES = 3  # Each costs a run of Paddle and two of the runtime.
_MOST_CHOICES = 3
_SEVERITY = ["drift", "tie", "runtime", "jump"]


class Comparison:
    def __init__(self, paddle: Paddle, runtime: Runtime, binding: Ports, options: Options) -> None:
        self._paddle, self._runtime, self._binding, self._options = paddle, runtime, binding, options
        self._precision = binding.file.metadata.get(PRECISION_KEY)
        self._tolerance = options.tolerance(self._precision)
        self._random = RandomInputs(binding.program, options.pinned_shapes(binding), options.a, options.b, options.seed)
        self._notes = list(binding.notes)
        self._has_ties = False

    def run(self, onnx_model: str | None) -> ValidationResult:
        backend = f"{self._runtime.name} {self._runtime.version()}"
        trials = self._trials()
        roles = self._random.roles
        weaknesses = list(notes.weak_evidence(trials, self._tolerance, roles.suppresses))
        self._notes += weaknesses
        answers = []
        with Progress(f"Running {self._runtime.name}", len(trials)) as progress:
            for trial in trials:
                answers.append(self._answer(trial))
                progress.advance()
        runs = [self._judge(trial, got) for trial, got in zip(trials, answers, strict=True)]
        passed = all(run.passed for run in runs)
        if not passed and (doubt := self._binding.doubt_of_origin()):
            self._notes.append(doubt)
        says_little = weaknesses or all(is_exact(array) for array in trials[0].expected.values())
        if passed and says_little and not self._precision and self._runtime.name == "onnxruntime":
            trace, diagnosis = self._look_inside(min(trials, key=_size))
            passed = not diagnosis
        else:
            trace, diagnosis = self._investigate(trials, runs)
            passed = all(run.passed for run in runs)
        jumped = trace and diagnosis and diagnosis.kind == "jump" and diagnosis.tensor
        suspects = trace.suspects(jumped) if trace and jumped else []
        self._notes += notes.doubts_about_paddle(self._paddle, self._binding.program, suspects)
        self._advise(trials, runs, diagnosis)
        if self._options.reproducer:
            self._reproduce(trace, diagnosis)
        classifies = self._options.data and not roles.detector
        return ValidationResult(
            passed=passed,
            verdict=self._verdict(runs, passed),
            fluid_model=str(self._binding.program.path),
            onnx_model=onnx_model,
            reference=f"Paddle {self._paddle.version()}",
            backend=backend,
            expected_decimal=self._tolerance.decimal,
            rtol=self._tolerance.rtol,
            runs=runs,
            top1_agreement=notes.top1_agreement(trials, answers) if classifies else {},
            notes=list(dict.fromkeys(self._notes)),
            diagnosis=diagnosis,
            tensors=trace.tensors() if trace else [],
        )

    def _trials(self) -> list[Trial]:
        paddle, binding, options = self._paddle, self._binding, self._options
        feeds = read_feeds(options.data, binding, options.batch_size) if options.data else []
        try:
            with Progress("Starting Paddle"):
                release = paddle.release()
        except WorkerError as error:
            raise paddle_failure(paddle, binding, {}, error) from None
        if release and release < (3, 0, 0) and binding.program.format == "pir":
            raise ValidationError(
                f"Paddle {paddle.version()} cannot read {binding.program.path}. {how_to_get_paddle(binding.program)}"
            )
        with Progress("Running Paddle", len(feeds)) as progress:
            if not feeds:
                search = SizeSearch(paddle, binding, self._random)
                trials = search.trials(options.batch_size)
                self._notes += search.notes
                return trials
            trials = []
            for feed in feeds:
                trials.append(run_paddle(paddle, binding, feed))
                progress.advance()
            return trials

    def _answer(self, trial: Trial) -> dict[str, np.ndarray]:
        try:
            return self._runtime.run(self._binding.file.path, trial.inputs)
        except WorkerError as error:
            failure = explain_failure(self._runtime, self._binding, trial.inputs, error)
            if error.stage == "run" and self._runtime.name == "onnxruntime":
                # The node that fails is often only the first to trip over an earlier one's result.
                with contextlib.suppress(WorkerError):
                    diagnosis = self._trace(trial).diagnose()
                    if diagnosis and diagnosis.kind == "jump":
                        failure = ValidationError("\n".join([str(failure), *describe_diagnosis(diagnosis)]))
            raise failure from None

    def _judge(self, trial: Trial, got: Mapping[str, np.ndarray]) -> Run:
        outputs = []
        for name in self._binding.outputs:
            if name not in trial.expected:
                self._notes.append(f"This Paddle gives no offsets to compare {name} with.")
                continue
            want, array = trial.expected[name], np.asarray(got[name])
            if {want.shape, array.shape} == {(), (1,)} and scalars_differ(
                self._binding.program, self._paddle.release()
            ):
                self._notes.append(f"Paddle's releases disagree on whether {name} has the shape [] or [1].")
                array = array.reshape(want.shape)
            if self._runtime.name == "opencv" and want.size == array.size == 0:
                array = want  # OpenCV's empty tensors have no shape or type.
            outputs.append(compare_output(name, array, want, self._tolerance, self._random.roles.detector))
        return Run({name: array.shape for name, array in trial.inputs.items()}, outputs)

    def _trace(self, trial: Trial) -> Trace:
        with Progress("Comparing intermediate tensors"):
            return Trace(self._paddle, self._runtime, self._binding, trial)

    def _look_inside(self, trial: Trial) -> tuple[Trace | None, Diagnosis | None]:
        """Idle outputs, and labels, can match with a wrong operator too. So hold each operator to Paddle's values."""
        try:
            trace = self._trace(trial)
        except WorkerError:
            return None, None
        diagnosis = trace.diagnose()
        if diagnosis and diagnosis.kind == "jump":
            return trace, diagnosis
        if (count := len(trace.tensors())) > len(self._binding.outputs):
            self._notes.append(
                f"As these outputs can hide a fault, {count} tensors were compared: no operator differs."
            )
        return trace, None

    def _investigate(self, trials: list[Trial], runs: list[Run]) -> tuple[Trace | None, Diagnosis | None]:
        """Trace the failed runs, smallest first, until one shows a fault. A run that only hit a tie is replaced."""
        order = sorted(range(len(trials)), key=lambda number: _size(trials[number]))
        failed = [number for number in order if not runs[number].passed][:_MOST_TRACES]
        kept: tuple[Trace | None, Diagnosis | None] = (None, None)
        try:
            if not failed and self._options.report:
                return self._trace(trials[order[0]]), None
            for number in failed:
                trace = self._trace(trials[number])
                diagnosis = self._diagnose(trace, runs, number)
                if not kept[1] or (diagnosis and _SEVERITY.index(diagnosis.kind) > _SEVERITY.index(kept[1].kind)):
                    kept = (trace, diagnosis)
                if diagnosis and (diagnosis.kind == "jump" or notes.fitting_rtol(runs)):
                    break
        except WorkerError as error:
            self._notes.append(f"The intermediate tensors could not be compared: {summarise(str(error))}")
        return kept

    def _diagnose(self, trace: Trace, runs: list[Run], number: int) -> Diagnosis | None:
        diagnosis, trial = trace.diagnose(), trace.trial
        if diagnosis and diagnosis.kind == "tie" and diagnosis.operator and not self._options.data:
            # Random data is full of ties that real data would not have.
            untied = self._judge(trial, trace.outputs_without_ties())
            if not (untied.passed or notes.fitting_rtol([untied])):
                return diagnosis
            runs[number], self._has_ties = untied, True
            self._notes.append(
                f"In run {number + 1}, rounding of {figure(diagnosis.error_before)} tipped a near-tie at "
                f"{diagnosis.operator.name}, which changed the outputs. Its figures are from a second run, in which "
                "operators that choose read Paddle's values."
            )
            return None if untied.passed else trace.drift()
        if diagnosis and diagnosis.kind == "jump":
            if self._runtime.name != "onnxruntime" and self._right_in_onnxruntime(trial):
                self._notes.append(f"The same file matches in onnxruntime, so the fault is {self._runtime.name}'s.")
            return diagnosis
        failed = [output for output in runs[number].outputs if not output.passed]
        offsets = [output.name for output in failed if self._binding.outputs[output.name].level is not None]
        if all(output.name in offsets or math.isinf(output.absolute_error) for output in failed):
            # Rounding explains neither these nor a wrong type, and offsets have no names along the way.
            for name in offsets:
                nodes = self._binding.file.nodes_behind([name], trace.taps)[0]
                made_by = ", ".join(dict.fromkeys(origin for node in nodes for origin in origins(node)))
                self._notes.append(f"Only offsets differ. {name} is made by {made_by or 'nodes of no operator'}.")
            return diagnosis if diagnosis and diagnosis.kind == "tie" else None
        if notes.fitting_rtol([runs[number]]) or (diagnosis and diagnosis.kind == "tie"):
            return diagnosis
        right_unfused = self._right_unfused(trace)
        right_in_trace = trace.outputs and self._judge(trial, trace.outputs).passed
        if (right_unfused or right_in_trace) and (choices := trace.choices()):
            self._notes.append(
                f"Run {number + 1} matches when it is rounded in another order, so the cause may be a near-tie at "
                f"{' or '.join(choices[:_MOST_CHOICES])}. Check the part before that, exported with --outputs."
            )
        if right_unfused:
            explanation = (
                f"The outputs match when {self._runtime.name} cannot fuse nodes, so its own optimisations change "
                "them. Turn those down, or use another release of it."
            )
            return Diagnosis("runtime", explanation)
        return diagnosis

    def _right_unfused(self, trace: Trace) -> bool:
        outputs = trace.outputs  # Other runtimes fuse less when they must keep every tensor.
        if self._runtime.name == "onnxruntime":
            outputs = self._runtime.run(self._binding.file.path, trace.trial.inputs, optimise=False)
        return bool(outputs) and self._judge(trace.trial, outputs).passed

    def _right_in_onnxruntime(self, trial: Trial) -> bool:
        with contextlib.suppress(WorkerError), Runtime("onnxruntime", self._options.timeout) as runtime:
            run = self._judge(trial, runtime.run(self._binding.file.path, trial.inputs))
            return run.passed or (notes.fitting_rtol([run]) or 1) <= 1e-5
        return False

    def _advise(self, trials: list[Trial], runs: list[Run], diagnosis: Diagnosis | None) -> None:
        if self._tolerance.rtol != self._options.rtol:
            self._notes.append(
                f"This is an {self._precision} export, so it is held to a relative error of {self._tolerance.rtol:g}. "
                "Set another bound with --rtol or --expected_decimal."
            )
        if self._random.sequences and not self._random.roles.detector:
            exported = {source.value for source in self._binding.outputs.values() if source.level is not None}
            for name in trials[0].sequence_outputs:
                if self._binding.outputs[name].value not in exported:
                    self._notes.append(f"Paddle gives offsets with {name}, and the export has no {name}.lod.")
        if not diagnosis or diagnosis.kind != "jump":
            if self._tolerance.rtol is None:
                self._notes += notes.precision_limits(trials, runs, self._tolerance)
            if rtol := notes.fitting_rtol(runs):
                self._notes.append(f"The differences are of the size of rounding: --rtol {rtol:g} accepts them.")

    def _reproduce(self, trace: Trace | None, diagnosis: Diagnosis | None) -> None:
        folder = self._options.reproducer
        if not (folder and trace and diagnosis and diagnosis.operator):
            self._notes.append("No operator differs, so no reproducer was written.")
            return
        try:
            write_reproducer(folder, self._paddle, self._binding, trace, diagnosis)
            self._notes.append(f"A reproducer of {diagnosis.operator.name} is in the folder {folder}.")
        except WorkerError as error:
            self._notes.append(f"No reproducer: Paddle cannot run the operator by itself: {summarise(str(error))}")

    def _verdict(self, runs: list[Run], passed: bool) -> str:
        decimals, rtol = f"{self._tolerance.decimal}-decimal precision", self._tolerance.rtol
        outputs = [output for run in runs for output in run.outputs]
        if not all(output.passed for output in outputs):
            relative = "" if rtol is None else f", or a relative error of {rtol:g}"
            return f"The exported model does not achieve {decimals}{relative}."
        if not passed:
            return "The exported model differs from Paddle inside, though its outputs on these inputs hide that."
        if self._has_ties and self._precision and rtol is not None:
            return f"The exported model is within a relative error of {rtol:g}, but for near-ties."
        if all(output.absolute_error < self._tolerance.absolute for output in outputs):
            return f"The exported model achieves {decimals}."
        return f"The exported model is within a relative error of {rtol:g}."


def _size(trial: Trial) -> int:
    return sum(array.size for array in trial.inputs.values())
