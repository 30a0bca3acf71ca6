"""SHA-256 of the files that a verdict is about."""

from __future__ import annotations

import hashlib
from collections.abc import Collection
from pathlib import Path

from fluid.program import Program
from fluid_onnx.running.onnx_file import OnnxFile

_CHUNK = 1 << 20


def of_model(program: Program) -> dict[str, str]:
    parameters = {variable.stored.path for variable in program.variables.values() if variable.stored}
    return _hashes(program=[program.path], parameters=parameters)


def of_export(file: OnnxFile) -> dict[str, str]:
    return _hashes(onnx_model=[file.path], onnx_data=file.data_files)


def _hashes(**parts: Collection[Path]) -> dict[str, str]:
    return {part: _joined(paths) for part, paths in parts.items() if paths}


def _joined(paths: Collection[Path]) -> str:
    """Several files count as one, in the order of their names."""
    digest = hashlib.sha256()
    for path in sorted(paths):
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK):
                digest.update(chunk)
    return digest.hexdigest()
