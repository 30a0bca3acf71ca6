"""Compare an export with real Paddle, and trace a mismatch to its operator."""

from fluid_onnx.validation.api import validate
from fluid_onnx.validation.result import ValidationResult

__all__ = ["ValidationResult", "validate"]
