"""What a validation found."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Kind = Literal["jump", "tie", "drift", "runtime"]


@dataclass(frozen=True)
class OutputComparison:
    name: str
    shape: tuple[int, ...]  # Paddle's
    dtype: str
    passed: bool
    absolute_error: float  # infinite where the two cannot be subtracted
    relative_error: float  # as a share of the output's largest magnitude
    decimals: int | None  # None where the two are equal, or `problem` says why there is no figure
    problem: str | None = None


@dataclass(frozen=True)
class Run:
    """One set of inputs, given to both sides."""

    inputs: dict[str, tuple[int, ...]]
    outputs: list[OutputComparison]

    @property
    def passed(self) -> bool:
        return all(output.passed for output in self.outputs)


@dataclass(frozen=True)
class TensorComparison:
    """An intermediate tensor. Its errors are relative; for integers they are the share of values that differ."""

    name: str
    operator: str
    shape: tuple[int, ...]
    error: float | None  # with all that earlier operators added
    own_error: float | None  # when its nodes are given Paddle's values for their inputs


@dataclass(frozen=True)
class OperatorDetails:
    name: str  # `type.index`, which the names of its ONNX nodes start with
    type: str
    index: int
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    attributes: dict[str, Any]
    layer: str
    source: str


@dataclass(frozen=True)
class Diagnosis:
    """Where a mismatch comes from.

    `jump`: the operator computes something else. `tie`: it makes a choice that rounding tipped. `drift`: rounding adds
    up, and the operator adds the most. `runtime`: the file is right, and the runtime is not.
    """

    kind: Kind
    explanation: str
    operator: OperatorDetails | None = None
    tensor: str | None = None
    merged_with: list[str] = field(default_factory=list)  # operators with no tensor between them and this one
    nodes: list[str] = field(default_factory=list)
    error_before: float | None = None
    error_after: float | None = None
    own_error: float | None = None
    later: list[str] = field(default_factory=list)  # further operators that compute something else


@dataclass
class ValidationResult:
    """`str()` of it is what the command prints."""

    passed: bool
    verdict: str
    fluid_model: str
    onnx_model: str | None  # None where the model was converted for the occasion
    reference: str
    backend: str
    expected_decimal: int
    rtol: float | None
    runs: list[Run]
    top1_agreement: dict[str, float] = field(default_factory=dict)  # by output, on the user's data
    notes: list[str] = field(default_factory=list)
    diagnosis: Diagnosis | None = None
    tensors: list[TensorComparison] = field(default_factory=list)  # after a mismatch or a weak match; for a report

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        from fluid_onnx.validation.summary import summary

        return summary(self)

    def to_dict(self) -> dict[str, Any]:
        """Return plain data for strict JSON, in which an infinite error is the string "inf"."""
        return dict(_plain(asdict(self)))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)
