"""What a maker takes for granted of its inputs and attributes. It says so once, as the term `needs` of `register`."""

from __future__ import annotations

import math
from collections.abc import Sized
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeAlias

from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.element_types import BOOL, DType, is_float
from fluid_onnx.graph.values import Value


class Elements(Enum):
    FLOATS = "floats"
    WHOLE = "integers or booleans"
    NUMBERS = "numbers"

    def include(self, dtype: DType) -> bool:
        if self is Elements.NUMBERS:
            return dtype != BOOL
        return is_float(dtype) == (self is Elements.FLOATS)


@dataclass(frozen=True, kw_only=True)
class Tensors:
    """What each tensor in an input slot must be."""

    rank: int | None = None
    least_rank: int = 0
    holds: Elements | None = None
    is_fixed: bool = False  # whether its sizes must be known before the run

    def check(self, slot: str, x: Value) -> None:
        if unmet := self._unmet(x):
            shape = "" if x.shape is None else list(x.shape)
            raise UnsupportedError(f"its input '{slot}' is {x.dtype}{shape}, but must {unmet}")

    def _unmet(self, x: Value) -> str | None:
        if self.holds and not self.holds.include(x.dtype):
            return f"hold {self.holds.value}"
        if x.shape is None:  # a maker that asks for the rank is tried on each, and this is checked again
            return None
        if self.rank not in (None, x.rank):
            return f"have rank {self.rank}"
        if x.rank < self.least_rank:
            return f"have rank {self.least_rank} or more"
        if self.is_fixed and not all(isinstance(size, int) for size in x.shape):
            return "have fixed sizes"
        return None


@dataclass(frozen=True, kw_only=True)
class Numbers:
    """What an attribute must be: one finite number, or a list of them."""

    above: float = -math.inf
    least: float = -math.inf
    most: float = math.inf
    count: int | None = None
    least_count: int = 0

    def check(self, name: str, value: Any) -> None:
        if unmet := self._unmet(value if isinstance(value, list) else [value]):
            raise UnsupportedError(f"its attribute '{name}' is {value!r:.60}, but must {unmet}")

    def _unmet(self, numbers: list[Any]) -> str | None:
        if self.count not in (None, len(numbers)):
            return f"have the length {self.count}"
        if len(numbers) < self.least_count:
            return f"have the length {self.least_count} or more"
        if not all(map(math.isfinite, numbers)):
            return "be finite"
        if any(number <= self.above for number in numbers):
            return f"be above {self.above:,}"
        if any(number < self.least for number in numbers):
            return f"be at least {self.least:,}"
        if any(number > self.most for number in numbers):
            return f"be at most {self.most:,}"
        return None


Need: TypeAlias = Tensors | Numbers

FLOATS = Tensors(holds=Elements.FLOATS)
NUMERIC = Tensors(holds=Elements.NUMBERS)
HAS_AXES = Tensors(least_rank=1)
MATRIX = Tensors(rank=2)
MATRICES = Tensors(least_rank=2)  # one, or a batch of them
CHANNELS = Tensors(least_rank=2)  # a batch, channels, and any other axes
PIXELS = Tensors(least_rank=3)  # a batch, channels, and one spatial axis or more
IMAGES = Tensors(rank=4)

POSITIVE = Numbers(above=0)
NOT_NEGATIVE = Numbers(least=0)
NOT_EMPTY = Numbers(least_count=1)
POSITIVE_PAIR = Numbers(above=0, count=2)


def require_length(name: str, items: Sized, length: int) -> None:
    """For a list whose length follows from another argument, or that may come as a tensor."""
    if len(items) != length:
        raise UnsupportedError(f"its '{name}' has the length {len(items)}, but must have the length {length}")
