"""Where the Paddle at hand reads a model otherwise than the release that wrote it, and how to get the right one."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from fluid.program import Operator, Program, Release

_SCALARS_SINCE = (2, 5, 0)
_RANDOM = re.compile("random|randint|randperm|bernoulli|multinomial|sampling_id|gumbel|poisson")


class _Change(NamedTuple):
    since: Release
    what: str
    applies: Callable[[Operator], bool] = lambda operator: True


def _unusual(**usual: float) -> Callable[[Operator], bool]:
    return lambda operator: any(operator.attrs.get(name, value) != value for name, value in usual.items())


def _overhangs(operator: Operator) -> bool:
    attrs = operator.attrs
    return attrs.get("pooling_type") == "avg" and bool(attrs.get("ceil_mode")) and not attrs.get("exclusive", True)


def _scales_by_fraction(operator: Operator) -> bool:
    scale = operator.attrs.get("scale") or []
    return any(factor > 0 and factor % 1 for factor in (scale if isinstance(scale, list) else [scale]))


def _steps_backwards(operator: Operator) -> bool:
    return any(step < 0 for step in operator.attrs.get("strides") or operator.attrs.get("steps") or ())


_BACKWARDS = _Change((3, 0, 0), "releases read the ends of a backward slice differently", _steps_backwards)
_CONSTANTS = "later releases ignore its constants"
_OVERHANG = _Change((2, 0, 0), "later releases leave an overhanging window's excess out of the average", _overhangs)
_CHANGES = {
    "elementwise_floordiv": _Change(
        (2, 0, 0), "earlier releases truncate a negative quotient, and later ones floor it"
    ),
    "elementwise_mod": _Change((2, 0, 0), "an integer remainder has the sign of X in earlier releases, and later of Y"),
    "pool2d": _OVERHANG,
    "pool3d": _OVERHANG,
    "relu6": _Change((2, 5, 0), _CONSTANTS, _unusual(threshold=6)),
    "hard_swish": _Change((2, 5, 0), _CONSTANTS, _unusual(threshold=6, scale=6, offset=3)),
    "swish": _Change((2, 5, 0), _CONSTANTS, _unusual(beta=1)),
    "strided_slice": _BACKWARDS,
    "set_value": _BACKWARDS,
    "round": _Change((3, 1, 0), "later releases round halves to even"),
    "yolo_box": _Change((2, 0, 0), "earlier releases take the feature map to be square"),
    "generate_proposals": _Change((2, 0, 0), "later releases give an image without proposals one of zeros"),
    "bilinear_interp_v2": _Change((3, 0, 0), "releases sample a fractional scale differently", _scales_by_fraction),
}


def changed_meaning(program: Program, operator: Operator, running: Release | None) -> str | None:
    """Say how the operator's meaning changed between the program's writer and the running Paddle, if it did."""
    change = _CHANGES.get(operator.type)
    return change.what if change and _straddles(change.since, program, running) and change.applies(operator) else None


def draws_random_numbers(operator: Operator) -> bool:
    if operator.type.startswith("dropout"):
        return not operator.attrs.get("is_test", True)
    return bool(_RANDOM.search(operator.type))


def scalars_differ(program: Program, running: Release | None) -> bool:
    """Whether one of the two releases gives the shape [1] where the other gives []."""
    return _straddles(_SCALARS_SINCE, program, running)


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


def _straddles(since: Release, program: Program, running: Release | None) -> bool:
    return (program.release >= since) != (running is None or running >= since)
