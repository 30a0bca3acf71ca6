"""What `fluid-onnx inspect` says of a model."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field

from fluid.dataflow import reads
from fluid.program import Program, Variable
from fluid_onnx.api.conversion_result import FORMAT_NAMES, describe_release, labelled, table
from fluid_onnx.errors import FluidOnnxError, InternalError
from fluid_onnx.support.constants import FIRST_OPSET
from fluid_onnx.support.text import byte_size


@dataclass(frozen=True)
class Declared:
    """A variable, as the program declares it."""

    name: str
    kind: str
    dtype: str | None
    shape: tuple[int, ...] | None
    lod_level: int

    def __str__(self) -> str:
        if self.kind != "tensor":
            return f"{self.name}: {self.kind}"
        levels = f", a sequence of {self.lod_level} level{'s' * (self.lod_level > 1)}" if self.lod_level else ""
        return f"{self.name}: {self.dtype}{list(self.shape or ())}{levels}"


@dataclass(frozen=True)
class ListedOperator:
    index: int
    type: str
    inputs: list[str]
    outputs: list[Declared]
    layer: str

    def __str__(self) -> str:
        layer = f"  in {self.layer}" if self.layer else ""
        return f"{self.index:5} {self.type}({', '.join(self.inputs)}) -> {', '.join(map(str, self.outputs))}{layer}"


@dataclass(frozen=True, kw_only=True)
class Prospects:
    parameters: dict[str, int]  # bytes, by what becomes of them
    unsupported: dict[str, int] = field(default_factory=dict)  # the operators without a maker, and their counts
    refusal: str | None = None  # where each has a maker, and one refuses
    lowest_opset: int | None = None
    opset_reason: str | None = None

    def __str__(self) -> str:
        obstacles = [self.refusal] if self.refusal else _tally(Counter(self.unsupported))
        reason = f", for {self.opset_reason}" if self.opset_reason else ""
        sizes = ", ".join(f"{byte_size(count)} {fate}" for fate, count in self.parameters.items())
        opset = f"{self.lowest_opset or 'none'}{reason}"
        return table([*labelled("Unsupported", obstacles), ("Lowest opset", opset), ("Parameters", sizes)])


def contents_as_data(program: Program) -> dict[str, object]:
    return {
        "model": str(program.path),
        "format": program.format,
        "release": describe_release(program),
        "inputs": [asdict(_declared(program, name, name)) for name in program.inputs],
        "outputs": [asdict(_declared(program, *pair)) for pair in program.outputs.items()],
        "operators": dict(Counter(operator.saved_type for operator in program.block.walk()).most_common()),
        "warnings": program.warnings,
    }


def contents(program: Program) -> str:
    counts = Counter(operator.saved_type for operator in program.block.walk())
    total = f"{counts.total()} of {len(counts)} kinds"
    if program.saved_operator_count > counts.total():
        total += f" ({program.saved_operator_count} with those that only give inputs, outputs and constants)"
    rows = [
        ("Model", str(program.path)),
        ("Format", f"{FORMAT_NAMES[program.format]}, written by Paddle {describe_release(program)}"),
        *labelled("Inputs", [str(_declared(program, name, name)) for name in program.inputs]),
        *labelled("Outputs", [str(_declared(program, *pair)) for pair in program.outputs.items()]),
        *labelled("Operators", [total, *_tally(counts)]),
        *(("Warning", warning) for warning in program.warnings),
    ]
    return table(rows)


def prospects(program: Program, plugins: Sequence[str]) -> Prospects:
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
        parameters = {"read": sum(sizes.values()), "unused": unused}
        if missing := unsupported_operators(cut):
            return Prospects(parameters=parameters, unsupported=dict(missing))
        try:
            converted = Walk(program, cut, options.target.abilities).at_lowest_opset(FIRST_OPSET, {})
        except InternalError:
            raise
        except FluidOnnxError as error:
            return Prospects(parameters=parameters, refusal=str(error))
    run_passes(converted.model, converted.scope, options.passes)
    return Prospects(
        parameters=asdict(count_parameter_bytes(converted)),
        lowest_opset=converted.model.opset,
        opset_reason=converted.opset_reason.rstrip(",") if converted.opset_reason else None,
    )


def listed_operators(program: Program) -> Iterator[ListedOperator]:
    """The operators of the outermost block, where a cut may fall, without their parameters."""
    for operator in program.block.operators:
        sources = [n for n in operator.input_names() if n not in program.variables or not program.variables[n].stored]
        results = [
            _declared(program, program.tensor_name(operator, name), name)
            for slot, names in operator.outputs.items()
            for name in names
            if slot != "XShape" and not (name in program.variables and program.variables[name].stored)
        ]
        layer = operator.layer if operator.layer.strip("/") else ""
        yield ListedOperator(operator.index, operator.saved_type, sources, results, layer)


def _declared(program: Program, label: str, name: str) -> Declared:
    variable = program.variables.get(name) or Variable(name, "other")
    dtype = None if variable.dtype is None else variable.dtype.name
    return Declared(label, variable.kind, dtype, variable.shape, variable.lod_level)


def _tally(counts: Counter[str]) -> list[str]:
    glue = "\N{NO-BREAK SPACE}"
    text = ", ".join(f"{name}{glue}x{count}" for name, count in counts.most_common())
    return [line.replace(glue, " ") for line in textwrap.wrap(text, 100, break_long_words=False)]
