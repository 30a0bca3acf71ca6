"""`convert --validate`: the export is written only if it matches Paddle."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fluid_onnx.api.conversion_result import ConversionResult
from fluid_onnx.api.opening import OpenedModel
from fluid_onnx.api.validating import check_destinations, judge_draft, write_report
from fluid_onnx.errors import ValidationError
from fluid_onnx.validation.settings import ValidationOptions
from fluid_onnx.validation.verdict import ValidationResult
from fluid_onnx.write.destination import Destination
from fluid_onnx.write.files import protecting
from fluid_onnx.write.probation import Probation


def convert_and_prove(
    convert: Callable[[Path], ConversionResult],
    model: OpenedModel,
    destination: Destination,
    options: ValidationOptions,
) -> tuple[ConversionResult, ValidationResult]:
    """`convert` writes the export to the path that it is given. One that does not pass is kept beside its place."""
    sources = [*model.program.files(), *options.config_files(model.program)]
    with protecting(sources):
        destination.check(with_data=False)
        check_destinations(options, [*sources, destination.model, destination.data])
        probation = Probation(destination)
        conversion = convert(probation.draft.model)
        with_data = conversion.data_path is not None
        try:
            destination.check(with_data=with_data)
            validation = judge_draft(model, conversion.path, options)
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
    validation.notes[:] = [note for note in validation.notes if note not in conversion.warnings]
    gains = conversion.compression.lines() if conversion.compression else []
    # Only now does the file have its last name.
    write_report(replace(validation, notes=[*gains, *validation.notes]), options.report)
    return conversion, validation
