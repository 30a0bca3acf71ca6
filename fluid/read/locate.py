"""Which files make a model, given its folder, its program file or the prefix of its files' paths."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from fluid.errors import ModelError
from fluid.read.sniff import kind_if_readable, refuse_foreign

_PROGRAM_NAMES = ("__model__", "__model__.json", "model")
_PROGRAM_SUFFIXES = (".pdmodel", ".json")
_PARAMS_SUFFIX = ".pdiparams"
_PROPERTIES_SUFFIX = ".meta"
_WHAT_TO_GIVE = "Give the folder or the program file of an inference model: X.json, X.pdmodel or __model__."
_MOST_LISTED = 8


class ModelFiles(NamedTuple):
    program: Path
    params: Path | None  # None leaves it to the program's parameters to tell where they are


def locate(model: str | Path, model_filename: str | None = None, params_filename: str | None = None) -> ModelFiles:
    if not str(model) or "\0" in f"{model}{model_filename}{params_filename}":
        raise ModelError(f"{str(model)!r} is not a path. {_WHAT_TO_GIVE}")
    path = Path(os.path.expanduser(model))
    folder = path if path.is_dir() else path.parent
    if model_filename and (path.exists() or _programs_in(folder, path.name)):
        program = _named(folder, model_filename)
        if not program.is_file():
            found = _listed(_programs_in(folder)) or "none"
            raise ModelError(f"{program}: there is no such file. Check --model_filename; programs there: {found}.")
    else:
        program = _find_program(path, params_filename)

    if params_filename:
        return ModelFiles(program, _named(folder, params_filename))
    if path.is_file() and path != program and not model_filename and kind_if_readable(path) == "tensors":
        return ModelFiles(program, path)
    same_stem = _with_name(_files_in(program.parent), program.stem + _PARAMS_SUFFIX)
    return ModelFiles(program, same_stem[0] if same_stem else _shared_parameters(program))


def _shared_parameters(program: Path) -> Path | None:
    """The file of all a layer's functions, for the program PREFIX.FUNCTION.json."""
    params = program.with_name(program.stem.rpartition(".")[0] + _PARAMS_SUFFIX)
    return params if is_shared_by_functions(params) else None


def is_shared_by_functions(params: Path) -> bool:
    """Whether `combine_params=True` saved it. Only that puts a file of properties beside it."""
    return os.path.isfile(params) and os.path.isfile(params.with_suffix(_PROPERTIES_SUFFIX))


def combined_candidates(program: Path, parameter_names: set[str]) -> tuple[list[Path], list[Path]]:
    """List the files beside a program that may hold all its parameters: those with a usual name, and the others."""
    files = [file for file in _files_in(program.parent) if file.name not in parameter_names and file != program]
    own_name = f"{program.stem}.params" if program.suffix else program.name.lower().replace("model", "params")
    usual = _with_name(files, own_name) or _with_name(files, "params", "__params__")
    stems_of_others = {file.stem for file in files if file.suffix.lower() in _PROGRAM_SUFFIXES} - {program.stem}
    others = [
        file
        for file in files
        if file.stem not in stems_of_others
        and (file.suffix.lower() == _PARAMS_SUFFIX or kind_if_readable(file) == "tensors")
    ]
    return usual, others


def has_one_program(folder: Path) -> bool:
    return len(_programs_in(folder)) == 1


def function_programs(program: Path, params: Path) -> list[Path]:
    """The other programs that may share `params`: `paddle.jit.save` names them PREFIX.json and PREFIX.FUNCTION.json."""
    family = [
        file
        for file in _files_in(program.parent)
        if file.suffix == program.suffix and params.stem in (file.stem, file.stem.rpartition(".")[0])
    ]
    return [file for file in family if file != program] if program in family else []


def _named(folder: Path, name: str) -> Path:
    """Resolve a file name from the command line. People also give it as a path from the current folder."""
    is_from_here = not (folder / name).exists() and Path(name).parent != Path() and Path(name).is_file()
    return Path(name) if is_from_here else folder / name


def _find_program(path: Path, params_filename: str | None) -> Path:
    if path.is_file():
        return _program_for_file(path)
    programs = _programs_in(path) if path.is_dir() else []
    programs = programs or _programs_in(path.parent, path.name)
    if not programs:
        raise _nothing_found(path)
    if params_filename:
        programs = [file for file in programs if file.stem == Path(params_filename).stem] or programs
    return _only_program(path, programs)


def _program_for_file(path: Path) -> Path:
    """Take a file as the program, unless it is a parameter file whose program lies beside it."""
    name = path.name.lower()
    if not name.endswith((_PARAMS_SUFFIX, f"{_PARAMS_SUFFIX}.info")):
        return path
    stem = path.name[: name.rindex(_PARAMS_SUFFIX)]
    programs = _programs_in(path.parent, stem)
    if not programs:
        raise ModelError(
            f"{path}: this holds only parameters, and their program ({stem}.json or {stem}.pdmodel) is not beside it. "
            "Put the two in one folder."
        )
    return _only_program(path, programs)


def inference_programs(folder: Path) -> list[Path]:
    """A folder that cannot be read holds none."""
    return _for_inference(_programs_in(folder), folder) if os.access(folder, os.R_OK) else []


def _for_inference(programs: list[Path], folder: Path) -> list[Path]:
    # paddle.static.save writes a training program as X.pdmodel too, beside X.pdparams.
    names = {file.name.lower() for file in _files_in(folder)}
    return [
        file
        for file in programs
        if f"{file.stem}.pdparams".lower() not in names or f"{file.stem}{_PARAMS_SUFFIX}".lower() in names
    ]


def _only_program(path: Path, programs: list[Path]) -> Path:
    programs = _for_inference(programs, programs[0].parent) or programs
    if len(programs) > 1:
        raise ModelError(
            f"{path}: there are several models here ({_listed(programs)}). "
            "Give the path of one, or choose it with --model_filename."
        )
    return programs[0]


def _files_in(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            return sorted(
                folder / entry.name for entry in entries if not entry.name.startswith(".") and entry.is_file()
            )
    except (FileNotFoundError, NotADirectoryError):
        return []


def _with_name(files: list[Path], *names: str) -> list[Path]:
    exact = [file for file in files if file.name in names]
    return exact or [file for file in files if file.name.lower() in map(str.lower, names)]


def _programs_in(folder: Path, stem: str | None = None) -> list[Path]:
    """List the programs in a folder. If there is none, list what is named like one, for its fault to be reported."""
    files = [file for file in _files_in(folder) if stem in (None, file.stem)]
    stems = {file.stem for file in files if file.suffix.lower() == _PARAMS_SUFFIX}
    named = [
        file
        for file in files
        if file.name.lower() in _PROGRAM_NAMES
        or file.suffix.lower() == ".pdmodel"
        or (file.suffix.lower() == ".json" and file.stem in stems)
    ]
    return [file for file in files if kind_if_readable(file) in ("desc", "pir")] or named


def _nothing_found(path: Path) -> ModelError:
    if not path.exists():
        for file in _files_in(path.parent):
            if file.name.startswith(f"{path.name}.") and kind_if_readable(file) in ("checkpoint", "archive"):
                refuse_foreign(file)
        return ModelError(f"{path}: there is no such file or folder, and no model has this prefix. {_WHAT_TO_GIVE}")
    if not path.is_dir():
        return ModelError(f"{path}: this is not an ordinary file or folder. {_WHAT_TO_GIVE}")

    entries = sorted(path.iterdir())
    if not entries:
        return ModelError(f"{path}: the folder is empty. {_WHAT_TO_GIVE}")
    inner = [entry for entry in entries[:100] if entry.is_dir() and os.access(entry, os.R_OK) and _programs_in(entry)]
    if inner:
        return ModelError(
            f"{path}: the folder holds no model itself. Give one of its subfolders: {_listed(inner)}. "
            "To take them all, give a folder as --onnx_model."
        )
    kinds = {kind_if_readable(file): file for file in reversed(_files_in(path))}
    for kind in ("checkpoint", "lfs", "archive", "onnx"):
        if kind in kinds:
            refuse_foreign(kinds[kind])
    if "tensors" in kinds:
        return ModelError(
            f"{path}: the folder holds parameters, but no program (X.json, X.pdmodel or __model__). "
            "Add the program, or save the model again with save_inference_model or paddle.jit.save."
        )
    return ModelError(f"{path}: the folder holds no Paddle model, only {_listed(entries)}. {_WHAT_TO_GIVE}")


def _listed(paths: list[Path]) -> str:
    return listed([path.name for path in paths])


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more
