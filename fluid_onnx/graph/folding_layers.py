"""Activations, normalisations, windows and resizing in NumPy, called as those of `folding` are.

Models apply these to learnt queries and position embeddings.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

Array = np.ndarray

# A node is folded only if each of these attributes that it has is one of these.
HANDLED: dict[str, tuple[Any, ...]] = {
    "antialias": (0,),
    "auto_pad": ("NOTSET",),
    "ceil_mode": (0,),
    "coordinate_transformation_mode": ("align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel"),
    "exclude_outside": (0,),
    "keep_aspect_ratio_policy": (),
    "nearest_mode": ("floor",),
    "output_shape": (),
    "training_mode": (0,),
}


def _hard_sigmoid(x: Array, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return np.clip(alpha * x + beta, 0, 1)


def _gelu(x: Array, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return 0.5 * x * np.vectorize(math.erfc, otypes=[np.float64])(-x / math.sqrt(2))


def _selu(x: Array, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Any:
    return gamma * np.where(x > 0, x, alpha * np.expm1(x))


def _per_channel(numbers: Array, x: Array) -> Array:
    return numbers.reshape(-1, *[1] * (x.ndim - 2))


def _standardised(x: Array, first_axis: int, epsilon: float) -> Any:
    axes = tuple(range(x.ndim))[first_axis:]
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def _batch_norm(x: Array, *statistics: Array, epsilon: float = 1e-5, **_: Any) -> Any:
    scale, bias, mean, variance = (_per_channel(numbers, x) for numbers in statistics)
    return (x - mean) / np.sqrt(variance + epsilon) * scale + bias


def _instance_norm(x: Array, scale: Array, bias: Array, epsilon: float = 1e-5) -> Any:
    return _standardised(x, 2, epsilon) * _per_channel(scale, x) + _per_channel(bias, x)


def _layer_norm(x: Array, scale: Array, bias: Any = 0, axis: int = -1, epsilon: float = 1e-5, **_: Any) -> Any:
    return _standardised(x, axis, epsilon) * scale + bias


def _geometry(attrs: dict[str, Any], count: int) -> tuple[Sequence[int], Sequence[int], list[tuple[int, int]]]:
    """Strides, dilations, and the padding before and after each spatial axis."""
    ones, pads = [1] * count, attrs.get("pads", [0] * 2 * count)
    return attrs.get("strides", ones), attrs.get("dilations", ones), list(zip(pads[:count], pads[count:], strict=True))


def _part(x: Array, spatial: Iterable[slice]) -> Array:
    return x[(slice(None), slice(None), *spatial)]


def _taps(x: Array, kernel: Sequence[int], attrs: dict[str, Any], filler: float = 0) -> list[Array]:
    """For each place in the kernel, what it meets as the window slides."""
    strides, dilations, pads = _geometry(attrs, len(kernel))
    x = np.pad(x, [(0, 0), (0, 0), *pads], constant_values=filler)
    axes = list(zip(x.shape[2:], kernel, strides, dilations, strict=True))
    return [
        _part(x, (slice(i * d, n - (k - 1 - i) * d, s) for i, (n, k, s, d) in zip(place, axes, strict=True)))
        for place in np.ndindex(*kernel)
    ]


def _mixed(x: Array, matrices: Array) -> Array:
    """Multiply each group of channels by its matrix."""
    groups, _, width = matrices.shape
    return np.asarray(matrices @ x.reshape(len(x), groups, width, -1)).reshape(len(x), -1, *x.shape[2:])


def _conv(x: Array, weights: Array, bias: Array | None = None, group: int = 1, **attrs: Any) -> Any:
    matrices = np.moveaxis(weights.reshape(group, len(weights) // group, weights.shape[1], -1), -1, 0)
    result = sum(map(_mixed, _taps(x, weights.shape[2:], attrs), matrices))
    return result if bias is None else result + _per_channel(bias, x)


def _conv_transpose(x: Array, weights: Array, bias: Array | None = None, group: int = 1, **attrs: Any) -> Any:
    kernel = weights.shape[2:]
    strides, dilations, pads = _geometry(attrs, len(kernel))
    axes = list(zip(x.shape[2:], strides, dilations, strict=True))
    extras = attrs.get("output_padding", [0] * len(kernel))
    sizes = [(n - 1) * s + (k - 1) * d + 1 + extra for (n, s, d), k, extra in zip(axes, kernel, extras, strict=True)]
    result = np.zeros((len(x), weights.shape[1] * group, *sizes))
    matrices = weights.reshape(group, len(weights) // group, weights.shape[1], -1).T.swapaxes(1, 3).swapaxes(2, 3)
    for place, matrix in zip(np.ndindex(*kernel), matrices, strict=True):
        reached = (slice(i * d, i * d + (n - 1) * s + 1, s) for i, (n, s, d) in zip(place, axes, strict=True))
        _part(result, reached)[:] += _mixed(x, matrix)
    result = _part(result, (slice(before, size - after) for (before, after), size in zip(pads, sizes, strict=True)))
    return result if bias is None else result + _per_channel(bias, x)


def _average_pool(x: Array, kernel_shape: Sequence[int], count_include_pad: int = 0, **attrs: Any) -> Any:
    return sum(_taps(x, kernel_shape, attrs)) / sum(_taps(np.ones_like(x), kernel_shape, attrs, count_include_pad))


def _sources(old: int, new: int, scale: np.float32, transformation: str) -> Any:
    """Where each element of a resized axis comes from. In float32, as runtimes have it: "nearest" rounds this."""
    places = np.arange(new, dtype=np.float32)
    if transformation == "asymmetric":
        return places / scale
    if transformation == "align_corners":
        return places * (old - 1) / max(new - 1, 1)
    return places if transformation == "pytorch_half_pixel" and new == 1 else (places + 0.5) / scale - 0.5


def _resize(x: Array, roi: Any = None, scales: Any = None, sizes: Any = None, **attrs: Any) -> Array:
    mode, a, old_sizes = attrs.get("mode", "nearest"), attrs.get("cubic_coeff_a", -0.75), np.array(x.shape, np.float32)
    scales = scales.astype(np.float32) if sizes is None else sizes.astype(np.float32) / old_sizes
    sizes = (old_sizes * scales).astype(np.int64) if sizes is None else sizes
    if tuple(sizes) == x.shape:
        return x
    for axis, (old, new, scale) in enumerate(zip(x.shape, sizes.tolist(), scales, strict=True)):
        if scale == 1:
            continue
        sources = _sources(old, new, scale, attrs.get("coordinate_transformation_mode", "half_pixel"))
        if mode == "nearest":
            rounded = np.floor(sources) if "nearest_mode" in attrs else np.ceil(sources - 0.5)
            x = x.take(rounded.astype(np.int64), axis, mode="clip")
            continue
        neighbours = np.floor(sources) + np.array([[0], [1]] if mode == "linear" else [[-1], [0], [1], [2]])
        d = np.abs(neighbours - sources)
        cubic = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
        weights = (1 - d if mode == "linear" else cubic).reshape(*d.shape, *[1] * (x.ndim - axis - 1))
        x = (x.take(neighbours.astype(np.int64), axis, mode="clip") * weights).sum(axis)
    return x


def _depth_to_space(x: Array, blocksize: int, mode: str = "DCR") -> Array:
    batch, _, height, width = x.shape
    if mode == "DCR":
        x = x.reshape(batch, blocksize**2, -1, height, width).swapaxes(1, 2)
    x = x.reshape(batch, -1, blocksize, blocksize, height, width).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(batch, -1, height * blocksize, width * blocksize)


def _in_float64(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *rest, **attrs: function(x.astype(np.float64), *rest, **attrs)


_IN_FLOAT64: dict[str, Callable[..., Any]] = {
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_norm,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Elu": lambda x, alpha=1.0: np.where(x > 0, x, alpha * np.expm1(x)),
    "Gelu": _gelu,
    "GlobalAveragePool": lambda x: x.mean(tuple(range(2, x.ndim)), keepdims=True),
    "GlobalMaxPool": lambda x: x.max(tuple(range(2, x.ndim)), keepdims=True),
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda x: x * _hard_sigmoid(x, 1 / 6),
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda x, alpha=0.01: np.where(x < 0, alpha * x, x),
    "LogSoftmax": lambda x, axis=-1: x - np.logaddexp.reduce(x, axis, keepdims=True),
    "MaxPool": lambda x, kernel_shape, **attrs: np.max(_taps(x, kernel_shape, attrs, -np.inf), 0),
    "Selu": _selu,
    "Softsign": lambda x: x / (1 + np.abs(x)),
}
LAYER_FOLDS: dict[str, Callable[..., Any]] = {
    **{op_type: _in_float64(function) for op_type, function in _IN_FLOAT64.items()},
    "DepthToSpace": _depth_to_space,
    "PRelu": lambda x, slope: np.where(x < 0, slope * x, x),
    "Resize": _resize,
}
