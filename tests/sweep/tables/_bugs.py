"""Paddle's bugs that show in more than one table of layers and indexing."""

import numpy as np

from tests.sweep import PaddleBug


def holds(test):
    """Picks the runs in which some element of a float input passes the test."""
    return lambda run: any(test(array).any() for array in run.arrays if array.dtype.kind == "f")


NAN_IN_MAXIMUM = PaddleBug("a maximum keeps or drops a NaN by its place among the other values", holds(np.isnan))
RELU_HIDES_NAN = PaddleBug("relu gives 0 for NaN", holds(np.isnan))
MISHANDLES_INFINITY = PaddleBug(
    "softshrink and log_sigmoid give NaN for an infinity, and leaky_relu with a slope of 0 gives -inf", holds(np.isinf)
)
FINITE_MAXIMUM = PaddleBug("max pooling and maxout give the lowest float32 for a window of -inf", holds(np.isneginf))
