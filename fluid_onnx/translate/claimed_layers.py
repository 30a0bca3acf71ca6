"""Gathers the operators of a layer that a plug-in has claimed into one operator."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace

from fluid.dataflow import reads, writes
from fluid.program import Block, Operator, Program
from fluid_onnx.errors import UnsupportedError
from fluid_onnx.ops import LAYER_PREFIX, node_maker


def _class_name(part: str) -> str:
    return re.sub(r"_\d+$", "", part)  # later calls of a class are Name_1, Name_2


def layer_names(program: Program) -> set[str]:
    return {_class_name(part) for operator in program.block.walk() for part in operator.layer.split("/") if part}


def _claim(operator: Operator) -> tuple[str, str] | None:
    """The path of the outermost claimed layer around the operator, and the name that it was claimed by."""
    parts = [part for part in operator.layer.split("/") if part]
    for end in range(1, len(parts) + 1):
        for start in range(end):
            for name in ("/".join(parts[start:end]), "/".join(map(_class_name, parts[start:end]))):
                if LAYER_PREFIX + name in node_maker:
                    return "/".join(["", *parts[:end], ""]), name
    return None


def gather_layers(program: Program, operators: list[Operator], outputs: list[str]) -> list[Operator]:
    """`outputs` are the variables that are read after these operators."""
    if not any(name.startswith(LAYER_PREFIX) for name in node_maker):
        return operators
    readers = Counter(outputs)
    for operator in Block(operators).walk():
        readers.update(operator.input_names())
        readers.update(name for block in operator.blocks for name in block.results)
    return _gather(program, operators, readers)


def _gather(program: Program, operators: list[Operator], readers: Counter[str]) -> list[Operator]:
    claims = [_claim(operator) for operator in operators]
    last = {claim: place for place, claim in enumerate(claims)}
    gathered, place = [], 0
    while place < len(operators):
        operator, claim = operators[place], claims[place]
        if claim is None:
            blocks = [replace(b, operators=_gather(program, b.operators, readers)) for b in operator.blocks]
            gathered.append(replace(operator, blocks=blocks) if blocks else operator)
            place += 1
            continue
        # Paddle leaves a few operators unlabelled, so the layer is all that lies between its first and its last.
        end = place + 1
        for later in range(end, last[claim] + 1):
            if claims[later] == claim:
                end = later + 1
            elif operators[later].layer.strip("/") and not claim[0].startswith(operators[later].layer):
                break
        gathered.append(_as_one(program, operators[place:end], *claim, readers))
        place = end
    return gathered


def _as_one(program: Program, members: list[Operator], path: str, name: str, readers: Counter[str]) -> Operator:
    needed: dict[str, None] = {}
    written: dict[str, None] = {}
    for member in members:
        needed.update(dict.fromkeys(v for v in reads(member) if v not in written and v in _reads_inside(member)))
        written.update(dict.fromkeys(writes(member)))
    inner = Counter(v for operator in Block(members).walk() for v in operator.input_names())
    inner.update(v for operator in Block(members).walk() for block in operator.blocks for v in block.results)
    results = [variable for variable in written if readers[variable] > inner[variable]]
    if not results:
        raise UnsupportedError(f"nothing reads the results of the layer {path}")
    parameters = [v for v in needed if v in program.variables and program.variables[v].stored]
    slots = {"X": [variable for variable in needed if variable not in parameters], "Parameters": parameters}
    return Operator(
        LAYER_PREFIX + name,
        {slot: names for slot, names in slots.items() if names},
        {"Out": results},
        saved_type=name.replace("/", "."),
        index=members[-1].index,
        layer=path,
        source=members[0].source,
    )


def _reads_inside(operator: Operator) -> set[str]:
    """What comes from outside the operator: not the variables that only its own blocks make."""
    inner = list(Block([operator]).walk())
    local = {name for each in inner[1:] for name in each.output_names()}
    local.update(name for each in inner for block in each.blocks for name in block.arguments)
    return {name for each in inner for name in each.input_names()} - local | set(operator.input_names())
