"""Remake fluid_onnx/targets/onnxruntime/kernels.json: the element types that onnxruntime's CPU kernels take.

    python extras/tables/onnxruntime_kernels.py PYTHON_WITH_THE_OLDEST_ONNXRUNTIME

Each operator has rows of [first opset, type parameter, types now, types in the oldest release too].
"""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path

TABLE = Path(__file__).resolve().parents[2] / "fluid_onnx" / "targets" / "onnxruntime" / "kernels.json"
OPSETS = range(11, 28)
LAST_OPSET_OF_OLDEST = 19
LETTERS = {
    "bool": "?",
    "int8": "b",
    "uint8": "B",
    "int16": "h",
    "int32": "i",
    "int64": "q",
    "float": "f",
    "double": "d",
}
LIST_KERNELS = """
import json
from onnxruntime.capi._pybind_state import get_all_opkernel_def
kernels = [k for k in get_all_opkernel_def() if k.provider == "CPUExecutionProvider" and not k.domain]
print(json.dumps([[k.op_name, k.version_range, k.type_constraints] for k in kernels]))
"""
# These run as their definitions in other operators, which are float32 only.
EXPANDED = [[name, [1, 99], {"T": ["tensor(float)"]}] for name in ("HardSwish", "Mish")]
TAKE_EVERY_TYPE = {"Cast"}  # so they need no rows, which have no letter for bfloat16
FLOAT64_ONLY_IN_NAME = {"GRU", "LSTM"}  # registered for it, but they fail when run


def kernels(python: str) -> dict[tuple[str, str, int], set[str]]:
    found: dict[tuple[str, str, int], set[str]] = {}
    for name, (first, last), constraints in (
        json.loads(subprocess.check_output([python, "-c", LIST_KERNELS])) + EXPANDED
    ):
        for parameter, types in constraints.items():
            letters = {letter for word, letter in LETTERS.items() if f"tensor({word})" in types}
            letters = set() if name in TAKE_EVERY_TYPE else letters
            letters -= {"d"} if name in FLOAT64_ONLY_IN_NAME else set()
            for opset in OPSETS:
                if letters and first <= opset <= last:
                    found.setdefault((name, parameter, opset), set()).update(letters)
    return found


def main() -> None:
    now, oldest = kernels(sys.executable), kernels(sys.argv[1])
    rows: dict[str, list[list[object]]] = {}
    for (name, parameter, opset), letters in sorted(now.items()):
        portable = letters & oldest.get((name, parameter, min(opset, LAST_OPSET_OF_OLDEST)), letters)
        row: list[object] = [parameter, "".join(sorted(letters)), "".join(sorted(portable))]
        if not rows.setdefault(name, []) or rows[name][-1][1:] != row:
            rows[name].append([opset, *row])
    lines = [f"{json.dumps(name)}: {json.dumps(row)}" for name, row in rows.items()]
    TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
