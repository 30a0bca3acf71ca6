"""Export PaddlePaddle inference models to ONNX. The public names are listed in docs/python-api.md."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from fluid_onnx.errors import (
    CompressionError,
    FluidOnnxError,
    InternalError,
    ModelError,
    OpsetError,
    OutputError,
    PluginError,
    UnsupportedError,
    UsageError,
    ValidationError,
)

if TYPE_CHECKING:
    from fluid_onnx.api.conversion import convert
    from fluid_onnx.api.conversion_result import ConversionResult
    from fluid_onnx.api.export import export
    from fluid_onnx.api.validating import validate
    from fluid_onnx.validation.verdict import ValidationResult

__version__ = "0.1.0"
__all__ = [
    "CompressionError",
    "ConversionResult",
    "FluidOnnxError",
    "InternalError",
    "ModelError",
    "OpsetError",
    "OutputError",
    "PluginError",
    "UnsupportedError",
    "UsageError",
    "ValidationError",
    "ValidationResult",
    "convert",
    "export",
    "validate",
]

# Imported on first use, so that `--help` does not wait for NumPy and ONNX.
_HOMES = {
    "ConversionResult": "api.conversion_result",
    "ValidationResult": "validation.verdict",
    "convert": "api.conversion",
    "export": "api.export",
    "validate": "api.validating",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fluid_onnx' has no attribute '{name}'")
    return getattr(importlib.import_module(f"fluid_onnx.{_HOMES[name]}"), name)
