"""Embeddings, and layers made of matrix products."""

from __future__ import annotations

from dataclasses import replace

from fluid.program import StoredTensor
from fluid_onnx.graph.element_types import is_signed_integer
from fluid_onnx.ops import Offsets, Operator, Scope, UnsupportedError, Value, register

# These steer training, on one machine or many.
EMBEDDING_IGNORED = {
    *("is_sparse", "sparse", "is_distributed", "remote_prefetch", "grad_inplace", "trainer_id", "height_sections"),
    *("epmap", "table_names", "entry_config", "entry", "table_class", "slot"),
}
NO_PADDING = -1


def _embed(operator: Operator, scope: Scope, table: Value, ids: Value) -> Value:
    ids = ids if is_signed_integer(ids.dtype) and ids.dtype.itemsize >= 4 else scope.cast(ids, "int64")
    rows, padding = scope.Gather(table, ids), operator.attr("padding_idx")
    if padding == NO_PADDING or _is_zero_row(table, padding):
        return rows
    return scope.Where(scope.unsqueeze(scope.Equal(ids, padding), [-1]), 0, rows)


def _is_zero_row(table: Value, row: int) -> bool:
    stored = table.data
    if not isinstance(stored, StoredTensor) or not 0 <= row < stored.shape[0]:
        return False
    length = stored.length // stored.shape[0]
    return not replace(stored, offset=stored.offset + row * length, length=length, shape=(-1,)).load().any()


@register("lookup_table", ignores=EMBEDDING_IGNORED, offsets=Offsets.ALWAYS)
def lookup_table_op(operator: Operator, scope: Scope) -> Value:
    table, ids = scope.inputs(operator, "W", "Ids")
    return _embed(operator, scope, table, scope.squeeze(ids, [-1]) if ids.rank > 1 else ids)


@register("lookup_table_v2", ignores=EMBEDDING_IGNORED, offsets=Offsets.ALWAYS)
def lookup_table_v2_op(operator: Operator, scope: Scope) -> Value:
    return _embed(operator, scope, *scope.inputs(operator, "W", "Ids"))


@register("embedding_with_scaled_gradient")
def embedding_with_scaled_gradient_op(operator: Operator, scope: Scope) -> Value:
    return _embed(operator, scope, *scope.inputs(operator, "Weight", "X"))


@register("fc", ignores={"Scale_in", "Scale_weights", "Scale_out"})
def fc_op(operator: Operator, scope: Scope) -> Value:
    (x, weights), bias = scope.inputs(operator, "Input", "W"), scope.optional(operator, "Bias")
    activation, axis = operator.attr("activation_type"), operator.attr("in_num_col_dims")
    if activation not in ("", "relu"):
        raise UnsupportedError(f"the activation '{activation}' is unknown")
    result = scope.MatMul(scope.reshape(x, [*scope.dims(x)[:axis], scope.dim(weights, 0)]), weights)
    result = result if bias is None else result + scope.reshape(bias, [-1])
    return scope.Relu(result) if activation else result


@register("linear_v2")
def linear_v2_op(operator: Operator, scope: Scope) -> Value:
    x, weights, bias = scope.inputs(operator, "Input", "Weight", "Bias")
    return scope.MatMul(x, scope.move_axis(weights, 0, 1) if operator.attr("transpose_weight") else weights) + bias


@register("bilinear_tensor_product", offsets=Offsets.ALWAYS)
def bilinear_tensor_product_op(operator: Operator, scope: Scope) -> Value:
    (x, y, weights), bias = scope.inputs(operator, "X", "Y", "Weight"), scope.optional(operator, "Bias")
    result = scope.move_axis(scope.reduce("ReduceSum", scope.MatMul(x, weights) * y, [2]), 0, 1)
    return result if bias is None else result + bias


@register("cos_sim", offsets=Offsets.ALWAYS)
def cos_sim_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    x, y = (scope.Flatten(rows) for rows in scope.inputs(operator, "X", "Y"))
    x_norm, y_norm = (scope.reduce("ReduceL2", rows, [1], True) for rows in (x, y))
    return {"Out": scope.reduce("ReduceSum", x * y, [1], True) / (x_norm * y_norm), "XNorm": x_norm, "YNorm": y_norm}
