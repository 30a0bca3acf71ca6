"""Losses."""

from functools import partial

import numpy as np

from tests import sweep
from tests.sweep import FLOATS, each, edges, exact, index, tensor
from tests.sweep.tables._bugs import MISHANDLES_INFINITY, RELU_HIDES_NAN

call = partial(sweep.call, dtypes=FLOATS)

MATRIX, SCORES = tensor("n", "m"), tensor("n", 4)
LOGITS = tensor("n", 4, low=-60, high=60)
CHANCES = tensor("n", 4, low=0, high=1, plain=True)
WEIGHTS = tensor(4, low=0, plain=True)
LABELS = index("n", high=4)
TRANSCRIPTS, STEPS = index("n", "k+1", low=1, high=4, dtype="int32"), index("n", low=1, high="t+2")
SIGNS = tensor("n", "m", plain=True, then=lambda values: np.where(values < 0, -1, 1))
REDUCTIONS = each("none", "mean", "sum")
EITHER = each(False, True)

CALLS = [
    call("F.l1_loss F.mse_loss", MATRIX, MATRIX, REDUCTIONS),
    call("F.square_error_cost", MATRIX, MATRIX),
    call("F.smooth_l1_loss", edges(), edges(), "none", delta=each(1.0, 0.5), is_huber=EITHER),
    call("F.binary_cross_entropy", CHANCES, CHANCES, each(None, WEIGHTS), REDUCTIONS),
    call("F.binary_cross_entropy", edges(low=0, high=1.1), edges(low=0, high=1.1), reduction="none"),
    call("F.binary_cross_entropy_with_logits", LOGITS, CHANCES, None, REDUCTIONS, each(None, WEIGHTS, CHANCES)),
    call("F.binary_cross_entropy_with_logits", edges(), edges(low=0, high=1.1), reduction="none"),
    call("F.cross_entropy", LOGITS, LABELS, each(None, WEIGHTS), ignore_index=each(-100, 1), reduction=REDUCTIONS),
    call("F.cross_entropy", LOGITS, CHANCES, each(None, WEIGHTS), soft_label=True, reduction=each("none", "mean")),
    call("F.cross_entropy", LOGITS, LABELS, label_smoothing=0.2, reduction="none"),
    call("F.cross_entropy", tensor("n", 4, "m"), index("n", "m", high=4, dtype="int32"), axis=1, reduction="none"),
    call("F.cross_entropy", CHANCES, LABELS, use_softmax=False, reduction="none"),
    call("F.cross_entropy", CHANCES, CHANCES, soft_label=True, use_softmax=False, reduction="none"),
    call(
        "F.softmax_with_cross_entropy", LOGITS, index("n", 1, high=4), numeric_stable_mode=EITHER, return_softmax=True
    ),
    call("F.nll_loss", SCORES, LABELS, each(None, WEIGHTS), reduction=REDUCTIONS),
    call("F.nll_loss", SCORES, LABELS, each(None, WEIGHTS), ignore_index=1, reduction="none"),
    # Where Paddle sums over the rows, it writes past the end of its result for each ignored one but the first.
    call("F.nll_loss", tensor(4, 4), exact([1, 3, 0, 3], "int64"), each(None, WEIGHTS), 1, each("mean", "sum")),
    call("F.nll_loss", tensor("n", 4, "m"), index("n", "m", high=4), reduction=REDUCTIONS),
    call("F.kl_div", MATRIX, MATRIX, each("none", "mean", "sum", "batchmean"), log_target=EITHER),
    call("F.log_loss", tensor("n", 1, low=0, high=1), tensor("n", 1, low=0, high=1), epsilon=each(1e-4, 0.0)),
    call("F.dice_loss", CHANCES, index("n", 1, high=4)),
    call("F.margin_ranking_loss", MATRIX, tensor("n", "m", plain=True), SIGNS, each(0.0, 0.5), bugs=[RELU_HIDES_NAN]),
    call("F.hinge_embedding_loss", MATRIX, SIGNS, reduction=REDUCTIONS, bugs=[RELU_HIDES_NAN]),
    call("F.soft_margin_loss", MATRIX, SIGNS, reduction=REDUCTIONS),
    call("F.multi_label_soft_margin_loss", SCORES, CHANCES, each(None, WEIGHTS), "none", bugs=[MISHANDLES_INFINITY]),
    call("F.multi_margin_loss", SCORES, LABELS, p=each(1, 2), weight=each(None, WEIGHTS), reduction="none"),
    call("F.multi_label_margin_loss", SCORES, index("n", 4, low=-1, high=4), reduction="none"),
    call("F.poisson_nll_loss", CHANCES, tensor("n", 4, low=0), log_input=EITHER, full=EITHER, reduction="none"),
    call("F.gaussian_nll_loss", SCORES, SCORES, CHANCES, full=EITHER, reduction="none"),
    call("F.sigmoid_focal_loss", SCORES, CHANCES, gamma=each(2.0, 0.0), reduction=each("none", "sum")),
    call("F.npair_loss", tensor(3, 4), tensor(3, 4), tensor(3, low=0, plain=True, then=np.round)),
    call("F.cosine_embedding_loss", SCORES, SCORES, index("n", low=-1, high=2), margin=0.2, reduction="none"),
    call("F.triplet_margin_loss F.triplet_margin_with_distance_loss", SCORES, SCORES, SCORES, swap=EITHER),
    call(
        "F.hsigmoid_loss", tensor("n", 4, plain=True), LABELS, each(4, 5), tensor(4, 4, plain=True), each(None, WEIGHTS)
    ),
    call("F.ctc_loss", tensor("t+1", "n", 4, plain=True), TRANSCRIPTS, STEPS, index("n", high="k+2"), 0, "none"),
    call("F.rnnt_loss", tensor(1, 2, 3, 4), exact([[1, 2]], "int32"), exact([2], "int32"), exact([2], "int32")),
]

EXCLUDED = {"it branches in Python on the values of tensors, so it cannot be saved": "F.adaptive_log_softmax_with_loss"}
