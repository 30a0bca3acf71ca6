"""The sizes that a user gives for inputs."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence

from fluid_onnx.errors import UsageError

GivenShapes = Mapping[str, Sequence[int | str | None]]


def checked_shapes(shapes: GivenShapes | None) -> dict[str, list[int | str]]:
    """Return each size as an int, a name, or -1 where it is open."""
    if not isinstance(shapes or {}, Mapping):
        raise UsageError(f"--input_shape needs each input's name, as in {{'x': [1, 3, 48, 320]}}, not {shapes!r}.")
    checked = {}
    for name, sizes in (shapes or {}).items():
        try:
            if isinstance(sizes, str):
                raise TypeError
            checked[name] = [_checked_size(size) for size in sizes]
        except (TypeError, ValueError):
            raise UsageError(f"--input_shape: '{name}' needs a list of sizes, names and -1, not {sizes!r}.") from None
    return checked


def _checked_size(size: int | str | None) -> int | str:
    if isinstance(size, str) and size and not size.removeprefix("-").isdecimal():
        return size
    number = -1 if size is None else int(size) if isinstance(size, str) else operator.index(size)
    if not -1 <= number < 2**31:
        raise ValueError
    return number
