"""`convert`: files to program, program to graph, graph to file."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path

from fluid.load import load_program
from fluid.program import Program
from fluid_onnx import passes
from fluid_onnx.accounting import count_parameter_bytes
from fluid_onnx.converter import Converted, Shapes, all_operators, build_at_lowest_opset, refuse_unsupported
from fluid_onnx.cut import Cut, cut_program
from fluid_onnx.destination import Destination
from fluid_onnx.errors import FluidOnnxError, OpsetError, UnsupportedError, UsageError
from fluid_onnx.files import PathLike, protecting
from fluid_onnx.graph.values import Model, Value
from fluid_onnx.layers import gather_layers
from fluid_onnx.options import DEFAULT_OPSET, FIRST_OPSET, LAST_OPSET, LOWEST_ASKED_OPSET, PRECISION_KEY, RENAMED_KEY
from fluid_onnx.pins import check_freed_sizes
from fluid_onnx.plugins import idle_maker_warnings, plugged_in, register_custom_ops
from fluid_onnx.result import ConversionResult, TensorInfo, describe_release
from fluid_onnx.sequences import lod_names
from fluid_onnx.serialise import serialise
from fluid_onnx.shapes import GivenShapes, checked_shapes
from fluid_onnx.text import nearest
from fluid_onnx.writer import needs_external_data, write_single_file, write_with_external_data


def convert(
    fluid_model: PathLike | Program,
    onnx_model: PathLike,
    *,
    model_filename: str | None = None,
    params_filename: str | None = None,
    paddle_version: str | None = None,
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
) -> ConversionResult:
    """Export a PaddlePaddle inference model to an ONNX file. The keywords are the flags of `fluid-onnx convert`.

    Raises a FluidOnnxError, and leaves any existing output as it was, unless the whole export succeeds.
    """
    _check_options(opset_version, fp16, int8, calibration, keep_float)
    if isinstance(fluid_model, Program):  # from `export`, which has labelled its outputs
        program = fluid_model
    else:
        program = load_program(Path(fluid_model), model_filename, params_filename, paddle_version)
    destination = Destination.of(onnx_model, external_data)
    path, data_path = destination.model, destination.data
    plugins = [plugins] if isinstance(plugins, str | Path) else plugins
    sources = [*program.files(), calibration, *plugins]
    with protecting(sources):
        destination.check(with_data=bool(external_data))
    shapes = checked_shapes(input_shape)
    with plugged_in(plugins, None if inputs or outputs else program) as registered:  # a cut adds operators
        registered.update(register_custom_ops(custom_ops or {}, program))
        cut = plan(program, inputs, outputs)
        idle = idle_maker_warnings(registered, program, {operator.type for operator in all_operators(cut)})
        converted = _build(program, cut, opset_version, shapes, idle)
    model, notes = converted.model, []
    if model.opset != (asked := opset_version or DEFAULT_OPSET):
        reason = f"{converted.opset_reason} needs it" if converted.opset_reason else "no lower one is written"
        notes.append(f"The opset is {model.opset}, not {asked}, because {reason}.")
    with _blaming(program), protecting(sources):
        passes.finish(model, converted.scope, optimize=optimize, is_float32=not (fp16 or int8))
        if fp16:
            from fluid_onnx.passes.half import to_half_precision

            to_half_precision(model, converted.scope)
        _label(model, rename or {}, metadata or {}, "fp16" if fp16 else "int8" if int8 else None)
        skeleton = serialise(model)
        parameters, nodes = count_parameter_bytes(converted), sum(1 for _ in model.graph.walk())
        is_pair = bool(external_data) or needs_external_data(skeleton)
        if int8:
            from fluid_onnx.int8 import write_quantised

            report = write_quantised(skeleton, program, destination, is_pair, calibration, keep_float)
            parameters, nodes = report.adjusted(parameters), report.nodes
            notes += report.lines
        elif is_pair:
            write_with_external_data(skeleton, destination)
        else:
            write_single_file(skeleton, path)
    if is_pair:
        notes.append(f"The weights are in {data_path}. The two files belong together: keep them in one folder.")
    return ConversionResult(
        path=path,
        data_path=data_path if is_pair else None,
        format=program.format,
        release=describe_release(program),
        opset=model.opset,
        inputs=_describe(model.input_names, model.graph.inputs),
        outputs=_describe(model.output_names, model.graph.outputs),
        operators=program.saved_operator_count,
        nodes=nodes,
        size=path.stat().st_size + (data_path.stat().st_size if is_pair else 0),
        parameters=parameters,
        notes=tuple(notes),
        warnings=(*program.warnings, *idle, *converted.scope.warnings),
    )


def plan(program: Program, inputs: Sequence[str] | None = None, outputs: Sequence[str] | None = None) -> Cut:
    """The operators to convert, with each claimed layer as one."""
    cut = cut_program(program, *([names] if isinstance(names, str) else names for names in (inputs, outputs)))
    cut.operators = gather_layers(program, cut.operators, [port.variable for port in cut.outputs.values()])
    return cut


def _build(program: Program, cut: Cut, opset: int | None, shapes: Shapes, idle_makers: list[str]) -> Converted:
    try:
        refuse_unsupported(cut)
    except UnsupportedError as error:
        raise UnsupportedError("\n".join([f"{program.path}: {error}", *idle_makers])) from None
    try:
        converted = build_at_lowest_opset(program, cut, max(opset or DEFAULT_OPSET, FIRST_OPSET), shapes)
    except FluidOnnxError as error:
        if isinstance(error, UsageError):
            raise
        advice = "\nThe sizes given with --input_shape may not suit it." if shapes else ""
        raise type(error)(f"{program.path}: {error}{advice}") from error
    if opset and opset >= FIRST_OPSET and converted.opset_reason:
        needed = converted.model.opset
        raise OpsetError(
            f"{program.path}: {converted.opset_reason} needs opset {needed} or later, but {opset} was asked for. "
            f"Give --opset_version {needed}, or leave it out.",
            needed,
        )
    check_freed_sizes(program, cut, shapes, converted)
    return converted


@contextmanager
def _blaming(program: Program) -> Iterator[None]:
    """Folded weights are computed late, so a damaged model can still fail after its operators have converted."""
    try:
        yield
    except UnsupportedError as error:
        raise UnsupportedError(f"{program.path}: {error}") from error
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise UnsupportedError(
            f"{program.path}: its graph could not be finished ({type(error).__name__}: {error}). "
            "If Paddle runs this model, try --no_optimize, and please report it."
        ) from error


def _check_options(opset: int | None, fp16: bool, int8: bool, calibration: PathLike | None, keep_float: int) -> None:
    if opset is not None and not (isinstance(opset, Integral) and LOWEST_ASKED_OPSET <= opset <= LAST_OPSET):
        raise UsageError(f"--opset_version is {opset!r}, but must be from {FIRST_OPSET} to {LAST_OPSET}.")
    if fp16 and int8:
        raise UsageError("--fp16 and --int8 cannot be combined. Choose one.")
    if (calibration or keep_float) and not int8:
        raise UsageError(f"--{'calibration' if calibration else 'keep_float'} applies only with --int8.")
    if calibration == "":
        raise UsageError("--calibration is empty. Give an .npz file, or leave it out for dynamic quantisation.")
    if keep_float < 0:
        raise UsageError(f"--keep_float is {keep_float}, but must be a number of layers.")


def _label(model: Model, rename: Mapping[str, str], metadata: Mapping[str, str], precision: str | None) -> None:
    """Apply new names and metadata, and record what validation must know of them."""
    known = [*model.input_names, *model.output_names]
    renamed = dict(rename)
    for old, new in rename.items():
        if old not in known or not new:
            cause = f"no input or output is named '{old}'.{nearest(old, known)}" if new else f"'{old}' needs a name."
            raise UsageError(f"--rename: {cause} The names are: {', '.join(known)}.")
        for levels in (1, 2):  # a sequence's offsets follow it
            for old_lod, new_lod in zip(lod_names(old, levels), lod_names(new, levels), strict=True):
                if old_lod in known:
                    renamed.setdefault(old_lod, new_lod)
    if len({renamed.get(name, name) for name in known}) < len(set(known)):
        raise UsageError("--rename: two inputs or outputs would have the same name.")
    model.input_names, model.output_names = (
        [renamed.get(name, name) for name in names] for names in (model.input_names, model.output_names)
    )
    model.metadata = {str(key): str(text) for key, text in metadata.items()}
    if renamed:
        model.metadata[RENAMED_KEY] = json.dumps({new: old for old, new in renamed.items()})
    if precision:
        model.metadata[PRECISION_KEY] = precision


def _describe(names: list[str], values: list[Value]) -> tuple[TensorInfo, ...]:
    return tuple(TensorInfo(name, value.dtype.name, value.shape) for name, value in zip(names, values, strict=True))
