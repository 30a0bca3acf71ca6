"""The stage of a conversion that `--fp16`, `--int8` and `--int4` ask for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from fluid.read.configs.model_config import ModelConfig
from fluid_onnx.api.conversion_options import ConversionOptions
from fluid_onnx.compress.compressor import Request, choose_scheme
from fluid_onnx.compress.gains import Compression
from fluid_onnx.passes.pipeline import run_passes
from fluid_onnx.translate.walk import Converted
from fluid_onnx.write.labelling import label


def compress(
    converted: Converted, config: ModelConfig, metadata: Mapping[str, str], options: ConversionOptions
) -> Compression | None:
    if options.precision is None:
        return None
    request = Request(
        precision=options.precision,
        abilities=options.runtime.narrow_forms,
        calibration=Path(options.calibration) if options.calibration else None,
        max_error=options.max_error,
        keep_float=options.keep_float,
        program=converted.scope.program,
        config=config,
    )
    labelled = replace(converted.model)  # Samples are read by the names and the metadata that the file will have.
    label(labelled, options.rename or {}, metadata, None)
    scheme, report = choose_scheme(labelled, converted.scope, request)
    debug = options.debug is not False
    run_passes(converted.model, converted.scope, scheme.passes(), debug=debug, shown=options.shown_passes)
    return report
