"""The table of node makers, and all that the author of one needs.

A node maker is a function `f(operator, scope)`, named after its Fluid operator, that returns the operator's
results. See docs/adding-an-operator.md.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass
from typing import Any, TypeVar

from fluid.program import Operator
from fluid_onnx import options
from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.values import Size, Value
from fluid_onnx.options import FIRST_OPSET
from fluid_onnx.scope import Scope

__all__ = ["Operator", "Scope", "Size", "UnsupportedError", "Value", "node_maker", "register", "register_layer"]

Maker = Callable[[Operator, Scope], Any]
M = TypeVar("M", bound=Maker)

LAYER_PREFIX = "layer:"
# Tried first, so that a command which loads makers on demand seldom needs the rest.
_COMMONEST_FAMILIES = """elementwise activations matmul shapes convolution normalisation pooling creation slicing
    reductions layers repeating resizing unary logic"""


@dataclass(frozen=True)
class Terms:
    """What a maker was registered with."""

    ignores: frozenset[str] = frozenset()
    opset: int = FIRST_OPSET
    limits: str = ""


node_maker: dict[str, Maker] = {}
terms: dict[str, Terms] = {}


def register(*types: str, ignores: Iterable[str] = (), opset: int = FIRST_OPSET, limits: str = "") -> Callable[[M], M]:
    """Make the decorated function the maker for these operator types, in place of any earlier one.

    `ignores` names attributes and input slots that have no bearing on the result. `opset` is the lowest at which
    the maker works at all. `limits` says, for the list of operators, what it refuses or needs a later opset for.
    """
    if not types or not all(isinstance(name, str) for name in types):
        raise TypeError('register takes the names of operators, as in @register("relu")')

    def decorate(maker: M) -> M:
        for name in types:
            node_maker[name] = maker
            terms[name] = Terms(frozenset([ignores] if isinstance(ignores, str) else ignores), opset, limits)
        return maker

    return decorate


def register_layer(*names: str, opset: int = FIRST_OPSET) -> Callable[[M], M]:
    """Make the decorated function the maker for every layer of this class name, or name scope.

    Its operator has the slots X (what the layer reads, in order of first use), Parameters (likewise) and Out.
    """
    return register(*(LAYER_PREFIX + name.strip("/") for name in names), ignores={"X", "Parameters"}, opset=opset)


def load_builtin_makers(types: Set[str] | None = None) -> None:
    """Import families until each of these operator types has a maker; without `types`, import them all."""
    for family in _families():
        if types is not None and types <= node_maker.keys():
            return
        importlib.import_module(family)


def _families() -> Iterator[str]:
    yield from (f"fluid_onnx.makers.{name}" for name in _COMMONEST_FAMILIES.split())
    package = importlib.import_module("fluid_onnx.makers")
    yield from (module.name for module in pkgutil.walk_packages(package.__path__, "fluid_onnx.makers."))


if not options.loads_makers_on_demand:
    load_builtin_makers()
