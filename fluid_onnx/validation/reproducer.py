"""Save the operator at fault as a tiny model of its own, for a bug report."""

from __future__ import annotations

import json
from pathlib import Path

from fluid.run.reference import Paddle, excerpt, summarise, write_parameters
from fluid.run.worker import WorkerError
from fluid_onnx.errors import UsageError
from fluid_onnx.running.array_files import write_arrays
from fluid_onnx.running.ports import flatten
from fluid_onnx.support.constants import RENAMED_KEY
from fluid_onnx.validation.checkpoints import Checkpoint
from fluid_onnx.validation.summary import describe_diagnosis
from fluid_onnx.validation.tracing import Trace
from fluid_onnx.validation.verdict import Diagnosis
from fluid_onnx.write.files import atomic_write

_TITLE = "A reproducer written by fluid-onnx"
_MODEL_FILES = {
    "fluid": ("__model__", "__params__"),
    "pdmodel": ("model.pdmodel", "model.pdiparams"),
    "pir": ("model.json", "model.pdiparams"),
}
_README, _ONNX = "README.txt", "model.onnx"
FILE_NAMES = {_README, _ONNX, "inputs.npz", "expected.npz", *(name for pair in _MODEL_FILES.values() for name in pair)}


def check_folder(folder: Path) -> None:
    """Only an earlier reproducer is ever overwritten."""
    try:
        free = not folder.exists() or not any(folder.iterdir())
        if free or (folder / _README).read_bytes().startswith(_TITLE.encode()):
            return
    except OSError:
        pass
    raise UsageError(f"{folder}: --reproducer needs a new or empty folder.")


def reproduce(folder: Path, paddle: Paddle, trace: Trace | None, diagnosis: Diagnosis | None) -> str:
    """Write the reproducer, and say what came of it."""
    if not (trace and diagnosis and diagnosis.operator and diagnosis.tensor):
        return "No operator differs, so no reproducer was written."
    try:
        _write(folder, paddle, trace, trace.checkpoints[diagnosis.tensor], diagnosis)
    except WorkerError as error:
        return f"No reproducer: Paddle cannot run the operator by itself: {summarise(str(error))}"
    return f"A reproducer of {diagnosis.operator.name} is in the folder {folder}."


def _write(folder: Path, paddle: Paddle, trace: Trace, checkpoint: Checkpoint, diagnosis: Diagnosis) -> None:
    ports, tensor = checkpoint.ports, checkpoint.tensor
    program = ports.program
    variable = checkpoint.tap.variable
    output = tensor if program.format == "pir" else variable  # Only PIR names an output apart from its variable.
    part = excerpt(program, {operator.index for operator in checkpoint.merged}, {output: variable})
    tapped = trace.trial.inside.values(list(part.inputs.values()))
    feed = {name: tapped[tap] for name, tap in part.inputs.items()}
    (expected,) = paddle.run_excerpt(program, part, feed)
    # The nodes may take sizes and offsets from earlier tensors than the operator reads.
    known = trace.trial.inputs | trace.paddles_values(checkpoint.starts)
    fragment = ports.file.part(flatten(feed), {tensor: expected.data}, known)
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
        with atomic_write(folder / name) as file, write_arrays(file) as add:
            for key, array in flatten(tensors).items():
                add(key, array)
    with atomic_write(folder / _ONNX) as file:
        file.write(fragment.SerializeToString())
