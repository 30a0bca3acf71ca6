"""What a step of preparation works on. So each step is written once, for sizes alone, for pixels and for a graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

# A number, or a graph's float64 value. PaddleX computes sizes in float64, and its rounding decides the last pixel.
Number = Any

METHODS = ("nearest", "linear", "cubic", "area", "lanczos")  # of resizing, in OpenCV
PILLOW_METHODS = ("pillow nearest", "pillow linear", "pillow cubic", "pillow area", "pillow lanczos")


class PictureError(Exception):
    """The steps cannot be taken. The caller adds the name of the picture, or of the config."""


class Canvas:
    """Follows only the picture's size. A subclass changes its content too, in the methods that end in `_content`."""

    def __init__(self, height: Number, width: Number) -> None:
        self.height, self.width = height, width
        self.original_size = self.resized_size = (height, width)  # Detectors are told both.
        self.gain = 1.0  # the largest factor on any channel so far

    def resize(self, height: Number, width: Number, method: str) -> None:
        self.resize_content(height, width, method)
        self.height, self.width = self.resized_size = (height, width)

    def crop(self, top: Number, left: Number, height: int, width: int) -> None:
        self.crop_content(top, left, height, width)
        self.height, self.width = height, width

    def pad(self, height: Number, width: Number, fill: Sequence[float] = (0,)) -> None:
        """To this size, below and to the right."""
        self.pad_content(height, width, fill)
        self.height, self.width = height, width

    def warp(self, height: Number, width: Number, zoom: Number, centre: tuple[Number, Number]) -> None:
        """Put the point `centre`, as (y, x), in the middle of a picture of this size."""
        self.warp_content(height, width, zoom, centre)
        self.height, self.width = height, width

    def scale(self, factors: Sequence[float], offsets: Sequence[float]) -> None:
        """One factor and one offset for each channel, or for all."""
        self.scale_content(factors, offsets)
        self.gain *= max(map(abs, factors))

    def resize_content(self, height: Number, width: Number, method: str) -> None: ...

    def crop_content(self, top: Number, left: Number, height: int, width: int) -> None: ...

    def pad_content(self, height: Number, width: Number, fill: Sequence[float]) -> None: ...

    def warp_content(self, height: Number, width: Number, zoom: Number, centre: tuple[Number, Number]) -> None: ...

    def scale_content(self, factors: Sequence[float], offsets: Sequence[float]) -> None: ...

    def floor(self, x: Number) -> Number:
        return math.floor(x)

    def ceil(self, x: Number) -> Number:
        return math.ceil(x)

    def round(self, x: Number) -> Number:
        """Halves go to the even neighbour."""
        return round(x)

    def choose(self, condition: Any, if_so: Number, if_not: Number) -> Number:
        return if_so if condition else if_not

    def smaller(self, x: Number, y: Number) -> Number:
        return self.choose(x < y, x, y)

    def larger(self, x: Number, y: Number) -> Number:
        return self.choose(x > y, x, y)

    def multiple_above(self, x: Number, step: int) -> Number:
        return self.ceil(x / step) * step

    @property
    def short_side(self) -> Number:
        return self.smaller(self.height, self.width)

    @property
    def long_side(self) -> Number:
        return self.larger(self.height, self.width)
