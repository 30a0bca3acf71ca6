"""Inputs on which to compare a layer with its export."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from fluid_onnx.errors import UsageError
from fluid_onnx.graph.element_types import is_float
from fluid_onnx.support.text import nearest

Feed = dict[str, np.ndarray]
Shapes = dict[str, tuple[int, ...]]
Style = Literal["positive", "signed", "ones"]

# For a dynamic first axis, and for any other. Layers refuse many sizes, so these are tried in turn.
_SIZES = ((2, 32), (3, 64), (1, 224), (1, 256), (2, 28), (2, 8), (3, 4), (1, 32), (32, 32), (8, 8), (3, 3), (1, 1))
_MOST_ELEMENTS = 2**22  # of an input with dynamic sizes


class Input(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]  # -1 is dynamic


def given_arrays(check_inputs: Mapping[str, object], inputs: Mapping[str, Input]) -> Feed:
    arrays = {}
    for name, values in check_inputs.items():
        if name not in inputs:
            raise UsageError(
                f"check_inputs: there is no input '{name}'.{nearest(name, inputs)} Inputs: {', '.join(inputs)}."
            )
        dtype, shape = inputs[name]
        array = arrays[name] = np.array(values).astype(dtype)
        if array.ndim != len(shape) or any(want not in (-1, got) for want, got in zip(shape, array.shape, strict=True)):
            raise UsageError(f"check_inputs: '{name}' has the shape {list(array.shape)}, but must fit {list(shape)}.")
    return arrays


def shape_choices(inputs: Mapping[str, Input]) -> Iterator[Shapes]:
    tried: list[Shapes] = []
    dynamic = [name for name, (_, shape) in inputs.items() if -1 in shape]
    for first, other in _SIZES:
        shapes = {
            name: tuple(size if size >= 0 else other if axis else first for axis, size in enumerate(shape))
            for name, (_, shape) in inputs.items()
        }
        is_large = any(math.prod(shapes[name]) > _MOST_ELEMENTS for name in dynamic)
        if shapes not in tried and not (is_large and tried):
            tried.append(shapes)
            yield shapes


def draw(inputs: Mapping[str, Input], shapes: Shapes, style: Style, generator: np.random.Generator) -> Feed:
    return {name: _values(dtype, shapes[name], style, generator) for name, (dtype, _) in inputs.items()}


def _values(dtype: np.dtype, shape: tuple[int, ...], style: Style, generator: np.random.Generator) -> np.ndarray:
    if is_float(dtype):
        return generator.uniform(-1 if style == "signed" else 0.1, 1, shape).astype(dtype)
    if style == "ones" or not shape:
        return np.ones(shape, dtype)
    values = generator.integers(0, 2, shape).astype(dtype)  # 0 and 1 are valid as ids, masks and labels alike
    values[..., :1] = 1  # so that no mask hides a whole row
    return values
