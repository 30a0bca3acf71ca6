"""The steps of preparation as nodes. The picture is float32 with its channels first, and whole until it is scaled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fluid.pictures.canvas import Canvas, Number, PictureError
from fluid.pictures.preparation import facts_of
from fluid_onnx.graph.element_types import FLOAT32, FLOAT64, INT64
from fluid_onnx.graph.opsets import OpsetBuilder
from fluid_onnx.graph.values import Size, Value

_HEIGHT, _WIDTH = 2, 3
_GREY_WEIGHTS, _GREY_UNIT = (9798, 19235, 3735), 2**15  # OpenCV's, for red, green and blue
_RESIZE_ATTRIBUTES: dict[str, dict[str, Any]] = {
    "linear": {"mode": "linear"},
    "cubic": {"mode": "cubic"},
    "pillow linear": {"mode": "linear", "antialias": 1, "exclude_outside": 1},
    "pillow cubic": {"mode": "cubic", "antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5},
}


class GraphCanvas(Canvas):
    """A size that is known stays a Python number, so only those that the run decides need nodes."""

    def __init__(self, builder: OpsetBuilder, rgb: Value, channels: str) -> None:
        self._builder = builder
        self._is_whole = True
        floats = builder.cast(rgb, FLOAT32)  # Some runtimes can do nothing else with uint8.
        self.batch, height, width, _ = builder.dims(floats)
        self._given_size = height, width
        super().__init__(as_number(builder, height), as_number(builder, width))
        self.pixels = builder.transpose(floats, [0, 3, 1, 2])
        if channels == "BGR":
            self.pixels = builder.flip(self.pixels, [1])
        elif channels == "grey":
            weighted = builder.reduce("ReduceSum", self.pixels * _by_channel(_GREY_WEIGHTS), [1], keepdims=True)
            self.pixels = builder.Floor(weighted / _GREY_UNIT + 0.5)

    def resize_content(self, height: Number, width: Number, method: str) -> None:
        if method == "nearest":
            self.pixels = resize_nearest(self._builder, self.pixels, height, width)
        elif method not in _RESIZE_ATTRIBUTES:
            raise PictureError(f"ONNX cannot resize by the method '{method}'")
        else:
            if method.startswith("pillow"):  # It rounds between its two passes.
                self._interpolate(self.height, width, method)
            self._interpolate(height, width, method)

    def _interpolate(self, height: Number, width: Number, method: str) -> None:
        builder = self._builder
        sizes = [self.batch, builder.dim(self.pixels, 1), self._size(height), self._size(width)]
        self.pixels = builder.assume(builder.resize(self.pixels, sizes=sizes, **_RESIZE_ATTRIBUTES[method]), sizes)
        if self._is_whole:
            rounded = builder.Floor(self.pixels + 0.5)
            self.pixels = builder.clip(rounded, 0, 255) if method.endswith("cubic") else rounded

    def crop_content(self, top: Number, left: Number, height: int, width: int) -> None:
        starts = [self._size(top), self._size(left)]
        ends = [self._size(top + height), self._size(left + width)]
        cropped = self._builder.slice(self.pixels, [_HEIGHT, _WIDTH], starts, ends)
        self.pixels = self._builder.assume(cropped, [None, None, height, width])

    def pad_content(self, height: Number, width: Number, fill: Sequence[float]) -> None:
        after = [0, 0, self._size(height - self.height), self._size(width - self.width)]
        if len(set(fill)) == 1:
            self.pixels = self._builder.pad(self.pixels, [0] * 4, after, fill[0])
        else:
            planes = zip(self._builder.split(self.pixels, [1, 1, 1], 1), fill, strict=True)
            self.pixels = self._builder.concat([self._builder.pad(x, [0] * 4, after, value) for x, value in planes], 1)
        known = [None if isinstance(side, Value) else int(side) for side in (height, width)]
        self.pixels = self._builder.assume(self.pixels, [None, None, *known])
        self._is_whole = self._is_whole and not any(fill)

    def warp_content(self, height: Number, width: Number, zoom: Number, centre: tuple[Number, Number]) -> None:
        raise PictureError("the step WarpAffine has no form in ONNX")

    def scale_content(self, factors: Sequence[float], offsets: Sequence[float]) -> None:
        self.pixels = self.pixels * _by_channel(factors) + _by_channel(offsets)
        self._is_whole = False

    def fact(self, name: str) -> Value:
        """For each picture. A quotient in float32 is that of float64, rounded, so it needs none of that type."""
        builder = self._builder
        sizes = ([builder.scalar(side, FLOAT32) for side in size] for size in (self._given_size, self.resized_size))
        return builder.expand(builder.stack(facts_of(*sizes)[name], 0), [self.batch, 2])

    def floor(self, x: Number) -> Number:
        return self._builder.Floor(x) if isinstance(x, Value) else super().floor(x)

    def ceil(self, x: Number) -> Number:
        return self._builder.Ceil(x) if isinstance(x, Value) else super().ceil(x)

    def round(self, x: Number) -> Number:
        return self._builder.Round(x) if isinstance(x, Value) else super().round(x)

    def choose(self, condition: Any, if_so: Number, if_not: Number) -> Number:
        if not isinstance(condition, Value):
            return super().choose(condition, if_so, if_not)
        return self._builder.Where(condition, *(self._builder.scalar(x, FLOAT64) for x in (if_so, if_not)))

    def _size(self, number: Number) -> Size:
        return as_size(self._builder, number)


def as_number(builder: OpsetBuilder, size: Size) -> Number:
    return builder.scalar(size, FLOAT64) if isinstance(size, Value) else size


def as_size(builder: OpsetBuilder, number: Number) -> Size:
    return builder.one_size(builder.cast(number, INT64)) if isinstance(number, Value) else int(number)


def resize_nearest(builder: OpsetBuilder, x: Value, height: Number, width: Number) -> Value:
    """Along the last two axes. ONNX's Resize works in float32, and so picks another pixel than OpenCV at times."""
    for axis, new in ((x.rank - 2, height), (x.rank - 1, width)):
        old = as_number(builder, builder.dim(x, axis))
        places = builder.cast(builder.range(0, as_size(builder, new)), FLOAT64) * (1 / (new / old))
        x = builder.Gather(x, builder.cast(places, INT64), axis=axis)
    return x


def _by_channel(values: Sequence[float]) -> np.ndarray:
    return np.array(values, FLOAT32).reshape(-1, 1, 1)
