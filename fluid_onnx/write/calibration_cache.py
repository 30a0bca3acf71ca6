"""The scales of a quantised export, as the text that TensorRT's calibrators read and write."""

from __future__ import annotations

import struct
from pathlib import Path

import onnx

from fluid_onnx.write.files import atomic_write

_HEADER = "TRT-8XXX-EntropyCalibration2"


def write_calibration_cache(export: Path, path: Path) -> str:
    """Returns a sentence on what was done."""
    graph = onnx.ModelProto.FromString(export.read_bytes()).graph
    scalars = {weight.name: weight.raw_data for weight in graph.initializer if not weight.dims}
    quantisers = [node for node in graph.node if node.op_type == "QuantizeLinear" and node.input[1] in scalars]
    steps = {node.input[0]: struct.unpack("<f", scalars[node.input[1]])[0] for node in quantisers}
    if not steps:
        return f"{path} is not written, as the export has no QuantizeLinear with a scale for a whole tensor."
    lines = [_HEADER, *(f"{name}: {struct.pack('>f', step).hex()}" for name, step in steps.items())]
    with atomic_write(path) as file:
        file.write("".join(f"{line}\n" for line in lines).encode())
    return f"The scales of {len(steps)} tensors are in {path}. The export holds them too."
