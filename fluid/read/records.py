"""The tensors in a parameter file, and which parameter each is. Only their headers are read."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from fluid.dtypes import NUMPY_TYPES
from fluid.errors import ModelError
from fluid.read import limits
from fluid.read.draft import ELEMENT_TYPES, FOREIGN_TYPES, Draft
from fluid.read.sniff import FETCH_AGAIN, refuse_foreign

_MAX_DESC_BYTES = 16 + 11 * limits.MAX_RANK
_CHUNK = 1 << 20
_OTHER_MODEL = "Use the parameters that were saved with this program (--params_filename chooses the file)."

Owners = Mapping[str, Draft]  # for each parameter's name, a draft that declares it


class Record(NamedTuple):
    path: Path
    offset: int
    length: int
    type_name: str
    shape: tuple[int, ...]


def scan(path: Path, owners: Owners) -> dict[str, Record]:
    """Match the records of a file with the parameters that it should hold, in order."""
    if not os.path.isfile(path):
        raise ModelError(f"{path}: the parameter file is missing. Check --params_filename, or leave it out.")
    refuse_foreign(path)
    names = sorted(owners)
    records: dict[str, Record] = {}
    with path.open("rb") as file:
        found = _records(file, path)
        for name in names:
            record = next(found, None)
            if record is None:
                raise ModelError(
                    f"{path}: it ends after {len(records)} of the program's {len(names)} parameters, so it is cut "
                    f"short or belongs to another model. {_OTHER_MODEL}"
                )
            _check_fit(record, name, owners[name])
            records[name] = record
        if file.read(1):
            raise ModelError(
                f"{path}: it holds more than the {len(names)} parameters expected, so it belongs to another model. "
                f"{_OTHER_MODEL}"
            )
    return records


def possible_records(path: Path, owners: Owners) -> dict[str, tuple[Record, Record]]:
    """The first and the last record that each parameter can be, in a file that holds nameless others between them."""
    with path.open("rb") as file:
        records = list(_records(file, path))
    names = sorted(owners)
    first = _first_fits(names, records, owners)
    last = _first_fits(names[::-1], records[::-1], owners)
    if len(first) < len(names):
        raise ModelError(f"{path}: it lacks some parameters, so it belongs to another model. {_OTHER_MODEL}")
    return {name: (first[name], last[name]) for name in names}


def _first_fits(names: Sequence[str], records: Sequence[Record], owners: Owners) -> dict[str, Record]:
    found: dict[str, Record] = {}
    for record in records:
        if len(found) < len(names) and _fits(record, name := names[len(found)], owners[name]):
            found[name] = record
    return found


def _fits(record: Record, name: str, draft: Draft) -> bool:
    variable = draft.parameters[name]
    type_name, shape = draft.type_names[variable.name], variable.shape or ()
    same_rank = len(shape) == len(record.shape)
    fits = same_rank and all(want in (-1, got) for want, got in zip(shape, record.shape, strict=True))
    both_scalar = {shape, record.shape} == {(), (1,)}  # releases disagree on the rank of a single number
    # Paddle's quantisers declare their int8 weights as float32, and their row of scales as a vector.
    is_quantised = (type_name, record.type_name) == ("float32", "int8")
    is_row = record.shape == (1, *shape)
    return (type_name == record.type_name or is_quantised) and (fits or both_scalar or is_row)


def _check_fit(record: Record, name: str, draft: Draft) -> None:
    if not _fits(record, name, draft):
        variable = draft.parameters[name]
        raise ModelError(
            f"{record.path}: it holds {record.type_name} {list(record.shape)} where the program expects {name!r}, "
            f"{draft.type_names[variable.name]} {list(variable.shape or ())}, so it belongs to another model. "
            f"{_OTHER_MODEL}"
        )


def _records(file: BinaryIO, path: Path) -> Iterator[Record]:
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
        yield Record(path, skip(length), length, type_name, shape)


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


def hold_the_same(first: Record, second: Record) -> bool:
    return first.length == second.length and all(map(bytes.__eq__, _chunks(first), _chunks(second)))


def _chunks(record: Record) -> Iterator[bytes]:
    with record.path.open("rb") as file:
        file.seek(record.offset)
        for start in range(0, record.length, _CHUNK):
            yield file.read(min(_CHUNK, record.length - start))
