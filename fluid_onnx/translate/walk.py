"""The walk: from a program's operators to a graph."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from fluid.aliases import stale_reads
from fluid.dataflow import writes
from fluid.program import Block, Operator, Program, Variable
from fluid.read.eras import GRADIENT, is_known_operator
from fluid.read.pir_signatures import signatures
from fluid_onnx.errors import FluidOnnxError, OpsetError, UnsupportedError, UsageError
from fluid_onnx.graph.builder import Abilities
from fluid_onnx.graph.element_types import INT64, is_complex
from fluid_onnx.graph.values import Dim, Model, Value
from fluid_onnx.makers.control.forms import OneOf
from fluid_onnx.ops import node_maker
from fluid_onnx.scope import Scope
from fluid_onnx.sequences import lod_names
from fluid_onnx.support.constants import LAST_OPSET
from fluid_onnx.support.progress import Progress
from fluid_onnx.support.text import nearest
from fluid_onnx.translate.cut import Cut
from fluid_onnx.translate.dispatch import convert_operator, describe
from fluid_onnx.translate.unconverted import reason_for
from fluid_onnx.variables.bfloat16 import nearest_bfloat16
from fluid_onnx.variables.bindings import Ragged
from fluid_onnx.variables.ranks import Causes, Ranks

Shapes = Mapping[str, Sequence[Dim]]


@dataclass
class Converted:
    model: Model
    scope: Scope
    opset_reason: str  # what made the opset rise, if it did
    warnings: list[str]


def all_operators(cut: Cut) -> Iterator[Operator]:
    return Block(cut.operators).walk()


def unsupported_operators(cut: Cut) -> Counter[str]:
    """Count the operators without a maker, by their names in the user's file."""
    return Counter(
        operator.saved_type + ("" if operator.type == operator.saved_type else f" (register it as '{operator.type}')")
        for operator in all_operators(cut)
        if operator.type not in node_maker
    )


def refuse_unsupported(cut: Cut) -> None:
    if missing := unsupported_operators(cut):
        rows = "".join(f"\n  {_row(name, count)}" for name, count in missing.most_common())
        advice = "Write a maker and load it with --plugin, or export the part before it with --outputs."
        if any(_is_custom(operator) for operator in all_operators(cut) if operator.type not in node_maker):
            advice += "\nIf your runtime has a kernel for a compiled custom operator, keep it with --custom_ops."
        raise UnsupportedError(f"{len(missing)} unsupported operator{'s' * (len(missing) > 1)}:{rows}\n{advice}")


def _row(name: str, count: int) -> str:
    reason = reason_for(name.partition(" ")[0])
    return f"{name} x{count}: {reason}" if reason else f"{name} x{count}"


def _is_custom(operator: Operator) -> bool:
    name = operator.saved_type
    return not (is_known_operator(name) or name in signatures() or GRADIENT.search(name))


def _refuse_shared_memory(program: Program, cut: Cut) -> None:
    exported = set(all_operators(cut))
    outputs = {port.variable for port in cut.outputs.values()}
    for read in stale_reads(program):
        if read.reader in exported or (read.reader is None and read.variable in outputs):
            raise UnsupportedError(
                f"{describe(read.writer)} changes in place a tensor that is then read by a second name, "
                f"'{read.variable}'. ONNX cannot share memory so. Clone the tensor first."
            )


@dataclass(frozen=True)
class Walk:
    """What stays the same from one attempt at a conversion to the next."""

    program: Program
    cut: Cut
    abilities: Abilities

    def at_lowest_opset(self, opset: int, shapes: Shapes) -> Converted:
        """Convert at the first opset, from `opset` on, that works."""
        if opset > (newest := onnx.defs.onnx_opset_version()):
            raise UsageError(f"--opset_version {opset}: the installed onnx ends at {newest}. Run: pip install -U onnx")
        _refuse_shared_memory(self.program, self.cut)
        reason = ""
        while True:
            try:
                model, scope = self._with_settled_ranks(opset, shapes)
            except OpsetError as error:
                if not opset < error.needed <= LAST_OPSET:
                    raise UnsupportedError(f"{error} needs opset {error.needed}, which is out of range.") from error
                opset, reason = error.needed, str(error)
            else:
                return Converted(model, scope, reason, list(scope.warnings))

    def _with_settled_ranks(self, opset: int, shapes: Shapes) -> tuple[Model, Scope]:
        """Convert again for as long as an attempt reveals the rank of another squeeze."""
        settled: Causes = {}
        while True:
            scope = Scope(self.program, opset, self.abilities, convert_operator)
            scope.ranks = Ranks(settled)
            try:
                model = _build(scope, self.cut, shapes)
            except UnsupportedError:
                if not scope.ranks.findings():
                    raise
            else:
                if not scope.ranks.findings():
                    return model, scope
            settled = {**settled, **scope.ranks.findings()}


def _build(scope: Scope, cut: Cut, shapes: Shapes) -> Model:
    model = Model(scope.graph, scope.opset, [], [])
    for operator in all_operators(cut):
        scope.names_read.update(operator.input_names())
        scope.names_read.update(name for block in operator.blocks for name in block.results)
    scope.exported = {name: port.variable for name, port in cut.outputs.items()}
    scope.names_read.update(scope.exported.values())
    _add_inputs(model, scope, cut, shapes)
    with Progress("Converting", len(cut.operators)) as progress, np.errstate(all="ignore"):
        for operator in cut.operators:
            scope.run([operator])
            progress.advance()
    _add_outputs(model, scope, cut)
    return model


def _add_inputs(model: Model, scope: Scope, cut: Cut, shapes: Shapes) -> None:
    for name, dims in shapes.items():
        if name not in cut.inputs:
            inputs = ", ".join(cut.inputs)
            raise UsageError(f"--input_shape: there is no input '{name}'.{nearest(name, cut.inputs)} Inputs: {inputs}.")
        for dim in dims:
            if isinstance(dim, str):
                scope.symbols.reserve(dim)

    def add(name: str, value: Value) -> Value:
        value.name = name
        model.input_names.append(name)
        model.graph.inputs.append(value)
        for axis, dim in enumerate(value.dims):
            model.graph.made.setdefault(("input", dim), (value, axis))
        return value

    for name, port in cut.inputs.items():
        variable = scope.program.variables.get(port.declared_as) or Variable(name)
        if variable.dtype is None or variable.kind != "tensor" or is_complex(variable.dtype):
            raise UnsupportedError(f"the input '{name}' is not a tensor of real numbers, so ONNX cannot take it.")
        stem = re.sub(r"\W", "_", name)
        dims = _input_dims(name, variable, shapes.get(name))
        shape = [scope.symbols.fresh(f"{stem}_{axis}") if dim == -1 else dim for axis, dim in enumerate(dims)]
        rows = add(name, Value(scope, variable.dtype, tuple(shape)))
        if variable.is_bfloat16:
            rows = nearest_bfloat16(scope, rows)
        lod = tuple(
            add(lod_name, Value(scope, INT64, (scope.symbols.fresh(re.sub(r"\W", "_", lod_name)),)))
            for lod_name in lod_names(name, variable.lod_level)
        )
        scope.variables[port.variable] = Ragged(rows, lod) if lod else rows


def _input_dims(name: str, variable: Variable, asked: Sequence[Dim] | None) -> list[Dim]:
    if variable.shape is None and asked is None:
        raise UsageError(f"the file gives no shape for the input '{name}'. Give one with --input_shape.")
    if asked is None:
        dims: list[Dim] = [max(dim, -1) for dim in variable.shape or ()]
        return [-1, *dims[1:]] if variable.lod_level and dims else dims
    if variable.shape is not None and len(asked) != len(variable.shape):
        raise UsageError(
            f"--input_shape: '{name}' has {len(variable.shape)} axes, {list(variable.shape)}, not {len(asked)}."
        )
    return list(asked)


def _add_outputs(model: Model, scope: Scope, cut: Cut) -> None:
    offsets: dict[str, Value] = {}
    for name, port in cut.outputs.items():
        try:
            if isinstance(found := scope.lookup(port.variable), OneOf):
                scope.variables[port.variable] = found.as_output(scope)
            value, found = scope.tensor(port.variable), scope.lookup(port.variable)
        except FluidOnnxError as error:
            raise type(error)(f"the output '{name}' cannot be exported: {error}") from error
        if name in model.input_names and value is not model.graph.inputs[model.input_names.index(name)]:
            name = _name_after_overwriting(name, port.variable, scope, cut)
        model.output_names.append(name)
        model.graph.outputs.append(value)
        if isinstance(found, Ragged):
            offsets.update(zip(lod_names(name, len(found.lod)), found.lod, strict=True))
    model.output_names += offsets
    model.graph.outputs += offsets.values()


def _name_after_overwriting(name: str, variable: str, scope: Scope, cut: Cut) -> str:
    writers = [operator.index for operator in cut.operators if variable in writes(operator)]
    renamed = f"{name}@{writers[-1] if writers else 'out'}"
    scope.warn(f"The model overwrites its input '{name}'. ONNX needs two names, so the output is '{renamed}'.")
    return renamed
