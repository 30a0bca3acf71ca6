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
_TWO_VARINTS = re.compile(rb"([\x80-\xff]*[\x00-\x7f])" * 2)  # in each, only the last byte lacks the highest bit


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
    blocks = _fields(file, _BLOCKS_FIELD, 0, os.fstat(file.fileno()).st_size)
    return sum(1 for block in blocks for _ in _fields(file, _OPERATORS_FIELD, *block))


def _fields(file: BinaryIO, number: int, position: int, end: int) -> Iterator[tuple[int, int]]:
    """Where each field with this number starts and ends, in the message that runs from `position` to `end`."""
    while position < end:
        file.seek(position)
        head = file.read(2 * _LONGEST_VARINT)
        if not (numbers := _TWO_VARINTS.match(head)):
            return
        tag, value = map(_varint, numbers.groups())
        if tag & 7 not in (_VARINT, _DELIMITED):
            return
        start = position + numbers.end()
        position = start + value if tag & 7 == _DELIMITED else start
        if tag == number << 3 | _DELIMITED and position <= end:
            yield start, position


def _varint(data: bytes) -> int:
    """Seven bits a byte, the lowest first."""
    value = 0
    for byte in reversed(data):
        value = value << 7 | byte & 0x7F
    return value
