"""The reader of protobuf programs: Fluid's `__model__` and 2.x's `.pdmodel`."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Container
from functools import cache
from typing import Any

from fluid.program import Block, Operator, Variable
from fluid.read import eras, limits
from fluid.read.draft import ELEMENT_TYPES, Draft, VariableNames, user_frame
from fluid.read.inner_blocks import check_blocks
from fluid.read.limits import DamageError
from fluid.read.pir_signatures import camel_case

# Paddle's framework.proto, as "number type name"; * marks a repeated field. Enums are plain numbers and nothing is
# required, so that every release's files parse. Fields that are left out here survive a round trip all the same.
_SCHEMA = {
    "ProgramDesc": "1 BlockDesc* blocks, 3 bytes op_compatible_map, 4 Version version, 5 OpVersionMap op_version_map",
    "Version": "1 int64 version",
    "OpVersionMap": "1 OpVersionPair* pair",
    "OpVersionPair": "1 string op_name, 2 Version op_version",
    "BlockDesc": "1 int32 idx, 2 int32 parent_idx, 3 VarDesc* vars, 4 OpDesc* ops, 5 int32 forward_block_idx",
    "VarDesc": "1 string name, 2 VarType type, 3 bool persistable, 4 bool need_check_feed, 5 bool is_parameter,"
    "6 bool stop_gradient",
    "VarType": "1 int32 type, 2 TensorDesc selected_rows, 3 LoDTensorDesc lod_tensor, 4 LoDTensorDesc tensor_array",
    "LoDTensorDesc": "1 TensorDesc tensor, 2 int32 lod_level",
    "TensorDesc": "1 int32 data_type, 2 int64* dims",
    "OpDesc": "1 Slot* inputs, 2 Slot* outputs, 3 string type, 4 Attr* attrs, 5 bool is_target",
    "Slot": "1 string parameter, 2 string* arguments",
    "Attr": "1 string name, 2 int32 type, 3 int32 i, 4 float f, 5 string s, 6 int32* ints, 7 float* floats,"
    "8 string* strings, 10 bool b, 11 bool* bools, 12 int32 block_idx, 13 int64 l, 14 int32* blocks_idx,"
    "15 int64* longs, 16 double* float64s, 17 string var_name, 18 string* vars_name, 19 double float64,"
    "20 Scalar scalar, 21 Scalar* scalars",
    "Scalar": "1 int32 type, 2 bool b, 3 int64 i, 4 double r, 5 Complex c",
    "Complex": "1 double r, 2 double i",
}

# Attribute types, and the field that holds each one's value.
_NUMBER_FIELDS = {0: "i", 1: "f", 6: "b", 9: "l", 15: "float64"}
_LIST_FIELDS = {3: "ints", 4: "floats", 7: "bools", 11: "longs", 12: "float64s"}
_STRING, _STRINGS, _BLOCK, _BLOCKS, _VAR, _VARS, _SCALAR, _SCALARS = 2, 5, 8, 10, 13, 14, 16, 17

_TENSOR, _TENSOR_ARRAY = 7, 13
_NEVER_SAVED = {9, 10, 11, 15, 17}  # feed and fetch lists, step scopes, readers, raw pointers
_OTHER_KINDS = {8: "selected rows", 25: "string", 26: "strings", 27: "vocabulary", 30: "sparse", 31: "sparse"}
_NO_VARIABLE = "@EMPTY@"

Scope = ChainMap[str, str]  # from a name in the file to the variable that it means


@cache
def program_desc_class() -> Any:
    """Return the message class of a program. Parsing a file and serialising it again loses nothing."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="fluid.proto", package="fluid", syntax="proto2")
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for number, kind, name in map(str.split, fields.split(",")):
            label = kinds.LABEL_REPEATED if kind.endswith("*") else kinds.LABEL_OPTIONAL
            field = message.field.add(name=name, number=int(number), label=label)
            if kind.rstrip("*") in _SCHEMA:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".fluid.{kind.rstrip('*')}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.rstrip('*').upper()}")
    return message_factory.GetMessages([file], pool=descriptor_pool.DescriptorPool())["fluid.ProgramDesc"]


def read_desc(data: bytes) -> Draft:
    from google.protobuf.message import DecodeError

    try:
        message = program_desc_class().FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise DamageError("it is cut short or garbled") from None
    if not message.blocks:
        raise DamageError("it has no operators")
    return _Reader(message).read()


class _Reader:
    def __init__(self, message: Any) -> None:
        self.message = message
        self.draft = Draft()
        self.names = VariableNames(_text(var.name) for block in message.blocks for var in block.vars)
        self.scopes: dict[int, Scope] = {}  # of the blocks read so far
        self.features: set[str] = set()  # see eras.possible_releases
        self.feeds: list[tuple[int, str]] = []

    def read(self) -> Draft:
        draft = self.draft
        draft.block = self.read_block(0, ChainMap())
        for block in self.message.blocks:  # a block that nothing runs still has its parameters saved
            for var in block.vars:
                if _is_parameter(var) and var.name not in draft.parameters:
                    draft.parameters[var.name] = self.declare(var)
        draft.inputs = list(dict.fromkeys(name for _, name in sorted(self.feeds)))

        stated = eras.stated_release(self.message.version.version)
        revisions = {pair.op_name: pair.op_version.version for pair in self.message.op_version_map.pair}
        earliest, latest = (stated, stated) if stated else eras.possible_releases(draft, revisions, self.features)
        draft.release, draft.latest_release = earliest, latest
        draft.release_is_stated = stated is not None
        return draft

    def declare(self, var: Any) -> Variable:
        name = self.names.claim(var.name) if var.name in self.draft.variables else var.name
        if var.HasField("is_parameter") or var.HasField("stop_gradient"):
            self.features.add("variable flags")
        kind = var.type.type
        if kind not in (_TENSOR, _TENSOR_ARRAY):
            return self.draft.declare(name, _OTHER_KINDS.get(kind, f"kind {kind}"), None)
        desc = var.type.lod_tensor if kind == _TENSOR else var.type.tensor_array
        tensor = desc.tensor
        type_name = ELEMENT_TYPES.get(tensor.data_type) or f"number {tensor.data_type}"
        variable = self.draft.declare(name, type_name, tensor.dims, is_array=kind == _TENSOR_ARRAY)
        variable.lod_level = max(desc.lod_level, 0)
        limits.check_lod_level(name, variable.lod_level)
        return variable

    def read_block(self, index: int, outer: Scope, linked: Container[str] = ()) -> Block:
        """Read a block. Its own declarations hide outer ones, except for the names in `linked`."""
        if not 0 <= index < len(self.message.blocks):
            raise DamageError(f"an operator runs block {index}, which does not exist")
        if index in self.scopes:
            raise DamageError(f"block {index} contains itself or belongs to two operators")
        limits.check_nesting(len(outer.maps) - 1)

        desc, parameters = self.message.blocks[index], self.draft.parameters
        own: dict[str, str] = {}
        for var in desc.vars:
            name = var.name
            if _is_parameter(var):
                if name not in parameters:
                    parameters[name] = self.declare(var)
                own[name] = parameters[name].name
            elif name not in own and name not in linked:
                own[name] = self.declare(var).name
        scope = self.scopes[index] = outer.new_child(own)

        block = Block()
        for op in desc.ops:
            operator = self.read_operator(op, scope)
            if operator.type in ("feed", "fetch"):
                self.add_port(operator, is_outermost=index == 0)
            else:
                block.operators.append(operator)
        return block

    def add_port(self, operator: Operator, *, is_outermost: bool) -> None:
        names = operator.outputs.get("Out", []) if operator.type == "feed" else operator.inputs.get("X", [])
        column = operator.attrs.get("col", 0)
        if len(names) != 1 or not isinstance(column, int) or not is_outermost:
            raise DamageError(f"operator {operator.index} is not a valid {operator.type}")
        if operator.type == "feed":
            self.feeds.append((column, names[0]))
        else:
            self.draft.fetches.append((column, names[0], names[0]))

    def resolve(self, names: Any, scope: Scope) -> list[str]:
        own = scope.maps[0]
        return [own.get(name) or self.resolve_outer(name, scope) for name in names if name != _NO_VARIABLE]

    def resolve_outer(self, name: str, scope: Scope) -> str:
        if name not in scope:  # pruning can drop a declaration and keep its use
            self.draft.variables.setdefault(_text(name), Variable(name))
        return scope.get(name, name)

    def read_slots(self, slots: Any, scope: Scope) -> dict[str, list[str]]:
        return {_text(slot.parameter): names for slot in slots if (names := self.resolve(slot.arguments, scope))}

    def read_operator(self, op: Any, scope: Scope) -> Operator:
        kind = _text(op.type)
        operator = Operator(kind, self.read_slots(op.inputs, scope), self.read_slots(op.outputs, scope))
        operator.saved_type, operator.index = kind, self.draft.next_index()
        if not kind:
            raise DamageError(f"operator {operator.index} has no type")
        if eras.is_new_in_3(kind):
            operator.inputs = {camel_case(slot): names for slot, names in operator.inputs.items()}
            operator.outputs = {camel_case(slot): names for slot, names in operator.outputs.items()}
        blocks: list[int] = []
        for attr in op.attrs:
            name, attr_type = _text(attr.name), attr.type
            if eras.is_irrelevant(kind, name):
                if name == "op_callstack":
                    operator.source = user_frame(attr.strings)
                elif name == "op_namescope" and attr.s != "/" and isinstance(attr.s, str):
                    operator.layer = attr.s
            elif attr_type in (_BLOCK, _BLOCKS):
                blocks += [attr.block_idx] if attr_type == _BLOCK else attr.blocks_idx
            elif attr_type in (_VAR, _VARS):
                self.features.add("variable attribute")
                if names := self.resolve([attr.var_name] if attr_type == _VAR else attr.vars_name, scope):
                    operator.inputs[name] = names
            else:
                operator.attrs[name] = _attribute_value(attr)
        if kind == "recurrent" and len(blocks) == 1:
            operator.blocks = [self.read_step(blocks[0], scope, op, operator)]
        else:
            operator.blocks = [self.read_block(index, scope) for index in blocks]
        check_blocks(operator)
        return operator

    def read_step(self, index: int, scope: Scope, op: Any, operator: Operator) -> Block:
        """Read the block of a static RNN, which declares a step's slices under the names of the whole sequences."""
        block = self.read_block(index, scope, {name for slot in (*op.inputs, *op.outputs) for name in slot.arguments})
        for attribute in ("ex_states", "states"):
            if isinstance(names := operator.attrs.get(attribute), list):
                operator.attrs[attribute] = [self.scopes[index].get(name, name) for name in names]
        return block


def _is_parameter(var: Any) -> bool:
    return bool(var.persistable) and var.type.type not in _NEVER_SAVED


def _text(value: str | bytes) -> str:
    if not isinstance(value, str):  # protobuf hands over the bytes of a string that is not UTF-8
        raise DamageError(f"the text {value[:40]!r} is garbled")
    return value


def _attribute_value(attr: Any) -> Any:
    kind = attr.type
    if kind in _NUMBER_FIELDS:
        return getattr(attr, _NUMBER_FIELDS[kind])
    if kind in _LIST_FIELDS:
        return list(getattr(attr, _LIST_FIELDS[kind]))
    if kind == _STRING:
        return _text(attr.s)
    if kind == _STRINGS:
        return [_text(item) for item in attr.strings]
    if kind == _SCALAR:
        return _scalar_value(attr.scalar)
    if kind == _SCALARS:
        return [_scalar_value(item) for item in attr.scalars]
    raise DamageError(f"the attribute {attr.name!r} has the unknown type {kind}")


def _scalar_value(scalar: Any) -> Any:
    if scalar.type == 4:
        return complex(scalar.c.r, scalar.c.i)
    if scalar.type not in (1, 2, 3):
        raise DamageError(f"a number has the unknown type {scalar.type}")
    return getattr(scalar, "bir"[scalar.type - 1])
