"""What a case is fed. An int is a static size; a tuple is a dynamic one, with its size in each run."""

import zlib
from dataclasses import dataclass
from typing import Callable

import numpy as np


@dataclass(frozen=True)
class Input:
    shape: tuple  # as declared: -1 is dynamic
    dtype: str
    runs: int  # 1 suits any number of runs
    make: Callable  # (random, run, leading sizes) -> array
    offsets: tuple = ()  # of a sequence: for each run, an array a level
    is_given: bool = False

    @property
    def lod_level(self):
        return len(self.offsets[0]) if self.offsets else 0


def floats(*dims, low=-2, high=2, dtype="float32"):
    """Uniform in [low, high)."""
    return _drawn(dims, dtype, lambda random, shape: random.uniform(low, high, shape))


def ints(*dims, low=0, high=10, dtype="int64"):
    """Uniform in [low, high): `high` is left out."""
    return _drawn(dims, dtype, lambda random, shape: random.randint(low, high, shape, "int64"))


def bools(*dims):
    return ints(*dims, high=2, dtype="bool")


def given(*arrays, shape=None, dtype=None):
    """Exact values: an array for each run, or one for all. Axes that differ are dynamic, unless `shape` is given."""
    arrays = [as_array(array, dtype) for array in arrays]
    if len({(array.ndim, array.dtype) for array in arrays}) != 1:
        raise ValueError("given() takes one array or more, all of one rank and dtype")
    if shape is None:
        shape = [sizes[0] if len(set(sizes)) == 1 else -1 for sizes in zip(*(array.shape for array in arrays))]

    def make(random, run, leading):
        array = _for_run(arrays, run)
        if array.shape[: len(leading)] != leading:
            raise ValueError(f"run {run} has {len(array)} rows, but its lengths add up to {leading[0]}")
        return array

    return Input(tuple(shape), arrays[0].dtype.name, len(arrays), make, is_given=True)


def ragged(*lengths, of):
    """A LoD input. `of` describes one row, or is `given` all the rows.

    Each run has a list of lengths, or Paddle's recursive lengths: `[[2, 1], [3, 0, 4]]` is a group of two sequences
    (of 3 and 0 rows), then a group of one (of 4).
    """
    offsets = tuple(_offsets(run) for run in lengths)
    if len({len(levels) for levels in offsets}) != 1:
        raise ValueError("ragged() takes lengths for one run or more, all with the same number of levels")

    def make(random, run, leading):
        return of.make(random, run, (int(_for_run(offsets, run)[-1][-1]),))

    row = of.shape[1:] if of.is_given else of.shape
    return Input((-1, *row), of.dtype, _count_runs([len(lengths), of.runs]), make, offsets)


def as_array(values, dtype=None):
    """Like `np.array`, but Python's floats become float32."""
    array = np.array(values, dtype)
    if dtype is None and array.dtype == "float64" and not isinstance(values, (np.ndarray, np.generic)):
        return array.astype("float32")
    return array


def seeded(text):
    """RandomState, because its numbers are the same in every NumPy."""
    return np.random.RandomState(zlib.crc32(text.encode()))


def lod_names(name, levels):
    return [f"{name}.lod"] if levels == 1 else [f"{name}.lod{level}" for level in range(levels)]


def make_feeds(case_name, inputs):
    """Return a feed for each run, under the names that the ONNX model takes."""
    feeds = [{} for _ in range(_count_runs(each.runs for each in inputs.values()))]
    for name, each in inputs.items():
        random = seeded(f"{case_name} {name}")
        for run, feed in enumerate(feeds):
            feed[name] = np.array(each.make(random, run, ()), each.dtype, order="C")
            if each.offsets:
                feed.update(zip(lod_names(name, each.lod_level), _for_run(each.offsets, run)))
    return feeds


def _drawn(dims, dtype, draw):
    if not all(isinstance(dim, (int, np.integer)) or (isinstance(dim, tuple) and len(dim) > 1) for dim in dims):
        raise ValueError(f"each size is an int, or a tuple of its sizes in two runs or more, not {dims}")

    def make(random, run, leading):
        return draw(random, leading + tuple(dim[run] if isinstance(dim, tuple) else dim for dim in dims))

    shape = tuple(-1 if isinstance(dim, tuple) else int(dim) for dim in dims)
    return Input(shape, np.dtype(dtype).name, _count_runs(len(dim) for dim in dims if isinstance(dim, tuple)), make)


def _offsets(lengths):
    levels = lengths if len(lengths) and np.ndim(lengths[0]) else [lengths]
    if any(sum(outer) != len(inner) for outer, inner in zip(levels, levels[1:])):
        raise ValueError(f"{lengths}: each level must add up to the number of lengths in the next")
    return [np.cumsum([0, *level], dtype="int64") for level in levels]


def _count_runs(counts):
    counts = set(counts) - {1}
    if len(counts) > 1:
        raise ValueError(f"the inputs disagree on the number of runs: {sorted(counts)}")
    return counts.pop() if counts else 1


def _for_run(values, run):
    return values[run if len(values) > 1 else 0]
