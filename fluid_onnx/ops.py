"""The table of node makers, and all that the author of one needs.

A node maker is a function `f(operator, scope)`, named after its Fluid operator, that returns the operator's
results. See docs/adding-an-operator.md.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from fluid.program import Operator
from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.control import Step
from fluid_onnx.graph.values import Size, Value
from fluid_onnx.scope import Scope
from fluid_onnx.support import process
from fluid_onnx.support.constants import FIRST_OPSET
from fluid_onnx.variables.needs import Elements, Need, Numbers, Tensors, require_length
from fluid_onnx.variables.offset_rules import OffsetRule, Offsets

__all__ = [
    "Elements",
    "Numbers",
    "Offsets",
    "Operator",
    "Scope",
    "Size",
    "Step",
    "Tensors",
    "UnsupportedError",
    "Value",
    "node_maker",
    "register",
    "register_layer",
    "require_length",
]

Maker = Callable[[Operator, Scope], Any]
M = TypeVar("M", bound=Maker)

LAYER_PREFIX = "layer:"
_COMMONEST_FAMILIES = (
    "tensor.shapes",
    "math.elementwise",
    "math.matmul",
    "nn.activations",
    "nn.convolution",
    "nn.normalisation",
    "nn.pooling",
    "tensor.creation",
    "tensor.slicing",
    "tensor.randomness",
    "nn.resizing",
)


@dataclass(frozen=True)
class Entry:
    """A maker, and the terms that it was registered with."""

    maker: Maker
    ignores: frozenset[str] = frozenset()
    opset: int = FIRST_OPSET
    limits: str = ""
    offsets: OffsetRule = Offsets.WITH_THE_ROWS
    needs: Mapping[str, Need] = field(default_factory=dict)


Table = dict[str, Entry]

_shared: Table = {}  # our makers, and those that a program registers outside any conversion
_own: ContextVar[Table] = ContextVar("makers")


def table() -> Table:
    """The table of the conversion under way, or else the one that each conversion starts from."""
    return _own.get(_shared)


@contextmanager
def own_table() -> Iterator[None]:
    """Within the block, and in this thread only, makers are registered in a copy of the table."""
    token = _own.set(table().copy())
    try:
        yield
    finally:
        _own.reset(token)


class _Makers(MutableMapping[str, Maker]):
    """Shows the makers of whichever table is in use."""

    def __getitem__(self, name: str) -> Maker:
        return table()[name].maker

    def __setitem__(self, name: str, maker: Maker) -> None:
        table()[name] = replace(table().get(name, Entry(maker)), maker=maker)

    def __delitem__(self, name: str) -> None:
        del table()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(table())

    def __len__(self) -> int:
        return len(table())

    def copy(self) -> dict[str, Maker]:
        return dict(self)


node_maker = _Makers()


def register(
    *types: str,
    ignores: Iterable[str] = (),
    opset: int = FIRST_OPSET,
    limits: str = "",
    offsets: OffsetRule | Mapping[str, OffsetRule] | None = None,
    needs: Mapping[str, Need] | None = None,
) -> Callable[[M], M]:
    """Make the decorated function the maker for these operator types, in place of any earlier one.

    `ignores` names attributes and input slots that have no bearing on the result. `opset` is the lowest at which
    the maker works at all. `limits` says, for the list of operators, what it refuses or needs a later opset for.
    `offsets` is the rule by which a sequence's offsets pass through: one for all these types, or one for each of some.
    `needs` says what input slots and attributes must be like. An operator that falls short never reaches the maker.
    """
    if not types or not all(isinstance(name, str) for name in types):
        raise TypeError('register takes the names of operators, as in @register("relu")')
    ignored = frozenset([ignores] if isinstance(ignores, str) else ignores)

    def decorate(maker: M) -> M:
        for name in types:
            rule = offsets.get(name) if isinstance(offsets, Mapping) else offsets
            earlier = table().get(name, Entry(maker))  # the rule is Paddle's, so a new maker does not change it
            table()[name] = Entry(maker, ignored, opset, limits, rule or earlier.offsets, needs or {})
        return maker

    return decorate


def register_layer(*names: str, opset: int = FIRST_OPSET) -> Callable[[M], M]:
    """Make the decorated function the maker for every layer of this class name, or name scope.

    Its operator has the slots X (what the layer reads, in order of first use), Parameters (likewise) and Out.
    """
    return register(*(LAYER_PREFIX + name.strip("/") for name in names), ignores={"X", "Parameters"}, opset=opset)


def load_makers(types: Collection[str] | None = None) -> None:
    """Load our makers: all of them, or at least those for these types. Call it outside any conversion's table."""
    for name in _maker_modules():
        if types is not None and all(each in _shared for each in types):
            return
        importlib.import_module(name)


def _maker_modules() -> Iterator[str]:
    yield from (f"fluid_onnx.makers.{name}" for name in _COMMONEST_FAMILIES)
    package = importlib.import_module("fluid_onnx.makers")
    yield from (module.name for module in pkgutil.walk_packages(package.__path__, "fluid_onnx.makers."))


if not process.loads_makers_on_demand:
    load_makers()
