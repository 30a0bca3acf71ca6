"""Finds each parameter's bytes. Only the headers of the records are read."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import BinaryIO, NamedTuple

from fluid import limits
from fluid.draft import ELEMENT_TYPES, FOREIGN_TYPES, NUMPY_TYPES, Draft
from fluid.errors import ModelError
from fluid.locate import ModelFiles, combined_candidates
from fluid.program import StoredTensor
from fluid.sniff import FETCH_AGAIN, refuse_foreign

_MAX_DESC_BYTES = 16 + 11 * limits.MAX_RANK
_OTHER_MODEL = "Use the parameters that were saved with this program (--params_filename chooses the file)."


class _Record(NamedTuple):
    path: Path
    offset: int
    length: int
    type_name: str
    shape: tuple[int, ...]


def attach_parameters(draft: Draft, files: ModelFiles) -> Path | None:
    """Set `stored` on the draft's parameters. Return the combined file, if that is where they are."""
    combined, records = _find_records(draft, files)
    for name, record in records.items():
        variable = draft.parameters[name]
        variable.shape = record.shape
        if variable.dtype is not None:
            variable.dtype = NUMPY_TYPES[record.type_name]
            variable.stored = StoredTensor(record.path, record.offset, record.length, variable.dtype, record.shape)
    return combined


def _find_records(draft: Draft, files: ModelFiles) -> tuple[Path | None, dict[str, _Record]]:
    if not draft.parameters:
        return None, {}
    if files.params:
        return files.params, _scan(files.params, sorted(draft.parameters), draft)

    folder, used = files.program.parent, draft.used_names()
    present = {name for name in draft.parameters if _stays_inside(name) and os.path.isfile(folder / name)}
    missing = sorted(name for name, var in draft.parameters.items() if var.name in used and name not in present)
    usual, others = combined_candidates(files.program, set(draft.parameters))
    if not missing and (present or not usual):
        if usual:
            draft.warnings.append(
                f"The parameters were read from their separate files. To use {usual[0].name} instead, "
                "name it with --params_filename."
            )
        return None, {name: _scan(folder / name, [name], draft)[name] for name in sorted(present)}

    fitting, errors = {}, []
    for path in usual or others:
        try:
            fitting[path] = _scan(path, sorted(draft.parameters), draft)
        except ModelError as error:
            errors.append(error)
    if len(fitting) > 1:
        choices = ", ".join(path.name for path in fitting)
        raise ModelError(f"{folder}: several parameter files fit ({choices}). Choose one with --params_filename.")
    if fitting:
        path, records = fitting.popitem()
        if not usual:
            draft.warnings.append(f"The parameters were read from {path.name}, the only file that fits the program.")
        return path, records
    if errors and (usual or (len(errors) == 1 and not present)):
        raise errors[0]
    raise _missing_error(files.program, missing, are_separate=bool(present))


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


def _scan(path: Path, names: list[str], draft: Draft) -> dict[str, _Record]:
    """Match the records of a file with the parameters that it should hold, in order."""
    if not os.path.isfile(path):
        raise ModelError(f"{path}: the parameter file is missing. Check --params_filename, or leave it out.")
    refuse_foreign(path)
    records: dict[str, _Record] = {}
    with path.open("rb") as file:
        found = _records(file, path)
        for name in names:
            record = next(found, None)
            if record is None:
                raise ModelError(
                    f"{path}: it ends after {len(records)} of the program's {len(names)} parameters, so it is cut "
                    f"short or belongs to another model. {_OTHER_MODEL}"
                )
            _check_fit(record, name, draft)
            records[name] = record
        if file.read(1):
            raise ModelError(
                f"{path}: it holds more than the {len(names)} parameters expected, so it belongs to another model. "
                f"{_OTHER_MODEL}"
            )
    return records


def _check_fit(record: _Record, name: str, draft: Draft) -> None:
    variable = draft.parameters[name]
    type_name, shape = draft.type_names[variable.name], variable.shape or ()
    same_rank = len(shape) == len(record.shape)
    fits = same_rank and all(want in (-1, got) for want, got in zip(shape, record.shape, strict=True))
    both_scalar = {shape, record.shape} == {(), (1,)}  # releases disagree on the rank of a single number
    # Paddle's quantisers declare their int8 weights as float32, and their row of scales as a vector.
    is_quantised, is_row = (type_name, record.type_name) == ("float32", "int8"), record.shape == (1, *shape)
    if not (type_name == record.type_name or is_quantised) or not (fits or both_scalar or is_row):
        raise ModelError(
            f"{record.path}: it holds {record.type_name} {list(record.shape)} where the program expects {name!r}, "
            f"{type_name} {list(shape)}, so it belongs to another model. {_OTHER_MODEL}"
        )


def _records(file: BinaryIO, path: Path) -> Iterator[_Record]:
    size = os.fstat(file.fileno()).st_size

    def fault(cause: str) -> ModelError:
        return ModelError(f"{path}: the parameter file is {cause}. {FETCH_AGAIN}")

    def skip(count: int) -> int:
        start = file.tell()
        if count > size - start:
            raise fault(f"cut short: it has {size:,} bytes, and a tensor runs on to byte {start + count:,}")
        file.seek(start + count)
        return start

    def number(width: int, most: int) -> int:
        file.seek(skip(width))
        value = int.from_bytes(file.read(width), "little")
        if value > most:
            raise fault(f"garbled at byte {file.tell() - width:,}, or is not Paddle's")
        return value

    while file.tell() < size:
        number(4, most=0)
        for _ in range(number(8, most=limits.MAX_LOD_LEVELS)):
            skip(number(8, most=size))
        number(4, most=0)
        desc_size = number(4, most=_MAX_DESC_BYTES)
        start = skip(desc_size)
        file.seek(start)
        desc = _tensor_desc(file.read(desc_size))
        if desc is None:
            raise fault(f"garbled at byte {start:,}: no tensor has this type and shape")
        type_name, shape = desc
        length = math.prod(shape) * (FOREIGN_TYPES.get(type_name) or NUMPY_TYPES[type_name].itemsize)
        yield _Record(path, skip(length), length, type_name, shape)


def _tensor_desc(data: bytes) -> tuple[str, tuple[int, ...]] | None:
    """Decode a TensorDesc message, which is all varints. Doing so by hand spares PIR models protobuf's import."""
    numbers, value, shift = [], 0, 0
    for byte in data:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            numbers.append(value)
            value = shift = 0
    tags, values = numbers[::2], numbers[1::2]
    if shift or tags != [0x08] + [0x10] * (len(values) - 1) or not values:
        return None
    type_name, shape = ELEMENT_TYPES.get(values[0], ""), tuple(values[1:])
    is_known = type_name in NUMPY_TYPES or type_name in FOREIGN_TYPES
    is_within_limits = len(shape) <= limits.MAX_RANK and math.prod(filter(None, shape)) <= limits.MAX_ELEMENTS
    return (type_name, shape) if is_known and is_within_limits else None
