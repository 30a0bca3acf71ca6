"""Exports a layer that is in memory. The one part of conversion that imports Paddle."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fluid_onnx.errors import ModelError, UsageError
from fluid_onnx.files import PathLike
from fluid_onnx.result import ConversionResult


def export(layer: Any, path: PathLike, input_spec: Sequence[Any] | None = None, **options: Any) -> ConversionResult:
    """Export a `paddle.nn.Layer`, in evaluation mode, to the ONNX file `path`.

    `input_spec` is a list of `paddle.static.InputSpec` or of examples. `options` are the keywords of `convert`.
    """
    try:
        import paddle
    except ImportError as error:
        raise UsageError(f"export needs Paddle, which does not import ({error}).") from None
    from fluid_onnx.conversion import convert

    if not isinstance(layer, paddle.nn.Layer):
        raise UsageError(f"export takes a paddle.nn.Layer, not {type(layer).__name__}. For a saved model, use convert.")
    if input_spec is not None:
        specs = input_spec if isinstance(input_spec, list | tuple) else [input_spec]
        input_spec = [paddle.static.InputSpec.from_numpy(s) if isinstance(s, np.ndarray) else s for s in specs]
    modes = [(part, part.training) for part in layer.sublayers(include_self=True)]
    own_forward = {id(part) for part, _ in modes if "forward" in vars(part)}
    with tempfile.TemporaryDirectory() as scratch:
        try:
            layer.eval()
            paddle.jit.save(layer, str(Path(scratch, "model")), input_spec=input_spec)
        except Exception as error:
            advice = "" if input_spec else "\nGive input_spec, a list of paddle.static.InputSpec."
            raise ModelError(
                f"Paddle could not save {type(layer).__name__} as a static graph: {error}{advice}"
            ) from error
        finally:
            for part, training in modes:  # saving leaves the layer changed
                part.training = training
                if id(part) not in own_forward:
                    vars(part).pop("forward", None)
        return convert(scratch, path, **options)
