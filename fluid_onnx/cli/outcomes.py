"""What came of a command's work."""

from __future__ import annotations

import sys
import traceback
from typing import Any, NamedTuple

from fluid_onnx import errors
from fluid_onnx.cli.flags import say

EXIT_MISMATCH = 1
EXIT_ERROR = 2


class Outcome(NamedTuple):
    """Of the work on one model."""

    status: int
    data: dict[str, Any]  # for --json
    brief: str  # for a table of several


def status_of(error: Exception) -> int:
    return EXIT_MISMATCH if isinstance(error, errors.CompressionError) else EXIT_ERROR


def report_error(error: Exception, *, with_traceback: bool = False) -> dict[str, Any]:
    """Say it on stderr, and return it for --json."""
    if with_traceback:
        say(traceback.format_exc(), sys.stderr)
    say(f"error: {error}", sys.stderr)
    return error_as_data(error)


def error_as_data(error: Exception) -> dict[str, Any]:
    public_names = (kind.__name__ for kind in type(error).__mro__ if kind.__name__ in errors.__all__)
    return {"error": {"type": next(public_names, type(error).__name__), "message": str(error)}}
