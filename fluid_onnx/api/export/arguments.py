"""Gives each entry of `input_spec` to its parameter of `forward`."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle
from paddle.static import InputSpec

from fluid_onnx.errors import UsageError

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


@dataclass(frozen=True)
class Arguments:
    """Specs, examples and plain values, each perhaps inside lists and dicts."""

    positional: list[Any]  # as `forward` takes them
    order: list[int]  # the position of each entry of `input_spec`

    def specs(self) -> list[Any]:
        """The arguments with a spec in place of each example."""
        return list(paddle.utils.map_structure(_spec_for, self.positional))


def is_input(item: object) -> bool:
    return isinstance(item, InputSpec | paddle.Tensor | np.ndarray)


def bind(layer: Any, input_spec: Sequence[Any] | None) -> Arguments:
    """A spec that is named after a parameter goes to it. Any other entry keeps its place."""
    if input_spec is None:
        input_spec = _decorated_specs(layer.forward)
    entries = list(input_spec) if isinstance(input_spec, list | tuple) else [input_spec]
    parameters = inspect.signature(getattr(layer.forward, "dygraph_function", layer.forward)).parameters
    names = [name for name, parameter in parameters.items() if parameter.kind in _POSITIONAL]
    where = f"{type(layer).__name__}.forward({', '.join(parameters)})"

    placed: dict[int, Any] = {}
    for index, entry in enumerate(entries):
        name = (entry.name or "") if isinstance(entry, InputSpec) else ""
        if name in parameters and parameters[name].kind == inspect.Parameter.KEYWORD_ONLY:
            raise UsageError(f"input_spec: Paddle cannot save '{name}', a keyword-only parameter of {where}.")
        position = names.index(name) if name in names else index
        if position in placed:
            raise UsageError(
                f"input_spec: two entries go to '{names[position]}' of {where}, by their names or their places. "
                "Name each spec after its parameter."
            )
        placed[position] = entry

    positional = []
    for position in range(max(placed, default=-1) + 1):
        value = placed[position] if position in placed else parameters[names[position]].default
        if value is inspect.Parameter.empty:
            raise UsageError(
                f"input_spec: no entry goes to '{names[position]}' of {where}. Name each spec after its parameter."
            )
        positional.append(value)
    return Arguments(positional, list(placed))


def _spec_for(item: Any) -> Any:
    if isinstance(item, np.ndarray):
        return InputSpec.from_numpy(item)
    return InputSpec.from_tensor(item) if isinstance(item, paddle.Tensor) else item


def _decorated_specs(forward: Any) -> Sequence[Any]:
    """What `paddle.jit.save` would use: the specs of `@to_static`, or else those of the function's last call."""
    if not hasattr(forward, "dygraph_function"):
        return []
    specs = forward._function_spec.input_spec or getattr(forward, "last_call_input_spec", None)
    if not specs and (last_call := forward._program_cache._recent_cache_key):
        specs = last_call.input_args_with_spec
    return specs or []
