"""`convert`: files to program, program to graph, graph to file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from fluid.load import load_program
from fluid_onnx.converter import build_at_lowest_opset, refuse_unsupported
from fluid_onnx.cut import cut_program
from fluid_onnx.errors import OpsetError
from fluid_onnx.options import DEFAULT_OPSET
from fluid_onnx.passes import optimise
from fluid_onnx.serialise import serialise
from fluid_onnx.writer import write_single_file


def convert(
    fluid_model: str | Path,
    onnx_model: str | Path,
    *,
    model_filename: str | None = None,
    params_filename: str | None = None,
    opset_version: int | None = None,
    input_shape: Mapping[str, Sequence[int | str]] | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    optimize: bool = True,
    **rest: object,
) -> None:
    program = load_program(fluid_model, model_filename, params_filename)
    cut = cut_program(program, inputs, outputs)
    refuse_unsupported(cut)
    converted = build_at_lowest_opset(program, cut, opset_version or DEFAULT_OPSET, input_shape or {})
    if opset_version and converted.opset_reason:
        raise OpsetError(f"{converted.opset_reason} needs opset {converted.model.opset}", converted.model.opset)
    optimise(converted.model, converted.scope)
    write_single_file(serialise(converted.model), Path(onnx_model))
