"""Where the Paddle at hand reads a model otherwise than the release that wrote it, and how to get the right one."""

from __future__ import annotations

from fluid import releases
from fluid.program import Operator, Program, Release
from fluid.releases import dotted
from fluid.run.environments import era_of


def changed_meaning(program: Program, operator: Operator, running: Release | None) -> str | None:
    """Say how the operator's meaning changed between the program's writer and the running Paddle, if it did."""
    for change in releases.ALL:
        if operator.type not in change.operators or not _straddles(change, program, running):
            continue
        if change.applies(operator) and (not change.only_floats or _may_read_floats(program, operator)):
            return change.what
    return None


def _may_read_floats(program: Program, operator: Operator) -> bool:
    dtypes = (program.variables[name].dtype for name in operator.input_names() if name in program.variables)
    return any(dtype is None or dtype.kind not in "biu" for dtype in dtypes)


def scalars_differ(program: Program, running: Release | None) -> bool:
    """Whether one of the two releases gives the shape [1] where the other gives []."""
    return _straddles(releases.RANK_0, program, running)


def how_to_get_paddle(program: Program, running: str | None = None) -> str:
    """`running` is the version that has proved unfit."""
    offered = era_of(program).paddle
    if running == offered:
        return f"To judge it by the release that wrote it, give --paddle_python a Paddle {dotted(program.release)}."
    return f"Add --paddle auto to use Paddle {offered}, of the model's own era, which it downloads once."


def _straddles(change: releases.Change, program: Program, running: Release | None) -> bool:
    return (program.release >= change.since) != (running is None or running >= change.since)
