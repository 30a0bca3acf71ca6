"""The command that builds an engine from the file."""

from __future__ import annotations

from pathlib import Path

from fluid.installing import pasteable
from fluid_onnx.graph.element_types import FLOAT16
from fluid_onnx.graph.values import Model, Value
from fluid_onnx.targets.survey import Survey

_FLAGS = ("--minShapes", "--optShapes", "--maxShapes")
# The least, usual and largest of a dynamic size. A program does not state them, so these are for the user to edit.
_BATCH = (1, 1, 8)
_PIXELS = (32, 320, 1280)
_LENGTH = (1, 128, 512)


def trtexec_advice(model: Model, survey: Survey, path: Path) -> list[str]:
    words = ["trtexec", f"--onnx={path}", f"--saveEngine={path.with_suffix('.engine')}"]
    if survey.nodes_of(["DequantizeLinear"]):
        words.append("--int8")
    if any(value.dtype == FLOAT16 for value in survey.read):
        words.append("--fp16")
    inputs = zip(model.input_names, model.graph.inputs, strict=True)
    ranges = {name: _ranges(value) for name, value in inputs if value.size is None}
    for which, flag in enumerate(_FLAGS if ranges else ()):
        shapes = [f"{_label(name)}:{'x'.join(str(size[which]) for size in sizes)}" for name, sizes in ranges.items()]
        words.append(f"{flag}={','.join(shapes)}")
    lead = "Set the ranges to the sizes that you feed, and build the engine" if ranges else "Build the engine"
    return [
        f"{lead} with: {pasteable(*words)}",
        "The file follows TensorRT's documented limits. Validation runs it in onnxruntime, not in TensorRT.",
    ]


def _ranges(value: Value) -> list[tuple[int, int, int]]:
    inner = _PIXELS if value.rank > 3 else _LENGTH
    return [(size,) * 3 if isinstance(size, int) else inner if axis else _BATCH for axis, size in enumerate(value.dims)]


def _label(name: str) -> str:
    return f"'{name}'" if ":" in name else name
