"""`validate`, the way in."""

from __future__ import annotations

import dataclasses
import functools
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from fluid.program import Program
from fluid.read.load import load_program
from fluid.run.environments import SetupError, python_for
from fluid.run.reference import Paddle
from fluid_onnx.errors import OutputError, UsageError, ValidationError
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.onnx_file import OnnxFile
from fluid_onnx.running.ports import Ports
from fluid_onnx.translate.given_shapes import GivenShapes
from fluid_onnx.validation import hashes
from fluid_onnx.validation.judging import reach_verdict
from fluid_onnx.validation.live_reference import ask_paddle, taps_to_record
from fluid_onnx.validation.report import report_page
from fluid_onnx.validation.reproducer import FILE_NAMES, check_folder, reproduce
from fluid_onnx.validation.saved_reference import SavedReference, save_reference
from fluid_onnx.validation.settings import ValidationOptions
from fluid_onnx.validation.verdict import ValidationResult
from fluid_onnx.write.files import PathLike, atomic_write, is_same_file, protecting, real_path, writable_target

_IDLE_CONVERSION = (
    "--plugin and --opset_version had no effect: the file was checked as it is. Leave --onnx_model out to convert anew."
)


def validate(
    fluid_model: PathLike | None = None,
    onnx_model: PathLike | None = None,
    *,
    model_filename: str | None = None,
    params_filename: str | None = None,
    paddle_version: str | None = None,
    a: float = ValidationOptions.a,
    b: float = ValidationOptions.b,
    batch_size: int = ValidationOptions.batch_size,
    seed: int = ValidationOptions.seed,
    expected_decimal: int | None = None,
    rtol: float | None = None,
    input_shape: GivenShapes | None = None,
    data: PathLike | None = None,
    backend: str | None = None,
    paddle: str | None = None,
    paddle_python: PathLike | None = None,
    save_reference: PathLike | None = None,
    reference: PathLike | None = None,
    timeout: float = ValidationOptions.timeout,
    report: PathLike | None = None,
    reproducer: PathLike | None = None,
    target: str | None = None,
    opset_version: int | None = None,
    plugins: Sequence[str] = (),
) -> ValidationResult:
    """Run a model in Paddle and its export in an ONNX runtime, on the same inputs, and compare the outputs.

    The keywords are the flags of `fluid-onnx validate`. Without `onnx_model` the model is converted first, with
    `target`, `opset_version`, `plugins` and `input_shape`. A mismatch gives a result whose `passed` is false, with a
    diagnosis; `ValidationError` means that the two could not be compared.
    """
    options = ValidationOptions.from_names(locals())
    files = {"model_filename": model_filename, "params_filename": params_filename, "paddle_version": paddle_version}
    with protecting([plugins] if isinstance(plugins, str | Path) else plugins):
        (result,) = validate_each(
            [fluid_model], onnx_model, options, files, target=target, opset_version=opset_version, plugins=plugins
        )
    return result


def validate_each(
    fluid_models: Sequence[PathLike | None],
    onnx_model: PathLike | None,
    options: ValidationOptions,
    files: Mapping[str, Any],
    **conversion: Any,
) -> list[ValidationResult]:
    """Each Paddle is started once, however many models it serves."""
    results = []
    with ExitStack() as stack:
        started = functools.cache(lambda python: stack.enter_context(Paddle(python, options.timeout)))
        for model in fluid_models:
            job = _Job(model, onnx_model, options, files, conversion)
            if options.reference:
                results.append(job.against_file(SavedReference(options.reference)))
            else:
                results.append(job.against_paddle(started(job.paddles_python())))
    return results


def validate_with(
    paddle: Paddle,
    fluid_model: PathLike,
    onnx_model: PathLike | None,
    options: ValidationOptions,
    files: Mapping[str, Any] | None = None,
    **conversion: Any,
) -> ValidationResult:
    """As `validate`, with a Paddle that is already running."""
    return _Job(fluid_model, onnx_model, options, files or {}, conversion).against_paddle(paddle)


@dataclasses.dataclass
class _Job:
    fluid_model: PathLike | None
    onnx_model: PathLike | None
    options: ValidationOptions
    files: Mapping[str, Any]  # the keywords that choose among the model's files
    conversion: Mapping[str, Any]  # further keywords, for when there is no `onnx_model`
    remarks: list[str] = dataclasses.field(default_factory=list)

    @functools.cached_property
    def program(self) -> Program:
        if self.fluid_model is None:
            raise UsageError("Give --fluid_model, or else both --onnx_model and --reference.")
        return load_program(Path(self.fluid_model), **self.files)

    def paddles_python(self) -> str:
        if not self.options.paddle:
            return os.fspath(self.options.paddle_python or sys.executable)
        try:
            return python_for(self.program, announce=lambda text: print(text, file=sys.stderr, flush=True))
        except SetupError as error:
            raise ValidationError(str(error)) from None

    def against_paddle(self, paddle: Paddle) -> ValidationResult:
        options = self.options
        model_hashes = hashes.of_model(self.program)
        with self._opened() as (runtime, file, _):
            ports = Ports(self.program, file)
            reference = ask_paddle(paddle, ports, options)
            result, judge = reach_verdict(runtime, ports, reference, options)
            if options.reproducer:
                result.notes.append(reproduce(options.reproducer, paddle, judge.trace, result.diagnosis))
            if options.save_reference:
                # What a reduced or a wrong file was off by says nothing of another file's rounding.
                rounding = judge.earned_rounding if result.passed and not file.precision else {}
                taps = taps_to_record(runtime, judge.checkpoints, reference.trials, judge.traced)
                reference = dataclasses.replace(reference, rounding=rounding)
                save_reference(options.save_reference, ports, reference, taps, model_hashes)
                result.notes.append(f"Paddle's answers are saved in {options.save_reference}.")
            return self._finished(result, hashes.of_export(file) | model_hashes)

    def against_file(self, saved: SavedReference) -> ValidationResult:
        if self.fluid_model is not None and hashes.of_model(self.program) != saved.hashes:
            raise ValidationError(f"{saved.path}: it was saved for another model than {self.program.path}.")
        with self._opened() as (runtime, file, scratch):
            program = saved.program(scratch) if self.fluid_model is None else self.program
            ports = Ports(program, file, saved.taps)
            result, _ = reach_verdict(runtime, ports, saved.reference(ports), self.options)
            result.reference += f" (saved in {saved.path})"
            return self._finished(result, hashes.of_export(file) | saved.hashes)

    @contextmanager
    def _opened(self) -> Iterator[tuple[Runtime, OnnxFile, Path]]:
        """Give the runtime, the file to judge, and a folder for the while."""
        options = self.options
        sources = self.program.files() if self.fluid_model or not self.onnx_model else set()
        try:
            with Runtime(options.backend, options.timeout) as runtime, tempfile.TemporaryDirectory() as scratch:
                file = OnnxFile(self._export(Path(scratch)), Path(scratch))
                check_destinations(options, [*sources, file.path, *file.data_files])
                runtime.version()  # A runtime that is missing is said before the long part.
                yield runtime, file, Path(scratch)
        except (OSError, MemoryError) as error:
            raise ValidationError(
                f"The comparison ran out of room ({error}). Lower --batch_size, or free memory or space in "
                f"{tempfile.gettempdir()}."
            ) from error

    def _export(self, scratch: Path) -> Path:
        if self.onnx_model:
            if self.conversion.get("plugins") or self.conversion.get("opset_version"):
                self.remarks.append(_IDLE_CONVERSION)
            return Path(self.onnx_model)
        from fluid_onnx.api.conversion import convert

        assert self.fluid_model is not None
        path = scratch / "export" / "model.onnx"
        keywords = {"input_shape": self.options.input_shape, **self.files, **self.conversion}
        self.remarks += convert(self.fluid_model, path, **keywords).warnings
        return path

    def _finished(self, result: ValidationResult, sha256: dict[str, str]) -> ValidationResult:
        result.onnx_model = str(Path(self.onnx_model)) if self.onnx_model else None
        result.sha256 = sha256
        result.notes[:0] = [*self.remarks, *self.options.idle_flag_notes(converts=not self.onnx_model)]
        if self.options.report:
            write_report(result, self.options.report)
        return result


def write_report(result: ValidationResult, path: Path) -> None:
    with atomic_write(path) as file:
        file.write(report_page(result).encode())


def check_destinations(options: ValidationOptions, read: Sequence[Path]) -> None:
    """Before the long part, so that its result is not lost to a path that cannot be written."""
    read = [*read, *filter(None, [options.data, options.reference])]
    written = [path for path in (options.report, options.save_reference) if path]
    if options.reproducer:
        check_folder(options.reproducer)
        if real_path(options.reproducer) in {real_path(path).parent for path in read}:
            raise OutputError(
                f"{options.reproducer}: it holds the files that are being checked. Choose another folder."
            )
        written += [options.reproducer / name for name in sorted(FILE_NAMES)]
    with protecting([*read, options.paddle_python]):
        for position, path in enumerate(written):
            writable_target(path)
            if any(is_same_file(path, other) for other in written[:position]):
                raise OutputError(f"{path}: two of the results would be written to this file. Choose another name.")
