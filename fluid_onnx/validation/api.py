"""`validate`, the way in."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fluid.load import load_program
from fluid.reference import Paddle
from fluid_onnx.errors import OutputError, ValidationError
from fluid_onnx.files import PathLike, atomic_write, writable_target
from fluid_onnx.shapes import GivenShapes
from fluid_onnx.validation.binding import Binding
from fluid_onnx.validation.comparison import Comparison
from fluid_onnx.validation.onnx_file import OnnxFile
from fluid_onnx.validation.options import Options
from fluid_onnx.validation.report import report_page
from fluid_onnx.validation.reproducer import check_folder
from fluid_onnx.validation.result import ValidationResult
from fluid_onnx.validation.runtime import Runtime

_IDLE_CONVERSION = (
    "--plugin and --opset_version had no effect: the file was checked as it is. Leave --onnx_model out to convert anew."
)


def validate(
    fluid_model: PathLike,
    onnx_model: PathLike | None = None,
    *,
    model_filename: str | None = None,
    params_filename: str | None = None,
    paddle_version: str | None = None,
    a: float = Options.a,
    b: float = Options.b,
    batch_size: int = Options.batch_size,
    seed: int = Options.seed,
    expected_decimal: int | None = None,
    rtol: float | None = None,
    input_shape: GivenShapes | None = None,
    data: PathLike | None = None,
    backend: str = Options.backend,
    paddle_python: PathLike | None = None,
    timeout: float = Options.timeout,
    report: PathLike | None = None,
    reproducer: PathLike | None = None,
    opset_version: int | None = None,
    plugins: Sequence[str] = (),
) -> ValidationResult:
    """Run a model in Paddle and its export in an ONNX runtime, on the same inputs, and compare the outputs.

    The keywords are the flags of `fluid-onnx validate`. Without `onnx_model` the model is converted first, with
    `opset_version`, `plugins` and `input_shape`. A mismatch gives a result whose `passed` is false, with a diagnosis;
    `ValidationError` means that the two could not be compared.
    """
    options = Options(
        *(a, b, batch_size, seed, expected_decimal, rtol, input_shape),
        data=Path(data) if data else None,
        backend=backend,
        timeout=timeout,
        report=Path(report) if report else None,
        reproducer=Path(reproducer) if reproducer else None,
    )
    files = {"model_filename": model_filename, "params_filename": params_filename, "paddle_version": paddle_version}
    with Paddle(paddle_python, timeout) as paddle:
        return validate_with(
            paddle, fluid_model, onnx_model, options, files, opset_version=opset_version, plugins=plugins
        )


def validate_with(
    paddle: Paddle,
    fluid_model: PathLike,
    onnx_model: PathLike | None,
    options: Options,
    files: Mapping[str, Any] | None = None,
    **conversion: Any,
) -> ValidationResult:
    """As `validate`, with a Paddle that may serve many models."""
    files = files or {}
    program = load_program(Path(fluid_model), **files)
    try:
        with Runtime(options.backend, options.timeout) as runtime, tempfile.TemporaryDirectory() as scratch:
            path = Path(onnx_model or Path(scratch, "export", "model.onnx"))
            if onnx_model:
                remarks = [_IDLE_CONVERSION] if any(conversion.values()) else []
            else:
                from fluid_onnx.conversion import convert

                remarks = [*convert(fluid_model, path, input_shape=options.input_shape, **files, **conversion).warnings]
            exported = OnnxFile(path, Path(scratch))
            _check_destinations(options, [*program.files(), path, *exported.data_files])
            result = Comparison(paddle, runtime, Binding(program, exported), options).run(
                str(path) if onnx_model else None
            )
    except (OSError, MemoryError) as error:
        raise ValidationError(
            f"The comparison ran out of room ({error}). Lower --batch_size, or free memory or space in "
            f"{tempfile.gettempdir()}."
        ) from error
    result.notes[:0] = remarks
    if options.report:
        with atomic_write(options.report) as file:
            file.write(report_page(result).encode())
    return result


def _check_destinations(options: Options, read: list[Path]) -> None:
    """Before the long part, so that its result is not lost to a path that cannot be written."""
    read = [Path(os.path.realpath(path)) for path in (*read, options.data) if path]
    if options.report and writable_target(options.report) in read:
        raise OutputError(f"{options.report}: the report would overwrite a file that is being checked. Choose another.")
    if options.reproducer:
        check_folder(options.reproducer)
        if options.reproducer.resolve() in {path.parent for path in read}:
            raise OutputError(
                f"{options.reproducer}: it holds the files that are being checked. Choose another folder."
            )
