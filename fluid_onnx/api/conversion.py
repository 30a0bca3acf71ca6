"""`convert`: files to program, program to graph, graph to file."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fluid.program import Program
from fluid.read import hashes
from fluid.read.configs.choosing import load_config, needed_preparation
from fluid.read.configs.model_config import ModelConfig
from fluid_onnx.api.compressing import advice_on_speed, compress, undo_quantisation
from fluid_onnx.api.conversion_options import ConversionOptions
from fluid_onnx.api.conversion_result import ConversionResult, TensorInfo, data_note, describe_release
from fluid_onnx.api.opening import OpenedModel, opened_model
from fluid_onnx.api.sizing import translate_at_real_sizes
from fluid_onnx.api.targeting import advice_on_targets, refuse_obstacles
from fluid_onnx.api.whole_job import WholeJob
from fluid_onnx.compress.unrounding import UnlikeOriginalError
from fluid_onnx.errors import OpsetError, UnsupportedError, UsageError, our_faults_in
from fluid_onnx.graph.values import Value
from fluid_onnx.passes.pipeline import run_passes
from fluid_onnx.support.constants import CHARACTERS_KEY, DEFAULT_OPSET, OPTIONS_KEY, SOURCE_KEY
from fluid_onnx.translate.given_shapes import GivenShapes
from fluid_onnx.translate.walk import Converted
from fluid_onnx.write.accounting import count_parameter_bytes
from fluid_onnx.write.description import describe_model, dictionary_misfit
from fluid_onnx.write.destination import Destination
from fluid_onnx.write.files import PathLike, protecting
from fluid_onnx.write.labelling import label
from fluid_onnx.write.serialise import serialise
from fluid_onnx.write.writer import needs_external_data, write_single_file, write_with_external_data

if TYPE_CHECKING:
    from fluid_onnx.compress.gains import Compression


def convert(
    fluid_model: PathLike,
    onnx_model: PathLike,
    *,
    model_filename: str | None = None,
    params_filename: str | None = None,
    paddle_version: str | None = None,
    target: str | None = None,
    opset_version: int | None = None,
    input_shape: GivenShapes | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    rename: Mapping[str, str] | None = None,
    metadata: Mapping[str, str] | None = None,
    config: bool | PathLike = True,
    dictionary: PathLike | None = None,
    picture_size: Sequence[int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    scale: float | None = None,
    channel_order: str | None = None,
    with_preprocessing: bool = False,
    with_postprocessing: bool | str = False,
    fp16: bool = False,
    int8: bool = False,
    int4: bool = False,
    calibration: PathLike | None = None,
    max_error: float | None = None,
    keep_float: int = 0,
    optimize: bool = True,
    external_data: bool | PathLike = False,
    plugins: Sequence[str | Path] = (),
    custom_ops: Mapping[str, str] | None = None,
    debug: bool | Sequence[str] = False,
) -> ConversionResult:
    """Export a PaddlePaddle inference model to an ONNX file. The keywords are the flags of `fluid-onnx convert`.

    Raises a FluidOnnxError, and leaves any existing output as it was, unless the whole export succeeds.
    """
    options = ConversionOptions.from_names(locals())
    with opened_model(fluid_model, options.for_reading) as model:
        return convert_opened(model, onnx_model, options)


def convert_opened(model: OpenedModel, onnx_model: PathLike, options: ConversionOptions) -> ConversionResult:
    result = convert_program(model.program, onnx_model, options)
    return replace(
        result, notes=tuple(map(model.shown, result.notes)), warnings=tuple(map(model.shown, result.warnings))
    )


def convert_at_any_opset(model: OpenedModel, onnx_model: PathLike, options: ConversionOptions) -> ConversionResult:
    """As Paddle2ONNX does, it goes on to a later opset than the one that was asked for."""
    try:
        return convert_opened(model, onnx_model, options)
    except OpsetError as error:
        result = convert_opened(model, onnx_model, replace(options, opset_version=error.needed))
    note = f"The opset is {result.opset}, not {options.opset_version}: it is the lowest that works."
    return replace(result, notes=(note, *result.notes))


def convert_program(program: Program, onnx_model: PathLike, options: ConversionOptions) -> ConversionResult:
    try:
        return _convert(program, onnx_model, options, keeps_clipping=False)
    except UnlikeOriginalError:  # A model that Paddle quantised is faster without its clipping, but this one needs it.
        return _convert(program, onnx_model, options, keeps_clipping=True)


def _convert(
    program: Program, onnx_model: PathLike, options: ConversionOptions, *, keeps_clipping: bool
) -> ConversionResult:
    destination = Destination.of(onnx_model, options.external_data)
    sources = [*program.files(), *options.config_files(program), options.calibration, *options.plugins]
    with our_faults_in(f"converting {program.path}"), protecting(sources), ThreadPoolExecutor(1) as background:
        destination.check(with_data=bool(options.external_data))
        config = _checked_config(program, options)
        job = WholeJob(program, config, options)
        source_hashes = background.submit(hashes.of_model, program)  # meanwhile, as it reads every weight
        converted, size_notes = translate_at_real_sizes(program, job.network_options(), config)
        metadata = _description(converted, config, options)
        with _naming_the_file(program):
            original = undo_quantisation(converted, job, config, options, keeps_clipping=keeps_clipping)
            wrapper = job.wrap(converted)
            _rewrite(converted, options)
            metadata |= wrapper.join() if wrapper else {}
            compression = compress(converted, original, config, metadata, options)
            refuse_obstacles(converted, options)
            metadata |= {SOURCE_KEY: json.dumps(source_hashes.result()), OPTIONS_KEY: json.dumps(options.record)}
            label(converted.model, options.rename or {}, {**metadata, **(options.metadata or {})}, options.precision)
            written = _write(converted, destination, options)
        return _report(converted, written, compression, options, [*config.summary(), *size_notes, *job.notes])


def _checked_config(program: Program, options: ConversionOptions) -> ModelConfig:
    config = load_config(program, options)
    if options.calibration:
        from fluid.read.picture_files import is_pictures

        if is_pictures(Path(options.calibration)):
            needed_preparation(config, program, "--calibration with pictures")
    return config


def _description(converted: Converted, config: ModelConfig, options: ConversionOptions) -> dict[str, str]:
    """Return the metadata that comes of the config, and add its warnings to the conversion's."""
    metadata, warnings = describe_model(config)
    converted.warnings += [*config.warnings, *warnings]
    if not options.outputs and (misfit := dictionary_misfit(config, converted.model.graph.outputs[0].shape or ())):
        if options.dictionary:
            raise UsageError(f"{options.dictionary}: {misfit}. Give the one that the model was trained with.")
        converted.warnings.append(f"{config.source}: {misfit}. Give the right one with --dictionary.")
    if config.task == "text recognition" and CHARACTERS_KEY not in {**metadata, **(options.metadata or {})}:
        converted.warnings.append("The model reads text, but comes without its dictionary. Give --dictionary FILE.")
    return metadata


@contextmanager
def _naming_the_file(program: Program) -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        raise UnsupportedError(f"{program.path}: {error}") from error


def _rewrite(converted: Converted, options: ConversionOptions) -> None:
    debug = options.debug is not False
    run_passes(converted.model, converted.scope, options.passes, debug=debug, shown=options.shown_passes)


class _Written(NamedTuple):
    path: Path
    data_path: Path | None

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self if path)


def _write(converted: Converted, destination: Destination, options: ConversionOptions) -> _Written:
    skeleton = serialise(converted.model)
    if options.external_data or needs_external_data(skeleton):
        write_with_external_data(skeleton, destination)
        return _Written(destination.model, destination.data)
    write_single_file(skeleton, destination.model)
    return _Written(destination.model, None)


def _report(
    converted: Converted,
    written: _Written,
    compression: Compression | None,
    options: ConversionOptions,
    remarks: list[str],
) -> ConversionResult:
    model, program = converted.model, converted.scope.program
    compression = compression and replace(compression, size=written.size)
    notes = [*remarks, *(compression.lines() if compression else advice_on_speed(converted, options))]
    if model.opset != (asked := options.opset_version or DEFAULT_OPSET):
        reason = f"{converted.opset_reason} needs it" if converted.opset_reason else "no lower one is written"
        notes.insert(0, f"The opset is {model.opset}, not {asked}, because {reason}.")
    if written.data_path:
        notes.append(data_note(written.data_path))
    advice = advice_on_targets(converted, options, written.path.name)
    return ConversionResult(
        path=written.path,
        data_path=written.data_path,
        format=program.format,
        release=describe_release(program),
        opset=model.opset,
        inputs=_describe(model.input_names, model.graph.inputs),
        outputs=_describe(model.output_names, model.graph.outputs),
        operators=program.saved_operator_count,
        nodes=sum(1 for _ in model.graph.walk()),
        size=written.size,
        parameters=count_parameter_bytes(converted),
        target=options.runtime.name,
        needs_target=advice.needs_target,
        notes=(*notes, *advice.notes),
        warnings=tuple(converted.warnings),
        compression=compression,
    )


def _describe(names: list[str], values: list[Value]) -> tuple[TensorInfo, ...]:
    return tuple(TensorInfo(name, value.dtype.name, value.shape) for name, value in zip(names, values, strict=True))
