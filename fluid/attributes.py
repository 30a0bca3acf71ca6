"""What an attribute may hold. A maker that reads one can then rely on its type."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from fluid.errors import ModelError


@dataclass(frozen=True)
class Kind:
    description: str  # of one item, for messages
    types: frozenset[type]  # of each item
    is_list: bool = False

    def listed(self) -> Kind:
        return Kind(self.description, self.types, is_list=True)

    def checked(self, name: str, value: Any, *, any_length: bool = False) -> Any:
        """The value, if it is of this kind. With `any_length`, one item may stand for a list, or a list for one."""
        is_list = isinstance(value, list)
        items = value if is_list else [value]
        if is_list == self.is_list or any_length:
            if self.types.issuperset(map(type, items)):
                return value
            if int in self.types and all(map(_is_whole_float, items)):  # Paddle takes 2.0 for 2
                return list(map(int, items)) if is_list else int(value)
        expected = f"a list in which each item is {self.description}" if self.is_list else self.description
        raise ModelError(f"its attribute '{name}' is {value!r:.60}, but must be {expected}. The file is damaged")


def _is_whole_float(item: object) -> bool:
    return isinstance(item, float) and item.is_integer() and abs(item) < 2**63


WHOLE = Kind("a whole number", frozenset({int, bool}))
FLAG = Kind("true or false", WHOLE.types)  # old files save flags as integers
REAL = Kind("a real number", WHOLE.types | {float})
NUMBER = Kind("a number", REAL.types | {complex})
TEXT = Kind("text", frozenset({str}))
REAL_OR_TEXT = Kind("a real number", REAL.types | TEXT.types)
