"""What `fluid-onnx inspect` says of a model."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

from fluid.program import Program, Variable
from fluid.read.configs.model_config import ModelConfig
from fluid.read.locate import listed
from fluid_onnx.api.conversion_result import FORMAT_NAMES, describe_release, labelled, table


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


def contents_as_data(program: Program, config: ModelConfig) -> dict[str, object]:
    return {
        "model": str(program.path),
        "format": program.format,
        "release": describe_release(program),
        "inputs": [asdict(_declared(program, name, name)) for name in program.inputs],
        "outputs": [asdict(_declared(program, *pair)) for pair in program.outputs.items()],
        "operators": dict(Counter(operator.saved_type for operator in program.block.walk()).most_common()),
        "config": _config_as_data(config) if config != ModelConfig() else None,
        "warnings": [*program.warnings, *config.warnings],
    }


def _config_as_data(config: ModelConfig) -> dict[str, object]:
    return {
        "source": config.source or None,
        "model_name": config.name,
        "task": config.task,
        "labels": config.labels,
        "character": config.characters,
        "preprocessing": config.preparation and config.preparation.to_dict(),
        "obstacle": config.obstacle,
        "shapes": config.shapes,
    }


def contents(program: Program, config: ModelConfig) -> str:
    counts = Counter(operator.saved_type for operator in program.block.walk())
    total = f"{counts.total()} of {len(counts)} kinds"
    if program.saved_operator_count > counts.total():
        total += f" ({program.saved_operator_count} with those that only give inputs, outputs and constants)"
    rows = [
        ("Model", str(program.path)),
        ("Format", f"{FORMAT_NAMES[program.format]}, written by Paddle {describe_release(program)}"),
        *labelled("Inputs", [str(_declared(program, name, name)) for name in program.inputs]),
        *labelled("Outputs", [str(_declared(program, *pair)) for pair in program.outputs.items()]),
        *labelled("Operators", [total, *tally(counts)]),
        *_config_rows(config),
        *(("Warning", warning) for warning in (*program.warnings, *config.warnings)),
    ]
    return table(rows)


def _config_rows(config: ModelConfig) -> list[tuple[str, str]]:
    facts = {
        "Config": config.source,
        "Name": config.name,
        "Task": config.task,
        "Preprocessing": f"cannot be followed: {config.obstacle}" if config.obstacle else config.preparation,
        "Labels": config.labels and some_entries(config.labels),
        "Dictionary": config.characters and some_entries(config.characters),
        "Shapes": "; ".join(
            f"{name}: {', '.join(str(list(s)) for s in shapes)}" for name, shapes in config.shapes.items()
        ),
    }
    return [row for label, fact in facts.items() if fact for row in labelled(label, wrapped(str(fact)))]


def some_entries(entries: Sequence[str]) -> str:
    return f"{len(entries):,} entries: {listed(list(entries))}"


def wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, 100, break_long_words=False, break_on_hyphens=False)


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


def tally(counts: Counter[str]) -> list[str]:
    glue = "\N{NO-BREAK SPACE}"
    text = ", ".join(f"{name}{glue}x{count}" for name, count in counts.most_common())
    return [line.replace(glue, " ") for line in wrapped(text)]
