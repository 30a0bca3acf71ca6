"""Writes the ONNX file, passing weights through one at a time.

A protobuf message is its fields end to end, in any order. So the weights can follow the rest of the graph as
hand-framed fields, and never have to be inside a message in memory.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx

from fluid.program import StoredTensor
from fluid_onnx.errors import ModelError
from fluid_onnx.graph.values import Value
from fluid_onnx.support.progress import Progress
from fluid_onnx.write.destination import Destination
from fluid_onnx.write.files import atomic_write
from fluid_onnx.write.serialise import Skeleton, weight_header

LARGEST_MESSAGE = 2**31 - 2**20  # protobuf's limit, less room for the framing
PAGE = 4096  # external weights start on a page, so that runtimes can map them
CHUNK = 1 << 20
_FRAMING = 8  # bytes around a weight of usual size


def file_size(skeleton: Skeleton) -> int:
    """Within a few bytes for each weight."""
    headers = sum(weight_header(name, value).ByteSize() + _FRAMING for name, value in skeleton.weights.items())
    return skeleton.proto.ByteSize() + headers + _weight_bytes(skeleton)


def needs_external_data(skeleton: Skeleton) -> bool:
    framing = sum(len(name.encode()) + 100 for name in skeleton.weights)
    return skeleton.proto.ByteSize() + framing + _weight_bytes(skeleton) > LARGEST_MESSAGE


def write_single_file(skeleton: Skeleton, path: Path) -> None:
    model = onnx.ModelProto()
    model.CopyFrom(skeleton.proto)
    model.ClearField("graph")
    graph = skeleton.proto.graph.SerializeToString()
    prefixes = []
    for name, value in skeleton.weights.items():
        header = weight_header(name, value).SerializeToString()
        header += _field_start(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, value.nbytes)
        prefixes.append(_field_start(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, len(header) + value.nbytes) + header)
    graph_length = len(graph) + sum(map(len, prefixes)) + _weight_bytes(skeleton)
    with atomic_write(path) as file, Progress("Writing", _weight_bytes(skeleton)) as progress:
        file.write(model.SerializeToString() + _field_start(onnx.ModelProto.GRAPH_FIELD_NUMBER, graph_length) + graph)
        for prefix, value in zip(prefixes, skeleton.weights.values(), strict=True):
            file.write(prefix)
            _write_elements(value, file, progress)


def write_with_external_data(skeleton: Skeleton, destination: Destination) -> None:
    model = onnx.ModelProto()
    model.CopyFrom(skeleton.proto)
    with destination.writing_both() as (file, data), Progress("Writing", _weight_bytes(skeleton)) as progress:
        offset = 0
        for name, value in skeleton.weights.items():
            offset += data.write(bytes(-offset % PAGE))
            tensor = weight_header(name, value)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, entry in (("location", destination.data.name), ("offset", offset), ("length", value.nbytes)):
                tensor.external_data.add(key=key, value=str(entry))
            model.graph.initializer.append(tensor)
            _write_elements(value, data, progress)
            offset += value.nbytes
        file.write(model.SerializeToString())


def _weight_bytes(skeleton: Skeleton) -> int:
    return sum(value.nbytes for value in skeleton.weights.values())


def _field_start(number: int, length: int) -> bytes:
    """The tag and the length of a length-delimited field."""
    encoded = bytearray([number << 3 | 2])
    while length > 0x7F:
        encoded.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*encoded, length])


def _write_elements(value: Value, file: BinaryIO, progress: Progress) -> None:
    if isinstance(value.data, StoredTensor):
        _copy(value.data, file, progress)
    else:
        for block in value.blocks():
            file.write(np.ascontiguousarray(block).data)
            progress.advance(block.nbytes)


def _copy(tensor: StoredTensor, file: BinaryIO, progress: Progress) -> None:
    with tensor.path.open("rb", buffering=0) as source:
        source.seek(tensor.offset)
        left = tensor.length
        while left:
            count = _copy_in_kernel(source, file, min(left, 64 * CHUNK)) or file.write(source.read(min(left, CHUNK)))
            if not count:
                raise ModelError(f"{tensor.path}: the file shrank while it was being read. Try again.")
            left -= count
            progress.advance(count)


def _copy_in_kernel(source: BinaryIO, target: BinaryIO, count: int) -> int:
    """As `cp` does. Return 0 where the system or the file system cannot."""
    target.flush()
    try:
        return os.copy_file_range(source.fileno(), target.fileno(), count)
    except (AttributeError, OSError):
        return 0
