"""One model of a Paddle program, whichever format it was saved in."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fluid.attributes import Kind
from fluid.errors import ModelError

Release = tuple[int, int, int]
Format = Literal["fluid", "pdmodel", "pir"]

_REQUIRED: Any = object()


@dataclass(frozen=True)
class StoredTensor:
    """Where a parameter's elements lie in a file, little-endian and in row-major order."""

    path: Path
    offset: int
    length: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def rows(self, start: int, stop: int) -> StoredTensor:
        """A range of the first axis."""
        count = min(stop, self.shape[0]) - start
        row_bytes = self.length // self.shape[0]
        offset = self.offset + start * row_bytes
        return replace(self, offset=offset, length=count * row_bytes, shape=(count, *self.shape[1:]))

    def load(self) -> np.ndarray:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            data = file.read(self.length)
        if len(data) != self.length:
            raise ModelError(f"{self.path}: the file shrank while it was being read. Try again.")
        return np.frombuffer(data, self.dtype).reshape(self.shape)


@dataclass
class Variable:
    """A declaration. For anything but an input or a parameter, its type and sizes are only hints."""

    name: str
    kind: Literal["tensor", "array", "other"] = "tensor"
    dtype: np.dtype[Any] | None = None
    shape: tuple[int, ...] | None = None  # -1 is a size that only the run decides
    lod_level: int = 0
    stored: StoredTensor | None = None  # set for a parameter
    is_bfloat16: bool = False  # its `dtype` is then float32


@dataclass(eq=False)
class Operator:
    """One operation, in Fluid's names for its type, slots and attributes.

    An attribute that was saved as a tensor is an input slot under the attribute's name. A data type attribute
    holds Paddle's number for the type, in every format.
    """

    type: str
    inputs: dict[str, list[str]] = field(default_factory=dict)  # no slot is empty
    outputs: dict[str, list[str]] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)  # as saved, less those that never affect a result
    defaults: dict[str, Any] = field(default_factory=dict, repr=False)  # shared between operators: do not change
    blocks: list[Block] = field(default_factory=list, repr=False)
    saved_type: str = ""  # the name in the user's file, for messages
    index: int = 0  # place among all the operations in the file, counting into blocks
    layer: str = ""  # PIR's struct_name or Fluid's name scope, such as "/Encoder/Linear_1/"
    source: str = ""  # the user's line that made it, where the file says
    attrs_read: set[str] = field(default_factory=set, repr=False)
    kinds: Mapping[str, Kind] = field(default_factory=dict, repr=False)  # what Paddle lets each attribute hold

    def attr(self, name: str, default: Any = _REQUIRED, *, any_length: bool = False) -> Any:
        """Return an attribute as saved, or else Paddle's default for it, or else `default`.

        One of the wrong type is refused. `any_length` is for a caller that takes both one item and a list.
        """
        self.attrs_read.add(name)
        if name in self.attrs and name in self.kinds:
            return self.kinds[name].checked(name, self.attrs[name], any_length=any_length)
        value = self.attrs.get(name, self.defaults.get(name, default))
        if value is _REQUIRED:
            raise ModelError(f"the attribute '{name}' is missing")
        return value

    def output_slot(self, slot: str) -> list[str]:
        """The variables in an output that the maker cannot do without."""
        if slot not in self.outputs:
            raise ModelError(f"the output '{slot}' is missing")
        return self.outputs[slot]

    def input_names(self) -> list[str]:
        return [name for names in self.inputs.values() for name in names]

    def output_names(self) -> list[str]:
        return [name for names in self.outputs.values() for name in names]


def origin_of(operator: Operator) -> str:
    """How messages, and the nodes made from an operator, name it."""
    return f"{operator.saved_type}.{operator.index}"


@dataclass(eq=False)
class Block:
    """Operators in order. Those of an inner block read and overwrite outer variables freely."""

    operators: list[Operator] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)  # PIR only: a loop's values
    results: list[str] = field(default_factory=list)  # PIR only: what it yields

    def walk(self) -> Iterator[Operator]:
        """Yield every operator, those of inner blocks included."""
        for operator in self.operators:
            yield operator
            for block in operator.blocks:
                yield from block.walk()


@dataclass(eq=False)
class Program:
    """A model. Feeds and fetches are not operators here: they are `inputs` and `outputs`."""

    path: Path  # the program file
    params_path: Path | None  # the combined parameter file, if there is one
    format: Format
    release: Release  # the Paddle that wrote the file; if that is not known, the earliest that can have
    latest_release: Release  # the latest that can have
    release_is_stated: bool  # by the file or by the user
    block: Block
    variables: dict[str, Variable]  # of all blocks
    inputs: list[str]
    outputs: dict[str, str]  # the name that Paddle gives each output, in order, and the variable that it fetches
    saved_operator_count: int = 0
    params_file_holds_more: bool = False  # than this program's parameters
    other_functions: tuple[Path, ...] = ()  # the programs whose parameters are in `params_path` too
    warnings: list[str] = field(default_factory=list)

    def files(self) -> set[Path]:
        """Every file that the model is made of."""
        stored = {variable.stored.path for variable in self.variables.values() if variable.stored}
        return {self.path, *self.other_functions, *stored, *([self.params_path] if self.params_path else [])}

    def is_bfloat16(self, variable: str) -> bool:
        return variable in self.variables and self.variables[variable].is_bfloat16

    def tensor_name(self, operator: Operator, variable: str) -> str:
        """Name what `operator` writes to `variable`. A variable that takes several values gets a name for each."""
        return variable if self._writes[variable] == 1 else f"{variable}@{operator.index}"

    @cached_property
    def _writes(self) -> Counter[str]:
        writes = Counter(name for operator in self.block.walk() for name in operator.output_names())
        writes.update(self.inputs)
        writes.update(name for name, variable in self.variables.items() if variable.stored)
        return writes
