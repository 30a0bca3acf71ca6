"""One record for a model's config, whichever layout it had."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from fluid.pictures.preparation import Preparation

Task = Literal["classification", "detection", "segmentation", "text detection", "text recognition"]

_SMALL_PHOTO = (480, 640)
_MOST_USUAL_PIXELS = 2**22  # A larger run would take longer than all the others.


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    source: str = ""  # in words, such as a file's path; empty if nothing is known of the model
    name: str | None = None
    task: Task | None = None
    labels: tuple[str, ...] = ()
    characters: tuple[str, ...] = ()  # without CTC's blank before them, or the space after
    preparation: Preparation | None = None
    obstacle: str | None = None  # why there is no preparation, though the config lists steps
    shapes: dict[str, list[tuple[int, ...]]] = field(default_factory=dict)  # by input: the least, usual and most
    top_k: int = 5
    threshold: float = 0.5  # the least score of a box, or of a pixel of text
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def usual_size(self) -> tuple[int, int] | None:
        """The height and width that the model gets most often. For an input that is no picture, its last sizes."""
        if listed := max(self.shapes.values(), key=lambda shapes: max(map(len, shapes), default=0), default=None):
            *_, height, width = (1, 1, *listed[len(listed) // 2])
        elif self.preparation:
            height, width = self.preparation.size_for(*_SMALL_PHOTO)
        else:
            return None
        return (height, width) if min(height, width) > 0 and height * width <= _MOST_USUAL_PIXELS else None

    def summary(self) -> list[str]:
        """What an export took from it, and the notes."""
        parts = {
            f"the task ({self.task})": self.task,
            f"{len(self.labels):,} labels": self.labels,
            f"a dictionary of {len(self.characters):,}": self.characters,
            "the preprocessing": self.preparation,
        }
        stored = ", ".join(text for text, is_there in parts.items() if is_there)
        lines = [f"Config: {self.source}."] if self.source else []
        lines += [f"The metadata holds {stored}."] if stored else []
        lines += [f"The preprocessing is not stored: {self.obstacle}."] if self.obstacle else []
        return [*lines, *self.notes]
