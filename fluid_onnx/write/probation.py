"""An export that takes its place only once it has proved right, so that a wrong one never replaces a right one."""

from __future__ import annotations

import shutil
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from fluid_onnx.write.destination import Destination
from fluid_onnx.write.files import atomic_write


class Probation:
    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        # A folder, since a model knows its external data by name.
        folder = destination.model.with_name(f"{destination.model.name}.failed")
        self.draft = Destination(folder / destination.model.name, folder / destination.data.name)
        self._new_folders = [each for each in (folder, *folder.parents) if each == folder or not each.exists()]

    def accept(self, *, with_data: bool) -> None:
        if with_data:
            with self.destination.writing_both() as (model, data):
                _copy(self.draft.model, model)
                _copy(self.draft.data, data)
        else:
            with atomic_write(self.destination.model) as model:
                _copy(self.draft.model, model)
        self.discard()

    def discard(self) -> None:
        for path in (self.draft.model, self.draft.data):
            with suppress(OSError):
                path.unlink()
        for folder in self._new_folders:
            with suppress(OSError):  # It holds something else.
                folder.rmdir()

    def whereabouts(self) -> str:
        model = self.destination.model
        state = "is as it was" if model.exists() else "was not written"
        return f"{model} {state}. The file that did not pass is {self.draft.model}."


def _copy(source: Path, target: BinaryIO) -> None:
    with source.open("rb") as file:
        shutil.copyfileobj(file, target)
