"""Counts a program's operators in its file, since parsing too many of them would itself take gigabytes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import BinaryIO

_CHUNK = 1 << 20
_RESULTS_KEY = re.compile(rb'"O" ?:')  # every PIR operation has it once. Inside a string, its quotes would be escaped
_OVERLAP = len(b'"O" :')

_BLOCKS_FIELD, _OPERATORS_FIELD = 1, 4
_VARINT, _DELIMITED = 0, 2  # protobuf's wire types; programs and blocks have no others
_LONGEST_VARINT = 10


def count_pir_operators(file: BinaryIO) -> int:
    """At most the true number: JSON that is spelled unusually is left for the reader to count."""
    count, overlap = 0, b""
    while chunk := file.read(_CHUNK):
        text = overlap + chunk
        count += len(_RESULTS_KEY.findall(text)) - len(_RESULTS_KEY.findall(overlap))
        overlap = text[-_OVERLAP:]
    return count


def count_desc_operators(file: BinaryIO) -> int:
    """At most the true number: counting stops at damage, which is left for the reader to report."""
    blocks = _fields(file, _BLOCKS_FIELD, os.fstat(file.fileno()).st_size)
    return sum(1 for block_end in blocks for _ in _fields(file, _OPERATORS_FIELD, block_end))


def _fields(file: BinaryIO, number: int, end: int) -> Iterator[int]:
    """Stop at the start of each field with this number, in the message that runs to `end`, and yield its end."""
    position = file.tell()
    while position < end:
        file.seek(position)
        tag, value = _varint(file), _varint(file)
        if tag is None or value is None or tag & 7 not in (_VARINT, _DELIMITED):
            return
        position = file.tell() + (value if tag & 7 == _DELIMITED else 0)
        if tag == number << 3 | _DELIMITED and position <= end:
            yield position


def _varint(file: BinaryIO) -> int | None:
    value = shift = 0
    while shift < 7 * _LONGEST_VARINT and (byte := file.read(1)):
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
        shift += 7
    return None
