"""Run a piece of the file with its inputs and weights moved by as much as rounding moves them."""

from __future__ import annotations

import copy
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from onnx import numpy_helper

from fluid_onnx.graph.element_types import FLOAT16, is_float
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.running.backends import Arrays
from fluid_onnx.running.error_measures import magnitude
from fluid_onnx.running.onnx_file import FEWEST_WEIGHTS, graphs_within
from fluid_onnx.running.pieces import Piece
from fluid_onnx.validation.rounding import OF_PRECISION, WEIGHT_PRECISIONS

_LEVELS = 255
_SMALLEST_HALF = float(np.finfo(FLOAT16).smallest_subnormal)


def jittered_runs(
    piece: Piece,
    runtime: Runtime,
    values: Mapping[str, np.ndarray],
    amounts: Sequence[float],
    *,
    optimise: bool = False,
) -> Iterator[Arrays]:
    """Yield the results of one run after another, without end. Floats move by each of these shares in turn."""
    random = np.random.default_rng(0)
    nodes = [node for graph in graphs_within(piece.model.graph) for node in graph.node]
    is_quantised = piece.file.precision == "int8" and any("DynamicQuantize" in node.op_type for node in nodes)
    for amount in itertools.cycle(amounts):
        inputs = {name: _moved(values[name], amount, random) for name in piece.inputs}
        if is_quantised:
            inputs = {name: _moved_by_a_level(array, random) for name, array in inputs.items()}
        yield _with_moved_weights(piece, amount, random).run(runtime, inputs, optimise=optimise)


def _with_moved_weights(piece: Piece, amount: float, random: np.random.Generator) -> Piece:
    file, model = piece.file, copy.deepcopy(piece.model)
    for weight in (weight for graph in graphs_within(model.graph) for weight in graph.initializer):
        array = file.load(weight)
        if array.size < FEWEST_WEIGHTS or "zero_point" in weight.name:
            continue
        precision = WEIGHT_PRECISIONS[file.precision].get(file.declared_types.get(weight.name, array.dtype))
        if precision == "fp16":
            step = np.maximum(OF_PRECISION["fp16"] * np.abs(array), _SMALLEST_HALF)
            moved = array + np.where(np.isfinite(array) & (array != 0), step * _signs(array, random), 0)
        elif precision and np.ptp(array.astype(np.int32)):
            limits = np.iinfo(array.dtype)
            moved = (array + random.choice([-1, 0, 0, 0, 0, 1], array.shape)).clip(limits.min, limits.max)
        else:
            moved = _moved(array, amount, random)
        weight.CopyFrom(numpy_helper.from_array(moved.astype(array.dtype), weight.name))
    return dataclasses.replace(piece, model=model)


def _moved(array: np.ndarray, amount: float, random: np.random.Generator) -> np.ndarray:
    if not is_float(array.dtype):
        return array
    with np.errstate(all="ignore"):
        # Whole numbers and halves were not rounded, and what a threshold does to them is no accident.
        is_plain = array * 2 == np.round(array * 2)
        return np.where(is_plain, array, array * (1 + amount * _signs(array, random).astype(array.dtype)))


def _moved_by_a_level(array: np.ndarray, random: np.random.Generator) -> np.ndarray:
    if not is_float(array.dtype):
        return array
    level = 2 * magnitude(array) / _LEVELS
    return np.where(array != 0, array + level * random.uniform(-1, 1, array.shape).astype(array.dtype), array)


def _signs(array: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return np.asarray(random.integers(0, 2, array.shape, np.int8) * 2 - 1)
