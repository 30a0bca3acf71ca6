"""Read the signatures of PIR's operators from the C++ headers in the installed Paddle's wheel."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from fluid.dtypes import TYPE_NUMBERS, UNSET

HEADERS = Path(paddle.__file__).parent / "include/paddle/fluid/pir/dialect/operator/ir"
NOT_FORWARD = re.compile(r"_grad(_|$)|_(sp|sr|xpu)_?$|^(data|feed|fetch)$")
CLASS = re.compile(r'name\(\) \{\s*return "pd_op\.(\w+)";(.*?)\n\};', re.DOTALL)
PARAMETER = re.compile(r"\s*([^=,]*?[ &*])(\w+)\s*(?:=\s*(\{[^}]*\}|\"[^\"]*\"|[^,]*))?\s*(?:,|$)")


@dataclass
class PirOperator:
    operands: list[str]
    results: list[str]
    attrs: dict[str, str]  # with their C++ types; one that is also an operand is a mutable attribute
    defaults: dict[str, Any]


def read_headers() -> dict[str, PirOperator]:
    """Those of the forward operators."""
    return {name: read_class(body) for name, body in classes().items() if not NOT_FORWARD.search(name)}


@cache
def classes() -> dict[str, str]:
    source = "".join((HEADERS / name).read_text() for name in ("pd_op.h", "manual_op.h"))
    return dict(CLASS.findall(re.sub(r"//.*", "", source)))


def read_class(body: str) -> PirOperator:
    operator = PirOperator(accessors(body, "operand_source"), accessors(body, "result"), {}, {})
    for parameters in re.findall(r"OperationArgument &argument,(.*?)\);", body, re.DOTALL):
        # Some hand-written classes lack an accessor for their last operands.
        values = [name.rstrip("_") for name in re.findall(r"pir::Value>? &?(\w+)", parameters)]
        operator.operands += values[len(operator.operands) :]
        for cpp_type, name, default in PARAMETER.findall(parameters):
            if "pir::" not in cpp_type:
                operator.attrs.setdefault(name, cpp_type.strip())
                value = literal(default.strip(), cpp_type)
                if value is not None:
                    operator.defaults.setdefault(name, value)
    return operator


def accessors(body: str, call: str) -> list[str]:
    names = {int(index): name for name, index in re.findall(rf"(\w+)\(\) \{{\s*return {call}\((\d+)\)", body)}
    return [names[index] for index in range(len(names))]


def literal(source: str, cpp_type: str) -> Any:
    """Evaluate a C++ default argument, or return None if it is not a plain value."""
    if "DataType::" in source:
        return TYPE_NUMBERS.get(source.rpartition("::")[2].lower(), UNSET)
    source = re.sub(r"(?<=\d)\.?f\b|(?<=\d)\.$", "", source).replace("{", "[").replace("}", "]")
    try:
        value = json.loads(source)
    except ValueError:
        return None
    return float(np.float32(value)) if cpp_type.strip() == "float" else value
