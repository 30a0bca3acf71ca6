"""Refuses the constant operands that ONNX's inference lets through, but on which the node has no result."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from fluid_onnx.errors import UnsupportedError
from fluid_onnx.graph.values import Node, Value


def check_operands(node: Node) -> None:
    """For a node that is about to be folded."""
    check = _CHECKS.get(node.op_type)
    if check and (fault := check(node)):
        operands = ", ".join(repr(value) for value in node.inputs if value is not None)
        raise UnsupportedError(f"{node.op_type} cannot take {operands}: {fault}")


def _sizes(x: Value) -> tuple[int, ...]:
    return tuple(map(int, x.dims))


def _outside(places: np.ndarray, size: int) -> str | None:
    wrong = places[(places < -size) | (places >= size)]
    return f"the index {wrong[0]} is out of range for the size {size}" if wrong.size else None


def _along_axis(node: Node) -> str | None:
    sizes, axis = _sizes(node.input(0)), node.attrs.get("axis", 0)
    if not -len(sizes) <= axis < len(sizes):
        return f"there is no axis {axis}"
    return _outside(node.input(1).load(), sizes[axis])


def _by_elements(node: Node) -> str | None:
    sizes, index_sizes = _sizes(node.input(0)), _sizes(node.input(1))
    if len(index_sizes) != len(sizes):
        return "the ranks differ"
    if (updates := node.optional(2)) is not None and updates.dims != index_sizes:
        return "the updates and the indices differ in shape"
    if fault := _along_axis(node):
        return fault
    others = [axis for axis in range(len(sizes)) if axis != node.attrs.get("axis", 0) % len(sizes)]
    return "there are too many indices" if any(index_sizes[axis] > sizes[axis] for axis in others) else None


def _by_coordinates(node: Node) -> str | None:
    sizes = _sizes(node.input(0))[node.attrs.get("batch_dims", 0) :]
    coordinates = node.input(1).load()
    if coordinates.ndim == 0 or coordinates.shape[-1] > len(sizes):
        return "the coordinates do not fit the rank"
    *leading, depth = coordinates.shape
    if (updates := node.optional(2)) is not None and updates.dims != (*leading, *sizes[depth:]):
        return "the updates do not fit the coordinates"
    faults = (_outside(coordinates[..., axis], sizes[axis]) for axis in range(depth))
    return next(filter(None, faults), None)


def _range(node: Node) -> str | None:
    start, limit, step = (node.input(place).load() for place in range(3))
    return None if step != 0 and np.isfinite([start, limit, step]).all() else "it never ends"


def _cumulative(node: Node) -> str | None:
    rank, axis = node.input(0).rank, node.input(1).load().item()
    return None if -rank <= axis < rank else f"there is no axis {axis}"


def _place_of_extreme(node: Node) -> str | None:
    return "the axis is empty" if node.input(0).dims[node.attrs.get("axis", 0)] == 0 else None


def _reshaping(node: Node) -> str | None:
    """Inference has refused any other wrong number of elements."""
    sizes, new = _sizes(node.input(0)), node.input(1).load().tolist()
    if not node.attrs.get("allowzero"):
        new = [sizes[axis] if size == 0 else size for axis, size in enumerate(new)]
    return "an empty tensor cannot fill that shape" if 0 in sizes and math.prod(new) > 0 else None


def _convolution(node: Node) -> str | None:
    channels, weights, groups = _sizes(node.input(0))[1], _sizes(node.input(1)), node.attrs.get("group", 1)
    taken = weights[1] * groups if node.op_type == "Conv" else weights[0]
    return None if channels == taken and groups > 0 and weights[0] % groups == 0 else "the channels do not match"


_CHECKS: dict[str, Callable[[Node], str | None]] = {
    "ArgMax": _place_of_extreme,
    "ArgMin": _place_of_extreme,
    "Conv": _convolution,
    "ConvTranspose": _convolution,
    "CumSum": _cumulative,
    "Gather": _along_axis,
    "GatherElements": _by_elements,
    "GatherND": _by_coordinates,
    "Range": _range,
    "Reshape": _reshaping,
    "ScatterElements": _by_elements,
    "ScatterND": _by_coordinates,
}
