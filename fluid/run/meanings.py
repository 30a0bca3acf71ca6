"""Where the Paddle at hand reads a model otherwise than the release that wrote it, and how to get the right one."""

from __future__ import annotations

import re

from fluid import releases
from fluid.program import Operator, Program, Release

_RANDOM = re.compile(
    "random|randint|randperm|bernoulli|multinomial|binomial|sampling_id"
    "|gumbel|poisson|gaussian|exponential|standard_gamma"
)


def changed_meaning(program: Program, operator: Operator, running: Release | None) -> str | None:
    """Say how the operator's meaning changed between the program's writer and the running Paddle, if it did."""
    for change in releases.ALL:
        if operator.type in change.operators and _straddles(change, program, running) and change.applies(operator):
            return change.what
    return None


def draws_random_numbers(operator: Operator) -> bool:
    if operator.type.startswith("dropout"):
        return not operator.attrs.get("is_test", True)
    return bool(_RANDOM.search(operator.type))


def scalars_differ(program: Program, running: Release | None) -> bool:
    """Whether one of the two releases gives the shape [1] where the other gives []."""
    return _straddles(releases.RANK_0, program, running)


def how_to_get_paddle(program: Program) -> str:
    era = min(max(program.release[0], 1), 3)
    python, packages = {
        1: ("3.7", "paddlepaddle==1.8.5 'protobuf<3.21'"),
        2: ("3.11", "paddlepaddle==2.6.2 setuptools"),
        3: ("3.11", "'paddlepaddle>={}.{}'".format(*program.release)),
    }[era]
    return (
        f"To use a Paddle of the model's own era, run: python{python} -m venv paddle{era} && "
        f"paddle{era}/bin/pip install {packages}, then add --paddle_python paddle{era}/bin/python."
    )


def _straddles(change: releases.Change, program: Program, running: Release | None) -> bool:
    return (program.release >= change.since) != (running is None or running >= change.since)
