"""Says why the program that Paddle saved is not the layer."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

from fluid.dataflow import needed_for, reads
from fluid_onnx.api.export.saving import Saved
from fluid_onnx.api.export.state import Snapshot

_PASS_STATE = "Take the state as an input of forward, and return its new value."


def updated_state(saved: Saved, snapshot: Snapshot) -> str | None:
    """The cause, if a call changed a tensor that the outputs depend on. One that they ignore does no harm."""
    results = saved.program.outputs.values()
    operators = needed_for(saved.program.block.operators, results)
    read = {*results, *(name for operator in operators for name in reads(operator))}
    for name, variable in snapshot.changed_tensors().items():
        if variable in read:
            return f"forward updates the buffer '{name}', and an ONNX file keeps nothing between runs. {_PASS_STATE}"
    return None


def dropped_shift(saved: Saved) -> str | None:
    """The cause, if an input or a parameter is saved as an output, though `forward` added a number to it."""
    program = saved.program
    computed = {name for operator in program.block.walk() for name in operator.output_names()}
    for output in saved.outputs:
        variable = program.outputs[output.saved_name]
        if variable not in computed and saved.ends_with_shift(output):
            return (
                f"paddle.jit.save returns the {'input' if variable in program.inputs else 'parameter'} '{variable}' "
                "unchanged: it drops a last step that adds a number to one, as in `return input + 1`. "
                "Add a tensor instead: `input + paddle.ones_like(input)`."
            )
    return None


def likely_cause(saved: Saved, snapshot: Snapshot) -> str:
    """For a saved program whose outputs differ from the layer's."""
    if lines := list(dict.fromkeys(_writes_through_views(saved.layer))):
        return (
            "paddle.jit.save loses an in-place write through a view: write `y[i, j] = v`, not `y[i][j] = v`. "
            f"See {'; '.join(lines)}"
        )
    if changed := [*snapshot.changed_attributes(), *snapshot.changed_tensors()]:
        return f"forward updates '{changed[0]}', and paddle.jit.save keeps only its first value. {_PASS_STATE}"
    return (
        "paddle.jit.save lost something. It does not keep an in-place write through a view (`row = y[0]; row[1] = v`), "
        "nor what Python or NumPy computes anew in each call."
    )


def _writes_through_views(layer: Any) -> Iterator[str]:
    """The lines of the user's layers that assign to a subscript of a subscript."""
    for kind in dict.fromkeys(type(part) for part in layer.sublayers(include_self=True)):
        if kind.__module__.startswith("paddle."):
            continue
        for method in vars(kind).values():
            function = getattr(method, "dygraph_function", method)
            if inspect.isfunction(function):
                yield from _chained_assignments(function)


def _chained_assignments(function: Any) -> Iterator[str]:
    try:
        lines, first = inspect.getsourcelines(function)
        tree = ast.parse(textwrap.dedent("".join(lines)))
    except (OSError, SyntaxError):
        return
    for node in ast.walk(tree):
        match node:
            case ast.Subscript(value=ast.Subscript(), ctx=ast.Store(), lineno=number):
                yield f"{inspect.getsourcefile(function)}:{first + number - 1}: {lines[number - 1].strip()}"
