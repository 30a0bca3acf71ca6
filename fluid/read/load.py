"""Reads a model of any era into a `Program`."""

from __future__ import annotations

import gc
from pathlib import Path

from fluid.errors import ModelError
from fluid.program import Format, Program, StoredTensor
from fluid.read import eras, limits
from fluid.read.attribute_kinds import kinds_of
from fluid.read.counting import count_desc_operators, count_pir_operators
from fluid.read.desc import read_desc
from fluid.read.draft import Draft
from fluid.read.limits import DamageError, LimitError
from fluid.read.locate import ModelFiles, locate
from fluid.read.pir import LaterVersionError, read_pir
from fluid.read.sniff import FETCH_AGAIN, HOW_TO_EXPORT, kind_of, refuse_foreign
from fluid.read.weights import ParameterSource, attach_parameters

_OPTIMISERS = {"sgd", "momentum", "adam", "adamw", "adagrad", "adadelta", "adamax", "rmsprop", "lamb", "ftrl"}


def load_program(
    model: str | Path,
    model_filename: str | None = None,
    params_filename: str | None = None,
    paddle_version: str | None = None,
) -> Program:
    """Read the model at a folder, a program file or a path prefix. Parameters are located, not loaded.

    Raises ModelError, with the file, the cause and the next step.
    """
    was_collecting = gc.isenabled()
    if was_collecting:  # else another thread is reading a model, and will turn it on again
        gc.disable()  # a program is many small objects, and searching them for cycles doubles the time
    try:
        program = _load(locate(model, model_filename, params_filename), paddle_version)
    except OSError as error:
        raise ModelError(
            f"{error.filename or model}: it cannot be read ({error.strerror}). Check the path and its permissions."
        ) from None
    finally:
        if was_collecting:
            gc.enable()
    if params_filename and not program.params_path:
        program.warnings.append("--params_filename had no effect: the model has no parameters.")
    return program


def load_outline(path: Path) -> Program:
    """Read a program file whose parameters are not at hand. They are marked as stored, but cannot be loaded."""
    draft = _read(path)
    for variable in draft.parameters.values():
        if variable.dtype is not None:
            variable.stored = StoredTensor(path, 0, 0, variable.dtype, variable.shape or ())
    return _program_of(draft, path, ParameterSource({}))


def _load(files: ModelFiles, paddle_version: str | None) -> Program:
    path = files.program
    draft = _read(path)
    if paddle_version is not None:
        eras.take_release(draft, paddle_version, path)
    return _program_of(draft, path, attach_parameters(draft, files, _read))


def _program_of(draft: Draft, path: Path, source: ParameterSource) -> Program:
    for operator in draft.block.walk():
        operator.defaults = eras.defaults_of(operator.type, draft.release)
        operator.kinds = kinds_of(operator.type)
    return Program(
        path=path,
        params_path=source.combined,
        params_file_holds_more=source.holds_more,
        other_functions=source.other_functions,
        format=_format_of(path),
        release=draft.release,
        latest_release=draft.latest_release or draft.release,
        release_is_stated=draft.release_is_stated,
        block=draft.block,
        variables=draft.variables,
        inputs=draft.inputs,
        outputs=draft.outputs(),
        saved_operator_count=draft.operator_count,
    )


def _read(path: Path) -> Draft:
    is_pir = _format_of(path) == "pir"
    try:
        _check_operator_count(path, is_pir)
        draft = (read_pir if is_pir else read_desc)(path.read_bytes())
        _check_is_for_inference(draft, path)
        _check_declarations(draft, path)
        for operator in draft.block.walk():
            limits.check_attributes(operator)
    except LaterVersionError as error:
        raise ModelError(f"{path}: {error}") from None
    except LimitError as error:
        raise ModelError(
            f"{path}: {error}. If the model is not really so large, the file is damaged. {FETCH_AGAIN}"
        ) from None
    except DamageError as error:
        raise ModelError(f"{path}: this is not a valid Paddle program: {error}. {FETCH_AGAIN}") from None
    return draft


def _check_operator_count(path: Path, is_pir: bool) -> None:
    if path.stat().st_size > limits.MAX_OPERATORS:  # or it cannot hold too many
        with path.open("rb") as file:
            count = (count_pir_operators if is_pir else count_desc_operators)(file)
        limits.check_count("operators", count, limits.MAX_OPERATORS)


def _format_of(path: Path) -> Format:
    refuse_foreign(path)
    kind, suffix, size = kind_of(path), path.suffix.lower(), path.stat().st_size
    if kind == "tensors":
        raise ModelError(f"{path}: this holds parameters, not a program. Give the model's folder or its program file.")
    if size > limits.MAX_PROGRAM_BYTES:
        raise ModelError(
            f"{path}: it has {size:,} bytes, and the limit for a program is {limits.MAX_PROGRAM_BYTES:,}. "
            "If the network holds large constants, make them parameters or buffers and save it again."
        )
    if kind in ("pir", "json") or (kind != "desc" and suffix == ".json"):
        return "pir"
    return "pdmodel" if suffix == ".pdmodel" else "fluid"


def _check_is_for_inference(draft: Draft, path: Path) -> None:
    types = {operator.saved_type.rstrip("_") for operator in draft.block.walk()}
    if types & _OPTIMISERS or (not draft.fetches and any(name.endswith("_grad") for name in types)):
        raise ModelError(f"{path}: this is a training program, with gradients or an optimiser. {HOW_TO_EXPORT}")
    if not draft.fetches:
        raise ModelError(
            f"{path}: the program has no outputs, so it is a training program or is cut short. {HOW_TO_EXPORT}"
        )


def _check_declarations(draft: Draft, path: Path) -> None:
    """Check the variables whose declarations are more than hints: inputs and parameters."""
    used, inputs = draft.used_names(), set(draft.inputs)
    for name in [*draft.inputs, *(variable.name for variable in draft.parameters.values())]:
        variable = draft.variables[name]
        if name not in draft.type_names:
            raise DamageError(f"the input {name!r} is not declared")
        limits.check_size(name, variable.shape or ())
        role = "input" if name in inputs else "parameter"
        if (role == "input" or name in used) and (variable.dtype is None or variable.kind != "tensor"):
            type_name = "tensor array" if variable.kind == "array" else draft.type_names[name]
            raise ModelError(
                f"{path}: the {role} {name!r} has the type {type_name!r}, which is not supported. "
                "Save the model again with dense tensors of an ordinary type, such as float32."
            )
