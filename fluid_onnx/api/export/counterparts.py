"""What a layer is compared with: a trial export in onnxruntime, and the saved program in a second Paddle."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from functools import cached_property

from fluid.program import Program
from fluid.run.reference import Paddle
from fluid.run.worker import Tensor, WorkerError
from fluid_onnx.api.conversion import convert_program
from fluid_onnx.api.conversion_options import ConversionOptions
from fluid_onnx.api.export.samples import Feed
from fluid_onnx.errors import ValidationError
from fluid_onnx.running import backends
from fluid_onnx.validation.tolerance import Tolerance

# The keywords of `convert` that shape the trial. The others only label or store it, or round it on purpose.
_TRIAL_OPTIONS = ("opset_version", "input_shape", "optimize", "plugins")


class Runners:
    def __init__(self, program: Program, options: ConversionOptions) -> None:
        self._program = program
        self.options = options
        self._trial = program.path.parent / "trial" / "model.onnx"
        self._processes = ExitStack()
        self.no_export_because = self._prepare_trial(options)

    def __enter__(self) -> Runners:
        return self

    def __exit__(self, *exception: object) -> None:
        self._processes.close()

    @cached_property
    def _paddle(self) -> Paddle:
        """It takes seconds to start, and a right export never needs it."""
        return self._processes.enter_context(Paddle())

    def run_best(self, feed: Feed, timeout: float | None) -> Feed:
        """Run the export, or the saved program if there is none to run. Raises `WorkerError`."""
        if self.no_export_because:
            return self.run_saved(feed)
        try:
            run = backends.load(backends.DEFAULT_BACKEND, self._trial, timeout) if timeout else self._session
            return run(self._own(feed))
        except Exception as error:  # onnxruntime's exceptions have no base of their own
            raise WorkerError("hang" if isinstance(error, TimeoutError) else "run", str(error)) from None

    def run_saved(self, feed: Feed) -> Feed:
        outputs, _ = self._paddle.run(self._program, self._tensors(feed))
        return {name: tensor.data for name, tensor in outputs.items()}

    def conversion_fault(self, feed: Feed, tolerance: Tolerance) -> str | None:
        """What validation finds wrong with the export on these inputs, unless it is only rounding."""
        from fluid_onnx.api.validating import validate_with
        from fluid_onnx.running.array_files import write_arrays
        from fluid_onnx.validation.settings import ValidationOptions

        data = self._trial.with_name("inputs.npz")
        with data.open("wb") as file, write_arrays(file) as add:
            for name, array in self._own(feed).items():
                add(name, array)
        options = ValidationOptions(
            batch_size=sys.maxsize, expected_decimal=tolerance.decimal, rtol=tolerance.rtol, data=data
        )
        try:
            result = validate_with(self._paddle, self._program.path, self._trial, options, self.options.for_reading)
        except ValidationError as error:
            return str(error)
        diagnosis = result.diagnosis
        if result.passed or (diagnosis and diagnosis.kind in ("drift", "tie")):
            return None
        return str(result)

    def _prepare_trial(self, options: ConversionOptions) -> str:
        """Convert and load the trial. Return the reason if there can be none."""
        for keyword in ("inputs", "outputs", "custom_ops"):
            if getattr(options, keyword):
                return f"{keyword}= was given"
        trial_options = ConversionOptions(**{keyword: getattr(options, keyword) for keyword in _TRIAL_OPTIONS})
        convert_program(self._program, self._trial, trial_options)
        try:
            backends.version(backends.DEFAULT_BACKEND)
        except ValidationError:
            return "onnxruntime is not installed"
        try:
            self._session = backends.load(backends.DEFAULT_BACKEND, self._trial)
        except Exception as error:
            return f"onnxruntime cannot load it ({error})"
        return ""

    def _own(self, feed: Feed) -> Feed:
        return {name: feed[name] for name in self._program.inputs}

    def _tensors(self, feed: Feed) -> dict[str, Tensor]:
        return {name: Tensor(array, []) for name, array in self._own(feed).items()}
