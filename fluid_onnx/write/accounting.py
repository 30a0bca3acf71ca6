"""Accounts for the bytes of a model's parameters."""

from __future__ import annotations

from dataclasses import dataclass

from fluid.program import StoredTensor
from fluid_onnx.support.text import byte_size
from fluid_onnx.translate.walk import Converted


@dataclass(frozen=True)
class ParameterBytes:
    """Where the size goes. `read` is `unused` + `folded` + what was copied as it was."""

    read: int
    unused: int  # no output depends on them
    folded: int  # merged into other constants, or stored in another layout or type
    written: int  # every constant in the ONNX file

    def __str__(self) -> str:
        return ", ".join(f"{byte_size(count)} {name}" for name, count in vars(self).items())


def count_parameter_bytes(converted: Converted) -> ParameterBytes:
    scope, constants = converted.scope, converted.model.graph.constants()
    stored = {name: variable.stored for name, variable in scope.program.variables.items() if variable.stored}
    copied = {(value.data.path, value.data.offset) for value in constants if isinstance(value.data, StoredTensor)}
    used = [tensor for name, tensor in stored.items() if name in scope.parameters]
    read = sum(tensor.length for tensor in stored.values())
    return ParameterBytes(
        read=read,
        unused=read - sum(tensor.length for tensor in used),
        folded=sum(tensor.length for tensor in used if (tensor.path, tensor.offset) not in copied),
        written=sum(value.nbytes for value in constants),
    )
