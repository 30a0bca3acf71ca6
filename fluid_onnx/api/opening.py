"""Reads a model from wherever the user has it: a folder, a file, a prefix or an archive."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from fluid.program import Program
from fluid.read.archives import unpacked
from fluid.read.load import load_program
from fluid.read.trees import only_model_under
from fluid_onnx.errors import our_faults_in
from fluid_onnx.write.files import PathLike, protecting


class OpenedModel(NamedTuple):
    program: Program
    shown: Callable[[object], str]  # puts the archive's path in place of the temporary folder's, in any text


@contextmanager
def opened_model(path: PathLike, files: Mapping[str, Any]) -> Iterator[OpenedModel]:
    """`files` holds the keywords of `load_program`. The weights can be read only within the block."""
    with unpacked(path) as source:
        with our_faults_in(f"reading {path}"):
            is_unpacked_tree = source.archive and source.path.is_dir()
            place = only_model_under(source.path, files.get("model_filename")) if is_unpacked_tree else source.path
            program = load_program(place, **files)
        with protecting([source.archive]):
            yield OpenedModel(program, source.shown)
