"""Print the protobuf operators of the Paddle that runs this script, one a line. Works from Fluid 1.8 on.

python extras/tables/describe_operators.py > extras/tables/operators-2.6.2.json
"""

from __future__ import annotations

import importlib
import json
from typing import Any

import paddle

BOOKKEEPING = {"op_role", "op_role_var", "op_device", "op_callstack", "op_namescope", "with_quant_attr"}


def describe_operators() -> dict[str, dict[str, Any]]:
    framework = importlib.import_module(f"paddle.{'base' if hasattr(paddle, 'base') else 'fluid'}.framework")
    operators = {}
    for proto in framework.get_all_op_protos():
        defaults = dict(framework.core.get_op_attrs_default_value(proto.type.encode()))
        if hasattr(framework.core, "get_op_extra_attrs"):
            defaults.update(framework.core.get_op_extra_attrs(proto.type))
        operators[proto.type] = {
            "inputs": [slot.name for slot in proto.inputs],
            "outputs": [slot.name for slot in proto.outputs],
            "required": [attr.name for attr in proto.attrs if attr.name not in {*defaults, *BOOKKEEPING}],
            "defaults": {name: plain(defaults[name]) for name in sorted(set(defaults) - BOOKKEEPING)},
        }
    return operators


def plain(value: Any) -> Any:
    """Unwrap Paddle's Scalar."""
    return value.value() if hasattr(value, "value") else value


def one_a_line(table: dict[str, Any]) -> str:
    return "{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(table[name])}" for name in sorted(table)) + "\n}\n"


if __name__ == "__main__":
    print(one_a_line(describe_operators()), end="")
