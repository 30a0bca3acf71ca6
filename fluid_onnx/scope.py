"""What a node maker sees: Paddle's variables and arguments, on top of the graph builder."""

from __future__ import annotations

from collections.abc import Callable, Iterable, MutableMapping
from functools import cached_property
from typing import Any

import numpy as np

from fluid.dtypes import UNSET, dtype_of
from fluid.program import Operator, Program, Release, Variable
from fluid.releases import Change, dotted
from fluid_onnx.errors import ModelError, OpsetError, UnsupportedError
from fluid_onnx.graph.builder import Abilities
from fluid_onnx.graph.control import ControlBuilder
from fluid_onnx.graph.element_types import DType
from fluid_onnx.graph.values import Node, Shape, Size, Value
from fluid_onnx.variables.attempts import LoopMemory, OpenAxisError
from fluid_onnx.variables.bfloat16 import has_bfloat16_layers, widened_weight
from fluid_onnx.variables.bindings import Binding, Composite, Lod, Missing, Ragged
from fluid_onnx.variables.needs import require_length
from fluid_onnx.variables.ranks import Ranks


class Scope(ControlBuilder):
    def __init__(
        self, program: Program, opset: int, abilities: Abilities, convert: Callable[[Operator, Scope], None]
    ) -> None:
        super().__init__(opset, abilities)
        self.program = program
        self.main_graph = self.graph
        self.variables: MutableMapping[str, Binding] = {}  # what each variable holds at this point of the program
        self.parameters: dict[str, Value] = {}
        self.slots_read: set[tuple[Operator, str]] = set()
        self.names_read: set[str] = set()  # the variables that some operator reads, or the model gives
        self.exported: dict[str, str] = {}  # the variable that each output of the file gives
        self.assumed_axes: dict[Value, int] = {}  # the case that is being converted, of axes that the run chooses
        self.ranks = Ranks()
        self.loops: dict[Operator, LoopMemory] = {}  # what earlier attempts at each loop found out
        self.loop_around: LoopMemory | None = None  # the same, for the innermost loop that is being converted
        self._convert = convert

    @property
    def release(self) -> Release:
        """The Paddle that wrote the file, such as (1, 8, 5). An operator means what it meant there."""
        return self.program.release

    @cached_property
    def has_bfloat16_layers(self) -> bool:
        return has_bfloat16_layers(self.program)

    def follows(self, change: Change) -> bool:
        """Whether the release that wrote the file has this change. Ask only where the answer affects the result."""
        earliest, latest = self.program.release, self.program.latest_release
        if earliest < change.since <= latest:
            raise UnsupportedError(
                f"its result depends on whether the Paddle that wrote the file was older than {dotted(change.since)}: "
                f"{change.what}. The file does not say, and could be from {dotted(earliest)} to {dotted(latest)}. "
                "Give the release with --paddle_version."
            )
        return earliest >= change.since

    def run(self, operators: Iterable[Operator]) -> None:
        """Convert operators, such as those of an inner block, into the current graph."""
        for operator in operators:
            self._convert(operator, self)

    def require_opset(self, opset: int, feature: str) -> None:
        if self.opset < opset:
            raise OpsetError(feature, opset)

    def input(self, operator: Operator, slot: str) -> Value:
        value = self.optional(operator, slot)
        if value is None:
            raise ModelError(f"the input '{slot}' is missing")
        return value

    def inputs(self, operator: Operator, *slots: str) -> list[Value]:
        return [self.input(operator, slot) for slot in slots]

    def optional(self, operator: Operator, slot: str) -> Value | None:
        values = self.input_list(operator, slot)
        if len(values) > 1:
            raise ModelError(f"the input '{slot}' holds {len(values)} variables, not one")
        return values[0] if values else None

    def input_list(self, operator: Operator, slot: str) -> list[Value]:
        """The tensors in a slot that may hold any number."""
        self.slots_read.add((operator, slot))
        return [self.tensor(name) for name in operator.inputs.get(slot, [])]

    def some_inputs(self, operator: Operator, slot: str) -> list[Value]:
        """The tensors in a slot that must hold one or more."""
        if slot not in operator.inputs:
            raise ModelError(f"the input '{slot}' is missing")
        return self.input_list(operator, slot)

    def binding(self, operator: Operator, slot: str) -> Binding:
        """Like `input`, but keeping offsets, and allowing what is not a tensor."""
        found = self.bindings(operator, slot)
        if len(found) != 1:
            raise ModelError(f"the input '{slot}' holds {len(found)} variables, not one")
        return found[0]

    def bindings(self, operator: Operator, slot: str) -> list[Binding]:
        """Like `input_list`, but keeping offsets, and allowing what is not a tensor."""
        self.slots_read.add((operator, slot))
        return [self.lookup(name) for name in operator.inputs.get(slot, [])]

    def lod(self, operator: Operator, slot: str) -> Lod:
        """An input's sequence offsets, outermost level first; empty if it is not a sequence."""
        found = self.bindings(operator, slot)
        return found[0].lod if found and isinstance(found[0], Ragged) else ()

    def lookup(self, name: str) -> Binding:
        """What a variable holds now."""
        found = self.variables.get(name, self.parameters.get(name))
        if found is None:
            variable = self.program.variables.get(name)
            if variable is None or variable.stored is None:
                raise ModelError(f"the variable '{name}' is read before anything writes it")
            stored = variable.stored
            found = widened_weight(self, name, stored) if variable.is_bfloat16 else self.stored(stored)
            self.parameters[name] = found
            found.name = name
        if isinstance(found, Missing):
            raise UnsupportedError(found.reason)
        return found

    def tensor(self, name: str) -> Value:
        found = self.lookup(name)
        if isinstance(found, Composite):
            raise UnsupportedError(f"'{name}' is {found.description}, which it cannot take")
        assert not isinstance(found, Missing)
        return found.rows if isinstance(found, Ragged) else found

    def argument(self, operator: Operator, name: str, *slots: str) -> Any:
        """An argument, however it came: the list of Values in the first of `slots` that is given, or the attribute.

        `number`, `size_list`, `fixed` and `fixed_list` give the same in the form that a maker usually wants.
        """
        given = [values for slot in (*slots, name) if (values := self.input_list(operator, slot))]
        if not given:
            return operator.attr(name, any_length=True)
        operator.attrs_read.add(name)
        return given[0]

    def number(self, operator: Operator, name: str, *slots: str) -> Any:
        """A Python number where it is known, else a Value of rank 0."""
        found = self.argument(operator, name, *slots)
        if isinstance(found, list):
            require_length(name, found, 1)
            (found,) = found
        if not isinstance(found, Value):
            return found
        return found.number() if found.is_const else self.scalar(found)

    def size(self, operator: Operator, name: str, *slots: str) -> Size:
        """One whole number: an int where it is known."""
        sizes = self.size_list(operator, name, *slots)
        require_length(name, sizes, 1)
        return sizes[0]

    def size_list(self, operator: Operator, name: str, *slots: str) -> list[Size]:
        """A list of whole numbers: ints where they are known."""
        found = self.argument(operator, name, *slots)
        if _is_tensors(found):
            return [size for value in found for size in self.sizes(value)]
        return [int(size) for size in np.reshape(np.array(found, object), -1)]

    def fixed(self, operator: Operator, name: str, *slots: str) -> Any:
        """A number that ONNX needs before the run."""
        found = self.number(operator, name, *slots)
        if isinstance(found, Value):
            raise UnsupportedError(f"'{name}' is computed at run time, but ONNX needs it fixed")
        return found

    def fixed_axis(self, operator: Operator, name: str, *slots: str) -> int:
        """As `fixed`, for a number that must be whole."""
        axes = self.fixed_list(operator, name, *slots)
        require_length(name, axes, 1)
        return axes[0]

    def fixed_list(self, operator: Operator, name: str, *slots: str) -> list[int]:
        sizes = self.size_list(operator, name, *slots)
        if any(isinstance(size, Value) for size in sizes):
            raise UnsupportedError(f"'{name}' is computed at run time, but ONNX needs it fixed")
        return [size for size in sizes if isinstance(size, int)]

    def axis(self, size: Size, rank: int) -> int:
        """One of `rank` axes. If only the run decides which, the maker is called again for each, under an If."""
        if isinstance(size, int):
            return size
        if size not in self.assumed_axes:
            raise OpenAxisError(size, rank)
        return self.assumed_axes[size]

    def dtype(self, operator: Operator, name: str = "dtype", unset: Any = None) -> DType:
        """A data type attribute, or `unset` where Paddle left it open."""
        number = operator.attr(name, UNSET)
        return np.dtype(unset) if number == UNSET and unset is not None else dtype_of(number)

    def wanted(self, operator: Operator, slot: str) -> bool:
        """Whether anything reads this output, so that a maker can skip one that is costly or unsupported."""
        return not self.names_read.isdisjoint(operator.outputs.get(slot, ()))

    def declared(self, operator: Operator, slot: str) -> Variable:
        """What the file says of an output. Only a hint: sizes and even types are sometimes wrong."""
        name = operator.outputs.get(slot, [""])[0]
        return self.program.variables.get(name) or Variable(name)

    def custom(
        self,
        domain: str,
        op_type: str,
        inputs: list[Value],
        results: list[tuple[Any, int | None]],
        attrs: dict[str, Any] | None = None,
    ) -> list[Value]:
        """Emit a node of another domain. `results` gives the dtype and rank (or None) of each result."""
        if not domain:
            raise UnsupportedError("a custom node needs a domain")
        self.warn(f"The file needs a custom kernel for {domain}::{op_type}. No runtime has one built in.")
        shapes: list[Shape | None] = [
            None if rank is None else tuple(self.symbols.counted() for _ in range(rank)) for _, rank in results
        ]
        types = [(np.dtype(dtype), shape, False) for (dtype, _), shape in zip(results, shapes, strict=True)]
        return self.append(Node(op_type, list(inputs), dict(attrs or {}), domain=domain), types)


def _is_tensors(argument: Any) -> bool:
    return isinstance(argument, list) and bool(argument) and isinstance(argument[0], Value)
