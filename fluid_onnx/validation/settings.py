"""A validation's settings, checked before anything slow starts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

from fluid_onnx.errors import UsageError
from fluid_onnx.running.ports import Ports
from fluid_onnx.support.text import nearest
from fluid_onnx.translate.given_shapes import GivenShapes, checked_shapes
from fluid_onnx.validation.tolerance import Tolerance

DEFAULT_DECIMAL = 5
_REDUCED_RTOL = {"fp16": 2e-2, "int8": 1e-1}
_MOST_DECIMALS = 30


@dataclass(frozen=True)
class Options:
    """Named as the command's flags are."""

    a: float = 0.0
    b: float = 1.0
    batch_size: int = 10
    seed: int = 0
    expected_decimal: int | None = None
    rtol: float | None = None
    input_shape: GivenShapes | None = None
    data: Path | None = None
    backend: str = "onnxruntime"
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
        }
        for rule, holds in rules.items():
            if not holds:
                raise UsageError(f"{rule}.")

    def tolerance(self, precision: str | None) -> Tolerance:
        """An export of reduced precision is held to a relative error, unless the user chose a bound."""
        if self.expected_decimal is not None:
            return Tolerance(self.expected_decimal, self.rtol)
        return Tolerance(DEFAULT_DECIMAL, _REDUCED_RTOL.get(precision or "") if self.rtol is None else self.rtol)

    def pinned_shapes(self, binding: Ports) -> dict[str, list[int | None]]:
        """The sizes that the file fixes, and those that the user chose among the rest."""
        shapes, program = binding.fixed_shapes(), binding.program
        for given, sizes in checked_shapes(self.input_shape).items():
            name = binding.file.renamed.get(given, given)
            if name not in program.inputs:
                if any(binding.file.renamed.get(own, own) == name for own in binding.inputs):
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
                raise UsageError(f"--input_shape: {binding.file.name} takes {given} as {takes}, not {sizes}.")
            shapes[name] = [a or b for a, b in zip(fixed, chosen, strict=True)]
        return shapes
