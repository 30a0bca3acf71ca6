"""Losses. Models that score their input, such as language models and anomaly detectors, keep them."""

from __future__ import annotations

import numpy as np

from fluid import releases
from fluid_onnx.makers.common import as_scalar_of_release
from fluid_onnx.makers.nn.activations import log_softmax, softmax, softplus
from fluid_onnx.ops import Offsets, Operator, Scope, UnsupportedError, Value, register

BCE_LOG_FLOOR = -100.0


def _cross_entropy(operator: Operator, scope: Scope, logs: Value, label: Value, axis: int) -> Value:
    ignored = operator.attr("ignore_index")
    if operator.attr("soft_label", False):
        return -scope.reduce("ReduceSum", logs * label, [axis], True)
    label = scope.cast(label if label.rank == logs.rank else scope.unsqueeze(label, [axis]), np.int64)
    skip = scope.Equal(label, ignored)
    return scope.Where(skip, 0, -scope.GatherElements(logs, scope.Where(skip, 0, label), axis=axis))


def _finite_log(scope: Scope, probabilities: Value) -> Value:
    """Paddle takes the logarithm of 0 as -1e20."""
    return scope.clip(scope.Log(probabilities), -1e20)


@register("softmax_with_cross_entropy", ignores={"numeric_stable_mode"}, offsets=Offsets.ALWAYS)
def softmax_with_cross_entropy_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    (x, label), axis = scope.inputs(operator, "Logits", "Label"), operator.attr("axis")
    probabilities, logs = softmax(scope, x, axis), log_softmax(scope, x, axis)
    if not operator.attr("use_softmax", True):
        probabilities, logs = x, _finite_log(scope, x)
    return {"Softmax": probabilities, "Loss": _cross_entropy(operator, scope, logs, label, axis)}


@register(
    "cross_entropy",
    "cross_entropy2",
    offsets={"cross_entropy": Offsets.ALWAYS.of("Label"), "cross_entropy2": Offsets.ALWAYS},
)
def cross_entropy_op(operator: Operator, scope: Scope) -> Value:
    x, label = scope.inputs(operator, "X", "Label")
    return _cross_entropy(operator, scope, _finite_log(scope, x), label, -1)


@register("sigmoid_cross_entropy_with_logits", offsets=Offsets.ALWAYS)
def sigmoid_cross_entropy_with_logits_op(operator: Operator, scope: Scope) -> Value:
    (x, label), weights = scope.inputs(operator, "X", "Label"), scope.optional(operator, "pos_weight")
    if weights is None:
        loss = softplus(scope, x) - x * label
    elif not scope.follows(releases.POS_WEIGHT_REWORKED):
        loss = scope.Relu(x) - x * label + softplus(scope, -scope.Abs(x)) * weights
    else:
        loss = (1 - label) * x + weights * softplus(scope, -x)
    counted = ~scope.Equal(scope.cast(label, np.int64), operator.attr("ignore_index"))
    loss = scope.Where(counted, loss, 0)
    if not operator.attr("normalize"):
        return loss
    return loss / scope.maximum(scope.reduce("ReduceSum", scope.cast(counted, x.dtype)), 1e-5)


@register("bce_loss", offsets=Offsets.ALWAYS)
def bce_loss_op(operator: Operator, scope: Scope) -> Value:
    x, label = scope.inputs(operator, "X", "Label")
    log_yes, log_no = (scope.clip(scope.Log(chance), BCE_LOG_FLOOR) for chance in (x, 1 - x))
    return (label - 1) * log_no - label * log_yes


@register("log_loss", offsets=Offsets.ALWAYS)
def log_loss_op(operator: Operator, scope: Scope) -> Value:
    (x, label), epsilon = scope.inputs(operator, "Predicted", "Labels"), operator.attr("epsilon")
    return (label - 1) * scope.Log(1 - x + epsilon) - label * scope.Log(x + epsilon)


@register("kldiv_loss")
def kldiv_loss_op(operator: Operator, scope: Scope) -> Value:
    (x, target), reduction = scope.inputs(operator, "X", "Target"), operator.attr("reduction")
    if operator.attr("log_target", False):
        loss = scope.Exp(target) * (target - x)
    else:
        loss = scope.Where(target <= 0, 0, target * (scope.Log(target) - x))
    if reduction == "none":
        return loss
    total = scope.reduce("ReduceSum", loss)
    if reduction in ("mean", "batchmean"):
        total /= scope.scalar(scope.numel(x) if reduction == "mean" else scope.dim(x, 0), x.dtype)
    return as_scalar_of_release(operator, scope, total, "Loss")


@register("nll_loss")
def nll_loss_op(operator: Operator, scope: Scope) -> Value:
    (logs, label), weights = scope.inputs(operator, "X", "Label"), scope.optional(operator, "Weight")
    counted, reduction = ~scope.Equal(label, operator.attr("ignore_index")), operator.attr("reduction")
    shares = scope.cast(counted, logs.dtype)
    shares = shares if weights is None else shares * scope.Gather(weights, scope.Where(counted, label, 0))
    loss = scope.squeeze(_cross_entropy(operator, scope, logs, label, 1), [1]) * shares
    if reduction == "none":
        return loss
    total, weight = scope.reduce("ReduceSum", loss), scope.reduce("ReduceSum", shares)
    total = total / scope.Where(scope.Equal(weight, 0), 1, weight) if reduction == "mean" else total
    return as_scalar_of_release(operator, scope, total)


def _huber(scope: Scope, difference: Value, delta: float) -> Value:
    size = scope.Abs(difference)
    return scope.Where(size > delta, (size - 0.5 * delta) * delta, size * size * 0.5)


@register("huber_loss", offsets=Offsets.ALWAYS)
def huber_loss_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, y = scope.inputs(operator, "X", "Y")
    return {"Out": _huber(scope, y - x, operator.attr("delta")), "Residual": y - x}


@register("smooth_l1_loss", offsets=Offsets.NEVER)
def smooth_l1_loss_op(operator: Operator, scope: Scope) -> Value:
    (x, y), sigma = scope.inputs(operator, "X", "Y"), operator.attr("sigma")
    if sigma == 0:
        raise UnsupportedError("its sigma is 0")
    delta = sigma**-2
    inside, outside = scope.optional(operator, "InsideWeight"), scope.optional(operator, "OutsideWeight")
    if inside is None or outside is None:  # Paddle uses the weights only as a pair
        inside = outside = scope.constant(1, x.dtype)
    return scope.reduce("ReduceSum", scope.Flatten(_huber(scope, (x - y) * inside, delta) / delta * outside), [1], True)


@register("label_smooth")
def label_smooth_op(operator: Operator, scope: Scope) -> Value:
    x, prior, epsilon = scope.input(operator, "X"), scope.optional(operator, "PriorDist"), operator.attr("epsilon")
    prior = 1 / scope.scalar(scope.dim(x, -1), x.dtype) if prior is None else scope.reshape(prior, [-1])
    return x * (1 - epsilon) + prior * epsilon
