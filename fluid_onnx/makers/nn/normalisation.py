"""Normalisation layers."""

from __future__ import annotations

from collections.abc import Sequence

from fluid_onnx.graph.opsets import normal_axis
from fluid_onnx.makers.common import in_channels_first, is_channels_last, per_channel
from fluid_onnx.makers.guarantees import may_be_empty
from fluid_onnx.ops import Operator, Scope, UnsupportedError, Value, register
from fluid_onnx.variables.needs import CHANNELS, POSITIVE


def _standardise(scope: Scope, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    centred = x - scope.reduce("ReduceMean", x, axes, True)
    return centred / scope.Sqrt(scope.reduce("ReduceMean", centred * centred, axes, True) + epsilon)


def _scale_and_bias(operator: Operator, scope: Scope, x: Value, axis: int = 1) -> tuple[Value, Value]:
    """One of each for every channel, with neutral values where the layer has none."""
    scale, bias = (
        scope.full([scope.dim(x, axis)], neutral, x.dtype) if given is None else scope.cast(given, x.dtype)
        for given, neutral in ((scope.optional(operator, "Scale"), 1), (scope.optional(operator, "Bias"), 0))
    )
    return scale, bias


def _affine(operator: Operator, scope: Scope, x: Value, axis: int = 1) -> Value:
    scale, bias = (per_channel(scope, values, x.rank, axis) for values in _scale_and_bias(operator, scope, x, axis))
    return x * scale + bias


@register("batch_norm", "sync_batch_norm", ignores={"momentum", "MomentumTensor"})
def batch_norm_op(operator: Operator, scope: Scope) -> Value:
    x, mean, variance = scope.inputs(operator, "X", "Mean", "Variance")
    epsilon, trainable = operator.attr("epsilon"), operator.attr("trainable_statistics")
    uses_saved_statistics = operator.attr("use_global_stats") or (operator.attr("is_test") and not trainable)

    def normalise(x: Value) -> Value:
        if not uses_saved_statistics:
            scope.warn("A batch norm was saved in training mode: it normalises by each batch, in ONNX as in Paddle.")
            return _affine(operator, scope, _standardise(scope, x, [0, *range(2, x.rank)], epsilon))
        statistics = (scope.cast(values, x.dtype) for values in (mean, variance))
        return scope.BatchNormalization(x, *_scale_and_bias(operator, scope, x), *statistics, epsilon=epsilon)

    return in_channels_first(scope, x, operator.attr("data_layout"), normalise)


@register("affine_channel")
def affine_channel_op(operator: Operator, scope: Scope) -> Value:
    # Fluid takes any layout but NCHW, its own default "AnyLayout" too, as channels last.
    return _affine(operator, scope, scope.input(operator, "X"), 1 if operator.attr("data_layout") == "NCHW" else -1)


@register("layer_norm")
def layer_norm_op(operator: Operator, scope: Scope) -> Value:
    x = scope.input(operator, "X")
    axis = normal_axis(operator.attr("begin_norm_axis"), x.rank)
    sizes = scope.dims(x)[axis:] if axis < x.rank - 1 else [-1]
    scale, bias = (
        None if values is None else scope.cast(scope.reshape(values, sizes), x.dtype)
        for values in (scope.optional(operator, "Scale"), scope.optional(operator, "Bias"))
    )
    return scope.layer_norm(x, axis, scale, bias, operator.attr("epsilon"))


@register("instance_norm")
def instance_norm_op(operator: Operator, scope: Scope) -> Value:
    x, epsilon = scope.input(operator, "X"), operator.attr("epsilon")
    if x.rank < 3 or x.dtype.itemsize > 4:
        return _affine(operator, scope, _standardise(scope, x, range(2, x.rank), epsilon))
    return scope.InstanceNormalization(x, *_scale_and_bias(operator, scope, x), epsilon=epsilon)


def _in_groups(scope: Scope, x: Value, groups: int) -> Value:
    """As [N, groups, rest]. Images without pixels, which crash onnxruntime, become an empty batch."""
    batch, *rest = scope.dims(x)
    if not any(may_be_empty(scope, x, axis) for axis in range(2, x.rank)):
        return scope.reshape(x, [batch, groups, -1])
    size = scope.product(rest) // groups
    return scope.Reshape(x, scope.vector([-1, groups, scope.maximum(size, 1)]))


@register("group_norm", needs={"X": CHANNELS, "groups": POSITIVE})
def group_norm_op(operator: Operator, scope: Scope) -> Value:
    groups, epsilon = operator.attr("groups"), operator.attr("epsilon")

    def normalise(x: Value) -> Value:
        grouped = _in_groups(scope, x, groups)
        if x.dtype.itemsize > 4:
            grouped = _standardise(scope, grouped, [2], epsilon)
        else:
            grouped = scope.InstanceNormalization(grouped, [1] * groups, [0] * groups, epsilon=epsilon)
        return _affine(operator, scope, scope.reshape(grouped, scope.dims(x)))

    return in_channels_first(scope, scope.input(operator, "X"), operator.attr("data_layout"), normalise)


@register("lrn", limits="an odd window, and alpha and beta above 0")
def lrn_op(operator: Operator, scope: Scope) -> Value:
    size, bias, alpha, beta = (operator.attr(name) for name in ("n", "k", "alpha", "beta"))
    if not (size > 0 and size % 2 and alpha > 0 and beta > 0):
        raise UnsupportedError(f"n={size} must be odd, and alpha={alpha:g} and beta={beta:g} above 0")
    layout = "NHWC" if is_channels_last(operator.attr("data_format")) else "NCHW"
    # ONNX divides alpha by the window's size; Paddle does not.
    attrs = {"size": size, "bias": bias, "alpha": alpha * size, "beta": beta}
    return in_channels_first(scope, scope.input(operator, "X"), layout, lambda x: scope.LRN(x, **attrs))


@register("data_norm", ignores={"epsilon", "summary_decay_rate", "sync_stats", "data_layout"})
def data_norm_op(operator: Operator, scope: Scope) -> Value:
    x, count, total, squares = scope.inputs(operator, "X", "BatchSize", "BatchSum", "BatchSquareSum")
    result = (x - total / count) * scope.Sqrt(count / squares)
    scale, bias = scope.optional(operator, "scale_w"), scope.optional(operator, "bias")
    if operator.attr("enable_scale_and_shift", False):
        if scale is None or bias is None:
            raise UnsupportedError("it has no scale and shift to apply")
        result = result * scale + bias
    if (width := operator.attr("slot_dim")) <= 0:
        return result
    # A slot whose first value, its count of showings, is 0 is left at 0.
    showings = scope.Gather(x, scope.range(0, scope.dim(x, 1)) // width * width, axis=1)
    return scope.Where(scope.Abs(showings) < 1e-7, 0, result)


@register("spectral_norm")
def spectral_norm_op(operator: Operator, scope: Scope) -> Value:
    weight, u, v = scope.inputs(operator, "Weight", "U", "V")
    matrix, epsilon = scope.Flatten(scope.move_axis(weight, operator.attr("dim"), 0)), operator.attr("eps")

    def unit(vector: Value) -> Value:
        return vector / (scope.reduce("ReduceL2", vector) + epsilon)

    u, v = scope.reshape(u, [-1]), scope.reshape(v, [-1])
    for _ in range(operator.attr("power_iters")):
        v = unit(scope.MatMul(u, matrix))
        u = unit(scope.MatMul(matrix, v))
    return weight / scope.MatMul(u, scope.MatMul(matrix, v))
