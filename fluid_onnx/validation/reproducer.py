"""Save the operator at fault as a tiny model of its own, for a bug report."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import numpy as np

from fluid.run.reference import Paddle, excerpt, write_parameters
from fluid_onnx.errors import UsageError
from fluid_onnx.running.ports import Ports, flatten
from fluid_onnx.support.constants import RENAMED_KEY
from fluid_onnx.validation.diagnosis import Trace
from fluid_onnx.validation.summary import describe_diagnosis
from fluid_onnx.validation.verdict import Diagnosis
from fluid_onnx.write.files import atomic_write

_TITLE = "A reproducer written by fluid-onnx"
_MODEL_FILES = {
    "fluid": ("__model__", "__params__"),
    "pdmodel": ("model.pdmodel", "model.pdiparams"),
    "pir": ("model.json", "model.pdiparams"),
}
_README, _ONNX = "README.txt", "model.onnx"
FILE_NAMES = (_README, _ONNX, "inputs.npz", "expected.npz", *(name for pair in _MODEL_FILES.values() for name in pair))


def check_folder(folder: Path) -> None:
    """Only an earlier reproducer is ever overwritten."""
    try:
        free = not folder.exists() or not any(folder.iterdir())
        if free or (folder / _README).read_bytes().startswith(_TITLE.encode()):
            return
    except OSError:
        pass
    raise UsageError(f"{folder}: --reproducer needs a new or empty folder.")


def write_reproducer(folder: Path, paddle: Paddle, binding: Ports, trace: Trace, diagnosis: Diagnosis) -> None:
    """Raises `WorkerError` if Paddle cannot run the operator by itself."""
    program, tensor = binding.program, diagnosis.tensor
    assert tensor
    variable = trace.taps[tensor].variable
    output = tensor if program.format == "pir" else variable  # Only PIR names an output apart from its variable.
    part = excerpt(program, {operator.index for operator in trace.suspects(tensor)}, {output: variable})
    tapped = paddle.run(program, trace.trial.feed, part.inputs.values())[1]
    feed = {name: tapped[tap] for name, tap in part.inputs.items()}
    (expected,) = paddle.run_excerpt(program, part, feed)
    # The nodes may take sizes and offsets from earlier tensors than the operator reads.
    known = {**trace.trial.inputs, **trace.values}
    fragment = binding.file.part(flatten(feed), {tensor: expected.data}, known)
    if tensor != output:
        fragment.metadata_props.add(key=RENAMED_KEY, value=json.dumps({tensor: output}))

    command = "fluid-onnx validate --fluid_model . --data inputs.npz"
    text = [_TITLE, "", *describe_diagnosis(diagnosis), ""]
    text += [f"inputs.npz holds its inputs, and expected.npz what Paddle {paddle.version()} computes from them."]
    text += ["The model holds this operator's weights. To convert it afresh and compare, run in this folder:"]
    text += [f"    {command}"]
    text += ["To compare the nodes taken from the file at fault:", f"    {command} --onnx_model {_ONNX}"]
    with atomic_write(folder / _README) as file:
        file.write("\n".join([*text, ""]).encode())
    for name in (name for names in _MODEL_FILES.values() for name in names):
        (folder / name).unlink(missing_ok=True)
    program_name, params_name = _MODEL_FILES[program.format]
    with atomic_write(folder / program_name) as file:
        file.write(part.program)
    if part.parameters:
        with atomic_write(folder / params_name) as file:
            write_parameters(program, part.parameters, file)
    for name, tensors in (("inputs.npz", feed), ("expected.npz", {output: expected})):
        with atomic_write(folder / name) as file:
            save_arrays(file, flatten(tensors))
    with atomic_write(folder / _ONNX) as file:
        file.write(fragment.SerializeToString())


def save_arrays(file: IO[bytes], arrays: Mapping[str, np.ndarray]) -> None:
    """As `numpy.savez_compressed`, which cannot take every name as a keyword."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
