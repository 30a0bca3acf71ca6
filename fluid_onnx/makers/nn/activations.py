"""Activation functions."""

from __future__ import annotations

import math
from collections.abc import Callable

from fluid import releases
from fluid_onnx.graph.element_types import FLOAT16, FLOAT64, is_float
from fluid_onnx.graph.opsets import normal_axis
from fluid_onnx.graph.quirks import Quirk
from fluid_onnx.graph.simplify import RESHAPES
from fluid_onnx.makers.common import is_channels_last, per_channel, register_each
from fluid_onnx.ops import Maker, Offsets, Operator, Scope, UnsupportedError, Value, register
from fluid_onnx.variables.needs import POSITIVE

LOGIT_RANGE = 64  # Paddle raises any logit that is further than this below the largest
FLOOR = math.exp(-LOGIT_RANGE)  # as a share of the largest probability
SOFTPLUS_IS_LINEAR = 17  # from here on, softplus(x) rounds to x in float32
NAN_SEARCH_DEPTH = 4  # nodes


def relu(scope: Scope, x: Value) -> Value:
    if not is_float(x.dtype):
        return scope.maximum(x, 0)
    # Paddle gives 0 for NaN, and ONNX's Relu gives NaN.
    return scope.Where(x > 0, x, 0) if _may_turn_nan(x) else scope.Relu(x)


def _may_turn_nan(x: Value, depth: int = NAN_SEARCH_DEPTH) -> bool:
    """Whether the last few steps to `x` can make NaN of finite numbers."""
    if x.made_by("Acos", "Acosh", "Asin", "Atanh", "Log", "Pow", "Sqrt"):
        return True
    if (quotient := x.made_by("Div")) and not _is_kept_from_zero(quotient.input(1)):
        return True
    step = x.made_by("Add", "Cast", "Div", "Mul", "Neg", "Sub", "Transpose", *RESHAPES)
    if step is None or depth == 0:
        return False
    sources = step.inputs[:1] if step.op_type == "Div" else step.inputs
    return any(_may_turn_nan(source, depth - 1) for source in sources if source is not None)


def _is_kept_from_zero(divisor: Value) -> bool:
    """Whether it is a constant, or has an epsilon as in a normalisation."""
    root = divisor.made_by("Sqrt")
    guard = (root.input(0) if root else divisor).made_by("Add", "Clip", "Max")
    return divisor.is_const or (
        guard is not None and any(value is not None and value.is_const for value in guard.inputs)
    )


PLAIN: dict[str, Callable[[Scope, Value], Value]] = {
    "relu": relu,
    "sigmoid": lambda scope, x: scope.Sigmoid(x),
    "tanh": lambda scope, x: scope.Tanh(x),
    "silu": lambda scope, x: x * scope.Sigmoid(x),
    "softsign": lambda scope, x: scope.Softsign(x) if x.dtype.itemsize <= 4 else x / (scope.Abs(x) + 1),
    "logsigmoid": lambda scope, x: -softplus(scope, -x),
    "tanh_shrink": lambda scope, x: x - scope.Tanh(x),
}


def _plain(formula: Callable[[Scope, Value], Value]) -> Maker:
    return lambda operator, scope: formula(scope, scope.input(operator, "X"))


register_each(PLAIN, _plain)


def softplus(scope: Scope, x: Value, threshold: float = SOFTPLUS_IS_LINEAR) -> Value:
    if x.dtype.itemsize > 4:
        return scope.Where(x > threshold, x, scope.Relu(x) + scope.Log(scope.Exp(-scope.Abs(x)) + 1))
    return scope.Softplus(x) if threshold >= SOFTPLUS_IS_LINEAR else scope.Where(x > threshold, x, scope.Softplus(x))


def _constants(operator: Operator, scope: Scope, **usual: float) -> list[float]:
    saved = [operator.attr(name, value) for name, value in usual.items()]
    fixed = list(usual.values())
    return fixed if saved == fixed or scope.follows(releases.ACTIVATION_CONSTANTS_FIXED) else saved


@register("relu6")
def relu6_op(operator: Operator, scope: Scope) -> Value:
    return scope.clip(scope.input(operator, "X"), 0, *_constants(operator, scope, threshold=6.0))


@register("brelu")
def brelu_op(operator: Operator, scope: Scope) -> Value:
    return scope.clip(scope.input(operator, "X"), operator.attr("t_min"), operator.attr("t_max"))


def _leaky(scope: Scope, x: Value, slope: float) -> Value:
    return scope.LeakyRelu(x, alpha=slope) if x.dtype.itemsize <= 4 else scope.Where(x < 0, x * slope, x)


@register("leaky_relu")
def leaky_relu_op(operator: Operator, scope: Scope) -> Value:
    x, slope = scope.input(operator, "X"), operator.attr("alpha")
    if slope > 1 and not scope.follows(releases.LEAKY_RELU_BY_SIGN):
        return scope.Max(x, x * slope)
    return _leaky(scope, x, slope)


@register("rrelu", limits="in evaluation mode")
def rrelu_op(operator: Operator, scope: Scope) -> Value:
    if not operator.attr("is_test"):
        raise UnsupportedError("it draws random slopes, as in training. Call eval() on the layer before saving it")
    return _leaky(scope, scope.input(operator, "X"), (operator.attr("lower") + operator.attr("upper")) / 2)


@register("prelu", offsets=Offsets.ALWAYS)
def prelu_op(operator: Operator, scope: Scope) -> Value:
    x, slopes = scope.inputs(operator, "X", "Alpha")
    mode, layout = operator.attr("mode"), operator.attr("data_format", "NCHW")
    if slopes.size == 1:
        slopes = scope.reshape(slopes, [1] * min(x.rank, 1))
    elif mode == "channel":
        slopes = per_channel(scope, slopes, x.rank, -1 if is_channels_last(layout) else 1)
    else:
        slopes = scope.reshape(slopes, [-1, *scope.dims(x)[1:]])
    return scope.PRelu(x, slopes) if x.dtype.itemsize <= 4 else scope.Where(x < 0, x * slopes, x)


@register("elu")
def elu_op(operator: Operator, scope: Scope) -> Value:
    return scope.Elu(scope.input(operator, "X"), alpha=operator.attr("alpha"))


@register("celu")
def celu_op(operator: Operator, scope: Scope) -> Value:
    x, alpha = scope.input(operator, "X"), operator.attr("alpha")
    if alpha >= 1:  # so that x / alpha keeps its sign, and cannot overflow
        return scope.Elu(x / alpha) * alpha
    return scope.Where(x < 0, (scope.Exp(x / alpha) - 1) * alpha, x)


@register("selu")
def selu_op(operator: Operator, scope: Scope) -> Value:
    return scope.Selu(scope.input(operator, "X"), alpha=operator.attr("alpha"), gamma=operator.attr("scale"))


@register("gelu")
def gelu_op(operator: Operator, scope: Scope) -> Value:
    return scope.gelu(scope.input(operator, "X"), approximate=operator.attr("approximate"))


@register("hard_sigmoid")
def hard_sigmoid_op(operator: Operator, scope: Scope) -> Value:
    return scope.HardSigmoid(scope.input(operator, "X"), alpha=operator.attr("slope"), beta=operator.attr("offset"))


@register("hard_swish")
def hard_swish_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    threshold, scale, offset = _constants(operator, scope, threshold=6.0, scale=6.0, offset=3.0)
    if (threshold, scale, offset) == (6, 6, 3) and x.dtype.itemsize <= 4:
        return scope.hard_swish(x)
    return x * scope.clip(x + offset, 0, threshold) / scale


@register("swish")
def swish_op(operator: Operator, scope: Scope) -> Value:
    x, (beta,) = scope.input(operator, "X"), _constants(operator, scope, beta=1.0)
    return x * scope.Sigmoid(x * beta)


@register("swiglu")
def swiglu_op(operator: Operator, scope: Scope) -> Value:
    gate, y = scope.input(operator, "X"), scope.optional(operator, "Y")
    if y is None:
        gate, y = scope.split(gate, [scope.dim(gate, -1) // 2] * 2, -1)
    return gate * scope.Sigmoid(gate) * y


@register("mish")
def mish_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    return x * scope.Tanh(softplus(scope, x, operator.attr("threshold")))


@register("softplus")
def softplus_op(operator: Operator, scope: Scope) -> Value:
    x, beta, threshold = scope.input(operator, "X"), operator.attr("beta", 1.0), operator.attr("threshold", 20.0)
    if beta == 1:
        return softplus(scope, x, threshold)
    return scope.Where(x * beta > threshold, x, softplus(scope, x * beta) / beta)


@register("soft_relu")
def soft_relu_op(operator: Operator, scope: Scope) -> Value:
    limit = operator.attr("threshold")
    return softplus(scope, scope.clip(scope.input(operator, "X"), -limit, limit))


@register("stanh")
def stanh_op(operator: Operator, scope: Scope) -> Value:
    return scope.Tanh(scope.input(operator, "X") * operator.attr("scale_a")) * operator.attr("scale_b")


@register("softshrink")
def softshrink_op(operator: Operator, scope: Scope) -> Value:
    x, limit = scope.input(operator, "X"), operator.attr("lambda")
    return x - scope.clip(x, -limit, limit)


@register("hard_shrink")
def hard_shrink_op(operator: Operator, scope: Scope) -> Value:
    x, threshold = scope.input(operator, "X"), operator.attr("threshold")
    size = scope.Abs(x)
    is_shrunk = size < threshold if scope.follows(releases.SHRINK_KEEPS_THRESHOLD) else size <= threshold
    return scope.Where(is_shrunk, 0, x)


@register("thresholded_relu")
def thresholded_relu_op(operator: Operator, scope: Scope) -> Value:
    x, threshold, value = scope.input(operator, "X"), operator.attr("threshold"), operator.attr("value", 0.0)
    is_kept = scope.cast(x > threshold, x.dtype)
    kept = x * is_kept  # as in Paddle, NaN and -inf give NaN
    return kept + (1 - is_kept) * value if value else kept


@register("maxout", offsets=Offsets.NEVER, needs={"groups": POSITIVE})
def maxout_op(operator: Operator, scope: Scope) -> Value:
    x, groups = scope.input(operator, "X"), operator.attr("groups")
    axis, dims = normal_axis(operator.attr("axis"), x.rank), scope.dims(x)
    grouped = scope.reshape(x, [*dims[:axis], dims[axis] // groups, groups, *dims[axis + 1 :]])
    return scope.reduce("ReduceMax", grouped, [axis + 1])


def softmax(scope: Scope, x: Value, axis: int) -> Value:
    """With Paddle's floor under the results. A pass drops it again where nothing can tell."""
    if x.shape == ():
        return scope.constant(1, x.dtype)
    chances = scope.softmax(x, axis)
    if x.dtype == FLOAT16:  # the floor is too small for float16
        return chances
    return scope.Max(chances, _largest(scope, chances, axis) * FLOOR)


def _largest(scope: Scope, x: Value, axis: int) -> Value:
    if x.shape is None:  # `reduce` needs the rank
        if scope.opset >= 18:
            return scope.ReduceMax(x, [axis])
        return scope.ReduceMax(x, axes=[axis])
    return scope.reduce("ReduceMax", x, [axis], True)


@register("softmax", ignores={"data_format"})
def softmax_op(operator: Operator, scope: Scope) -> Value:
    return softmax(scope, scope.input(operator, "X"), operator.attr("axis"))


def log_softmax(scope: Scope, x: Value, axis: int) -> Value:
    if x.shape == ():
        return scope.constant(0, x.dtype)
    if x.dtype == FLOAT64 and x.shape is not None and scope.avoids(Quirk.LOG_SOFTMAX_HIDES_NAN):
        shifted = scope.Max(x - _largest(scope, x, axis), -LOGIT_RANGE)
        return shifted - scope.Log(scope.reduce("ReduceSum", scope.Exp(shifted), [axis], True))
    logs = scope.softmax(x, axis, "LogSoftmax")
    return scope.Max(logs, _largest(scope, logs, axis) - LOGIT_RANGE)


@register("log_softmax")
def log_softmax_op(operator: Operator, scope: Scope) -> Value:
    return log_softmax(scope, scope.input(operator, "X"), operator.attr("axis"))


def refuse_dropping(operator: Operator, rate: float | Value) -> None:
    if not operator.attr("is_test") and rate != 0:
        raise UnsupportedError("it drops values at random, as in training. Call eval() on the layer before saving it")


@register("dropout", "dropout_nd", ignores={"seed", "fix_seed", "Seed", "axis"}, limits="in evaluation mode")
def dropout_op(operator: Operator, scope: Scope) -> Value:
    x, rate = scope.input(operator, "X"), scope.number(operator, "dropout_prob")
    scales_in_training = operator.attr("dropout_implementation") == "upscale_in_train"
    refuse_dropping(operator, rate)
    return x if scales_in_training else x * scope.cast(1 - rate, x.dtype)
