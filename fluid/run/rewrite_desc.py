"""Rewrite a saved ProgramDesc for Paddle to run: to fetch intermediate values, or to keep a few operators."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from fluid.program import Program
from fluid.read.desc import program_desc_class
from fluid.run.taps import START, Excerpt, Tap

_INT, _BLOCK = 0, 8
_FEED_LIST, _FETCH_LIST = 9, 10
# Makers need these operators' results as constants, so an excerpt keeps them rather than feeding their values.
_CONSTANTS = {"fill_constant", "assign_value"}


def with_taps(program: Program, taps: Sequence[Tap], *, only: bool = False) -> bytes:
    """Return the program with an output for each tap: after its own outputs, or else `only` those."""
    desc = parse(program)
    block = desc.blocks[0]
    declared = {variable.name: variable for variable in block.vars}
    for variable in declared.values():
        variable.ClearField("need_check_feed")  # An export may have freed a size that the declaration pins.
    operators = _top_level(desc)
    holder = next((_names(op.outputs)[0] for op in operators.values() if op.type == "fetch"), "fetch")
    last_feed = max((index for index, op in operators.items() if op.type == "feed"), default=min(operators))
    copies: dict[int, list[Any]] = {}
    fetches = []
    for column, tap in enumerate(taps, 0 if only else len(program.outputs)):
        copy = block.vars.add()
        copy.CopyFrom(declared[tap.variable])
        copy.name, copy.persistable = f"fluid_onnx.tap_{column}", False
        copies.setdefault(max(tap.after, last_feed), []).append(_operator(block, "assign", tap.variable, copy.name))
        fetches.append(_operator(block, "fetch", copy.name, holder, column))
    if only:
        operators = {index: op for index, op in operators.items() if index <= max(copies) and op.type != "fetch"}
    _set_operators(block, [op for index in operators for op in (operators[index], *copies.get(index, ()))] + fetches)
    return bytes(desc.SerializePartialToString())


def excerpt(program: Program, indices: Collection[int], outputs: dict[str, str]) -> Excerpt:
    """Keep the top-level operators with these indices, fetching the variables that are the values of `outputs`."""
    desc = parse(program)
    block = desc.blocks[0]
    kept, inputs = _slice(program, desc, indices)
    inner = [index for op in kept for index in _inner_blocks(desc, op)]
    _drop_other_blocks(desc, inner)
    feeds = [_operator(block, "feed", "feed", name, column) for column, name in enumerate(inputs)]
    fetches = [_operator(block, "fetch", name, "fetch", column) for column, name in enumerate(outputs.values())]
    _set_operators(block, feeds + kept + fetches)
    renumbered = {old: new for new, old in enumerate([0, *inner])}
    used: set[str] = set()
    for op in (op for each in desc.blocks for op in each.ops):
        used.update(_names(op.inputs), _names(op.outputs), _attribute_variables(op))
        for attr in list(op.attrs):
            if attr.name == "op_callstack":  # It holds the paths of the machine that saved the model.
                op.attrs.remove(attr)
            elif attr.type == _BLOCK:
                attr.block_idx = renumbered[attr.block_idx]
    for variable in [variable for variable in block.vars if variable.name not in used - {"feed", "fetch"}]:
        block.vars.remove(variable)
    for name, kind in (("feed", _FEED_LIST), ("fetch", _FETCH_LIST)):
        block.vars.add(name=name, persistable=True).type.type = kind
    declared = {variable.name for each in desc.blocks for variable in each.vars}
    parameters = [name for name, variable in program.variables.items() if variable.stored and name in declared]
    return Excerpt(desc.SerializePartialToString(), inputs, parameters)


def _slice(program: Program, desc: Any, indices: Collection[int]) -> tuple[list[Any], dict[str, Tap]]:
    """Add the operators that make what cannot be fed, such as arrays, and find the tensors that are left to feed."""
    outer = {variable.name for variable in desc.blocks[0].vars}
    kept: list[Any] = []
    wanted: set[str] = set()
    inputs: dict[str, Tap] = {}
    for index, op in reversed(_top_level(desc).items()):
        written = wanted.intersection(_names(op.outputs))
        tensors = {name for name in written if program.variables[name].kind == "tensor"}
        if index in indices or written - tensors or (written and op.type in _CONSTANTS):
            kept.append(op)
            wanted -= tensors
            reads = _names(op.inputs) + _attribute_variables(op)
            wanted.update(name for name in reads if name in outer and not program.variables[name].stored)
        else:
            wanted -= tensors
            inputs.update((name, Tap(name, START if op.type == "feed" else index)) for name in sorted(tensors))
    return kept[::-1], dict(reversed(inputs.items()))


def _drop_other_blocks(desc: Any, inner: list[int]) -> None:
    order = [0, *inner]
    blocks = [copy_of(desc.blocks[index]) for index in inner]
    for number, block in enumerate(blocks, 1):
        block.idx, block.parent_idx = number, order.index(block.parent_idx)
    del desc.blocks[1:]
    desc.blocks.extend(blocks)


def parse(program: Program) -> Any:
    desc = program_desc_class()()
    desc.MergeFromString(program.path.read_bytes())
    return desc


def _top_level(desc: Any) -> dict[int, Any]:
    """Copies of the first block's operators, by `Operator.index`."""
    operators, index = {}, 0
    for op in desc.blocks[0].ops:
        operators[index] = copy_of(op)
        index += 1 + count_within(desc, op)
    return operators


def count_within(desc: Any, op: Any) -> int:
    """The number of operators in its blocks, at any depth."""
    return sum(len(desc.blocks[inner].ops) for inner in _inner_blocks(desc, op))


def _inner_blocks(desc: Any, op: Any) -> Iterator[int]:
    for attr in op.attrs:
        if attr.type == _BLOCK:
            yield attr.block_idx
            for inner in desc.blocks[attr.block_idx].ops:
                yield from _inner_blocks(desc, inner)


def _operator(block: Any, kind: str, source: str, target: str, column: int | None = None) -> Any:
    op = block.ops.add(type=kind)
    op.inputs.add(parameter="X", arguments=[source])
    op.outputs.add(parameter="Out", arguments=[target])
    if column is not None:
        op.attrs.add(name="col", type=_INT, i=column)
    return copy_of(block.ops.pop())


def _set_operators(block: Any, operators: list[Any]) -> None:
    del block.ops[:]
    block.ops.extend(operators)


def copy_of(message: Any) -> Any:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy


def _names(slots: Any) -> list[str]:
    return [name for slot in slots for name in slot.arguments]


def _attribute_variables(op: Any) -> list[str]:
    return [name for attr in op.attrs for name in (attr.var_name, *attr.vars_name) if name]
