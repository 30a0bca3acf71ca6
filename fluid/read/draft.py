"""What the two readers share: a program that has been read, but whose parameters have not been found yet."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from fluid.dtypes import NUMPY_TYPES, TYPE_NAMES
from fluid.program import Block, Release, Variable
from fluid.read import limits

# Element types that a file can hold and NumPy cannot, with their sizes in bytes.
FOREIGN_TYPES = {"bfloat16": 2, "float8_e4m3fn": 1, "float8_e5m2": 1}
ELEMENT_TYPES = {**TYPE_NAMES, 29: "string", 32: "float8_e4m3fn", 33: "float8_e5m2"}

_FRAME = re.compile(r'\s*File "(.+)", line (\d+)')
_PADDLE_SOURCE = re.compile(r"(-packages|python)[\\/]paddle[\\/]|^<")


class VariableNames:
    """Hands out names that differ from all those handed out before."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._last_suffix = dict.fromkeys(taken, 0)

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._last_suffix:
            self._last_suffix[wanted] += 1
            name = f"{wanted}_{self._last_suffix[wanted]}"
        self._last_suffix[name] = 0
        return name


@dataclass
class Draft:
    release: Release = (0, 0, 0)
    latest_release: Release | None = None  # where the file leaves its release open
    release_is_stated: bool = True
    block: Block = field(default_factory=Block)
    variables: dict[str, Variable] = field(default_factory=dict)
    type_names: dict[str, str] = field(default_factory=dict)  # each variable's type, in words
    parameters: dict[str, Variable] = field(default_factory=dict)  # by the name that they were saved under
    inputs: list[str] = field(default_factory=list)
    fetches: list[tuple[int, str, str]] = field(default_factory=list)  # column, name, variable
    operator_count: int = 0

    def declare(self, name: str, type_name: str, dims: Sequence[int] | None, *, is_array: bool = False) -> Variable:
        """Add a variable. One without `dims` is neither a tensor nor an array of tensors."""
        if dims is None:
            variable = Variable(name, "other")
        else:
            limits.check_rank(name, dims)
            shape = tuple([size if size >= 0 else -1 for size in dims])
            variable = Variable(name, "array" if is_array else "tensor", NUMPY_TYPES.get(type_name), shape)
            variable.is_bfloat16 = type_name == "bfloat16"
        self.variables[name] = variable
        self.type_names[name] = type_name
        return variable

    def next_index(self) -> int:
        self.operator_count += 1
        limits.check_count("operators", self.operator_count, limits.MAX_OPERATORS)
        return self.operator_count - 1

    def outputs(self) -> dict[str, str]:
        names = VariableNames(name for _, name, _ in self.fetches)
        outputs: dict[str, str] = {}
        for _, name, variable in sorted(self.fetches, key=lambda fetch: fetch[0]):
            outputs[names.claim(name) if name in outputs else name] = variable
        return outputs

    def used_names(self) -> set[str]:
        """Every variable that an operator reads, a block yields or the program fetches."""
        used = {variable for _, _, variable in self.fetches}
        for operator in self.block.walk():
            for names in operator.inputs.values():
                used.update(names)
            for block in operator.blocks:
                used.update(block.results)
        return used


def user_frame(callstack: Sequence[object]) -> str:
    """Return "file:line" for the innermost call that is outside Paddle, or "" if there is none."""
    for line in reversed(callstack):
        frame = _FRAME.match(line) if isinstance(line, str) else None
        if frame and not _PADDLE_SOURCE.search(frame[1]):
            return f"{frame[1]}:{frame[2]}"
    return ""
