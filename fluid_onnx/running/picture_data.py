"""The user's pictures, or made-up ones, as inputs for a model and for its export."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fluid.pictures.canvas import PictureError
from fluid.pictures.preparation import Preparation, picture_input
from fluid.program import Program
from fluid.read.picture_files import read_picture, require_libraries
from fluid_onnx.errors import UsageError
from fluid_onnx.running.backends import Arrays
from fluid_onnx.running.metadata import network_bounds
from fluid_onnx.running.onnx_file import OnnxFile

_MADE_UP_SIZES = ((333, 517), (601, 250), (40, 700))  # lying, upright, and a line of text


@dataclass(frozen=True)
class PictureFeeder:
    program: Program
    file: OnnxFile
    preparation: Preparation

    def __post_init__(self) -> None:
        require_libraries()

    @property
    def takes_pixels(self) -> bool:
        """Whether the export prepares pictures itself."""
        bounds = network_bounds(self.file)
        return bool(bounds and bounds.inputs)

    def read(self, path: Path) -> np.ndarray:
        with naming_picture(path):
            return self._fitted(read_picture(path))

    def made_up(self) -> list[np.ndarray]:
        random = np.random.default_rng(0)
        return [self._fitted(random.integers(0, 256, (*size, 3), np.uint8)) for size in _MADE_UP_SIZES]

    def for_paddle(self, rgb: np.ndarray) -> Arrays:
        """By Paddle's names. Raises PictureError."""
        from fluid.pictures.pixels import prepare

        prepared = prepare(rgb, self.preparation, picture_input(self.program))
        variables = self.program.variables
        return {name: self._batch(prepared[name]).astype(variables[name].dtype) for name in self.program.inputs}

    def for_export(self, rgb: np.ndarray) -> Arrays:
        if self.takes_pixels:
            return {name: self._batch(rgb[np.newaxis]) for name in self.file.inputs}
        prepared = self.for_paddle(rgb)
        names = {name: self.file.renamed.get(name, name) for name in self.file.inputs}
        if not prepared.keys() >= set(names.values()):
            raise UsageError("Pictures cannot be given to an export that starts inside the model. Give an .npz file.")
        return {name: prepared[paddles_name] for name, paddles_name in names.items()}

    def _batch(self, sample: np.ndarray) -> np.ndarray:
        """An export that fixes the batch gets the picture that many times."""
        shapes = (self.file.input_shape(name) for name in self.file.inputs)
        return np.repeat(sample, max((shape[0] or 1 for shape in shapes if shape), default=1), 0)

    def _fitted(self, rgb: np.ndarray) -> np.ndarray:
        """At the size that the export fixes for its pictures, if it does."""
        import cv2

        if not self.takes_pixels:
            return rgb
        shape = self.file.input_shape(next(iter(self.file.inputs))) or [None] * 4
        return np.asarray(cv2.resize(rgb, (shape[2] or rgb.shape[1], shape[1] or rgb.shape[0])))


@contextmanager
def naming_picture(name: object) -> Iterator[None]:
    try:
        yield
    except PictureError as error:
        raise UsageError(f"{name}: {error}.") from None
