"""What names alone do not tell about how a PIR operator is spelt in Fluid. Paddle's op_compat.yaml is the source."""

from __future__ import annotations

from typing import Any

# The Fluid operator, where Paddle's kernel names give none or the wrong one. None: it has no counterpart.
TYPES: dict[str, str | None] = {
    "add_n": "sum",
    "array_length": "lod_array_length",
    "array_read": "read_from_array",
    "array_to_tensor": "tensor_array_to_tensor",
    "array_write": "write_to_array",
    "assign_out": "assign",
    "deformable_conv": "deformable_conv",
    "fill": "fill_any",
    "flatten": "flatten_contiguous_range",
    "full_with_tensor": "fill_constant",
    "matrix_rank_tol": "matrix_rank",
    "repeat_interleave_with_tensor_index": "repeat_interleave",
    "reshape": "reshape2",
    "rms_norm": None,
    "set_value_with_tensor": "set_value",
    "split_with_num": "split",
    "tril": "tril_triu",
    "triu": "tril_triu",
}

IMPLIED: dict[str, dict[str, Any]] = {
    "tril": {"lower": True},
    "triu": {"lower": False},
    "unpool": {"unpooling_type": "max"},
}

# Whole numbers that PIR passes as floats.
COUNTS = {"num_rows", "num_columns"}

# In-place operators overwrite their first operand, unless they have several results or are listed here.
OVERWRITES: dict[str, int | None] = {
    "add_n_": None,
    "array_pop": 0,
    "assign_out_": 1,
    "cross_entropy_with_softmax_": 0,
    "dropout_": 0,
    "lu_": 0,
    "where_": 1,
}

# "pir=Fluid" for operands and attributes, then "->", then the same for results. "pir=" drops an operand.
_REDUCTION = "axis=dim"
_INTERPOLATION = "scale_tensor=Scale data_format=data_layout"
_REGIONS = "boxes=ROIs boxes_num=RoisNum"
RENAMES = {
    "accuracy": "x=Out",
    "affine_grid": "input=Theta",
    "all": _REDUCTION,
    "allclose": "x=Input y=Other",
    "amax": _REDUCTION,
    "amin": _REDUCTION,
    "anchor_generator": "-> variances_out=Variances",
    "any": _REDUCTION,
    "array_read": "array=X",
    "array_write": "array=",
    "assign_out": "output=",
    "assign_value": "output=",
    "atan2": "x=X1 y=X2",
    "auc": "x=Predict",
    "batch_norm": "data_format=data_layout -> out=Y",
    "bce_loss": "input=X",
    "bicubic_interp": _INTERPOLATION,
    "bilinear_interp": _INTERPOLATION,
    "c_embedding": "weight=W x=Ids",
    "cast": "dtype=out_dtype",
    "chunk_eval": "-> f1_score=F1-Score",
    "complex": "real=X imag=Y",
    "conv2d_transpose": "x=Input",
    "conv3d_transpose": "x=Input",
    "cross": "axis=dim",
    "cross_entropy_with_softmax": "input=Logits",
    "cudnn_lstm": "x=Input",
    "deformable_conv": "x=Input",
    "depthwise_conv2d_transpose": "x=Input",
    "dropout": "seed_tensor=Seed p=dropout_prob mode=dropout_implementation",
    "eig": "-> out_w=Eigenvalues out_v=Eigenvectors",
    "eigh": "-> out_w=Eigenvalues out_v=Eigenvectors",
    "embedding": "x=Ids weight=W",
    "exponential": "lam=lambda",
    "frobenius_norm": _REDUCTION,
    "full": "output=",
    "full_with_tensor": "value=ValueTensor",
    "group_norm": "data_format=data_layout",
    "histogram": "input=X",
    "hsigmoid_loss": "path=PathTable code=PathCode",
    "huber_loss": "input=X label=Y",
    "increment": "value=step",
    "index_select": "axis=dim",
    "isclose": "x=Input y=Other",
    "kldiv_loss": "label=Target",
    "label_smooth": "label=X",
    "layer_norm": "-> out=Y",
    "leaky_relu": "negative_slope=alpha",
    "linear_interp": _INTERPOLATION,
    "linspace": "number=Num",
    "log_loss": "input=Predicted label=Labels",
    "lu": "pivot=pivots",
    "lu_unpack": "y=Pivots",
    "matmul": "transpose_x=trans_x transpose_y=trans_y",
    "matrix_rank_tol": "atol_tensor=TolTensor",
    "max": _REDUCTION,
    "max_pool2d_with_index": "kernel_size=ksize",
    "max_pool3d_with_index": "kernel_size=ksize",
    "mean": _REDUCTION,
    "min": _REDUCTION,
    "mish": "lambda=threshold",
    "multiplex": "inputs=X index=Ids",
    "nanmedian": "-> medians=MedianIndex",
    "nearest_interp": _INTERPOLATION,
    "nll_loss": "input=X",
    "nms": "threshold=iou_threshold",
    "one_hot": "num_classes=depth",
    "pad3d": "pad_value=value",
    "pool2d": "kernel_size=ksize",
    "pool3d": "kernel_size=ksize",
    "pow": "y=factor",
    "prior_box": "-> out=Boxes var=Variances",
    "prod": _REDUCTION,
    "psroi_pool": _REGIONS,
    "put_along_axis": "arr=Input indices=Index values=Value",
    "range_v2": "start=Start end=End step=Step",
    "repeat_interleave": "axis=dim",
    "repeat_interleave_with_tensor_index": "repeats=RepeatsTensor axis=dim",
    "rnn": "x=Input dropout_state_in= -> dropout_state_out=DropoutState",
    "roi_align": _REGIONS,
    "roi_pool": _REGIONS,
    "scatter": "index=Ids",
    "set_value": "x=Input",
    "set_value_with_tensor": "x=Input values=ValueTensor",
    "softshrink": "threshold=lambda",
    "squeeze": "axis=axes",
    "strided_slice": "x=Input",
    "sum": "axis=dim dtype=out_dtype",
    "sync_batch_norm": "data_format=data_layout -> out=Y",
    "take_along_axis": "arr=Input indices=Index",
    "tdm_sampler": "layer_offset=layer_offset_lod",
    "transpose": "perm=axis",
    "trilinear_interp": _INTERPOLATION,
    "unique": "-> inverse=Index",
    "unpool": "padding=paddings",
    "unsqueeze": "axis=axes",
    "viterbi_decode": "potentials=Input transition_params=Transition lengths=Length",
    "warpctc": "labels_length=LabelLength",
}

# Attributes that only the releases between 1.8 and 2.6 wrote, with the values that mean "not in use".
_NOT_FUSED: dict[str, Any] = {
    f"fused_{step}_{slot}": [] for step in ("reshape", "transpose") for slot in ("X", "Y", "Out")
}
RETIRED_DEFAULTS: dict[str, dict[str, Any]] = {"matmul": _NOT_FUSED, "matmul_v2": _NOT_FUSED}

# The operators whose gradients have signatures, by the highest order that Paddle can save.
GRADIENTS = {
    1: """concat cosh elementwise_pow exp expand flatten gelu mean reciprocal selu silu sinh slice squeeze stack
        sum swish transpose unsqueeze""",
    2: "abs divide elu leaky_relu log relu reshape rsqrt softplus sqrt square subtract",
    3: "add cos matmul multiply pow sigmoid sin tanh",
}
# PIR's names for the slots of first and second gradients.
GRADIENT_SLOTS = {
    **{"x": "X", "y": "Y", "input": "Input", "out": "Out"},
    **{"x_grad": "X@GRAD", "y_grad": "Y@GRAD", "input_grad": "Input@GRAD", "out_grad": "Out@GRAD"},
    **{"grad_out": "DOut", "grad_x": "DX", "grad_x_grad": "DDX", "grad_y_grad": "DDY", "grad_out_grad": "DDOut"},
}
# Third gradients share no such names, but do share the order of their slots. By the number of operands:
THIRD_GRADIENT_SLOTS = {
    3: "DDX DDY D_DDOut -> D_DDX D_DDY",
    5: "{kept} DOut DDX D_DX D_DDOut -> {kept}@GRAD D_DOut D_DDX",
    8: "X Y DOut DDX DDY D_DX D_DY D_DDOut -> X@GRAD Y@GRAD D_DOut D_DDX D_DDY",
}
