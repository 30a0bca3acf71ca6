"""SHA-256 of the files that an export was made from, or that a verdict is about."""

from __future__ import annotations

import hashlib
from collections.abc import Collection
from pathlib import Path

from fluid.program import Program

_CHUNK = 1 << 22  # Large, since a thread that hashes waits for the interpreter's lock after each.


def of_model(program: Program) -> dict[str, str]:
    parameters = {variable.stored.path for variable in program.variables.values() if variable.stored}
    return of_files(program=[program.path], parameters=parameters)


def of_files(**parts: Collection[Path]) -> dict[str, str]:
    return {part: _joined(paths) for part, paths in parts.items() if paths}


def _joined(paths: Collection[Path]) -> str:
    """Several files count as one, in the order of their names."""
    digest = hashlib.sha256()
    chunk = memoryview(bytearray(_CHUNK))
    for path in sorted(paths):
        with path.open("rb", buffering=0) as file:
            while count := file.readinto(chunk):
                digest.update(chunk[:count])
    return digest.hexdigest()
