"""Random tensors that take a loop to draw: it goes on until every element has its number."""

from __future__ import annotations

from collections.abc import Callable

from fluid_onnx.graph.control import Step
from fluid_onnx.graph.element_types import FLOAT64, INT64
from fluid_onnx.makers.math.logic import any_of
from fluid_onnx.makers.tensor.randomness import normal, register_random, uniform
from fluid_onnx.ops import Operator, Scope, Value

MOST_PASSES = 2**31  # so that even an infinite rate ends


def _arrivals(scope: Scope, time: Value, wait_of: Callable[[Value], Value]) -> Value:
    """How many random waits fit in `time`, one after another. `wait_of` makes each from an exponential one."""
    sizes = scope.dims(time)

    def arrive(_: Value, state: list[Value]) -> Step:
        count, left = state
        left = left - wait_of(-scope.Log(1 - uniform(scope, sizes, FLOAT64)))
        fits = left > 0
        carried = [scope.assume(value, sizes) for value in (count + scope.cast(fits, INT64), left)]
        return Step(carried, proceed=any_of(scope, fits))

    return scope.loop(arrive, [scope.full(sizes, 0, INT64), time], count=MOST_PASSES)[0]


@register_random("poisson", limits="its time grows with the largest rate")
def poisson_op(operator: Operator, scope: Scope) -> Value:
    rates = scope.input(operator, "X")
    return scope.cast(_arrivals(scope, scope.cast(rates, FLOAT64), lambda wait: wait), rates.dtype)


@register_random("binomial", limits="its time grows with the largest result")
def binomial_op(operator: Operator, scope: Scope) -> Value:
    trials, chances = (scope.cast(value, FLOAT64) for value in scope.inputs(operator, "Count", "Prob"))
    rates = scope.Abs(scope.Log(1 - chances))
    # The number of trials up to the next success is an exponential wait, rounded up.
    return _arrivals(scope, scope.Floor(trials) + 0.5, lambda wait: scope.Floor(wait / rates) + 1)


@register_random("standard_gamma")
def standard_gamma_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    return scope.cast(_gamma(scope, x), x.dtype)


@register_random("dirichlet")
def dirichlet_op(operator: Operator, scope: Scope) -> Value:
    concentrations = scope.input(operator, "Alpha")
    drawn = _gamma(scope, concentrations)
    return scope.cast(drawn / scope.reduce("ReduceSum", drawn, [-1], True), concentrations.dtype)


def _gamma(scope: Scope, x: Value) -> Value:
    """Marsaglia and Tsang's method. It needs a shape of 1 or more, so this draws for one more, and scales back."""
    shape, sizes = scope.cast(x, FLOAT64), scope.dims(x)
    middle = shape + 2 / 3

    def attempt(_: Value, state: list[Value]) -> Step:
        drawn, is_open = state
        noise = normal(scope, sizes, FLOAT64)
        root = 1 + noise / scope.Sqrt(9 * middle)
        cube = root * root * root
        limit = noise * noise / 2 + middle * (1 - cube + scope.Log(cube))
        is_taken = is_open & (scope.Log(uniform(scope, sizes, FLOAT64)) < limit)
        drawn, is_open = scope.Where(is_taken, middle * cube, drawn), is_open & ~is_taken
        return Step([scope.assume(drawn, sizes), scope.assume(is_open, sizes)], proceed=any_of(scope, is_open))

    drawn, _ = scope.loop(attempt, [shape, shape > 0], count=MOST_PASSES)
    return drawn * scope.Pow(uniform(scope, sizes, FLOAT64), 1 / shape)
