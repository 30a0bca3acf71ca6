"""A validation's settings, checked before anything slow starts."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from fluid.read.configs.choosing import ConfigOptions
from fluid_onnx.errors import UsageError
from fluid_onnx.running.backends import DEFAULT_BACKEND
from fluid_onnx.running.ports import Ports
from fluid_onnx.support.constants import PICTURE_INPUT
from fluid_onnx.support.text import nearest
from fluid_onnx.translate.given_shapes import GivenShapes, checked_shapes
from fluid_onnx.validation.tolerance import DEFAULT_DECIMAL, Tolerance
from fluid_onnx.write.files import PathLike

_MOST_DECIMALS = 30
_PATHS = ("data", "save_reference", "reference", "report", "reproducer")
# They need Paddle, or choose the inputs, which a reference file has settled.
_NOT_WITH_A_REFERENCE = ("data", "paddle", "paddle_python", "save_reference", "reproducer")


@dataclass(frozen=True, kw_only=True)
class ValidationOptions(ConfigOptions):
    """Named as the command's flags are."""

    a: float = 0.0
    b: float = 1.0
    batch_size: int = 10
    seed: int = 0
    expected_decimal: int | None = None
    rtol: float | None = None
    input_shape: GivenShapes | None = None
    data: Path | None = None
    backend: str = DEFAULT_BACKEND
    paddle: str | None = None
    paddle_python: PathLike | None = None
    save_reference: Path | None = None
    reference: Path | None = None
    timeout: float = 300
    report: Path | None = None
    reproducer: Path | None = None

    def __post_init__(self) -> None:
        rules = {
            "--a and --b must be finite, and --a no more than --b": 0 <= self.b - self.a < math.inf,
            "--batch_size must be 1 or more": self.batch_size >= 1,
            "--seed must not be negative": self.seed >= 0,
            f"--expected_decimal must be within ±{_MOST_DECIMALS}": abs(self.expected_decimal or 0) <= _MOST_DECIMALS,
            "--rtol must be finite and not negative": self.rtol is None or 0 <= self.rtol < math.inf,
            "--timeout must be more than 0 seconds, and at most a million": 0 < self.timeout <= 1e6,
            "--paddle takes only 'auto'; an interpreter goes to --paddle_python": self.paddle in (None, "auto"),
            "Give --paddle auto or --paddle_python, not both": not (self.paddle and self.paddle_python),
        }
        for name in _NOT_WITH_A_REFERENCE:
            rules[f"--{name} cannot be used with --reference"] = not (self.reference and getattr(self, name))
        for rule, holds in rules.items():
            if not holds:
                raise UsageError(f"{rule}.")

    @classmethod
    def from_names(cls, values: Mapping[str, Any]) -> ValidationOptions:
        """From a mapping that has each field, and may have more. None stands for a field's default.

        The default backend is that of the mapping's `target`.
        """
        given = {field.name: values[field.name] for field in fields(cls) if values[field.name] is not None}
        paths: dict[str, Any] = {name: Path(given[name]) if given[name] else None for name in _PATHS if name in given}
        if "backend" not in given and values.get("target"):
            from fluid_onnx.targets import target_named  # it loads makers, which checking a file does not need

            given["backend"] = target_named(values["target"]).backend
        return cls(**given | paths)

    @property
    def tolerance(self) -> Tolerance | None:
        """The bound that the user chose, if any."""
        if self.expected_decimal is None and self.rtol is None:
            return None
        return Tolerance(DEFAULT_DECIMAL if self.expected_decimal is None else self.expected_decimal, self.rtol)

    @property
    def has_default_range(self) -> bool:
        return (self.a, self.b) == (ValidationOptions.a, ValidationOptions.b)

    def idle_flag_notes(self, *, converts: bool) -> Iterator[str]:
        source = "--reference" if self.reference else "--data" if self.data else None
        if source and (not self.has_default_range or self.seed != ValidationOptions.seed):
            yield f"--a, --b and --seed had no effect: the inputs came from {source}."
        if source and self.input_shape and not converts:
            yield f"--input_shape did not choose the sizes that were compared: they came from {source}."
        if self.reference and self.batch_size != ValidationOptions.batch_size:
            yield "--batch_size had no effect: the inputs came from --reference."

    def pinned_shapes(self, ports: Ports) -> dict[str, list[int | None]]:
        """The sizes that the file fixes, and those that the user chose among the rest."""
        shapes, program = ports.fixed_shapes(), ports.program
        for given, sizes in checked_shapes(self.input_shape).items():
            name = ports.file.renamed.get(given, given)
            if name == PICTURE_INPUT and name not in program.inputs:
                continue  # It shaped an export with preprocessing, whose network is what `ports` stands for.
            if name not in program.inputs:
                if any(ports.file.renamed.get(own, own) == name for own in ports.inputs):
                    continue  # The input of a cut, whose value and shape come from Paddle.
                raise UsageError(f"--input_shape: the model has no input '{name}'.{nearest(name, program.inputs)}")
            chosen = [None if isinstance(size, str) or size < 0 else size for size in sizes]
            fixed = shapes.get(name, [None] * len(program.variables[name].shape or chosen))
            if (
                0 in chosen
                or len(fixed) != len(chosen)
                or any(a and b and a != b for a, b in zip(fixed, chosen, strict=True))
            ):
                takes = [size or -1 for size in fixed]
                raise UsageError(f"--input_shape: {ports.file.name} takes {given} as {takes}, not {sizes}.")
            shapes[name] = [a or b for a, b in zip(fixed, chosen, strict=True)]
        return shapes
