"""Gives all the channels of a quantised weight one zero point, which QLinearConv needs in older onnxruntimes.

Symmetric ranges should see to that, but the quantiser gives a channel of zeros, common in trained models, another.
"""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

MIDDLE = 128


def centre_zero_points(graph: onnx.GraphProto, folder: Path) -> None:
    """`folder` holds any external data, which is changed in place."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type != "DequantizeLinear" or len(node.input) < 3 or node.input[0] not in constants:
            continue
        weight, points = constants[node.input[0]], constants[node.input[2]]
        if weight.data_type != onnx.TensorProto.UINT8 or np.unique(old := _read(points, folder)).size == 1:
            continue
        axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 1)
        channels_last = np.moveaxis(_read(weight, folder), axis, -1).astype(np.int16)
        _write(weight, np.moveaxis(np.clip(channels_last - old + MIDDLE, 0, 255), -1, axis), folder)
        _write(points, np.full_like(old, MIDDLE), folder)


def _read(tensor: onnx.TensorProto, folder: Path) -> np.ndarray:
    if not uses_external_data(tensor):
        return numpy_helper.to_array(tensor)
    place = ExternalDataInfo(tensor)
    values = np.fromfile(folder / place.location, np.uint8, math.prod(tensor.dims), offset=place.offset or 0)
    return values.reshape(tensor.dims)


def _write(tensor: onnx.TensorProto, values: np.ndarray, folder: Path) -> None:
    if not uses_external_data(tensor):
        tensor.CopyFrom(numpy_helper.from_array(values.astype(np.uint8), tensor.name))
        return
    place = ExternalDataInfo(tensor)
    with (folder / place.location).open("r+b") as file:
        file.seek(place.offset or 0)
        file.write(values.astype(np.uint8).tobytes())
