"""The user's own inputs, from an `.npz` or `.npy` file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from fluid.program import Program, Variable
from fluid.read.picture_files import is_pictures
from fluid.run.worker import Tensor
from fluid_onnx.errors import UsageError
from fluid_onnx.graph.element_types import is_float, is_integer
from fluid_onnx.running.array_files import UNNAMED, ArrayFile
from fluid_onnx.running.ports import Ports
from fluid_onnx.running.random_inputs import Feed
from fluid_onnx.sequences import lod_names


def read_feeds(path: Path, ports: Ports, batch_size: int) -> list[Feed]:
    """Return the file's inputs, split into batches where they are plainly a list of samples."""
    program = ports.program
    arrays = {ports.file.renamed.get(name, name): array for name, array in read_arrays(path).items()}
    for new, old in ports.file.renamed.items():
        arrays.update({old + name[len(new) :]: arrays[name] for name in arrays if name.startswith(f"{new}.lod")})
    if len(program.inputs) == 1 and list(arrays) == [UNNAMED]:
        arrays = {program.inputs[0]: arrays[UNNAMED]}
    feed = {name: _tensor(path, program.variables[name], arrays) for name in program.inputs}
    rows = {tensor.data.shape[:1] for tensor in feed.values()}
    if len(rows) != 1 or rows == {()} or any(tensor.lod for tensor in feed.values()):
        return [feed]
    (count,) = rows.pop()
    fixed = {shape[0] for shape in ports.fixed_shapes().values() if shape and shape[0]}
    step = min(fixed, default=batch_size)
    if count <= step or (fixed and count % step):
        return [feed]
    return [
        {name: Tensor(tensor.data[start : start + step], []) for name, tensor in feed.items()}
        for start in range(0, count, step)
    ]


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    advice = "Write it with numpy.savez(path, NAME=array), an array of numbers for each input."
    file = ArrayFile(path, advice)
    # The project's recordings mark their inputs with this prefix.
    return {name.removeprefix("in:"): file[name] for name in file.names}


def shapes_in(path: Path, program: Program, rename: Mapping[str, str]) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The inputs that a file for `--data` or `--calibration` has arrays for, and their shapes."""
    if is_pictures(path):
        return
    old_names = {new: old for old, new in rename.items()}
    for key, array in read_arrays(path).items():
        unnumbered = key.rpartition("/")[0]  # as in x/0
        names = program.inputs if key.startswith("arr_") and len(program.inputs) == 1 else [key, unnumbered]
        for name in (old_names.get(each, each) for each in names):
            if name in program.inputs:
                yield name, array.shape


def _tensor(path: Path, variable: Variable, arrays: Mapping[str, np.ndarray]) -> Tensor:
    name, dtype = variable.name, variable.dtype or np.dtype(np.float32)
    levels = lod_names(name, variable.lod_level)
    if missing := [key for key in (name, *levels) if key not in arrays]:
        raise UsageError(
            f"{path}: it has no array named {', '.join(missing)}. It holds {', '.join(arrays) or 'nothing'}. "
            "Name each array after one of the Paddle model's inputs."
        )
    data = arrays[name]
    if data.dtype.kind not in ("biuf" if is_float(dtype) else "biu" + dtype.kind):
        raise UsageError(f"{path}: {name} is {data.dtype}, but the model takes {dtype}.")
    if not levels and _lacks_batch_axis(data, variable.shape or ()):
        data = data[np.newaxis]
    if variable.shape and data.ndim != len(variable.shape):
        raise UsageError(
            f"{path}: {name} has the shape {list(data.shape)}, but the model takes {list(variable.shape)}."
        )
    end = len(data) if levels else 0
    for key in reversed(levels):
        offsets = arrays[key]
        is_list = offsets.ndim == 1 and offsets.size > 0 and is_integer(offsets.dtype)
        if not is_list or offsets[0] != 0 or offsets[-1] != end or (offsets[1:] < offsets[:-1]).any():
            raise UsageError(f"{path}: {key} must be integer offsets that rise from 0 to {end}.")
        end = offsets.size - 1
    return Tensor(np.asarray(data, dtype, order="C"), [arrays[key].tolist() for key in levels])


def _lacks_batch_axis(data: np.ndarray, declared: tuple[int, ...]) -> bool:
    if data.ndim != len(declared) - 1 or declared[0] not in (-1, 1):
        return False
    return all(wanted in (-1, size) for wanted, size in zip(declared[1:], data.shape, strict=True))
