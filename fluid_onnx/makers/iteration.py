"""Steps repeated a number of times that depends on a size: written out where that is fixed and small, else a Loop."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fluid_onnx.graph.control import Step
from fluid_onnx.graph.element_types import INT64
from fluid_onnx.ops import Scope, Size, Value

POWERS_OF_TWO = 2 ** np.arange(62, dtype=INT64)

Body = Callable[[Size, list[Value]], list[Value]]


def repeat(scope: Scope, count: Size, body: Body, state: list[Value], *, written_out: int) -> list[Value]:
    """Apply `body(number, state)` `count` times. It must keep the shapes of the state."""
    shapes = [value.dims for value in state]

    def step(number: Size, state: list[Value]) -> list[Value]:
        results = zip(body(number, state), shapes, strict=True)
        return [scope.assume(value, shape) for value, shape in results]

    if isinstance(count, int) and count <= written_out:
        for number in range(count):
            state = step(number, state)
        return state
    return scope.loop(lambda number, state: Step(step(scope.reshape(number, [1]), state)), state, count=count)


def by_powers_of_two(scope: Scope, limit: Size, body: Body, state: list[Value]) -> list[Value]:
    """Apply `body(power, state)` for each power of two below `limit`."""
    powers = scope.constant(POWERS_OF_TWO)
    (count,) = scope.sizes(scope.reduce("ReduceSum", scope.cast(powers < limit, INT64), keepdims=True))

    def step(number: Size, state: list[Value]) -> list[Value]:
        return body(scope.sizes(scope.Gather(powers, scope.vector([number])))[0], state)

    return repeat(scope, count, step, state, written_out=len(POWERS_OF_TWO))
