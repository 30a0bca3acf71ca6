"""`convert`: files to program, program to graph, graph to file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from fluid.program import Program
from fluid.read.load import load_program
from fluid_onnx.api.conversion_options import ConversionOptions
from fluid_onnx.api.conversion_result import ConversionResult, TensorInfo, data_note, describe_release
from fluid_onnx.api.targeting import advice_on_targets, refuse_obstacles
from fluid_onnx.api.translation import translate
from fluid_onnx.errors import UnsupportedError, our_faults_in
from fluid_onnx.graph.values import Value
from fluid_onnx.passes.pipeline import run_passes
from fluid_onnx.support.constants import DEFAULT_OPSET
from fluid_onnx.translate.given_shapes import GivenShapes
from fluid_onnx.translate.walk import Converted
from fluid_onnx.write.accounting import ParameterBytes, count_parameter_bytes
from fluid_onnx.write.destination import Destination
from fluid_onnx.write.files import PathLike, protecting
from fluid_onnx.write.labelling import label
from fluid_onnx.write.serialise import serialise
from fluid_onnx.write.writer import needs_external_data, write_single_file, write_with_external_data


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
    fp16: bool = False,
    int8: bool = False,
    calibration: PathLike | None = None,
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
    return convert_files(fluid_model, onnx_model, ConversionOptions.from_names(locals()))


def convert_files(fluid_model: PathLike, onnx_model: PathLike, options: ConversionOptions) -> ConversionResult:
    with our_faults_in(f"reading {fluid_model}"):
        program = load_program(Path(fluid_model), **options.for_reading)
    return convert_program(program, onnx_model, options)


def convert_program(program: Program, onnx_model: PathLike, options: ConversionOptions) -> ConversionResult:
    destination = Destination.of(onnx_model, options.external_data)
    sources = [*program.files(), options.calibration, *options.plugins]
    with our_faults_in(f"converting {program.path}"), protecting(sources):
        destination.check(with_data=bool(options.external_data))
        converted = translate(program, options)
        with _naming_the_file(program):
            _rewrite(converted, options)
            refuse_obstacles(converted, options)
            label(converted.model, options.rename or {}, options.metadata or {}, options.precision)
            written = _write(converted, destination, options)
        return _report(converted, written, options)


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
    nodes: int
    parameters: ParameterBytes
    notes: list[str]


def _write(converted: Converted, destination: Destination, options: ConversionOptions) -> _Written:
    skeleton = serialise(converted.model)
    is_pair = bool(options.external_data) or needs_external_data(skeleton)
    paths = destination.model, destination.data if is_pair else None
    parameters = count_parameter_bytes(converted)
    if options.int8:
        from fluid_onnx.compress.int8 import write_quantised  # it needs onnxruntime, which is an extra

        program = converted.scope.program
        report = write_quantised(skeleton, program, destination, is_pair, options.calibration, options.keep_float)
        return _Written(*paths, report.nodes, report.adjusted(parameters), report.lines)
    if is_pair:
        write_with_external_data(skeleton, destination)
    else:
        write_single_file(skeleton, destination.model)
    return _Written(*paths, sum(1 for _ in converted.model.graph.walk()), parameters, [])


def _report(converted: Converted, written: _Written, options: ConversionOptions) -> ConversionResult:
    model, program = converted.model, converted.scope.program
    notes = list(written.notes)
    if model.opset != (asked := options.opset_version or DEFAULT_OPSET):
        reason = f"{converted.opset_reason} needs it" if converted.opset_reason else "no lower one is written"
        notes.insert(0, f"The opset is {model.opset}, not {asked}, because {reason}.")
    if written.data_path:
        notes.append(data_note(written.data_path))
    advice = advice_on_targets(converted, options)
    return ConversionResult(
        path=written.path,
        data_path=written.data_path,
        format=program.format,
        release=describe_release(program),
        opset=model.opset,
        inputs=_describe(model.input_names, model.graph.inputs),
        outputs=_describe(model.output_names, model.graph.outputs),
        operators=program.saved_operator_count,
        nodes=written.nodes,
        size=sum(path.stat().st_size for path in (written.path, written.data_path) if path),
        parameters=written.parameters,
        target=options.runtime.name,
        needs_target=advice.needs_target,
        notes=(*notes, *advice.notes),
        warnings=tuple(converted.warnings),
    )


def _describe(names: list[str], values: list[Value]) -> tuple[TensorInfo, ...]:
    return tuple(TensorInfo(name, value.dtype.name, value.shape) for name, value in zip(names, values, strict=True))
