"""The numbers that a tensor holds in each kind of run."""

import math

import numpy as np

ORDINARY, TIES, EDGES, LIMITS = "ordinary", "ties", "edges", "limits"
SPECIAL_FLOATS = {"nan": [np.nan], "inf": [np.inf], "-inf": [-np.inf], "mixed": [np.nan, np.inf, -np.inf]}

FLOAT_EDGES = (0, 1e-20, 1e-4, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 7, 20, 100, 1e4, 1e10, np.inf)
# Past 2**24 a float32 rounds, and past 2**53 a float64.
INTEGER_EDGES = (0, 1, 2, 3, 7, 8, 31, 32, 63, 64, 100, 2**24 + 1, 2**31, 2**32 + 5, 2**53 + 1, 2**62 + 3)
TIE_REACH = 20
SPECIAL_SHARE = 0.2  # of a tensor's elements: few enough that some rows have none


def evaluate(formula, sizes):
    return eval(formula, {}, dict(sizes)) if isinstance(formula, str) else formula


def edge_values(tensor, dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        magnitudes = [float(value) for value in (*FLOAT_EDGES, limits.max, *(tensor.thresholds or ()))]
        values = [np.nan, *magnitudes, *(-value for value in magnitudes)]
    else:
        limits = np.iinfo(dtype)
        magnitudes = [*INTEGER_EDGES, limits.max - 1, limits.max, *map(int, tensor.thresholds or ())]
        values = sorted({limits.min, *magnitudes, *(-value for value in magnitudes)})
        values = [value for value in values if limits.min <= value <= limits.max]
    if tensor.thresholds is not None:
        values = [value for value in values if _is_within(value, tensor.low, tensor.high)]
    with np.errstate(over="ignore"):
        return _drop_unwanted(np.array(values, dtype), tensor)


def draw(tensor, dtype, sizes, kind, random):
    """An array for one run. A complex tensor is an array of pairs."""
    shape = tuple(evaluate(dim, sizes) for dim in tensor.dims)
    if tensor.array is not None:
        array = tensor.array.astype(dtype)
    elif dtype.kind == "c":
        array = np.empty(shape, dtype)
        array.real = _draw_real(tensor, array.real.dtype, shape, sizes, kind, random)
        array.imag = _draw_real(tensor, array.real.dtype, shape, sizes, kind, random)
    else:
        array = _draw_real(tensor, dtype, shape, sizes, kind, random)
    if tensor.then:
        with np.errstate(all="ignore"):
            array = np.array(tensor.then(array), dtype, order="C")
    return np.stack([array.real, array.imag], -1) if dtype.kind == "c" else array


def _draw_real(tensor, dtype, shape, sizes, kind, random):
    low, high = _bounds(tensor, dtype, sizes)
    if dtype.kind == "f" and kind != TIES:
        array = np.array(random.uniform(low, high, shape), dtype)
    else:
        array = np.array(random.choice(_round_values(tensor, dtype, low, high, kind), shape), dtype)
    if tensor.is_plain or not array.size:
        return array
    if kind == LIMITS and dtype.kind in "iu":
        return np.array(random.choice(edge_values(tensor, dtype), shape), dtype)
    if kind in SPECIAL_FLOATS and dtype.kind == "f":
        count = math.ceil(array.size * SPECIAL_SHARE)
        array.flat[random.choice(array.size, count, replace=False)] = random.choice(SPECIAL_FLOATS[kind], count)
    return array


def _bounds(tensor, dtype, sizes):
    usual_low, usual_high = {"b": (0, 2), "u": (0, 6), "i": (-5, 6), "f": (-2, 2)}[dtype.kind]
    low = usual_low if tensor.low is None else evaluate(tensor.low, sizes)
    high = max(usual_high, low + 2) if tensor.high is None else evaluate(tensor.high, sizes)
    return (max(low, 0), min(high, usual_high + 250)) if dtype.kind in "bu" else (low, high)


def _round_values(tensor, dtype, low, high, kind):
    """The halves, or the integers, within the bounds: for ties, only the few nearest to 0."""
    steps = 2 if dtype.kind == "f" else 1
    if kind == TIES:  # so that wide bounds make no long list
        nearest = min(max(0, low), high)
        low, high = max(low, nearest - TIE_REACH), min(high, nearest + TIE_REACH)
    values = _drop_unwanted(np.arange(math.ceil(low * steps), math.ceil(high * steps)) / steps, tensor)
    if kind == TIES:
        values = np.array(sorted(values, key=abs)[: 2 * steps + 1])
    return values if len(values) else np.array([low])


def _drop_unwanted(values, tensor):
    return values[~np.isin(values, tensor.without)] if tensor.without else values


def _is_within(value, low, high):
    return (low is None or value >= low) and (high is None or value < high)
