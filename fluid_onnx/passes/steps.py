"""Nodes that only scale and shift a tensor, alone or in a chain, as one `Affine`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fluid_onnx.graph.element_types import is_float
from fluid_onnx.graph.values import Node, Value
from fluid_onnx.passes.patterns import is_part_of_fusable
from fluid_onnx.passes.rewriter import Rewriter

STEPS = ("Add", "Sub", "Mul", "Div", "BatchNormalization")
MOST_CHANNELS = 1 << 20  # a larger constant is data, not a factor for each channel
LONGEST_CHAIN = 8  # steps; each node looks back over them, so a longer chain is folded piece by piece
MOST_CANCELLED = 16  # how much larger than their sum shifts may be: the last four bits
CHANNEL_AXIS = 1


@dataclass(frozen=True)
class Affine:
    """`x * scale + shift`. Each is float64, and either one number or one for each place along `axis`."""

    x: Value
    scale: np.ndarray
    shift: np.ndarray
    axis: int | None
    nodes: tuple[Node, ...]  # those that it stands for, in order
    peak: float = 0  # the largest shift between them, on the scale of the result

    @property
    def scales(self) -> bool:
        return bool((self.scale != 1).any())

    @property
    def shifts(self) -> bool:
        return bool(self.shift.any())

    def runs_along(self, axis: int) -> bool:
        return self.axis in (None, axis % self.x.rank)

    def constant(self, numbers: np.ndarray) -> Value:
        """Numbers along its axis, as a constant that broadcasts with `x`."""
        if self.axis is None or numbers.size == 1:
            return self.x.builder.constant(numbers.reshape(()), self.x.dtype)
        later_axes = self.x.rank - 1 - self.axis
        return self.x.builder.constant(numbers.reshape([-1] + [1] * later_axes), self.x.dtype)

    def then(self, later: Affine) -> Affine | None:
        """Both as one, unless that would change the result by more than rounding."""
        if None not in (self.axis, later.axis) and self.axis != later.axis:
            return None
        carried = self.shift * later.scale
        shift = carried + later.shift
        peak = max(np.abs(carried).max(initial=0), later.peak)
        if cancels(peak, shift):
            return None
        axis = later.axis if self.axis is None else self.axis
        return _unless_huge(Affine(self.x, self.scale * later.scale, shift, axis, self.nodes + later.nodes, peak))


def cancels(part: np.ndarray | float, total: np.ndarray) -> bool:
    """Whether a shift is mostly undone later. Paddle loses digits in between, and `x + big - big` rounds on purpose."""
    return bool(np.abs(part).max(initial=0) > MOST_CANCELLED * np.abs(total).max(initial=0))


def as_affine(node: Node) -> Affine | None:
    result = node.outputs[0]
    if not is_float(result.dtype) or not result.shape or is_part_of_fusable(node):
        return None
    with np.errstate(all="ignore"):
        step = _of_batch_norm(node) if node.op_type == "BatchNormalization" else _of_arithmetic(node)
    return step and _unless_huge(step)


def step_before(value: Value, rewriter: Rewriter) -> Affine | None:
    """The step that makes `value`, if nothing else reads that."""
    node = rewriter.sole(value, *STEPS)
    return None if node is None else as_affine(node)


def chain_ending_in(step: Affine, rewriter: Rewriter) -> Affine:
    while len(step.nodes) < LONGEST_CHAIN:
        earlier = step_before(step.x, rewriter)
        merged = earlier and earlier.then(step)
        if merged is None:
            break
        step = merged
    return step


def _of_batch_norm(node: Node) -> Affine | None:
    parameters = [node.input(index) for index in range(1, 5)]
    if not all(parameter.is_const for parameter in parameters):
        return None
    gain, bias, mean, variance = (parameter.load().astype(np.float64) for parameter in parameters)
    scale = gain / np.sqrt(variance + node.attrs.get("epsilon", 1e-5))
    return Affine(node.input(0), scale, bias - mean * scale, CHANNEL_AXIS, (node,))


def _of_arithmetic(node: Node) -> Affine | None:
    is_constant_first = node.input(0).is_const
    x = node.input(1 if is_constant_first else 0)
    constant = node.input(0 if is_constant_first else 1)
    if not constant.is_const or not 0 < (constant.size or 0) < MOST_CHANNELS:
        return None
    if x.shape != node.outputs[0].shape:  # the constant broadcasts it
        return None
    varying_axes = [x.rank - constant.rank + axis for axis, size in enumerate(constant.dims) if size != 1]
    if len(varying_axes) > 1 or (is_constant_first and node.op_type == "Div"):
        return None
    numbers = constant.load().astype(np.float64).reshape(-1)
    scale = np.ones(1)
    shift = np.zeros(1)
    if node.op_type == "Mul":
        scale = numbers
    elif node.op_type == "Div":
        scale = 1 / numbers
    elif node.op_type == "Add":
        shift = numbers
    elif is_constant_first:
        scale = -scale
        shift = numbers
    else:
        shift = -numbers
    return Affine(x, scale, shift, varying_axes[0] if varying_axes else None, (node,))


def _unless_huge(step: Affine) -> Affine | None:
    """Folding must not overflow where the steps one by one do not."""
    limit = np.sqrt(np.finfo(step.x.dtype).max)
    return step if (np.abs(step.scale) < limit).all() and (np.abs(step.shift) < limit).all() else None
