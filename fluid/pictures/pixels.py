"""Prepares real pixels, with the libraries that PaddleX uses: others give other values."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from fluid.pictures.canvas import METHODS, PILLOW_METHODS, Canvas, PictureError
from fluid.pictures.preparation import Preparation, facts_of

MAX_PIXELS = 100_000_000  # of a picture, before and after each step

_OPENCV_CODES = (cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_AREA, cv2.INTER_LANCZOS4)
_PILLOW_FILTERS = ("NEAREST", "BILINEAR", "BICUBIC", "BOX", "LANCZOS")
_FROM_RGB = {"BGR": cv2.COLOR_RGB2BGR, "grey": cv2.COLOR_RGB2GRAY}


def prepare(rgb: np.ndarray, preparation: Preparation, picture_input: str) -> dict[str, np.ndarray]:
    """The picture, and the facts that a detector may take, each as a batch of one."""
    pixels = rgb if preparation.channels == "RGB" else cv2.cvtColor(rgb, _FROM_RGB[preparation.channels])
    canvas = _PixelCanvas(pixels)
    preparation.apply(canvas)
    pixels = np.atleast_3d(canvas.pixels)
    facts = facts_of(canvas.original_size, canvas.resized_size)
    inputs = {**facts, picture_input: pixels if preparation.channels_last else pixels.transpose(2, 0, 1)}
    return {name: np.ascontiguousarray([value], np.float32) for name, value in inputs.items()}


def check_size(height: int, width: int) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise PictureError(f"it comes to {width} x {height} pixels, and must have from 1 to {MAX_PIXELS:,}")


class _PixelCanvas(Canvas):
    def __init__(self, pixels: np.ndarray) -> None:
        super().__init__(*pixels.shape[:2])
        self.pixels = pixels  # A grey picture has no axis of channels.

    def resize_content(self, height: int, width: int, method: str) -> None:
        check_size(height, width)
        if method in METHODS:
            self.pixels = cv2.resize(self.pixels, (width, height), interpolation=_OPENCV_CODES[METHODS.index(method)])
        elif self.pixels.dtype == np.uint8:
            resampling = Image.Resampling[_PILLOW_FILTERS[PILLOW_METHODS.index(method)]]
            self.pixels = np.asarray(Image.fromarray(self.pixels).resize((width, height), resampling))
        else:
            raise PictureError("Pillow cannot resize it once it is normalised")

    def crop_content(self, top: int, left: int, height: int, width: int) -> None:
        if top < 0 or left < 0:
            raise PictureError(f"at {self.width} x {self.height} it is too small to crop to {width} x {height}")
        self.pixels = self.pixels[top : top + height, left : left + width]

    def pad_content(self, height: int, width: int, fill: Sequence[float]) -> None:
        check_size(height, width)
        if height < self.height or width < self.width:
            raise PictureError(f"at {self.width} x {self.height} it is too large to pad to {width} x {height}")
        padded = np.empty((height, width, *self.pixels.shape[2:]), np.float32 if any(fill) else self.pixels.dtype)
        padded[...] = fill
        padded[: self.height, : self.width] = self.pixels
        self.pixels = padded

    def warp_content(self, height: int, width: int, zoom: float, centre: tuple[float, float]) -> None:
        check_size(height, width)
        y, x = centre
        matrix = np.array([[zoom, 0, width / 2 - zoom * x], [0, zoom, height / 2 - zoom * y]])
        self.pixels = cv2.warpAffine(self.pixels, matrix, (width, height), flags=cv2.INTER_LINEAR)

    def scale_content(self, factors: Sequence[float], offsets: Sequence[float]) -> None:
        self.pixels = self.pixels.astype(np.float32) * np.array(factors, np.float32) + np.array(offsets, np.float32)
