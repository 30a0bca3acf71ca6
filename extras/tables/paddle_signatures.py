"""Write fluid/read/pir_signatures.json and fluid/read/defaults.json, and list the names that found no match in Fluid.

    python -m extras.tables.paddle_signatures

The sources are the installed Paddle 3 and the two operators-*.json files that describe_operators.py wrote.
Settle each name that is listed, in pir_overrides.py: either Fluid lacks it, or it needs a new name.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from paddle.base import core

from extras.tables.describe_operators import describe_operators, one_a_line
from extras.tables.pir_headers import PirOperator, classes, read_class, read_headers
from extras.tables.pir_overrides import (
    COUNTS,
    GRADIENT_SLOTS,
    GRADIENTS,
    IMPLIED,
    OVERWRITES,
    RENAMES,
    RETIRED_DEFAULTS,
    THIRD_GRADIENT_SLOTS,
    TYPES,
)
from fluid.read.eras import is_irrelevant
from fluid.read.pir_signatures import camel_case

HERE = Path(__file__).parent
Table = dict[str, dict[str, Any]]

FLUID_1: Table = json.loads((HERE / "operators-1.8.5.json").read_text())
FLUID_2: Table = json.loads((HERE / "operators-2.6.2.json").read_text())
for described in (FLUID_1, FLUID_2):
    described["sync_batch_norm"] = described["batch_norm"]  # which only builds for GPUs register
FLUID = FLUID_1 | FLUID_2


def fluid_types() -> dict[str, str | None]:
    """Map each kernel's name, which is the PIR operator's, to the newest Fluid operator that runs it."""
    oldest_first = sorted(FLUID, key=lambda name: (name in FLUID_2, name.endswith("2")))
    return {core._get_phi_kernel_name(name): name for name in oldest_first} | TYPES


def alike(name: str, candidates: list[str]) -> str | None:
    """Find the candidate that differs from `name` only in case and underscores."""
    matches = [other for other in candidates if other.lower().replace("_", "") == name.lower().replace("_", "")]
    return name if name in matches else next(iter(matches), None)


class Translation:
    """One PIR operator in Fluid's words."""

    def __init__(self, name: str, pir: PirOperator, fluid_type: str | None) -> None:
        self.name, self.pir, self.base = name, pir, name.rstrip("_")
        self.fluid = FLUID[fluid_type] if fluid_type else {"inputs": [], "outputs": [], "required": [], "defaults": {}}
        self.fluid_attrs = [*self.fluid["required"], *self.fluid["defaults"]]
        self.type = fluid_type or (f"pd_op.{self.base}" if self.base in FLUID else self.base)
        self.unmatched: list[str] = []
        before, _, after = RENAMES.get(self.base, "").partition("->")
        self.renames, self.result_renames = (dict(pair.split("=") for pair in side.split()) for side in (before, after))

    def attribute(self, name: str) -> str:
        found = self.renames.get(name) or alike(name, self.fluid_attrs)
        if not found and not is_irrelevant(self.type, name):
            self.unmatched.append(name)
        return found or name

    def slot(self, name: str, side: str, siblings: list[str]) -> str:
        slots = self.fluid[side]
        found = alike(name, slots) or (slots[0] if len(slots) == len(siblings) == 1 else None)
        if not found:
            self.unmatched.append(camel_case(name))
        return found or camel_case(name)

    def is_mutable(self, operand: str) -> bool:
        """Tell whether an operand stands for an attribute. Fluid has the last word where it knows the name."""
        if operand in self.renames:
            return self.renames[operand] in self.fluid_attrs
        is_only_a_slot = alike(operand, self.fluid["inputs"]) and not alike(operand, self.fluid_attrs)
        return operand in self.pir.attrs and not is_only_a_slot

    def kind(self, attribute: str) -> str:
        cpp_type = self.pir.attrs[attribute]
        if "vector" in cpp_type or "IntArray" in cpp_type:
            return "list"
        return "int" if "int" in cpp_type or attribute in COUNTS else "number"

    def operand(self, name: str) -> str | None:
        if name in self.renames:
            return self.renames[name] or None
        return self.attribute(name) if self.is_mutable(name) else self.slot(name, "inputs", self.pir.operands)

    def signature(self) -> dict[str, Any]:
        pir = self.pir
        inputs = [self.operand(name) for name in pir.operands]
        outputs = [self.result_renames.get(name) or self.slot(name, "outputs", pir.results) for name in pir.results]
        slots = dict(zip(pir.operands, inputs, strict=True))
        attrs = {name: self.attribute(name) for name in pir.attrs if name not in slots or self.is_mutable(name)}
        optional = {
            "mutable": {slots[name]: self.kind(name) for name in slots if self.is_mutable(name)},
            "renamed": {name: fluid for name, fluid in attrs.items() if name != fluid},
            "implied": IMPLIED.get(self.base),
        }
        entry = {"type": self.type, "inputs": inputs, "outputs": outputs} | {k: v for k, v in optional.items() if v}
        overwrites = OVERWRITES.get(self.name, 0 if self.name.endswith("_") and inputs and len(outputs) == 1 else None)
        return entry if overwrites is None else entry | {"overwrites": overwrites}

    def defaults(self) -> dict[str, Any]:
        """PIR's defaults for the attributes that Fluid lacks."""
        return {name: value for name, value in self.pir.defaults.items() if name in self.unmatched}


def gradient_signatures(forward: Table) -> Table:
    """A gradient has the type of its operator with PIR's ending, and that operator's attributes."""
    table = {}
    for orders, names in GRADIENTS.items():
        for name in names.split():
            for ending in ("_grad", "_double_grad", "_triple_grad")[:orders]:
                table[name + ending] = gradient_signature(forward[name], ending, read_class(classes()[name + ending]))
    return dict(sorted(table.items()))


def gradient_signature(forward: dict[str, Any], ending: str, pir: PirOperator) -> dict[str, Any]:
    renamed = {old: new for old, new in forward.get("renamed", {}).items() if old in pir.attrs}
    attributes = [renamed.get(name, name) for name in pir.operands if name in pir.attrs]
    if ending == "_triple_grad":
        slots = THIRD_GRADIENT_SLOTS[len(pir.operands)].format(kept=GRADIENT_SLOTS.get(pir.operands[0]))
        inputs, outputs = map(str.split, slots.split("->"))
    else:
        inputs = [GRADIENT_SLOTS[name] for name in pir.operands if name not in pir.attrs] + attributes
        outputs = [GRADIENT_SLOTS[name] for name in pir.results]
    optional = {"mutable": {name: forward["mutable"][name] for name in attributes}, "renamed": renamed}
    entry = {"type": forward["type"] + ending, "inputs": inputs, "outputs": outputs}
    return entry | {key: value for key, value in optional.items() if value}


def first_era(name: str, newest: Table) -> int | None:
    """Return the major release that brought a protobuf operator, if that was after Fluid."""
    if name in FLUID_1:
        return None
    return 2 if name in FLUID_2 else 3 if name in newest else None


def defaults_table(translations: list[Translation]) -> Table:
    """Merge every era's defaults under "all", 2.6's first, and note where an era differs."""
    eras = {"1.x": FLUID_1, "3.x": describe_operators(), "2.x": FLUID_2}
    merged: Table = {name: dict(defaults) for name, defaults in RETIRED_DEFAULTS.items()}
    for translation in translations:
        merged.setdefault(translation.type, {}).update(translation.defaults())
    for operators in eras.values():
        for name, operator in operators.items():
            if not name.endswith("_grad"):
                merged.setdefault(name, {}).update(operator["defaults"])

    table = {}
    for name, defaults in merged.items():
        common = {key: defaults[key] for key in sorted(defaults) if not is_irrelevant(name, key)}
        entry: dict[str, Any] = {"since": first_era(name, eras["3.x"]), "all": common}
        for era, operators in eras.items():
            own = operators.get(name, {}).get("defaults", {})
            entry[era] = {key: value for key, value in own.items() if common.get(key, value) != value}
        table[name] = {era: values for era, values in entry.items() if values}
    return table


def generate() -> tuple[Table, Table, dict[str, list[str]]]:
    """Return the signatures, the defaults, and each operator's names that its Fluid counterpart lacks."""
    types = fluid_types()
    translations = [Translation(name, pir, types.get(name.rstrip("_"))) for name, pir in read_headers().items()]
    signatures = {translation.name: translation.signature() for translation in translations}
    unmatched = {
        each.base: sorted(set(each.unmatched)) for each in translations if each.unmatched and each.type in FLUID
    }
    return signatures | gradient_signatures(signatures), defaults_table(translations), unmatched


def main() -> None:
    signatures, defaults, unmatched = generate()
    (HERE.parents[1] / "fluid/read/pir_signatures.json").write_text(one_a_line(signatures))
    (HERE.parents[1] / "fluid/read/defaults.json").write_text(one_a_line(defaults))
    for name, names in sorted(unmatched.items()):
        print(f"{name}: {' '.join(names)}")


if __name__ == "__main__":
    main()
