"""Finds the models in a tree of folders and archives."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fluid.errors import ModelError
from fluid.read import archives
from fluid.read.locate import inference_programs, listed
from fluid.read.sniff import is_litter


class FoundModel(NamedTuple):
    path: Path  # it may lead into an archive
    name: Path  # relative, and without a suffix: what to call the files that are made of it


def files_under(folder: Path) -> Iterator[Path]:
    """In the order of their names, without hidden files and what macOS adds."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not is_litter(name))
        yield from (Path(parent, name) for name in sorted(names) if not is_litter(name))


def programs_under(folder: Path) -> list[Path]:
    """Of a model that was saved in both formats, only Paddle 3's."""
    folders = dict.fromkeys(file.parent for file in files_under(folder))
    programs = [program for each in folders for program in inference_programs(each)]
    return [each for each in programs if each.suffix != ".pdmodel" or each.with_suffix(".json") not in programs]


def is_tree(folder: Path) -> bool:
    """Whether the folder holds models only in subfolders and archives."""
    if inference_programs(folder):
        return False
    return any(map(_is_named_like_an_archive, files_under(folder))) or bool(programs_under(folder))


def only_model_under(folder: Path, model_filename: str | None) -> Path:
    """For the contents of an archive, which has a folder or two above its model."""
    if model_filename:
        found = [file for file in files_under(folder) if file.name == model_filename]
    else:
        found = programs_under(folder)
    if len(found) > 1:
        names = listed([each.relative_to(folder).as_posix() for each in found])
        raise ModelError(
            f"{folder}: there are several models here ({names}). "
            f"Give the path of one, such as {found[0]}, or a folder as --onnx_model to take them all."
        )
    if found:
        return found[0].parent if model_filename else found[0]
    first_file = next(files_under(folder), None)
    return first_file.parent if first_file else folder  # where `locate` can best tell what is amiss


def find_models(paths: list[str]) -> list[FoundModel]:
    """Each gets a name of its own. A path without a model is kept, so that reading it gives the reason."""
    found = []
    for given in paths:
        path = Path(os.path.expanduser(given))
        models = list(_models_in_tree(path) if path.is_dir() else _models_in_archive(path, Path(_own_name(path))))
        found += models or [FoundModel(path, Path(_own_name(path)))]
    return list(_named_apart(found))


def _models_in_tree(root: Path) -> Iterator[FoundModel]:
    yield from _models_in_folders(root)
    for file in files_under(root):
        if _is_named_like_an_archive(file):
            yield from _models_in_archive(file, file.parent.relative_to(root) / _own_name(file))


def _models_in_folders(root: Path) -> Iterator[FoundModel]:
    programs = programs_under(root)
    for program in programs:
        folder = program.parent.relative_to(root) if program.parent != root else Path(_own_name(root))
        is_alone = sum(other.parent == program.parent for other in programs) == 1
        yield FoundModel(program, folder if is_alone else folder / program.stem)


def _models_in_archive(path: Path, name: Path) -> list[FoundModel]:
    try:
        with archives.unpacked(path) as opened:
            if not opened.path.is_dir():
                return [FoundModel(path, name)]
            inner = [(each.path.relative_to(opened.path), each.name) for each in _models_in_folders(opened.path)]
    except ModelError:
        return [FoundModel(path, name)]
    if len(inner) == 1:
        return [FoundModel(path, name)]
    return [FoundModel(path / program, name / inner_name) for program, inner_name in inner]


def _is_named_like_an_archive(file: Path) -> bool:
    return file.name.lower().endswith(archives.SUFFIXES)


def _own_name(path: Path) -> str:
    name = Path(os.path.abspath(path)).name
    for suffix in (*archives.SUFFIXES, ".pdmodel", ".pdiparams", ".json"):
        if name.lower().endswith(suffix):
            return name[: -len(suffix)]
    return name or "model"


def _named_apart(models: list[FoundModel]) -> Iterator[FoundModel]:
    taken = set()  # in lower case, as some file systems see them
    for model in models:
        name, number = model.name, 1
        while str(name).lower() in taken:
            number += 1
            name = Path(f"{model.name}-{number}")
        taken.add(str(name).lower())
        yield FoundModel(model.path, name)
