"""`validate`, the way in."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fluid.read.load import load_program
from fluid.run.reference import Paddle
from fluid_onnx.errors import OutputError, ValidationError
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.onnx_file import OnnxFile
from fluid_onnx.running.ports import Ports
from fluid_onnx.translate.given_shapes import GivenShapes
from fluid_onnx.validation.judging import Comparison
from fluid_onnx.validation.report import report_page
from fluid_onnx.validation.reproducer import FILE_NAMES, check_folder
from fluid_onnx.validation.settings import Options
from fluid_onnx.validation.verdict import ValidationResult
from fluid_onnx.write.files import PathLike, atomic_write, protecting, real_path, writable_target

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
    plugin_files = [plugins] if isinstance(plugins, str | Path) else plugins
    with protecting([paddle_python, *plugin_files]), Paddle(paddle_python, timeout) as paddle:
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
                from fluid_onnx.api.conversion import convert

                remarks = [*convert(fluid_model, path, input_shape=options.input_shape, **files, **conversion).warnings]
            exported = OnnxFile(path, Path(scratch))
            check_destinations(options, [*program.files(), path, *exported.data_files])
            result = Comparison(paddle, runtime, Ports(program, exported), options).run(
                str(path) if onnx_model else None
            )
    except (OSError, MemoryError) as error:
        raise ValidationError(
            f"The comparison ran out of room ({error}). Lower --batch_size, or free memory or space in "
            f"{tempfile.gettempdir()}."
        ) from error
    if options.data and (options.a, options.b, options.seed) != (Options.a, Options.b, Options.seed):
        remarks.append("--a, --b and --seed had no effect: the inputs came from --data.")
    if options.data and options.input_shape and onnx_model:
        remarks.append("--input_shape did not choose the sizes that were compared: they came from --data.")
    result.notes[:0] = remarks
    if options.report:
        with atomic_write(options.report) as file:
            file.write(report_page(result).encode())
    return result


def check_destinations(options: Options, read: Sequence[Path]) -> None:
    """Before the long part, so that its result is not lost to a path that cannot be written."""
    read = [*read, *filter(None, [options.data])]
    with protecting(read):
        if options.report:
            writable_target(options.report)
        if not options.reproducer:
            return
        check_folder(options.reproducer)
        if real_path(options.reproducer) in {real_path(path).parent for path in read}:
            raise OutputError(
                f"{options.reproducer}: it holds the files that are being checked. Choose another folder."
            )
        for name in FILE_NAMES:
            if writable_target(options.reproducer / name) == (options.report and real_path(options.report)):
                raise OutputError(f"{options.report}: the reproducer has a file of this name. Choose another.")
