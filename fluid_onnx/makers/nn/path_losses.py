"""Losses that follow paths: through the alignments of a transcript, or down a tree of classes."""

from __future__ import annotations

import numpy as np

from fluid_onnx.graph.control import Step
from fluid_onnx.graph.element_types import BOOL, INT64
from fluid_onnx.makers.nn.activations import softplus
from fluid_onnx.ops import Operator, Scope, UnsupportedError, Value, register
from fluid_onnx.variables.needs import MATRIX

IMPOSSIBLE = -1e30  # the logarithm of 0, but finite, so that differences of it are numbers
BRANCH_LOGIT_LIMIT = 40


@register(
    "warpctc",
    ignores={"norm_by_times"},  # only the gradient is normalised
    limits="padded input with lengths",
    needs={"Label": MATRIX},
)
def warpctc_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    """CTC. The states of an alignment are the labels, with a blank before, between and after them."""
    logits, labels = scope.inputs(operator, "Logits", "Label")
    given = [scope.optional(operator, slot) for slot in ("LogitsLength", "LabelLength")]
    if given[0] is None or given[1] is None:
        raise UnsupportedError("it takes sequences by their offsets. Pad them, and give their lengths")
    steps, lengths = (scope.reshape(scope.cast(each, INT64), [-1, 1]) for each in (given[0], given[1]))
    blank, (batch, longest) = operator.attr("blank"), scope.dims(labels)

    is_label = scope.range(0, longest) < lengths
    labels = scope.Where(is_label, scope.cast(labels, INT64), blank)
    is_repeat = scope.Equal(labels, _shifted(scope, labels, 1, -1)) & is_label
    states = _between_blanks(scope, labels, blank)
    may_skip = scope.cast(_between_blanks(scope, scope.cast(~is_repeat, INT64), 0), BOOL)  # the blank before it
    logs = scope.softmax(logits, -1, "LogSoftmax")

    def advance(step: Value, carried: list[Value]) -> Step:
        (stayed,) = carried
        moved = _shifted(scope, stayed, 1, IMPOSSIBLE)
        skipped = scope.Where(may_skip, _shifted(scope, stayed, 2, IMPOSSIBLE), IMPOSSIBLE)
        emitted = scope.GatherElements(scope.Gather(logs, step), states, axis=1)
        return Step([scope.Where(step < steps, _log_sum(scope, [stayed, moved, skipped]) + emitted, stayed)])

    start = scope.pad(scope.full([batch, 1], 0, logits.dtype), [0, 0], [0, longest * 2], IMPOSSIBLE)
    (reached,) = scope.loop(advance, [start], count=scope.dim(logits, 0))
    endings = [reached, _shifted(scope, reached, 1, IMPOSSIBLE)]  # on the last blank, or on the last label
    loss = -_log_sum(scope, [scope.GatherElements(ending, lengths * 2, axis=1) for ending in endings])
    needed = lengths + scope.reduce("ReduceSum", scope.cast(is_repeat, INT64), [1], True)
    return {"Loss": scope.Where(needed > steps, 0, loss)}  # Paddle gives 0 where the labels cannot fit


def _between_blanks(scope: Scope, labels: Value, blank: int) -> Value:
    batch, count = scope.dims(labels)
    pairs = scope.pad(scope.unsqueeze(labels, [2]), [0, 0, 1], [0, 0, 0], blank)
    return scope.pad(scope.reshape(pairs, [batch, count * 2]), [0, 0], [0, 1], blank)


def _shifted(scope: Scope, rows: Value, distance: int, filler: float) -> Value:
    padded = scope.pad(rows, [0, distance], [0, 0], filler)
    return scope.assume(scope.slice(padded, [1], [0], [-distance]), rows.dims)


def _log_sum(scope: Scope, logs: list[Value]) -> Value:
    largest = scope.Max(*logs)
    first, *rest = (scope.Exp(each - largest) for each in logs)
    return largest + scope.Log(sum(rest, first))


@register(
    "hierarchical_sigmoid",
    ignores={"is_sparse", "remote_prefetch", "trainer_id", "height_sections", "epmap", "table_names"},
)
def hierarchical_sigmoid_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    """The sum of a binary loss for each branch on the way to the label's leaf."""
    (x, weights), bias = scope.inputs(operator, "X", "W"), scope.optional(operator, "Bias")
    nodes, turns = _paths(operator, scope)
    is_on_path = scope.CumSum(scope.cast(nodes < 0, INT64), 1) < 1
    nodes = scope.Where(is_on_path, nodes, 0)
    logits = scope.reduce("ReduceSum", scope.Gather(weights, nodes) * scope.unsqueeze(x, [1]), [2])
    if bias is not None:
        logits += scope.Gather(scope.reshape(bias, [-1]), nodes)
    # Past the end of a path, Paddle counts a logit of 0.
    logits = scope.Where(is_on_path, scope.clip(logits, -BRANCH_LOGIT_LIMIT, BRANCH_LOGIT_LIMIT), 0)
    losses = softplus(scope, logits) - scope.Where(scope.cast(turns, BOOL), logits, 0)
    return {"Out": scope.reduce("ReduceSum", losses, [1], True)}


def _paths(operator: Operator, scope: Scope) -> tuple[Value, Value]:
    """For each row, the inner nodes on its path, which a negative one ends, and the turn that it takes at each."""
    labels, classes = scope.input(operator, "Label"), operator.attr("num_classes")
    table, code = scope.optional(operator, "PathTable"), scope.optional(operator, "PathCode")
    if table is not None and code is not None:
        return scope.cast(table, INT64), code
    # The default tree is a binary heap, in which the leaves come after the inner nodes.
    leaves = scope.reshape(scope.cast(labels, INT64), [-1, 1]) + classes
    ancestors = leaves // 2 ** np.arange((classes - 1).bit_length(), dtype=np.int64)
    return ancestors // 2 - 1, ancestors % 2
