"""What a Paddle variable can stand for, besides a plain Value."""

from __future__ import annotations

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


class Composite:
    """A variable that is not one ONNX tensor, such as a tensor array or a complex tensor."""

    description = "not a tensor"

    def convert(self, maker: Callable[[Operator, Scope], Any], operator: Operator, scope: Scope) -> Any:
        """Called in place of the maker of any operator that reads this variable."""
        return maker(operator, scope)


@dataclass(frozen=True)
class Missing:
    """A result that its maker does not give. That is only a fault if something reads it."""

    reason: str


Binding: TypeAlias = Value | Ragged | Composite | Missing
