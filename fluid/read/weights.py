"""Finds the files that hold a program's parameters."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

from fluid.dtypes import NUMPY_TYPES, bfloat16
from fluid.errors import ModelError
from fluid.program import StoredTensor
from fluid.read.draft import Draft
from fluid.read.locate import (
    ModelFiles,
    combined_candidates,
    function_programs,
    has_one_program,
    is_shared_by_functions,
)
from fluid.read.records import Owners, Record, hold_the_same, possible_records, scan
from fluid.read.sniff import FETCH_AGAIN


class ParameterSource(NamedTuple):
    """Where a program's parameters are."""

    records: dict[str, Record]
    combined: Path | None = None
    holds_more: bool = False  # the combined file has other parameters too
    other_functions: tuple[Path, ...] = ()


def attach_parameters(draft: Draft, files: ModelFiles, read: Callable[[Path], Draft]) -> ParameterSource:
    """Set `stored` on the draft's parameters. `read` reads another program, in case it shares their file."""
    if not draft.parameters:
        return ParameterSource({})
    source = _in_named_file(draft, files.program, files.params, read) if files.params else _nearby(draft, files.program)
    for name, record in source.records.items():
        variable = draft.parameters[name]
        variable.shape = record.shape
        if variable.dtype is not None:
            variable.dtype = NUMPY_TYPES[record.type_name]
            dtype = bfloat16() if variable.is_bfloat16 else variable.dtype
            variable.stored = StoredTensor(record.path, record.offset, record.length, dtype, record.shape)
    return source


def _in_named_file(draft: Draft, program: Path, params: Path, read: Callable[[Path], Draft]) -> ParameterSource:
    """With `combine_params=True`, the file holds the parameters of all a layer's functions, sorted together."""
    try:
        return ParameterSource(scan(params, _owners(draft)), params)
    except ModelError as error:
        misfit = error
    others = function_programs(program, params)
    records = None
    try:
        owners = _owners(*map(read, others), draft)
    except ModelError:  # they are no such functions
        raise misfit from None
    with suppress(ModelError):
        records = scan(params, owners)
    if records is None:
        if program.suffix != ".json" or not is_shared_by_functions(params):
            raise misfit
        records = _among_unused(draft, params, owners)
    return ParameterSource({name: records[name] for name in draft.parameters}, params, True, tuple(others))


def _among_unused(draft: Draft, params: Path, owners: Owners) -> dict[str, Record]:
    """Paddle 3 also saves the parameters that no function uses, and no file has their names."""
    records = {}
    for name, (first, last) in possible_records(params, owners).items():
        if name in draft.parameters and first != last:
            raise ModelError(
                f"{params}: combine_params=True saved it with parameters that no function here uses, and nothing "
                f"tells which tensor is {name!r}. Put every function's program beside it, or save without that option."
            )
        records[name] = first
    return records


def _nearby(draft: Draft, program: Path) -> ParameterSource:
    """Find separate files, or a combined one that is not named after the program."""
    folder, used = program.parent, draft.used_names()
    present = {name for name in draft.parameters if _stays_inside(name) and os.path.isfile(folder / name)}
    missing = sorted(name for name, var in draft.parameters.items() if var.name in used and name not in present)
    usual, others = combined_candidates(program, set(draft.parameters))
    fitting, errors = {}, []
    for path in usual or (others if missing else []):
        try:
            fitting[path] = scan(path, _owners(draft))
        except ModelError as error:
            errors.append(error)

    if not missing and (present or not usual):
        separate = {name: scan(folder / name, {name: draft})[name] for name in sorted(present)}
        for path, records in fitting.items():
            _refuse_other_values(separate, records, path)
        return ParameterSource(separate)
    if len(fitting) > 1:
        choices = ", ".join(path.name for path in fitting)
        raise ModelError(f"{folder}: several parameter files fit ({choices}). Choose one with --params_filename.")
    if fitting:
        path, records = fitting.popitem()
        if not usual and not (others == [path] and has_one_program(folder)):
            raise ModelError(
                f"{program}: {path.name} fits it, but the folder holds other models' files, and the name does not "
                f"tell whose it is. If it is this model's, give --params_filename {path.name}."
            )
        return ParameterSource(records, path)
    if errors and (usual or (len(errors) == 1 and not present)):
        raise errors[0]
    raise _missing_error(program, missing, are_separate=bool(present))


def _owners(*drafts: Draft) -> Owners:
    return {name: draft for draft in drafts for name in draft.parameters}


def _refuse_other_values(separate: Mapping[str, Record], combined: Mapping[str, Record], path: Path) -> None:
    for name, record in separate.items():
        if not hold_the_same(record, combined[name]):
            raise ModelError(
                f"{path}: it and the separate file {name!r} hold different values for that parameter. "
                f"Give --params_filename {path.name} to use it, or move it away to use the separate files."
            )


def _stays_inside(name: str) -> bool:
    path = PureWindowsPath(name)  # which knows both kinds of slash
    escapes = path.anchor if os.name == "nt" else PurePosixPath(name).anchor
    return not escapes and ".." not in path.parts


def _missing_error(program: Path, missing: list[str], *, are_separate: bool) -> ModelError:
    for name in missing:
        if not _stays_inside(name):
            return ModelError(
                f"{program}: the parameter name {name!r} leads outside the model's folder, so it was not read. "
                "Save the model again with its parameters in one file."
            )
    if are_separate:
        more = f" (and {len(missing) - 1} more)" if len(missing) > 1 else ""
        return ModelError(f"{program.parent}: the parameter file {missing[0]!r} is missing{more}. {FETCH_AGAIN}")
    expected = f"{program.stem}.pdiparams" if program.suffix else "params"
    return ModelError(
        f"{program}: its parameters are missing: there is no {expected} beside it, and no file for {missing[0]!r}. "
        "Put them in the same folder, or name their file with --params_filename."
    )
