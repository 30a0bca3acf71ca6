"""NumPy's `.npz` and `.npy` files, of plain arrays only: a pickle could run code."""

from __future__ import annotations

import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from fluid_onnx.errors import UsageError

UNNAMED = "arr_0"  # as `numpy.savez(path, array)` calls it
_DAMAGE = (ValueError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error, tokenize.TokenError)


class ArrayFile:
    """Reads an array only when it is asked for. An `.npy` file holds one, which is `UNNAMED`."""

    def __init__(self, path: Path, advice: str) -> None:
        """`advice` ends each message about the file."""
        self._path, self._advice = path, advice
        with self._opened() as arrays:
            self.names = list(arrays)

    def __getitem__(self, name: str) -> np.ndarray:
        with self._opened() as arrays:
            return np.asarray(arrays[name])

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with self._path.open("rb") as file:
                content = np.load(file, allow_pickle=False)
                yield {UNNAMED: content} if isinstance(content, np.ndarray) else content
        except OSError as error:
            raise UsageError(f"{self._path}: cannot read it: {error.strerror or error}. {self._advice}") from None
        except _DAMAGE:
            raise UsageError(
                f"{self._path}: this is not an .npz or .npy file of plain arrays, or it is damaged. {self._advice}"
            ) from None


@contextmanager
def write_arrays(file: IO[bytes]) -> Iterator[Callable[[str, np.ndarray], None]]:
    """Give a function that adds an array. `numpy.savez` wants all at once, and cannot take every name."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        def add(name: str, array: np.ndarray) -> None:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)

        yield add
