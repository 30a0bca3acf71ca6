"""Inputs for the detection cases of every release."""

import numpy as np

from tests.harness import given


def random_boxes(seed, *shape, extent=1.0, odd=False):
    """Boxes that often overlap. With `odd`, some have no area and some are inside out."""
    random = np.random.RandomState(seed)
    centres, reaches = random.uniform(0.2, 0.8, (*shape, 2)), random.uniform(0.05, 0.35, (*shape, 2))
    if odd:
        centres = np.round(centres * 4) / 4
        reaches *= random.choice([1, 1, 1, 0, -1], reaches.shape)
    return (np.concatenate([centres - reaches, centres + reaches], -1) * extent).astype("float32")


def boxes(*shapes, **options):
    """An input of boxes, with one of these shapes in each run."""
    return given(*(random_boxes(seed, *shape, **options) for seed, shape in enumerate(shapes)))


def scores(*shapes, tied=False, blank=None):
    """An input of scores. `blank` is a place on the first axis where the last run has only zeros."""
    runs = [np.random.RandomState(100 + seed).rand(*shape).astype("float32") for seed, shape in enumerate(shapes)]
    if blank is not None:
        runs[-1][blank] = 0
    return given(*(np.round(run * 8) / 8 if tied else run for run in runs))


def counts(*runs):
    return given(*(np.array(run, "int32") for run in runs))
