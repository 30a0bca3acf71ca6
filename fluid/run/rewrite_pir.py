"""Rewrite a saved PIR program for Paddle to run: to fetch intermediate values, or to keep a few operators."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from fluid.program import Program
from fluid.run.taps import START, Excerpt, Tap

Json = dict[str, Any]

_TENSOR = "0.t_dtensor"
_INPUTS = {"1.data", "1.feed"}
# Makers need these operations' results as constants, so an excerpt keeps them rather than feeding their values.
_CONSTANTS = {"p", "1.full", "1.full_int_array", "1.assign_value_", "1.assign_value"}
_VALUE_NAME = re.compile(r".*_(\d+)(?:\.(\d+))?", re.DOTALL)
_TYPE_NAMES = {"f": "float", "i": "int", "ui": "uint", "c": "complex", "bf": "bfloat"}


def with_taps(program: Program, taps: Sequence[Tap], *, only: bool = False) -> bytes:
    """Return the program with an output for each tap: after its own outputs, or else `only` those."""
    saved = SavedProgram(program)
    added: dict[int, list[Json]] = {}
    fetches = []
    for column, tap in enumerate(taps, 0 if only else len(program.outputs)):
        operations, value = saved.find(tap.variable)
        # A copy, because a later operation may overwrite the value in place.
        copy = saved.new_value(value["TT"])
        operations.append({"#": "1.assign", "A": [], "I": [{"%": value["%"]}], "O": [copy], "OA": []})
        source = saved.makers[operations[0]["I"][0]["%"]]
        added.setdefault(max(tap.after, source), []).extend(operations)
        fetches.append(saved.fetch(copy, f"fluid_onnx.tap_{column}", column))
    kept: list[Json] = []
    for index, op in saved.operations.items():
        is_declaration = op["#"] == "p" or op["#"] in _INPUTS
        is_needed = index <= max(added, default=START) and op["#"] != "1.fetch"
        if not only or is_declaration or is_needed:
            kept.append(op)
        kept += added.get(index, ())
    return saved.dump(kept + fetches)


def excerpt(program: Program, indices: Collection[int], outputs: dict[str, str]) -> Excerpt:
    """Keep the top-level operators with these indices, fetching the variables that are the values of `outputs`."""
    saved = SavedProgram(program)
    kept: list[Json] = []
    wanted: dict[int, int] = {}  # value -> its first reader among those kept
    for index, op in reversed(saved.operations.items()):
        results = [value for value in results_of(op) if value["%"] in wanted]
        unfeedable = any(value["TT"]["#"] != _TENSOR for value in results)
        fills_array = any(number in wanted and "array" in saved.values[number]["TT"]["#"] for number in _reads(op))
        unpacks = op["#"] == "0.split" and saved.makers[op["I"][0]["%"]] in indices and index < max(indices)
        if index in indices or unfeedable or fills_array or unpacks or (results and op["#"] in _CONSTANTS):
            kept.insert(0, op)
            wanted.update((number, index) for number in _reads(op) if number in saved.values)
    made = {value["%"] for op in kept for value in results_of(op)}
    inputs, feeds = {}, []
    for number in sorted(wanted.keys() - made):
        maker = saved.operations[saved.makers[number]]
        name = _name(maker) if maker["#"] in _INPUTS else f"{maker['#'].partition('.')[2]}_{number}"
        inputs[name] = Tap(name, max((index for index in saved.operations if index < wanted[number]), default=START))
        feeds.append(_data(name, saved.values[number]))
    for column, (name, variable) in enumerate(outputs.items()):
        operations, value = saved.find(variable)
        if not operations and value["%"] not in made and value["%"] not in wanted:
            # Operations in place go on calling their result by the name of the first one's operand.
            value = results_of(saved.operations[max(indices)])[0]
        kept += [*operations, saved.fetch(value, name, column)]
    stored = {name for name, variable in program.variables.items() if variable.stored}
    parameters = [_name(op) for op in kept if op["#"] == "p" and _name(op) in stored]
    return Excerpt(saved.dump(feeds + kept), inputs, parameters)


class SavedProgram:
    """The file's JSON, with its top-level operations and their results indexed."""

    def __init__(self, program: Program) -> None:
        self.document = json.loads(program.path.read_bytes())
        self.block = self.document["program"]["regions"][0]["blocks"][0]
        self.operations: dict[int, Json] = {}
        index = 0
        for op in self.block["ops"]:
            self.operations[index] = op
            index += sum(1 for _ in _walk(op))
        self.values = {value["%"]: value for op in self.operations.values() for value in results_of(op)}
        self.makers = {value["%"]: index for index, op in self.operations.items() for value in results_of(op)}
        by_kind = sorted(self.operations.values(), key=lambda op: op["#"] in _INPUTS)  # An input wins a shared name.
        self._named = {_name(op): results_of(op)[0] for op in by_kind if op["#"] == "p" or op["#"] in _INPUTS}
        numbers = [value["%"] for top in self.block["ops"] for op in _walk(top) for value in results_of(op)]
        self._numbers = itertools.count(max(numbers, default=0) + 1)

    def new_value(self, value_type: Json) -> Json:
        return {"%": next(self._numbers), "TT": value_type}

    def find(self, variable: str) -> tuple[list[Json], Json]:
        """Return a variable's value, after the operation that takes it out of its vector if it is in one."""
        if variable in self._named:
            return [], self._named[variable]
        match = _VALUE_NAME.fullmatch(variable)
        if not match:
            raise KeyError(variable)
        value = self.values[int(match[1])]
        if match[2] is None:
            return [], value
        elements = [self.new_value(element) for element in value["TT"]["D"]]
        return [{"#": "0.split", "A": [], "I": [{"%": value["%"]}], "O": elements, "OA": []}], elements[int(match[2])]

    def fetch(self, value: Json, name: str, column: int) -> Json:
        attributes = [attribute("name", "0.a_str", name), attribute("col", "0.a_i32", column)]
        return {"#": "1.fetch", "A": attributes, "I": [{"%": value["%"]}], "O": [self.new_value(value["TT"])], "OA": []}

    def dump(self, operations: list[Json]) -> bytes:
        self.block["ops"] = operations
        return json.dumps(self.document, separators=(",", ":")).encode()


def value_number(variable: str) -> int | None:
    """The value that a variable is the whole of, as its name tells."""
    match = _VALUE_NAME.fullmatch(variable)
    return int(match[1]) if match and match[2] is None else None


def _data(name: str, value: Json) -> Json:
    element, shape = value["TT"]["D"][:2]
    short = element["#"].removeprefix("0.t_")
    kind = short.rstrip("0123456789")
    attributes = [
        attribute("name", "0.a_str", name),
        attribute("shape", "1.a_intarray", shape),
        attribute("dtype", "1.a_dtype", _TYPE_NAMES.get(kind, kind) + short[len(kind) :]),
        attribute("place", "1.a_place", [0, 0, ""]),
    ]
    return {"#": "1.data", "A": attributes, "I": [], "O": [value], "OA": []}


def attribute(name: str, kind: str, value: Any) -> Json:
    return {"N": name, "AT": {"#": kind, "D": value}}


def _name(op: Json) -> str:
    return str(op["A"][3] if op["#"] == "p" else next(attr["AT"]["D"] for attr in op["A"] if attr["N"] == "name"))


def results_of(op: Json) -> list[Json]:
    return [op["O"]] if op["#"] == "p" else list(op.get("O", ()))


def _reads(op: Json) -> list[int]:
    return [operand["%"] for inner in _walk(op) for operand in inner.get("I", ())]


def _walk(op: Json) -> Iterator[Json]:
    yield op
    for region in op.get("regions", ()):
        for block in region["blocks"]:
            for inner in block["ops"]:
                yield from _walk(inner)
