"""Sequence offsets: their names in the ONNX file, and how they pass through operators that know nothing of them.

Each of Paddle's operators decides this for itself. Most copy the offsets of their first input, if they keep its rows.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fluid import releases
from fluid.program import Operator
from fluid_onnx.bindings import Lod, Ragged
from fluid_onnx.graph.opsets import TO_END
from fluid_onnx.graph.values import Value
from fluid_onnx.sequences import lod_names

if TYPE_CHECKING:
    from fluid_onnx.scope import Scope

__all__ = ["inherited_lod", "lod_names"]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The first of these slots that an operator has is the only one whose offsets it may copy.
_SOURCES = ("X", "Ids", "Input", "Logits", "Predicted", "In", "X1", "x")
_OTHER_SOURCES = {"cross_entropy": "Label", "index_sample": "Index", "triangular_solve": "Y"}

# These copy them whatever becomes of the rows, as do all of the elementwise family.
_ALWAYS = _names(
    "bce_loss bilinear_tensor_product bitwise_and bitwise_or bitwise_xor bmm concat cos_sim cross cross_entropy "
    "cross_entropy2 cumsum equal gather gather_nd greater_equal greater_than huber_loss index_sample index_select "
    "lerp less_equal less_than log_loss logical_and logical_or logical_xor lookup_table lookup_table_v2 matmul minus "
    "mul not_equal partial_concat partial_sum prelu sigmoid_cross_entropy_with_logits softmax_with_cross_entropy "
    "stack strided_slice sum top_k top_k_v2 where"
)
_NEVER = _names(
    "arg_max arg_min channel_shuffle conv2d_transpose diag_embed dot expand_as expand_as_v2 fill_constant "
    "fill_constant_batch_size_like gaussian_random_batch_size_like isfinite_v2 isinf_v2 isnan_v2 logsumexp matmul_v2 "
    "max_pool2d_with_index maxout meshgrid multiplex norm p_norm pixel_shuffle pixel_unshuffle reverse rnn set_value "
    "shape shuffle_channel smooth_l1_loss take_along_axis trace transpose transpose2 unfold "
    "uniform_random_batch_size_like unique unique_with_counts unstack"
)
_NEVER_IN_FLUID = _names("gather scatter")
_ONLY_IN_FLUID = _names(
    "abs conv2d conv3d depthwise_conv2d frobenius_norm reduce_all reduce_amax reduce_amin reduce_any reduce_max "
    "reduce_mean reduce_min reduce_prod reduce_sum"
)
_STATISTICS = _names("Mean Variance MidOut XNorm YNorm")


def inherited_lod(operator: Operator, slot: str, result: Value, scope: Scope) -> Lod:
    """The offsets of a result whose maker gave it none."""
    slots = (_OTHER_SOURCES.get(operator.type, ""), *_SOURCES)
    names = next((operator.inputs[name] for name in slots if name in operator.inputs), [""])
    source = scope.variables.get(names[0])
    if not isinstance(source, Ragged) or () in (result.shape, source.rows.shape) or slot in _STATISTICS:
        return ()
    is_fluid = not scope.follows(releases.SEQUENCES_REWORKED)
    if operator.type in _NEVER or operator.type in (_NEVER_IN_FLUID if is_fluid else _ONLY_IN_FLUID):
        return ()
    if operator.type == "concat" and scope.fixed(operator, "axis", "AxisTensor") % result.rank == 0:
        return _end_to_end(scope, [scope.lookup(name) for name in names], source.lod)
    is_kept = operator.type in _ALWAYS or operator.type.startswith("elementwise_")
    if operator.type in ("reshape", "reshape2") and "ShapeTensor" in operator.inputs and is_fluid:
        return ()
    if result.shape is None or source.rows.shape is None:  # what needs no rank works element by element
        return source.lod if is_kept or result.shape == source.rows.shape else ()
    return source.lod if is_kept or result.shape[0] == source.rows.shape[0] else ()


def _end_to_end(scope: Scope, parts: list[object], first: Lod) -> Lod:
    """The sequences of all the parts. Unless every part is a sequence, Paddle keeps the offsets of the first."""
    lods = [part.lod for part in parts[1:] if isinstance(part, Ragged) and len(part.lod) == len(first)]
    for lod in lods if len(lods) == len(parts) - 1 else ():
        first = tuple(
            scope.concat([before, scope.slice(after, [0], [1], [TO_END]) + scope.Gather(before, [-1])], 0)
            for before, after in zip(first, lod, strict=True)
        )
    return first
