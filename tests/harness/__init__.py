"""Compare exported models with real Paddle. See docs/testing.md.

This package also runs under Python 3.7 and without ONNX, to record old releases, so it imports Paddle, ONNX and the
converter only where it uses them.
"""

from tests.harness.building import build
from tests.harness.cases import case
from tests.harness.comparing import assert_matches, check, compare
from tests.harness.inputs import bools, floats, given, ints, ragged
from tests.harness.installed import import_paddle
from tests.harness.recordings import recorded
from tests.harness.tensors import constant, parameter, raw_op, weight

__all__ = [
    "assert_matches",
    "bools",
    "build",
    "case",
    "check",
    "compare",
    "constant",
    "floats",
    "given",
    "import_paddle",
    "ints",
    "parameter",
    "ragged",
    "raw_op",
    "recorded",
    "weight",
]
