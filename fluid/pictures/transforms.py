"""The steps of preparation. Their names and fields are stored in exports, and docs/pictures.md lists them."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields

from fluid.pictures.canvas import METHODS, PILLOW_METHODS, Canvas, Number

LONGEST_SIDE = 16_384
PAGE_STRIDE = 32  # of the networks that detect text
PAGE_LIMITS = ("min", "max", "resize_long")
_LONGEST_PAGE = 4000


@dataclass(frozen=True)
class Transform:
    """Raises ValueError for settings that make no sense, since they come from files."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type == "int" and not (isinstance(value, int) and 1 <= value <= LONGEST_SIDE):
                raise ValueError(f"the {field.name} must be from 1 to {LONGEST_SIDE:,}")
            if field.type == "tuple[float, ...]" and not (len(value) in (1, 3) and all(map(math.isfinite, value))):
                raise ValueError(f"the {field.name} must be one finite number, or three")
            if field.name == "method" and value not in (*METHODS, *PILLOW_METHODS):
                raise ValueError("the way of resizing is not known")

    def apply(self, canvas: Canvas) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class ResizeTo(Transform):
    height: int
    width: int
    method: str = "linear"

    def apply(self, canvas: Canvas) -> None:
        canvas.resize(self.height, self.width, self.method)


@dataclass(frozen=True)
class ResizeShortSide(Transform):
    side: int
    method: str = "linear"

    def apply(self, canvas: Canvas) -> None:
        scale = self.side / canvas.short_side
        canvas.resize(canvas.round(canvas.height * scale), canvas.round(canvas.width * scale), self.method)


@dataclass(frozen=True)
class ResizeWithin(Transform):
    """As large as fits a frame that may lie either way round, and then stretched to a multiple."""

    short_side: int
    long_side: int
    multiple: int = 1
    method: str = "linear"

    def apply(self, canvas: Canvas) -> None:
        scale = canvas.smaller(self.long_side / canvas.long_side, self.short_side / canvas.short_side)
        height = canvas.multiple_above(canvas.round(canvas.height * scale), self.multiple)
        width = canvas.multiple_above(canvas.round(canvas.width * scale), self.multiple)
        canvas.resize(height, width, self.method)


@dataclass(frozen=True)
class ResizePage(Transform):
    """`limit` says what `side` is: the least for the short side, the most for the long one, or the long one."""

    side: int
    limit: str

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.limit not in PAGE_LIMITS:
            raise ValueError(f"the limit must be one of {', '.join(PAGE_LIMITS)}")

    def apply(self, canvas: Canvas) -> None:
        ratio = self._ratio(canvas)
        sides = [canvas.floor(side * ratio) for side in (canvas.height, canvas.width)]
        shrinking = canvas.smaller(_LONGEST_PAGE / canvas.larger(canvas.larger(*sides), 1), 1)
        strides = [canvas.round(canvas.floor(side * shrinking) / PAGE_STRIDE) for side in sides]
        height, width = (canvas.larger(count, 1) * PAGE_STRIDE for count in strides)
        canvas.resize(height, width, "linear")

    def _ratio(self, canvas: Canvas) -> Number:
        if self.limit == "min":
            return canvas.larger(self.side / canvas.short_side, 1)
        ratio = self.side / canvas.long_side
        return canvas.smaller(ratio, 1) if self.limit == "max" else ratio


@dataclass(frozen=True)
class ResizePageToHeight(Transform):
    height: int

    def apply(self, canvas: Canvas) -> None:
        width = canvas.multiple_above(canvas.width * self.height / canvas.height, PAGE_STRIDE)
        canvas.resize(self.height, width, "linear")


@dataclass(frozen=True)
class PadTinyPage(Transform):
    def apply(self, canvas: Canvas) -> None:
        least = canvas.choose(canvas.height + canvas.width < 2 * PAGE_STRIDE, PAGE_STRIDE, 0)
        canvas.pad(canvas.larger(canvas.height, least), canvas.larger(canvas.width, least))


@dataclass(frozen=True)
class FitLine(Transform):
    """A line of text keeps its proportions if it can, gets values from -1 to 1, and is padded with 0."""

    height: int
    least_width: int
    most_width: int

    def apply(self, canvas: Canvas) -> None:
        aspect = canvas.width / canvas.height
        padded = canvas.floor(self.height * canvas.larger(aspect, self.least_width / self.height))
        has_one_width = self.most_width == self.least_width  # which a graph can then declare
        padded = self.most_width if has_one_width else canvas.smaller(padded, self.most_width)
        canvas.resize(self.height, canvas.smaller(canvas.ceil(self.height * aspect), padded), "linear")
        canvas.scale([2 / 255], [-1])
        canvas.pad(self.height, padded)


@dataclass(frozen=True)
class CropCentre(Transform):
    height: int
    width: int

    def apply(self, canvas: Canvas) -> None:
        top = canvas.floor((canvas.height - self.height) / 2)
        left = canvas.floor((canvas.width - self.width) / 2)
        canvas.crop(top, left, self.height, self.width)


@dataclass(frozen=True)
class Normalise(Transform):
    """(pixel * scale - mean) / std"""

    scale: float
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (math.isfinite(self.scale) and self.scale and all(self.std)):
            raise ValueError("the scale and std must be finite, and not 0")

    def apply(self, canvas: Canvas) -> None:
        count = max(len(self.mean), len(self.std))
        means, stds = (values * (count // len(values)) for values in (self.mean, self.std))
        offsets = [-mean / std for mean, std in zip(means, stds, strict=True)]
        canvas.scale([self.scale / std for std in stds], offsets)


@dataclass(frozen=True)
class PadTo(Transform):
    height: int
    width: int
    fill: tuple[float, ...]

    def apply(self, canvas: Canvas) -> None:
        canvas.pad(self.height, self.width, self.fill)


@dataclass(frozen=True)
class PadToMultiple(Transform):
    multiple: int

    def apply(self, canvas: Canvas) -> None:
        height = canvas.multiple_above(canvas.height, self.multiple)
        canvas.pad(height, canvas.multiple_above(canvas.width, self.multiple))


@dataclass(frozen=True)
class WarpTo(Transform):
    """CenterNet's: the long side becomes the width, around the middle."""

    height: int
    width: int

    def apply(self, canvas: Canvas) -> None:
        canvas.warp(self.height, self.width, self.width / canvas.long_side, (canvas.height / 2, canvas.width / 2))


@dataclass(frozen=True)
class WarpToMultiple(Transform):
    """CenterNet's: a border all round, up to the next multiple."""

    multiple: int

    def apply(self, canvas: Canvas) -> None:
        sides = canvas.height, canvas.width
        height, width = (canvas.multiple_above(side + 1, self.multiple) for side in sides)
        canvas.warp(height, width, 1, (canvas.floor(canvas.height / 2), canvas.floor(canvas.width / 2)))
