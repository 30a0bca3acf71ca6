"""What a validation found."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from fluid_onnx.running.matching import Matches
from fluid_onnx.support.text import plain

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
    matches: Matches | None = None  # for detections, top-k and beams, which are sets
    idle: str | None = None  # how Paddle's values are such that a match proves nothing
    tied: bool = False  # it differs by a near-tie, and the errors are those on Paddle's side of the tie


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
    within: str | None = None  # the outermost loop or branch around the operator; `tensor` and the errors are its
    loop_pass: int | None = None  # for an operator in a loop: the first pass that differs, counted from 1


@dataclass(frozen=True)
class WorstSample:
    """Where the relative error is largest. All but the first two are None for an output that is a set."""

    run: int  # from 1
    output: str
    sample: int | None = None  # from 0: its index in the user's data, or else in the run's batch
    position: tuple[int, ...] | None = None  # in the output
    expected: complex | None = None
    got: complex | None = None


@dataclass(frozen=True)
class Sighting:
    """What one side finds in a picture."""

    lines: list[str]
    jpeg: bytes = field(repr=False)  # the picture, with any boxes or mask drawn on it


@dataclass(frozen=True)
class WorstPicture:
    path: str
    paddle: Sighting
    export: Sighting


@dataclass
class ValidationResult:
    """`str()` of it is what the command prints."""

    passed: bool
    verdict: str
    fluid_model: str
    onnx_model: str | None  # None where the model was converted for the occasion
    reference: str
    backend: str
    expected_decimal: int | None  # None, as `rtol` is then, where the bound is the model's own rounding
    rtol: float | None
    runs: list[Run]
    top1_agreement: dict[str, float] = field(default_factory=dict)  # by output, on the user's data
    notes: list[str] = field(default_factory=list)
    sha256: dict[str, str] = field(default_factory=dict)  # of `onnx_model`, `onnx_data`, `program` and `parameters`
    worst_sample: WorstSample | None = None
    worst_picture: WorstPicture | None = None  # where the data is pictures
    diagnosis: Diagnosis | None = None
    tensors: list[TensorComparison] = field(default_factory=list)  # of one run, where inner tensors were compared

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        from fluid_onnx.validation.summary import summary

        return summary(self)

    def to_dict(self) -> dict[str, Any]:
        """Return plain data for strict JSON, in which an infinite error is the string "inf"."""
        data = asdict(self)
        if worst := self.worst_picture:
            data["worst_picture"] = {"path": worst.path, "paddle": worst.paddle.lines, "export": worst.export.lines}
        return dict(plain(data))
