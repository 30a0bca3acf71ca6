"""Normalisation, embeddings, attention and matrix products."""

from tests.sweep import ALL, FLOATS, INTEGERS, PaddleBug, call, each, index, mask, tensor
from tests.sweep.tables._bugs import NAN_IN_MAXIMUM

MATRIX, BATCH, IMAGE = tensor("n", "m"), tensor("b", "n", "m"), tensor("n", 4, "h", 4)
FINITE = tensor("n", "m", plain=True)
CHANNELS, VARIANCES = tensor(4, plain=True), tensor(4, low=0.1, plain=True)
LAYOUTS = each("NCHW", "NHWC")
EITHER = each(False, True)
HEADS = tensor("b", "n", 2, 4, plain=True)

PRODUCT_IN_FLOATS = PaddleBug("a matrix product of integers goes through floats", lambda run: run.values == "limits")

CALLS = [
    call("F.batch_norm", IMAGE, CHANNELS, VARIANCES, each(None, CHANNELS), CHANNELS, data_format=LAYOUTS),
    call("F.batch_norm", each(tensor("n", 4), tensor("n", 4, "w")), CHANNELS, VARIANCES, epsilon=0.5, dtypes=FLOATS),
    call("F.batch_norm", IMAGE, CHANNELS, VARIANCES, training=True, check={"warns": "training mode"}, dtypes=FLOATS),
    call("F.layer_norm", IMAGE, 4, each(None, CHANNELS), each(None, CHANNELS), dtypes=FLOATS),
    call("F.layer_norm", tensor("n", 2, 3), [2, 3], each(None, tensor(6, plain=True)), epsilon=0.0009, dtypes=FLOATS),
    call("F.instance_norm", each(IMAGE, tensor("n", 4, "w"), tensor("n", 4)), eps=0.01, dtypes=FLOATS),
    call("F.instance_norm", IMAGE, weight=CHANNELS, bias=CHANNELS, dtypes=FLOATS),
    call(
        "F.group_norm",
        tensor("n", 4, "h", 4),
        each(1, 2, 4),
        0.01,
        each(None, CHANNELS),
        CHANNELS,
        LAYOUTS,
        dtypes=FLOATS,
    ),
    call("F.local_response_norm", IMAGE, each(1, 2, 5), alpha=0.5, data_format=LAYOUTS, dtypes=FLOATS),
    call(
        "F.normalize", MATRIX, p=each(2, 1, 0.5, float("inf")), axis=each(0, -1), dtypes=FLOATS, bugs=[NAN_IN_MAXIMUM]
    ),
    call("F.cosine_similarity", MATRIX, each(MATRIX, tensor(1, "m")), axis=each(0, 1), dtypes=FLOATS),
    call(
        "F.pairwise_distance",
        MATRIX,
        FINITE,
        p=each(2.0, 1.0, 0.0, float("inf")),
        keepdim=EITHER,
        dtypes=FLOATS,
        bugs=[NAN_IN_MAXIMUM],
    ),
    call("F.linear", each(tensor(4), tensor("n", 4), IMAGE), tensor(4, 2), each(None, tensor(2)), dtypes=FLOATS),
    call("F.bilinear", tensor("n", 2), tensor("n", 3), tensor(4, 2, 3), each(None, tensor(1, 4)), dtypes=FLOATS),
    call("F.embedding", each(index("n", "m", high=5), index(high=5)), tensor(5, 3), padding_idx=each(None, 0, -1)),
    call("F.embedding", index("n", high=5, dtype="int32"), tensor(5, 3), scale_grad_by_freq=True, dtypes=FLOATS),
    call("F.one_hot", tensor("n", "m", low=0, high=4, plain=True), each(4, 7, -1), dtypes=INTEGERS),
    call("F.label_smooth", tensor("n", 4), each(None, tensor(1, 4)), epsilon=each(0.1, 1.0), dtypes=FLOATS),
    call("F.sequence_mask", tensor("n", "m", low=0, plain=True), each(None, 3), dtype=each("int64", "bool", "float32")),
    call("F.gather_tree", tensor("t", "n", 3), tensor("t", "n", 3, low=0, high=3, plain=True), dtypes=INTEGERS),
    call(
        "F.scaled_dot_product_attention",
        HEADS,
        HEADS,
        HEADS,
        each(None, tensor("b", 1, "n", "n", plain=True), mask("b", 2, "n", "n")),
        training=False,
        dtypes=FLOATS,
    ),
    call("F.scaled_dot_product_attention", HEADS, HEADS, HEADS, is_causal=True, scale=each(None, 0.3), dtypes=FLOATS),
    call(
        "matmul",
        each(tensor("m"), MATRIX, BATCH),
        each(tensor("m"), tensor("m", "k"), tensor(1, "m", 2)),
        dtypes=ALL,
        bugs=[PRODUCT_IN_FLOATS],
    ),
    call(
        "matmul",
        each(tensor("m"), tensor("m", "n")),
        each(tensor("m"), tensor("b", "k", "m")),
        True,
        True,
        bugs=[PRODUCT_IN_FLOATS],
    ),
    call("linalg.matmul", MATRIX, tensor("m", "k"), dtypes=FLOATS),
    call(
        "linalg.multi_dot",
        each([FINITE, tensor("m", 2, plain=True), tensor(2, plain=True)], [tensor("m"), tensor("m")]),
        dtypes=FLOATS,
    ),
    call("linalg.multi_dot", [tensor(4, 2), tensor(2, 3), tensor(3)], dtypes=FLOATS),
    call("linalg.multi_dot", [tensor(3), tensor(3, 4), tensor(4, 2), tensor(2, 5)], dtypes=FLOATS),
    call("mm", MATRIX, tensor("m", "k")),
    call("bmm", BATCH, tensor("b", "m", "k")),
    call("mv", MATRIX, tensor("m")),
    call("dot", tensor("n"), tensor("n"), dtypes=ALL),
    call("dot vecdot linalg.vecdot", MATRIX, MATRIX),
    call("inner", each(tensor(), tensor("m"), BATCH), each(tensor("m"), tensor("k", "m"))),
    call("outer", each(tensor("n"), MATRIX), tensor("k")),
    call("kron", each(tensor(), tensor("n"), MATRIX), tensor("k", 2)),
    call("addmm", each(tensor("n", "k"), tensor(1)), MATRIX, tensor("m", "k"), each(1.0, 0.0), each(2.0, 0.0)),
    call("baddbmm", tensor("b", "n", 2), BATCH, tensor("b", "m", 2), each(0.5, 0.0), each(1.0, 0.0), dtypes=FLOATS),
    call("tensordot", tensor(2, "n", "m"), tensor("n", "m", 2), each(0, 2, [[1], [0]]), dtypes=FLOATS),
]

EXCLUDED = {
    "no CPU kernel": """
        F.class_center_sample F.flash_attention_v3_varlen F.flash_attn_qkvpacked F.flash_attn_varlen_qkvpacked
        F.flashmask_attention F.margin_cross_entropy F.moe_permute F.moe_unpermute F.rms_norm F.sparse_attention
    """,
}
