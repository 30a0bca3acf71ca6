"""The verdict on a file: run it as a user would, and accept only the differences that rounding or a tie explains.

Rounding is never assumed. A trace first shows that each operator is right on that very input, and the error that is
left then sets the bound.
"""

from __future__ import annotations

import contextlib
import itertools
from dataclasses import dataclass

from fluid.program import origin_of
from fluid.run.reference import summarise
from fluid.run.worker import WorkerError
from fluid_onnx.errors import ValidationError
from fluid_onnx.graph.element_types import FLOAT32
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.backends import DEFAULT_BACKEND, Arrays
from fluid_onnx.running.operator_traits import Trait
from fluid_onnx.running.pieces import Piece
from fluid_onnx.running.ports import Ports
from fluid_onnx.running.roles import Roles
from fluid_onnx.support.progress import Progress
from fluid_onnx.validation import diagnosis, notes
from fluid_onnx.validation.checkpoints import find_checkpoints, upstream
from fluid_onnx.validation.false_names import false_names
from fluid_onnx.validation.inner_faults import find_inner_fault
from fluid_onnx.validation.jitter import jittered_runs
from fluid_onnx.validation.obstacles import advise_a_target, describe_shapes, explain_failure
from fluid_onnx.validation.outputs import Outputs
from fluid_onnx.validation.own_errors import Finding
from fluid_onnx.validation.proof import Proof
from fluid_onnx.validation.rounding import OF_TYPE
from fluid_onnx.validation.settings import ValidationOptions
from fluid_onnx.validation.summary import describe_diagnosis, figure
from fluid_onnx.validation.ties import Ties
from fluid_onnx.validation.tolerance import MOST_LOSS, EarnedBounds, Gap
from fluid_onnx.validation.tracing import Trace
from fluid_onnx.validation.trials import Reference, Trial
from fluid_onnx.validation.verdict import Diagnosis, Run, ValidationResult
from fluid_onnx.validation.worst_sample import worst_sample

_MOST_FAILED_TRACES = 3  # in search of a wrong operator, once the verdict is settled
_JITTERED_RUNS = 3
_JITTER_SPREAD = 2  # Jitter is already many times the usual rounding.


@dataclass
class _Attempt:
    number: int  # from 1, as the user sees it
    trial: Trial
    answer: Arrays
    past_ties: Run | None = None


class _FalseNamesError(Exception):
    """The checkpoints have changed, so the judging starts again."""


def reach_verdict(
    runtime: Runtime, ports: Ports, reference: Reference, options: ValidationOptions
) -> tuple[ValidationResult, Judge]:
    """The judge knows what was traced."""
    while True:
        judge = Judge(runtime, ports, reference, options)
        with contextlib.suppress(_FalseNamesError):
            return judge.result(), judge


class Judge:
    def __init__(self, runtime: Runtime, ports: Ports, reference: Reference, options: ValidationOptions) -> None:
        self._runtime, self._ports, self._reference, self._options = runtime, ports, reference, options
        self._chosen, self._earned = options.tolerance, EarnedBounds(ports, reference.rounding)
        self.checkpoints = find_checkpoints(ports)
        self._outputs = Outputs(ports, self.checkpoints, reference, runtime.backend, self._chosen or self._earned)
        self._proof = Proof(ports, self.checkpoints, reference, self._outputs.unseen, is_strict=not self._chosen)
        # A quantiser's steps are part of a model's rounding, but a chosen bound does not allow for them.
        self._ties = Ties(runtime, ports, self.checkpoints, with_quantisers=bool(self._chosen))
        self._clean_trace: Trace | None = None  # the latest that found each operator right
        self._long_sums: set[str] = set()  # tensors that only the rounding of a long sum has excused
        self._notes = [*ports.notes, *reference.notes]
        self._diagnosis: Diagnosis | None = None
        self.trace: Trace | None = None  # the one that the diagnosis is from, or else the first
        self.traced: list[Trial] = []

    @property
    def earned_rounding(self) -> dict[str, list[Gap]]:
        return dict(self._earned.earned)

    def result(self) -> ValidationResult:
        attempts = self._run_the_file()
        self._examine(attempts)
        self._check_long_sums_on_noise()
        runs = [self._run_of(attempt) for attempt in attempts]
        passed = not self._diagnosis and all(run.passed for run in runs)
        if passed:
            self._notes += self._proof.notes()
        self._advise(runs, passed)
        trials, answers = [each.trial for each in attempts], [each.answer for each in attempts]
        classifies = not self._reference.is_random and not Roles(self._ports.program).detector
        return ValidationResult(
            passed=passed,
            verdict=notes.last_line(runs, passed, self._chosen, self._ports.file.precision),
            fluid_model=str(self._ports.program.path),
            onnx_model=str(self._ports.file.path),
            reference=f"Paddle {self._reference.version}",
            backend=f"{self._runtime.name} {self._runtime.version()}",
            expected_decimal=self._chosen.decimal if self._chosen else None,
            rtol=self._chosen.rtol if self._chosen else None,
            runs=runs,
            top1_agreement=notes.top1_agreement(trials, answers) if classifies else {},
            notes=list(dict.fromkeys([*self._notes, *self._outputs.notes])),
            worst_sample=worst_sample(trials, answers, runs, self._reference.is_random),
            diagnosis=self._diagnosis,
            tensors=diagnosis.tensors_of(self.trace) if self.trace else [],
        )

    def _run_the_file(self) -> list[_Attempt]:
        attempts: list[_Attempt] = []
        with Progress(f"Running {self._runtime.name}", len(self._reference.trials)) as progress:
            for trial in self._reference.trials:
                try:
                    answer = self._runtime.run(self._ports.file.path, trial.inputs)
                except WorkerError as error:
                    # Other runtimes refuse what no user feeds, such as a picture narrower than a window.
                    if not trial.is_edge or self._runtime.name == DEFAULT_BACKEND:
                        raise self._why_it_stopped(trial, error) from None
                    self._notes.append(f"{self._runtime.name} stops on {describe_shapes(trial.inputs)}.")
                else:
                    attempts.append(_Attempt(len(attempts) + 1, trial, answer))
                progress.advance()
        return attempts

    def _why_it_stopped(self, trial: Trial, error: WorkerError) -> ValidationError:
        failure = explain_failure(self._runtime, self._ports, trial.inputs, error)
        if error.stage == "run" and self._runtime.name == DEFAULT_BACKEND:
            # The node that fails is often only the first to trip over an earlier one's result.
            trace = self._trace(trial)
            if trace and (wrong := trace.having(Finding.WRONG)):
                return ValidationError("\n".join([str(failure), *describe_diagnosis(diagnosis.jump(trace, wrong))]))
        return failure

    def _run_of(self, attempt: _Attempt) -> Run:
        return attempt.past_ties or self._outputs.compare(attempt.trial, attempt.answer)

    def _examine(self, attempts: list[_Attempt]) -> None:
        """Trace each run that is not yet explained, and as many others as it takes to have evidence."""

        def order(attempt: _Attempt) -> tuple[bool, bool, int, float]:
            run = self._run_of(attempt)
            worst = max((output.relative_error for output in run.outputs), default=0)
            return attempt.trial.is_edge, run.passed, attempt.trial.size, -worst

        failures = 0
        for attempt in sorted(attempts, key=order):
            matches = self._run_of(attempt).passed
            is_wanted = self._proof.wants_a_trace() or (self._options.report and not self.trace)
            if matches and (failures or not is_wanted):
                continue
            if not is_wanted and self._clean_trace and self._is_tie(attempt, self._clean_trace):
                continue
            trace = self._trace(attempt.trial)
            found = self._find_fault(attempt, trace, matches) if trace else None
            if not found and not matches:
                found = self._explain(attempt, trace)
            if not found and trace:
                found = self._loss_behind_idle_outputs(trace)
            is_jump = bool(found and found.kind == "jump")
            if is_jump or (found and not self._diagnosis):
                self._diagnosis, self.trace = found, trace
            self.trace = self.trace or trace
            if trace and not trace.having(Finding.WRONG) and not trace.having(Finding.UNKNOWN):
                self._clean_trace = trace
            failures += bool(found) or not self._run_of(attempt).passed
            if is_jump or failures == _MOST_FAILED_TRACES:
                return

    def _trace(self, trial: Trial) -> Trace | None:
        """In the runtime under test. If that cannot run the pieces, the default one can still prove the file."""
        trace = None
        self.traced.append(trial)
        try:
            trace = Trace(self._runtime, self.checkpoints, trial)
        except WorkerError as error:
            self._notes.append(
                f"The inner tensors could not be compared in {self._runtime.name}: {summarise(str(error))}"
            )
        self._proof.add(trace)
        trace = trace or self._trace_in_default_runtime(trial)
        if trace and (names := false_names(trace)):
            self._ports.false_names.update(names)
            raise _FalseNamesError
        if trace:
            self._long_sums.update(name for name, measure in trace.measures.items() if measure.own.is_of_a_long_sum)
        return trace

    def _check_long_sums_on_noise(self) -> None:
        """On a flat picture, their rounding could hide a fault. On a little noise it is small."""
        if self._chosen or not self._long_sums or (self._diagnosis and self._diagnosis.kind == "jump"):
            return
        excused = set(self._long_sums)
        trial = self._reference.spare_trial()
        trace = trial and self._trace(trial)
        if not trace:
            return
        program = self._ports.program
        wrong = [each for each in trace.having(Finding.WRONG) if each.tensor in excused]
        if wrong and not notes.unfairness(self._reference, program, wrong[0].operators):
            self._diagnosis, self.trace = diagnosis.jump(trace, wrong), trace

    def _trace_in_default_runtime(self, trial: Trial) -> Trace | None:
        if self._runtime.name != DEFAULT_BACKEND:
            with contextlib.suppress(WorkerError, ValidationError):
                runtime = Runtime(DEFAULT_BACKEND, self._options.timeout)
                runtime.version()
                return Trace(runtime, self.checkpoints, trial)
        return None

    def _find_fault(self, attempt: _Attempt, trace: Trace, matches: bool) -> Diagnosis | None:
        if matches and self._chosen and not self._proof.outputs_say_little:
            return None  # The user's bound is on the outputs, and they meet it.
        wrong = trace.having(Finding.WRONG)
        while wrong:
            inner = find_inner_fault(trace, wrong[0])
            operators = inner.suspects if inner else wrong[0].operators
            unfair = notes.unfairness(self._reference, self._ports.program, operators)
            if not unfair:
                break
            if not matches:
                raise unfair
            del wrong[0]
        else:
            return None
        if trace.runtime.name != DEFAULT_BACKEND:
            second_opinion = self._trace_in_default_runtime(attempt.trial)
            if second_opinion and not second_opinion.having(Finding.WRONG):
                self._notes.append(
                    f"The same file matches in {DEFAULT_BACKEND}, so the fault is {self._runtime.name}'s."
                )
                self._notes += advise_a_target(self._runtime, self._ports.file)
        return diagnosis.jump(trace, wrong, inner)

    def _explain(self, attempt: _Attempt, trace: Trace | None) -> Diagnosis | None:
        """For outputs that differ, though no operator is wrong. Returns None if rounding or a tie is the cause."""
        if trace and not trace.having(Finding.UNKNOWN):
            self._earn_from_trace(attempt, trace)
            if self._run_of(attempt).passed or self._is_tie(attempt, trace):
                return None
        if not self._chosen:
            self._earn_from_jitter(attempt)
            if self._run_of(attempt).passed:
                return None
        return self._cause(attempt, trace) if trace else None

    def _earn_from_trace(self, attempt: _Attempt, trace: Trace) -> None:
        tipped = set(trace.tipped())
        for name, gap in self._outputs.gaps(attempt.trial, trace.outputs).items():
            if tipped.isdisjoint(upstream(self.checkpoints, [name])):
                self._earned.earn(name, gap)

    def _earn_from_jitter(self, attempt: _Attempt) -> None:
        """One run's rounding can be small by chance. So see how far the file's own outputs move."""
        trial, file = attempt.trial, self._ports.file
        piece = Piece.cut(file, file.outputs, {}, self._runtime)
        runs = jittered_runs(piece, self._runtime, trial.inputs, [OF_TYPE[FLOAT32]], optimise=True)
        with contextlib.suppress(WorkerError):
            for moved in itertools.islice(runs, _JITTERED_RUNS):
                for name, gap in self._outputs.gaps(trial.expecting(attempt.answer), moved).items():
                    self._earned.earn(name, gap, _JITTER_SPREAD)

    def _is_tie(self, attempt: _Attempt, trace: Trace) -> bool:
        try:
            guided = self._ties.follow(attempt.trial, trace)
        except WorkerError:
            return False
        if not guided:
            return False
        for name, gap in self._outputs.gaps(attempt.trial, guided.unfused_outputs).items():
            if name not in guided.tipped_outputs:
                self._earned.earn(name, gap)
        run = self._outputs.compare_past_ties(attempt.trial, attempt.answer, guided.outputs, guided.tipped_outputs)
        if run.passed:
            attempt.past_ties = run
            cause = (
                f"rounding of {figure(guided.error_before)} tipped a near-tie"
                if guided.error_before
                else "there is a tie"
            )
            self._notes.append(
                f"In run {attempt.number}, {cause} at {origin_of(guided.tipped[0].suspects[0])}. "
                "Either choice is right, so what follows was judged on Paddle's."
            )
        return run.passed

    def _cause(self, attempt: _Attempt, trace: Trace) -> Diagnosis | None:
        failed = [output for output in self._run_of(attempt).outputs if not output.passed]
        offsets = [output.name for output in failed if self._ports.outputs[output.name].level is not None]
        if len(offsets) == len(failed):
            self._notes += [notes.wrong_offsets(self._ports, name) for name in offsets]
            return None
        if self._is_right_unfused(attempt, trace):
            return Diagnosis(
                "runtime",
                f"Each operator is right, and the outputs match in {trace.runtime.name} when it fuses no nodes. So "
                f"{self._runtime.name} changes them as it optimises. Turn that down, or use another release of it.",
            )
        tipped = trace.tipped()
        is_gross = any(output.problem for output in failed)
        return diagnosis.tie(trace, tipped[0]) if tipped and is_gross else diagnosis.drift(trace)

    def _is_right_unfused(self, attempt: _Attempt, trace: Trace) -> bool:
        """And by so much that the difference is not one of luck, near a bound."""
        unfused = self._outputs.compare(attempt.trial, trace.outputs)
        if not unfused.outputs or not unfused.passed:
            return False
        bounds = EarnedBounds(self._ports)
        for name, gap in self._outputs.gaps(attempt.trial, trace.outputs).items():
            bounds.earn(name, gap)
        return any(
            output.problem
            or not bounds.is_rounding(
                output.name, attempt.trial.expected[output.name], Gap(output.absolute_error, output.relative_error)
            )
            for output in self._run_of(attempt).outputs
            if not output.passed
        )

    def _loss_behind_idle_outputs(self, trace: Trace) -> Diagnosis | None:
        """A reduced precision can ruin a model whose outputs, on these inputs, do not show it."""
        if self._chosen or not self._ports.file.precision or trace.tipped():
            return None
        errors = (trace.measures[name].error or 0 for name in self._proof.stand_ins(trace))
        return diagnosis.drift(trace) if max(errors, default=0) > MOST_LOSS else None

    def _advise(self, runs: list[Run], passed: bool) -> None:
        ports, trials = self._ports, self._reference.trials
        kind = self._diagnosis.kind if self._diagnosis else None
        if not passed and (doubt := ports.doubt_of_origin()):
            self._notes.append(doubt)
        self._notes += notes.doubts_about_paddle(self._reference, ports.program, kind == "jump")
        has_sequences = any(ports.program.variables[name].lod_level for name in ports.program.inputs)
        if has_sequences and not Roles(ports.program).detector:
            self._notes += notes.missing_offsets(ports, trials[0])
        if not passed and ports.file.precision == "int8" and any(map(Trait.QUANTISES.fits, ports.program.block.walk())):
            self._notes.append(
                "--int8 has quantised this model anew, so the export lacks Paddle's own rounding, and differs by that. "
                "Validate the export without --int8, and judge this one by the summary of its conversion."
            )
        if kind == "drift" and self._chosen:
            self._notes += notes.precision_limits(trials, runs, self._chosen)
            self._notes.append("Leave out --expected_decimal and --rtol to be held to this model's own rounding.")
        elif kind in ("drift", "tie") and ports.file.precision:
            self._notes.append(
                f"At {ports.file.precision}, the error passes {MOST_LOSS:.0%} of the largest value. Keep more of the "
                "model in float32, or accept that with --rtol."
            )
