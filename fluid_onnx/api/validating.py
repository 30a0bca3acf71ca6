"""`validate`, the way in."""

from __future__ import annotations

import dataclasses
import functools
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from fluid.read import hashes
from fluid.read.configs.choosing import ConfigOptions, load_config
from fluid.read.configs.model_config import ModelConfig
from fluid.read.picture_files import is_pictures, pictures_in
from fluid.run.environments import SetupError, python_for
from fluid.run.reference import Paddle
from fluid_onnx.api.opening import OpenedModel, opened_model
from fluid_onnx.errors import OutputError, UsageError, ValidationError
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.onnx_file import OnnxFile
from fluid_onnx.running.ports import Ports
from fluid_onnx.translate.given_shapes import GivenShapes
from fluid_onnx.validation.judging import reach_verdict
from fluid_onnx.validation.live_reference import ask_paddle, own_python, taps_to_record
from fluid_onnx.validation.report import report_page
from fluid_onnx.validation.reproducer import FILE_NAMES, check_folder, reproduce
from fluid_onnx.validation.saved_reference import SavedReference, save_reference
from fluid_onnx.validation.settings import ValidationOptions
from fluid_onnx.validation.subject import Subject
from fluid_onnx.validation.verdict import ValidationResult
from fluid_onnx.validation.widened import restore_paddles_tensors
from fluid_onnx.write.files import PathLike, atomic_write, is_same_file, protecting, real_path, writable_target

Paddles = Callable[[str], Paddle]  # gives the one that runs under an interpreter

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
    config: bool | PathLike = True,
    dictionary: PathLike | None = None,
    picture_size: Sequence[int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    scale: float | None = None,
    channel_order: str | None = None,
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
        conversion = {"target": target, "opset_version": opset_version, "plugins": plugins}
        with paddles(options) as started:
            return validate_one(started, fluid_model, onnx_model, options, files, conversion)


@contextmanager
def paddles(options: ValidationOptions) -> Iterator[Paddles]:
    """Each Paddle is started once, however many models it serves."""
    with ExitStack() as stack:
        yield functools.cache(lambda python: stack.enter_context(Paddle(python, options.timeout)))


def validate_one(
    started: Paddles,
    fluid_model: PathLike | None,
    onnx_model: PathLike | None,
    options: ValidationOptions,
    files: Mapping[str, Any],
    conversion: Mapping[str, Any],
) -> ValidationResult:
    """`files` chooses among the model's files. `conversion` holds further keywords, for when there is no file yet."""
    with nullcontext() if fluid_model is None else opened_model(fluid_model, files) as model:
        result = _Job(model, onnx_model, options, conversion).run(started)
    write_report(result, options.report)
    return result


def validate_with(
    paddle: Paddle,
    fluid_model: PathLike,
    onnx_model: PathLike | None,
    options: ValidationOptions,
    files: Mapping[str, Any] | None = None,
    **conversion: Any,
) -> ValidationResult:
    """As `validate`, with a Paddle that is already running."""
    return validate_one(lambda _: paddle, fluid_model, onnx_model, options, files or {}, conversion)


def judge_draft(model: OpenedModel, draft: Path, options: ValidationOptions) -> ValidationResult:
    """It gathers all that the report needs, but leaves the writing to the caller."""
    with paddles(options) as started:
        return _Job(model, draft, options, {}).run(started)


@dataclasses.dataclass
class _Job:
    model: OpenedModel | None
    onnx_model: PathLike | None
    options: ValidationOptions
    conversion: Mapping[str, Any]
    remarks: list[str] = dataclasses.field(default_factory=list)

    def run(self, started: Paddles) -> ValidationResult:
        if self.options.reference:
            return self._against_file(SavedReference(self.options.reference))
        return self._against_paddle(started(self._paddles_python()))

    @property
    def _model(self) -> OpenedModel:
        if self.model is None:
            raise UsageError("Give --fluid_model, or else both --onnx_model and --reference.")
        return self.model

    @functools.cached_property
    def _config(self) -> ModelConfig:
        return load_config(self.model.program, self.options) if self.model else ModelConfig()

    def _paddles_python(self) -> str:
        if not self.options.paddle:
            return os.fspath(self.options.paddle_python or own_python(self._model.program, self.options.backend))
        try:
            return python_for(self._model.program, announce=lambda text: print(text, file=sys.stderr, flush=True))
        except SetupError as error:
            raise ValidationError(str(error)) from None

    def _against_paddle(self, paddle: Paddle) -> ValidationResult:
        options, program = self.options, self._model.program
        model_hashes = hashes.of_model(program)
        with self._opened() as (runtime, file, scratch):
            subject = Subject(program, self._config, file, options.data, scratch)
            ports = Ports(program, subject.network)
            reference = ask_paddle(paddle, ports, options, subject.picture_feeds(), self._config.usual_size())
            result, judge = reach_verdict(runtime, ports, reference, options)
            subject.complete(result, runtime, reference, model_hashes)
            if options.reproducer:
                result.notes.append(reproduce(options.reproducer, paddle, judge.trace, result.diagnosis))
            if options.save_reference:
                # What a reduced or a wrong file was off by says nothing of another file's rounding.
                rounding = judge.earned_rounding if result.passed and not file.precision else {}
                taps = taps_to_record(runtime, judge.checkpoints, reference.trials, judge.traced)
                reference = dataclasses.replace(reference, rounding=rounding)
                save_reference(options.save_reference, ports, reference, taps, model_hashes)
                result.notes.append(f"Paddle's answers are saved in {options.save_reference}.")
            return self._finished(result, file, model_hashes)

    def _against_file(self, saved: SavedReference) -> ValidationResult:
        if self.model and hashes.of_model(self.model.program) != saved.hashes:
            raise ValidationError(f"{saved.path}: it was saved for another model than {self.model.program.path}.")
        with self._opened() as (runtime, file, scratch):
            program = self.model.program if self.model else saved.program(scratch)
            subject = Subject(program, self._config, file, None, scratch)
            ports = Ports(program, subject.network, saved.taps)
            reference = saved.reference(ports)
            result, _ = reach_verdict(runtime, ports, reference, self.options)
            subject.complete(result, runtime, reference, saved.hashes)
            result.reference += f" (saved in {saved.path})"
            return self._finished(result, file, saved.hashes)

    @contextmanager
    def _opened(self) -> Iterator[tuple[Runtime, OnnxFile, Path]]:
        """Give the runtime, the file to judge, and a folder for the while."""
        options, model = self.options, self.model
        sources = [*model.program.files(), *options.config_files(model.program)] if model else []
        try:
            with Runtime(options.backend, options.timeout) as runtime, tempfile.TemporaryDirectory() as scratch:
                file = OnnxFile(self._export(Path(scratch)), Path(scratch))
                restore_paddles_tensors(file.model.graph)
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
            self.remarks += self._config.warnings
            return Path(self.onnx_model)
        from fluid_onnx.api.conversion import convert_opened
        from fluid_onnx.api.conversion_options import ConversionOptions

        path = scratch / "export" / "model.onnx"
        shared = ["input_shape", "data", *(field.name for field in dataclasses.fields(ConfigOptions))]
        options = ConversionOptions(**{name: getattr(self.options, name) for name in shared} | dict(self.conversion))
        self.remarks += convert_opened(self._model, path, options).warnings
        return path

    def _finished(self, result: ValidationResult, file: OnnxFile, model_hashes: dict[str, str]) -> ValidationResult:
        result.onnx_model = str(Path(self.onnx_model)) if self.onnx_model else None
        result.sha256 = hashes.of_files(onnx_model=[file.path], onnx_data=file.data_files) | model_hashes
        result.notes[:0] = [*self.remarks, *self.options.idle_flag_notes(converts=not self.onnx_model)]
        if self.model:
            result.fluid_model = self.model.shown(result.fluid_model)
            result.notes = list(map(self.model.shown, result.notes))
        return result


def write_report(result: ValidationResult, path: Path | None) -> None:
    if path:
        with atomic_write(path) as file:
            file.write(report_page(result).encode())


def check_destinations(options: ValidationOptions, read: Sequence[Path]) -> None:
    """Before the long part, so that its result is not lost to a path that cannot be written."""
    pictures = pictures_in(options.data) if options.data and is_pictures(options.data) else []
    read = [*read, *pictures, *filter(None, [options.data, options.reference])]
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
