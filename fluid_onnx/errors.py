"""The exceptions that the package raises. All are FluidOnnxError."""

from fluid.errors import FluidOnnxError, ModelError, UsageError

__all__ = [
    "FluidOnnxError",
    "ModelError",
    "OpsetError",
    "OutputError",
    "PluginError",
    "UnsupportedError",
    "UsageError",
    "ValidationError",
]


class UnsupportedError(FluidOnnxError):
    """The model uses something that cannot be converted exactly."""


class OpsetError(UnsupportedError):
    """The model needs a later opset than the one asked for."""

    def __init__(self, message: str, needed: int) -> None:
        super().__init__(message, needed)
        self.needed = needed

    def __str__(self) -> str:
        return str(self.args[0])


class PluginError(FluidOnnxError):
    """A plug-in did not load, or one of its makers raised an exception."""


class OutputError(FluidOnnxError):
    """A file could not be written. Any earlier one is as it was."""


class ValidationError(FluidOnnxError):
    """Paddle and the ONNX runtime could not be compared."""
