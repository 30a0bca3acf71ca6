"""The part of a program to export: all of it, or what lies between chosen variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from fluid.dataflow import needed_for, reads, writes
from fluid.program import Operator, Program
from fluid_onnx.errors import UsageError
from fluid_onnx.support.text import nearest

HOW_TO_FIND_NAMES = "`fluid-onnx inspect MODEL --variables` lists the names."


@dataclass
class Port:
    """An input or output of the export."""

    variable: str  # what the operators call it
    declared_as: str  # the variable whose declaration describes it


@dataclass
class Cut:
    operators: list[Operator]
    inputs: dict[str, Port] = field(default_factory=dict)
    outputs: dict[str, Port] = field(default_factory=dict)


def cut_program(program: Program, inputs: Sequence[str] | None = None, outputs: Sequence[str] | None = None) -> Cut:
    """Keep the operators that the outputs depend on. With `inputs`, Paddle's own inputs stay only if still needed."""
    cut = Cut(list(program.block.operators))
    for name in dict.fromkeys(inputs or ()):
        cut.inputs[name] = Port(name, name) if name in program.inputs else _splice(program, cut, name, is_input=True)
    for name in dict.fromkeys(outputs or program.outputs):
        if name in program.outputs or name in program.inputs:
            cut.outputs[name] = Port(program.outputs.get(name, name), program.outputs.get(name, name))
        else:
            cut.outputs[name] = _splice(program, cut, name, is_input=False)
    cut.operators = needed_for(cut.operators, [port.variable for port in cut.outputs.values()])
    read = {name for operator in cut.operators for name in reads(operator)}
    read.update(port.variable for port in cut.outputs.values())
    for name, port in cut.inputs.items():
        if port.variable not in read:
            raise UsageError(f"--inputs: no output depends on '{name}'. Leave it out, or choose other outputs.")
    for name in program.inputs:
        if name in read or not (inputs or outputs):
            cut.inputs.setdefault(name, Port(name, name))
    return cut


def outputs_before(program: Program, cut: Cut, is_blocked: Callable[[Operator], bool]) -> list[str]:
    """The `--outputs` that keep all of a cut that depends on no blocked operator. Only tensors can be outputs."""
    lost: set[str] = set()  # variables that such an operator has had a hand in
    computed = {port.variable: "" for port in cut.inputs.values()}  # with the name of what each holds now
    wanted: list[str] = []
    for operator in cut.operators:
        sources, results = reads(operator), writes(operator)
        if is_blocked(operator) or not lost.isdisjoint(sources) or not _gives_tensors(program, operator):
            wanted += [computed[name] for name in sources if name in computed and name not in lost]
            lost.update(results)
            continue
        lost.difference_update(results)
        if not computed.keys().isdisjoint(sources):
            computed.update({name: program.tensor_name(operator, name) for name in results})
    wanted += [name for name, port in cut.outputs.items() if port.variable not in lost]
    return [name for name in dict.fromkeys(wanted) if name]


def _gives_tensors(program: Program, operator: Operator) -> bool:
    declared = [program.variables[name] for name in operator.output_names() if name in program.variables]
    return bool(operator.blocks) or all(variable.kind == "tensor" for variable in declared)


def _splice(program: Program, cut: Cut, name: str, *, is_input: bool) -> Port:
    """Put a copy to or from a new variable just after `name` is written, as later operators may overwrite it."""
    flag = "--inputs" if is_input else "--outputs"
    wanted = program.outputs.get(name, name)
    found = [
        (operator, variable)
        for operator in program.block.operators
        for variable in writes(operator)
        if wanted in (variable, program.tensor_name(operator, variable))
    ]
    if not found:
        if name in program.variables and program.variables[name].stored:
            raise UsageError(f"{flag}: '{name}' is a parameter, not a result of an operator. {HOW_TO_FIND_NAMES}")
        raise UsageError(
            f"{flag}: no variable is named '{name}'.{nearest(name, program.variables)} {HOW_TO_FIND_NAMES}"
        )
    writer, variable = found[-1]
    if writer.blocks and variable not in writer.output_names():
        raise UsageError(f"{flag}: '{name}' lives inside '{writer.saved_type}'. Cut before or after that operator.")
    port = f"{flag} {name}"
    source, target = (port, variable) if is_input else (variable, port)
    copy = Operator("assign", {"X": [source]}, {"Out": [target]}, saved_type="assign", index=writer.index)
    cut.operators.insert(cut.operators.index(writer) + 1, copy)
    return Port(port, variable)
