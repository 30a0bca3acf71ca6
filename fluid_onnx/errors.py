"""The exceptions that the package raises. All are FluidOnnxError."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from fluid.errors import FluidOnnxError, ModelError, UsageError

__all__ = [
    "CompressionError",
    "FluidOnnxError",
    "InternalError",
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


class CompressionError(FluidOnnxError):
    """Within its bounds on the error, compression gains too little. Nothing was written."""


class PluginError(FluidOnnxError):
    """A plug-in did not load, or one of its makers raised an exception."""


class OutputError(FluidOnnxError):
    """A file could not be written. Any earlier one is as it was."""


class ValidationError(FluidOnnxError):
    """Paddle and the ONNX runtime could not be compared."""


class InternalError(FluidOnnxError):
    """A bug in this package, not in the model or the arguments."""

    def __init__(self, fault: str, place: str | None = None) -> None:
        super().__init__(fault, place)
        self.fault = fault
        self.place = place

    def __str__(self) -> str:
        return (
            f"a bug in fluid-onnx{f', in {self.place}' if self.place else ''}: {self.fault}\n"
            "Please report it, with what the same command prints with --debug."
        )


@contextmanager
def our_faults_in(place: str) -> Iterator[None]:
    """Whatever is raised in the block without an explanation for the user is a bug of ours."""
    try:
        yield
    except InternalError as error:
        if error.place:
            raise
        raise InternalError(error.fault, place) from error
    except (FluidOnnxError, MemoryError, BrokenPipeError):
        raise
    except Exception as error:
        raise InternalError(f"{type(error).__name__}: {error}", place) from error
