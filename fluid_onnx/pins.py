"""Whether a size that the model was saved with can be changed, and if not, which operator pins it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from fluid.program import Operator, Program
from fluid_onnx.converter import Converted, Shapes, all_operators, build_at_lowest_opset
from fluid_onnx.cut import Cut
from fluid_onnx.dispatch import describe, origin_of
from fluid_onnx.errors import UnsupportedError, UsageError
from fluid_onnx.graph.values import Dim


class Freed(NamedTuple):
    input: str
    axis: int
    saved: int
    symbol: str


def check_freed_sizes(program: Program, cut: Cut, shapes: Shapes, converted: Converted) -> None:
    """A freed size must work at some other value, which converting with that value fixed shows."""
    freed = list(_freed(program, cut, shapes, converted))
    for symbol in dict.fromkeys(size.symbol for size in freed):
        size = next(size for size in freed if size.symbol == symbol)
        pin = _overwriting_reshape(cut, converted, size) or _failure(program, cut, shapes, converted, freed, size)
        if pin:
            raise UsageError(
                f"--input_shape: axis {size.axis} of '{size.input}' cannot be freed. It is pinned to {size.saved} by "
                f"{pin}\nKeep it at {size.saved}, or save the model again with None for that size."
            )


def _freed(program: Program, cut: Cut, shapes: Shapes, converted: Converted) -> Iterator[Freed]:
    inputs = dict(zip(converted.model.input_names, converted.model.graph.inputs, strict=True))
    for name in shapes:
        declared = program.variables.get(cut.inputs[name].declared_as)
        for axis, saved in enumerate(declared.shape or () if declared else ()):
            if saved > 0 and isinstance(symbol := inputs[name].dims[axis], str):
                yield Freed(name, axis, saved, symbol)


def _overwriting_reshape(cut: Cut, converted: Converted, size: Freed) -> str | None:
    """A reshape to the saved size and a -1 takes any input, but mixes what the freed axis kept apart."""
    for node in converted.model.graph.walk():
        if node.op_type == "Reshape" and (old := node.input(0).shape) and size.symbol in old:
            axis, new = old.index(size.symbol), node.outputs[0].shape or ()
            if new[: axis + 1] == (*old[:axis], size.saved) and size.symbol not in new:
                operators: dict[str, Operator] = {origin_of(operator): operator for operator in all_operators(cut)}
                return f"{describe(operators[node.origins[0]])}, which reshapes to that size."
    return None


def _failure(
    program: Program, cut: Cut, shapes: Shapes, converted: Converted, freed: list[Freed], tried: Freed
) -> str | None:
    failures = []
    # Doubling suits a network's strides. Sizes that are freed together may have to move together.
    for value, others in (
        (2 * tried.saved, 1),
        (2 * tried.saved, 2),
        (tried.saved // 2 or 1, 1),
        (tried.saved + 1, 1),
    ):
        if value in (tried.saved, 1):  # 1 proves nothing: it broadcasts
            continue
        trial: dict[str, list[Dim]] = {name: list(dims) for name, dims in shapes.items()}
        for size in freed:
            trial[size.input][size.axis] = value if size.symbol == tried.symbol else size.saved * others
        try:
            build_at_lowest_opset(program, cut, converted.model.opset, trial)
        except UnsupportedError as error:
            failures.append(str(error))
        else:
            return None
    return failures[0]
