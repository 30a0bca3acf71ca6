"""The reader of PIR programs, the `.json` files of Paddle 3."""

from __future__ import annotations

import json
from typing import Any

from fluid.errors import ModelError
from fluid.program import Block, Operator, Release, Variable
from fluid.read import eras, limits
from fluid.read.draft import Draft, VariableNames, user_frame
from fluid.read.inner_blocks import check_blocks
from fluid.read.limits import DamageError
from fluid.read.pir_constants import MutableOperand, inline_constants
from fluid.read.pir_json import (
    ABSENT,
    ValueType,
    attribute_nodes,
    attribute_value,
    checked,
    integer,
    items,
    member,
    only_block,
    text,
    value_type,
)
from fluid.read.pir_signatures import Signature, signatures
from fluid.releases import dotted

Node = dict[str, Any]

_PORTS = ("1.data", "1.feed")
_NO_EFFECT = ("0.shadow_output",)


class LaterVersionError(ModelError):
    """A file of a version that may have changed what its operators mean."""


def read_pir(data: bytes) -> Draft:
    try:
        root = json.loads(data)
    except RecursionError:
        raise DamageError("its JSON is nested too deeply") from None
    except ValueError as error:
        raise DamageError(f"its JSON is cut short or garbled ({error})") from None
    header = root.get("base_code") if isinstance(root, dict) else None
    if not isinstance(header, dict) or header.get("magic") != "pir":
        raise DamageError('it is JSON, but lacks the "base_code" header of a program')
    release = _release_of(integer(header.get("version")))
    regions = member(root.get("program"), "regions", list)
    if len(regions) != 1:
        raise DamageError(f"it has {len(regions)} outermost regions instead of one")

    draft = _Reader().read(only_block(regions[0]))
    draft.release = release
    return draft


def _release_of(version: int) -> Release:
    newest = max(eras.PIR_RELEASES)
    if version > newest:
        raise LaterVersionError(
            f"it has PIR file version {version}, whose operators may have changed: the newest known is {newest}. "
            f"Upgrade fluid-onnx, or save the model with Paddle {dotted(eras.NEWEST)}."
        )
    return eras.PIR_RELEASES[max(version, 1)]


class _Reader:
    def __init__(self) -> None:
        self.draft = Draft()
        self.names = VariableNames()
        self.values: dict[int, list[str]] = {}  # the variables of each value in sight: several for a vector
        self.named: dict[int, Variable] = {}  # inputs and parameters, by value
        self.mutable_operands: list[MutableOperand] = []
        self.operand_count = 0

    def read(self, block: Node) -> Draft:
        operations = [checked(node, dict, "an operation") for node in items(block, "ops")]
        # Inputs keep their names whatever else is called the same, and parameters come next.
        ports = [node for node in operations if node.get("#") in _PORTS]
        for node in sorted(ports, key=lambda node: integer(_attribute(node, "col", 0))):
            self.declare_port(node)
        for node in operations:
            if node.get("#") == "p":
                self.declare_parameter(node)
        self.draft.block = self.read_block(block, depth=0)
        inline_constants(self.draft, self.mutable_operands)
        return self.draft

    def declare(self, name: str, kind: ValueType) -> Variable:
        return self.draft.declare(self.names.claim(name), kind.name, kind.dims, is_array=kind.is_array)

    def declare_named(self, name: str, result: object, *, is_saved: bool) -> Variable:
        kind = value_type(member(result, "TT", dict))
        if isinstance(kind, list) or not name:
            raise DamageError(f"the input or parameter {name!r} is not a named tensor")
        variable = (self.draft.parameters.get(name) if is_saved else None) or self.declare(name, kind)
        if is_saved:
            self.draft.parameters[name] = variable
        self.named[member(result, "%", int)] = variable
        return variable

    def declare_port(self, node: Node) -> None:
        name = text(_attribute(node, "name"))
        is_saved = _attribute(node, "persistable", key="OA") == [True]
        variable = self.declare_named(name, _only(items(node, "O"), "results of an input"), is_saved=is_saved)
        if not is_saved:
            if variable.name != name:
                raise DamageError(f"two inputs are called {name!r}")
            self.draft.inputs.append(name)

    def declare_parameter(self, node: Node) -> None:
        name, flags = text(_only(member(node, "A", list)[3:4], "names of a parameter")), items(node, "OA")
        is_saved = bool(flags[0]) if flags else not name.endswith("__non_persistable")
        self.declare_named(name, node.get("O"), is_saved=is_saved)

    def bind(self, number: int, names: list[str]) -> None:
        if number == 0 or number in self.values:
            raise DamageError(f"value {number} is defined twice")
        self.values[number] = names

    def define(self, stem: str, result: object, key: str = "%", *, keep_absent: bool = False) -> list[str]:
        """Make the variables of a result or of a block's argument."""
        number, kind = member(result, key, int), value_type(member(result, "TT", dict))
        name = f"{stem}_{abs(number)}"
        if isinstance(kind, list):
            names = [self.declare(f"{name}.{i}", element).name for i, element in enumerate(kind)]
        else:
            names = [] if kind == ABSENT and not keep_absent else [self.declare(name, kind).name]
        if number:
            self.bind(number, names)
        return names

    def operands(self, node: Node) -> list[list[str]]:
        numbers = [member(operand, "%", int) for operand in items(node, "I")]
        for number in numbers:
            if number and number not in self.values:
                raise DamageError(f"value {number} is used, but nothing before it defines it")
        operands = [self.values[number] if number else [] for number in numbers]
        self.operand_count += sum(map(len, operands))
        limits.check_count("operands", self.operand_count, limits.MAX_OPERANDS)
        return operands

    def read_block(self, node: Node, depth: int) -> Block:
        limits.check_nesting(depth)
        outer_count = len(self.values)
        block = Block()
        for argument in items(node, "args"):
            block.arguments += self.define("argument", argument, "#", keep_absent=True)
        for operation in items(node, "ops"):
            index, tag = self.draft.next_index(), text(member(operation, "#", str))
            try:
                if self.read_structure(tag, operation, block, depth):
                    continue
                operator = self.read_operator(tag, operation, index)
            except DamageError as error:
                raise type(error)(f"{error}, in operation {index} ({tag!r:.60})") from None
            operator.blocks = [self.read_block(only_block(inner), depth + 1) for inner in items(operation, "regions")]
            check_blocks(operator)
            block.operators.append(operator)
        while len(self.values) > outer_count:
            self.values.popitem()
        return block

    def read_structure(self, tag: str, node: Node, block: Block, depth: int) -> bool:
        """Read an operation that only names or routes values. Return False if it is not one."""
        if tag == "p" or tag in _PORTS:
            if depth and tag == "p":
                self.declare_parameter(node)
            elif depth:
                raise DamageError("an input is declared inside a loop or a branch")
            number = member(node["O"] if tag == "p" else node["O"][0], "%", int)
            self.bind(number, [self.named[number].name])
        elif tag == "1.fetch":
            variable = _only(_flat(self.operands(node)), "operands")
            name = text(_attribute(node, "name"))
            if depth or not name:
                raise DamageError("an output has no name, or is fetched inside a loop or a branch")
            self.draft.fetches.append((integer(_attribute(node, "col", 0)), name, variable))
            self.route(node, [[variable]] * len(items(node, "O")))
        elif tag == "0.combine":
            self.route(node, [[_only(names, "tensors in an operand") for names in self.operands(node)]])
        elif tag == "0.split":
            self.route(node, [[name] for name in _flat(self.operands(node))])
        elif tag == "0.slice":
            position = integer(_attribute(node, "index"))
            self.route(node, [[name] for name in _flat(self.operands(node))[position : position + 1]])
        elif tag == "2.yield":
            block.results = _flat(self.operands(node))
        else:
            return tag in _NO_EFFECT
        return True

    def route(self, node: Node, contents: list[list[str]]) -> None:
        results = items(node, "O")
        if len(results) != len(contents):
            raise DamageError(f"there are {len(results)} results instead of {len(contents)}")
        for result, names in zip(results, contents, strict=True):
            self.bind(member(result, "%", int), names)

    def read_operator(self, tag: str, node: Node, index: int) -> Operator:
        dialect, _, name = tag.partition(".")
        if not name:
            raise DamageError("the name has no dialect")
        operands, results = self.operands(node), items(node, "O")
        signature = _signature(dialect, name, len(operands), len(results))
        operator = Operator(signature.type, attrs=dict(signature.implied), saved_type=name, index=index)
        _read_attributes(node, operator, signature)

        for slot, names in zip(signature.inputs, operands, strict=False):
            if slot and names:
                operator.inputs.setdefault(slot, []).extend(names)
                if slot in signature.mutable:
                    self.mutable_operands.append((operator, slot, signature.mutable[slot]))
        for position, (slot, result) in enumerate(zip(signature.outputs, results, strict=False)):
            if position == 0 and signature.overwrites is not None:
                names = [_only(_flat(operands[signature.overwrites :][:1]), "tensors to overwrite")]
                self.bind(member(result, "%", int), names)
            else:
                names = self.define(name.rstrip("_"), result, keep_absent="regions" in node)
            if names:
                operator.outputs.setdefault(slot, []).extend(names)
        return operator


def _signature(dialect: str, name: str, operand_count: int, result_count: int) -> Signature:
    if dialect == "1" and name in ("if", "while"):
        inputs: list[str | None] = ["Cond", *["X"] * (operand_count - 1)]
        return Signature("if" if name == "if" else "pd_op.while", inputs, ["Out"] * result_count)
    if dialect == "1" and name == "pylayer":
        return Signature(name, ["Input"] * operand_count, ["Out"] * result_count)
    if name == "rms_norm" and operand_count == 5:  # until 3.3, the name meant this operator
        name = "fused_rms_norm_quant"
    signature = signatures().get(name) if dialect == "1" else None
    if signature is None:
        is_taken = eras.is_known_operator(name) or name in signatures() or name == "if"
        return Signature(f"pd_op.{name}" if is_taken else name, ["X"] * operand_count, ["Out"] * result_count)
    if operand_count > len(signature.inputs) or result_count > len(signature.outputs):
        raise DamageError(
            f"there are {operand_count} operands and {result_count} results, "
            f"where Paddle has {len(signature.inputs)} and {len(signature.outputs)}"
        )
    return signature


def _read_attributes(node: Node, operator: Operator, signature: Signature) -> None:
    for name, attribute in attribute_nodes(node).items():
        if name == "struct_name":
            operator.layer = text(attribute_value(attribute))
        elif name == "op_callstack":
            operator.source = user_frame(checked(attribute_value(attribute), list, "a call stack"))
        elif not eras.is_irrelevant(operator.type, name):
            operator.attrs[signature.renamed.get(name, name)] = attribute_value(attribute)


def _attribute(node: Node, name: str, default: object = None, key: str = "A") -> Any:
    attribute = attribute_nodes(node, key).get(name)
    return default if attribute is None else attribute_value(attribute)


def _flat(operands: list[list[str]]) -> list[str]:
    return [name for names in operands for name in names]


def _only(found: list[Any], what: str) -> Any:
    if len(found) != 1:
        raise DamageError(f"there are {len(found)} {what} instead of one")
    return found[0]
