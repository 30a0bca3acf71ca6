"""`convert --validate`: the export is written only if it matches Paddle."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fluid.read.load import load_program
from fluid_onnx.api.conversion_result import ConversionResult
from fluid_onnx.api.validating import check_destinations, validate_each, write_report
from fluid_onnx.errors import ValidationError
from fluid_onnx.validation.settings import ValidationOptions
from fluid_onnx.validation.verdict import ValidationResult
from fluid_onnx.write.destination import Destination
from fluid_onnx.write.files import PathLike, protecting
from fluid_onnx.write.probation import Probation


def convert_and_prove(
    convert: Callable[[Path], ConversionResult],
    fluid_model: PathLike,
    destination: Destination,
    options: ValidationOptions,
    files: Mapping[str, Any],
) -> tuple[ConversionResult, ValidationResult]:
    """`convert` writes the export to the path that it is given. One that does not pass is kept beside its place."""
    sources = load_program(Path(fluid_model), **files).files()
    with protecting(sources):
        destination.check(with_data=False)
        check_destinations(options, [*sources, destination.model, destination.data])
        probation = Probation(destination)
        conversion = convert(probation.draft.model)
        with_data = conversion.data_path is not None
        try:
            destination.check(with_data=with_data)
            # The report waits until the file has its last name.
            (validation,) = validate_each([fluid_model], conversion.path, replace(options, report=None), files)
        except ValidationError as error:
            raise ValidationError(f"{error}\n{probation.whereabouts()}") from None
        except BaseException:
            probation.discard()
            raise
        if validation.passed:
            probation.accept(with_data=with_data)
            conversion = conversion.moved_to(destination)
            validation.onnx_model = str(destination.model)
        else:
            validation.notes.append(probation.whereabouts())
    if options.report:
        write_report(validation, options.report)
    return conversion, validation
