"""The JSON of a PIR file, decoded with every type checked: operations, their attributes and their values' types."""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple, TypeVar

from fluid.dtypes import UNSET
from fluid.read.draft import ELEMENT_TYPES
from fluid.read.limits import DamageError

T = TypeVar("T")

_ELEMENTS = {
    "bool": "bool",
    "i8": "int8",
    "ui8": "uint8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "index": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
    "f8e4m3fn": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
}
_TYPE_NUMBERS = {name: number for number, name in ELEMENT_TYPES.items()} | {"Undefined(ALL_DTYPE)": UNSET}
_NON_FINITE = {"INF": math.inf, "-INF": -math.inf, "NaN": math.nan, "NAN": math.nan}
_JSON_WORDS = {dict: "an object", list: "a list", str: "text", int: "a whole number", bool: "true or false"}


class ValueType(NamedTuple):
    name: str  # of the elements, for a tensor or an array
    dims: list[int] | None = None
    is_array: bool = False


ABSENT = ValueType("NULL")


def checked(value: object, kind: type[T], what: str) -> T:
    if type(value) is not kind:
        raise DamageError(f"{what} is missing or is not {_JSON_WORDS[kind]}")
    return value


def member(node: object, key: str, kind: type[T]) -> T:
    value = node.get(key) if type(node) is dict else None
    return value if type(value) is kind else checked(value, kind, f'an entry "{key}"')


def items(node: dict[str, Any], key: str) -> list[Any]:
    """Return a list that may be left out when it is empty."""
    return [] if node.get(key) is None else member(node, key, list)


def text(value: object) -> str:
    string = checked(value, str, "a name")
    try:
        string.encode()
    except UnicodeEncodeError:  # JSON can spell half of a surrogate pair
        raise DamageError(f"the name {string[:40]!a} is garbled") from None
    return string


def integer(value: object) -> int:
    if type(value) is not int or not -(2**63) <= value < 2**63:
        raise DamageError(f"{value!r:.40} stands where a 64-bit whole number belongs")
    return value


def real(value: object) -> float:
    if type(value) is float:
        return value
    # A tool that saves JSON again may write a float without its point, however large it is.
    return float(value) if type(value) is int and abs(value) <= sys.float_info.max else float(integer(value))


def only_block(region: object) -> dict[str, Any]:
    blocks = member(region, "blocks", list)
    if len(blocks) > 1:
        raise DamageError(f"a region has {len(blocks)} blocks instead of one")
    return checked(blocks[0], dict, "a block") if blocks else {}


def value_type(node: object) -> ValueType | list[ValueType]:
    """Decode the type of a value, or those of its elements if it is a vector."""
    if member(node, "#", str) == "0.t_vec":
        return [_single_type(element) for element in member(node, "D", list)]
    return _single_type(node)


def _single_type(node: object) -> ValueType:
    tag = member(node, "#", str)
    if tag not in ("0.t_dtensor", "1.t_dense_tensor_array"):
        return ValueType(tag.rpartition(".t_")[2])
    data = member(node, "D", list)
    if len(data) < 2:
        raise DamageError("a tensor's type has no shape")
    dims = [integer(size) for size in checked(data[1], list, "a tensor's shape")]
    return ValueType(_element_type(data[0]), dims, is_array=tag != "0.t_dtensor")


def _element_type(node: object) -> str:
    tag = member(node, "#", str)
    return _ELEMENTS.get(tag.removeprefix("0.t_"), tag)


def attribute_nodes(operation: dict[str, Any], key: str = "A") -> dict[str, dict[str, Any]]:
    return {text(member(entry, "N", str)): member(entry, "AT", dict) for entry in items(operation, key)}


def attribute_value(node: object, depth: int = 0) -> Any:
    """Decode an attribute. A data type becomes Paddle's number for it."""
    node = checked(node, dict, "an attribute")
    tag, data = member(node, "#", str), node.get("D")
    if tag in ("0.a_i32", "0.a_i64", "0.a_index"):
        return integer(data)
    if tag in ("0.a_f32", "0.a_f64"):
        return _looked_up(_NON_FINITE, node["VD"], "number") if "VD" in node else real(data)
    if tag == "0.a_bool":
        return checked(data, bool, "a flag")
    if tag in ("0.a_str", "0.a_tensorname", "1.a_layout"):
        return text(data)
    if tag == "0.a_array" and depth < 2:
        return [attribute_value(item, depth + 1) for item in member(node, "D", list)]
    if tag == "1.a_intarray":
        return [integer(item) for item in member(node, "D", list)]
    if tag == "1.a_dtype":
        return _looked_up(_TYPE_NUMBERS, data, "data type")
    if tag == "0.a_type":
        return _looked_up(_TYPE_NUMBERS, _element_type(data), "data type")
    if tag in ("0.a_c64", "0.a_c128"):
        return _number(member(node, "D", list))
    if tag == "1.a_scalar":
        return _number(member(node, "D", list)[1:])
    raise DamageError(f"an attribute has the unknown type {tag!r:.40}")


def _number(parts: list[Any]) -> bool | int | float | complex:
    if len(parts) == 2:
        return complex(real(parts[0]), real(parts[1]))
    if len(parts) != 1:
        raise DamageError(f"a number has {len(parts)} parts")
    return parts[0] if isinstance(parts[0], bool | float) else integer(parts[0])


def _looked_up(table: dict[str, T], key: object, what: str) -> T:
    if not isinstance(key, str) or key not in table:
        raise DamageError(f"{key!r:.40} is not a {what}")
    return table[key]
