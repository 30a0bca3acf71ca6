"""Random inputs that a model can make sense of: valid ids, lengths, ragged sequences and image facts."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fluid.program import Program
from fluid.run.worker import Tensor
from fluid_onnx.errors import ValidationError
from fluid_onnx.graph.element_types import BOOL, is_integer
from fluid_onnx.running.roles import Roles

Shape = list[int | None]  # None is dynamic
Feed = dict[str, Tensor]

# `rows`: dense inputs have a row for each step of the sequences. `minimal`: sequences of one step, and integers 0 or 1.
# `uneven`: each sequence input has lengths of its own. `aligned`: an open size is the one that another input fixes
# at the same place from the end, as for a cache or a mask.
Style = Literal["plain", "rows", "minimal", "uneven", "aligned"]

_IMAGE_SIZE = re.compile(r"(im|img|image|ori|origin)_?(shape|size|info)", re.IGNORECASE)
_LENGTH = re.compile(r"(^|_)(seq)?len(s|gths?)?($|_)", re.IGNORECASE)
_BOXES = re.compile(r"box|roi|anchor", re.IGNORECASE)
_MOST_ELEMENTS = 1 << 31
WIDE_RANGE = (-4, 4)  # past the thresholds of most activations and branches


@dataclass(frozen=True)
class Sizes:
    """Sizes for the dynamic axes. An input's last one after the batch is `width`, and any before it `height`."""

    batch: int
    height: int
    width: int
    style: Style = "plain"
    freed: bool = False  # whether to leave the sizes that Paddle declares where the export allows others
    wide: bool = False  # whether floats come from `WIDE_RANGE`


class RandomInputs:
    def __init__(
        self, program: Program, pinned: Mapping[str, Sequence[int | None]], low: float, high: float, seed: int
    ) -> None:
        """`pinned` holds the sizes that the export or the user gave, and overrules those that Paddle declares."""
        self.roles = Roles(program)
        self._variables = {name: program.variables[name] for name in program.inputs}
        self._pinned, self._range, self._seed = pinned, (low, high), seed
        self.sequences = [name for name, variable in self._variables.items() if variable.lod_level]
        self.has_images = self.roles.convolutional and any(
            len(variable.shape or ()) >= 4 for variable in self._variables.values()
        )

    def shapes(self, sizes: Sizes) -> dict[str, list[int]]:
        """The shape of each input. A sequence has its count of sequences in place of its rows."""
        partial = {name: self._partial_shape(name, sizes) for name in self._variables}
        if sizes.style == "aligned":
            partial = _aligned(partial)
        batch = sizes.batch
        followed: dict[tuple[int, int], int] = {}
        for name, shape in partial.items():
            # A size that was pinned on one input holds for its like on the others.
            declared = self._variables[name].shape or ()
            chosen = {axis: size for axis, size in enumerate(shape) if size and declared[axis : axis + 1] == (-1,)}
            followed.update(((len(shape), axis), size) for axis, size in chosen.items())
            if name not in self.sequences:
                batch = chosen.get(0, batch)
            elif offsets := self._pinned.get(f"{name}.lod", [None])[0]:
                batch = offsets - 1
        shapes = {}
        for name, shape in partial.items():
            last = max((axis for axis, size in enumerate(shape) if size is None), default=0)
            shapes[name] = [
                size
                or (followed.get((len(shape), axis), sizes.width if axis == last else sizes.height) if axis else batch)
                for axis, size in enumerate(shape)
            ]
            if len(shape) == 4 and self.roles.is_grid(name):
                shapes[name][:2] = shape[0] or sizes.height, shape[1] or sizes.width
            if name in self.sequences:
                shapes[name][0] = min(batch, shapes[name][0])
        return shapes

    def fingerprint(self, sizes: Sizes) -> str:
        """Equal for sizes that give the same shapes and the same kind of values."""
        style = sizes.style
        if style == "rows" and len(self.sequences) == len(self._variables):
            style = "plain"
        return repr((self.shapes(sizes), style, sizes.width if self.sequences else 0, sizes.wide))

    def feed(self, sizes: Sizes) -> Feed:
        random = np.random.default_rng([self._seed, sizes.batch, sizes.height, sizes.width])
        shapes = self.shapes(sizes)
        lods: dict[str, list[list[int]]] = {}
        for number, name in enumerate(self.sequences):
            # The file does not say which inputs share their offsets, so all do unless told otherwise.
            same = np.random.default_rng([self._seed, sizes.batch, number * (sizes.style == "uneven")])
            lods[name] = self._offsets(name, shapes[name][0], sizes, same)
            shapes[name][0] = lods[name][-1][-1]
        if sizes.style == "rows" and lods:
            for name in shapes.keys() - lods.keys():
                if self._partial_shape(name, sizes)[:1] == [None]:
                    shapes[name][0] = shapes[self.sequences[0]][0]
        feed = {}
        for name, shape in shapes.items():
            if math.prod(shape) > _MOST_ELEMENTS:
                raise ValidationError(f"Input {name} would have the shape {shape}, which is too large to try.")
            values = self._values(name, shapes, sizes, random)
            dtype = self._variables[name].dtype or np.float32
            with np.errstate(over="ignore"):  # The user may ask for a range that the type cannot hold.
                feed[name] = Tensor(np.array(np.broadcast_to(values, shape), dtype, order="C"), lods.get(name, []))
        return feed

    def _partial_shape(self, name: str, sizes: Sizes) -> Shape:
        declared: Shape = [size if size >= 0 else None for size in self._variables[name].shape or ()]
        shape = list(self._pinned.get(name, declared))
        if name in self.sequences:
            declared = [None, *declared[1:]]
            shape = list(self._pinned.get(name, declared))
        if len(shape) == len(declared) and not sizes.freed:
            shape = [size or own for size, own in zip(shape, declared, strict=True)]
        required = self.roles.required_sizes(name)
        may_be_image = self.has_images and len(shape) == 4 and sizes.style != "aligned"
        if not required and may_be_image and not any(shape[1:]):
            required = {1: 3}
        return [size or required.get(axis) for axis, size in enumerate(shape)]

    def _offsets(self, name: str, count: int, sizes: Sizes, random: np.random.Generator) -> list[list[int]]:
        levels = self._variables[name].lod_level
        # A beam search starts from one candidate for each source sentence.
        single = sizes.style == "minimal" or (levels > 1 and "beam_search" in self.roles.types)
        lod = []
        for level in range(levels):
            longest = 1 if single else sizes.width if level == levels - 1 else 3
            lengths = random.integers(1, longest + 1, count)
            lengths[random.integers(count)] = longest
            if level == levels - 1 and (rows := self._pinned.get(name, [None])[0]):
                lengths = 1 + random.multinomial(max(rows - count, 0), np.full(count, 1 / count))
            lod.append([0, *np.cumsum(lengths).tolist()])
            count = lod[-1][-1]
        return lod

    def _values(self, name: str, shapes: dict[str, list[int]], sizes: Sizes, random: np.random.Generator) -> np.ndarray:
        shape = shapes[name]
        low, high = WIDE_RANGE if sizes.wide else self._range
        dtype = self._variables[name].dtype or np.dtype(np.float32)
        facts = self._image_facts(name, shapes, random)
        if facts is not None:
            return facts
        if is_integer(dtype):
            return self._integers(name, shapes, sizes, random)
        if dtype == BOOL:
            return random.random(shape) < 0.5
        values = random.uniform(low, high, shape)
        if shape[-1:] == [4] and _BOXES.search(name):
            return np.sort(values.reshape(*shape[:-1], 2, 2), axis=-2).reshape(shape)
        return values

    def _image_facts(self, name: str, shapes: dict[str, list[int]], random: np.random.Generator) -> np.ndarray | None:
        """A detector's side inputs: the image's size, and how it was scaled."""
        shape = shapes[name]
        image = max((each for each in shapes.values() if len(each) == 4), key=math.prod, default=None)
        if image is None or not shape:
            return None
        if name == "scale_factor":
            return random.uniform(0.8, 1.25, shape)
        if _IMAGE_SIZE.fullmatch(name) and shape[-1] in (2, 3):
            height, width = image[1:3] if image[3] <= 4 < image[1] else image[2:]
            return np.array([height, width, 1][: shape[-1]])
        return None

    def _integers(
        self, name: str, shapes: dict[str, list[int]], sizes: Sizes, random: np.random.Generator
    ) -> np.ndarray:
        shape = shapes[name]
        if limit := self.roles.index_limit(name):
            return random.integers(0, limit, shape)
        if self.roles.is_index(name):  # into a tensor whose size is dynamic, and which Paddle may not check
            others = [each for other, each in shapes.items() if other != name and not self.roles.is_index(other)]
            table: list[int] = max(others, key=len, default=[])
            return random.integers(0, min(table, default=1), shape)
        boxes = [each[0] for each in shapes.values() if each[1:] == [4]]
        if boxes and len(shape) == 1 and self.roles.counts_boxes(name):  # Paddle does not check that they add up.
            return np.diff(np.arange(shape[0] + 1) * boxes[0] // shape[0])
        if self.roles.is_length(name) or _LENGTH.search(name):
            padded = max((each for other, each in shapes.items() if other != name), key=len, default=[])
            longest = padded[1] if len(padded) > 1 and sizes.style != "minimal" else 1
            lengths = random.integers(1, longest + 1, shape)
            np.put(lengths, 0, longest)  # Masks are often as wide as the longest sequence.
            return lengths
        if "mask" in name.lower() and shape:
            return np.arange(shape[-1]) < random.integers(1, shape[-1] + 1, [*shape[:-1], 1])
        if sizes.style == "minimal" or name.lower().endswith("num"):
            return np.array(int(len(shape) <= 1))
        low, high = math.ceil(self._range[0]), math.floor(self._range[1])
        if high - low > 1:
            return random.integers(low, high + 1, shape)
        # Small and not zero, which suits a count, a divisor and most indices.
        return (
            random.integers(0, 256, shape) if self._variables[name].dtype == np.uint8 else random.integers(1, 4, shape)
        )


def _aligned(shapes: dict[str, Shape]) -> dict[str, Shape]:
    fixed = {axis - len(shape): size for shape in shapes.values() for axis, size in enumerate(shape) if size}
    return {
        name: [size or fixed.get(axis - len(shape)) for axis, size in enumerate(shape)]
        for name, shape in shapes.items()
    }
