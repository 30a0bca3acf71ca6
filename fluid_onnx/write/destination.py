"""Where an ONNX file and its external data go, so that runtimes find the one from the other."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from fluid_onnx.errors import OutputError
from fluid_onnx.write.files import PathLike, atomic_writes, is_same_file, real_path, refuse_input, writable_target


@dataclass(frozen=True)
class Destination:
    model: Path  # as it was given, so perhaps a link
    data: Path  # beside the file that the link leads to

    @classmethod
    def of(cls, onnx_model: PathLike, external_data: bool | PathLike) -> Destination:
        if os.fspath(onnx_model).endswith(("/", os.sep)):
            raise OutputError(f"{onnx_model}: cannot write it: it is a folder. Give the path of a file.")
        model = Path(onnx_model)
        file = real_path(model) if os.path.islink(model) else model
        data_name = Path(external_data).name if isinstance(external_data, str | os.PathLike) else ""
        return cls(model, file.parent / (data_name or f"{file.name}.data"))

    def check(self, *, with_data: bool) -> None:
        """Refuse now what could not be written after a long conversion."""
        writable_target(self.model)
        if not with_data:
            return
        refuse_input(self.data)
        if is_same_file(self.data, self.model):
            raise OutputError(f"{self.model}: the external data needs another name than the model's.")
        if os.path.lexists(self._data_link) and not is_same_file(self._data_link, self.data):
            raise OutputError(
                f"{self._data_link}: a runtime that opens the link {self.model} would take this for its weights. "
                f"Remove it, or write to {real_path(self.model)} itself."
            )

    @contextmanager
    def writing_both(self) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        """Give the model's file and the data's. Both are replaced, or neither."""
        self.check(with_data=True)
        with atomic_writes(self.model, [self.data]) as (model, data):
            yield model, data
            if os.path.islink(self.model) and not is_same_file(self._data_link, self.data):
                self._data_link.symlink_to(os.path.relpath(self.data, real_path(self.model.parent)))

    @property
    def _data_link(self) -> Path:
        """Runtimes look for the data beside the path that they are given, even if that is a link."""
        return self.model.parent / self.data.name
