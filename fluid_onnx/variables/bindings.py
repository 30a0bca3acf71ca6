"""What a Paddle variable can stand for, besides a plain Value."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from fluid.program import Operator
from fluid_onnx.graph.values import Value

if TYPE_CHECKING:
    from fluid_onnx.scope import Scope

Lod: TypeAlias = tuple[Value, ...]  # int64 offsets for each level, outermost first


@dataclass(frozen=True)
class Ragged:
    """Rows, and the offsets that split them into sequences. With no offsets: known not to be a sequence."""

    rows: Value
    lod: Lod


class Composite(ABC):
    """A variable that is not one ONNX tensor, such as a tensor array or a complex tensor.

    It never changes: an operator that changes one returns another. `scope.input` refuses it, so only the makers that
    ask for `scope.bindings` can take it, unless `convert` steps in for the others.
    """

    @property
    @abstractmethod
    def description(self) -> str:
        """What it is, to complete the refusal "'x' is ..., which it cannot take"."""

    def convert(self, maker: Callable[[Operator, Scope], Any], operator: Operator, scope: Scope) -> Any:
        """Called in place of the maker of any operator whose first composite input this is. Returns what makers do."""
        return maker(operator, scope)


@dataclass(frozen=True)
class Missing:
    """A result that its maker does not give. That is only a fault if something reads it."""

    reason: str


Binding: TypeAlias = Value | Ragged | Composite | Missing
