"""The name of a tensor that the export widened with copies of its first channels, as in `relu_0.tmp_0/12of16`."""

from __future__ import annotations

import re
from typing import NamedTuple

_PATTERN = re.compile(r"(.+)/([1-9][0-9]{0,5})of([1-9][0-9]{0,5})")


class WidenedName(NamedTuple):
    name: str  # of Paddle's tensor
    channels: int  # of that
    width: int  # with the copies

    def __str__(self) -> str:
        return f"{self.name}/{self.channels}of{self.width}"

    @classmethod
    def parse(cls, text: str) -> WidenedName | None:
        match = _PATTERN.fullmatch(text)
        if match is None:
            return None
        parts = cls(match[1], int(match[2]), int(match[3]))
        return parts if parts.channels < parts.width < 2 * parts.channels else None
