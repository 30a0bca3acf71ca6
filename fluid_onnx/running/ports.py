"""Which Paddle value each name in the ONNX file stands for, in whole, cut and renamed exports."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from fluid.dataflow import reads, writes
from fluid.program import Operator, Program, origin_of
from fluid.run.taps import START, Tap
from fluid.run.worker import Tensor
from fluid_onnx.errors import ValidationError
from fluid_onnx.running.onnx_file import OnnxFile, origins
from fluid_onnx.running.operator_traits import Trait
from fluid_onnx.sequences import lod_names
from fluid_onnx.support.constants import PRODUCER

OFFSETS_NAME = re.compile(r"(.+)\.lod(\d*)", re.DOTALL)


class Source(NamedTuple):
    """One of the program's inputs or outputs by name, or else a tap."""

    value: str | Tap
    level: int | None = None  # set where the offsets are meant


class Ports:
    def __init__(
        self, program: Program, file: OnnxFile, recorded: Collection[Tap] | None = None, *, binds_outputs: bool = True
    ) -> None:
        """`recorded` holds the only inner values that can be had, where Paddle itself is not there.

        `binds_outputs` is false for a file with postprocessing, whose outputs are none of Paddle's.
        """
        self.program, self.file, self._recorded = program, file, recorded
        self.notes: list[str] = []
        self.false_names: set[str] = set()  # tensors that turned out to hold something else than their name says
        self.operators: dict[int, Operator] = {operator.index: operator for operator in program.block.operators}
        self._taps = {name: Tap(name, START) for name in program.inputs}
        self._writers: dict[tuple[int, str], int] = {}  # by a reader's index and the variable
        last_writers: dict[str, int] = {}
        for operator in program.block.operators:
            for variable in reads(operator):
                self._writers[operator.index, variable] = last_writers.get(variable, START)
            last_writers.update(dict.fromkeys(writes(operator), operator.index))
            for variable in operator.output_names():
                if variable in program.variables and program.variables[variable].kind == "tensor":
                    tap = Tap(variable, operator.index)
                    self._taps[variable] = self._taps[program.tensor_name(operator, variable)] = tap
        self.inputs = self._bind("input", list(file.inputs), program.inputs)
        self.outputs = self._bind("output", file.outputs if binds_outputs else [], program.outputs)
        missing = [name for name in program.outputs if Source(name) not in self.outputs.values()]
        if missing:
            self.notes.append(f"The export is a part of the model: it lacks the outputs {', '.join(missing)}.")

    def doubt_of_origin(self) -> str | None:
        """Say so if the file is an export whose nodes are mostly named after operators that the model lacks."""
        named = {name for node in self.file.model.graph.node for name in origins(node)}
        operators = list(self.program.block.walk())
        layers = "".join({operator.layer for operator in operators})  # A plug-in's nodes may be named after one.
        foreign = [name for name in named.difference(map(origin_of, operators)) if name.partition(".")[0] not in layers]
        if self.file.model.producer_name != PRODUCER or 2 * len(foreign) <= len(named):
            return None
        return f"{self.file.name} was not exported from {self.program.path}: its nodes come from other operators."

    def taps(self) -> list[Tap]:
        """The intermediate values at which the export is cut."""
        sources = (*self.inputs.values(), *self.outputs.values())
        return [source.value for source in sources if isinstance(source.value, Tap)]

    def intermediates(self) -> dict[str, Tap]:
        """Every tensor that the file computes and Paddle has a name for, in the program's order."""
        found = {}
        for name in (*self.file.producers, *sorted(self.file.weights)):
            tap = self._tap_of(name)
            if not tap or tap.after == START:
                continue
            operator = self.operators[tap.after]
            named_so = name in self.outputs or name == self.program.tensor_name(operator, tap.variable)
            if named_so and name not in self.false_names and self._can_tap(tap):
                found[name] = tap
        return dict(sorted(found.items(), key=lambda item: item[1].after))

    def sources_of(self, operator: Operator) -> list[Tap]:
        """Where each value that a top-level operator reads, in its blocks too, was written."""
        return [Tap(variable, self._writers[operator.index, variable]) for variable in reads(operator)]

    def tap_read_by(self, operator: Operator, variable: str) -> Tap | None:
        """The value that a top-level operator finds in a variable, if it can be had."""
        tap = Tap(variable, self._writers.get((operator.index, variable), START))
        return tap if self._can_tap(tap) else None

    def dtypes(self, variables: Iterable[str]) -> list[np.dtype]:
        """The types that these variables declare."""
        declared = (self.program.variables.get(name) for name in variables)
        return [variable.dtype for variable in declared if variable and variable.dtype is not None]

    def reads_parameters(self, operators: Iterable[Operator]) -> bool:
        variables = self.program.variables
        return any(name in variables and variables[name].stored for each in operators for name in each.input_names())

    def holds_shares(self, tensor: str) -> bool:
        """Whether one of the file's tensors holds shares of 1, such as probabilities."""
        tap = self._tap_of(tensor)
        while tap and tap.after != START:
            operator = self.operators[tap.after]
            if not Trait.MOVES.fits(operator) or operator.attrs.get("scale", 1) != 1:
                return Trait.GIVES_SHARES.fits(operator)
            moved = operator.inputs.get("X") or operator.inputs.get("Input")
            tap = self.tap_read_by(operator, moved[0]) if moved else None
        return False

    def fixed_shapes(self) -> dict[str, list[int | None]]:
        """The sizes that the file declares for Paddle's inputs, and for their outermost offsets as `name.lod`."""
        shapes = {}
        for name, (value, level) in self.inputs.items():
            if isinstance(value, str) and not level and (shape := self.file.input_shape(name)) is not None:
                shapes[value if level is None else f"{value}.lod"] = shape
        return shapes

    def _tap_of(self, tensor: str) -> Tap | None:
        value, level = self.outputs.get(tensor, Source(tensor))
        if level is not None:
            return None
        if tensor in self.outputs and isinstance(value, str):
            value = self.program.outputs[value]
        return self._taps.get(value) if isinstance(value, str) else value

    def _can_tap(self, tap: Tap) -> bool:
        variable = self.program.variables.get(tap.variable)
        if not variable or variable.kind != "tensor" or (self._recorded is not None and tap not in self._recorded):
            return False
        if "complex" in str(variable.dtype):  # Paddle's predictor cannot hand these out.
            return False
        if tap.after == START:
            return tap.variable in self.program.inputs
        return self.operators[tap.after].type != "conditional_block"  # A branch that is not taken has no results.

    def _bind(self, role: str, names: list[str], own: Collection[str]) -> dict[str, Source]:
        sources = {name: source for name in names if (source := self._find(name, own))}
        if len(sources) == len(names):
            return sources
        if len(names) == len(own):
            spare = iter(name for name in own if Source(name) not in sources.values())
            self.notes.append(f"The file's {role}s are not named as Paddle's are, so they were paired in order.")
            return {name: sources.get(name) or Source(next(spare)) for name in names}
        unknown = ", ".join(name for name in names if name not in sources)
        raise ValidationError(
            f"{self.file.path}: its {role}s {unknown} are not in {self.program.path}, whose {role}s are "
            f"{', '.join(own) or 'none'}. Check that the file is an export of this model."
        )

    def _find(self, name: str, own: Collection[str]) -> Source | None:
        name = self.file.renamed.get(name, name)
        if name in own:
            return Source(name)
        if name in self._taps:
            return Source(self._taps[name])
        if (match := OFFSETS_NAME.fullmatch(name)) and (rows := self._find(match[1], own)):
            return Source(rows.value, int(match[2] or 0))
        return None


def arrays(
    sources: Mapping[str, Source], named: Mapping[str, Tensor], tapped: Mapping[Tap, Tensor]
) -> dict[str, np.ndarray]:
    """Return Paddle's value for each source, less any offsets that Paddle does not have."""
    found = {}
    for name, (value, level) in sources.items():
        tensor = named[value] if isinstance(value, str) else tapped[value]
        if level is None:
            found[name] = tensor.data
        elif level < len(tensor.lod):
            found[name] = np.array(tensor.lod[level], np.int64)
    return found


def flatten(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    """Spell sequences as ONNX has them: the rows, then `name.lod`, or `name.lod0` and so on where nested."""
    flat = {}
    for name, (data, lod) in tensors.items():
        flat[name] = data
        flat.update(zip(lod_names(name, len(lod)), (np.array(level, np.int64) for level in lod), strict=True))
    return flat
