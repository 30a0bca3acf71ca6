"""ONNX's schemas, and our types, tensors and attributes as its messages."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnx

from fluid.dtypes import bfloat16
from fluid_onnx.errors import OpsetError, UnsupportedError
from fluid_onnx.graph.element_types import DType
from fluid_onnx.graph.values import Value
from fluid_onnx.support.constants import LAST_OPSET

_ELEMENTS = {
    "float32": (1, "float"),
    "uint8": (2, "uint8"),
    "int8": (3, "int8"),
    "uint16": (4, "uint16"),
    "int16": (5, "int16"),
    "int32": (6, "int32"),
    "int64": (7, "int64"),
    "bool": (9, "bool"),
    "float16": (10, "float16"),
    "float64": (11, "double"),
    "uint32": (12, "uint32"),
    "uint64": (13, "uint64"),
}
_NUMBERS = {np.dtype(name): number for name, (number, _) in _ELEMENTS.items()}
DTYPES: dict[int, DType] = {number: dtype for dtype, number in _NUMBERS.items()}
TENSOR_TYPES: dict[str, DType] = {f"tensor({word})": np.dtype(name) for name, (_, word) in _ELEMENTS.items()}

Kind = onnx.AttributeProto


@cache
def admit_bfloat16() -> DType:
    """Add the type to the tables above. That waits for a model that has it, since NumPy needs a slow import for it."""
    dtype = bfloat16()
    _NUMBERS[dtype] = onnx.TensorProto.BFLOAT16
    DTYPES[onnx.TensorProto.BFLOAT16] = dtype
    TENSOR_TYPES["tensor(bfloat16)"] = dtype
    find_schema.cache_clear()
    return dtype


def type_number(dtype: Any) -> int:
    """ONNX's number for a NumPy type."""
    number = _NUMBERS.get(np.dtype(dtype))
    if number is None:
        raise UnsupportedError(f"ONNX runtimes have no {np.dtype(dtype)} tensors")
    return number


@dataclass(frozen=True)
class Schema:
    """An ONNX operator at one opset. A parameter is a type variable such as "T", or a type."""

    native: onnx.defs.OpSchema
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    allowed: dict[str, tuple[DType, ...]]
    attributes: dict[str, int]
    mixed_types: bool  # whether a variadic input takes any types, as Loop's does

    def input_parameter(self, index: int) -> str:
        return self.inputs[min(index, len(self.inputs) - 1)]

    def output_parameter(self, index: int) -> str:
        return self.outputs[min(index, len(self.outputs) - 1)]


@cache
def find_schema(op_type: str, opset: int) -> Schema | None:
    try:
        native = onnx.defs.get_schema(op_type, opset, "")
    except onnx.defs.SchemaError:
        return None
    formal = [*native.inputs, *native.outputs]
    types = list(TENSOR_TYPES.items())  # another thread may add to them
    return Schema(
        native,
        tuple(parameter.type_str for parameter in native.inputs),
        tuple(parameter.type_str for parameter in native.outputs),
        {p.type_str: tuple(dtype for name, dtype in types if name in p.types) for p in formal},
        {name: int(attribute.type) for name, attribute in native.attributes.items()},  # type: ignore[call-overload]
        not all(parameter.is_homogeneous for parameter in formal),
    )


def schema_for(op_type: str, opset: int, attributes: frozenset[str] | set[str]) -> Schema:
    """The schema at `opset`, or an error with the first opset that has the operator and these attributes."""
    for version in range(opset, LAST_OPSET + 1):
        schema = find_schema(op_type, version)
        if schema and attributes <= schema.attributes.keys():
            if version > opset:
                raise OpsetError(f"ONNX's {op_type}", version)
            return schema
    with_attributes = f" with the attributes {', '.join(sorted(attributes))}" if attributes else ""
    raise UnsupportedError(f"ONNX has no operator {op_type}{with_attributes} at opset {opset}")


def as_int64(number: Any) -> int:
    """A size or a count. Only absurd attributes lead to one that ONNX cannot hold."""
    if not -(2**63) <= number < 2**63:
        raise UnsupportedError(f"its sizes and attributes lead to the number {number}, which does not fit in 64 bits")
    return int(number)


def fill_type(proto: onnx.TypeProto, value: Value) -> onnx.TypeProto:
    tensor = proto.sequence_type.elem_type.tensor_type if value.is_sequence else proto.tensor_type
    tensor.elem_type = type_number(value.dtype)
    if value.shape is not None:
        tensor.shape.SetInParent()
        for dim in value.shape:
            if isinstance(dim, int):
                tensor.shape.dim.add().dim_value = as_int64(dim)
            elif value.is_sequence:  # each element has a size of its own
                tensor.shape.dim.add()
            else:
                tensor.shape.dim.add().dim_param = dim
    return proto


def fill_tensor(proto: onnx.TensorProto, array: np.ndarray) -> onnx.TensorProto:
    proto.dims.extend(array.shape)
    proto.data_type = type_number(array.dtype)
    proto.raw_data = array.tobytes()
    return proto


def fill_attribute(proto: onnx.AttributeProto, name: str, value: Any, kind: int | None) -> None:
    """Without a schema to give the kind, as in a custom domain, the value decides it."""
    proto.name = name
    proto.type = kind = kind or _kind_of(value)  # type: ignore[assignment]
    if kind == Kind.INT:
        proto.i = type_number(value) if isinstance(value, np.dtype) else as_int64(value)
    elif kind == Kind.FLOAT:
        proto.f = float(value)
    elif kind == Kind.STRING:
        proto.s = value.encode()
    elif kind == Kind.INTS:
        proto.ints.extend(map(as_int64, value))
    elif kind == Kind.FLOATS:
        proto.floats.extend(map(float, value))
    elif kind == Kind.STRINGS:
        proto.strings.extend(text.encode() for text in value)
    elif kind == Kind.TENSOR:
        fill_tensor(proto.t, value)
    else:
        raise UnsupportedError(f"the attribute '{name}' has a kind that cannot be written")


def _kind_of(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return Kind.TENSOR
    is_list = isinstance(value, list | tuple)
    items = value if is_list else [value]
    if any(isinstance(item, str) for item in items):
        return Kind.STRINGS if is_list else Kind.STRING
    if any(isinstance(item, float | np.floating) for item in items):
        return Kind.FLOATS if is_list else Kind.FLOAT
    return Kind.INTS if is_list else Kind.INT
