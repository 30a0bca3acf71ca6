"""All the steps from a picture to a model's input, and which of its inputs gets what."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from fluid.pictures.canvas import PILLOW_METHODS, Canvas, Number, PictureError
from fluid.pictures.transforms import Transform
from fluid.program import Program

CHANNEL_ORDERS = ("RGB", "BGR", "grey")
# Upright, lying, a line of text and a scrap: a side that comes out the same for all of them is fixed.
_PROBES = ((1100, 700), (480, 1300), (40, 1500), (300, 300))
_FACTS = ("im_shape", "scale_factor")  # that detectors take beside the picture


@dataclass(frozen=True)
class Preparation:
    channels: str
    steps: tuple[Transform, ...]
    channels_last: bool = False

    def __post_init__(self) -> None:
        if self.channels not in CHANNEL_ORDERS:
            raise ValueError(f"the channels must be one of {', '.join(CHANNEL_ORDERS)}")

    def apply(self, canvas: Canvas) -> None:
        for step in self.steps:
            step.apply(canvas)

    @property
    def depth(self) -> int:
        return 1 if self.channels == "grey" else 3

    @property
    def uses_pillow(self) -> bool:
        return any(getattr(step, "method", None) in PILLOW_METHODS for step in self.steps)

    @property
    def level(self) -> float:
        """The most by which the input changes when a pixel does by 1 of its 255 levels."""
        return self._traced(*_PROBES[0]).gain

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        canvas = self._traced(height, width)
        return int(canvas.height), int(canvas.width)

    def shape_for(self, height: int, width: int) -> tuple[int, ...]:
        """Of the model's input, with a batch of one."""
        size = self.size_for(height, width)
        return (1, *size, self.depth) if self.channels_last else (1, self.depth, *size)

    def _traced(self, height: int, width: int) -> Canvas:
        canvas = Canvas(height, width)
        self.apply(canvas)
        return canvas

    def typical_shapes(self) -> list[tuple[int, ...]]:
        return list(dict.fromkeys(self.shape_for(*size) for size in _PROBES))

    def to_dict(self) -> dict[str, Any]:
        steps = [{"step": type(step).__name__, **asdict(step)} for step in self.steps]
        return {"channels": self.channels, "steps": steps, "layout": "NHWC" if self.channels_last else "NCHW"}

    @classmethod
    def from_json(cls, text: str) -> Preparation:
        """The reverse of `to_dict`. Raises ValueError for anything else."""
        kinds = {kind.__name__: kind for kind in Transform.__subclasses__()}
        try:
            stored = json.loads(text)
            steps = tuple(kinds[step.pop("step")](**_with_tuples(step)) for step in stored["steps"])
            return cls(stored["channels"], steps, stored["layout"] == "NHWC")
        except (LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise ValueError(f"it is not a list of known steps ({error})") from None

    def __str__(self) -> str:
        return ", ".join([self.channels, *map(_describe, self.steps)])


def picture_input(program: Program) -> str:
    """The input that takes the picture. Raises PictureError if there is one that no picture can supply."""
    others = [name for name in program.inputs if name not in _FACTS]
    if len(others) != 1 or len(program.variables[others[0]].shape or ()) != 4:
        raise PictureError(
            f"a picture gives one input of 4 axes, and {' and '.join(_FACTS)}, "
            f"but the model takes {', '.join(program.inputs) or 'nothing'}"
        )
    return others[0]


def facts_of(original_size: Sequence[Number], resized_size: Sequence[Number]) -> dict[str, tuple[Number, Number]]:
    """What a detector is told of a prepared picture, by the input's name."""
    original_height, original_width = original_size
    height, width = resized_size
    return {"im_shape": (height, width), "scale_factor": (height / original_height, width / original_width)}


def _with_tuples(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in settings.items()}


def _describe(step: Transform) -> str:
    settings = (
        f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value}" for name, value in vars(step).items()
    )
    return f"{type(step).__name__}({', '.join(settings)})"
