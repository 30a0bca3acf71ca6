"""Judge one model as it is exported, and with each fault, and say what became of each verdict."""

import hashlib
import zlib
from typing import NamedTuple

import numpy as np
import onnx

from fluid.read.load import load_program
from fluid.run.reference import Paddle
from fluid.run.worker import WorkerError
from fluid_onnx import UsageError, ValidationError, convert
from fluid_onnx.api.validating import validate_with
from fluid_onnx.running.array_files import write_arrays
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.error_measures import relative_error
from fluid_onnx.running.matching import is_detections
from fluid_onnx.running.onnx_file import OnnxFile
from fluid_onnx.running.ports import Ports
from fluid_onnx.validation.live_reference import ask_paddle
from fluid_onnx.validation.settings import ValidationOptions
from tests.verdicts.faults import FAULTS
from tests.verdicts.pictures import picture_inputs

# A fault counts when it moves an output by more than this share of its largest value,
ROUNDING = {"float32": 2.0**-18, "fp16": 2.0**-9, "int8": 2.0**-6}
# and by more than this many times the right export's own distance from Paddle.
SPREAD = 4
MOST_REMEMBERED_BYTES = 1 << 31

PASSED, FALSE_ALARM, LOSSY, UNJUDGED = "passed", "false alarm", "failed for its loss", "not judged"
CAUGHT, FALSE_BLAME, MISSED, HARMLESS = "caught", "false blame", "missed", "within rounding"
LISTED = "named, but not first"  # among operators that the export merged


class Verdict(NamedTuple):
    precision: str
    inputs: str  # "noise", "picture", or "recorded" for the case's own
    fault: str | None
    outcome: str
    detail: str = ""


class RememberingPaddle(Paddle):
    """All the copies of a model ask Paddle the same."""

    def __init__(self, python):
        super().__init__(python)
        self.answers = {}

    def run(self, program, feed, taps=()):
        return self._remembered(super().run, program, feed, tuple(taps))

    def tap(self, program, feed, taps):
        return self._remembered(super().tap, program, feed, tuple(taps))

    def _remembered(self, ask, program, feed, taps):
        inputs = [(hashlib.sha256(data.tobytes()).digest(), data.shape, repr(lod)) for data, lod in feed.values()]
        key = (ask.__name__, program.path, *inputs, taps)
        if key not in self.answers:
            if self._remembered_bytes() > MOST_REMEMBERED_BYTES:
                self.answers = {key: answer for key, answer in self.answers.items() if key[0] != "tap"}
            try:
                self.answers[key] = ask(program, feed, taps)
            except WorkerError as error:
                self.answers[key] = error
        if isinstance(self.answers[key], WorkerError):
            raise self.answers[key]
        return self.answers[key]

    def _remembered_bytes(self):
        tapped = [answer for answer in self.answers.values() if isinstance(answer, dict)]
        return sum(tensor.data.nbytes for answer in tapped for tensor in answer.values())


def verdicts_on(model, paddle, folder, precisions, *, with_faults=True, seed=0):
    program = load_program(model)
    ways = {"noise": ValidationOptions()}
    if arrays := picture_inputs(program, paddle):
        ways["picture"] = ValidationOptions(data=folder / "picture.npz")
        with ways["picture"].data.open("wb") as file, write_arrays(file) as add:
            for name, array in arrays.items():
                add(name, array)
    if recorded := sorted(model.parent.glob("run*.npz")):
        ways["recorded"] = ValidationOptions(data=recorded[0])
    for precision in precisions:
        export = folder / "right.onnx"
        try:
            convert(model, export, fp16=precision == "fp16", int8=precision == "int8")
        except UsageError:
            assert precision != "float32"
            continue  # as for int8 of a model without weights
        for inputs, options in ways.items():
            bench = _Bench(model, paddle, export, options, precision)
            outcome, detail = bench.as_exported()
            yield Verdict(precision, inputs, None, outcome, detail)
            for fault in FAULTS if with_faults and outcome == PASSED and inputs != "recorded" else ():
                name = fault.__name__.replace("_", " ")
                random = np.random.default_rng([seed, zlib.crc32(f"{len(program.variables)} {name} {inputs}".encode())])
                if found := bench.with_fault(fault, random):
                    yield Verdict(precision, inputs, name, *found)


class _Bench:
    def __init__(self, model, paddle, export, options, precision):
        self.model, self.paddle, self.export, self.options, self.precision = model, paddle, export, options, precision
        self.runtime = Runtime(options.backend, options.timeout)
        self.trials, self.right_answers = [], []

    def as_exported(self):
        try:
            result = validate_with(self.paddle, self.model, self.export, self.options)
        except ValidationError as error:
            return UNJUDGED, str(error)
        if not result.passed:
            blames_rounding = result.diagnosis and result.diagnosis.kind in ("drift", "tie")
            return LOSSY if self.precision == "int8" and blames_rounding else FALSE_ALARM, str(result)
        ports = Ports(load_program(self.model), OnnxFile(self.export, self.export.parent / "unused"))
        self.trials = ask_paddle(self.paddle, ports, self.options).trials
        self.right_answers = self._answers(self.export)
        return PASSED, ""

    def with_fault(self, fault, random):
        spoilt, path = onnx.load(self.export), self.export.with_name("spoilt.onnx")
        culprits = fault(spoilt, random)
        if not culprits:
            return None
        onnx.save(spoilt, path)
        try:
            answers = self._answers(path)
        except WorkerError:
            return None  # A file that does not run deceives nobody.
        if not self._shows(answers):
            return HARMLESS, ""
        planted = f"planted in {', '.join(sorted(culprits))}\n"
        try:
            result = validate_with(self.paddle, self.model, path, self.options)
        except ValidationError as error:
            return FALSE_BLAME, planted + str(error)
        if result.passed:
            return MISSED, planted + str(result)
        diagnosis = result.diagnosis
        if not diagnosis or diagnosis.kind != "jump":
            return FALSE_BLAME, planted + str(result)
        if culprits.intersection([diagnosis.operator.name, diagnosis.tensor]):
            return CAUGHT, ""
        return LISTED if culprits.intersection(diagnosis.merged_with) else FALSE_BLAME, planted + str(result)

    def _answers(self, path):
        return [self.runtime.run(path, trial.inputs) for trial in self.trials]

    def _shows(self, answers):
        """Whether an output has changed beyond rounding. Validation has no say in this."""
        runs = list(zip(self.trials, self.right_answers, answers, strict=True))
        for name in self.trials[0].expected:
            rounding = max(_distance(right[name], trial.expected[name]) for trial, right, _ in runs)
            change = max(_distance(spoilt[name], right[name]) for _, right, spoilt in runs)
            if change > max(ROUNDING[self.precision], SPREAD * rounding):
                return True
        return False


def _distance(got, want):
    if is_detections(got) and is_detections(want):  # whose rows may come in any order
        return relative_error(np.sort(got, axis=0), np.sort(want, axis=0))
    return relative_error(got, want)
