"""The operators of tensor arrays, which are Python's lists in a model that paddle.jit saved."""

from __future__ import annotations

from typing import Any

from fluid_onnx.graph.element_types import INT32, INT64
from fluid_onnx.makers.common import as_scalar_of_release
from fluid_onnx.makers.control.arrays import TensorArray
from fluid_onnx.makers.control.blocks import EMPTY, held
from fluid_onnx.makers.control.branches import settled
from fluid_onnx.makers.control.forms import Form, OneOf, as_variable
from fluid_onnx.makers.control.storage import Computed
from fluid_onnx.ops import Operator, Scope, Size, UnsupportedError, Value, register
from fluid_onnx.variables.bindings import Ragged


def array_input(operator: Operator, scope: Scope, slot: str = "X") -> TensorArray:
    scope.slots_read.add((operator, slot))
    found = held(scope, operator.inputs[slot][0]) if slot in operator.inputs else None
    if not isinstance(found, TensorArray):
        raise UnsupportedError(f"its input '{slot}' is not a tensor array")
    return found


def item_input(operator: Operator, scope: Scope, slot: str = "X") -> Ragged:
    return Ragged(scope.input(operator, slot), scope.lod(operator, slot))


def _from_front(scope: Scope, array: TensorArray, index: Size) -> Value:
    """An index that counts from the end if it is negative."""
    index = scope.scalar(index, INT64)
    return scope.Where(index < 0, array.length(scope) + index, index)


def _index(operator: Operator, scope: Scope, array: TensorArray) -> Value:
    index = scope.scalar(scope.input(operator, "I"), INT64)
    return _from_front(scope, array, index) if index.is_const else index


@register("create_array", ignores={"dtype"})
def create_array_op(operator: Operator, scope: Scope) -> TensorArray:
    return EMPTY


@register("create_array_like")
def create_array_like_op(operator: Operator, scope: Scope) -> TensorArray:
    array, number = array_input(operator, scope, "Input"), operator.attr("val")

    def like(index: Value) -> Ragged:
        rows = array.read(scope, index).rows
        return Ragged(scope.full(scope.dims(rows), number, rows.dtype), ())

    if array.items is not None:
        return TensorArray(tuple(like(scope.constant(index)) for index in range(len(array.parts))))
    return TensorArray((Computed(array.length(scope), like),))


@register("assign_array")
def assign_array_op(operator: Operator, scope: Scope) -> TensorArray:
    return array_input(operator, scope)


@register("lod_array_length")
def lod_array_length_op(operator: Operator, scope: Scope) -> Value:
    length = array_input(operator, scope).length(scope)
    return length if scope.declared(operator, "Out").shape == () else scope.reshape(length, [1])


@register("write_to_array")
def write_to_array_op(operator: Operator, scope: Scope) -> TensorArray:
    array = settled(held(scope, operator.output_slot("Out")[0]))
    array = array if isinstance(array, TensorArray) else EMPTY
    return array.written(scope, _index(operator, scope, array), item_input(operator, scope))


def _read(operator: Operator, scope: Scope, array: TensorArray, index: Value) -> Ragged | OneOf:
    declared = scope.declared(operator, "Out")
    if array.parts or declared.dtype is None or scope.graph.parent is None:
        return as_variable(scope, array.read(scope, index))
    # Inside a block, the read may be guarded until a later pass has filled the array.
    shape = tuple(None if size < 0 else size for size in declared.shape or ())
    return Form(declared.dtype, (shape,), 0).blank(scope)


@register("read_from_array", ignores={"X_W"})
def read_from_array_op(operator: Operator, scope: Scope) -> Ragged | OneOf:
    array = array_input(operator, scope)
    return _read(operator, scope, array, _index(operator, scope, array))


@register("array_pop")
def array_pop_op(operator: Operator, scope: Scope) -> dict[str, Any]:
    array = array_input(operator, scope, "Input")
    index = _from_front(scope, array, operator.attr("index"))
    return {
        "Out": _read(operator, scope, array, index),
        "ArrayOut": array.without(scope, index) if array.parts else array,
    }


@register("slice_array_dense")
def slice_array_dense_op(operator: Operator, scope: Scope) -> Ragged | OneOf:
    array = array_input(operator, scope, "Input")
    return _read(operator, scope, array, _from_front(scope, array, scope.size(operator, "starts", "Starts")))


@register("slice_array")
def slice_array_op(operator: Operator, scope: Scope) -> TensorArray | Ragged | OneOf:
    array = array_input(operator, scope, "Input")
    start, end = (
        _from_front(scope, array, scope.size(operator, name.lower(), name, f"{name}AnyTensor", f"{name}TensorList"))
        for name in ("Starts", "Ends")
    )
    operator.attrs_read.update(("axes", "decrease_axis"))  # the kind of the result says it all
    if scope.declared(operator, "Out").kind != "array":
        return _read(operator, scope, array, start)
    return array.sliced(scope, scope.maximum(start, 0), scope.maximum(end, 0))


def _reverse_array(operator: Operator, scope: Scope) -> TensorArray:
    array = array_input(operator, scope)
    operator.attr("axis")
    if array.items is not None:
        return TensorArray(array.parts[::-1])
    length = array.length(scope)
    return TensorArray((Computed(length, lambda index: array.read(scope, length - 1 - index)),))


TensorArray.makers.update(slice=slice_array_op, reverse=_reverse_array)


@register("tensor_array_to_tensor", limits="opset 13 to concatenate tensors whose shapes may differ")
def tensor_array_to_tensor_op(operator: Operator, scope: Scope) -> dict[str, Value]:
    array, axis, stacks = array_input(operator, scope), operator.attr("axis"), operator.attr("use_stack")
    results = {"Out": array.stacked(scope, axis) if stacks else array.concatenated(scope, axis)}
    if scope.wanted(operator, "OutIndex"):
        results["OutIndex"] = scope.cast(scope.Gather(array.sizes(scope), axis - (axis < 0), axis=1), INT32)
    return results


@register("increment")
def increment_op(operator: Operator, scope: Scope) -> Value:
    return scope.input(operator, "X") + operator.attr("step")


@register("is_empty")
def is_empty_op(operator: Operator, scope: Scope) -> Ragged:
    return Ragged(as_scalar_of_release(operator, scope, scope.Size(scope.input(operator, "X")) < 1), ())
