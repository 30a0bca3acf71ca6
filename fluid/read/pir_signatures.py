"""How each PIR operator is spelt in Fluid's vocabulary. The table is written by extras/tables/paddle_signatures.py."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Signature:
    type: str
    inputs: list[str | None]  # the slot of each operand; None for one whose content is never read
    outputs: list[str]  # the slot of each result
    mutable: dict[str, str] = field(default_factory=dict)  # slots that are attributes: "int", "number" or "list"
    renamed: dict[str, str] = field(default_factory=dict)  # attributes
    implied: dict[str, Any] = field(default_factory=dict)  # attributes that PIR spells in the operator's name
    overwrites: int | None = None  # the operand that the first result replaces


def camel_case(name: str) -> str:
    """Spell the slot of an operator that is newer than Fluid as Fluid would have."""
    return "".join(word[:1].upper() + word[1:] for word in name.split("_"))


@cache
def signatures() -> dict[str, Signature]:
    """Return the table, by name without the dialect."""
    table = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    return {name: Signature(**entry) for name, entry in table.items()}
