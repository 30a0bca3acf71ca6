"""Rewrite a saved ProgramDesc to keep a log of the values in its loops and branches, as `taps.read_log` reads it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from fluid.dtypes import TYPE_NUMBERS
from fluid.program import Program
from fluid.run.rewrite_desc import copy_of, count_within, parse
from fluid.run.taps import BLOCK_START, LONGEST_LOG, Tap

_INT, _FLOAT, _INTS, _BLOCK, _LONGS = 0, 1, 3, 8, 11
_TENSOR = 7
_FLOAT32 = TYPE_NUMBERS["float32"]
_LOG = "fluid_onnx.log"
# Where an operator lists the outer variables that its block reads and writes.
_OUTER_SLOTS = {"while": ("X", "Out"), "conditional_block": ("Input", "Out")}


def with_log(program: Program, taps: Sequence[Tap]) -> bytes:
    """Return the program with the log as one more output."""
    desc = parse(program)
    _Logger(program, desc, taps).rewrite()
    return bytes(desc.SerializePartialToString())


class _Logger:
    def __init__(self, program: Program, desc: Any, taps: Sequence[Tap]) -> None:
        self._program, self._desc = program, desc
        self._numbers = {tap: number for number, tap in enumerate(taps)}
        self._names = (f"fluid_onnx.logged_{number}" for number in itertools.count())

    def rewrite(self) -> None:
        top = self._desc.blocks[0]
        for variable in top.vars:
            variable.ClearField("need_check_feed")
        self._declare(top, _LOG)
        holder = next((op.outputs[0].arguments[0] for op in top.ops if op.type == "fetch"), "fetch")
        operators = _taken_from(top)
        feeds = list(itertools.takewhile(lambda op: op.type == "feed", operators))
        top.ops.extend(feeds)
        _add(top, "assign", {"X": [self._number(top, 0)]}, {"Out": [_LOG]})
        self._fill(top, operators[len(feeds) :], len(feeds), [])
        column = len(self._program.outputs)
        _add(top, "fetch", {"X": [_LOG]}, {"Out": [holder]}).attrs.add(name="col", type=_INT, i=column)

    def _fill(self, block: Any, operators: list[Any], index: int, pending: list[str]) -> None:
        """`index` is that of the first operator. `pending` holds the parts that are yet to be added to the log."""
        for op in operators:
            inner_count = count_within(self._desc, op)
            for inner in (self._desc.blocks[attr.block_idx] for attr in op.attrs if attr.type == _BLOCK):
                self._flush(block, pending)
                inner_operators = _taken_from(inner)
                self._fill(inner, inner_operators, index + 1, self._entry(inner, Tap(BLOCK_START, index)))
                _share_log(op)
            block.ops.append(op)
            for name in (name for slot in op.outputs for name in slot.arguments):
                pending += self._entry(block, Tap(name, index))
            index += 1 + inner_count
        self._flush(block, pending)

    def _entry(self, block: Any, tap: Tap) -> list[str]:
        if tap not in self._numbers:
            return []
        number = self._number(block, self._numbers[tap])
        if tap.variable == BLOCK_START:
            return [number, self._number(block, 0)]
        floats = self._as_floats(block, tap.variable, str(self._program.variables[tap.variable].dtype))
        flat, old_shape, count = self._new(block), self._new(block), self._new(block, "int32")
        reshape = _add(block, "reshape2", {"X": [floats]}, {"Out": [flat], "XShape": [old_shape]})
        reshape.attrs.add(name="shape", type=_INTS, ints=[-1])
        _add(block, "shape", {"Input": [flat]}, {"Out": [count]})
        return [number, self._as_floats(block, count, "int32"), flat]

    def _flush(self, block: Any, pending: list[str]) -> None:
        if not pending:
            return
        longer = self._new(block)
        _add(block, "concat", {"X": [_LOG, *pending]}, {"Out": [longer]}).attrs.add(name="axis", type=_INT, i=0)
        cut = _add(block, "slice", {"Input": [longer]}, {"Out": [_LOG]})
        for name, value in {"axes": 0, "starts": 0, "ends": LONGEST_LOG}.items():
            cut.attrs.add(name=name, type=_INTS, ints=[value])
        pending.clear()

    def _number(self, block: Any, number: int) -> str:
        result = self._new(block)
        fill = _add(block, "fill_constant", {}, {"Out": [result]})
        fill.attrs.add(name="shape", type=_LONGS, longs=[1])
        fill.attrs.add(name="dtype", type=_INT, i=_FLOAT32)
        fill.attrs.add(name="value", type=_FLOAT, f=number)
        return result

    def _as_floats(self, block: Any, variable: str, dtype: str) -> str:
        result = self._new(block)
        cast = _add(block, "cast", {"X": [variable]}, {"Out": [result]})
        cast.attrs.add(name="in_dtype", type=_INT, i=TYPE_NUMBERS[dtype])
        cast.attrs.add(name="out_dtype", type=_INT, i=_FLOAT32)
        return result

    def _new(self, block: Any, dtype: str = "float32") -> str:
        return self._declare(block, next(self._names), dtype)

    def _declare(self, block: Any, name: str, dtype: str = "float32") -> str:
        declared = block.vars.add(name=name).type
        declared.type = _TENSOR
        declared.lod_tensor.tensor.data_type = TYPE_NUMBERS[dtype]
        declared.lod_tensor.tensor.dims.append(-1)
        return name


def _taken_from(block: Any) -> list[Any]:
    operators = [copy_of(op) for op in block.ops]
    del block.ops[:]
    return operators


def _add(block: Any, kind: str, inputs: dict[str, list[str]], outputs: dict[str, list[str]]) -> Any:
    op = block.ops.add(type=kind)
    for slots, arguments in ((op.inputs, inputs), (op.outputs, outputs)):
        for slot, names in arguments.items():
            slots.add(parameter=slot, arguments=names)
    return op


def _share_log(op: Any) -> None:
    for slots, wanted in zip((op.inputs, op.outputs), _OUTER_SLOTS.get(op.type, ()), strict=False):
        for slot in slots:
            if slot.parameter == wanted:
                slot.arguments.append(_LOG)
