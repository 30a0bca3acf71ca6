import numpy as np
import paddle
import paddle.nn.functional as F

from tests.harness import case, floats, given, ints, parameter, raw_op, weight


@case(ids=ints((2, 3), (6, 4), high=5))
def embedding(ids):
    zero_row = parameter(np.arange(15).reshape(5, 3) * (np.arange(5) != 1)[:, None], "float32")
    return [
        F.embedding(ids, weight(5, 3)),
        F.embedding(ids, weight(5, 3), padding_idx=0),
        F.embedding(ids.astype("int32"), weight(5, 3), padding_idx=-1, sparse=True),
        F.embedding(ids, zero_row, padding_idx=1),
    ]


@case(ids=ints((2, 3), high=5), x=floats((2, 3), (1, 2), 4), only="3")
def newer(ids, x):
    return [
        paddle._C_ops.embedding_with_scaled_gradient(ids, weight(5, 3), 2),
        paddle._C_ops.linear_v2(x, weight(4, 3), weight(3), False),
    ]


@case(x=floats((2, 3), 4), y=floats((2, 3), 5))
def products(x, y):
    return F.bilinear(x, y, weight(3, 4, 5), weight(1, 3)), F.bilinear(x, y, weight(2, 4, 5)), F.linear(x, weight(4, 2))


@case(x=floats((2, 3), 4, 3), only="2.6")
def fused_fc(x):
    def fc(width, **attrs):
        return raw_op("fc", {"Input": x, "W": weight(width, 5), "Bias": weight(5)}, attrs, {"Out": "float32"})

    return fc(12), fc(3, in_num_col_dims=2, activation_type="relu")


@case(x=floats((3, 2), (2, 4), 5), label=ints((3, 2), (2, 4), high=5), soft=floats((3, 2), (2, 4), 5, low=0, high=1))
def cross_entropy(x, label, soft):
    return [
        F.cross_entropy(x, label, ignore_index=2),
        F.cross_entropy(x, soft, soft_label=True, reduction="none"),
        F.cross_entropy(soft, label, use_softmax=False, reduction="none"),
        *F.softmax_with_cross_entropy(x * 60, label.unsqueeze(-1), return_softmax=True),
        F.softmax_with_cross_entropy(x, soft, soft_label=True, axis=1),
    ]


@case(x=floats((3, 2), 5, 2, 3), soft=floats((3, 2), 5, 2, 3, low=-0.2, high=1))
def divergences(x, soft):
    return [
        *(F.kl_div(x, soft, reduction) for reduction in ("none", "mean", "batchmean")),
        F.label_smooth(soft, epsilon=0.2),
    ]


@case(x=floats((3, 2), 5), label=ints((3, 2), high=5))
def likelihoods(x, label):
    return [F.nll_loss(x, label, weight(5, low=0.5), 1, reduction) for reduction in ("none", "sum", "mean")]


@case(
    x=floats((3, 2), 1, low=-4, high=4),
    chance=floats((3, 2), 1, low=0, high=1),
    label=given([[1.0], [0], [0]], [[0], [1.0]]),
)
def binary_and_regression_losses(x, chance, label):
    return [
        F.binary_cross_entropy(chance, label, reduction="none"),
        F.binary_cross_entropy_with_logits(x, label, reduction="none"),
        F.binary_cross_entropy_with_logits(x, label, reduction="none", pos_weight=weight(1, low=2, high=3)),
        F.log_loss(chance, label),
        F.smooth_l1_loss(x, chance, "none", delta=1.5),
    ]


@case(x=floats((2, 3), 4, low=-6, high=6), label=floats((2, 3), 4, low=0, high=1))
def weighted_soft_labels(x, label):
    return F.binary_cross_entropy_with_logits(x, label, reduction="none", pos_weight=weight(4, low=0.2, high=5))


@case(
    logits=floats((7, 5), 4, 5),
    labels=given([[1, 1, 2], [3, 4, -1], [2, 2, 2], [0, 0, 0]], dtype="int32"),
    steps=given([7, 4, 5, 3], [5, 2, 4, 1]),
    lengths=given([3, 2, 3, 0]),
)
def connectionist_loss(logits, labels, steps, lengths):
    return F.ctc_loss(logits, labels, steps, lengths, reduction="none")


@case(
    x=floats(3, 4),
    label=given([[0], [4], [2]]),
    path=given([[0, 1, -1], [2, 3, 4], [4, -1, -1]]),
    code=ints(3, 3, high=2),
)
def hierarchical_loss(x, label, path, code):
    return [
        F.hsigmoid_loss(x, label, 5, weight(4, 4), weight(4, 1)),
        F.hsigmoid_loss(x, label, 8, weight(7, 4)),
        F.hsigmoid_loss(x, label, 5, weight(5, 4), weight(5, 1), path, code),
    ]
