"""The largest model that the readers accept. A file that claims more is refused before anything is allocated."""

from __future__ import annotations

import math
from collections.abc import Sequence

from fluid.errors import ModelError
from fluid.program import Operator

MAX_PROGRAM_BYTES = 512 * 2**20
MAX_OPERATORS = 1_000_000
MAX_OPERANDS = 2**24  # of all operators together, counting each element of a list
MAX_NESTING = 32  # loops and branches inside one another
MAX_RANK = 16
MAX_ELEMENTS = 2**40  # of an input or a parameter
MAX_LOD_LEVELS = 8
# Attributes that count something which a conversion builds one by one. A name that others use too has its operator.
MAX_COUNTS = {
    **dict.fromkeys(("groups", "channel_num"), 2**16),
    **dict.fromkeys(("num_layers", "power_iters", "polygamma.n", "topks"), 2**10),
    **dict.fromkeys(("kernel_sizes", "kernels", "contextLength", "contextStart", "win_size"), 2**10),
}

MAX_MEMBERS = 100_000  # of an archive
MAX_UNPACKED_BYTES = 64 * 2**30
MAX_SWELLING = 100  # Weights hardly compress, so an archive that swells more is no model,
ANY_ARCHIVE_BYTES = 256 * 2**20  # unless it stays this small.

MAX_CONFIG_BYTES = 4 * 2**20  # also of a dictionary; PP-OCR's largest is under a twentieth of it
MAX_CONFIG_DEPTH = 32
MAX_CONFIG_ALIASES = 32


class DamageError(ModelError):
    """A fault in a program's content. `load_program` adds the file's name and what to do."""


class LimitError(DamageError):
    """A program that may be sound, but is past a limit."""


def check_count(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise LimitError(f"it has more {what} than the limit of {limit:,}")


def most_unpacked_bytes(archive_size: int) -> int:
    return min(max(MAX_SWELLING * archive_size, ANY_ARCHIVE_BYTES), MAX_UNPACKED_BYTES)


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise LimitError(f"its loops and branches are nested deeper than the limit of {MAX_NESTING}")


def check_rank(name: str, shape: Sequence[int]) -> None:
    if len(shape) > MAX_RANK:
        raise LimitError(f"{name!r} has {len(shape)} axes, and the limit is {MAX_RANK}")


def check_size(name: str, shape: Sequence[int]) -> None:
    if math.prod(size for size in shape if size > 0) > MAX_ELEMENTS:
        raise LimitError(f"{name!r} has the shape {list(shape)}, and the limit is {MAX_ELEMENTS:,} elements")


def check_lod_level(name: str, level: int) -> None:
    if not 0 <= level <= MAX_LOD_LEVELS:
        raise LimitError(f"{name!r} has {level} levels of sequences, and the limit is {MAX_LOD_LEVELS}")


def check_attributes(operator: Operator) -> None:
    for name, value in operator.attrs.items():
        if limit := MAX_COUNTS.get(name) or MAX_COUNTS.get(f"{operator.type}.{name}"):
            for count in value if isinstance(value, list) else [value]:
                if isinstance(count, int) and abs(count) > limit:
                    raise LimitError(f"{operator.saved_type!r} has {name}={count}, past the limit of {limit:,}")
