"""The root of the project's exceptions, and the one that the readers raise."""


class FluidOnnxError(Exception):
    """Something that the user can put right. The commands print its message and exit with status 2."""

    names_its_operator = False  # so that the operators around that one do not add their names


class UsageError(FluidOnnxError):
    """An argument is wrong, or does not fit the model."""


class ModelError(FluidOnnxError):
    """The model's files are missing, damaged, or not an inference model."""
