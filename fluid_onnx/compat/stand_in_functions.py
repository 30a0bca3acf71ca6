"""Paddle2ONNX's functions, with its signatures. A failure raises a FluidOnnxError, and is never only logged."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fluid_onnx.api.conversion import convert_at_any_opset, convert_opened
from fluid_onnx.api.conversion_options import ConversionOptions
from fluid_onnx.api.conversion_result import ConversionResult
from fluid_onnx.api.export import export as export_layer
from fluid_onnx.api.opening import opened_model
from fluid_onnx.api.portability import for_openvino_too
from fluid_onnx.errors import ModelError, OpsetError, UsageError
from fluid_onnx.support.constants import FIRST_OPSET, TARGET_NAMES
from fluid_onnx.write.files import PathLike

# Keywords of `dygraph2onnx` that change nothing here.
_IDLE_CONFIGS = ("enable_onnx_checker", "enable_dist_prim_all", "enable_optimization", "enable_verbose", "clip_extra")
_UNCHECKED = "The export was not compared with the layer"


def export(
    model_filename: PathLike,
    params_filename: PathLike | None = "",
    save_file: PathLike | None = None,
    opset_version: int = 7,
    auto_upgrade_opset: bool = True,
    dist_prim_all: bool = False,
    verbose: bool = False,
    enable_onnx_checker: bool = True,
    enable_experimental_op: bool = True,
    enable_optimize: bool = True,
    custom_op_info: Mapping[str, str] | None = None,
    deploy_backend: str = "onnxruntime",
    calibration_file: str = "",
    external_file: str = "",
    export_fp16_model: bool = False,
    optimize_tool: str | None = None,
) -> bytes | None:
    """Convert a saved model. Without `save_file`, return the file's bytes."""
    _check_opset(opset_version, auto_upgrade_opset)
    convert = convert_at_any_opset if auto_upgrade_opset else convert_opened
    # Callers name a parameter file even for a model that has none.
    params = os.path.abspath(params_filename) if params_filename and os.path.exists(params_filename) else None

    def write(path: PathLike, target: str | None) -> ConversionResult:
        options = ConversionOptions(
            target=target,
            opset_version=opset_version,
            optimize=enable_optimize,
            custom_ops=custom_op_info,
            fp16=export_fp16_model,
        )
        with opened_model(model_filename, {"params_filename": params}) as model:
            return convert(model, path, options)

    return _deliver(write, save_file, deploy_backend)


def c_paddle_to_onnx(
    model_file: PathLike,
    params_file: PathLike | None = "",
    save_file: PathLike | None = None,
    opset_version: int = 7,
    auto_upgrade_opset: bool = True,
    verbose: bool = True,
    enable_onnx_checker: bool = True,
    enable_experimental_op: bool = True,
    enable_optimize: bool = True,
    deploy_backend: str = "onnxruntime",
    calibration_file: str = "",
    external_file: str = "",
    export_fp16_model: bool = False,
    custom_ops: Mapping[str, str] | None = None,
) -> bytes | None:
    """`export`, as Paddle2ONNX 1.0 spelled it."""
    return export(
        model_file,
        params_file,
        save_file,
        opset_version,
        auto_upgrade_opset,
        enable_optimize=enable_optimize,
        custom_op_info=custom_ops,
        deploy_backend=deploy_backend,
        export_fp16_model=export_fp16_model,
    )


def dygraph2onnx(
    layer: Any,
    save_file: PathLike | None,
    input_spec: Sequence[Any] | None = None,
    opset_version: int = 9,
    **configs: Any,
) -> bytes | None:
    """What `paddle.onnx.export` calls. `configs` are the keywords of `paddle.jit.save`, such as `output_spec`."""
    from fluid_onnx.compat import paddles_saving  # it imports Paddle

    may_upgrade = configs.pop("enable_auto_update_opset", True)
    _check_opset(opset_version, may_upgrade)
    saving = {name: value for name, value in configs.items() if value and name not in _IDLE_CONFIGS}
    if saving or not paddles_saving.is_layer(layer):
        with tempfile.TemporaryDirectory() as scratch:
            prefix = paddles_saving.save_with(layer, Path(scratch), input_spec, saving)
            _check_whole_layer(layer, input_spec, saving, Path(scratch))
            return export(prefix, None, save_file, opset_version, may_upgrade)

    def write(path: PathLike, target: str | None) -> ConversionResult:
        try:
            return export_layer(layer, path, input_spec, target=target, opset_version=opset_version)
        except OpsetError as error:
            if not may_upgrade:
                raise
            return export_layer(layer, path, input_spec, target=target, opset_version=error.needed)

    return _deliver(write, save_file, "onnxruntime")


def _check_whole_layer(layer: Any, input_spec: Sequence[Any] | None, saving: Mapping[str, Any], scratch: Path) -> None:
    """Paddle saves some layers wrongly. If it saves all the outputs rightly, it does so with those that were chosen."""
    if others := sorted(saving.keys() - {"output_spec"}):
        warnings.warn(f"{_UNCHECKED}, since {others[0]} was given.", stacklevel=3)
        return
    try:
        export_layer(layer, scratch / "whole.onnx", input_spec)
    except (UsageError, ModelError) as error:  # as where input_spec leaves out what only the other outputs need
        warnings.warn(f"{_UNCHECKED}: {error}", stacklevel=3)


def _check_opset(opset: int, may_upgrade: bool) -> None:
    if opset < FIRST_OPSET and not may_upgrade:
        raise UsageError(f"opset_version is {opset} and may not rise, but the lowest that is written is {FIRST_OPSET}.")


def _deliver(
    write: Callable[[PathLike, str | None], ConversionResult], save_file: PathLike | None, backend: str
) -> bytes | None:
    backend = backend.lower()
    with tempfile.TemporaryDirectory() as scratch:
        path = save_file or Path(scratch, "model.onnx")
        is_chosen = backend in TARGET_NAMES and backend != "onnxruntime"  # which is only the default
        result = write(path, backend) if is_chosen else for_openvino_too(lambda target: write(path, target))
        for warning in result.warnings:
            warnings.warn(warning, stacklevel=3)
        if save_file:
            return None
        if result.data_path:
            raise UsageError("The model is past 2 GB, so it cannot be returned as bytes. Give save_file.")
        return result.path.read_bytes()
