"""Reductions, statistics and cumulative functions."""

from tests.sweep import call, each, tensor

MATRIX = tensor("n", "m")

CALLS = [
    call("sum", MATRIX, axis=each(None, 0, -1, [0, 1], []), keepdim=each(False, True)),
]
