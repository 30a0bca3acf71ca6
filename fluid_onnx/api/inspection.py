"""What `fluid-onnx inspect` says of a model."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from fluid.dataflow import reads
from fluid.program import Program, Variable
from fluid_onnx.api.conversion_result import FORMAT_NAMES, describe_release, labelled, table
from fluid_onnx.errors import FluidOnnxError, InternalError
from fluid_onnx.support.constants import FIRST_OPSET
from fluid_onnx.support.text import byte_size


def contents(program: Program) -> str:
    counts = Counter(operator.saved_type for operator in program.block.walk())
    total = f"{counts.total()} of {len(counts)} kinds"
    if program.saved_operator_count > counts.total():
        total += f" ({program.saved_operator_count} with those that only give inputs, outputs and constants)"
    rows = [
        ("Model", str(program.path)),
        ("Format", f"{FORMAT_NAMES[program.format]}, written by Paddle {describe_release(program)}"),
        *labelled("Inputs", [_declared(program, name, name) for name in program.inputs]),
        *labelled("Outputs", [_declared(program, *pair) for pair in program.outputs.items()]),
        *labelled("Operators", [total, *_tally(counts)]),
        *(("Warning", warning) for warning in program.warnings),
    ]
    return table(rows)


def prospects(program: Program, plugins: Sequence[str]) -> str:
    """Convert without writing, to learn what is unsupported, the lowest opset, and where the bytes go."""
    from fluid_onnx.api.conversion_options import ConversionOptions
    from fluid_onnx.api.translation import planned
    from fluid_onnx.passes.pipeline import run_passes
    from fluid_onnx.translate.walk import Walk, unsupported_operators
    from fluid_onnx.write.accounting import count_parameter_bytes

    options = ConversionOptions(plugins=plugins)
    with planned(program, options) as (cut, _):
        read = {name for operator in cut.operators for name in reads(operator)}
        sizes = {name: variable.stored.length for name, variable in program.variables.items() if variable.stored}
        unused = sum(size for name, size in sizes.items() if name not in read)
        parameters = ("Parameters", f"{byte_size(sum(sizes.values()))} read, {byte_size(unused)} unused")
        if missing := unsupported_operators(cut):
            return table([*labelled("Unsupported", _tally(missing)), ("Lowest opset", "none"), parameters])
        try:
            converted = Walk(program, cut, options.target.abilities).at_lowest_opset(FIRST_OPSET, {})
        except InternalError:
            raise
        except FluidOnnxError as error:
            return table([("Unsupported", str(error)), ("Lowest opset", "none"), parameters])
    run_passes(converted.model, converted.scope, options.passes)
    reason = f", for {converted.opset_reason.rstrip(',')}" if converted.opset_reason else ""
    return table(
        [
            ("Unsupported", "none"),
            ("Lowest opset", f"{converted.model.opset}{reason}"),
            ("Parameters", str(count_parameter_bytes(converted))),
        ]
    )


def operator_lines(program: Program) -> Iterator[str]:
    """The operators of the outermost block, where a cut may fall, without their parameters."""
    for operator in program.block.operators:
        sources = [n for n in operator.input_names() if n not in program.variables or not program.variables[n].stored]
        results = [
            _declared(program, program.tensor_name(operator, name), name)
            for slot, names in operator.outputs.items()
            for name in names
            if slot != "XShape" and not (name in program.variables and program.variables[name].stored)
        ]
        layer = f"  in {operator.layer}" if operator.layer.strip("/") else ""
        yield f"{operator.index:5} {operator.saved_type}({', '.join(sources)}) -> {', '.join(results)}{layer}"


def _declared(program: Program, label: str, name: str) -> str:
    variable = program.variables.get(name) or Variable(name, "other")
    if variable.kind != "tensor":
        return f"{label}: {variable.kind}"
    levels = f", a sequence of {variable.lod_level} level{'s' * (variable.lod_level > 1)}" if variable.lod_level else ""
    return f"{label}: {variable.dtype}{list(variable.shape or ())}{levels}"


def _tally(counts: Counter[str]) -> list[str]:
    glue = "\N{NO-BREAK SPACE}"
    text = ", ".join(f"{name}{glue}x{count}" for name, count in counts.most_common())
    return [line.replace(glue, " ") for line in textwrap.wrap(text, 100, break_long_words=False)]
