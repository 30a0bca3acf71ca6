"""Rewrite a saved PIR program to keep a log of the values in its loops and branches, as `taps.read_log` reads it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from fluid.program import Program
from fluid.run.rewrite_pir import Json, SavedProgram, attribute, results_of, value_number
from fluid.run.taps import BLOCK_START, LONGEST_LOG, Tap

_ON_CPU = attribute("place", "1.a_place", [1, 0, ""])
_AS_FLOATS = attribute("dtype", "1.a_dtype", "float32")


def with_log(program: Program, taps: Sequence[Tap]) -> bytes:
    """Return the program with the log as one more output."""
    return _Logger(SavedProgram(program), taps).rewrite(len(program.outputs))


class _Logger:
    def __init__(self, saved: SavedProgram, taps: Sequence[Tap]) -> None:
        self._saved = saved
        self._index = 0  # of the next operation of the original
        self._wanted: defaultdict[int, dict[str, int]] = defaultdict(dict)
        for number, tap in enumerate(taps):
            self._wanted[tap.after][tap.variable] = number
        self._log = self._new("f32", [-1])

    def rewrite(self, column: int) -> bytes:
        operations: list[Json] = []
        _add(operations, "1.assign", [self._number(operations, 0)], self._log)
        self._fill(operations, self._saved.block["ops"], [])
        return self._saved.dump([*operations, self._saved.fetch(self._log, "fluid_onnx.log", column)])

    def _fill(self, operations: list[Json], original: list[Json], pending: list[Json]) -> None:
        """`pending` holds the parts that are yet to be added to the log."""
        for op in original:
            wanted = self._wanted[self._index]
            self._index += 1
            if "regions" in op or op["#"] == "2.yield":
                self._flush(operations, pending)
            for block in (block for region in op.get("regions", ()) for block in region["blocks"]):
                inner, block["ops"] = block["ops"], []
                start = [wanted[BLOCK_START], 0] if BLOCK_START in wanted else []
                self._fill(block["ops"], inner, [self._number(block["ops"], number) for number in start])
            operations.append(op)
            own = {value["%"]: value for value in results_of(op)}
            for variable, number in wanted.items():
                if value := own.get(value_number(variable)):
                    pending += self._entry(operations, number, value)

    def _entry(self, operations: list[Json], number: int, value: Json) -> list[Json]:
        floats = _add(operations, "1.cast", [value], self._new("f32", value["TT"]["D"][1]), _AS_FLOATS)
        axes = attribute("start_axis", "0.a_i32", 0), attribute("stop_axis", "0.a_i32", -1)
        flat = _add(operations, "1.flatten", [floats], self._new("f32", [-1]), *axes)
        shape = _add(operations, "1.shape", [flat], self._new("i32", [1]))
        count = _add(operations, "1.cast", [shape], self._new("f32", [1]), _AS_FLOATS)
        return [self._number(operations, number), count, flat]

    def _flush(self, operations: list[Json], pending: list[Json]) -> None:
        if not pending:
            return
        parts = [self._log, *pending]
        vector = self._saved.new_value({"#": "0.t_vec", "D": [part["TT"] for part in parts]})
        _add(operations, "0.combine", parts, vector)
        start, end = (self._bound(operations, bound) for bound in (0, LONGEST_LOG))
        longer = _add(operations, "1.concat", [vector, start], self._new("f32", [-1]))
        along = _integers("axes", [0]), _integers("infer_flags", [1]), _integers("decrease_axis", [])
        cut = _add(operations, "1.slice", [longer, start, end], self._new("f32", [-1]), *along)
        _add(operations, "1.assign_out_", [cut, self._log], self._new("f32", [-1]))
        pending.clear()

    def _number(self, operations: list[Json], number: int) -> Json:
        filling = attribute("shape", "1.a_intarray", [1]), attribute("value", "0.a_f64", float(number))
        return _add(operations, "1.full", [], self._new("f32", [1]), *filling, _AS_FLOATS, _ON_CPU)

    def _bound(self, operations: list[Json], bound: int) -> Json:
        filling = _integers("value", [bound]), attribute("dtype", "1.a_dtype", "int64")
        return _add(operations, "1.full_int_array", [], self._new("i64", [1]), *filling, _ON_CPU)

    def _new(self, element: str, shape: list[int]) -> Json:
        return self._saved.new_value({"#": "0.t_dtensor", "D": [{"#": f"0.t_{element}"}, shape, "NCHW", [], 0]})


def _add(operations: list[Json], name: str, operands: list[Json], result: Json, *attributes: Json) -> Json:
    inputs = [{"%": operand["%"]} for operand in operands]
    operations.append({"#": name, "A": list(attributes), "I": inputs, "O": [result], "OA": []})
    return result


def _integers(name: str, values: list[int]) -> Json:
    return attribute(name, "0.a_array", [{"#": "0.a_i64", "D": value} for value in values])
