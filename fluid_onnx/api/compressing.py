"""The stage of a conversion that `--fp16`, `--int8` and `--int4` ask for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fluid.read.configs.model_config import ModelConfig
from fluid_onnx.api.conversion_options import ConversionOptions
from fluid_onnx.api.sizing import translate_at_real_sizes
from fluid_onnx.api.whole_job import WholeJob
from fluid_onnx.compress import unrounding
from fluid_onnx.passes.pipeline import run_passes
from fluid_onnx.targets.narrow_forms import CPU_KERNELS
from fluid_onnx.translate.walk import Converted
from fluid_onnx.write.labelling import label

if TYPE_CHECKING:
    from fluid_onnx.compress.gains import Compression


def undo_quantisation(
    converted: Converted, job: WholeJob, config: ModelConfig, options: ConversionOptions, *, keeps_clipping: bool
) -> unrounding.Original | None:
    """For a model that Paddle quantised, and that is to be calibrated anew. Return its usual export, to judge by."""
    if not (options.int8 and options.calibration and unrounding.is_quantised(converted.model.graph)):
        return None
    passes = unrounding.unrounding_passes(keeps_clipping=keeps_clipping)
    run_passes(converted.model, converted.scope, passes, debug=options.debug is not False)
    original, _ = translate_at_real_sizes(converted.scope.program, job.network_options(), config)
    wrapper = job.wrap(original)
    run_passes(original.model, original.scope, options.passes)
    if wrapper:
        wrapper.join()
    return unrounding.Original(original.model, original.scope)


def advice_on_speed(converted: Converted, options: ConversionOptions) -> list[str]:
    """For a model that Paddle quantised, whose users may expect it to be fast as it is."""
    is_for_cpu_kernels = options.runtime.narrow_forms.integer_kernels is CPU_KERNELS
    if not is_for_cpu_kernels or not unrounding.has_quantised_convolutions(converted.model.graph):
        return []
    return [
        "The export rounds as Paddle does, which on a CPU can be slower than float32. "
        "--int8 --calibration PATH quantises it anew, for speed."
    ]


def compress(
    converted: Converted,
    original: unrounding.Original | None,
    config: ModelConfig,
    metadata: Mapping[str, str],
    options: ConversionOptions,
) -> Compression | None:
    if options.precision is None:
        return None
    from fluid_onnx.compress.compressor import Request, choose_scheme  # slow to import

    request = Request(
        precision=options.precision,
        abilities=options.runtime.narrow_forms,
        calibration=Path(options.calibration) if options.calibration else None,
        max_error=options.max_error,
        keep_float=options.keep_float,
        program=converted.scope.program,
        config=config,
        original=original,
    )
    labelled = replace(converted.model)  # Samples are read by the names and the metadata that the file will have.
    label(labelled, options.rename or {}, metadata, None)
    scheme, report = choose_scheme(labelled, converted.scope, request)
    debug = options.debug is not False
    run_passes(converted.model, converted.scope, scheme.passes(), debug=debug, shown=options.shown_passes)
    return report
