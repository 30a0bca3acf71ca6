"""Random tensors. They follow Paddle's distributions, but no seed gives Paddle's own numbers."""

from __future__ import annotations

from functools import partial

import numpy as np

from fluid_onnx.graph.element_types import FLOAT32, FLOAT64, INT64, DType, is_float
from fluid_onnx.graph.protos import type_number
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.makers.common import BY_FORMULA
from fluid_onnx.makers.tensor.creation import batch_like_sizes
from fluid_onnx.makers.tensor.sorting import top
from fluid_onnx.ops import Offsets, Operator, Scope, Size, Tensors, UnsupportedError, Value, register

FEWEST_COINS = 24

register_random = partial(register, ignores={"seed"})


def _draw(scope: Scope, op_type: str, sizes: list[Size], dtype: DType) -> Value:
    drawn_as = FLOAT64 if dtype == FLOAT64 else FLOAT32
    if sizes and all(isinstance(size, int) for size in sizes):
        drawn = scope.node(op_type, [], shape=sizes, dtype=type_number(drawn_as))[0]
    else:
        drawn = scope.node(f"{op_type}Like", [scope.full(sizes, 0, drawn_as)])[0]
    return scope.cast(drawn, dtype)


def _has_kernels(scope: Scope) -> bool:
    return scope.opset < 22 or not scope.avoids(Quirk.NO_RANDOM_FROM_OPSET_22)


def uniform(scope: Scope, sizes: list[Size], dtype: DType = FLOAT32) -> Value:
    if _has_kernels(scope):
        return _draw(scope, "RandomUniform", sizes, dtype)
    if not is_float(dtype):
        raise UnsupportedError(f"it draws real numbers, which {dtype} cannot hold")
    # Toss coins, and add up a scattered weight for each head, modulo 1. As binary digits the coins would not do:
    # a runtime may seed successive Dropouts with successive numbers, which ties their coins together.
    digits = np.finfo(dtype).nmant + 1
    weights = scope.constant(np.random.RandomState(0).random_sample(max(digits, FEWEST_COINS)))
    # Each draw drops out another number, so that nothing merges two of them.
    coins = scope.full([*sizes, *scope.dims(weights)], len(scope.graph.nodes), FLOAT32)
    _, heads = scope.node("Dropout", [coins, 0.5, True], 2)
    total = scope.reduce("ReduceSum", scope.cast(heads, FLOAT64) * weights, [-1])
    # Rounded down, since the cast could round up to 1.
    return scope.cast(scope.Floor((total - scope.Floor(total)) * 2.0**digits) / 2.0**digits, dtype)


def normal(scope: Scope, sizes: list[Size], dtype: DType) -> Value:
    if _has_kernels(scope):
        return _draw(scope, "RandomNormal", sizes, dtype)
    radius = scope.Sqrt(scope.Log(1 - uniform(scope, sizes, dtype)) * -2)  # Box and Muller's method
    return radius * scope.Sin(uniform(scope, sizes, dtype) * (2 * np.pi))


def _form(operator: Operator, scope: Scope) -> tuple[list[Size], DType]:
    """The sizes and type of the result, in any of the ways that they are given."""
    if operator.type.endswith("_inplace"):
        x = scope.input(operator, "x" if "x" in operator.inputs else "X")
        return scope.dims(x), x.dtype
    if operator.type.endswith("_batch_size_like"):
        return batch_like_sizes(operator, scope), scope.dtype(operator)
    return scope.size_list(operator, "shape", "ShapeTensor", "ShapeTensorList"), scope.dtype(operator)


@register_random(
    "uniform_random",
    "uniform_random_batch_size_like",
    "uniform_random_inplace",
    offsets={"uniform_random_batch_size_like": Offsets.NEVER},
)
def uniform_random_op(operator: Operator, scope: Scope) -> Value:
    sizes, dtype = _form(operator, scope)
    low, high = (scope.cast(scope.number(operator, name), dtype) for name in ("min", "max"))
    return uniform(scope, sizes, dtype) * (high - low) + low


@register_random(
    "gaussian_random",
    "gaussian_random_batch_size_like",
    "gaussian_inplace",
    offsets={"gaussian_random_batch_size_like": Offsets.NEVER},
)
def gaussian_random_op(operator: Operator, scope: Scope) -> Value:
    return normal(scope, *_form(operator, scope)) * operator.attr("std") + operator.attr("mean")


@register_random("randint")
def randint_op(operator: Operator, scope: Scope) -> Value:
    (sizes, dtype), low, high = _form(operator, scope), operator.attr("low"), operator.attr("high")
    return scope.cast(uniform(scope, sizes, FLOAT64) * float(high - low), dtype) + low


@register_random("random")
def random_op(operator: Operator, scope: Scope) -> Value:
    x, low, high = scope.input(operator, "X"), operator.attr("from"), operator.attr("to")
    return scope.cast(scope.Floor(uniform(scope, scope.dims(x), FLOAT64) * float(high - low)) + low, x.dtype)


@register_random("randperm")
def randperm_op(operator: Operator, scope: Scope) -> Value:
    return scope.cast(top(scope, uniform(scope, [operator.attr("n")], FLOAT64), 0)[1], scope.dtype(operator))


@register_random("bernoulli")
def bernoulli_op(operator: Operator, scope: Scope) -> Value:
    chances = scope.input(operator, "X")
    return scope.cast(uniform(scope, scope.dims(chances), chances.dtype) < chances, chances.dtype)


@register_random("exponential")
def exponential_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    return scope.Log(1 - uniform(scope, scope.dims(x), x.dtype)) / -operator.attr("lambda")


def _choose(scope: Scope, weights: Value, count: Size) -> Value:
    """Places along the last axis, drawn with replacement: where a uniform number falls among the running sums."""
    sums = scope.unsqueeze(scope.CumSum(scope.cast(weights, FLOAT64), -1), [-2])
    drawn = uniform(scope, [*scope.dims(weights)[:-1], count, 1], FLOAT64) * scope.Gather(sums, [-1], axis=-1)
    return scope.reduce("ReduceSum", scope.cast(sums <= drawn, INT64), [-1])


@register_random("multinomial")
def multinomial_op(operator: Operator, scope: Scope) -> Value:
    weights, count = scope.input(operator, "X"), scope.size(operator, "num_samples")
    if operator.attr("replacement") or count == 1:
        return _choose(scope, weights, count)
    # A race: each place waits for an exponential time, at the rate of its weight.
    waits = -scope.Log(uniform(scope, scope.dims(weights), FLOAT64)) / scope.cast(weights, FLOAT64)
    return top(scope, waits, -1, count)[1]


@register_random("sampling_id")
def sampling_id_op(operator: Operator, scope: Scope) -> Value:
    return scope.squeeze(_choose(scope, scope.input(operator, "X"), 1), [1])


@register(
    "top_p_sampling", ignores={"seed", "ToppSeed"}, limits=f"no threshold; {BY_FORMULA}", needs={"x": Tensors(rank=2)}
)
def top_p_sampling_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    """Draw one of the likeliest places, whose chances add up to `ps`. The mode says how the last of them counts."""
    x, bounds = scope.inputs(operator, "x", "ps")
    chances, places = top(scope, x, -1, largest=True)
    weights = scope.cast(chances, FLOAT64)
    room = scope.cast(scope.reshape(bounds, [-1, 1]), FLOAT64) - scope.CumSum(weights, 1, exclusive=1)
    # Files from before the mode existed truncate.
    is_truncated = operator.attr("mode") == "truncated" or "mode" not in operator.attrs
    weights = scope.minimum(weights, scope.maximum(room, 0)) if is_truncated else scope.Where(room > 0, weights, 0)
    chosen = _choose(scope, weights, 1) % scope.dim(x, 1)  # without any weight, it gives one past the last
    count = operator.attr("k")
    return {
        "out": scope.GatherElements(chances, chosen, axis=1),
        "ids": scope.GatherElements(places, chosen, axis=1),
        "TopkScores": scope.slice(chances, [1], [0], [count]),
        "TopkIds": scope.slice(places, [1], [0], [count]),
    }
